package evict

import "math"

// An eviction looks at a random sample of the entries, at the runners-up of earlier evictions, and at
// the newest entries, which in a scan are the ones to go.
const (
	sampled   = 20
	runnersUp = 8
	newest    = 4
)

// A pool is the entries under one limit.
type pool[V any] struct {
	limitBytes, usedBytes int64
	pinnedBytes           int64 // part of usedBytes
	loose, pinned         list[V]
}

// lacks reports whether p is short of room for size more bytes.
func (p *pool[V]) lacks(size int64) bool { return p.usedBytes+size > p.limitBytes }

func (p *pool[V]) list(pinned bool) *list[V] {
	if pinned {
		return &p.pinned
	}
	return &p.loose
}

// A list is entries in no order.
type list[V any] struct {
	entries []*Entry[V]
	// watched has the positions of the newest entries and then of the runners-up, or 0.
	watched [newest + runnersUp]uint32
}

// A place is an entry's position, counted from one, in a pool other than the whole cache's.
type place struct {
	position uint32
	next     *place
}

// enter puts e in each of its account's pools, pinned if it may be.
func (c *Cache[V]) enter(e *Entry[V]) {
	pinned, last := c.offerPin(e.account, e.Size()), &e.places
	for _, p := range e.account.pools {
		if position := p.list(pinned).push(e); p == c.root.pool {
			e.position = position
		} else {
			*last = &place{position: position}
			last = &(*last).next
		}
	}
	e.account.charge(e.Size(), pinned)
}

func (c *Cache[V]) leave(e *Entry[V]) {
	pinned := c.isPinned(e)
	for _, p := range e.account.pools {
		p.remove(e, pinned)
	}
	e.position, e.places = 0, nil
	e.account.charge(-e.Size(), pinned)
}

// positionIn returns where e keeps its position in one of its pools.
func (e *Entry[V]) positionIn(p *pool[V]) *uint32 {
	for i, at := 0, e.places; at != nil; i, at = i+1, at.next {
		if e.account.pools[i] == p {
			return &at.position
		}
	}
	return &e.position
}

func (l *list[V]) push(e *Entry[V]) (position uint32) {
	l.entries = append(l.entries, e)
	copy(l.watched[1:newest], l.watched[:])
	l.watched[0] = uint32(len(l.entries))
	return l.watched[0]
}

// remove takes e out of p, and gives its position to the last entry of its list.
func (p *pool[V]) remove(e *Entry[V], pinned bool) {
	l, position := p.list(pinned), *e.positionIn(p)
	last := uint32(len(l.entries))
	moved := l.entries[last-1]
	l.entries[position-1], *moved.positionIn(p) = moved, position
	l.entries[last-1], l.entries = nil, l.entries[:last-1]
	for i, at := range l.watched {
		switch at {
		case position:
			l.watched[i] = 0
		case last:
			l.watched[i] = position
		}
	}
}

// at returns the entry at an index below Len. The pinned ones come first.
func (c *Cache[V]) at(i int) *Entry[V] {
	pinned := c.root.pool.pinned.entries
	if i < len(pinned) {
		return pinned[i]
	}
	return c.root.pool.loose.entries[i-len(pinned)]
}

// A rank orders entries, the first to go lowest. Its high half is the entry's promise, and its low
// half puts the older of two equals first.
type rank uint64

func (r rank) promise() float32 { return math.Float32frombits(uint32(r >> 32)) }

func (r rank) withPromise(promise float32) rank {
	return rank(math.Float32bits(promise))<<32 | r&math.MaxUint32
}

func (c *Cache[V]) rank(h history, now uint64) rank {
	age := h.age(now)
	promise := c.model.classOf(h).promiseAt(binOf(age))
	if h&awaited != 0 {
		promise = max(promise, grace(age, uint64(c.Len())))
	}
	return rank(math.MaxUint32 - min(age, math.MaxUint32)).withPromise(promise)
}

// grace returns the promise of an entry that waits for its reader. A turn is as many uses as there
// are entries, which is how long it takes to warm a whole cache.
func grace(age, turn uint64) float32 {
	switch {
	case age < turn:
		return 1 // more than any class's
	case age < 2*turn:
		return 1 / float32(age) // it gives way to what is read more often than it has waited
	}
	return 0
}

// coldest returns the entry of p to evict next, or nil if it has none but spared.
func (c *Cache[V]) coldest(p *list[V], spared *Entry[V]) (*Entry[V], rank) {
	c.learnIfDue()
	var buffer [newest + runnersUp + sampled]uint32
	positions := c.candidates(p, buffer[:0])
	// Entries and classes are seldom in the processor's cache. In loops of their own, the loads overlap.
	var histories [len(buffer)]history
	for i, position := range positions {
		histories[i] = p.entries[position-1].past()
	}
	var ranks [len(buffer)]rank
	now := c.model.now()
	for i := range positions {
		ranks[i] = c.rank(histories[i], now)
	}
	var best shortlist
	for i, position := range positions {
		// One that came in unasked faces the test of Admits now, in place of the next to come.
		if position == p.watched[0] && histories[i]&(admitted|awaited) == 0 {
			ranks[i] = ranks[i].withPromise(ranks[i].promise() / margin)
		}
		if p.entries[position-1] != spared {
			best.offer(position, ranks[i])
		}
	}
	copy(p.watched[newest:], best.positions[:])
	if best.n == 0 {
		return nil, 0
	}
	return p.entries[best.positions[0]-1], best.ranks[0]
}

// candidates appends the positions to look at, some perhaps twice. Of a short list it gives all.
func (c *Cache[V]) candidates(p *list[V], positions []uint32) []uint32 {
	if len(p.entries) <= cap(positions) {
		for i := range p.entries {
			positions = append(positions, uint32(i+1))
		}
		return positions
	}
	for _, position := range p.watched {
		if position != 0 {
			positions = append(positions, position)
		}
	}
	for range sampled {
		positions = append(positions, c.randomBelow(len(p.entries))+1)
	}
	return positions
}

// randomBelow gives the same numbers in every cache. It is Knuth's linear congruential generator.
func (c *Cache[V]) randomBelow(n int) uint32 {
	c.random = c.random*6364136223846793005 + 1442695040888963407
	return uint32(c.random >> 32 * uint64(n) >> 32)
}

// A shortlist keeps the lowest ranks that it is offered, in order.
type shortlist struct {
	positions [runnersUp]uint32
	ranks     [runnersUp]rank
	n         int
}

func (s *shortlist) offer(position uint32, r rank) {
	i := s.n
	for i > 0 && r < s.ranks[i-1] {
		i--
	}
	if i == runnersUp || i > 0 && s.positions[i-1] == position {
		return
	}
	s.n = min(s.n+1, runnersUp)
	for j := s.n - 1; j > i; j-- {
		s.positions[j], s.ranks[j] = s.positions[j-1], s.ranks[j-1]
	}
	s.positions[i], s.ranks[i] = position, r
}
