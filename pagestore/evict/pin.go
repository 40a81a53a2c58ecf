package evict

// Pins is the state of the pinned entries.
type Pins struct {
	UsedBytes, LimitBytes int64
	// Overflowed says that an entry of a pinned account has been treated as any other, for lack of room
	// among the pins, and that there is still none for it.
	Overflowed bool
}

// Pins returns the state of the pinned entries.
func (c *Cache[V]) Pins() Pins {
	used := c.root.pool.pinnedBytes
	return Pins{used, c.pinLimitBytes, c.unpinnedBytes > 0 && used+c.unpinnedBytes > c.pinLimitBytes}
}

func (c *Cache[V]) isPinned(e *Entry[V]) bool {
	pinned := c.root.pool.pinned.entries
	return e.position != 0 && int(e.position) <= len(pinned) && pinned[e.position-1] == e
}

// offerPin reports whether size more bytes of a are to be pinned, and notes it if they ought to be
// but don't fit.
func (c *Cache[V]) offerPin(a *account[V], size int64) bool {
	fits := c.root.pool.pinnedBytes+size <= c.pinLimitBytes
	if a.pinned && !fits {
		c.unpinnedBytes = size
	}
	return a.pinned && fits
}

// askPinLimit brings the limit up to date, and reports whether it has changed.
func (c *Cache[V]) askPinLimit() (changed bool) {
	before := c.pinLimitBytes
	if c.cfg.PinShare != nil {
		c.pinLimitBytes = int64(c.cfg.PinShare() * float64(c.cfg.CapacityBytes))
	}
	return c.pinLimitBytes != before
}

// EvictPinned is [Cache.Evict] for a caller that must have room even when only pinned entries are left.
func (c *Cache[V]) EvictPinned() bool { return c.evict(c.root.pool, nil, true) }
