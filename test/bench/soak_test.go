//go:build bench

package bench

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/test/cluster"
)

var (
	soakTime  = flag.Duration("soak-time", 10*time.Minute, "how long the soak lasts")
	soakApart = flag.Bool("soak-apart", false, "give the soak's node one core, and this process another from then on")
)

// A pauseLog gathers how long each of a node's collections stopped it, its two pauses together.
type pauseLog struct {
	seen   int
	pauses series // in ms
}

func (p *pauseLog) update(b *testing.B, m *cluster.Member) {
	stats := memStats(b, m, "")
	ring, cycles := stats("PauseNs"), int(stats("NumGC")[0])
	if cycles-p.seen > len(ring) {
		b.Error("some collections were missed")
	}
	for ; p.seen < cycles; p.seen++ {
		p.pauses = append(p.pauses, ring[p.seen%len(ring)]/1e6)
	}
}

func (p *pauseLog) percentile(percent int) string {
	if len(p.pauses) == 0 {
		return "none"
	}
	return figure(slices.Sorted(slices.Values(p.pauses))[(len(p.pauses)*percent+99)/100-1])
}

// A crowd reads 64 KiB at a time. Half its connections read the warm files, and half a new file each time.
type crowd struct {
	origin               *madeOrigin
	hits, misses, errors atomic.Int64
	newFiles             atomic.Int64
}

const (
	crowdConnections = 1000
	crowdWarmFiles   = 64
	crowdReadBytes   = 64 << 10
)

func (c *crowd) connection(ctx context.Context, b *testing.B, r *reader, missing bool) {
	for ctx.Err() == nil {
		key, done := madeKey(rand.IntN(crowdWarmFiles)), &c.hits
		if missing {
			key, done = madeKey(crowdWarmFiles+int(c.newFiles.Add(1))), &c.misses
		}
		off := rand.Int64N(c.origin.fileBytes/crowdReadBytes) * crowdReadBytes
		if err := r.read(key, off, c.origin.content(key)[off:][:crowdReadBytes]); err == nil {
			done.Add(1)
		} else if c.errors.Add(1) <= 5 {
			b.Error(err)
		}
	}
}

func BenchmarkSoak(b *testing.B) {
	const rows, inFlightBytes, memoryBytes = 10, 256 << 20, 512 << 20
	c := &crowd{origin: newMadeOrigin(b, 1<<20, &link{delay: originDelay})}
	nodes := newCluster(b, c.origin.uri(), "--capacity", "1GiB", "--in-flight", fmt.Sprint(inFlightBytes))
	nodes.Env = append(nodes.Env, fmt.Sprint("GOMEMLIMIT=", memoryBytes))
	if *soakApart {
		addPinned(b, nodes, nodes.AddNode, "a")
		pin(b, os.Getpid(), 1)
	} else {
		nodes.AddNode("a")
	}
	m := nodes.Node("a")
	readAll(b, m.HTTP, 16, crowdWarmFiles, func(r *reader, i int) error { return r.read(madeKey(i), 0, c.origin.content(madeKey(i))) })
	warmedBytes := m.Status().GetOriginBytes()
	var gc pauseLog
	gc.update(b, m)
	gc.pauses = nil

	ctx, stop := context.WithCancel(b.Context())
	var connections sync.WaitGroup
	defer connections.Wait()
	defer stop()
	for i := range crowdConnections {
		connections.Go(func() { c.connection(ctx, b, newReader(m.HTTP), i%2 == 0) })
	}
	total := newTable(b, "The whole soak: pauses per collection in ms", "errors", "warm reads that hit", "collections", "p50", "p99", "longest")
	t := newTable(b, fmt.Sprintf("%d connections, half of them missing, on a cache of 1GiB with %v of memory, %v of it for fetches",
		crowdConnections, lake.Size(memoryBytes), lake.Size(inFlightBytes)),
		"after", "warm reads", "misses", "resident MiB", "heap MiB", "goroutines", "descriptors", "disk MiB")
	defer profile(b, m, 10)()
	began := time.Now()
	for row := range time.Duration(rows) {
		for end := began.Add(*soakTime * (row + 1) / rows); time.Now().Before(end); gc.update(b, m) {
			time.Sleep(min(time.Until(end), 10*time.Second))
		}
		_, page := m.Route("/metrics", nil)
		metric := func(name string) int64 { return cluster.Series(b, page, name) }
		t.row(time.Since(began).Round(time.Second), c.hits.Load(), c.misses.Load(), metric("process_resident_memory_bytes")>>20,
			metric("go_memstats_heap_alloc_bytes")>>20, metric("go_goroutines"), metric("process_open_fds"), metric("lakecache_used_bytes")>>20)
	}
	stop()
	connections.Wait()

	s := m.Status()
	if missedBytes := s.GetOriginBytes() - warmedBytes; c.misses.Load() == 0 || missedBytes < c.misses.Load()*crowdReadBytes {
		b.Fatalf("%d misses took %d bytes from the origin", c.misses.Load(), missedBytes)
	}
	total.row(c.errors.Load(), fmt.Sprintf("%.2f%%", 100*float64(s.GetCacheBytes())/float64(c.hits.Load()*crowdReadBytes)),
		len(gc.pauses), gc.percentile(50), gc.percentile(99), gc.percentile(100))
}
