package evict

import (
	"github.com/lakecache/lakecache/internal/saved"
)

const (
	savedFormat = "lakecache eviction 1"
	// savedSets bounds the time that a save takes. The ghosts in them are a fair sample of all.
	savedSets = 128 << 10
)

type savedEntry struct {
	fingerprint uint32
	history     history
	hits        uint8
}

// A memory is all that outlasts a restart.
type memory struct {
	model   *model
	entries []savedEntry
	ghosts  []savedEntry
}

// Save returns what the cache has learnt, with the history of each entry. It gives up on any entry
// of an earlier run that has yet to be restored.
func (c *Cache[V]) Save() []byte {
	c.saved = nil
	m := memory{model: c.model, entries: make([]savedEntry, c.Len())}
	for i := range m.entries {
		e := c.at(i)
		m.entries[i] = savedEntry{e.fingerprint, e.past(), unpack(e.reads.Load()).hits}
	}
	for i := range min(len(c.ghosts.sets), savedSets) {
		for _, g := range &c.ghosts.sets[i] {
			if g.history != 0 {
				m.ghosts = append(m.ghosts, savedEntry{fingerprint: g.fingerprint, history: g.history &^ ghostMarks})
			}
		}
	}
	return saved.Encode(savedFormat, m.code)
}

// Load takes in what [Cache.Save] returned in an earlier run. Call it first, and then
// [Cache.Restore] for the entries. If it fails, it has changed nothing.
func (c *Cache[V]) Load(data []byte) error {
	m := memory{model: newModel()}
	if err := saved.Decode(savedFormat, data, m.code); err != nil {
		return err
	}
	c.model, c.saved = m.model, make(map[uint32]savedEntry, len(m.entries))
	for _, e := range m.entries {
		c.saved[e.fingerprint] = e
	}
	for _, g := range m.ghosts {
		c.keepGhost(ghost{history: g.history, fingerprint: g.fingerprint})
	}
	return nil
}

func (m *memory) code(c *saved.Codec) {
	now := m.model.now()
	saved.Int(c, &now)
	saved.Int(c, &m.model.taughtAt)
	saved.Int(c, &m.model.youngest)
	if !c.Require(m.model.taughtAt <= now && m.model.youngest >= 0 && m.model.youngest < bins) {
		return
	}
	if c.Loading() {
		m.model.clock.Store(now)
	}
	m.model.codeClasses(c)
	for _, list := range []*[]savedEntry{&m.entries, &m.ghosts} {
		if n := c.Len(len(*list)); c.Loading() {
			*list = make([]savedEntry, n)
		}
		for i := range *list {
			e := &(*list)[i]
			saved.Int(c, &e.fingerprint)
			saved.Int(c, &e.history)
			saved.Int(c, &e.hits)
		}
	}
}

func (m *model) codeClasses(c *saved.Codec) {
	var taken []int
	for slot := range m.classes {
		if m.classes[slot].Load() != nil {
			taken = append(taken, slot)
		}
	}
	if n := c.Len(len(taken)); c.Loading() {
		taken = make([]int, n)
	}
	for _, slot := range taken {
		if saved.Int(c, &slot); !c.Require(slot > restoredSlot && slot < slots) {
			return
		}
		if c.Loading() {
			m.classes[slot].Store(&class{})
		}
		class := m.classes[slot].Load()
		class.code(c, m.youngest)
		m.keys[slot].Store(uint64(class.key))
	}
}

// code changes nothing as it saves, since hits go on meanwhile.
func (cl *class) code(c *saved.Codec, youngest int) {
	saved.Int(c, &cl.key)
	saved.Count(c, &cl.leastPromise)
	end := cl.bins
	saved.Int(c, &end)
	if !c.Require(end == 0 || end > youngest && end <= bins) || !c.Require(4*(cl.key&gapBits) <= bins) {
		return
	}
	for bin := range bins {
		newUses := cl.newUses[bin].Load()
		saved.Int(c, &newUses)
		saved.Count(c, &cl.used[bin])
		saved.Count(c, &cl.lost[bin])
		if bin < end {
			saved.Count(c, &cl.chance[bin])
		}
		if c.Require(cl.chance[bin] <= 1) && c.Loading() {
			cl.newUses[bin].Store(newUses)
		}
	}
	if c.Loading() && end > 0 {
		cl.appraise(youngest, end)
	}
}
