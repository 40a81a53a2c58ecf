package shadow

import (
	"math"
	"math/bits"
	"slices"

	"github.com/lakecache/lakecache/internal/partition"
	"github.com/lakecache/lakecache/lake"
)

// A table is all that is known of one table.
type table struct {
	name  lake.Scope
	stack stack
	// recent has all of the last pages read, while stack has only a sample. Whether a very hot page
	// falls in the sample is luck, which would sway the curve; so what hits here is counted exactly.
	recent  stack
	period  int64
	periods [windowPeriods]period // the current one first
	widened int64                 // the period in which the sample last began to widen
	ranks   ranks
	reuse   [Tiers]reuse
}

// A period is a table's counts for one part of the window.
type period struct {
	readBytes, changes int64
	// gainBytes[i] is what an LRU cache would hit at size i of the curve, and miss at any smaller.
	// The last is what it would miss at every size.
	gainBytes [curveSizes + 1]float64
}

// reuse counts a tier's accesses by the gap since the page's last. It fades with each period.
type reuse struct {
	passBytes float64 // delivered from the rest of a chunk that had just been begun
	// The last of gaps is for chunks that were not seen before.
	gaps [lifetimes + 1]gapCounts
}

type gapCounts struct {
	readBytes  float64
	chunkBytes float64 // what the reads would write if they missed
	heldBytes  float64 // page sizes times gaps: the room that waiting took
}

func (g *gapCounts) add(readBytes, chunkBytes float64) {
	g.readBytes += readBytes
	g.chunkBytes += chunkBytes
}

func (t *table) readBytes() (sum int64) {
	for i := range t.periods {
		sum += t.periods[i].readBytes
	}
	return sum
}

// recordRecent enters a read of a sampled table, and returns the chunks that it has put in the curve.
func (c *Cache) recordRecent(t *table, read *touch) chunkSet {
	if t.recent.full() {
		t.recent.rebuild(t.recent.size(), t.recent.middle())
	}
	page, away := sample{hash: read.hash}, distance{}
	slot := t.recent.slot(read.hash)
	if *slot != 0 {
		var aboveBytes int64
		page, aboveBytes = t.recent.lift(*slot)
		away.size = uint8(curveIndex(aboveBytes + int64(page.heldBytes)))
	}
	v := page.visit(read, away, c.clock-page.clock > passPages*c.pageBytes)
	page.clock = c.clock
	t.recent.push(slot, page)
	gains := &t.periods[0].gainBytes
	gains[page.began.size] += float64(read.readOf(v.earlier))
	gains[away.size] += float64(read.readOf(v.again))
	return v.earlier | v.again
}

// record enters a read of a page that is followed. Its recent chunks are in the curve already.
func (c *Cache) record(t *table, scope lake.Scope, read *touch, recent chunkSet) {
	page, away, gap := sample{hash: read.hash}, distance{}, int64(0)
	scale := t.stack.scale()
	slot := t.stack.slot(read.hash)
	if *slot == 0 {
		page.ordinal = ordinalOf(scope)
		t.ranks.see(page.ordinal)
	} else {
		var aboveBytes int64
		page, aboveBytes = t.stack.lift(*slot)
		gap = c.clock - page.clock
		away = distance{uint8(curveIndex(int64(float64(aboveBytes)*scale) + int64(page.heldBytes))), uint8(c.lifetimeIndex(gap))}
	}
	waitedBytes := float64(page.heldBytes) * float64(gap) * scale
	v := page.visit(read, away, gap > passPages*c.pageBytes)
	page.clock = c.clock
	t.stack.push(slot, page)
	if read.hash > t.stack.counted {
		return
	}
	readOf := func(set chunkSet) float64 { return float64(read.readOf(set)) * scale }
	sizeOf := func(set chunkSet) float64 { return float64(read.sizeOf(set)) * scale }

	gains, notRecent := &t.periods[0].gainBytes, uint8(curveIndex(t.recent.bytes))
	gains[curveSizes] += readOf(v.fresh &^ recent)
	gains[max(page.began.size, notRecent)] += readOf(v.earlier &^ recent)
	gains[max(away.size, notRecent)] += readOf(v.again &^ recent)

	r := &t.reuse[t.ranks.tier(page.ordinal)]
	r.gaps[lifetimes].add(readOf(v.fresh), sizeOf(v.fresh))
	r.gaps[page.began.lifetime].add(readOf(v.earlier), sizeOf(v.earlier))
	if v.rest {
		r.passBytes += readOf(v.again)
	} else {
		r.gaps[away.lifetime].add(readOf(v.again), sizeOf(v.again))
	}
	if v.earlier != 0 || !v.rest || gap > passPages*c.pageBytes {
		r.gaps[away.lifetime].heldBytes += waitedBytes
	}
}

// lifetimeIndex returns the shortest lifetime that spans a gap. The longest spans any.
func (c *Cache) lifetimeIndex(gap int64) int {
	return min(bits.Len64(uint64(gap/c.lifetime(0))), lifetimes-1)
}

// lifetime returns how much traffic a page outlasts unread: from a 32nd of the capacity, doubling.
func (c *Cache) lifetime(i int) int64 { return c.unitBytes << i }

func lifetimeUnit(capacityBytes int64) int64 { return min(max(capacityBytes, 0)/32+1, 1<<46) }

// catchUp brings a table to the current period.
func (c *Cache) catchUp(t *table) {
	if t.period != c.period {
		c.startPeriod(t)
	}
}

func (c *Cache) startPeriod(t *table) {
	passed := c.period - t.period
	t.period = c.period
	for range min(passed, windowPeriods) {
		copy(t.periods[1:], t.periods[:])
		t.periods[0] = period{}
	}
	for i := range t.reuse {
		t.reuse[i].fade(fading(passed))
	}

	s := &t.stack
	if t.readBytes() == 0 {
		s.reset()
	} else if c.period-t.widened >= windowPeriods {
		s.counted = s.followed
	}
	c.makeRoom(t)
	// A table whose working set has shrunk widens its sample again, or gives back the room.
	if spare := uint64(s.size() / (2 * max(s.live, 1))); spare >= 2 {
		if s.followed == math.MaxUint64 {
			c.resize(t, max(minStackSlots, s.size()>>(bits.Len64(spare)-1)))
		} else if s.counted == s.followed {
			t.widened = c.period
			if s.followed = math.MaxUint64; s.counted < math.MaxUint64/spare {
				s.followed = s.counted * spare
			}
		}
	}
}

func (r *reuse) fade(weight float64) {
	r.passBytes *= weight
	for i := range r.gaps {
		r.gaps[i].readBytes *= weight
		r.gaps[i].chunkBytes *= weight
		r.gaps[i].heldBytes *= weight
	}
}

// noOrdinal marks a page outside any partition, or in one with no date or number.
const noOrdinal = math.MinInt64

func ordinalOf(scope lake.Scope) int64 {
	if ordinal, ok := partition.Parse(scope.Partition()).Ordinal(); ok {
		return ordinal
	}
	return noOrdinal
}

// ranks holds the ordinals of a table's newest partitions, oldest first.
type ranks struct {
	newest [rankedPartitions]int64
	n      int
}

func (r *ranks) see(ordinal int64) {
	switch i, known := slices.BinarySearch(r.newest[:r.n], ordinal); {
	case known || ordinal == noOrdinal:
	case r.n < len(r.newest):
		r.n = len(slices.Insert(r.newest[:r.n], i, ordinal))
	case i > 0:
		copy(r.newest[:], r.newest[1:i])
		r.newest[i-1] = ordinal
	}
}

// tier returns the tier of a partition, by how many newer ones have been seen.
func (r *ranks) tier(ordinal int64) int {
	if ordinal == noOrdinal {
		return 0
	}
	i, known := slices.BinarySearch(r.newest[:r.n], ordinal)
	if known {
		i++
	}
	tier := 1
	for tier < Tiers-1 && r.n-i >= newestIn(tier) {
		tier++
	}
	return tier
}

// rankedPartitions is how many of a table's partitions come before its last tier.
const rankedPartitions = 92

// newestIn returns how many partitions there are in a tier and those before it. The steps are the
// spans of days that people query.
func newestIn(tier int) int { return [Tiers - 1]int{0, 1, 2, 3, 5, 7, 14, 31, rankedPartitions}[tier] }
