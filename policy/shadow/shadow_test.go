package shadow

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
)

const (
	mib = 1 << 20
	day = 24 * time.Hour
)

var noon = time.Date(2024, 1, 20, 12, 0, 0, 0, time.UTC)

// read reads the pages [from, to) of one file.
func read(c *Cache, scope lake.Scope, from, to int64, now time.Time) {
	for page := from; page < to; page++ {
		c.Observe(Access{Scope: scope, Page: page, PageBytes: mib, ReadBytes: mib, Now: now})
	}
}

func TestCurveIndex(t *testing.T) {
	for i := range curveSizes {
		if size := CurveSize(i); curveIndex(size) != i || curveIndex(size+1) != i+1 {
			t.Errorf("size %d has index %d, and one more %d, want %d", size, curveIndex(size), curveIndex(size+1), i)
		}
	}
}

func TestSmallTableIsExact(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	c := New(1<<30, mib)
	size := func(page int64) int64 { return 1000 + page*3001 }
	var order []int64 // the last used first
	var hits [curveSizes]int64
	var workingSet int64
	for range 20_000 {
		page := r.Int64N(1 + r.Int64N(300))
		n := 1 + r.Int64N(size(page))
		c.Observe(Access{Scope: "l/s/t", File: uint64(page), PageBytes: size(page), ReadBytes: n, Now: noon})
		if at := slices.Index(order, page); at < 0 {
			workingSet += size(page)
		} else {
			var depth int64
			for _, above := range order[:at+1] {
				depth += size(above)
			}
			for i := range hits {
				if depth <= CurveSize(i) {
					hits[i] += n
				}
			}
			order = slices.Delete(order, at, at+1)
		}
		order = slices.Insert(order, 0, page)
	}
	table := c.Report(noon).Tables[0]
	if table.WorkingSetBytes != workingSet {
		t.Errorf("working set %d, want %d", table.WorkingSetBytes, workingSet)
	}
	lru := Table{HitBytes: c.tables[0].lruCurve()}
	for i, want := range hits {
		if got := lru.hitBytes(i); got != want || table.hitBytes(i) < want {
			t.Errorf("at %d bytes: %d hit under LRU and %d are predicted, want %d", CurveSize(i), got, table.hitBytes(i), want)
		}
	}
}

func TestWindowSlides(t *testing.T) {
	c := New(1<<30, mib)
	read(c, "l/s/t", 0, 100, noon)
	read(c, "l/s/t", 90, 120, noon.Add(2*day))
	for _, want := range []struct {
		days             time.Duration
		read, workingSet int64
	}{{3, 130, 120}, {1, 130, 120}, {4, 30, 30}} {
		table := c.Report(noon.Add(want.days * day)).Tables[0]
		if table.ReadBytes != want.read*mib || table.WorkingSetBytes != want.workingSet*mib {
			t.Errorf("got %d MiB read of %d, want %+v", table.ReadBytes/mib, table.WorkingSetBytes/mib, want)
		}
	}
	if r := c.Report(noon.Add(6 * day)); len(r.Tables) != 0 || r.ReadBytes != 0 || r.Window != 3*day+12*time.Hour {
		t.Errorf("after the window: %+v", r)
	}
}

func TestSampleRecoversFromALargeScan(t *testing.T) {
	c := New(1<<30, mib)
	read(c, "l/s/t", 1000, 200_000, noon)
	for d := range time.Duration(12) {
		read(c, "l/s/t", 0, 50, noon.Add(d*day))
		if got := c.Report(noon.Add(d * day)).Tables[0].WorkingSetBytes; d >= 8 && got != 50*mib {
			t.Errorf("on day %d the working set is %d MiB, want exactly 50", d, got/mib)
		}
	}
	if c.slots > 256 {
		t.Errorf("the table still takes %d slots", c.slots)
	}
}

// A Hudi log grows under one name, and compaction replaces the base file with one of a new name.
func TestChanges(t *testing.T) {
	c := New(1<<30, mib)
	for commit := range uint64(10) {
		for range 3 {
			c.Observe(Access{Scope: "l/s/t/2024/01/20", File: 1, Version: commit, PageBytes: 100, ReadBytes: 100, Now: noon})
			c.Observe(Access{Scope: "l/s/t/2024/01/20", File: 2 + commit/5, PageBytes: 1000, ReadBytes: 1000, Now: noon})
		}
	}
	table := c.Report(noon).Tables[0]
	if table.Changes != 9 || table.WorkingSetBytes != 3000 || table.hitBytes(0) != 33000-3000 {
		t.Errorf("%d changes, a working set of %d, and %d bytes hit", table.Changes, table.WorkingSetBytes, table.hitBytes(0))
	}
}

func TestMergeKeepsSizesPerNode(t *testing.T) {
	a, b := New(100*mib, mib), New(100*mib, mib)
	for range 4 {
		read(a, "l/s/t", 0, 16, noon)
		read(b, "l/s/t", 100, 148, noon)
	}
	read(b, "l/s/other", 0, 1, noon)
	first := a.Report(noon)
	sum := Merge(first, b.Report(noon))
	table := sum.Tables[0]
	if sum.Nodes != 2 || sum.CapacityBytes != 200*mib || len(sum.Tables) != 2 || table.WorkingSetBytes != 64*mib {
		t.Errorf("merged: %+v", sum)
	}
	for size, want := range map[int64]float64{8: 48.0 / 256, 16: 96.0 / 256, 48: 0.75, 1 << 30: 0.75} {
		if got := table.HitRate(size * mib); got != want {
			t.Errorf("with %d MiB on each node: %v, want %v", size, got, want)
		}
	}
	if !reflect.DeepEqual(first, a.Report(noon)) || !reflect.DeepEqual(first, Merge(first)) {
		t.Error("merging changed a report")
	}
}

func TestARestartChangesNothing(t *testing.T) {
	for _, pages := range []int64{100, 1 << 16} { // followed whole, and by a sample
		accesses := randomAccesses(pages)
		if pages > 100 {
			for i := range accesses {
				accesses[i].Scope = accesses[0].Scope
			}
		}
		steady, restarted := New(1<<30, mib), New(2<<30, mib)
		for _, a := range accesses[:30_000] {
			steady.Observe(a)
		}
		data := steady.Save()
		if err := restarted.Load(data); err != nil {
			t.Fatal(err)
		}
		for _, a := range accesses[30_000:35_000] {
			a.File, a.Version = a.File%2, uint64(len(a.Scope)+int(a.Page)%2)
			steady.Observe(a)
			restarted.Observe(a)
		}
		want, got := steady.Report(noon), restarted.Report(noon)
		got.CapacityBytes = want.CapacityBytes
		a, b := want.Tables[0], got.Tables[0]
		if math.Abs(Advise(got).HitRate-Advise(want).HitRate) > 0.002 || math.Abs(a.HitRate(1<<28)-b.HitRate(1<<28)) > 0.002 ||
			got.ReadBytes != want.ReadBytes || a.Changes != b.Changes || a.Changes == 0 {
			t.Errorf("%d pages: after a restart the advice is\n%s\nwant\n%s", pages, Advise(got).Policy, Advise(want).Policy)
		}
		if New(1<<30, mib/2).Load(data) == nil || restarted.Load(data[:len(data)-1]) == nil || restarted.Report(noon).ReadBytes != want.ReadBytes {
			t.Error("want another page size and a cut file refused, with no change")
		}
	}
}

func TestMemoryIsBounded(t *testing.T) {
	heapBytes := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	start := heapBytes()
	c := New(500<<30, mib)
	pages := make(map[lake.Scope]int64)
	for i := range maxTables + 100 {
		scope := lake.Scope(fmt.Sprintf("l/s/%0700d", i))
		if pages[scope] = 300; i < 25 {
			pages[scope] = 10_000
		}
		read(c, scope, 0, pages[scope], noon)
	}
	used := heapBytes() - start
	t.Logf("%s, with %d of %d slots", lake.Size(used), c.slots, maxSlots)
	if used > 32*mib || c.slots > maxSlots || c.slots < maxSlots*9/10 {
		t.Error("want at most 32 MiB, with the slots all but used up")
	}
	for _, table := range c.Report(noon).Tables {
		if ratio := float64(table.WorkingSetBytes) / float64(pages[table.Scope]*mib); math.Abs(ratio-1) > 0.05 {
			t.Errorf("the working set of %d pages is off by a factor of %.3f", pages[table.Scope], ratio)
		}
	}
}

// randomAccesses spreads reads over the given number of pages in each of eight tables.
func randomAccesses(pages int64) []Access {
	r := rand.New(rand.NewPCG(1, 0))
	accesses := make([]Access, 1<<17)
	scopes := make([]lake.Scope, 8)
	for i := range scopes {
		scopes[i] = lake.Scope(fmt.Sprintf("lake/sales/table%d/dt=2024-01-20", i))
	}
	for i := range accesses {
		page := r.Int64N(pages)
		accesses[i] = Access{Scope: scopes[r.IntN(8)], File: uint64(page / 64), Page: page % 64, PageBytes: mib, ReadBytes: 64 << 10, Now: noon}
		accesses[i].Offset, accesses[i].ChunkBytes = r.Int64N(mib-64<<10), chunk
	}
	return accesses
}

func TestHitsDontAllocate(t *testing.T) {
	c, accesses := New(1<<30, mib), randomAccesses(100)[:20_000]
	allocs := testing.AllocsPerRun(1, func() {
		for _, a := range accesses {
			c.Observe(a)
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations in %d accesses", allocs, len(accesses))
	}
}

func BenchmarkObserve(b *testing.B) {
	for _, pages := range []int64{128, 4096, 1 << 16} {
		b.Run(fmt.Sprint(pages, "pagesPerTable"), func(b *testing.B) {
			c, accesses := New(500<<30, mib), randomAccesses(pages)
			for i := 0; b.Loop(); i++ {
				c.Observe(accesses[i%len(accesses)])
			}
		})
	}
}
