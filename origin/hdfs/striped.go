package hdfs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// An erasure-coded file is a row of block groups. A group deals its bytes out, a cell at a time, to its
// data units, and has parity units as well. Each unit is a block on a datanode of its own, and any
// set of as many units as hold data gives all the others.

// rebuildBytes is how much of a unit is rebuilt at once, which takes that much memory for each data unit.
const rebuildBytes = 1 << 20

// A group is one block group, being read.
type group struct {
	*session
	policy policy
	units  []block
	failed []error // by unit: why it couldn't be read
}

// A share is the part of a read that lies in one data unit.
type share struct {
	off  int64
	into scatter
}

// readGroup fills into with a block group's bytes from off on.
func (s *session) readGroup(p policy, b *block, off int64, into scatter) error {
	g := &group{session: s, policy: p, units: p.units(b), failed: make([]error, p.data+p.parity)}
	shares := p.shares(off, into)
	var wanted, direct []int
	for unit := range shares {
		if len(shares[unit].into) == 0 {
			continue
		}
		if wanted = append(wanted, unit); g.sound(unit) {
			direct = append(direct, unit)
		}
	}
	g.fetch(direct, func(unit int) share { return shares[unit] })
	for _, unit := range wanted {
		if g.failed[unit] == nil && slices.Contains(direct, unit) {
			continue
		}
		lost := shares[unit]
		for done := int64(0); done < lost.into.length(); done += rebuildBytes {
			if err := g.rebuild(unit, share{lost.off + done, lost.into.cut(done, rebuildBytes)}); err != nil {
				return err
			}
		}
	}
	return nil
}

// sound reports whether a unit is on a datanode that is not under suspicion.
func (g *group) sound(unit int) bool {
	return slices.ContainsFunc(g.units[unit].replicas, func(r replica) bool { return !g.suspects.has(r.address) })
}

// fetch reads from units side by side, and notes those that fail. It leaves alone what lies past a
// unit's end.
func (g *group) fetch(units []int, shareOf func(unit int) share) {
	var reads sync.WaitGroup
	for _, unit := range units {
		b, part := &g.units[unit], shareOf(unit)
		if into := part.into.cut(0, b.length-part.off); len(into) > 0 {
			reads.Go(func() { g.failed[unit] = g.readBlock(b, part.off, into) })
		}
	}
	reads.Wait()
}

// rebuild computes part of a data unit from the same part of others. Short units count as padded with
// zeros. Suspects come last, and the unit itself may be among them.
func (g *group) rebuild(lost int, part share) error {
	var sound, suspected []int
	for unit, b := range g.units {
		switch {
		case g.failed[unit] != nil:
		case b.length <= part.off || g.sound(unit):
			sound = append(sound, unit)
		default:
			suspected = append(suspected, unit)
		}
	}
	untried, shards := slices.Concat(sound, suspected), make([][]byte, len(g.units))
	for missing := g.policy.data; missing > 0 && shards[lost] == nil; {
		if len(untried) < missing {
			cause := cmp.Or(cmp.Or(g.failed...), errors.New("too few are left"))
			return fmt.Errorf("more than %d of a block group's %d blocks are out of reach: %w", g.policy.parity, len(g.units), cause)
		}
		batch := untried[:missing]
		untried = untried[missing:]
		g.fetch(batch, func(unit int) share {
			shards[unit] = make([]byte, part.into.length())
			return share{part.off, scatter{shards[unit]}}
		})
		for _, unit := range batch {
			if g.failed[unit] != nil {
				shards[unit] = nil
			} else {
				missing--
			}
		}
	}
	if shards[lost] == nil {
		if err := g.policy.decode(shards, lost); err != nil {
			return err
		}
	}
	data := shards[lost]
	for _, b := range part.into {
		data = data[copy(b, data):]
	}
	return nil
}

// units returns the blocks of a group. Their IDs count up from the group's.
func (p policy) units(group *block) []block {
	stripe := p.cellBytes * int64(p.data)
	units := make([]block, p.data+p.parity)
	for i := range units {
		before := int64(i) * p.cellBytes // in the last stripe
		if i >= p.data {
			before = 0 // parity is as long as the longest
		}
		length := group.length/stripe*p.cellBytes + min(max(group.length%stripe-before, 0), p.cellBytes)
		units[i] = block{pool: group.pool, id: group.id + int64(i), generation: group.generation, length: length}
	}
	for _, r := range group.replicas {
		units[r.unit].replicas = append(units[r.unit].replicas, r)
	}
	return units
}

// shares splits a range of a group among its data units. Each unit's part of a range is one stretch.
func (p policy) shares(off int64, into scatter) []share {
	shares := make([]share, p.data)
	for at, end := off, off+into.length(); at < end; {
		cell, within := at/p.cellBytes, at%p.cellBytes
		s := &shares[cell%int64(p.data)]
		if s.into == nil {
			s.off = cell/int64(p.data)*p.cellBytes + within
		}
		s.into = append(s.into, into.cut(at-off, p.cellBytes-within)...)
		at += p.cellBytes - within
	}
	return shares
}
