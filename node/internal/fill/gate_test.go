package fill

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
)

// slowOrigin fills buffers with 1, after the delay for the call's number; until then they hold 9.
type slowOrigin struct {
	origin.Origin
	delay                func(call int64) time.Duration
	calls, running, most atomic.Int64
}

func (o *slowOrigin) Read(ctx context.Context, _ string, _ lake.Version, _ int64, buffers [][]byte) error {
	now := o.running.Add(1)
	defer o.running.Add(-1)
	for most := o.most.Load(); now > most && !o.most.CompareAndSwap(most, now); {
		most = o.most.Load()
	}
	fill := func(b byte) {
		for _, buffer := range buffers {
			copy(buffer, bytes.Repeat([]byte{b}, len(buffer)))
		}
	}
	fill(9)
	select {
	case <-time.After(o.delay(o.calls.Add(1))):
		fill(1)
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func timedRead(t *testing.T, g *Gate) time.Duration {
	began, data := time.Now(), make([]byte, 5)
	if err := g.Read(t.Context(), "k", lake.Version{}, 0, [][]byte{data[:2], data[2:]}); err != nil || bytes.Count(data, []byte{1}) != 5 {
		t.Errorf("read %v: %v", data, err)
	}
	return time.Since(began)
}

func TestASlowReadIsHedgedWithinTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGate(&slowOrigin{delay: func(call int64) time.Duration {
			if call == readsPerHedge+1 || call == readsPerHedge+3 {
				return time.Minute
			}
			return time.Millisecond
		}}, 4)
		for range readsPerHedge {
			timedRead(t, g)
		}
		hedged, unhedged := timedRead(t, g), timedRead(t, g)
		if hedged != minHedgeDelay+time.Millisecond || unhedged != time.Minute || g.Hedges.Load() != 1 {
			t.Errorf("the reads took %v and %v, with %d hedges", hedged, unhedged, g.Hedges.Load())
		}
	})
}

func TestReadsAreLimitedInNumber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := &slowOrigin{delay: func(int64) time.Duration { return time.Second }}
		g := NewGate(o, 4)
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() { timedRead(t, g) })
		}
		wg.Wait()
		if o.most.Load() != 4 || g.FetchedBytes.Load() != 500 {
			t.Errorf("%d ran at once, and fetched %d bytes", o.most.Load(), g.FetchedBytes.Load())
		}
	})
}

func TestReadsDoNotQueueForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGate(&slowOrigin{delay: func(int64) time.Duration { return time.Hour }}, 1)
		var wg sync.WaitGroup
		wg.Go(func() { timedRead(t, g) })
		synctest.Wait()
		if err := g.Read(t.Context(), "k", lake.Version{}, 0, nil); !errors.Is(err, lake.ErrOrigin) {
			t.Errorf("got %v", err)
		}
		wg.Wait()
	})
}
