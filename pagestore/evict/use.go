package evict

import (
	"math"
	"time"
)

// A use is what reads have done to an entry. It is kept in one word, so that a hit needs no lock.
type use struct {
	readEnd uint32 // where the last read stopped, wrapped to offsetMask
	unread  uint32 // the bytes that a first pass has yet to read, as far as Filled has told
	hits    uint8
	credit  uint8
	early   bool // the first pass had its hit before it came to the start
}

const (
	offsetBits = 26
	offsetMask = 1<<offsetBits - 1
)

func unpack(word uint64) use {
	return use{
		readEnd: uint32(word) & offsetMask, unread: uint32(word>>offsetBits) & offsetMask,
		hits: uint8(word >> (2 * offsetBits)), credit: uint8(word>>60) & maxCredit, early: word>>62 != 0,
	}
}

func (u use) pack() uint64 {
	word := uint64(u.readEnd) | uint64(u.unread)<<offsetBits | uint64(u.hits)<<(2*offsetBits) | uint64(u.credit)<<60
	if u.early {
		word |= 1 << 62
	}
	return word
}

func (e *Entry[V]) credit() uint8 { return unpack(e.use.Load()).credit }

// change may call f more than once.
func (e *Entry[V]) change(f func(use) use) {
	for {
		old := e.use.Load()
		if changed := f(unpack(old)).pack(); changed == old || e.use.CompareAndSwap(old, changed) {
			return
		}
	}
}

// Filled says that e has gained n bytes that no one has read yet. It is no hit.
func (e *Entry[V]) Filled(n int64) {
	e.change(func(u use) use {
		u.unread = uint32(min(int64(u.unread)+n, offsetMask))
		return u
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
		uint32(now.Milliseconds())-e.addedMillis < uint32(freshTime/time.Millisecond)
	e.change(func(u use) use {
		hits = 0
		if u.read(off, n, fresh) {
			u.credit = min(u.credit+1, maxCredit)
			u.hits = uint8(min(int(u.hits)+1, math.MaxUint8))
			hits = int(u.hits)
		}
		return u
	})
	return hits
}

// read notes a read, and reports whether it counts.
func (u *use) read(off, n int64, fresh bool) bool {
	end := uint32(off+n) & offsetMask
	continues := uint32(off)&offsetMask == u.readEnd
	firstPass := n > 0 && n <= int64(u.unread) && end != u.readEnd
	u.readEnd, u.unread = end, uint32(max(int64(u.unread)-n, 0))
	switch {
	case off == 0:
		counted := firstPass && u.early
		u.early = false
		return !counted
	case continues || fresh || firstPass && u.hits > 0:
		return false
	}
	u.early = firstPass
	return true
}
