package node

import (
	"context"
	"errors"
	"path"
	"strings"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/await"
	"github.com/lakecache/lakecache/node/internal/listings"
	"github.com/lakecache/lakecache/node/internal/names"
	"github.com/lakecache/lakecache/node/internal/stats"
	"github.com/lakecache/lakecache/node/internal/traffic"
	"github.com/lakecache/lakecache/node/internal/versions"
	"github.com/lakecache/lakecache/origin"
)

// keptListingBytes holds about 130,000 entries.
const keptListingBytes = 64 << 20

// A laggingOrigin's listings may show a file as it was before a writer that still has it open. So they
// can end the trust in a version, but not renew it.
type laggingOrigin interface {
	// ListingsLag only marks the type.
	ListingsLag()
}

// A Listing is the origin's answer, or a recent one if the mount has list_for. The caller must not
// change its entries.
type Listing struct {
	origin.Listing
	// Stale says that it is older than list_for, and is served because the origin is failing.
	Stale bool
	// Age is how long ago a kept listing was made.
	Age time.Duration
}

// List returns one page of the keys in r.Path's mount. Of r it also uses Fresh, QueryID and Client.
// A listing that reaches the origin counts as a version check of the files in it, unless the origin's listings lag.
func (n *Node) List(ctx context.Context, r lake.Request, q origin.Query) (Listing, error) {
	q.Prefix, q.Delimiter, q.After = strings.Clone(q.Prefix), strings.Clone(q.Delimiter), strings.Clone(q.After)
	folder, _ := path.Split(q.Prefix)
	return n.list(ctx, &r, folder, q)
}

// ReadDir is List for all that is directly in the folder r.Path, as [origin.Origin.ReadDir] gives it.
func (n *Node) ReadDir(ctx context.Context, r lake.Request) (Listing, error) {
	return n.list(ctx, &r, strings.TrimPrefix(r.Path.Key()+"/", "/"), origin.Query{})
}

// A lister answers one question.
type lister struct {
	node   *Node
	mount  *mount
	folder string // a key that is empty or ends in a slash
	key    listings.Key
	keeps  bool
	sent   traffic.Meter
}

func (n *Node) list(ctx context.Context, r *lake.Request, folder string, q origin.Query) (Listing, error) {
	m, err := n.mount(r.Path.Mount())
	if err != nil {
		return Listing{}, err
	}
	l := &lister{
		node: n, mount: m, folder: folder,
		key:   listings.Key{Folder: strings.TrimSuffix(m.FileURI(folder), "/"), Mount: m.Name, Era: m.era, Query: q},
		keeps: m.listFor > 0 && !m.PublicOnly && !m.AuthorizeAtOrigin && names.PlainFolder(m.URI, folder),
	}
	var tally lake.Tally
	var listing Listing
	if kept := l.kept(min(m.listFor, n.versions.LimitOn(l.key.Folder, time.Now()))); kept != nil && !r.Fresh {
		listing = Listing{Listing: kept.Listing, Age: kept.Began.Age()}
	} else {
		began := time.Now()
		if r.Fresh || l.fallback() == nil {
			listing.Listing, err = l.ask(ctx)
		} else {
			listing, err = l.askOrFallBack(ctx)
		}
		tally.OriginTime, tally.OriginCalls = time.Since(began), l.sent.Calls()
	}
	if tally.Elapsed, tally.ClientCalls[lake.CallList] = tally.OriginTime, 1; listing.Stale {
		tally.Stale = 1
	}
	n.recordCall(m, r, &stats.Read{Path: lake.Path(m.Name + "/" + folder), Tally: tally, Failed: len(listing.Entries) == 0, Errored: isFailure(err)})
	if isFailure(err) && r.Purpose == lake.ForClient {
		n.stats.CountFailure(m.Name, err)
	}
	return listing, err
}

func (l *lister) kept(maxAge time.Duration) *listings.Kept {
	if !l.keeps {
		return nil
	}
	return l.node.listings.Get(l.key, maxAge)
}

// fallback returns the listing that could be served stale, or nil.
func (l *lister) fallback() *listings.Kept {
	if l.node.versions.LimitOn(l.key.Folder, time.Now()) == 0 {
		return nil
	}
	return l.kept(l.mount.staleIfError)
}

// askOrFallBack asks the origin, but gives the kept listing if that fails or takes too long.
func (l *lister) askOrFallBack(ctx context.Context) (Listing, error) {
	var fresh origin.Listing
	var err error
	done, pace := make(chan struct{}), &l.mount.traffic.listPace
	asking, cancel := context.WithCancel(context.Background())
	l.node.background(func(life context.Context) {
		defer close(done)
		defer context.AfterFunc(life, cancel)()
		fresh, err = l.ask(asking)
	})
	if await.Within(ctx, done, nil, pace.Patience(false)) == nil && !await.Closed(done) {
		if kept := l.fallback(); kept != nil {
			pace.Failed()
			time.AfterFunc(versions.LingerFor, cancel)
			return Listing{Listing: kept.Listing, Stale: true, Age: kept.Began.Age()}, nil
		}
	}
	defer cancel()
	if err := await.Done(ctx, done, nil); err != nil {
		return Listing{}, err
	}
	if kept := l.fallback(); kept != nil && errors.Is(err, lake.ErrOrigin) {
		return Listing{Listing: kept.Listing, Stale: true, Age: kept.Began.Age()}, nil
	}
	return Listing{Listing: fresh}, err
}

// ask gets the listing from the origin, and learns from it.
func (l *lister) ask(ctx context.Context) (origin.Listing, error) {
	n, m := l.node, l.mount
	leave, err := m.traffic.lists.Enter(ctx, l.folder)
	if err != nil {
		return origin.Listing{}, err
	}
	defer leave()
	var kept *listings.Kept
	if l.keeps {
		end := n.listings.Begin(l.key)
		defer func() { end(kept) }()
	}

	began := n.versions.Now()
	listing, err := l.send(ctx)
	m.traffic.listPace.Ended(began.Age(), err)
	if err != nil {
		if errors.Is(err, lake.ErrNotFound) || errors.Is(err, lake.ErrDenied) || errors.Is(err, lake.ErrInvalid) {
			kept = &listings.Kept{Began: began}
		}
		return origin.Listing{}, err
	}
	l.check(listing, began)
	if kept = (&listings.Kept{Began: began}); l.keeps && names.PlainListing(m.URI, listing.Entries) {
		kept.Listing = listing
	}
	return listing, nil
}

func (l *lister) send(ctx context.Context) (listing origin.Listing, err error) {
	ctx = l.node.billed(ctx, l.node.scopeOf(l.mount, lake.Path(l.mount.Name+"/"+l.folder), ""))
	ctx, end := l.mount.gate.Sent.Begin(origin.WithCounter(ctx, l.sent.Add), lake.CallList)
	defer end()
	if l.key.Query != (origin.Query{}) {
		return l.mount.origin.List(ctx, l.key.Query)
	}
	listing.Entries, err = l.mount.origin.ReadDir(ctx, strings.TrimSuffix(l.folder, "/"))
	return listing, err
}

// check holds the version table against a listing: both what it shows, and what it leaves out.
func (l *lister) check(listing origin.Listing, began versions.Mark) {
	m, q := l.mount, l.key.Query
	_, lags := m.origin.(laggingOrigin)
	shown, folders := make(map[string]bool, len(listing.Entries)), map[string]bool{l.folder: true}
	for i := range listing.Entries {
		e := &listing.Entries[i]
		p := m.Path(e.Key)
		if l.node.sawPath(p, e.Mode.IsDir()); !e.Mode.IsDir() {
			l.node.versions.Listed(p, m.era, &e.Info, began, !m.PublicOnly && !lags)
			folder, _ := path.Split(e.Key)
			shown[e.Key], folders[folder] = true, true
		}
	}
	if q.Delimiter != "" && q.Delimiter != "/" { // which may roll files up
		return
	}
	for folder := range folders {
		l.node.versions.Unlisted(m.Path(strings.TrimSuffix(folder, "/")), func(p lake.Path) bool {
			key := p.Key()
			return !shown[key] && strings.HasPrefix(key, q.Prefix) && key > q.After &&
				(!listing.Truncated || len(listing.Entries) > 0 && key < listing.Entries[len(listing.Entries)-1].Key)
		})
	}
}

// Listed tells the node what a fresh listing of a mount has shown, so that a read which follows it
// doesn't give an older version. [Node.List] and [Node.ReadDir] do that themselves.
func (n *Node) Listed(spec *lake.Mount, entries []lake.Entry) {
	if m, err := n.mount(spec.Name); err == nil {
		for i := range entries {
			n.versions.Listed(m.Path(entries[i].Key), m.era, &entries[i].Info, versions.Mark{}, false)
		}
	}
}
