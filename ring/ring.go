// Package ring says which nodes prefer which section of which path.
//
// A [Ring] is a pure function of its members' IDs and weights, so processes that see the same
// members agree without talking. A join or a leave moves only that member's share, and a section's
// second choice is the member that inherits it when the first leaves.
//
// A section's key is the XXH64 of its canonical path, seeded with its index. A golden test pins the
// placements, since changing them empties the cache of every cluster that upgrades.
package ring

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"
)

const (
	// Choices is how many preferred members a section has. Four is enough that, even when a cluster
	// doubles, most sections that move keep their previous owner as a choice.
	Choices = 4

	// MaxWeight bounds a member's weight. A build takes longer as the sum of weights grows.
	MaxWeight = 16

	// maxPoints bounds the sum of weights, so that an index of a point or member fits 16 bits.
	maxPoints = 1 << 16
)

// A Member is a node with a place on the ring.
type Member struct {
	ID string
	// Weight is the member's share relative to the others, from 1 to [MaxWeight]. Zero means 1.
	Weight int
}

// A Ring is immutable, and safe for concurrent use.
type Ring struct {
	table  *table // shared with the rings that Without derives
	absent []bool // by index in table.members
	depth  int    // Choices, or the number of members if that is less
	shares func() []float64
}

// New builds the ring of the members, given in any order. That takes tens of milliseconds for a few
// members and about half a second for 200.
func New(members []Member) (*Ring, error) {
	members = slices.Clone(members)
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.ID, b.ID) })
	points := 0
	for i, m := range members {
		switch {
		case m.ID == "":
			return nil, errors.New("a ring member has no ID")
		case i > 0 && m.ID == members[i-1].ID:
			return nil, fmt.Errorf("ring member %q is given twice", m.ID)
		case m.Weight < 0 || m.Weight > MaxWeight:
			return nil, fmt.Errorf("ring member %q has weight %d: use 1 to %d", m.ID, m.Weight, MaxWeight)
		}
		members[i].Weight = cmp.Or(m.Weight, 1)
		points += members[i].Weight
	}
	if points > maxPoints {
		return nil, fmt.Errorf("the ring's weights add up to %d, over the limit of %d", points, maxPoints)
	}
	t, err := newTable(members)
	if err != nil {
		return nil, fmt.Errorf("build ring: %w", err)
	}
	return t.ring(make([]bool, len(members))), nil
}

func (t *table) ring(absent []bool) *Ring {
	r := &Ring{table: t, absent: absent}
	r.depth = min(Choices, len(r.Members()))
	r.shares = sync.OnceValue(r.countShares)
	return r
}

// Without returns at once the ring that [New] would build without those members. It ignores IDs
// that are not on the ring.
func (r *Ring) Without(ids ...string) *Ring {
	absent := slices.Clone(r.absent)
	for _, id := range ids {
		if i, ok := r.table.index(id); ok {
			absent[i] = true
		}
	}
	return r.table.ring(absent)
}

// Members returns a copy of the members, in order of ID.
func (r *Ring) Members() []Member {
	members := make([]Member, 0, len(r.absent))
	for i, m := range r.table.members {
		if !r.absent[i] {
			members = append(members, m)
		}
	}
	return members
}

// Preferred appends the IDs of the [Choices] members that prefer a section of a canonical path, best
// first, or of all members if there are fewer. It allocates only if dst lacks the room.
func (r *Ring) Preferred(dst []string, path string, section int64) []string {
	var hash xxhash.Digest
	hash.ResetWithSeed(uint64(section))
	_, _ = hash.WriteString(path) // never fails

	var found [Choices]uint16
	for _, member := range r.walk(found[:0:r.depth], int(hash.Sum64()%slots)) {
		dst = append(dst, r.table.members[member].ID)
	}
	return dst
}

// walk fills found to its capacity with the distinct members that follow a slot on its circle.
func (r *Ring) walk(found []uint16, slot int) []uint16 {
	if r.depth == 0 {
		return found
	}
	circle, at := r.table.locate(slot)
	for range circle {
		if member := circle[at]; !r.absent[member] && !slices.Contains(found, member) {
			if found = append(found, member); len(found) == cap(found) {
				break
			}
		}
		if at++; at == len(circle) {
			at = 0
		}
	}
	return found
}

// Share returns the share of all sections, from 0 to 1, for which the member is the first choice.
func (r *Ring) Share(id string) float64 {
	i, ok := r.table.index(id)
	if !ok {
		return 0
	}
	return r.shares()[i]
}

func (r *Ring) countShares() []float64 {
	shares := make([]float64, len(r.absent))
	var first [1]uint16
	for slot := range slots {
		for _, member := range r.walk(first[:0], slot) {
			shares[member] += 1.0 / slots
		}
	}
	return shares
}

// Fingerprint is a hash of the members' IDs and weights. Rings with the same one place alike.
func (r *Ring) Fingerprint() uint64 {
	var text []byte
	for _, m := range r.Members() {
		text = fmt.Appendf(text, "%q=%d,", m.ID, m.Weight)
	}
	return xxhash.Sum64(text)
}
