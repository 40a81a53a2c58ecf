package shadow

import (
	"cmp"
	"math/bits"
	"slices"
	"time"

	"github.com/lakecache/lakecache/lake"
)

const (
	// Tiers is how many tiers a table's pages fall into. Tier 0 is those with no dated or numbered
	// partition. Tiers 1 to 8 go on to the newest 1, 2, 3, 5, 7, 14, 31 and 92 partitions, and the last
	// is all the older ones.
	Tiers = 10
	// lifetimes is how many lifetimes a tier is tried with. Under lifetime i, a page stays until the node
	// has delivered 2^(i-5) times its capacity since the page's last read. The last has no end.
	lifetimes = 16

	// The curve has four sizes to each doubling, from 64 KiB to 4 TiB.
	curveShift = 14
	curveSizes = 26*4 + 1
)

// A Report is what one or more nodes have seen lately. Bytes are sums over the nodes.
type Report struct {
	Nodes         int
	CapacityBytes int64
	// Window is how far back the report goes.
	Window time.Duration
	// ReadBytes is all that was delivered, also from tables too quiet to be listed.
	ReadBytes int64
	// Tables has the most read first.
	Tables []Table
}

// A Table is one table's figures over the window.
type Table struct {
	Scope     lake.Scope
	ReadBytes int64
	// WorkingSetBytes is the size of the distinct chunks that were read.
	WorkingSetBytes int64
	// Changes counts the times that a node read a file and found a new version.
	Changes int64
	// HitBytes[i] is how much of ReadBytes would hit if the table had a cache of [CurveSize](i) to
	// itself on each node. It ends where more room gains nothing.
	HitBytes []int64
	// Tiers has those that were read, in order. They are the grounds for advice.
	Tiers []Tier
}

// A Tier is what caching some of a table's partitions would bring and cost. Its counts favour recent
// days, so they compare only with those of other tiers.
type Tier struct {
	Index     int
	ReadBytes int64
	// PassBytes would hit only because a chunk was fetched whole and then read once, in pieces.
	PassBytes int64
	// For each lifetime: the other bytes that would hit, the bytes written, and the room taken.
	HitBytes, WrittenBytes, HeldBytes [lifetimes]int64
}

// CurveSize returns the cache size, for one node, at index i of [Table.HitBytes].
func CurveSize(i int) int64 { return int64(4+i%4) << (curveShift + i/4) }

// curveIndex returns the index of the smallest size that holds so many bytes, or curveSizes.
func curveIndex(bytes int64) int {
	if bytes <= CurveSize(0) {
		return 0
	}
	shift := bits.Len64(uint64(bytes-1)) - 3
	return min((shift-curveShift)*4+int((bytes-1)>>shift)-3, curveSizes)
}

// HitRate returns the share of the table's bytes that would hit with so much room on each node.
// Between two sizes of the curve it interpolates.
func (t *Table) HitRate(sizeBytes int64) float64 {
	i := curveIndex(sizeBytes)
	var lowSize, lowHits int64
	if i > 0 {
		lowSize, lowHits = CurveSize(i-1), t.hitBytes(i-1)
	}
	part := min(1, float64(sizeBytes-lowSize)/float64(CurveSize(i)-lowSize))
	return (float64(lowHits) + part*float64(t.hitBytes(i)-lowHits)) / float64(max(t.ReadBytes, 1))
}

func (t *Table) hitBytes(i int) int64 {
	if len(t.HitBytes) == 0 {
		return 0
	}
	return t.HitBytes[min(i, len(t.HitBytes)-1)]
}

// Report returns the figures for the window that ends now. Accesses go on while it works.
func (c *Cache) Report(now time.Time) Report {
	c.mu.Lock()
	c.advance(now)
	r := Report{Nodes: 1, CapacityBytes: c.capacityBytes, ReadBytes: c.clock - c.windowStart()}
	if c.clock > 0 {
		start := time.Unix((c.period-windowPeriods+1)*periodSeconds, 0)
		r.Window = max(0, min(now.Sub(start), now.Sub(c.first)))
	}
	tables := slices.Clone(c.tables)
	c.mu.Unlock()

	for _, t := range tables {
		c.mu.Lock()
		if c.catchUp(t); t.readBytes() > 0 {
			r.Tables = append(r.Tables, c.reportTable(t))
		}
		c.mu.Unlock()
	}
	r.sort()
	return r
}

func (r *Report) sort() {
	slices.SortFunc(r.Tables, func(a, b Table) int {
		return cmp.Or(cmp.Compare(b.ReadBytes, a.ReadBytes), cmp.Compare(a.Scope, b.Scope))
	})
}

func (c *Cache) reportTable(t *table) Table {
	out := Table{Scope: t.name, ReadBytes: t.readBytes(), WorkingSetBytes: int64(float64(t.stack.bytes) * t.stack.scale())}
	for i := range t.periods {
		out.Changes += t.periods[i].changes
	}
	out.HitBytes = predictCurve(t.lruCurve(), out.WorkingSetBytes)

	var sampledBytes [Tiers]int64
	for _, s := range t.stack.log {
		if bytes := t.stack.weight(s); bytes > 0 {
			sampledBytes[t.ranks.tier(s.ordinal)] += bytes
		}
	}
	for i := range t.reuse {
		if tier := c.reportTier(&t.reuse[i], float64(sampledBytes[i])*t.stack.scale()); tier.ReadBytes > 0 {
			tier.Index = i
			out.Tiers = append(out.Tiers, tier)
		}
	}
	return out
}

// predictCurve returns the hits of the node's eviction at each size, given those of LRU.
func predictCurve(lru []int64, workingSetBytes int64) []int64 {
	points := make([]point, len(lru))
	for i, hitBytes := range lru {
		points[i] = point{float64(min(CurveSize(i), workingSetBytes)), float64(hitBytes)}
	}
	between, hits := steps(hull(points)), make([]int64, len(lru))
	for i := range hits {
		hits[i] = max(lru[i], int64(climb(between, float64(CurveSize(i)))))
	}
	return hits
}

// lruCurve returns the table's hits under LRU at each size, up to the last that gains any.
func (t *table) lruCurve() []int64 {
	hits := make([]int64, curveSizes)
	var sums [curveSizes + 1]float64
	for size := range sums {
		sums[size] = sums[max(size-1, 0)]
		for i := range t.periods {
			sums[size] += t.periods[i].gainBytes[size]
		}
	}
	// A sample's reads don't quite add up to the table's.
	correction := float64(t.readBytes()) / max(sums[curveSizes], 1)
	for size := range hits {
		hits[size] = int64(sums[size] * correction)
	}
	return hits[:slices.Index(hits, hits[curveSizes-1])+1]
}

// reportTier applies Little's law: the room taken is each page's size times its stay, over the time.
// Each page stays once more after its last read, though it may have been written in another tier. The
// room is never more than the tier's working set.
func (c *Cache) reportTier(r *reuse, workingSetBytes float64) Tier {
	readBytes, writtenBytes := r.passBytes, 0.0
	for _, gap := range &r.gaps {
		readBytes += gap.readBytes
		writtenBytes += gap.chunkBytes
	}
	tier := Tier{ReadBytes: int64(readBytes), PassBytes: int64(r.passBytes)}
	elapsed := max(1, c.past+float64(c.clock-c.started[0]))
	var hitBytes, heldBytes float64
	for i := 0; i < lifetimes && readBytes > 0; i++ {
		hitBytes += r.gaps[i].readBytes
		heldBytes += r.gaps[i].heldBytes
		writtenBytes = max(0, writtenBytes-r.gaps[i].chunkBytes)
		stay := elapsed
		if i < lifetimes-1 {
			stay = min(stay, float64(c.lifetime(i)))
		}
		tier.HitBytes[i], tier.WrittenBytes[i] = int64(hitBytes), int64(writtenBytes)
		tier.HeldBytes[i] = int64(min((heldBytes+max(writtenBytes, workingSetBytes)*stay)/elapsed, workingSetBytes))
	}
	return tier
}

// Merge adds up reports from different nodes. A page that two nodes hold counts twice, as it takes
// room twice. Like a node's report, the result lists only the most read tables.
func Merge(reports ...Report) Report {
	var sum Report
	positions := make(map[lake.Scope]int)
	for _, r := range reports {
		sum.Nodes += r.Nodes
		sum.CapacityBytes += r.CapacityBytes
		sum.ReadBytes += r.ReadBytes
		sum.Window = max(sum.Window, r.Window)
		for _, t := range r.Tables {
			if _, ok := positions[t.Scope]; !ok {
				positions[t.Scope] = len(sum.Tables)
				sum.Tables = append(sum.Tables, Table{Scope: t.Scope})
			}
			sum.Tables[positions[t.Scope]].add(&t)
		}
	}
	sum.sort()
	sum.Tables = sum.Tables[:min(len(sum.Tables), maxTables)]
	return sum
}

func (t *Table) add(other *Table) {
	t.ReadBytes += other.ReadBytes
	t.WorkingSetBytes += other.WorkingSetBytes
	t.Changes += other.Changes
	hits := make([]int64, max(len(t.HitBytes), len(other.HitBytes)))
	for i := range hits {
		hits[i] = t.hitBytes(i) + other.hitBytes(i)
	}
	t.HitBytes = hits
	for _, tier := range other.Tiers {
		at, ok := slices.BinarySearchFunc(t.Tiers, tier.Index, func(t Tier, index int) int { return t.Index - index })
		if !ok {
			t.Tiers = slices.Insert(t.Tiers, at, Tier{Index: tier.Index})
		}
		t.Tiers[at].add(&tier)
	}
}

func (t *Tier) add(other *Tier) {
	t.ReadBytes += other.ReadBytes
	t.PassBytes += other.PassBytes
	for i := range lifetimes {
		t.HitBytes[i] += other.HitBytes[i]
		t.WrittenBytes[i] += other.WrittenBytes[i]
		t.HeldBytes[i] += other.HeldBytes[i]
	}
}
