package node

import (
	"context"
	"errors"
	"fmt"

	"github.com/lakecache/lakecache/digest"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/fill"
	"github.com/lakecache/lakecache/node/internal/footer"
	"github.com/lakecache/lakecache/node/internal/stats"
	"github.com/lakecache/lakecache/pagestore"
)

const longDigestBytes = 1 << 20

// A Footer is what a Parquet or ORC file says of itself.
type Footer struct {
	Digest digest.Digest
	// Kept are the parts of the file that this node holds with the digest, and answers reads from.
	// There are none if it doesn't hold the footer.
	Kept []digest.Range
	// FetchedBytes were read from the origin on the call's behalf.
	FetchedBytes int64
}

// Footer returns the file's footer. The node that holds the file's last section keeps it, whatever
// the policy says of the table. Any other kind of file, and a footer that is truncated, encrypted,
// inconsistent or over the limit, give [lake.ErrUnsupported]; the file's bytes can be read all the same.
func (f *File) Footer(ctx context.Context) (Footer, error) {
	result, release, err := f.HoldFooter(ctx, 1)
	if err == nil {
		release()
	}
	return result, err
}

// HoldFooter is [File.Footer] for a caller that will take so many times the digest's size in memory,
// until it calls release. Calls queue once they would take more than 256 MiB together.
func (f *File) HoldFooter(ctx context.Context, times int64) (result Footer, release func(), err error) {
	r := f.begin(ctx, nil, 0, 0)
	result, release, err = r.footer(times)
	result.FetchedBytes = r.tally.FetchedBytes
	if err != nil {
		err = fmt.Errorf("footer of %q: %w", string(f.version.Path), err)
	}
	return result, release, err
}

func (r *read) footer(times int64) (Footer, func(), error) {
	for reread := false; ; {
		if result, release, err := r.readKeptFooter(times); release != nil || err != nil {
			return result, release, err
		}
		if err := r.node.footers.Verdict(r.version.Object); errors.Is(err, lake.ErrUnsupported) {
			return Footer{}, nil, err
		}
		job := r.newFooterLoad()
		load, err := r.loadFooter(job)
		gaveUp := errors.Is(err, fill.ErrUnmarked) || errors.Is(err, fill.ErrNotKept)
		if gaveUp || err == nil && !job.lean && r.needsWhole(load.Footer.Pieces[0].Offset) {
			continue // it joined an adoption or a load behind a read, which didn't go far enough
		} else if err != nil {
			return Footer{}, nil, err
		}
		// A long digest mustn't wait in memory for its turn, if it can wait on disk.
		if load.Stored && len(load.Footer.Digest.Bytes()) > longDigestBytes && !reread {
			reread = true
			continue
		}
		result := Footer{Digest: load.Footer.Digest}
		if load.Stored {
			for _, p := range load.Footer.Pieces {
				result.Kept = append(result.Kept, digest.Range{Offset: p.Offset, Length: int64(len(p.Data))})
			}
		}
		release, err := r.node.footers.Reserve(r.ctx, times*int64(len(result.Digest.Bytes())))
		return result, release, err
	}
}

// needsWhole reports whether a footer whose first piece is at that offset is lean, and the read is to
// warm it. A whole one starts with the file's magic.
func (r *read) needsWhole(firstOffset int64) bool { return r.request.CacheHere && firstOffset > 0 }

// readKeptFooter returns a nil release if the store has no footer that will do.
func (r *read) readKeptFooter(times int64) (result Footer, release func(), err error) {
	kept, ok := r.openFooter(true)
	if !ok {
		return result, nil, nil
	}
	defer kept.page.Release()
	if len(kept.Kept) > 0 && r.needsWhole(kept.Kept[0].Offset) {
		return result, nil, nil
	}
	if release, err = r.node.footers.Reserve(r.ctx, times*kept.Digest.Length); err != nil {
		return result, nil, err
	}
	buf := make([]byte, kept.Digest.Length)
	if kept.readAt(buf, kept.Digest.Offset) == nil {
		if d, err := digest.Open(buf); err == nil {
			return Footer{Digest: d, Kept: kept.Kept}, release, nil
		}
	}
	release()
	r.node.stats.CountError(stats.CauseDiskRead)
	return result, nil, nil
}

// A keptFooter is a footer's entry in the store, pinned.
type keptFooter struct {
	footer.Layout
	page pagestore.Page
}

func (f *File) footerKey() pagestore.Key {
	return pagestore.Key{Object: f.version.Object, Kind: pagestore.KindFooter}
}

// openFooter pins the version's footer, if it is here. The caller must release its page.
func (r *read) openFooter(countHit bool) (kept keptFooter, ok bool) {
	switch {
	case r.bypass:
		return kept, false
	case countHit:
		kept.page, ok = r.node.store.Get(r.footerKey(), 0, 1)
	default:
		kept.page, ok = r.node.store.Peek(r.footerKey())
	}
	if !ok {
		return kept, false
	}
	var err error
	if kept.Layout, err = footer.ReadLayout(kept.page.Len(), kept.readAt); err != nil {
		kept.page.Release()
		r.node.store.Remove(r.footerKey())
		r.node.stats.CountError(stats.CauseDiskRead)
	}
	return kept, err == nil
}

// readAt fills p from the entry.
func (k keptFooter) readAt(p []byte, at int64) error {
	_, err := k.page.Copy(&sliceSink{free: p}, at, int64(len(p)))
	return err
}

// footerHit serves the rest of the read from the kept footer, if that holds all of it. A read that
// wants more needs the pages anyway, and so does one whose purpose is to load them.
func (r *read) footerHit() (served bool, err error) {
	if r.request.Purpose == lake.Upkeep {
		return false, nil
	}
	kept, ok := r.openFooter(r.isDemand() && r.seeksFooter())
	if !ok {
		return false, nil
	}
	defer kept.page.Release()
	piece, at, ok := kept.Find(r.pos)
	if !ok || piece.End() < r.end {
		return false, nil
	}
	r.announce(lake.FromCache)
	n, err := r.copyPage(kept.page, at+r.pos-piece.Offset, r.end-r.pos)
	// These bytes need no page, so the shadow cache doesn't see them.
	r.tally.Bytes[lake.FromCache] += n
	r.pos += n
	return r.served(err)
}
