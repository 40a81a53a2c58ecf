package backlog

import (
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
)

type event struct {
	writer, count int
	name          string
}

func nameOf(writer, count int) string {
	return strings.Repeat(strconv.Itoa(writer), count%(2*textBytes))
}

func add(q *Queue[event], writer, count int) {
	q.Add(func(e *event, text *Text) { *e = event{writer, count, text.Copy(nameOf(writer, count))} })
}

func TestTheLockShowsEveryEarlierEventInOrder(t *testing.T) {
	const events = 10 * ringEvents
	var counts [8]int
	q := New(func(e *event) {
		if counts[e.writer]++; e.count != counts[e.writer] || e.name != nameOf(e.writer, e.count) {
			t.Errorf("event %d of writer %d is %+v", counts[e.writer], e.writer, *e)
		}
	})
	var writers sync.WaitGroup
	for writer := range counts {
		writers.Go(func() {
			for count := 1; count <= events; count++ {
				if add(q, writer, count); count%(events/5) == 0 {
					if q.Lock(); counts[writer] != count {
						t.Errorf("writer %d sees %d of its %d events", writer, counts[writer], count)
					}
					q.Unlock()
				}
			}
		})
	}
	writers.Wait()
}

func TestAddWaitsForTheLockOnlyOnceTheRingIsFull(t *testing.T) {
	applied := 0
	q := New(func(e *event) {
		if applied++; e.count != applied {
			t.Errorf("event %d is %+v", applied, *e)
		}
	})
	q.Lock()
	for count := 1; count <= ringEvents; count++ {
		add(q, 0, count)
	}
	var late sync.WaitGroup
	late.Go(func() { add(q, 0, ringEvents+1) })
	for q.added.Load() == ringEvents {
		runtime.Gosched()
	}
	q.Unlock()
	late.Wait()
	if q.Lock(); applied != ringEvents+1 {
		t.Errorf("%d events were applied", applied)
	}
}

func TestTheLockWaitsForAnEventThatHoldsUpLaterOnes(t *testing.T) {
	applied := 0
	q := New(func(*event) { applied++ })
	var asking sync.WaitGroup
	q.Add(func(*event, *Text) {
		add(q, 1, 1)
		asking.Go(func() {
			if q.Lock(); applied != 2 {
				t.Errorf("%d of 2 events were applied", applied)
			}
		})
		for range 100 {
			runtime.Gosched()
		}
	})
	asking.Wait()
}
