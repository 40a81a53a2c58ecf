package evict

// queues is the state of S3-FIFO for the entries under one limit.
type queues[V any] struct {
	limitBytes  int64
	small, main queue[V]
	entries     int
	ghosts      ghosts
}

func (q *queues[V]) usedBytes() int64 { return q.small.bytes + q.main.bytes }

// of returns the queue that e belongs in. An entry is small or main under all its limits at once.
func (q *queues[V]) of(e *Entry[V]) *queue[V] {
	if e.main {
		return &q.main
	}
	return &q.small
}

// A link is an entry's place in one queue.
type link[V any] struct {
	older, newer *link[V]
	entry        *Entry[V]
	next         *link[V] // the same entry's place under another limit
}

type queue[V any] struct {
	oldest, newest *link[V]
	bytes          int64
}

// oldestBut returns the oldest entry other than spared, or nil.
func (q *queue[V]) oldestBut(spared *Entry[V]) *Entry[V] {
	for l := q.oldest; l != nil; l = l.newer {
		if l.entry != spared {
			return l.entry
		}
	}
	return nil
}

func (q *queue[V]) pushNewest(l *link[V]) { q.insert(l, q.newest, nil) }
func (q *queue[V]) pushOldest(l *link[V]) { q.insert(l, nil, q.oldest) }

func (q *queue[V]) insert(l, older, newer *link[V]) {
	q.join(older, l)
	q.join(l, newer)
	q.bytes += l.entry.Size()
}

func (q *queue[V]) remove(l *link[V]) {
	q.join(l.older, l.newer)
	l.older, l.newer = nil, nil
	q.bytes -= l.entry.Size()
}

// join makes two links neighbours; nil stands for the end of the queue.
func (q *queue[V]) join(older, newer *link[V]) {
	if older == nil {
		q.oldest = newer
	} else {
		older.newer = newer
	}
	if newer == nil {
		q.newest = older
	} else {
		newer.older = older
	}
}

// makeLinks gives e one link for each limited account that it lies in.
func (e *Entry[V]) makeLinks() {
	e.link.entry, e.link.next = e, nil
	for a := e.account; a.parent != nil; a = a.parent {
		if a.queues != nil {
			e.link.next = &link[V]{entry: e, next: e.link.next}
		}
	}
}

// places yields each of e's limits with its link there.
func (e *Entry[V]) places(yield func(*queues[V], *link[V]) bool) {
	l := e.link.next
	for q := range e.account.limits {
		if l == nil {
			yield(q, &e.link)
			return
		}
		if !yield(q, l) {
			return
		}
		l = l.next
	}
}

func (e *Entry[V]) enter(push func(*queue[V], *link[V])) {
	e.makeLinks()
	for q, l := range e.places {
		push(q.of(e), l)
		q.entries++
	}
	for a := e.account; a != nil; a = a.parent {
		a.usedBytes += e.Size()
	}
}

func (e *Entry[V]) leave() {
	for q, l := range e.places {
		q.of(e).remove(l)
		q.entries--
	}
	for a := e.account; a != nil; a = a.parent {
		a.usedBytes -= e.Size()
	}
}

// requeue makes e the newest of the main queue, under all its limits.
func (e *Entry[V]) requeue() {
	for q, l := range e.places {
		q.of(e).remove(l)
		q.main.pushNewest(l)
	}
	e.main = true
}

// ghosts remembers the entries last evicted from a small queue, by fingerprint. A collision only
// lets a new entry skip the small queue.
type ghosts struct {
	order []uint32          // oldest first, including ones since taken
	added uint32            // how many have ever been added
	at    map[uint32]uint32 // the value of added when each came
}

// add remembers one more, and forgets the oldest past the latest keep.
func (g *ghosts) add(fingerprint uint32, keep int) {
	if g.at == nil {
		g.at = map[uint32]uint32{}
	}
	g.at[fingerprint] = g.added
	g.order = append(g.order, fingerprint)
	g.added++
	for len(g.order) > keep {
		if g.at[g.order[0]] == g.added-uint32(len(g.order)) {
			delete(g.at, g.order[0])
		}
		g.order = g.order[1:]
	}
}

// take forgets a fingerprint, and reports whether it was there.
func (g *ghosts) take(fingerprint uint32) bool {
	_, ok := g.at[fingerprint]
	delete(g.at, fingerprint)
	return ok
}
