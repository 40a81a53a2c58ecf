package evict

import (
	"math"
	"time"
)

const (
	// An entry is fresh until either this many others have been added or this much time has passed.
	freshFills = 20
	freshTime  = time.Second
	tick       = freshTime / 16
	// A pass over an entry is over once this many uses of others have come since it began, unless
	// the next read goes on from the last.
	passUses = 128
)

// reads is what reads have done to an entry. It is kept in one word, so that a hit needs no lock.
type reads struct {
	readEnd uint32 // where the last read stopped, wrapped to offsetMask
	unread  uint32 // the bytes that a first pass has yet to read, as far as Filled has told
	hits    uint8
	early   bool // the first pass had its hit before it came to the start
}

const (
	offsetBits = 26
	offsetMask = 1<<offsetBits - 1
)

func unpack(word uint64) reads {
	return reads{
		readEnd: uint32(word) & offsetMask, unread: uint32(word>>offsetBits) & offsetMask,
		hits: uint8(word >> (2 * offsetBits)), early: word>>60 != 0,
	}
}

func (all reads) pack() uint64 {
	word := uint64(all.readEnd) | uint64(all.unread)<<offsetBits | uint64(all.hits)<<(2*offsetBits)
	if all.early {
		word |= 1 << 60
	}
	return word
}

// change may call f more than once.
func (e *Entry[V]) change(f func(reads) reads) {
	for {
		old := e.reads.Load()
		if changed := f(unpack(old)).pack(); changed == old || e.reads.CompareAndSwap(old, changed) {
			return
		}
	}
}

// Filled says that e has gained n bytes that no one has read yet. It is no hit.
func (e *Entry[V]) Filled(n int64) {
	e.change(func(r reads) reads {
		r.unread = uint32(min(int64(r.unread)+n, offsetMask))
		return r
	})
}

// Hit records a read of the bytes [off, off+n) of e. It returns the hits counted so far, up to
// 255, or 0 if this one doesn't count. It may run beside any call but the one that adds e.
//
// One pass over an entry in small reads must not make it look hot. So a read that starts inside
// the entry doesn't count if it goes on where the last one stopped, or if the entry was added
// within the last 20 fills and the last second. A read from the start counts: a pass makes only
// one. Until reads have taken as many bytes as [Entry.Filled] told of, they may be a slow first
// pass in any order, and count once together unless one repeats the last.
func (c *Cache[V]) Hit(e *Entry[V], off, n int64, now time.Duration) (hits int) {
	fresh := uint16(c.fills.Load())-e.addedFill < freshFills &&
		uint16(now/tick)-e.addedTick < uint16(freshTime/tick)
	r := read{off: off, n: n, spanBytes: e.Size()}
	e.change(func(all reads) reads {
		hits, r.lastEnd = 0, all.readEnd
		if all.note(r, fresh) {
			all.hits = uint8(min(int(all.hits)+1, math.MaxUint8))
			hits = int(all.hits)
		}
		return all
	})
	// Of two hits at once, one may be lost to the history. They would be one pass at most.
	if h := e.past(); h != 0 {
		e.history.Store(uint64(c.model.read(h, e.account.scope, r)))
	}
	return hits
}

// note takes in a read, and reports whether it counts as a hit.
func (all *reads) note(r read, fresh bool) bool {
	firstPass := r.n > 0 && r.n <= int64(all.unread) && !r.repeats()
	all.readEnd, all.unread = r.end(), uint32(max(int64(all.unread)-r.n, 0))
	switch {
	case r.off == 0:
		counted := firstPass && all.early
		all.early = false
		return !counted
	case r.continues() || fresh || firstPass && all.hits > 0:
		return false
	}
	all.early = firstPass
	return true
}

// A read is of the bytes [off, off+n) of an entry.
type read struct {
	off, n    int64
	spanBytes int64  // how much one pass over the entry could read
	lastEnd   uint32 // where the read before it stopped, wrapped to offsetMask
}

func (r read) end() uint32     { return uint32(r.off+r.n) & offsetMask }
func (r read) continues() bool { return r.off > 0 && uint32(r.off)&offsetMask == r.lastEnd }
func (r read) repeats() bool   { return r.end() == r.lastEnd }

// read returns what h becomes with a read. All the reads of one pass are one use. A pass ends when it
// comes to the start a second time, repeats a read, has read more than there is, or has paused.
func (m *model) read(h history, s scope, r read) history {
	now := m.now()
	parts := r.n * allParts / max(r.spanBytes, 1)
	var samePass bool
	switch {
	case h == 0:
	case h&awaited != 0:
		h = newHistory(now, h.slot(), h.uses()) | r.marks()
		samePass = true
	case r.continues():
		samePass = true
	case h.age(now) > passUses || r.repeats() || h.parts()+parts > allParts:
	case r.off == 0:
		samePass, h = h&midway != 0, h&^midway
	default:
		samePass = true
		// If all that is known of the pass is that it added the entry, this read has to say where it began.
		if h.parts() == 0 && r.lastEnd == 0 && r.off > r.n {
			h |= midway
		}
	}
	if !samePass {
		h = m.use(h, s) | r.marks()
	}
	return h.withParts(h.parts() + parts)
}

// marks returns those of a pass that begins with r.
func (r read) marks() history {
	if r.off > 0 {
		return midway
	}
	return 0
}
