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
// entry, in constant time, and never a neighbour's. Accounts can also share a limit, as a group. The
// entries of a pinned account, up to a share of the capacity, give way only to each other.
//
// The package does no I/O, reads no clock and keeps no index: the caller finds entries by its own
// keys. The same calls always give the same evictions.
package evict

import (
	"cmp"
	"iter"
	"math"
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
	// Terms is asked whenever Limit is. Nil means that no account has any.
	Terms func(account string) Terms
	// Allowance gives the part of a group's quota that this cache may use. It is asked with Terms, and
	// again by [Cache.ApplyAllowances]. Nil allows all of it.
	Allowance func(group string, quotaBytes int64) int64
	// PinShare gives the part of the capacity, from 0 to 1, that may be pinned. It is asked by New and by
	// ApplyLimits. Nil means none.
	PinShare func() float64
	// Parent gives the account that another lies in, or "". Nil cuts the name at its last '/'.
	Parent func(account string) string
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
	groups   map[string]*group[V]
	tables   tables
	model    *model
	ghosts   ghosts
	random   uint64
	fills    atomic.Uint32

	pinLimitBytes int64
	unpinnedBytes int64 // the size of the last entry that had no room among the pins

	saved    map[uint32]savedEntry // by fingerprint: those of an earlier run that have yet to be restored
	restored uint64                // how many entries were restored with no saved history
}

// New returns an empty cache.
func New[V any](cfg Config[V]) *Cache[V] {
	whole := &pool[V]{limitBytes: cfg.CapacityBytes}
	c := &Cache[V]{
		cfg:      cfg,
		root:     &account[V]{pool: whole, pools: []*pool[V]{whole}, scope: scope{table: &table{}}},
		accounts: map[string]*account[V]{},
		groups:   map[string]*group[V]{},
		model:    newModel(),
	}
	c.askPinLimit()
	return c
}

// UsedBytes returns the total size of the entries.
func (c *Cache[V]) UsedBytes() int64 { return c.root.usedBytes }

// Len returns the number of entries.
func (c *Cache[V]) Len() int { return len(c.root.pool.loose.entries) + len(c.root.pool.pinned.entries) }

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
	if !c.makeRoom(a, size, nil) {
		c.release(a)
		return false
	}
	c.enter(e)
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
	c.enter(e)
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
	if more > 0 && (!e.account.canHold(size) || !c.makeRoom(e.account, more, e)) {
		return false
	}
	pinned := c.isPinned(e)
	if pinned && !c.offerPin(e.account, more) {
		c.leave(e)
		e.size.Store(uint32(size))
		c.enter(e)
		return true
	}
	e.size.Store(uint32(size))
	e.account.charge(more, pinned)
	return true
}

// Move puts e in another account, with its history. It must not run during a [Cache.Hit] of e. It
// evicts nothing: follow it with [Cache.MakeRoom] for 0 bytes.
func (c *Cache[V]) Move(e *Entry[V], account string) {
	if e.position == 0 || e.account.name == account {
		return
	}
	to := c.acquire(account)
	c.scopeOf(to)
	c.drop(e)
	e.account = to
	c.enter(e)
}

// Remove takes e out, if it is in, without a call to Evicted.
func (c *Cache[V]) Remove(e *Entry[V]) {
	if e.position != 0 {
		c.model.forget(e.past())
		c.drop(e)
	}
}

func (c *Cache[V]) drop(e *Entry[V]) {
	c.leave(e)
	c.release(e.account)
}

// MakeRoom evicts until size more bytes fit in the account, in those around it and in the
// capacity. If they can never fit it evicts nothing, and reports false.
func (c *Cache[V]) MakeRoom(account string, size int64) bool {
	a := c.acquire(account)
	defer c.release(a)
	return (size == 0 || a.canHold(size)) && c.makeRoom(a, size, nil)
}

// makeRoom spares an entry of a, if it is given one. Pinned entries go only for a pinned account, or
// from a pool that is over its limit already.
func (c *Cache[V]) makeRoom(a *account[V], size int64, spared *Entry[V]) bool {
	// Innermost first: what an account frees may be all that the ones around it need.
	for _, p := range a.pools {
		for p.lacks(size) {
			if !c.evict(p, spared, a.pinned || p.lacks(0)) {
				return false
			}
		}
	}
	return true
}

// Evict pushes out one entry, for a caller that is short of room for reasons of its own. It
// reports false if the cache has none that isn't pinned.
func (c *Cache[V]) Evict() bool { return c.EvictOther(nil) }

// EvictOther is like [Cache.Evict], but passes over spared.
func (c *Cache[V]) EvictOther(spared *Entry[V]) bool { return c.evict(c.root.pool, spared, false) }

// evict pushes out one of p's entries, if it has one besides spared. A pinned one is the last resort.
func (c *Cache[V]) evict(p *pool[V], spared *Entry[V], orPinned bool) bool {
	e, _ := c.coldest(&p.loose, spared)
	for e != nil && c.offerPin(e.account, e.Size()) { // room has come free among the pins
		c.leave(e)
		c.enter(e)
		e, _ = c.coldest(&p.loose, spared)
	}
	if e == nil && orPinned {
		e, _ = c.coldest(&p.pinned, spared)
	}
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
		for i := range all {
			e := c.at(i)
			if all[i] = (ranked{e, c.rank(e.past(), now)}); c.isPinned(e) {
				all[i].rank = math.MaxUint64
			}
		}
		slices.SortFunc(all, func(a, b ranked) int { return cmp.Compare(a.rank, b.rank) })
		for _, r := range all {
			if !yield(r.entry) {
				return
			}
		}
	}
}
