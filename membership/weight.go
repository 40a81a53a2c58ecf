package membership

import (
	"math"
	"slices"

	"github.com/lakecache/lakecache/ring"
)

// weightTolerance is how far the capacity for each unit of weight may differ between nodes before
// larger weights are tried. The ring's own shares are off by about as much.
const weightTolerance = 1.15

// FitWeight gives this node the weight that suits its capacity among the nodes of a snapshot, if its
// UnitKiB says that it is to have one. Snapshots follow as the news spreads.
func (g *Gossip) FitWeight(s *Snapshot) {
	self := g.process().Member
	if self.UnitKiB == 0 {
		return
	}
	// Those that are away count, so that no weight changes for a restart.
	others := slices.DeleteFunc(slices.Concat(s.Nodes, s.Draining, s.Lost), func(m Member) bool { return m.ID == self.ID })
	unit := agreeOnUnit(append(others, self))
	if weight := weightOf(self.CapacityKiB, unit); weight != self.Weight || unit != self.UnitKiB {
		g.amend(func(m *Member) { m.Weight, m.UnitKiB = weight, unit })
	}
}

// agreeOnUnit returns the capacity that a weight of 1 stands for. Nodes that see the same members
// come to the same one. It keeps to a unit in use while that fits, since a new one moves keys between all.
func agreeOnUnit(nodes []Member) int64 {
	var capacities, inUse, fixed []int64
	for _, m := range nodes {
		switch {
		case m.CapacityKiB <= 0: // an earlier release doesn't say
		case m.UnitKiB > 0:
			capacities, inUse = append(capacities, m.CapacityKiB), append(inUse, m.UnitKiB)
		default:
			fixed = append(fixed, max(m.CapacityKiB/int64(m.Weight), 1))
		}
	}
	if slices.Sort(fixed); len(fixed) > 0 {
		return fixed[len(fixed)/2]
	}
	slices.Sort(inUse)
	for parts := int64(1); parts <= ring.MaxWeight; parts++ {
		inUse = append(inUse, max(slices.Min(capacities)/parts, 1))
	}
	for _, unit := range inUse {
		if fits(capacities, unit) {
			return unit
		}
	}
	return max(slices.Max(capacities)/ring.MaxWeight, 1)
}

func fits(capacities []int64, unit int64) bool {
	least, most := math.Inf(1), 0.0
	for _, capacity := range capacities {
		each := float64(capacity) / float64(weightOf(capacity, unit))
		least, most = min(least, each, float64(unit)), max(most, each, float64(unit))
	}
	return most <= weightTolerance*least
}

func weightOf(capacity, unit int64) int {
	return int(min(max(math.Round(float64(capacity)/float64(unit)), 1), ring.MaxWeight))
}
