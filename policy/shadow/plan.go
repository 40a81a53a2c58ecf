package shadow

import "slices"

// writeCost is the bytes of hits that writing one byte must earn. It stands for the wear on the
// disk, and for fetching whole chunks where a part would do.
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

// choose returns the plan with the most hits, less the cost of its writes.
//
// In an LRU cache every page has about the same lifetime, which is longer the less is admitted. So for
// each lifetime, choose finds the lowest rent on room at which the tiers that can pay it fit. The best
// of those plans wins.
func choose(r *Report) plan {
	best := make(plan, len(r.Tables))
	bestWorth := 0.0
	p := make(plan, len(r.Tables))
	for lifetime := range lifetimes {
		if p.fill(r, lifetime, 0) > r.CapacityBytes {
			low, high := 0.0, 1.0
			for p.fill(r, lifetime, high) > r.CapacityBytes {
				low, high = high, high*4
			}
			for range 8 {
				if rent := (low + high) / 2; p.fill(r, lifetime, rent) > r.CapacityBytes {
					low = rent
				} else {
					high = rent
				}
			}
			p.fill(r, lifetime, high)
		}
		if o := p.predict(r); o.hitBytes-writeCost*o.writtenBytes > bestWorth {
			best, bestWorth = slices.Clone(p), o.hitBytes-writeCost*o.writtenBytes
		}
	}
	return best
}

// fill sets p to the tiers that pay best at the given rent, and returns the room that they take.
func (p plan) fill(r *Report, lifetime int, rent float64) (heldBytes int64) {
	for i := range r.Tables {
		var worth, bestWorth float64
		var held, bestHeld int64
		p[i] = 0
		for j := range r.Tables[i].Tiers {
			tier := &r.Tables[i].Tiers[j]
			held += tier.HeldBytes[lifetime]
			worth += float64(tier.HitBytes[lifetime]) - writeCost*float64(tier.WrittenBytes[lifetime]) - rent*float64(tier.HeldBytes[lifetime])
			if worth > bestWorth {
				p[i], bestWorth, bestHeld = j+1, worth, held
			}
		}
		heldBytes += bestHeld
	}
	return heldBytes
}

// An outcome is what a plan would do with the traffic of a report's tiers.
type outcome struct {
	readBytes, hitBytes, passBytes, writtenBytes float64
}

// predict finds the lifetime at which the plan just fills the cache, and returns the outcome there.
func (p plan) predict(r *Report) outcome {
	var all, admitted Tier
	for i := range r.Tables {
		for j := range r.Tables[i].Tiers {
			tier := &r.Tables[i].Tiers[j]
			if all.ReadBytes += tier.ReadBytes; j < p[i] {
				admitted.add(tier)
			}
		}
	}
	o := outcome{readBytes: float64(all.ReadBytes), passBytes: float64(admitted.PassBytes), writtenBytes: float64(admitted.WrittenBytes[0])}
	var lastHeld int64
	for i, held := range admitted.HeldBytes {
		part := 1.0
		if held > r.CapacityBytes {
			part = float64(r.CapacityBytes-lastHeld) / float64(held-lastHeld)
		}
		o.hitBytes += part * (float64(admitted.HitBytes[i]) - o.hitBytes)
		o.writtenBytes += part * (float64(admitted.WrittenBytes[i]) - o.writtenBytes)
		if lastHeld = held; held > r.CapacityBytes {
			break
		}
	}
	return o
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
