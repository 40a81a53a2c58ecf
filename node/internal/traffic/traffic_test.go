package traffic

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
)

func newSlots(t *testing.T, limit int) *Slots {
	s := NewSlots(limit)
	t.Cleanup(func() {
		if len(s.demand)+s.running.Len()+s.waiting.Len()+s.spares != 0 {
			t.Errorf("left behind: %+v", s)
		}
	})
	return s
}

// hang starts calls that hold their slots until the test ends, and returns how many have one.
func hang(t *testing.T, s *Slots, calls int, key func(i int) string) *atomic.Int64 {
	var running atomic.Int64
	var all sync.WaitGroup
	for i := range calls {
		all.Go(func() {
			if leave, err := s.Enter(t.Context(), key(i)); err == nil {
				running.Add(1)
				<-t.Context().Done()
				leave()
			}
		})
		synctest.Wait()
	}
	t.Cleanup(all.Wait)
	return &running
}

func TestASickPrefixDoesNotStopTheRest(t *testing.T) {
	for name, key := range map[string]func(int) string{
		"one folder":       func(i int) string { return fmt.Sprint("wh/sick/", i) },
		"many partitions":  func(i int) string { return fmt.Sprintf("wh/sick/d=%d/f", i) },
		"partitions apace": func(i int) string { return fmt.Sprintf("wh/sick/d=%d/%d", i/40, i) },
		"two tables":       func(i int) string { return fmt.Sprintf("wh/sick%d/%d", i%2, i) },
		"one file":         func(int) string { return "wh/well/g" },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSlots(t, 32)
				running := hang(t, s, 256, key)
				began := time.Now()
				for range 100 {
					leave, err := s.Enter(t.Context(), "wh/well/f")
					if err != nil {
						t.Fatal(err)
					}
					leave()
				}
				if took := time.Since(began); took != stuckAfter || running.Load() != 32 {
					t.Errorf("the healthy calls took %v, beside %d sick ones", took, running.Load())
				}
			})
		})
	}
}

func TestSpareSlotsAndTheWaitAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSlots(t, 8)
		hang(t, s, 8, func(i int) string { return fmt.Sprint("a/", i) })
		others := hang(t, s, 100, func(i int) string { return fmt.Sprint(i, "/f") })
		_, err := s.Enter(t.Context(), "a/late")
		if _, free := s.TryEnter("b"); !errors.Is(err, lake.ErrOrigin) || others.Load() != 8 || free {
			t.Errorf("%d spare slots were taken, and a late call got %v", others.Load(), err)
		}
	})
}

func TestAMeterCountsWhatTheOriginReportsOrElseTheCall(t *testing.T) {
	var mount, query Meter
	ctx := origin.WithCounter(context.Background(), query.Add)
	_, end := mount.Begin(ctx, lake.CallGet)
	end()
	reporting, end := mount.Begin(ctx, lake.CallHead)
	origin.Count(reporting, lake.CallList)
	origin.Count(reporting, lake.CallList)
	end()
	if want := (lake.Calls{lake.CallGet: 1, lake.CallList: 2}); mount.Calls() != want || query.Calls() != want {
		t.Errorf("got %v and %v", mount.Calls(), query.Calls())
	}
}
