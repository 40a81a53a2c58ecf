package evict

const (
	ways = 8
	// There is room for this many ghosts for each entry, give or take a quarter, and for minGhosts.
	ghostsPerEntry = 7
	minGhosts      = 2048
	// One ghost in this many lasts that many times as long, so that reuse far beyond the cache's
	// size is still seen. Which ones do has nothing to do with their use, so it biases no estimate.
	longLived = 16
)

// A ghost is the history of an entry that isn't held.
type ghost struct {
	history     history // 0 if there is none
	fingerprint uint32  // a collision only gives an entry another's history
	readEnd     uint32
}

// ghosts is a hash table in which a new ghost takes the place of the oldest of its set.
type ghosts struct {
	sets [][ways]ghost
}

func fingerprintOf(hash uint64) uint32 {
	hash *= 0x9e3779b97f4a7c15 // spreads keys that are merely counters
	return uint32((hash ^ hash>>32) * 0xbf58476d1ce4e5b9 >> 32)
}

func (gs *ghosts) setOf(fingerprint uint32) []ghost {
	if len(gs.sets) == 0 {
		return nil
	}
	return gs.sets[uint64(fingerprint)*uint64(len(gs.sets))>>32][:]
}

// find returns the fingerprint's ghost, or nil.
func (gs *ghosts) find(fingerprint uint32) *ghost {
	set := gs.setOf(fingerprint)
	for i := range set {
		if set[i].fingerprint == fingerprint && set[i].history != 0 {
			return &set[i]
		}
	}
	return nil
}

// take removes the fingerprint's ghost and returns it. Its history is 0 if there was none.
func (gs *ghosts) take(fingerprint uint32) (taken ghost) {
	if g := gs.find(fingerprint); g != nil {
		taken, *g = *g, ghost{}
	}
	return taken
}

// put adds a ghost, and returns the history that had to go for it, or 0.
func (gs *ghosts) put(g ghost, now uint64) history {
	set := gs.setOf(g.fingerprint)
	oldest, oldestAge := 0, uint64(0)
	for i, other := range set {
		if other.history == 0 {
			oldest = i
			break
		}
		age := other.history.age(now)
		if other.fingerprint%longLived != 0 {
			age *= longLived
		}
		if age > oldestAge {
			oldest, oldestAge = i, age
		}
	}
	g, set[oldest] = set[oldest], g
	return g.history
}

// keepGhost remembers g, in a table that it first fits to the number of entries.
func (c *Cache[V]) keepGhost(g ghost) {
	now, old := c.model.now(), c.ghosts.sets
	// A table grows in steps, and shrinks only once it is far too large: a purge is soon made up for.
	if sets := max(ghostsPerEntry*(c.Len()+len(c.saved)), minGhosts) / ways; sets > len(old)*5/4 || sets < len(old)/4 {
		c.ghosts.sets = make([][ways]ghost, sets)
		for i := range old {
			for _, g := range &old[i] {
				if g.history != 0 {
					c.model.forget(c.ghosts.put(g, now))
				}
			}
		}
	}
	c.model.forget(c.ghosts.put(g, now))
}
