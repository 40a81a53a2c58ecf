package evict

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"syscall"
	"testing"
)

const benchEntries = 500_000

// A bench is a full cache of 100 tables with 10 partitions each, whose ghosts are all in use.
type bench struct {
	*Cache[int]
	accounts []string
	spare    *Entry[int] // the last to be evicted
	added    int
}

func newBench(limit func(string) (int64, bool)) *bench {
	b := &bench{spare: new(Entry[int])}
	for i := range 1000 {
		b.accounts = append(b.accounts, fmt.Sprintf("db/s/t%d/dt=2024-01-%02d", i/10, 1+i%10))
	}
	b.Cache = New(Config[int]{CapacityBytes: benchEntries * pageBytes, Limit: limit, Evicted: func(e *Entry[int], _ bool) { b.spare = e }})
	for b.added < benchEntries {
		b.spare = new(Entry[int])
		b.add(b.accounts[b.added/64%1000])
	}
	b.spare = new(Entry[int])
	for i := range ghostsPerEntry * benchEntries {
		b.Miss(1<<40+uint64(i), b.accounts[i/64%1000], 0, pageBytes, pageBytes)
	}
	return b
}

func (b *bench) add(account string) {
	b.added++
	b.Add(b.spare, uint64(b.added), account, pageBytes, 0)
}

// reportCPU adds the processor's time, which other work on the machine sways less than the clock's.
func reportCPU(b *testing.B) (stop func()) {
	nanos := func() int64 {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	runtime.GC()
	start := nanos()
	return func() { b.ReportMetric(float64(nanos()-start)/float64(b.N), "cpu-ns/op") }
}

func heapBytes() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

// BenchmarkHit reads files of 16 pages, and then single pages, all at random. Beside that it gives the
// least that a hit without a lock could cost: to reach the entry in memory, and change one word of it.
func BenchmarkHit(b *testing.B) {
	before := heapBytes()
	c, random := newBench(nil), rand.New(rand.NewPCG(1, 0))
	perEntry := (heapBytes() - before) / benchEntries
	run := func(name string, filePages int, hit func(*Entry[int])) {
		b.Run(name, func(b *testing.B) {
			defer reportCPU(b)()
			for i, first := 0, 0; b.Loop(); i++ {
				if i%filePages == 0 {
					first = random.IntN(benchEntries - filePages)
				}
				hit(c.root.pool.loose.entries[first+i%filePages])
			}
			b.ReportMetric(perEntry, "heap-B/entry")
		})
	}
	run("files", 16, func(e *Entry[int]) { c.Hit(e, 0, pageBytes, 0) })
	run("pages", 1, func(e *Entry[int]) { c.Hit(e, 0, pageBytes, 0) })
	run("pages, floor", 1, func(e *Entry[int]) { e.reads.Add(0) })
}

// BenchmarkEvict adds to a full cache, with the lessons that this brings on.
func BenchmarkEvict(b *testing.B) {
	c := newBench(nil)
	defer reportCPU(b)()
	for b.Loop() {
		c.add(c.accounts[c.added/64%1000])
	}
}

// BenchmarkEvictUnderQuota churns a small account in a cache that is mostly its neighbours'.
func BenchmarkEvictUnderQuota(b *testing.B) {
	c := newBench(func(account string) (int64, bool) { return 1000 * pageBytes, account == "db/s/t0" })
	defer reportCPU(b)()
	for b.Loop() {
		c.add(c.accounts[0])
	}
}
