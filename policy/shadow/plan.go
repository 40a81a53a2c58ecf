package shadow

import (
	"cmp"
	"slices"
)

// writeCost is the bytes of hits that writing one byte must earn for its tier to be advised.
const writeCost = 0.1

// A plan says, for each table of a report, how many of its listed tiers to admit. Taking tiers only
// from the front keeps to what newest_partitions can say.
type plan []int

// everything returns the plan that admits all.
func everything(r *Report) plan {
	p := make(plan, len(r.Tables))
	for i := range p {
		p[i] = len(r.Tables[i].Tiers)
	}
	return p
}

// fits reports whether there is room for all that was read, so that there is nothing to choose.
func fits(r *Report) bool {
	var workingSet int64
	for i := range r.Tables {
		workingSet += r.Tables[i].WorkingSetBytes
	}
	return workingSet <= r.CapacityBytes
}

// choose returns the plan that leaves out the tiers that wouldn't repay their writes even with all the
// room that they could use. Eviction shares the room among the rest better than a rule can.
func choose(r *Report) plan {
	p := make(plan, len(r.Tables))
	for i := range r.Tables {
		for j, tier := range r.Tables[i].Tiers {
			if float64(tier.HitBytes[lifetimes-1]) > writeCost*float64(tier.WrittenBytes[lifetimes-1]) {
				p[i] = j + 1
			}
		}
	}
	return p
}

// A point is the hits that some room brings, or the step from one such to another.
type point struct{ roomBytes, hitBytes float64 }

func (p point) minus(q point) point { return point{p.roomBytes - q.roomBytes, p.hitBytes - q.hitBytes} }

// compareYield orders steps by their hits for each byte of room.
func compareYield(p, q point) int { return cmp.Compare(p.hitBytes*q.roomBytes, q.hitBytes*p.roomBytes) }

// hull returns the corners of the upper hull of the origin and some points, which are in order of room.
//
// The points are what keeping every page for the same time would give. Where that gains nothing until
// all of a scan fits, eviction keeps a part of it for the whole time instead, and so gets that part of
// the hits. It can reach any point on a line between two others.
func hull(points []point) []point {
	corners := []point{{}}
	for _, p := range points {
		n := len(corners)
		if p.hitBytes <= corners[n-1].hitBytes {
			continue
		}
		p.roomBytes = max(p.roomBytes, corners[n-1].roomBytes)
		for n > 1 && compareYield(p.minus(corners[n-1]), corners[n-1].minus(corners[n-2])) >= 0 {
			n--
		}
		corners = append(corners[:n], p)
	}
	return corners
}

func steps(corners []point) []point {
	between := make([]point, len(corners)-1)
	for i := range between {
		between[i] = corners[i+1].minus(corners[i])
	}
	return between
}

// climb returns the hits of taking steps in turn, until the room is used up.
func climb(steps []point, roomBytes float64) (hitBytes float64) {
	for _, step := range steps {
		if step.roomBytes > roomBytes {
			return hitBytes + step.hitBytes*roomBytes/step.roomBytes
		}
		hitBytes, roomBytes = hitBytes+step.hitBytes, roomBytes-step.roomBytes
	}
	return hitBytes
}

// predict returns the share of the tiers' reads that would hit under the plan. Like eviction, it gives
// the room to whatever earns the most with it.
func (p plan) predict(r *Report) float64 {
	var readBytes, passBytes int64
	var all []point
	for i := range r.Tables {
		for j, tier := range r.Tables[i].Tiers {
			if readBytes += tier.ReadBytes; j >= p[i] {
				continue
			}
			passBytes += tier.PassBytes
			var points [lifetimes]point
			for k := range points {
				points[k] = point{float64(tier.HeldBytes[k]), float64(tier.HitBytes[k])}
			}
			all = append(all, steps(hull(points[:]))...)
		}
	}
	slices.SortStableFunc(all, func(a, b point) int { return compareYield(b, a) })
	return (climb(all, float64(r.CapacityBytes)) + float64(passBytes)) / float64(max(readBytes, 1))
}

// lastTier returns the index of the last tier to admit of table i, or -1 for none. A table that is
// admitted as far as it was read is admitted whole.
func (p plan) lastTier(r *Report, i int) int {
	switch tiers := r.Tables[i].Tiers; p[i] {
	case 0:
		return -1
	case len(tiers):
		return Tiers - 1
	default:
		// No rule can admit a table's unpartitioned files alone.
		return max(1, tiers[p[i]-1].Index)
	}
}
