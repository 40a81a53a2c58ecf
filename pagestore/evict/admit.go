package evict

import (
	"cmp"
	"slices"
)

const (
	// writeCost is the hits that a write must earn once it takes another entry's room.
	writeCost = 0.04
	// margin is by how much it must beat that entry. Estimates are rough, and swapping one entry for
	// its like only wears the disk.
	margin = 1.5
)

// Miss records a read of the bytes [off, off+n) of an entry that isn't held, so that the cache
// learns from it whether or not the entry is then added. wholeBytes is the entry's size when whole.
// It reports whether the cache remembers a use before this one.
func (c *Cache[V]) Miss(hash uint64, account string, off, n, wholeBytes int64) (again bool) {
	fingerprint := fingerprintOf(hash)
	g := c.ghosts.take(fingerprint)
	r := read{off: off, n: n, spanBytes: wholeBytes, lastEnd: g.readEnd}
	h := c.model.read(g.history, c.scopeNamed(account), r)
	c.keepGhost(ghost{h | missed, fingerprint, r.end()})
	return h.uses() > 1
}

// MissIn is [Cache.Miss] for bytes that a held entry lacked. It is no hit.
func (c *Cache[V]) MissIn(e *Entry[V], off, n, wholeBytes int64) {
	r := read{off: off, n: n, spanBytes: wholeBytes}
	e.change(func(all reads) reads {
		r.lastEnd, all.readEnd = all.readEnd, r.end()
		return all
	})
	e.history.Store(uint64(c.model.read(e.past(), e.account.scope, r)))
}

func (c *Cache[V]) scopeNamed(account string) scope {
	if account == "" {
		return c.root.scope
	}
	if a := c.accounts[account]; a != nil {
		return c.scopeOf(a)
	}
	return c.tables.scope(account)
}

// justMissed reports whether a ghost's last use is taken to be the one that it is now offered for.
func (c *Cache[V]) justMissed(h history) bool {
	return h&missed != 0 && h.age(c.model.now()) <= uint64(min(max(c.Len()/2, 64), 1024))
}

// An Offer is an entry that the caller could add.
type Offer struct {
	Hash    uint64
	Account string
	// Size is what the entry could grow to.
	Size int64
	// Full says that the caller is short of room for reasons of its own.
	Full bool
	// Price is the hits that a write must earn besides, where writes are rationed.
	Price float64
}

// Admits reports whether an entry is worth writing. While there is room and writes are free, every
// one is. After that it must promise more than the entry that it would push out, unless it will be pinned.
func (c *Cache[V]) Admits(o Offer) bool {
	a := c.acquire(o.Account)
	defer c.release(a)
	if c.offerPin(a, o.Size) && !slices.ContainsFunc(a.pools, func(p *pool[V]) bool { return p.pinnedBytes+o.Size > p.limitBytes }) {
		return true
	}
	rent, price := float32(0), float32(o.Price)
	for _, p := range a.pools {
		if p.lacks(o.Size) || o.Full && p == c.root.pool {
			if e, coldest := c.coldest(p.list(len(p.loose.entries) == 0), nil); e != nil {
				rent, price = margin*coldest.promise(), price+writeCost
			}
			break
		}
	}
	g := cmp.Or(c.ghosts.find(fingerprintOf(o.Hash)), &ghost{})
	if !c.justMissed(g.history) {
		return price == 0 || c.earns(c.model.next(g.history, c.scopeOf(a), c.model.now()), rent, price)
	}
	worth := price == 0 || c.earns(g.history, rent, price)
	if g.history &^= admitted; worth {
		g.history |= admitted
	}
	return worth
}

// AdmitsMore reports whether it is worth writing more of an entry that is held, at a price as in [Offer].
func (c *Cache[V]) AdmitsMore(e *Entry[V], price float64) bool {
	return price == 0 || c.isPinned(e) || c.earns(e.past(), 0, float32(price))
}

// earns takes an entry to have as many uses before it as behind it: one write serves them all.
func (c *Cache[V]) earns(h history, rent, price float32) bool {
	c.learnIfDue()
	return c.model.classOf(h).earnings(rent)*float32(h.uses()) > price
}
