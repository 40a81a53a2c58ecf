package console

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/serve/rpc"
	"github.com/lakecache/lakecache/lake"
)

const (
	sampleEvery              = 5 * time.Second
	defaultWindow, maxWindow = time.Hour, 6 * time.Hour
	maxSamples               = int(maxWindow / sampleEvery)
	// stepsPerWindow is the most steps that an answer has.
	stepsPerWindow = 120
)

// A History is a router's History service. It sums the growth of each node's own counters, so a
// node that restarts, joins or goes missing makes neither a dip below zero nor a spike.
type History struct {
	api.UnimplementedHistoryServer
	source Source

	readings map[string]reading // each node's latest; only Run uses them

	mu      sync.Mutex
	samples []sample // oldest first, with no gaps
}

// traffic is an [api.Traffic] as a value.
type traffic struct{ hit, origin, fetched int64 }

func (t traffic) plus(u traffic) traffic {
	return traffic{t.hit + u.hit, t.origin + u.origin, t.fetched + u.fetched}
}

func (t traffic) minus(u traffic) traffic {
	return traffic{t.hit - u.hit, t.origin - u.origin, t.fetched - u.fetched}
}

func (t traffic) over(n int64) traffic { return traffic{t.hit / n, t.origin / n, t.fetched / n} }

type sample struct {
	start, end time.Time
	traffic
	missing int
}

// A reading is what one run of a node had counted at some time.
type reading struct {
	run uint64
	at  time.Time
	traffic
}

// NewHistory returns an empty history, which [History.Run] fills.
func NewHistory(source Source) *History {
	return &History{source: source, readings: map[string]reading{}}
}

// Register adds the service to a server.
func (h *History) Register(s *rpc.Server) {
	s.Register(&api.History_ServiceDesc, h, rpc.Cluster, rpc.Routes{"History": "GET /v1/history"})
}

// Run takes samples until ctx ends.
func (h *History) Run(ctx context.Context) {
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	for last := (time.Time{}); ; {
		now := time.Now()
		meters, missing := h.source(ctx)
		h.record(sample{start: last, end: now, missing: missing}, meters)
		last = now
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// record adds a sample from the meters at its end. One with no start only sets the first readings.
func (h *History) record(s sample, meters map[string]*api.MeterResponse) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !s.start.IsZero() {
		h.samples = append(h.samples[max(len(h.samples)+1-maxSamples, 0):], s)
	}
	for id, m := range meters {
		t := m.GetTraffic()
		now := reading{m.GetRun(), s.end, traffic{t.GetHitBytes(), t.GetOriginBytes(), t.GetOriginFetchedBytes()}}
		before, known := h.readings[id]
		if !known || before.run != now.run {
			before = reading{at: s.end.Add(-m.GetUptime().AsDuration())}
		}
		h.spread(now.minus(before.traffic), before.at)
		h.readings[id] = now
	}
	maps.DeleteFunc(h.readings, func(_ string, r reading) bool { return len(h.samples) > 0 && r.at.Before(h.samples[0].start) })
}

// spread shares traffic evenly among the samples since a time. If that was before the first sample,
// there is no telling how much of it belongs in any, and it is left out.
func (h *History) spread(t traffic, since time.Time) {
	if len(h.samples) == 0 || since.Before(h.samples[0].start) {
		return
	}
	for i := min(h.firstAfter(since), len(h.samples)-1); i < len(h.samples); i++ {
		share := t.over(int64(len(h.samples) - i))
		h.samples[i].traffic, t = h.samples[i].plus(share), t.minus(share)
	}
}

// firstAfter returns the index of the first sample that ends after t.
func (h *History) firstAfter(t time.Time) int {
	i, exact := slices.BinarySearchFunc(h.samples, t, func(s sample, t time.Time) int { return s.end.Compare(t) })
	if exact {
		i++
	}
	return i
}

// History implements [api.HistoryServer].
func (h *History) History(_ context.Context, request *api.HistoryRequest) (*api.HistoryResponse, error) {
	window := cmp.Or(request.GetWindow().AsDuration(), defaultWindow)
	if window < 0 || window > maxWindow {
		return nil, fmt.Errorf("%w: the window is at most %v", lake.ErrInvalid, maxWindow)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	response := new(api.HistoryResponse)
	for _, step := range steps(h.samples[h.firstAfter(time.Now().Add(-window)):]) {
		response.Samples = append(response.Samples, merge(step))
	}
	return response, nil
}

// steps groups samples only as far as their number calls for, whatever the window. The steps go by the
// clock, so that a chart keeps its shape from one call to the next.
func steps(samples []sample) (groups [][]sample) {
	each := 1
	for each*stepsPerWindow < len(samples) {
		each *= 2
	}
	length := time.Duration(each) * sampleEvery
	for len(samples) > 0 {
		n := 1
		for each > 1 && n < len(samples) && samples[n].start.Truncate(length).Equal(samples[0].start.Truncate(length)) {
			n++
		}
		groups, samples = append(groups, samples[:n]), samples[n:]
	}
	return groups
}

func merge(step []sample) *api.Sample {
	var sum traffic
	var missing int
	var hitRates []float64
	for _, s := range step {
		if sum, missing = sum.plus(s.traffic), max(missing, s.missing); s.hit+s.origin > 0 {
			hitRates = append(hitRates, float64(s.hit)/float64(s.hit+s.origin))
		}
	}
	merged := &api.Sample{
		Start: timestamppb.New(step[0].start), End: timestamppb.New(step[len(step)-1].end), MissingNodes: int32(missing),
		Traffic: &api.Traffic{HitBytes: sum.hit, OriginBytes: sum.origin, OriginFetchedBytes: sum.fetched},
	}
	if len(hitRates) > 0 {
		merged.LowestHitRate, merged.HighestHitRate = new(slices.Min(hitRates)), new(slices.Max(hitRates))
	}
	return merged
}
