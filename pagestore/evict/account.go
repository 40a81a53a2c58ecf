package evict

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strings"
)

// An account totals the entries under one name. It exists only while it has any.
type account[V any] struct {
	name      string
	parent    *account[V] // nil for the root, which stands for the whole cache
	pool      *pool[V]    // nil unless it has a limit
	group     *group[V]   // nil unless it shares one
	pools     []*pool[V]  // all that its entries are in, from the inside out; the last is the root's
	scope     scope       // set when an entry or a miss first names it
	usedBytes int64
	refs      int32 // its own entries, its children, and calls under way
	pinned    bool
}

// Terms are what an account has besides a limit of its own.
type Terms struct {
	// Pinned says that its own entries aren't evicted for others' sake.
	Pinned bool
	// Group, if set, names the accounts that share a quota of GroupBytes with it. The quota covers the
	// accounts inside them too.
	Group      string
	GroupBytes int64
}

// canHold reports whether an entry of that size would fit once all that it may evict had gone.
func (a *account[V]) canHold(size int64) bool {
	for _, p := range a.pools {
		if size > min(p.limitBytes, math.MaxUint32) || !a.pinned && size > p.limitBytes-p.pinnedBytes {
			return false
		}
	}
	return true
}

func (a *account[V]) charge(bytes int64, pinned bool) {
	for _, p := range a.pools {
		if p.usedBytes += bytes; pinned {
			p.pinnedBytes += bytes
		}
	}
	for ; a != nil; a = a.parent {
		a.usedBytes += bytes
	}
}

// listPools sets a's pools, given its parent's.
func (a *account[V]) listPools() {
	a.pools = a.parent.pools
	if a.group != nil && !slices.Contains(a.pools, &a.group.pool) {
		a.pools = append([]*pool[V]{&a.group.pool}, a.pools...)
	}
	if a.pool != nil {
		a.pools = append([]*pool[V]{a.pool}, a.pools...)
	}
}

func (c *Cache[V]) acquire(name string) *account[V] {
	if name == "" {
		return c.root
	}
	a := c.accounts[name]
	if a == nil {
		a = &account[V]{name: name, parent: c.acquire(c.parentOf(name))}
		c.askTerms(a)
		a.listPools()
		c.accounts[name] = a
	}
	a.refs++
	return a
}

func (c *Cache[V]) parentOf(name string) string {
	if c.cfg.Parent != nil {
		return c.cfg.Parent(name)
	}
	return name[:max(strings.LastIndexByte(name, '/'), 0)]
}

func (c *Cache[V]) release(a *account[V]) {
	for ; a != c.root; a = a.parent {
		if a.refs--; a.refs > 0 {
			return
		}
		delete(c.accounts, a.name)
		c.join(a, Terms{})
		if a.scope.table != nil {
			a.scope.table.accounts--
		}
	}
}

func (c *Cache[V]) scopeOf(a *account[V]) scope {
	if a.scope.table == nil {
		a.scope = c.tables.scope(a.name)
		a.scope.table.accounts++
	}
	return a.scope
}

// askTerms brings a's limit and terms up to date, and reports whether its entries belong elsewhere now.
func (c *Cache[V]) askTerms(a *account[V]) (changed bool) {
	var terms Terms
	if c.cfg.Terms != nil {
		terms = c.cfg.Terms(a.name)
	}
	changed = c.join(a, terms) || a.pinned != terms.Pinned
	if a.pinned = terms.Pinned; c.cfg.Limit == nil {
		return changed
	}
	bytes, limited := c.cfg.Limit(a.name)
	changed = changed || limited != (a.pool != nil)
	if !limited {
		a.pool = nil
		return changed
	}
	if a.pool == nil {
		a.pool = &pool[V]{}
	}
	a.pool.limitBytes = max(bytes, 0)
	return changed
}

// ApplyLimits asks for every limit and all terms again, and evicts down to the limits. If more than a
// limit's size has changed, it takes time in proportion to the number of entries.
func (c *Cache[V]) ApplyLimits() {
	var limited []*account[V]
	changed := c.askPinLimit()
	for _, a := range c.accounts {
		if changed = c.askTerms(a) || changed; a.pool != nil {
			limited = append(limited, a)
		}
	}
	if changed {
		c.refillPools()
	}
	// An account has more pools than the ones around it, and goes before them.
	slices.SortFunc(limited, func(a, b *account[V]) int {
		return cmp.Or(cmp.Compare(len(b.pools), len(a.pools)), cmp.Compare(b.name, a.name))
	})
	for _, a := range limited {
		c.shrink(a.pool)
	}
	c.ApplyAllowances()
}

// shrink evicts down to p's limit, pinned entries last.
func (c *Cache[V]) shrink(p *pool[V]) {
	for p.lacks(0) {
		c.evict(p, nil, true)
	}
}

// refillPools builds all pools afresh. What was pinned has the first claim to stay so.
func (c *Cache[V]) refillPools() {
	all := slices.Concat(c.root.pool.pinned.entries, c.root.pool.loose.entries)
	for _, a := range c.accounts {
		a.pools = nil
	}
	var empty func(*account[V])
	empty = func(a *account[V]) {
		if a.pools == nil {
			empty(a.parent)
			a.listPools()
		}
		a.usedBytes = 0
		for _, p := range a.pools {
			*p = pool[V]{limitBytes: p.limitBytes}
		}
	}
	for _, a := range c.accounts {
		empty(a)
	}
	empty(c.root)
	c.unpinnedBytes = 0
	for _, e := range all {
		e.places = nil
		c.enter(e)
	}
}

// Usage is the state of one account.
type Usage struct {
	Account    string
	UsedBytes  int64 // including the accounts inside it
	LimitBytes int64
	Limited    bool
}

// Accounts yields every account that holds an entry, in no order.
func (c *Cache[V]) Accounts() iter.Seq[Usage] {
	return func(yield func(Usage) bool) {
		for _, a := range c.accounts {
			u := Usage{Account: a.name, UsedBytes: a.usedBytes}
			if a.pool != nil {
				u.LimitBytes, u.Limited = a.pool.limitBytes, true
			}
			if !yield(u) {
				return
			}
		}
	}
}
