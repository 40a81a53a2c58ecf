//go:build !race

// These replay millions of accesses on one goroutine, which the race detector would only slow.

package main

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/policy/shadow"
	"github.com/lakecache/lakecache/test/workload"
)

func TestLakePatterns(t *testing.T) {
	for _, pages := range []int{100, 700} {
		var gaps []gap
		for _, p := range patterns(pages, 7) {
			g := measureGap(readKeys(p.keys), setup{capacityBytes: int64(pages) * pageBytes})
			if scan := strings.HasPrefix(p.name, "scan") && !strings.Contains(p.name, "hot"); scan && (g.node > g.belady+2 || g.written > 0.2) {
				t.Errorf("%s, %d pages: %+v", p.name, pages, g)
			}
			gaps = append(gaps, g)
		}
		if closed, leastLead := meanClosed(gaps); closed < 0.9 || leastLead < -1 {
			t.Errorf("%d pages: %.1f%% of the gap is closed, and the least lead over LRU is %.1f points", pages, 100*closed, leastLead)
		}
	}
}

func TestTheNodeBeatsTheFixedFilter(t *testing.T) {
	reads, s := splitReads(workload.Reads(1)), setup{capacityBytes: workload.CapacityBytes}
	plain, node := replay(reads, newLRU, s), replay(reads, newNodeCache, s)
	s.policy = mustParse(fixedFilter)
	fixed := replay(reads, newLRU, s)
	if math.Abs(plain.hitRate()-0.65) > 0.03 || fixed.hitRate() < plain.hitRate()+0.04 {
		t.Errorf("LRU hits %.3f, and %.3f with the filter", plain.hitRate(), fixed.hitRate())
	}
	if node.hitRate() < fixed.hitRate() || node.writtenBytes > plain.writtenBytes/2 {
		t.Errorf("the node hits %.4f to the filter's %.4f, and writes %s to LRU's %s",
			node.hitRate(), fixed.hitRate(), lake.Size(node.writtenBytes), lake.Size(plain.writtenBytes))
	}
}

// firstDays returns the start of a trace that begins at midnight.
func firstDays(t *trace, days time.Duration) *trace {
	end := slices.IndexFunc(t.accesses, func(a access) bool { return a.at >= t.accesses[0].at+days*24*time.Hour-time.Second })
	return &trace{t.pages, t.accesses[:end]}
}

func TestAdvicePredictsTheNodesHitRate(t *testing.T) {
	check := func(name string, reads *trace, s setup, tolerance float64) {
		s.watched = true
		r := replay(reads, newNodeCache, s)
		advice := shadow.Advise(r.report)
		s.watched, s.policy = false, mustParse(advice.Policy)
		advised := replay(reads, newNodeCache, s).hitRate()
		t.Logf("%s: predicted %.1f%% and got %.1f%%; under the advice, %.1f%% and %.1f%%", name, 100*advice.AdmitAllHitRate, 100*r.hitRate(), 100*advice.HitRate, 100*advised)
		if math.Abs(advice.AdmitAllHitRate-r.hitRate()) > tolerance || math.Abs(advice.HitRate-advised) > tolerance || advised < r.hitRate()-0.01 {
			t.Errorf("%s: want predictions within %v points, and no loss by the advice", name, 100*tolerance)
		}
	}
	check("four days of the workload", firstDays(splitReads(workload.Reads(1)), 4), setup{capacityBytes: workload.CapacityBytes, chunkBytes: 16 << 10}, 0.03)
	for _, p := range patterns(300, 7) {
		check(p.name, readKeys(p.keys), setup{capacityBytes: 300 * pageBytes}, 0.08)
	}
}

// skewedReads reads parts of the pages of one table of 400,000 small files, with Zipf's skew.
func skewedReads(seed uint64, skew, offset float64) *trace {
	r := rand.New(rand.NewPCG(seed, 0))
	t := &trace{pages: make([]page, 400_000)}
	for i := range t.pages {
		t.pages[i] = page{scope: "lake/s/skewed", file: r.Uint64(), bytes: 1 + r.Int64N(pageBytes)}
	}
	zipf := rand.NewZipf(r, skew, offset, uint64(len(t.pages)-1))
	for range 300_000 {
		id := int(zipf.Uint64())
		t.accesses = append(t.accesses, access{page: id, length: 1 + r.Int64N(t.pages[id].bytes), at: time.Hour})
	}
	return t
}

func TestCurvesPredictTheNodesHitRate(t *testing.T) {
	all := patterns(500, 7)
	for name, reads := range map[string]*trace{
		all[3].name: readKeys(all[3].keys), all[7].name: readKeys(all[7].keys), "skewed, and so large that it is sampled": skewedReads(1, 1.01, 20),
	} {
		var workingSet int64
		seen := make(map[int]bool)
		for _, a := range reads.accesses {
			if !seen[a.page] {
				seen[a.page], workingSet = true, workingSet+reads.pages[a.page].bytes
			}
		}
		table := replay(reads, newLRU, setup{capacityBytes: 500 * pageBytes, watched: true}).report.Tables[0]
		if math.Abs(float64(table.WorkingSetBytes)/float64(workingSet)-1) > 0.05 {
			t.Errorf("%s: a working set of %s, want %s", name, lake.Size(table.WorkingSetBytes), lake.Size(workingSet))
		}
		for _, size := range []int64{workingSet / 8, workingSet / 2} {
			predicted, got := table.HitRate(size), replay(reads, newNodeCache, setup{capacityBytes: size}).hitRate()
			if t.Logf("%s, with %s: predicted %.1f%% and got %.1f%%", name, lake.Size(size), 100*predicted, 100*got); math.Abs(predicted-got) > 0.07 {
				t.Error("want them within 7 points")
			}
		}
	}
}
