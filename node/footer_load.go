package node

import (
	"context"
	"sync"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/await"
	"github.com/lakecache/lakecache/node/internal/catalog"
	"github.com/lakecache/lakecache/node/internal/fill"
	"github.com/lakecache/lakecache/node/internal/footer"
)

// A footerLoad reads a footer as any read would, and keeps the entry if it should. It is a
// [fill.FooterJob], and outlives the read that began it.
type footerLoad struct {
	File
	scope   lake.Scope
	tailOff int64 // where the first read starts
	// lean leaves out the parts that only some engines read, if they would cost a request.
	lean bool
	// behind is set if a client's read of the tail began the load. The bytes then go to pages as that
	// read's do, and readers find them in memory until the entry is stored.
	behind *fill.Hold
	// readAt reads a range of the file. It is read, unless the footer is being adopted.
	readAt func(ctx context.Context, p []byte, off int64) error

	entry    catalog.Fill
	admitted bool

	mu    sync.Mutex // leaf lock
	tally lake.Tally
}

// newFooterLoad prepares a load, which must be started or finished.
func (r *read) newFooterLoad() *footerLoad {
	length := r.Info().Length
	here := r.node.mustHoldHere(&r.request) || r.node.owner(r.version.Path, r.lastSection()) == r.node.cfg.ID
	l := &footerLoad{File: r.File, scope: r.scope, lean: !here, tailOff: length - tailBytes(length, 0)}
	l.request = lake.Request{Path: r.version.Path, Scope: r.request.Scope, CacheHere: here}
	l.readAt = l.read
	if here && r.mayKeepFooter() {
		l.tailOff = length - tailBytes(length, r.node.habits.of(r.scope).footerBytes)
		l.entry, l.admitted = l.beginFill(r.scope, 0)
	}
	return l
}

// mayKeepFooter reports whether the version's footer can be kept, which doesn't depend on the policy.
func (r *read) mayKeepFooter() bool {
	return r.admitIf(true).keep
}

// lacksFooter reports whether the version may have a footer that is neither kept nor on its way.
func (r *read) lacksFooter() bool {
	return !r.node.footers.Knows(r.version.Object) && !r.node.store.Has(r.footerKey()) && r.mayKeepFooter()
}

// keepFooterBehind widens the reader's request, and has the footer parsed and kept in the background,
// unless too many are.
func (r *read) keepFooterBehind(tailOff int64, reader *fill.Reader, around fill.Span) {
	l := r.newFooterLoad() // before any byte is asked for, so that a purge meanwhile drops the footer
	l.behind = reader.Widen(around)
	l.tailOff, l.lean = max(tailOff, l.behind.Off), true
	r.node.footers.TryStart(r.version.Object, r.mount.Name, l)
}

// loadFooter starts or joins a load, and waits until its footer is on disk, or won't be.
func (r *read) loadFooter(l *footerLoad) (*fill.FooterLoad, error) {
	load, err := r.node.footers.Start(r.ctx, r.request.Watcher, r.version.Object, r.mount.Name, l)
	if err == nil {
		err = await.Done(r.ctx, load.Done, r.request.Watcher)
	}
	if err != nil {
		return nil, err
	}
	r.tally.Add(l.tally)
	return load, load.Err
}

// Read implements [fill.FooterJob].
func (l *footerLoad) Read(ctx context.Context, large func(context.Context) error) (*footer.Footer, error) {
	length := l.Info().Length
	if l.behind != nil {
		if err := l.behind.Wait(ctx); err != nil {
			return nil, err
		}
	}
	tail := make([]byte, length-l.tailOff)
	if err := l.readAt(ctx, tail, l.tailOff); err != nil {
		return nil, err
	}
	if l.behind != nil && !footer.Recognize(tail) {
		return nil, fill.ErrUnmarked
	}
	parsed, err := footer.Read(ctx, footer.File{Length: length, ReadAt: l.readAt, End: tail, Lean: l.lean, Large: large})
	if err == nil && parsed.TailOffset() < l.tailOff {
		l.node.habits.sawFooter(l.scope, length-parsed.TailOffset())
	}
	return parsed, err
}

func (l *footerLoad) read(ctx context.Context, p []byte, off int64) error {
	if l.behind != nil && (!l.admitted || l.entry.Dropped()) {
		return fill.ErrNotKept
	}
	r := l.begin(ctx, &sliceSink{free: p}, off, int64(len(p)))
	r.aside, r.noPages = true, l.behind == nil || lake.Section(off) != l.lastSection()
	if l.admitted {
		r.within = &l.entry
	}
	err := r.run()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tally.Add(r.tally)
	return err
}

// Settled implements [fill.FooterJob].
func (l *footerLoad) Settled() bool { return !time.Now().Before(l.Info().SettlesAt) }

// Keep implements [fill.FooterJob].
func (l *footerLoad) Keep(entry []byte) error {
	if !l.admitted {
		return fill.ErrNotKept
	}
	if !l.lean {
		l.node.store.Remove(l.footerKey()) // a lean one
	}
	key := l.footerKey()
	if l.request.Purpose == lake.Upkeep { // so that it is spared until its reader comes
		return l.entry.PutRange(key.Kind, key.Index, int64(len(entry)), 0, entry)
	}
	return l.entry.Put(key.Kind, key.Index, entry)
}

// Finish implements [fill.FooterJob].
func (l *footerLoad) Finish() {
	if l.behind != nil {
		l.behind.Release()
	}
	if l.admitted {
		l.entry.Finish()
	}
}
