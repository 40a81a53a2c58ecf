package fill

import (
	"math/bits"
	"slices"
	"sort"
	"sync/atomic"
)

const (
	// Bytes are prefetched once at least denseReads reads have asked for three quarters of some
	// stretch that ends with the latest. Engines merge the columns that lie together into one read, so
	// those of a narrow query don't add up to that.
	denseReads = 4
	// MaxLeadBytes bounds how far ahead that goes. Below it, the lead is what those reads asked for.
	MaxLeadBytes = 32 << 20
	// maxRuns bounds what is remembered of one version's reads.
	maxRuns = 256

	// Prefetching spends credit, which a read of those bytes gives back. A node starts with startPages of
	// it, and earns one byte for every wasteDivisor that reads ask for. That bounds the waste.
	startPages   = 8
	wasteDivisor = 16
)

// A pattern is the bytes that have been asked of a version, as runs in order.
type pattern []run

type run struct {
	Span
	reads int
}

// add notes a read, and returns the index of its run and how many of its bytes are new.
func (p *pattern) add(s Span) (index int, newBytes int64) {
	runs := *p
	first := sort.Search(len(runs), func(i int) bool { return runs[i].End >= s.Off })
	merged, last := run{Span: s}, first
	for newBytes = s.Len(); last < len(runs) && runs[last].Off <= s.End; last++ {
		old := runs[last]
		newBytes -= min(old.End, s.End) - max(old.Off, s.Off)
		merged = run{Span{min(merged.Off, old.Off), max(merged.End, old.End)}, merged.reads + old.reads}
	}
	if newBytes > 0 {
		merged.reads++
	}
	if runs = slices.Replace(runs, first, last, merged); len(runs) > maxRuns {
		if first == 0 {
			runs = runs[:maxRuns]
		} else {
			runs, first = slices.Delete(runs, 0, 1), first-1
		}
	}
	*p = runs
	return first, newBytes
}

// dense returns the bytes asked for in the longest dense stretch that ends with a run, or 0.
func (p pattern) dense(index int) (denseBytes int64) {
	var bytes int64
	var reads int
	for _, r := range slices.Backward(p[:index+1]) {
		if bytes, reads = bytes+r.Len(), reads+r.reads; reads >= denseReads && 4*bytes >= 3*(p[index].End-r.Off) {
			denseBytes = bytes
		}
	}
	return denseBytes
}

type credit struct {
	bytes    atomic.Int64
	maxBytes int64
}

func (c *credit) start(cfg Config) {
	c.maxBytes = cfg.MemoryBytes / 2
	c.bytes.Store(min(startPages*cfg.PageBytes, c.maxBytes))
}

func (c *credit) earn(bytes int64) {
	if c.bytes.Load() < c.maxBytes {
		c.bytes.Add(bytes)
	}
}

// prefetch notes the read, and fetches what follows it if the reader seems to be taking most of the
// file. If the read has just started a fetch of its own last bytes, that one goes on for longer.
func (r *Reader) prefetch(own *Fetch) {
	v, limit := r.v, r.read.PrefetchTo
	if r.read.PrefetchTo = 0; limit == 0 || !r.file.Keep {
		return
	}
	index, newBytes := v.pattern.add(r.read.Span)
	v.credit.earn(newBytes / wasteDivisor)
	if newBytes == 0 || !v.memory.isPlentiful() {
		return
	}
	lead := min(v.pattern.dense(index), MaxLeadBytes, v.cfg.MemoryBytes/8)
	from := v.Round(v.pattern[index].Span, r.file.Length).End
	for _, gap := range v.missing(r.file.Store, Span{from, min(v.roundDown(from+lead, lead), limit)}) {
		for gap.Len() > 0 {
			next := Span{gap.Off, gap.Off + min(gap.Len(), max(requestBytes, r.read.Len()), v.credit.bytes.Load())}
			if next.End < gap.End {
				next.End = v.roundDown(next.End, next.Len())
			}
			switch {
			case next.Len() <= 0:
				return
			case own != nil && r.file.Streams && own.end == next.Off:
				own.add(own.cut(next.End))
				own.end = next.End
				own.lend(next)
			case next.Len() >= max(r.read.Len(), min(lead, v.credit.maxBytes, requestBytes)/4) || next.End == limit:
				v.start(&r.file, next, next.End).lend(next)
			default: // too small to be worth a request
				return
			}
			gap.Off, own = next.End, nil
		}
	}
}

// roundDown returns the start of off's page, or of its chunk if a step of that length is small.
func (v *version) roundDown(off, step int64) int64 {
	if step >= 2*v.cfg.PageBytes {
		return off &^ (v.cfg.PageBytes - 1)
	}
	return off &^ (v.cfg.ChunkBytes - 1)
}

// lend marks a fetch's pieces in s as prefetched, and takes the credit for them.
func (x *Fetch) lend(s Span) {
	x.early, x.prefetches = true, true
	for _, p := range x.v.overlapping(s) {
		p.prefetched, p.unread = true, x.v.slots(p, s)
		x.v.credit.bytes.Add(-x.v.slotsBytes(p.unread))
	}
	x.unpaid = slices.DeleteFunc(x.unpaid, func(p *piece) bool { return p.prefetched })
}

// markRead notes a read of some of p, and reports whether it was the first.
func (v *version) markRead(p *piece, s Span) (first bool) {
	slots := p.unread & v.slots(p, s)
	if p.unread &^= slots; p.prefetched {
		v.credit.bytes.Add(v.slotsBytes(slots))
	}
	return slots != 0
}

func (v *version) slotsBytes(slots uint64) int64 {
	return int64(bits.OnesCount64(slots)) * v.slotBytes()
}
