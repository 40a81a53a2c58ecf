package membership

import (
	"fmt"
	"slices"
	"testing"
)

// settle has each node with an automatic weight fit it in turn, until none changes.
func settle(t *testing.T, nodes []Member) (weights []int) {
	for round := 0; ; round++ {
		before := slices.Clone(nodes)
		for i, m := range nodes {
			if m.UnitKiB > 0 {
				nodes[i].UnitKiB = agreeOnUnit(nodes)
				nodes[i].Weight = weightOf(m.CapacityKiB, nodes[i].UnitKiB)
			}
		}
		if slices.Equal(before, nodes) {
			break
		} else if round > 3 {
			t.Fatalf("the weights don't settle: %+v", nodes)
		}
	}
	for _, m := range nodes {
		weights = append(weights, m.Weight)
	}
	return weights
}

func automatic(capacitiesMiB ...int64) (nodes []Member) {
	for _, capacity := range capacitiesMiB {
		nodes = append(nodes, Member{Weight: 1, CapacityKiB: capacity << 10, UnitKiB: capacity << 10})
	}
	return nodes
}

func TestAutomaticWeights(t *testing.T) {
	mixed := automatic(8, 64, 64)
	settle(t, mixed)
	for _, c := range []struct {
		name, want string
		nodes      []Member
	}{
		{"alike", "[1 1 1]", automatic(500_000, 500_000, 480_000)},
		{"mixed", "[1 8 8]", automatic(8, 64, 64)},
		{"no whole ratio", "[2 3]", automatic(2_000_000, 3_000_000)},
		{"too far apart", "[1 8 16]", automatic(1, 500, 1000)},
		{"the smallest has left", "[8 8]", slices.Clone(mixed[1:])},
		{"a join", "[1 8 8 4]", append(slices.Clone(mixed), automatic(32)...)},
		{"beside a fixed weight", "[8 4]", append(automatic(64), Member{Weight: 4, CapacityKiB: 32 << 10})},
		{"beside an earlier release", "[1 1]", append(automatic(64), Member{Weight: 1})},
	} {
		if got := fmt.Sprint(settle(t, c.nodes)); got != c.want {
			t.Errorf("%s: %s, want %s", c.name, got, c.want)
		}
	}
}
