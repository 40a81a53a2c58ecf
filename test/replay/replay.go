package main

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/policy"
	"github.com/lakecache/lakecache/policy/shadow"
)

const sweepEvery = time.Hour

// A setup is the settings of the node that a trace is replayed on.
type setup struct {
	capacityBytes    int64
	policy           *policy.Policy
	chunkBytes       int64 // a 64th of a page or more; at 0 pages are held whole
	writeBudgetBytes int64
	watched          bool // whether the shadow cache runs
}

// A result counts one replay's bytes, over all reads from an empty cache.
type result struct {
	readBytes, hitBytes, originBytes, writtenBytes int64
	// These two leave out the first quarter of the trace, which for a scan is two passes.
	lateMissedBytes, lateWrittenBytes int64
	// report is the shadow cache's, at the end.
	report shadow.Report
}

func (r result) hitRate() float64 { return float64(r.hitBytes) / float64(r.readBytes) }

// A replayer takes accesses through a node's steps: observe one, look it up, and on a miss ask the
// filter and then the cache. Chunks that will be stored are fetched whole, and of others only the bytes
// asked for. Old versions are dropped at once, and a sweep runs hourly and when the filter asks.
// Nothing expires.
type replayer struct {
	*trace
	setup
	result
	cache  cache
	filter *policy.Filter
	chunks []uint64             // by page: a bit for each chunk that it had when it was last held
	stored map[lake.Scope][]int // pages that were stored, and may have been evicted since
}

func replay(t *trace, newCache evictor, s setup) result {
	s.policy = cmp.Or(s.policy, policy.Default())
	s.chunkBytes = cmp.Or(s.chunkBytes, pageBytes)
	r := replayer{
		trace: t, setup: s, cache: newCache(t, s), filter: policy.NewFilter(s.policy, s.capacityBytes, pageBytes),
		chunks: make([]uint64, len(t.pages)), stored: make(map[lake.Scope][]int),
	}
	var early result
	var nextSweep time.Duration
	for i := range t.accesses {
		if i == len(t.accesses)/4 {
			early = r.result
		}
		r.step(i)
		if a := &t.accesses[i]; len(r.filter.Stale()) > 0 || a.at >= nextSweep {
			nextSweep = a.at + sweepEvery
			r.sweep(a.time())
		}
	}
	r.lateMissedBytes = r.readBytes - r.hitBytes - (early.readBytes - early.hitBytes)
	r.lateWrittenBytes = r.writtenBytes - early.writtenBytes
	r.report = r.filter.Shadow(t.accesses[len(t.accesses)-1].time())
	return r.result
}

func (r *replayer) step(i int) {
	a := &r.accesses[i]
	page, held := &r.pages[a.page], &r.chunks[a.page]
	for _, old := range a.outdated {
		r.cache.remove(old)
	}
	if r.watched {
		r.filter.Observe(policy.Access{
			Scope: page.scope, File: page.file, Version: page.version, Page: page.index,
			PageBytes: page.bytes, Offset: a.offset, ReadBytes: a.length, ChunkBytes: r.chunkBytes, Now: a.time(),
		})
	}
	if !r.cache.use(i) {
		*held = 0
	}
	first, last := a.offset/r.chunkBytes, (a.offset+a.length-1)/r.chunkBytes
	lacking := ^uint64(0) << first & (^uint64(0) >> (63 - last)) &^ *held
	missedBytes := r.overlap(lacking, a.offset, a.offset+a.length)
	r.readBytes += a.length
	r.hitBytes += a.length - missedBytes
	if lacking == 0 {
		return
	}
	size := r.overlap(lacking, 0, page.bytes)
	if !r.filter.Admit(page.scope, a.time()) || !r.cache.store(i, size) {
		r.originBytes += missedBytes
		return
	}
	if *held == 0 {
		r.stored[page.scope] = append(r.stored[page.scope], a.page)
	}
	*held |= lacking
	r.originBytes += size
	r.writtenBytes += size
}

// overlap returns how much of the bytes [from, to) of a page lies in some chunks, each of which has some.
func (r *replayer) overlap(chunks uint64, from, to int64) int64 {
	if chunks == 0 {
		return 0
	}
	start, end := int64(bits.TrailingZeros64(chunks))*r.chunkBytes, int64(bits.Len64(chunks))*r.chunkBytes
	return int64(bits.OnesCount64(chunks))*r.chunkBytes - max(from-start, 0) - max(end-to, 0)
}

func (r *replayer) sweep(now time.Time) {
	select {
	case <-r.filter.Stale():
	default:
	}
	// In order, since the order of removals sways later evictions.
	for _, scope := range slices.Sorted(maps.Keys(r.stored)) {
		if !r.filter.Keep(scope, now) {
			for _, page := range r.stored[scope] {
				r.cache.remove(page)
			}
			delete(r.stored, scope)
		}
	}
}
