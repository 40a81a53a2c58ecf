// Package evict decides what a cache keeps, and what is worth writing to it, by learning how soon
// entries are used again.
//
// Each entry is in a class, given by how often it has been used, the gap between its last two uses,
// its table and its partition's age. For each class the cache learns the chance of another use at
// each age, from the entries that it holds and from the ghosts of those that it doesn't. It evicts
// the entry that promises the fewest hits for the time that it would have to stay.
// docs/eviction.md explains why that works.
//
// Entries have sizes, and lie in nested accounts. One that is at its limit evicts its own coldest
// entry, in constant time, and never a neighbour's.
//
// The package does no I/O, reads no clock and keeps no index: the caller finds entries by its own
// keys. The same calls always give the same evictions.
package evict

import (
	"cmp"
	"iter"
	"slices"
	"sync/atomic"
	"time"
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

	history     atomic.Uint64 // a history
	reads       atomic.Uint64 // packed reads
	account     *account[V]   // it stays after the entry has left, since a hit may be under way
	places      *place        // in the pools of limited accounts, from the inside out
	position    uint32        // in the whole cache's pool, counted from one; 0 while it is in no cache
	size        atomic.Uint32
	fingerprint uint32
	addedTick   uint16 // these two wrap around, which at worst loses a hit
	addedFill   uint16
}

// Size returns the bytes that e was added with, or last resized to.
func (e *Entry[V]) Size() int64 { return int64(e.size.Load()) }

func (e *Entry[V]) past() history { return history(e.history.Load()) }

// A Cache orders entries for eviction. Only [Cache.Hit] is safe for concurrent use.
type Cache[V any] struct {
	cfg      Config[V]
	root     *account[V]
	accounts map[string]*account[V] // all in use, but for the root
	tables   tables
	model    *model
	ghosts   ghosts
	random   uint64
	fills    atomic.Uint32

	saved    map[uint32]savedEntry // by fingerprint: those of an earlier run that have yet to be restored
	restored uint64                // how many entries were restored with no saved history
}

// New returns an empty cache.
func New[V any](cfg Config[V]) *Cache[V] {
	return &Cache[V]{
		cfg:      cfg,
		root:     &account[V]{pool: &pool[V]{limitBytes: cfg.CapacityBytes}, scope: scope{table: &table{}}},
		accounts: map[string]*account[V]{},
		model:    newModel(),
	}
}

// UsedBytes returns the total size of the entries.
func (c *Cache[V]) UsedBytes() int64 { return c.root.usedBytes }

// Len returns the number of entries.
func (c *Cache[V]) Len() int { return len(c.root.pool.entries) }

// Add makes room for e and adds it, or reports false if it can never fit. It counts as a use, unless
// [Cache.Miss] has just told of that.
//
// Accounts nest at '/', and "" is none. The first three levels of one name a table, and the rest a
// partition. hash identifies the caller's key, so that an entry that comes back is recognised; now
// is the time on any steady clock.
func (c *Cache[V]) Add(e *Entry[V], hash uint64, account string, size int64, now time.Duration) bool {
	return c.add(e, hash, account, size, now, 0)
}

// AddAhead is [Cache.Add] for an entry that may come ahead of its reader, as in prefetching or
// warming. Unless it was just missed and then admitted, the entry is spared for a while, and its first
// hit is not taken for reuse.
func (c *Cache[V]) AddAhead(e *Entry[V], hash uint64, account string, size int64, now time.Duration) bool {
	return c.add(e, hash, account, size, now, awaited)
}

func (c *Cache[V]) add(e *Entry[V], hash uint64, account string, size int64, now time.Duration, marks history) bool {
	a := c.acquire(account)
	if !a.canHold(size) {
		c.release(a)
		return false
	}
	e.reset(a, hash, size)
	e.addedFill, e.addedTick = uint16(c.fills.Add(1)), uint16(now/tick)
	g, s := c.ghosts.take(e.fingerprint), c.scopeOf(a)
	h := g.history
	switch {
	case !c.justMissed(h):
		h = c.model.use(h, s) | marks
	case h&admitted == 0:
		h |= marks
	}
	if h&missed != 0 {
		e.reads.Store(reads{readEnd: g.readEnd}.pack())
	}
	e.history.Store(uint64(h &^ missed))
	c.makeRoom(a, size, nil)
	e.enter()
	return true
}

// Restore adds an entry of an earlier run, with the history that [Cache.Load] found for it. Failing
// that it is taken to be older than the last one restored, so call it for the newest first. It
// evicts nothing: follow it with [Cache.MakeRoom] for 0 bytes. size is under 4 GiB.
func (c *Cache[V]) Restore(e *Entry[V], hash uint64, account string, size int64) {
	e.reset(c.acquire(account), hash, size)
	e.addedFill = uint16(c.fills.Load()) - freshFills
	c.scopeOf(e.account) // so that its table knows the partition
	saved, ok := c.saved[e.fingerprint]
	delete(c.saved, e.fingerprint)
	if !ok {
		saved.history = c.ghosts.take(e.fingerprint).history &^ ghostMarks // it came after the save
	}
	if saved.history == 0 {
		c.restored++
		saved.history = newHistory(c.model.now()-c.restored, restoredSlot, 1)
	}
	e.history.Store(uint64(saved.history))
	e.reads.Store(reads{hits: saved.hits}.pack())
	e.enter()
}

func (e *Entry[V]) reset(a *account[V], hash uint64, size int64) {
	e.account, e.fingerprint = a, fingerprintOf(hash)
	e.size.Store(uint32(size))
	e.reads.Store(0)
}

// Resize changes the size of e, evicting others to make room. e keeps its history and its hits. If
// the new size can never fit it changes nothing, and reports false.
func (c *Cache[V]) Resize(e *Entry[V], size int64) bool {
	more := size - e.Size()
	if more > 0 {
		if !e.account.canHold(size) {
			return false
		}
		c.makeRoom(e.account, more, e)
	}
	e.size.Store(uint32(size))
	e.account.charge(more)
	return true
}

// Remove takes e out, if it is in, without a call to Evicted.
func (c *Cache[V]) Remove(e *Entry[V]) {
	if e.position != 0 {
		c.model.forget(e.past())
		c.drop(e)
	}
}

func (c *Cache[V]) drop(e *Entry[V]) {
	e.leave()
	c.release(e.account)
}

// MakeRoom evicts until size more bytes fit in the account, in those around it and in the
// capacity. If they can never fit it evicts nothing, and reports false.
func (c *Cache[V]) MakeRoom(account string, size int64) bool {
	a := c.acquire(account)
	defer c.release(a)
	if !a.canHold(size) {
		return false
	}
	c.makeRoom(a, size, nil)
	return true
}

// makeRoom spares an entry of a, if it is given one. There must be room beside that.
func (c *Cache[V]) makeRoom(a *account[V], size int64, spared *Entry[V]) {
	// Innermost first: what an account frees may be all that the ones around it need.
	for limited := range a.limits {
		for limited.lacks(size) {
			c.evict(limited.pool, spared)
		}
	}
}

// Evict pushes out one entry, for a caller that is short of room for reasons of its own. It
// reports false if the cache is empty.
func (c *Cache[V]) Evict() bool { return c.evict(c.root.pool, nil) }

// EvictOther is like [Cache.Evict], but passes over spared.
func (c *Cache[V]) EvictOther(spared *Entry[V]) bool { return c.evict(c.root.pool, spared) }

// evict pushes out one of p's entries, if it has one besides spared.
func (c *Cache[V]) evict(p *pool[V], spared *Entry[V]) bool {
	e, _ := c.coldest(p, spared)
	if e == nil {
		return false
	}
	c.keepGhost(ghost{history: e.past() &^ (awaited | admitted), fingerprint: e.fingerprint, readEnd: unpack(e.reads.Load()).readEnd})
	c.drop(e)
	c.cfg.Evicted(e, p != c.root.pool)
	return true
}

// All yields the entries, roughly from the first to be evicted to the last. It sorts them first.
// The loop may remove the entry that it is given, and must make no other change.
func (c *Cache[V]) All() iter.Seq[*Entry[V]] {
	return func(yield func(*Entry[V]) bool) {
		type ranked struct {
			entry *Entry[V]
			rank  rank
		}
		all, now := make([]ranked, c.Len()), c.model.now()
		for i, e := range c.root.pool.entries {
			all[i] = ranked{e, c.rank(e.past(), now)}
		}
		slices.SortFunc(all, func(a, b ranked) int { return cmp.Compare(a.rank, b.rank) })
		for _, r := range all {
			if !yield(r.entry) {
				return
			}
		}
	}
}
