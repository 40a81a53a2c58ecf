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
	// The lead is half of what those reads asked for, up to maxLeadPages. A stream needs only
	// streamLeadPages, since it goes on with no new request.
	maxLeadPages    = 32
	streamLeadPages = 4
	// streamPages bounds such a stream. An origin fills the sockets' buffers, which can take tens of MiB,
	// whether or not anyone reads on.
	streamPages = 16
	// It goes through up to reachPages that no read has asked for, to meet a read that has jumped ahead.
	reachPages = 8
	// It ends at stored bytes, unless they are less than this part of a page. A reader that goes column by
	// column has left some in every row group.
	bridgeDivisor = 16
	// maxRuns bounds what is remembered of one version's reads.
	maxRuns = 256

	// Prefetching spends credit, which bounds the waste. A node starts with startPages of it, and earns
	// a byte for every wasteDivisor that reads ask for. A read of prefetched bytes gives theirs back, with
	// enough to pay for the quarter that a dense reader skips.
	startPages   = 16
	wasteDivisor = 16
	// depositPages of credit stand for what the origin has sent in vain if a stream is dropped.
	depositPages = 2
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
	c.maxBytes = min(2*maxLeadPages*cfg.PageBytes, cfg.MemoryBytes/2)
	c.bytes.Store(min(startPages*cfg.PageBytes, c.maxBytes))
}

func (c *credit) earn(bytes int64) {
	if c.bytes.Load() < c.maxBytes {
		c.bytes.Add(bytes)
	}
}

// prefetch notes the read, and fetches what follows it if the reader seems to be taking most of the
// file. own is the fetch that the read has just started, if any.
func (r *Reader) prefetch(own *Fetch) {
	v, limit := r.v, r.read.PrefetchTo
	if r.read.PrefetchTo = 0; limit == 0 || !r.file.Keep {
		return
	}
	index, newBytes := v.pattern.add(r.read.Span)
	v.credit.earn(newBytes / wasteDivisor)
	dense := v.pattern.dense(index)
	if newBytes == 0 || dense == 0 || !v.memory.isPlentiful() {
		return
	}
	lead, unit := r.lead(dense), v.cfg.ChunkBytes
	if lead >= 2*v.cfg.PageBytes {
		unit = v.cfg.PageBytes // so that pages are written whole
	}
	ahead := Span{Off: v.Round(v.pattern[index].Span, r.file.Length).End}
	ahead.End = min((ahead.Off+lead)&^(unit-1), limit)
	for _, gap := range v.missing(r.file.Store, ahead) {
		switch gap.End = min(gap.End, (gap.Off+v.credit.bytes.Load())&^(unit-1)); {
		case gap.Len() <= 0:
		case r.file.Streams:
			r.prefetchByStream(gap, own, limit)
		case gap.Len() >= max(min(lead/2, startPages/2*v.cfg.PageBytes), r.read.Len()) || gap.End == limit: // less isn't worth a request
			r.prefetchByRequests(gap)
		}
	}
}

// lead returns how far ahead to be of a reader that has asked for so many bytes densely.
func (r *Reader) lead(denseBytes int64) int64 {
	cfg, pages := &r.v.cfg, int64(maxLeadPages)
	if r.file.Streams {
		pages = streamLeadPages
	}
	return min(max(min(denseBytes/2, pages*cfg.PageBytes), r.read.Len()), cfg.MemoryBytes/8)
}

// prefetchByStream has a stream take a gap: one that is open, the read's own, or a new one. Its request
// reaches well beyond the gap, so the reads that follow make none.
func (r *Reader) prefetchByStream(gap Span, own *Fetch, limit int64) {
	v, deposit := r.v, depositPages*r.v.cfg.PageBytes
	rest := v.extend(&r.file, gap)
	v.lend(Span{gap.Off, rest.Off})
	if rest.Len() == 0 || v.credit.bytes.Load() < deposit {
		return
	}
	limit = min(limit, v.pageEnd(rest.Off+max(streamPages*v.cfg.PageBytes, 2*r.read.Len())))
	x, end := own, v.missingUntil(r.file.Store, rest, limit, v.cfg.PageBytes/bridgeDivisor)
	if x != nil && x.end == rest.Off {
		x.add(x.cut(rest.End))
		x.open(end)
	} else {
		x = v.start(&r.file, rest, end)
	}
	if v.lend(rest); x.next < x.end {
		x.deposit = deposit
		v.credit.bytes.Add(-deposit)
	}
}

func (r *Reader) prefetchByRequests(gap Span) {
	v := r.v
	for off := gap.Off; off < gap.End; {
		next := Span{off, min(v.Round(Span{End: off + max(requestBytes, r.read.Len())}, r.file.Length).End, gap.End)}
		v.start(&r.file, next, next.End)
		v.lend(next)
		off = next.End
	}
}

// lend marks the new pieces in s as prefetched, and takes the credit for them.
func (v *version) lend(s Span) {
	for _, p := range v.overlapping(s) {
		x, slots := p.fetch, v.slots(p, s)&^p.unread
		p.unread, p.prefetched, x.early, x.prefetches = p.unread|slots, true, true, true
		x.unpaid = slices.DeleteFunc(x.unpaid, func(other *piece) bool { return other == p })
		v.credit.bytes.Add(-v.slotsBytes(slots))
	}
}

// markRead notes a read of some of p, and reports whether it was the first.
func (v *version) markRead(p *piece, s Span) (first bool) {
	slots := p.unread & v.slots(p, s)
	if p.unread &^= slots; p.prefetched {
		v.credit.earn(v.slotsBytes(slots) * 4 / 3)
	}
	return slots != 0
}

func (v *version) slotsBytes(slots uint64) int64 {
	return int64(bits.OnesCount64(slots)) * v.slotBytes()
}
