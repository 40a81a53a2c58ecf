package shadow

import (
	"errors"
	"math/bits"
	"time"

	"github.com/lakecache/lakecache/internal/saved"
	"github.com/lakecache/lakecache/lake"
)

const savedFormat = "lakecache shadow 1"

// Save returns all that the cache has seen.
func (c *Cache) Save() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return saved.Encode(savedFormat, c.code)
}

// Load replaces what the cache has seen with what [Cache.Save] returned. If it fails, it has changed nothing.
func (c *Cache) Load(data []byte) error {
	loaded := seen{byName: make(map[lake.Scope]*table), versions: make([]uint64, versionSlots)}
	if err := saved.Decode(savedFormat, data, loaded.code); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// The lifetimes stay those of the capacity that they were counted for, if they span enough of this one's.
	if unit := lifetimeUnit(c.capacityBytes); loaded.pageBytes != c.pageBytes || loaded.unitBytes > 16*unit || unit > 16*loaded.unitBytes {
		return errors.New("it is for another page size, or a very different capacity")
	}
	c.seen = loaded
	return nil
}

func (s *seen) code(c *saved.Codec) {
	first := s.first.Unix()
	for _, v := range []*int64{&s.pageBytes, &s.unitBytes, &s.clock, &s.period, &first} {
		saved.Int(c, v)
	}
	for i := range s.started {
		saved.Int(c, &s.started[i])
	}
	saved.Count(c, &s.past)
	s.codeVersions(c)
	n := c.Len(len(s.tables))
	if !c.Require(n <= maxTables && s.unitBytes > 0) {
		return
	}
	for i := range n {
		if c.Loading() {
			s.tables = append(s.tables, &table{})
		}
		t := s.tables[i]
		if t.code(c); c.Loading() {
			s.byName[t.name], s.slots = t, s.slots+t.stack.size()
		}
		if !c.Require(s.slots <= 2*maxSlots && t.period <= s.period && t.stack.size() > 0) {
			return
		}
	}
	if c.Loading() {
		s.first = time.Unix(first, 0)
	}
}

// codeVersions codes the slots in use.
func (s *seen) codeVersions(c *saved.Codec) {
	var used []int
	for slot, version := range s.versions {
		if version != 0 {
			used = append(used, slot)
		}
	}
	if n := c.Len(len(used)); c.Loading() {
		used = make([]int, n)
	}
	for _, slot := range used {
		if saved.Int(c, &slot); c.Require(slot >= 0 && slot < versionSlots) {
			saved.Int(c, &s.versions[slot])
		}
	}
}

func (t *table) code(c *saved.Codec) {
	saved.Text(c, &t.name)
	saved.Int(c, &t.period)
	saved.Int(c, &t.widened)
	for i := range t.periods {
		p := &t.periods[i]
		saved.Int(c, &p.readBytes)
		saved.Int(c, &p.changes)
		for j := range p.gainBytes {
			saved.Count(c, &p.gainBytes[j])
		}
	}
	for i := range t.reuse {
		r := &t.reuse[i]
		saved.Count(c, &r.passBytes)
		for j := range r.gaps {
			saved.Count(c, &r.gaps[j].readBytes)
			saved.Count(c, &r.gaps[j].chunkBytes)
			saved.Count(c, &r.gaps[j].heldBytes)
		}
	}
	if saved.Int(c, &t.ranks.n); !c.Require(t.ranks.n >= 0 && t.ranks.n <= rankedPartitions) {
		return
	}
	for i := range t.ranks.n {
		saved.Int(c, &t.ranks.newest[i])
	}
	t.stack.code(c)
	t.recent.code(c)
}

func (s *stack) code(c *saved.Codec) {
	size := s.size()
	saved.Int(c, &size)
	saved.Int(c, &s.followed)
	saved.Int(c, &s.counted)
	n := c.Len(len(s.log))
	if !c.Require(n <= size && size <= maxStackSlots && bits.OnesCount(uint(size)) <= 1 && (size == 0 || s.counted > 0)) {
		return
	}
	if !c.Loading() {
		for i := range s.log {
			s.log[i].code(c)
		}
		return
	}
	s.log, s.index, s.sums = make([]sample, 0, size), make([]uint16, 2*size), make([]int64, size)
	for range n {
		var at sample
		if at.code(c); at.heldBytes > 0 {
			s.push(s.slot(at.hash), at)
		}
	}
}

func (s *sample) code(c *saved.Codec) {
	if saved.Int(c, &s.heldBytes); s.heldBytes == 0 {
		return
	}
	saved.Int(c, &s.hash)
	saved.Int(c, &s.clock)
	saved.Int(c, &s.ordinal)
	saved.Int(c, &s.chunks)
	saved.Int(c, &s.pass)
	saved.Int(c, &s.unreadBytes)
	saved.Int(c, &s.began.size)
	saved.Int(c, &s.began.lifetime)
	c.Require(s.began.size <= curveSizes && s.began.lifetime < lifetimes)
}
