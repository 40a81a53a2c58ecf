// Package backlog keeps a lock off the path of a hit. Events about some guarded state wait in a ring,
// and are applied in batches, in order and none lost. Whoever takes the lock sees the state with
// every earlier event applied.
package backlog

import (
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"
)

const (
	ringEvents  = 512
	batchEvents = 64

	// textBytes is the room for strings that each event starts with. It grows to the longest seen there.
	textBytes = 128
)

// A Queue is a lock, and the events that wait for it. It is safe for concurrent use.
type Queue[E any] struct {
	apply func(*E)
	ring  [ringEvents]slot[E]

	added   atomic.Uint64 // the events that have been given a slot
	_       [64]byte      // every Add writes added, and only reads applied
	applied atomic.Uint64 // written under mu
	mu      sync.Mutex
}

type slot[E any] struct {
	filled atomic.Uint64 // the number of the event that it holds, counted from one
	event  E
	text   Text
}

// New returns a queue that calls apply for each event, with the lock held. apply must not call the
// queue, or keep the event or its strings.
func New[E any](apply func(*E)) *Queue[E] {
	q := &Queue[E]{apply: apply}
	text := make([]byte, ringEvents*textBytes)
	for i := range q.ring {
		q.ring[i].text.bytes = text[i*textBytes:][:0:textBytes]
	}
	return q
}

// Add queues the event that fill writes, which must be quick. It waits for the lock only if the
// ring is full. Now and then it applies a batch, unless the lock is taken.
func (q *Queue[E]) Add(fill func(event *E, text *Text)) {
	number := q.added.Add(1)
	if number-q.applied.Load() > ringEvents {
		q.lockAfter(number - ringEvents)
		q.mu.Unlock()
	}
	s := &q.ring[number%ringEvents]
	s.text.bytes = s.text.bytes[:0]
	fill(&s.event, &s.text)
	s.filled.Store(number)
	if number%batchEvents == 0 && q.mu.TryLock() {
		q.applyUpTo(q.added.Load())
		q.mu.Unlock()
	}
}

// Lock takes the lock, and applies every event that was added before the call.
func (q *Queue[E]) Lock() { q.lockAfter(q.added.Load()) }

// Unlock gives up the lock.
func (q *Queue[E]) Unlock() { q.mu.Unlock() }

func (q *Queue[E]) lockAfter(number uint64) {
	for q.mu.Lock(); !q.applyUpTo(number); q.mu.Lock() {
		q.mu.Unlock() // the Add that has yet to fill its slot may need the lock to do so
		runtime.Gosched()
	}
}

// applyUpTo applies events until it is past that number, or meets a slot that is still being
// filled. It reports which, and needs mu.
func (q *Queue[E]) applyUpTo(number uint64) (reached bool) {
	done := q.applied.Load()
	for ; done < number; done++ {
		s := &q.ring[(done+1)%ringEvents]
		if s.filled.Load() != done+1 {
			break
		}
		q.apply(&s.event)
	}
	q.applied.Store(done)
	return done >= number
}

// Text is the room for one event's strings. A caller's own may be part of a large request, or of a
// buffer that it reuses.
type Text struct{ bytes []byte }

// Copy returns a copy of s that lasts until the event has been applied.
func (t *Text) Copy(s string) string {
	start := len(t.bytes)
	t.bytes = append(t.bytes, s...)
	return unsafe.String(unsafe.SliceData(t.bytes[start:]), len(s))
}
