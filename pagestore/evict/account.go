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
	scope     scope       // set when an entry or a miss first names it
	usedBytes int64
	refs      int // its own entries, its children, and calls under way
}

// limits yields those of a and the accounts around it that have a limit, from the inside out. The
// last is the root.
func (a *account[V]) limits(yield func(*account[V]) bool) {
	for ; a != nil; a = a.parent {
		if a.pool != nil && !yield(a) {
			return
		}
	}
}

// canHold reports whether an entry of that size would fit once all others were evicted.
func (a *account[V]) canHold(size int64) bool {
	for limited := range a.limits {
		if size > min(limited.pool.limitBytes, math.MaxUint32) {
			return false
		}
	}
	return true
}

// lacks reports whether an account that has a limit is short of room for size more bytes.
func (a *account[V]) lacks(size int64) bool { return a.usedBytes+size > a.pool.limitBytes }

func (a *account[V]) charge(bytes int64) {
	for ; a != nil; a = a.parent {
		a.usedBytes += bytes
	}
}

func (c *Cache[V]) acquire(name string) *account[V] {
	if name == "" {
		return c.root
	}
	a := c.accounts[name]
	if a == nil {
		a = &account[V]{name: name, parent: c.acquire(name[:max(strings.LastIndexByte(name, '/'), 0)])}
		c.askLimit(a)
		c.accounts[name] = a
	}
	a.refs++
	return a
}

func (c *Cache[V]) release(a *account[V]) {
	for ; a != c.root; a = a.parent {
		if a.refs--; a.refs > 0 {
			return
		}
		delete(c.accounts, a.name)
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

// askLimit brings a's limit up to date, and reports whether it gained or lost its pool.
func (c *Cache[V]) askLimit(a *account[V]) (changed bool) {
	if c.cfg.Limit == nil {
		return false
	}
	bytes, limited := c.cfg.Limit(a.name)
	changed = limited != (a.pool != nil)
	if !limited {
		a.pool = nil
		return changed
	}
	if changed {
		a.pool = &pool[V]{}
	}
	a.pool.limitBytes = max(bytes, 0)
	return changed
}

// ApplyLimits asks for every account's limit again, and evicts down to them. If an account gains
// or loses a limit, it takes time in proportion to the number of entries.
func (c *Cache[V]) ApplyLimits() {
	var over []*account[V]
	changed := false
	for _, a := range c.accounts {
		changed = c.askLimit(a) || changed
		if a.pool != nil && a.lacks(0) {
			over = append(over, a)
		}
	}
	if changed {
		c.refillPools()
	}
	// In reverse order of names, an account comes before the ones around it.
	slices.SortFunc(over, func(a, b *account[V]) int { return cmp.Compare(b.name, a.name) })
	for _, a := range over {
		for a.lacks(0) {
			c.evict(a.pool, nil)
		}
	}
}

// refillPools builds the pools of the limited accounts afresh.
func (c *Cache[V]) refillPools() {
	for _, a := range c.accounts {
		if a.pool != nil {
			*a.pool = pool[V]{limitBytes: a.pool.limitBytes}
		}
	}
	for _, e := range c.root.pool.entries {
		e.enterAccounts()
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
