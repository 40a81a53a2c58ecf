package pagestore

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"
)

// BenchmarkHit leaves out the send of a range over 16 KiB, which is the sink's work.
func BenchmarkHit(b *testing.B) {
	const pages = 64
	for _, always := range []bool{false, true} {
		f := open(b, Config{PageBytes: large, VerifyAlways: always}).run()
		f.fill("a", "db/t", pages)
		key := pageKey("a", 0)
		for ; key.Index < pages && !always; key.Index++ {
			f.trust(key)
		}
		for _, n := range []int64{small, 64 << 10, large} {
			b.Run(fmt.Sprintf("verifyAlways=%v/%dKiB", always, n>>10), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					key.Index = rand.Int64N(pages)
					hit(b, f.Store, key, rand.Int64N(large/n)*n, n)
				}
			})
		}
	}
}

func BenchmarkPut(b *testing.B) {
	f := open(b, Config{PageBytes: large, CapacityBytes: 64 * large}).run()
	key := pageKey("a", 0)
	data := content(key, large)
	b.SetBytes(large)
	b.ReportAllocs()
	for ; b.Loop(); key.Index++ {
		must(b, f.Put(key, "db/t", data))
	}
}

func heapBytes() float64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkScale restores files of five pages under one quota, and then reads them at random. Its
// heap figure includes each page's share of its file. The larger size needs 3 GB of disk.
func BenchmarkScale(b *testing.B) {
	const pageBytes = 512 // with its trailer, one block
	for _, pages := range []int{50_000, 500_000} {
		b.Run(fmt.Sprint(pages), func(b *testing.B) {
			f := open(b, Config{
				CapacityBytes: 1 << 40, Quota: quotas(map[Account]int64{"db": 1 << 40}),
				AccountOf: func(o Object) (Account, bool) { return Account(fmt.Sprint("db/t", o.File[0])), true },
			})
			keys := make([]Key, pages)
			for i := range keys {
				keys[i] = childKey(i)
				must(b, f.Put(keys[i], "db", make([]byte, pageBytes)))
			}
			f = f.restart(nil) // the old store stays in memory, held by its cleanup
			before, began := heapBytes(), time.Now()
			hit(b, f.Store, keys[0], 0, pageBytes)
			firstRead := time.Since(began)
			f.run()
			restore := time.Since(began)
			heap := heapBytes() - before
			for b.Loop() {
				hit(b, f.Store, keys[rand.IntN(pages)], 0, pageBytes)
			}
			b.ReportMetric(firstRead.Seconds()*1000, "first-read-ms")
			b.ReportMetric(restore.Seconds(), "restore-s")
			b.ReportMetric(heap/float64(pages), "heap-B/page")
		})
	}
}
