package policy

import (
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/lakecache/lakecache/lake"
)

var noon = time.Date(2024, 1, 20, 12, 0, 0, 0, time.UTC)

func signalled(f *Filter) bool {
	select {
	case <-f.Stale():
		return true
	default:
		return false
	}
}

func TestNewestPartitions(t *testing.T) {
	f := NewFilter(mustParse(t, "rules: [{scope: lake/s/*, newest_partitions: 2}]"), 1<<30, 1<<20)
	for _, step := range []struct {
		scope        lake.Scope
		admit, stale bool
	}{
		{"lake/s/a/dt=2024-1-9", true, false},
		{"lake/s/a/dt=2024-1-2", true, false},
		{"lake/s/a/dt=2024-1-1", false, false},
		{"lake/s/b/dt=2024-1-1", true, false}, // each table counts its own
		{"lake/s/a/dt=2024-1-10", true, true},
		{"lake/s/a/dt=2024-1-2", false, false},
		{"lake/s/a/dt=2024-1-9/region=eu", true, false},
		{"lake/s/a", true, false},
		{"lake/s/a/dt=01-02-2023", true, false},
	} {
		if admit, stale := f.Admit(step.scope, noon), signalled(f); admit != step.admit || stale != step.stale || f.Keep(step.scope, noon) != admit {
			t.Errorf("%s: admit %v and stale %v, want %+v", step.scope, admit, stale, step)
		}
	}
}

func TestNewPolicyReachesWhatIsHeld(t *testing.T) {
	f := NewFilter(Default(), 1<<30, 1<<20)
	held := map[lake.Scope]bool{"lake/s/t/n=9": true, "lake/s/t/n=10": true, "lake/s/t/n=11": true, "lake/s/t/n=8": true}
	for _, n := range []int{3, 1} {
		f.SetPolicy(mustParse(t, fmt.Sprintf("rules: [{scope: lake, newest_partitions: %d}]", n)))
		for signalled(f) {
			for scope := range held {
				if !f.Keep(scope, noon) {
					delete(held, scope)
				}
			}
		}
		if len(held) != n || !held["lake/s/t/n=11"] || held["lake/s/t/n=8"] {
			t.Errorf("with the newest %d, sweeps leave %v", n, held)
		}
	}
}

func TestMaxPartitionAgeInHours(t *testing.T) {
	f := NewFilter(mustParse(t, "rules: [{scope: lake, max_partition_age: 3h}]"), 1<<30, 1<<20)
	for name, want := range map[lake.Scope]bool{
		"dt=2024-01-20/hour=09": true, "dt=2024-01-20/hour=08": false, "year=2024": true, "dt=2024-01-19": false, "id=7": true,
	} {
		if got := f.Keep("lake/s/t/"+name, noon); got != want {
			t.Errorf("Keep(%s) = %v", name, got)
		}
	}
}

// readPages reads the pages [from, to) of a scope's one file, and counts those that would be admitted.
func readPages(f *Filter, scope lake.Scope, from, to int64, now time.Time) (admitted int64) {
	for page := from; page < to; page++ {
		f.Observe(Access{Scope: scope, File: xxhash.Sum64String(string(scope)), Page: page, PageBytes: 1 << 20, ReadBytes: 1 << 20, Now: now})
		if f.Admit(scope, now) {
			admitted++
		}
	}
	return admitted
}

func TestAutoLeavesItToEviction(t *testing.T) {
	f := NewFilter(mustParse(t, "{default: auto, rules: [{scope: lake/s/banned, admit: false}]}"), 1000<<20, 1<<20)
	if scan, banned := readPages(f, "lake/s/scan", 0, 5000, noon), readPages(f, "lake/s/banned", 0, 10, noon); scan != 5000 || banned != 0 {
		t.Errorf("admitted %d pages of a scan, and %d banned ones", scan, banned)
	}
	if !f.Keep("lake/s/scan", noon.Add(day)) || f.AdmitWarming("lake/s/banned", noon) {
		t.Error("want the scan kept, and the banned table closed to warming")
	}
}

func heapBytes() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestManyTablesTakeFlatMemory(t *testing.T) {
	f := NewFilter(mustParse(t, "{default: auto, rules: [{scope: lake, newest_partitions: 2}]}"), 500<<30, 1<<20)
	start, peak := heapBytes(), int64(0)
	for i := range floodTables {
		readPages(f, lake.Scope(fmt.Sprintf("lake/s/t%d/n=1", i)), 0, 1, noon)
		if i%100 == 0 {
			readPages(f, "lake/s/busy", 0, 2, noon)
		}
		if i%(floodTables/10) == 0 {
			peak = max(peak, heapBytes()-start)
		}
	}
	t.Logf("%d tables take at most %s", floodTables, lake.Size(peak))
	if peak > 32<<20 {
		t.Errorf("the filter grew by %s", lake.Size(peak))
	}
	if busy := f.Shadow(noon).Tables[0]; busy.Scope != "lake/s/busy" || busy.ReadBytes != floodTables/100*2<<20 {
		t.Errorf("the most read table is %s, with %d bytes", busy.Scope, busy.ReadBytes)
	}
}

func TestConcurrentUse(t *testing.T) {
	p := mustParse(t, "{default: auto, rules: [{scope: lake, newest_partitions: 3}]}")
	f := NewFilter(p, 100<<20, 1<<20)
	var wg sync.WaitGroup
	for worker := range 4 {
		wg.Go(func() {
			for i := range 50 {
				scope := lake.Scope(fmt.Sprintf("lake/s/t%d/n=%d", worker%2, i))
				readPages(f, scope, 0, 20, noon)
				f.Keep(scope, noon)
				f.Shadow(noon)
				f.SetPolicy(p)
			}
		})
	}
	wg.Wait()
	if r := f.Shadow(noon); r.ReadBytes != 4000<<20 || r.Tables[0].WorkingSetBytes != 1000<<20 {
		t.Errorf("%d bytes read, and a working set of %d", r.ReadBytes, r.Tables[0].WorkingSetBytes)
	}
}
