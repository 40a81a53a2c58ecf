package fill

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/lakecache/lakecache/lake"
)

const (
	// requestBytes is the most that one request asks of a source that doesn't stream, and how far a
	// stream runs ahead of its reader.
	requestBytes = 8 << 20
	// maxWindowBytes is how far the requests to such a source come to run ahead of a long read.
	maxWindowBytes = 32 << 20

	// A reader waits up to gatherTime for sendBytes to arrive, so as not to send each packet apart.
	sendBytes  = 256 << 10
	gatherTime = 2 * time.Millisecond

	maxHits = 8
)

var scratchBuffers = sync.Pool{New: func() any { return new([sendBytes]byte) }}

// A Read says what a [Reader] is for.
type Read struct {
	Span
	// PrefetchTo is the offset up to which bytes after the span may be fetched, if the reads so far
	// suggest that they will be wanted.
	PrefetchTo int64
	// Durable says to wait until each part is on disk.
	Durable bool
	// Aside says that the read is the node's own. It leaves bytes unread, and counts no hits.
	Aside bool
}

// A Part is the next bytes of a read.
type Part struct {
	// Data lives until the reader's next call. If it is nil, the bytes up to End are on disk.
	Data []byte
	End  int64
	// Fetched says that the read has had to wait for these bytes, or is the first to come to them.
	// FromPeer then says whether another node's cache had them.
	Fetched, FromPeer bool
	// Optional says that they came by a fetch whose bytes the store may decline.
	Optional bool
}

// A Cost is what a read took from the origin. Of readers that share a fetch, only one counts it.
type Cost struct{ Bytes, Requests int64 }

// A Reader is one read under way. It belongs to one goroutine, and must be closed.
type Reader struct {
	v    *version
	file File
	read Read

	pos     int64
	claimed int64 // the bytes from pos up to here are in claims, or on disk
	window  int64 // how far claimed may be ahead of pos
	claims  []claim
	pinned  *piece
	stream  *Fetch   // the last one that it has had a piece of
	paying  []*piece // those whose cost it counts
	scratch *[sendBytes]byte
	retried bool
}

type claim struct {
	*piece
	fetched bool
}

// Open returns a reader, which fetches nothing until it is asked for a part.
func (f *Filler) Open(file File, read Read) *Reader {
	return &Reader{v: f.use(file.Object), file: file, read: read, pos: read.Off, claimed: read.Off, window: f.window(requestBytes)}
}

// window returns n in whole chunks, up to an eighth of the memory.
func (f *Filler) window(n int64) int64 {
	return max(min(n, f.cfg.MemoryBytes/8)&^(f.cfg.ChunkBytes-1), f.cfg.ChunkBytes)
}

// Next returns the bytes from pos on, which is at or before the end of the last part. The watcher may be nil.
func (r *Reader) Next(ctx context.Context, pos int64, watcher lake.Watcher) (Part, error) {
	r.v.mu.Lock()
	defer r.v.mu.Unlock()
	for {
		r.advance(pos)
		r.claim()
		if len(r.claims) == 0 {
			return Part{End: r.claimed}, nil
		}
		c := r.claims[0]
		if c.Off > pos {
			return Part{End: c.Off}, nil
		}
		r.pinned = c.piece
		c.pins++
		if err := r.await(ctx, c.piece, watcher); err != nil {
			return Part{}, err
		}
		switch {
		case c.err == nil || c.arrived > pos && c.buffer != nil:
			return r.part(c), nil
		case r.retried || !c.fetch.prefetches || errors.Is(c.err, lake.ErrChanged):
			return Part{}, c.err
		}
		// The fault may lie in bytes that this read doesn't want.
		r.retried = true
		r.restart()
	}
}

// advance lets go of what lies before pos.
func (r *Reader) advance(pos int64) {
	if p := r.pinned; p != nil {
		r.pinned = nil
		p.pins--
		r.v.tidy(p)
	}
	r.pos, r.claimed = pos, max(r.claimed, pos) // a piece may reach beyond what was claimed
	for ; len(r.claims) > 0 && r.claims[0].End <= pos; r.claims = r.claims[1:] {
		r.unclaim(r.claims[0].piece)
	}
}

func (r *Reader) unclaim(p *piece) {
	p.claims--
	p.fetch.unclaim()
	r.v.tidy(p)
}

// restart gives up every claim, to fetch the rest afresh and exactly.
func (r *Reader) restart() {
	r.advance(r.pos)
	for _, c := range r.claims {
		r.unclaim(c.piece)
	}
	r.claims, r.claimed, r.read.PrefetchTo = nil, r.pos, 0
}

// claim sees to it that the next window of the read is on disk or on its way.
func (r *Reader) claim() {
	due, v := r.due(), r.v
	if due.Len() <= 0 {
		return
	}
	var last *Fetch
	gaps := v.missing(r.file.Store, v.toFetch(&r.file, due))
	for i, gap := range gaps {
		if gap = v.extend(&r.file, gap); gap.Len() == 0 {
			continue
		}
		end := gap.End
		if r.file.Streams && i == len(gaps)-1 && due.End < r.read.End {
			end = v.missingUntil(r.file.Store, gap, v.toFetch(&r.file, r.read.Span).End, v.cfg.PageBytes)
		}
		last = v.start(&r.file, gap, end)
	}
	for _, p := range v.overlapping(due) {
		if len(r.claims) == 0 || r.claims[len(r.claims)-1].piece != p {
			r.join(p)
		}
	}
	if r.claimed = due.End; due.End == r.read.End {
		r.prefetch(last)
	}
}

// due returns the bytes to claim now. The window moves in steps, so that it makes no small requests.
func (r *Reader) due() Span {
	step := min(r.window, requestBytes)
	if slices.Contains(r.v.streams, r.stream) {
		step = min(step, r.v.cfg.PageBytes)
	}
	limit := r.pos&^(r.v.cfg.ChunkBytes-1) + r.window
	end := min(r.claimed&^(r.v.cfg.ChunkBytes-1)+step, r.read.End)
	if aligned := end &^ (r.v.cfg.PageBytes - 1); end < r.read.End && aligned > r.claimed {
		end = aligned // so that pages are written whole
	}
	// A slow reader's last step is claimed in time for it to arrive.
	if end > limit && r.claimed-r.pos > r.window/2 {
		return Span{}
	}
	if r.file.Keep {
		return Span{r.claimed, end}
	}
	return r.v.unkeptStep(Span{r.claimed, end}, r.claimed == r.pos)
}

// unkeptStep returns the start of s that has memory in which to wait for a client. Bytes that go to no
// disk would otherwise be dropped and fetched again. A client that is waiting gets at least one part.
func (f *Filler) unkeptStep(s Span, waiting bool) Span {
	end := s.Off
	for left := f.memory.spareBytes.Load(); end < s.End; {
		next := Span{end, min(f.pageEnd(end), s.End)}
		if left -= next.bufferBytes(); left < 0 {
			break
		}
		end = next.End
	}
	if waiting && end == s.Off {
		end = min(s.End, f.pageEnd(s.Off), s.Off+sendBytes)
	}
	return Span{s.Off, end}
}

func (f *Filler) toFetch(file *File, s Span) Span {
	if file.Keep {
		return f.Round(s, file.Length)
	}
	return s
}

func (r *Reader) join(p *piece) {
	x, wanted := p.fetch, Span{max(p.Off, r.pos), min(p.End, r.read.End)}
	c := claim{piece: p, fetched: p.arrived < wanted.End}
	if p.claims++; !x.file.Keep {
		r.v.memory.takeSpare(p)
	}
	if x.claims++; x.next < x.end {
		x.driver, r.stream = r, x
	}
	if !r.read.Aside {
		c.fetched = r.v.markRead(p, wanted) || c.fetched
		if !c.fetched && x.writer != nil && len(p.hits) < maxHits {
			p.hits = append(p.hits, wanted)
		}
	}
	r.claims = append(r.claims, c)
	if r.read.Aside && x.early {
		return
	}
	if p.prefetched && !p.paid {
		p.paid, r.paying = true, append(r.paying, p)
	}
	r.paying, x.unpaid = append(r.paying, x.unpaid...), nil
}

// await waits for p's bytes at pos, or its failure.
func (r *Reader) await(ctx context.Context, p *piece, watcher lake.Watcher) error {
	if r.read.Durable {
		return r.v.awaitUnlocked(ctx, p.written, watcher, lake.Never)
	}
	if err := r.v.awaitArrival(ctx, p, r.pos+1, watcher); err != nil {
		return err
	}
	switch enough := min(p.End, r.read.End, r.pos+sendBytes); {
	case p.arrived >= enough || p.err != nil:
		return nil
	case !p.fetch.file.Keep && !r.v.memory.takeSpare(p): // what arrived after this part would be dropped
		return r.v.awaitArrival(ctx, p, enough, watcher)
	default:
		return r.v.awaitUnlocked(ctx, p.watch(enough), nil, gatherTime)
	}
}

// part returns what has arrived of the pinned piece.
func (r *Reader) part(c claim) Part {
	part := Part{End: min(c.arrived, r.read.End), Fetched: c.fetched, FromPeer: r.pos < c.fetch.peerEnd}
	part.Optional = !c.fetch.file.Always
	if part.FromPeer {
		part.End = min(part.End, c.fetch.peerEnd)
	}
	switch {
	case c.buffer == nil:
	case r.v.memory.takeSpare(c.piece):
		part.Data = c.bytes(Span{r.pos, part.End})
	default: // the client may stall, and must not keep the piece's memory if it does
		if r.scratch == nil {
			r.scratch = scratchBuffers.Get().(*[sendBytes]byte)
		}
		part.Data = r.scratch[:copy(r.scratch[:], c.bytes(Span{r.pos, part.End}))]
		part.End = r.pos + int64(len(part.Data))
		r.advance(r.pos)
	}
	if !r.file.Streams && r.window >= requestBytes {
		r.window = r.v.window(min(requestBytes+2*(part.End-r.read.Off), maxWindowBytes))
	}
	return part
}

// Lost says that the last part, from pos on, was not on disk after all. The reader fetches it again.
func (r *Reader) Lost(pos int64) {
	r.v.mu.Lock()
	defer r.v.mu.Unlock()
	r.advance(pos)
	if len(r.claims) > 0 && r.claims[0].Off <= pos {
		// Neither memory nor the disk had room for it, so fetch no more at a time than one part takes.
		r.v.unlist(r.claims[0].piece)
		r.window = r.v.window(sendBytes)
	}
	r.restart()
	r.file.Store = doubted{r.file.Store, r.v.pageEnd(pos)}
}

// A doubted store is taken to hold nothing before an offset.
type doubted struct {
	Store
	before int64
}

func (d doubted) Held(off int64) Span {
	if off < d.before {
		return Span{}
	}
	return d.Store.Held(off)
}

// Close ends the read, and returns what it cost. Fetches that have begun go on if they are kept.
func (r *Reader) Close() (cost Cost) {
	defer r.v.leave()
	if r.scratch != nil {
		scratchBuffers.Put(r.scratch)
	}
	r.v.mu.Lock()
	defer r.v.mu.Unlock()
	r.restart()
	if r.stream != nil && r.stream.driver == r && !r.stream.prefetches {
		r.stream.close()
	}
	for _, p := range r.paying {
		if x := p.fetch; p.arrived > max(p.Off, x.peerEnd) {
			cost.Bytes += p.End - max(p.Off, x.peerEnd)
			if p.Off <= max(x.start, x.peerEnd) {
				cost.Requests++
			}
		}
	}
	return cost
}
