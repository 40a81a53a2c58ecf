package node

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/catalog"
	"github.com/lakecache/lakecache/node/internal/fill"
	"github.com/lakecache/lakecache/node/internal/footer"
	"github.com/lakecache/lakecache/pagestore"
)

// ErrDeclined means that the node has no use for pages that it was asked to adopt: the file has
// changed or can't be read here, the policy excludes it, or the other node no longer holds them.
var ErrDeclined = errors.New("declined")

// Adopt copies what the node lacks of an extent from the cache of the node with that ID, and returns
// how many bytes it copied, with any that it then failed to store. It may ask the origin for the
// file's version, but never for its bytes.
func (n *Node) Adopt(ctx context.Context, from string, x Extent) (copiedBytes int64, err error) {
	copiedBytes, err = n.adopt(ctx, from, x)
	for _, kind := range [...]error{lake.ErrChanged, lake.ErrNotCached, lake.ErrDenied, lake.ErrUnsupported, pagestore.ErrNoRoom} {
		if errors.Is(err, kind) {
			return copiedBytes, fmt.Errorf("%w: %w", ErrDeclined, err)
		}
	}
	return copiedBytes, err
}

func (n *Node) adopt(ctx context.Context, from string, x Extent) (int64, error) {
	if n.cfg.Peers == nil || x.Offset < 0 || x.Offset >= x.Version.Length || x.Length <= 0 {
		return 0, fmt.Errorf("%w: nothing to adopt", lake.ErrInvalid)
	}
	n.learnCheck(ctx, x.Path)
	f, err := n.Open(ctx, lake.Request{Path: x.Path, Want: x.Version.Want(), Scope: x.Scope, Purpose: lake.Upkeep})
	if err != nil {
		return 0, err
	}
	n.filler.SettleVersion(&f.version.Object)
	r := f.begin(ctx, nil, x.Offset, min(x.Length, x.Version.Length-x.Offset))
	switch verdict := r.admitIf(x.Footer || r.isWanted()); {
	case !verdict.keep && verdict.reason == lake.MissDiskUnavailable:
		return 0, errors.New("the cache is out of service, or bypassed until the node has synced")
	case !verdict.keep:
		return 0, fmt.Errorf("%w: %v", ErrDeclined, verdict.reason)
	}
	// The fill begins before any byte is asked for, so that a purge meanwhile drops it. It is backdated,
	// so that the copy expires with the original.
	to, ok := r.beginFill(r.scope, max(x.Age, 0))
	if !ok {
		return 0, lake.ErrChanged
	}
	defer to.Finish()
	if x.Footer {
		return r.adoptFooter(from, to)
	}
	return r.adoptChunks(from, to)
}

// adoptChunks copies the chunks of the read's range that aren't here.
func (r *read) adoptChunks(from string, to catalog.Fill) (copiedBytes int64, err error) {
	wanted := r.node.filler.Round(fill.Span{Off: r.pos, End: r.end}, r.Info().Length)
	var lost error // the other node has lost a page, which is no reason to leave those after it
	for off := wanted.Off; ; {
		gap := r.firstGap(fill.Span{Off: off, End: wanted.End})
		if gap.Len() == 0 {
			return copiedBytes, lost
		}
		n, err := r.adoptSpan(from, to, gap)
		copiedBytes += n
		if off = gap.End; errors.Is(err, lake.ErrNotCached) {
			_, off = r.pageSpan(gap.Off + n)
			lost = err
		} else if err != nil {
			return copiedBytes, err
		}
	}
}

// firstGap returns the first run of bytes in s that aren't on disk.
func (f *File) firstGap(s fill.Span) fill.Span {
	for ; s.Off < s.End; s.Off = f.heldInPage(s.Off).End {
		if held := f.heldInPage(s.Off); held.Len() == 0 || held.Off > s.Off {
			break
		}
	}
	for off := s.Off; off < s.End; _, off = f.pageSpan(off) {
		if held := f.heldInPage(off); held.Len() > 0 {
			s.End = min(s.End, held.Off)
		}
	}
	return fill.Span{Off: s.Off, End: max(s.Off, s.End)}
}

// adoptSpan stores a span page by page as it arrives, and whatever arrived before a failure.
func (r *read) adoptSpan(from string, to catalog.Fill, s fill.Span) (copiedBytes int64, err error) {
	file, page := r.File, make([]byte, 0, min(s.Len(), r.node.cfg.PageBytes))
	flush := func() error {
		off, data := s.Off+copiedBytes, page
		copiedBytes, page = copiedBytes+int64(len(page)), page[:0]
		return file.putChunks(to, off, data)
	}
	err = file.probe(r.ctx, from, s, func(p []byte) (written int, err error) {
		for written < len(p) && err == nil {
			_, pageEnd := file.pageSpan(s.Off + copiedBytes)
			room := int(pageEnd-s.Off-copiedBytes) - len(page)
			n := min(room, len(p)-written)
			if page, written = append(page, p[written:written+n]...), written+n; n == room {
				err = flush()
			}
		}
		return written, err
	})
	if len(page) > 0 {
		err = errors.Join(err, flush())
	}
	return copiedBytes, err
}

// adoptFooter reads the parts that the other node's footer has. It may be lean, or from a release that
// keeps a shorter tail.
func (r *read) adoptFooter(from string, to catalog.Fill) (copiedBytes int64, err error) {
	if r.node.store.Has(r.footerKey()) {
		return 0, nil
	}
	length := r.Info().Length
	for _, try := range [...]struct {
		lean      bool
		tailBytes int64
	}{{false, footer.TailBytes(length)}, {true, footer.TailBytes(length)}, {true, min(footer.MagicBytes, length)}} {
		job, parts := r.newFooterLoad(), footerCopy{File: r.File, from: from}
		if to.Dropped() { // the job's own fill came too late for that purge
			job.Finish()
			return copiedBytes, lake.ErrChanged
		}
		job.lean, job.tailOff, job.readAt = try.lean, length-try.tailBytes, parts.readAt
		_, err = r.loadFooter(job)
		if failure := parts.failure.Load(); failure != nil {
			err = *failure
		}
		if copiedBytes += parts.bytes.Load(); !errors.Is(err, lake.ErrNotCached) {
			break
		}
	}
	return copiedBytes, err
}

// A footerCopy reads the parts of a footer from another node's cache. It keeps that node's failure from the
// load, whose error is the answer to every call that joins it, and may stand as a verdict on the file.
type footerCopy struct {
	File
	from    string
	bytes   atomic.Int64
	failure atomic.Pointer[error] // the first
}

func (c *footerCopy) readAt(ctx context.Context, p []byte, off int64) error {
	err := c.probe(ctx, c.from, fill.Span{Off: off, End: off + int64(len(p))}, func(data []byte) (int, error) {
		n := copy(p, data)
		p = p[n:]
		c.bytes.Add(int64(n))
		return n, nil
	})
	if err != nil {
		c.failure.CompareAndSwap(nil, &err)
		return fill.ErrNotKept
	}
	return nil
}
