// Package evict decides what a cache keeps: S3-FIFO over sized entries, in nested accounts.
//
// A new entry waits in a small queue. If it is hit twice there, or if it was evicted from there not
// long ago, it joins the main queue, where each hit buys it another round. So a scan passes through
// the small queue and leaves the rest alone.
//
// Every account with a limit runs the same policy over its own entries. One that is at its limit
// therefore evicts its own coldest entry, in constant time, and never a neighbour's.
//
// The package does no I/O, reads no clock and keeps no index: the caller finds entries by its own
// keys. The same calls always give the same evictions.
package evict

import (
	"iter"
	"math"
	"sync/atomic"
	"time"
)

const (
	smallShare   = 10 // the small queue is kept to one part in this many
	promoteAfter = 2  // hits that move an entry from the small queue to the main one
	maxCredit    = 3  // rounds of the main queue that hits can buy in advance

	// An entry is fresh until either this many others have been added or this much time has passed.
	freshFills = 20
	freshTime  = time.Second
)

// Config sets up a [Cache]. Its functions must not call the cache.
type Config[V any] struct {
	// CapacityBytes limits all entries together.
	CapacityBytes int64
	// Limit gives an account's limit. It is asked when the account comes into use, and again by
	// [Cache.ApplyLimits]. Nil means that no account has one.
	Limit func(account string) (bytes int64, limited bool)
	// Evicted is told of each entry that the cache has pushed out, and whether for an account's
	// limit or for the capacity.
	Evicted func(e *Entry[V], overLimit bool)
}

// An Entry is one cached thing. The caller allocates it, and must not copy it once it is added.
type Entry[V any] struct {
	Value V

	link    link[V]     // its place in the whole cache; link.next leads to its places in limited accounts
	account *account[V] // nil while it is in no cache

	use         atomic.Uint64 // a packed use
	size        uint32
	fingerprint uint32
	addedMillis uint32 // these two wrap around, which at worst loses a hit
	addedFill   uint16
	main        bool
}

// Size returns the bytes that e was added with, or last resized to.
func (e *Entry[V]) Size() int64 { return int64(e.size) }

// A Cache orders entries for eviction. Only [Cache.Hit] is safe for concurrent use.
type Cache[V any] struct {
	cfg      Config[V]
	root     *account[V]
	accounts map[string]*account[V] // all in use, but for the root
	fills    atomic.Uint32
}

// New returns an empty cache.
func New[V any](cfg Config[V]) *Cache[V] {
	return &Cache[V]{
		cfg:      cfg,
		root:     &account[V]{queues: &queues[V]{limitBytes: cfg.CapacityBytes}},
		accounts: map[string]*account[V]{},
	}
}

// UsedBytes returns the total size of the entries.
func (c *Cache[V]) UsedBytes() int64 { return c.root.usedBytes }

// Len returns the number of entries.
func (c *Cache[V]) Len() int { return c.root.queues.entries }

// Add makes room for e and adds it, or reports false if it can never fit. Accounts nest at '/',
// and "" is none. hash identifies the caller's key, so that an entry that comes back is recognised;
// now is the time on any steady clock.
func (c *Cache[V]) Add(e *Entry[V], hash uint64, account string, size int64, now time.Duration) bool {
	a := c.acquire(account)
	if !c.makeRoom(a, size, nil) {
		c.release(a)
		return false
	}
	e.reset(a, hash, size)
	e.addedFill, e.addedMillis = uint16(c.fills.Add(1)), uint32(now.Milliseconds())
	for q := range a.limits {
		e.main = q.ghosts.take(e.fingerprint) || e.main
	}
	e.enter((*queue[V]).pushNewest)
	return true
}

// Restore adds an entry of an earlier run as the oldest of the main queue, so call it for the
// newest first. It evicts nothing: follow it with [Cache.MakeRoom] for 0 bytes. size is under 4 GiB.
func (c *Cache[V]) Restore(e *Entry[V], hash uint64, account string, size int64) {
	e.reset(c.acquire(account), hash, size)
	e.addedFill, e.main = uint16(c.fills.Load())-freshFills, true
	e.enter((*queue[V]).pushOldest)
}

func (e *Entry[V]) reset(a *account[V], hash uint64, size int64) {
	hash *= 0x9e3779b97f4a7c15 // spreads keys that are merely counters
	e.account, e.size, e.fingerprint = a, uint32(size), uint32(hash>>32)
	e.addedMillis, e.main = 0, false
	e.use.Store(0)
}

// Resize changes the size of e, evicting others to make room. e keeps its place and its hits. If the
// new size can never fit it changes nothing, and reports false.
func (c *Cache[V]) Resize(e *Entry[V], size int64) bool {
	more := size - e.Size()
	if more > 0 && !c.makeRoom(e.account, more, e) {
		return false
	}
	e.size = uint32(size)
	for q := range e.account.limits {
		q.of(e).bytes += more
	}
	for a := e.account; a != nil; a = a.parent {
		a.usedBytes += more
	}
	return true
}

// Remove takes e out, if it is in, without a call to Evicted.
func (c *Cache[V]) Remove(e *Entry[V]) {
	if e.account == nil {
		return
	}
	e.leave()
	c.release(e.account)
	e.account = nil
}

// MakeRoom evicts until size more bytes fit in the account, in those around it and in the
// capacity. If they can never fit it evicts nothing, and reports false.
func (c *Cache[V]) MakeRoom(account string, size int64) bool {
	a := c.acquire(account)
	defer c.release(a)
	return c.makeRoom(a, size, nil)
}

// makeRoom spares an entry of a, if it is given one.
func (c *Cache[V]) makeRoom(a *account[V], size int64, spared *Entry[V]) bool {
	least := size
	if spared != nil {
		least += spared.Size()
	}
	for q := range a.limits {
		if least > min(q.limitBytes, math.MaxUint32) {
			return false
		}
	}
	// Innermost first: what an account frees may be all that the ones around it need.
	for q := range a.limits {
		for q.usedBytes()+size > q.limitBytes {
			c.evict(q, spared)
		}
	}
	return true
}

// Evict pushes out one entry, for a caller that is short of room for reasons of its own. It
// reports false if the cache is empty.
func (c *Cache[V]) Evict() bool { return c.evict(c.root.queues, nil) }

// EvictOther is like [Cache.Evict], but passes over spared.
func (c *Cache[V]) EvictOther(spared *Entry[V]) bool { return c.evict(c.root.queues, spared) }

// evict pushes out one of q's entries, if it has one besides spared. Every turn of its loop spends
// a hit, so the cost is constant when spread over them. Hits that come meanwhile can't keep it going.
func (c *Cache[V]) evict(q *queues[V], spared *Entry[V]) bool {
	for turns := (maxCredit + 1) * q.entries; ; turns-- {
		small, e := q.small.oldestBut(spared), q.main.oldestBut(spared)
		switch {
		case small != nil && (q.small.bytes*smallShare >= q.usedBytes() || e == nil):
			if e = small; e.credit() >= promoteAfter {
				e.change(func(u use) use { u.credit = 0; return u })
				e.requeue()
				continue
			}
			q.ghosts.add(e.fingerprint, q.entries-q.entries/smallShare)
		case e == nil:
			return false
		case e.credit() > 0 && turns > 0:
			e.change(func(u use) use { u.credit--; return u })
			e.requeue()
			continue
		}
		c.Remove(e)
		c.cfg.Evicted(e, q != c.root.queues)
		return true
	}
}

// All yields the entries, roughly from the first to be evicted to the last. The loop may remove
// the entry that it is given, and must make no other change.
func (c *Cache[V]) All() iter.Seq[*Entry[V]] {
	return func(yield func(*Entry[V]) bool) {
		for _, l := range [...]*link[V]{c.root.queues.small.oldest, c.root.queues.main.oldest} {
			for l != nil {
				newer := l.newer
				if !yield(l.entry) {
					return
				}
				l = newer
			}
		}
	}
}
