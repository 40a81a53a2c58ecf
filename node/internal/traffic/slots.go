package traffic

import (
	"container/list"
	"context"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/lakecache/lakecache/lake"
)

const (
	// stuckAfter is how long a call must hold its slot before others may go round it.
	stuckAfter = 250 * time.Millisecond
	// queueTimeout bounds the wait for a slot, so that requests don't pile up behind a dead origin.
	queueTimeout = time.Minute
)

// Slots bounds the calls that run at once. One folder may take them all; but while they are stuck,
// calls from outside the crowded folder get spare slots, of which there are as many again. So a
// prefix that hangs or is throttled doesn't stop the rest. Slots is safe for concurrent use.
type Slots struct {
	limit int

	mu      sync.Mutex // leaf lock
	running list.List  // of *call, oldest first, without those in spare slots
	waiting list.List  // of *call, oldest first
	spares  int        // in use
	demand  map[string]demand
}

// demand is the calls, running or waiting, at or under a key.
type demand struct {
	calls  int
	crowds int // how many files and folders directly in it are crowded
}

type call struct {
	key     string
	place   *list.Element // in waiting or running; nil in a spare slot
	began   time.Time     // zero while it waits
	entered chan struct{} // closed when a waiting call is given a slot
}

// NewSlots returns slots for limit calls.
func NewSlots(limit int) *Slots { return &Slots{limit: limit} }

// TryEnter takes a slot for a call on key, if one is free.
func (s *Slots) TryEnter(key string) (leave func(), ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running.Len() >= s.limit {
		return nil, false
	}
	c := s.arrive(key)
	return func() { s.leave(c) }, true
}

// Enter waits for a slot for a call on key. The caller must leave it, once.
func (s *Slots) Enter(ctx context.Context, key string) (leave func(), err error) {
	s.mu.Lock()
	c := s.arrive(key)
	s.mu.Unlock()
	if c.entered != nil {
		if err := s.wait(ctx, c); err != nil {
			s.leave(c)
			return nil, err
		}
	}
	return func() { s.leave(c) }, nil
}

// arrive needs mu.
func (s *Slots) arrive(key string) *call {
	c := &call{key: key}
	s.count(key, +1)
	if s.running.Len() < s.limit {
		c.place, c.began = s.running.PushBack(c), time.Now()
	} else {
		c.place, c.entered = s.waiting.PushBack(c), make(chan struct{})
	}
	return c
}

func (s *Slots) wait(ctx context.Context, c *call) error {
	ticker := time.NewTicker(stuckAfter / 2)
	defer ticker.Stop()
	for arrived := time.Now(); !s.goRound(c); {
		select {
		case <-c.entered:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		if time.Since(arrived) >= queueTimeout {
			return fmt.Errorf("%w: no answer to earlier requests for %v", lake.ErrOrigin, queueTimeout)
		}
	}
	return nil
}

// goRound gives a waiting call a spare slot, if it deserves one.
func (s *Slots) goRound(c *call) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !c.began.IsZero() || s.spares >= s.limit || !s.besideCrowd(c.key) ||
		time.Since(s.running.Front().Value.(*call).began) < stuckAfter {
		return false
	}
	s.waiting.Remove(c.place)
	c.place, c.began = nil, time.Now()
	s.spares++
	return true
}

func (s *Slots) leave(c *call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count(c.key, -1)
	switch {
	case c.began.IsZero():
		s.waiting.Remove(c.place)
	case c.place == nil:
		s.spares--
	default:
		s.running.Remove(c.place)
		if first := s.waiting.Front(); first != nil {
			next := s.waiting.Remove(first).(*call)
			next.place, next.began = s.running.PushBack(next), time.Now()
			close(next.entered)
		}
	}
}

// crowded reports whether a file or folder could have half of the slots.
func (s *Slots) crowded(d demand) bool { return 2*d.calls >= s.limit && d.calls > 0 }

// besideCrowd reports whether key's way from the root turns off beside a crowded file or folder, into
// one that has few calls.
func (s *Slots) besideCrowd(key string) bool {
	for parent, child := range steps(key) {
		d, crowds := s.demand[child], s.demand[parent].crowds
		if s.crowded(d) {
			crowds--
		}
		if crowds > 0 && (!s.crowded(d) || d.calls == 1) {
			return true
		}
	}
	return false
}

func (s *Slots) count(key string, calls int) {
	if s.demand == nil {
		s.demand = map[string]demand{}
	}
	store := func(key string, d demand) {
		if s.demand[key] = d; d == (demand{}) {
			delete(s.demand, key)
		}
	}
	for parent, child := range steps(key) {
		d := s.demand[child]
		was := s.crowded(d)
		d.calls += calls
		store(child, d)
		if s.crowded(d) != was {
			above := s.demand[parent]
			above.crowds += calls
			store(parent, above)
		}
	}
}

// steps yields each folder on the way to key, from the root, with the next folder or the key itself.
func steps(key string) iter.Seq2[string, string] {
	return func(yield func(parent, child string) bool) {
		parent := ""
		for i := range len(key) {
			if key[i] == '/' || i == len(key)-1 {
				if !yield(parent, key[:i+1]) {
					return
				}
				parent = key[:i+1]
			}
		}
	}
}
