package shadow

import (
	"slices"
	"sync"
	"time"

	"github.com/lakecache/lakecache/lake"
)

const (
	// A plan lasts until the node has delivered this share of its capacity, or for planAge.
	planShare = 1.0 / 16
	planAge   = 30 * time.Minute
	// trialShare is how much of the capacity a table may read before it is judged.
	trialShare = 1.0 / 100
	// doubtShare of the capacity is credited as hits to a table's newest tier, and half as much to each
	// older one, since a page is written before its hits can be seen.
	doubtShare = 1.0 / 300
	// grace is how long a tier must have been out of the plan before its pages are let go.
	grace = time.Hour
	// spareFor is how long an operator's warming holds off the ageing out of a table's partitions.
	spareFor = 48 * time.Hour
)

// auto is the state of the plan in force at one node.
type auto struct {
	planning sync.Mutex // held while a plan is made, and guards nothing

	// These are guarded by the Cache's lock.
	full  bool // whether there was more to store than room for it
	clock int64
	made  time.Time
}

// A verdict is what the plan says of one table. One that isn't judged is admitted whole.
type verdict struct {
	judged   bool
	lastTier int              // the last to admit, or -1
	lastKept int              // the last whose pages may stay, or -1
	wanted   [Tiers]time.Time // when each tier was last kept
	newBytes int64            // of chunks first seen since the plan was made
	spared   time.Time        // until when nothing ages out
}

// Worthwhile reports whether a missed page of the scope is worth storing, by the reasoning of
// [Advise] applied to this node's recent reads. Tables for which skipped is true are known to take no
// room. Now and then a call makes a new plan, while others go on by the old.
func (c *Cache) Worthwhile(scope lake.Scope, now time.Time, skipped func(table lake.Scope) bool) bool {
	if c.planDue(now) && c.auto.planning.TryLock() {
		c.replan(now, skipped)
		c.auto.planning.Unlock()
	}
	ordinal := ordinalOf(scope)
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.byName[scope.Table()]
	if t == nil {
		return true
	}
	admit := !t.verdict.judged || t.ranks.tier(ordinal) <= t.verdict.lastTier
	// A burst of new pages may be a scan, which should not have to wait for the next plan to be noticed.
	if admit && c.auto.full && c.pastTrial(t.verdict.newBytes) && t.verdict.newBytes > int64(len(c.tables))*c.pageBytes {
		c.auto.made = time.Time{}
	}
	return admit
}

// AgedOut reports whether the plan has had no use for the scope's pages for an hour: they are in an
// older partition than it admits, or in a table that was only scanned. Eviction would take days to
// notice, and the room is better used.
func (c *Cache) AgedOut(scope lake.Scope, now time.Time) bool {
	ordinal := ordinalOf(scope)
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.byName[scope.Table()]
	if t == nil || !t.verdict.judged || now.Before(t.verdict.spared) {
		return false
	}
	tier := t.ranks.tier(ordinal)
	return tier > t.verdict.lastKept && now.Sub(t.verdict.wanted[tier]) >= grace
}

// Spare keeps [Cache.AgedOut] false for the scope's table for two days.
func (c *Cache) Spare(scope lake.Scope, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.table(scope.Table()).verdict.spared = now.Add(spareFor)
}

func (c *Cache) pastTrial(readBytes int64) bool {
	return float64(readBytes) > trialShare*float64(c.capacityBytes)
}

func (c *Cache) planDue(now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A plan's cost grows with the tables, so it is spread over a few pages for each.
	lasts := max(int64(planShare*float64(c.capacityBytes)), 4*int64(len(c.tables))*c.pageBytes)
	return c.clock-c.auto.clock >= lasts || now.Sub(c.auto.made).Abs() >= planAge
}

func (c *Cache) replan(now time.Time, skipped func(lake.Scope) bool) {
	r := c.Report(now)
	r.Tables = slices.DeleteFunc(r.Tables, func(t Table) bool { return skipped(t.Scope) })
	full := !fits(&r)
	var verdicts map[lake.Scope]verdict
	if full {
		verdicts = c.judge(&r)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.auto.full, c.auto.clock, c.auto.made = full, c.clock, now
	for _, t := range c.tables {
		v := &t.verdict
		for tier := range v.wanted {
			if !v.judged || tier <= v.lastKept {
				v.wanted[tier] = now
			}
		}
		next := verdicts[t.name]
		v.judged, v.lastTier, v.lastKept = next.judged, next.lastTier, next.lastKept
		v.newBytes = 0
	}
}

func (c *Cache) judge(r *Report) map[lake.Scope]verdict {
	// A table that is read again, but is too large to admit, keeps the part that it has.
	reused := make(plan, len(r.Tables))
	reused.fill(r, lifetimes-1, 0)
	giveBenefitOfDoubt(r)
	admitted := choose(r)
	verdicts := make(map[lake.Scope]verdict)
	for i, t := range r.Tables {
		v := verdict{judged: c.pastTrial(t.ReadBytes), lastTier: admitted.lastTier(r, i)}
		if v.lastKept = v.lastTier; v.lastTier < 0 {
			v.lastKept = reused.lastTier(r, i)
		}
		verdicts[t.Scope] = v
	}
	return verdicts
}

func giveBenefitOfDoubt(r *Report) {
	for _, t := range r.Tables {
		for i := range t.Tiers {
			tier := &t.Tiers[i]
			credit := int64(doubtShare*float64(r.CapacityBytes)) >> max(0, tier.Index-1)
			for lifetime, writtenBytes := range tier.WrittenBytes {
				tier.HitBytes[lifetime] += min(credit, writtenBytes)
			}
		}
	}
}
