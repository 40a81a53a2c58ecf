package evict

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// An account totals the entries under one name. It exists only while it has any.
type account[V any] struct {
	name      string
	parent    *account[V] // nil for the root, which stands for the whole cache
	queues    *queues[V]  // nil unless it has a limit
	usedBytes int64
	refs      int // its own entries, its children, and calls under way
}

// limits yields the queues of a and of the accounts around it that have a limit, from the inside
// out. The last are the whole cache's.
func (a *account[V]) limits(yield func(*queues[V]) bool) {
	for ; a != nil; a = a.parent {
		if a.queues != nil && !yield(a.queues) {
			return
		}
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
	}
}

// askLimit brings a's limit up to date, and reports whether it gained or lost its queues.
func (c *Cache[V]) askLimit(a *account[V]) (changed bool) {
	if c.cfg.Limit == nil {
		return false
	}
	bytes, limited := c.cfg.Limit(a.name)
	changed = limited != (a.queues != nil)
	if !limited {
		a.queues = nil
		return changed
	}
	if changed {
		a.queues = &queues[V]{}
	}
	a.queues.limitBytes = max(bytes, 0)
	return changed
}

// ApplyLimits asks for every account's limit again, and evicts down to them. If an account gains
// or loses a limit, it takes time in proportion to the number of entries.
func (c *Cache[V]) ApplyLimits() {
	var over []*account[V]
	changed := false
	for _, a := range c.accounts {
		changed = c.askLimit(a) || changed
		if a.queues != nil && a.usedBytes > a.queues.limitBytes {
			over = append(over, a)
		}
	}
	if changed {
		c.relink()
	}
	// In reverse order of names, an account comes before the ones around it.
	slices.SortFunc(over, func(a, b *account[V]) int { return cmp.Compare(b.name, a.name) })
	for _, a := range over {
		for a.usedBytes > a.queues.limitBytes {
			c.evict(a.queues, nil)
		}
	}
}

// relink builds the queues of the limited accounts afresh, in the order of the whole cache's.
func (c *Cache[V]) relink() {
	for _, a := range c.accounts {
		if q := a.queues; q != nil {
			q.small, q.main, q.entries = queue[V]{}, queue[V]{}, 0
		}
	}
	for e := range c.All() {
		e.makeLinks()
		for q, l := range e.places {
			if q != c.root.queues {
				q.of(e).pushNewest(l)
				q.entries++
			}
		}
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
			if a.queues != nil {
				u.LimitBytes, u.Limited = a.queues.limitBytes, true
			}
			if !yield(u) {
				return
			}
		}
	}
}
