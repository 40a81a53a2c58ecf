package evict

import (
	"maps"
	"slices"
)

// A group is a pool that several accounts share, wherever they lie. It exists only while any of them does.
type group[V any] struct {
	pool[V]
	name       string
	quotaBytes int64
	members    int
}

// join puts a in the group that its terms name, or in none, and reports whether that is a change.
func (c *Cache[V]) join(a *account[V], terms Terms) (changed bool) {
	g := c.groups[terms.Group]
	if g == nil && terms.Group != "" {
		g = &group[V]{name: terms.Group}
		c.groups[g.name] = g
	}
	if g != nil {
		g.members++
		g.quotaBytes = terms.GroupBytes
		c.askAllowance(g)
	}
	if old := a.group; old != nil {
		if old.members--; old.members == 0 {
			delete(c.groups, old.name)
		}
	}
	changed, a.group = a.group != g, g
	return changed
}

func (c *Cache[V]) askAllowance(g *group[V]) {
	if g.limitBytes = g.quotaBytes; c.cfg.Allowance != nil {
		g.limitBytes = max(c.cfg.Allowance(g.name, g.quotaBytes), 0)
	}
}

// ApplyAllowances asks for every group's allowance again, and evicts down to them.
func (c *Cache[V]) ApplyAllowances() {
	for _, name := range slices.Sorted(maps.Keys(c.groups)) {
		if g := c.groups[name]; g != nil { // else it has just lost its last entry
			c.askAllowance(g)
			c.shrink(&g.pool)
		}
	}
}

// Groups returns the bytes that each group holds, by name.
func (c *Cache[V]) Groups() map[string]int64 {
	used := make(map[string]int64, len(c.groups))
	for name, g := range c.groups {
		used[name] = g.usedBytes
	}
	return used
}
