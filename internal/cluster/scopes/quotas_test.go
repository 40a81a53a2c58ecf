package scopes

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// Nodes that all act at once, on figures that are a round old, settle in three rounds from any start.
func TestAllowancesSettle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const quota = 1_000_000
		wanted := rapid.SliceOfN(rapid.Int64Range(0, 2*quota), 1, 20).Draw(t, "wanted")
		held, all := make([]int64, len(wanted)), int64(0)
		for i, bytes := range wanted {
			held[i], all = rapid.Int64Range(0, bytes).Draw(t, "held"), all+bytes
		}
		for round := 1; round <= 6; round++ {
			said, sum := slices.Clone(held), int64(0)
			for i := range held {
				held[i] = min(wanted[i], allowance(quota, slices.Concat(said[:i], said[i+1:])))
				sum += held[i]
			}
			if round >= 3 && max(sum-min(all, quota), min(all, quota)-sum) > quota/1000 {
				t.Fatalf("in round %d the nodes hold %v", round, held)
			}
		}
	})
}
