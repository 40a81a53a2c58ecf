package node

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/catalog"
	"github.com/lakecache/lakecache/node/internal/fill"
	"github.com/lakecache/lakecache/node/internal/stats"
	"github.com/lakecache/lakecache/pagestore"
	"github.com/lakecache/lakecache/policy"
)

// A read is one call of Copy under way.
type read struct {
	File
	ctx      context.Context
	dst      lake.Sink
	pos, end int64 // [pos, end) is still to be delivered
	began    time.Time
	scope    lake.Scope
	tally    lake.Tally

	// bypass says that the read neither uses nor keeps pages.
	bypass bool
	// aside says that the bytes are for a footer's parser, and noPages that they are kept only in its entry.
	aside, noPages bool
	// within, if set, is the fill of which the read's fetches are part, so that they can't undo a purge.
	within *catalog.Fill
	// newest says that the origin has just named the version, before the version table has heard.
	newest bool
}

// Copy delivers exactly the bytes [off, off+n) to dst, or fails. The tally counts what was
// delivered either way. After [lake.ErrChanged] the next Open asks the origin, so a caller that
// named no version and has sent nothing yet can open the file again.
func (f *File) Copy(ctx context.Context, dst lake.Sink, off, n int64) (lake.Tally, error) {
	if length := f.Info().Length; off < 0 || n < 0 || off > length || n > length-off {
		return lake.Tally{}, f.node.failed("read", &f.request, fmt.Errorf("%w: %d bytes at %d of %d", lake.ErrRange, n, off, length))
	}
	if f.request.Purpose == lake.ForClient {
		f.node.stats.Expect()
	}
	r := f.begin(ctx, dst, off, n)
	return r.finish(off, r.run())
}

func (r *read) run() (err error) {
	for r.pos < r.end && err == nil {
		err = r.step()
	}
	return err
}

// step delivers the next bytes of the range, from the best place that has them.
func (r *read) step() error {
	if err := r.ctx.Err(); err != nil {
		return err
	}
	if piece, unread := r.unread(r.pos, r.end); unread && r.request.Purpose != lake.Probe && !r.aside {
		return r.takeUnread(piece)
	}
	if r.request.Purpose == lake.Probe { // a copy is of what has been checked on disk
		r.node.filler.Settle(&r.version.Object, r.pos)
	}
	if served, err := r.hit(); served || err != nil {
		return err
	}
	if r.request.Purpose.OnlyHits() {
		return lake.ErrNotCached
	}
	if r.holdsHere() || r.Info().Uncacheable {
		return r.fill(r.node.heldUntil(&r.request, r.pos, r.end))
	}
	if r.node.filler.Has(&r.version.Object, r.pos) { // for an earlier read that said CacheHere
		_, pageEnd := r.pageSpan(r.pos)
		return r.fill(min(pageEnd, r.end))
	}
	return r.readThroughOwner(min(r.end, sectionEnd(r.pos)))
}

// unread returns a piece of the page at off that was fetched for a read such as this before it came.
func (f *File) unread(off, end int64) (fill.Span, bool) {
	_, pageEnd := f.pageSpan(off)
	return f.node.filler.Unread(&f.version.Object, fill.Span{Off: off, End: min(end, pageEnd)})
}

// takeUnread delivers such a piece as the miss that it is, wherever its bytes are by now.
func (r *read) takeUnread(piece fill.Span) error {
	switch {
	case r.request.Purpose.OnlyHits():
		return lake.ErrNotCached
	case r.holdsHere():
		return r.fill(r.node.heldUntil(&r.request, r.pos, r.end))
	}
	return r.fill(min(piece.End, r.end))
}

func (f *File) begin(ctx context.Context, dst lake.Sink, off, n int64) read {
	r := read{File: *f, ctx: ctx, dst: dst, pos: off, end: off + n, began: time.Now(), scope: f.request.Scope}
	r.bypass = f.node.bypass.Load() || f.Info().Uncacheable
	if r.scope == "" {
		r.scope = f.version.Scope
	}
	if e := f.node.catalog.Find(f.version.Object); e != nil {
		if e.Expired(r.began) {
			f.node.drop(e, lake.MissExpired)
		} else {
			r.scope = e.Scope() // a version keeps the scope of its first admission
		}
	}
	return r
}

func (r *read) finish(off int64, err error) (lake.Tally, error) {
	r.tally.Reads = 1
	r.tally.Elapsed = time.Since(r.began)
	var opening *lake.Tally
	if r.opening != nil && !r.opening.reported.Swap(true) {
		opening = &r.opening.Tally
	}
	if r.request.Purpose == lake.ForClient {
		if r.tally.ClientCalls[lake.CallGet] = 1; !r.version.StaleSince.IsZero() {
			r.tally.Stale = 1
		}
		r.node.stats.Record(&stats.Read{
			Path: r.version.Path, Offset: off, Length: r.end - off, Table: r.scope.Table(),
			QueryID: r.request.QueryID, Client: r.request.Client,
			Ended: r.began.Add(r.tally.Elapsed), Tally: r.tally, Failed: err != nil, Check: opening,
		})
	}
	if opening != nil {
		r.tally.Add(*opening)
	}
	if err != nil {
		if errors.Is(err, lake.ErrDenied) {
			r.node.versions.Doubt(r.version.URI)
			r.node.refused(r.version)
		}
		err = r.node.failed("read", &r.request, err)
	}
	return r.tally, err
}

// hit serves what the disk has from pos on, in that page or in the footer, which is step 2.
func (r *read) hit() (served bool, err error) {
	if served, err = r.sendStored(r.end, lake.FromCache); served || err != nil {
		return served, err
	}
	return r.footerHit()
}

// sendStored delivers what the page at pos holds from there on, up to end. If the page turns out bad it
// is removed, and the rest of it is a miss. Only the sink's failure is an error.
func (r *read) sendStored(end int64, source lake.Source) (served bool, err error) {
	if r.bypass {
		return false, nil
	}
	var page pagestore.Page
	var ok bool
	start, pageEnd := r.pageSpan(r.pos)
	if end = min(end, pageEnd); r.isDemand() && source == lake.FromCache {
		page, ok = r.pin(fill.Span{Off: r.pos, End: end}, r.scope)
	} else {
		page, ok = r.node.store.Peek(r.pageKey(r.pos))
	}
	if !ok {
		return false, nil
	}
	defer page.Release()
	n := min(page.Held(r.pos-start), end-r.pos)
	if n == 0 {
		return false, nil
	}
	r.announce(source)
	n, err = r.copyPage(page, r.pos-start, n)
	r.advance(n, source)
	return r.served(err)
}

// pin pins a page for a hit on some of its bytes.
func (f *File) pin(s fill.Span, scope lake.Scope) (pagestore.Page, bool) {
	start, end := f.pageSpan(s.Off)
	page, ok := f.node.store.Get(f.pageKey(s.Off), s.Off-start, s.Len())
	if ok && page.Hits() > 0 && f.node.cfg.Hit != nil {
		f.node.cfg.Hit(Extent{Path: f.version.Path, Version: f.Info().Version, Scope: scope, Offset: start, Length: end - start}, page.Hits())
	}
	return page, ok
}

// copyPage gives the sink bytes of a page. A copy that another node will store trusts no earlier check.
func (r *read) copyPage(page pagestore.Page, off, n int64) (int64, error) {
	if r.request.Purpose == lake.Probe {
		return page.CopyVerified(r.dst, off, n)
	}
	return page.Copy(r.dst, off, n)
}

// served tells the store's failure, which the read can go round, from the sink's.
func (r *read) served(err error) (bool, error) {
	if errors.Is(err, pagestore.ErrDamaged) || errors.Is(err, pagestore.ErrUnavailable) {
		r.node.stats.CountError(stats.CauseDiskRead)
		return false, nil
	}
	return true, err
}

// send delivers the file's bytes at pos.
func (r *read) send(data []byte, source lake.Source) error {
	r.announce(source)
	n, err := r.dst.Write(data)
	r.advance(int64(n), source)
	return err
}

func (r *read) announce(source lake.Source) {
	if r.request.Watcher != nil {
		r.request.Watcher.Serving(source)
	}
}

// advance counts n bytes that this node has delivered itself, and shows them to the shadow cache.
func (r *read) advance(n int64, source lake.Source) {
	r.tally.Bytes[source] += n
	object := &r.version.Object
	for stop := r.pos + n; r.pos < stop; {
		start, end := r.pageSpan(r.pos)
		if r.isDemand() {
			r.node.filter.Observe(policy.Access{
				Scope: r.scope, File: binary.LittleEndian.Uint64(object.File[:]), Version: binary.LittleEndian.Uint64(object.Version[:]),
				Page: start / r.node.cfg.PageBytes, PageBytes: end - start, ReadBytes: min(end, stop) - r.pos, Now: r.began,
				Offset: r.pos - start, ChunkBytes: r.node.ChunkBytes(),
			})
		}
		r.pos = min(end, stop)
	}
}

// isDemand reports whether a client wants these bytes, here or at another node.
func (r *read) isDemand() bool {
	return r.request.Purpose != lake.Probe && r.request.Purpose != lake.Upkeep && !r.aside
}

// pageSpan returns the bounds of the page that holds the byte at off.
func (f *File) pageSpan(off int64) (start, end int64) {
	start = off &^ (f.node.cfg.PageBytes - 1)
	return start, min(start+f.node.cfg.PageBytes, f.Info().Length)
}

func (f *File) pageKey(off int64) pagestore.Key {
	return pagestore.Key{Object: f.version.Object, Index: off / f.node.cfg.PageBytes}
}

// Held returns how many of the bytes [off, off+n) would be hits in pages now, up to the first that wouldn't.
func (f *File) Held(off, n int64) int64 {
	at, end := off, off+min(n, f.Info().Length-off)
	for at < end && !f.node.bypass.Load() {
		held := f.heldInPage(at)
		if _, unread := f.unread(at, end); unread || held.Len() == 0 || held.Off > at {
			break
		}
		at = held.End
	}
	return max(min(at, end)-off, 0)
}

// heldInPage returns the first run of bytes on disk from off on, within off's page.
func (f *File) heldInPage(off int64) fill.Span {
	start, _ := f.pageSpan(off)
	from, to := f.node.store.Held(f.pageKey(off), off-start)
	return fill.Span{Off: start + from, End: start + to}
}

// has reports whether the byte at off is here, or on its way.
func (f *File) has(off int64) bool {
	if f.node.filler.Has(&f.version.Object, off) || f.Held(off, 1) > 0 {
		return true
	}
	kept, ok := (&read{File: *f}).openFooter(false)
	if ok {
		defer kept.page.Release()
		_, _, ok = kept.Find(off)
	}
	return ok
}

// missingUntil returns where the next whole page after pos begins, at most at end.
func (r *read) missingUntil(end int64) int64 {
	_, off := r.pageSpan(r.pos)
	for off < end && (r.bypass || !r.node.store.Has(r.pageKey(off))) {
		off += r.node.cfg.PageBytes
	}
	return min(off, end)
}
