package console

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
)

// A round is the nodes' answers for one sample. A nil one is a node that is missing.
type round map[string]*api.MeterResponse

func metered(run uint64, uptime time.Duration, hitBytes int64) *api.MeterResponse {
	return &api.MeterResponse{
		Run: run, Uptime: durationpb.New(uptime),
		Traffic: &api.Traffic{HitBytes: hitBytes, OriginBytes: 2 * hitBytes, OriginFetchedBytes: 3 * hitBytes},
	}
}

// sampled runs a history for so many rounds. It must be called in a synctest bubble.
func sampled(t *testing.T, rounds int, answers func(int) round) *History {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var n int
	h := NewHistory(func(context.Context) (meters map[string]*api.MeterResponse, missing int) {
		meters = map[string]*api.MeterResponse{}
		for id, m := range answers(n) {
			if m == nil {
				missing++
			} else {
				meters[id] = m
			}
		}
		if n++; n == rounds {
			cancel()
		}
		return meters, missing
	})
	h.Run(ctx)
	return h
}

func samplesOf(t *testing.T, h *History, window time.Duration) []*api.Sample {
	t.Helper()
	response, err := h.History(t.Context(), &api.HistoryRequest{Window: durationpb.New(window)})
	if err != nil {
		t.Fatal(err)
	}
	return response.GetSamples()
}

func TestHistoryCountsEachByteOnce(t *testing.T) {
	const old, s = 24 * time.Hour, time.Second
	for name, test := range map[string]struct {
		node          []*api.MeterResponse
		want, missing []int64
	}{
		"what came before the router is left out": {
			[]*api.MeterResponse{metered(1, old, 900), metered(1, old, 910), metered(1, old, 940)}, []int64{10, 30}, []int64{0, 0},
		},
		"a restart": {
			[]*api.MeterResponse{metered(1, old, 900), metered(2, s, 7), metered(2, 6*s, 10)}, []int64{7, 3}, []int64{0, 0},
		},
		"a restart that overtakes the old count": {
			[]*api.MeterResponse{metered(1, old, 5), metered(2, s, 70)}, []int64{70}, []int64{0},
		},
		"a silence is filled in": {
			[]*api.MeterResponse{metered(1, old, 900), nil, nil, metered(1, old, 931)}, []int64{10, 10, 11}, []int64{1, 1, 0},
		},
		"a restart during a silence": {
			[]*api.MeterResponse{metered(1, old, 900), nil, nil, metered(2, 8*s, 40)}, []int64{0, 20, 20}, []int64{1, 1, 0},
		},
		"an old node that first answers late": {
			[]*api.MeterResponse{nil, metered(1, old, 900), metered(1, old, 905)}, []int64{0, 5}, []int64{0, 0},
		},
		"a new node": {
			[]*api.MeterResponse{nil, metered(1, 0, 8)}, []int64{8}, []int64{0},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const steady = 1000
				h := sampled(t, len(test.node), func(i int) round {
					return round{"a": test.node[i], "b": metered(9, old, int64(i)*steady)}
				})
				var got, missing []int64
				for _, s := range samplesOf(t, h, 5*time.Minute) {
					hit := s.GetTraffic().GetHitBytes()
					got, missing = append(got, hit-steady), append(missing, int64(s.GetMissingNodes()))
				}
				if !slices.Equal(got, test.want) || !slices.Equal(missing, test.missing) {
					t.Errorf("bytes %v with %v missing, want %v with %v", got, missing, test.want, test.missing)
				}
			})
		})
	}
}

func TestHistoryIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := sampled(t, maxSamples+500, func(i int) round { return round{fmt.Sprint(i): metered(1, time.Second, 10)} })
		if len(h.samples) != maxSamples || len(h.readings) > maxSamples+1 {
			t.Errorf("it keeps %d samples and %d readings", len(h.samples), len(h.readings))
		}
		for _, window := range []time.Duration{time.Minute, time.Hour, maxWindow} {
			var sum traffic
			samples := samplesOf(t, h, window)
			for i, s := range samples {
				sum = sum.plus(traffic{s.GetTraffic().GetHitBytes(), s.GetTraffic().GetOriginBytes(), s.GetTraffic().GetOriginFetchedBytes()})
				if i > 0 && !s.GetStart().AsTime().Equal(samples[i-1].GetEnd().AsTime()) {
					t.Errorf("a gap before %v", s)
				}
			}
			if n := int64(window / sampleEvery); len(samples) > stepsPerWindow+1 || sum != (traffic{10 * n, 20 * n, 30 * n}) {
				t.Errorf("%v has %d samples with %+v", window, len(samples), sum)
			}
		}
		if _, err := h.History(t.Context(), &api.HistoryRequest{Window: durationpb.New(maxWindow + 1)}); !errors.Is(err, lake.ErrInvalid) {
			t.Errorf("too long a window gives %v", err)
		}
	})
}

func TestAColdAndAWarmScanAreToldApartInEveryWindow(t *testing.T) {
	for _, rounds := range []int{9, maxSamples} {
		synctest.Test(t, func(t *testing.T) {
			var total api.Traffic
			h := sampled(t, rounds, func(i int) round {
				switch rounds - i {
				case 5:
					total.OriginBytes += 100
				case 3:
					total.HitBytes += 100
				}
				m := metered(1, 24*time.Hour, 0)
				m.Traffic.HitBytes, m.Traffic.OriginBytes = total.GetHitBytes(), total.GetOriginBytes()
				return round{"a": m}
			})
			for _, window := range []time.Duration{5 * time.Minute, time.Hour, maxWindow} {
				busy := slices.DeleteFunc(samplesOf(t, h, window), func(s *api.Sample) bool { return s.LowestHitRate == nil })
				if busy[0].GetLowestHitRate() != 0 || busy[len(busy)-1].GetHighestHitRate() != 1 || rounds == 9 && len(busy) != 2 {
					t.Errorf("after %d rounds, %v has %v", rounds, window, busy)
				}
			}
		})
	}
}
