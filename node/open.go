package node

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/stats"
	"github.com/lakecache/lakecache/node/internal/versions"
)

// sameTimeFor is how long after a time that is known to the second another version may still be given
// it, with a second to spare for the clocks.
const sameTimeFor = 2 * time.Second

// A File is one version of a path, opened for one request. It holds no resources, so there is
// nothing to close. It is safe for concurrent use if the request's Watcher is.
type File struct {
	node    *Node
	mount   *mount
	version *versions.File
	request lake.Request
	opening *opening // nil if the version was known
}

// An opening is what it cost to find a file's version. The file's first read reports it as its own.
type opening struct {
	lake.Tally
	reported atomic.Bool
}

// Info describes the file's version. The caller must not change it.
func (f *File) Info() *lake.Info { return &f.version.Info }

// Open resolves the version that a request means, which is step 1 of a read.
func (n *Node) Open(ctx context.Context, r lake.Request) (File, error) {
	f := File{node: n, request: r}
	err := f.resolve(ctx, noHints)
	if err == nil && f.Info().Mode.IsDir() {
		err = lake.ErrFolder
	}
	if f.recordOpening(err); err != nil {
		return File{}, n.failed("open", &r, err)
	}
	return f, nil
}

// Stat describes a file, as Open would find it, or a folder.
func (n *Node) Stat(ctx context.Context, r lake.Request) (lake.Info, error) {
	d, err := n.Describe(ctx, r)
	return d.Info, err
}

// Describe is Stat that also says whether the answer is stale.
func (n *Node) Describe(ctx context.Context, r lake.Request) (lake.Description, error) {
	r.Head = true
	f := File{node: n, request: r}
	err := f.resolve(ctx, noHints)
	if f.recordOpening(err); err != nil {
		return lake.Description{}, n.failed("stat", &r, err)
	}
	d := lake.Description{Info: *f.Info()}
	d.Age, d.Stale = f.Stale()
	return d, nil
}

// failed counts an error and names its operation.
func (n *Node) failed(operation string, r *lake.Request, err error) error {
	if r.Purpose == lake.ForClient {
		n.stats.CountFailure(r.Path.Mount(), err)
	}
	return fmt.Errorf("%s %.200q: %w", operation, string(r.Path), err)
}

// isFailure tells a request that failed from one whose answer is that there is no such file.
func isFailure(err error) bool {
	return err != nil && !errors.Is(err, lake.ErrNotFound) && !errors.Is(err, lake.ErrFolder)
}

// recordOpening counts what no read will: a HEAD, a failure, and any wait, since a read may never follow.
func (f *File) recordOpening(err error) {
	r := &f.request
	if r.Purpose != lake.ForClient || f.opening == nil && (!r.Head || err != nil) {
		return
	}
	call := stats.Read{Path: r.Path, Failed: err != nil || f.Info().Mode.IsDir(), Errored: isFailure(err), Opening: !r.Head && err == nil}
	if f.opening != nil {
		call.Tally = f.opening.Tally
	}
	if r.Head {
		call.Tally.ClientCalls[lake.CallHead] = 1
	} else if err != nil {
		call.Tally.ClientCalls[lake.CallGet] = 1
	}
	if err == nil {
		call.Table = f.version.Scope
		if _, stale := f.Stale(); stale && r.Head {
			call.Tally.Stale = 1
		}
	}
	f.node.recordCall(f.mount, r, &call)
}

// resolve sets f's mount and version.
func (f *File) resolve(ctx context.Context, h hints) (err error) {
	n, r := f.node, &f.request
	if f.mount, err = n.mount(r.Path.Mount()); err != nil {
		return err
	}
	if len(r.QueryID) > lake.MaxQueryIDBytes {
		return fmt.Errorf("%w: query ID of %d bytes is over the limit of %d", lake.ErrInvalid, len(r.QueryID), lake.MaxQueryIDBytes)
	}
	if r.Scope != "" {
		if r.Scope, err = lake.ParseScope(string(r.Scope)); err != nil {
			return err
		}
	}
	need := versions.Need{
		Era: f.mount.era, Within: h.maxAge, Head: r.Head, Vouched: r.Immutable, MayBeStale: !r.Fresh, Range: r.Range, End: r.End,
	}
	if r.Fresh {
		need.Within = 0
	}
	if r.Purpose == lake.Probe {
		n.sought.add(f.mount.uri(r.Path))
	}
	if r.Want.Named() {
		return f.resolveNamed(ctx, need)
	}
	if f.version = n.versions.Serve(r.Path, time.Now(), &need); f.version != nil {
		return nil
	}
	return f.look(h, func(l *lookup) (*versions.File, error) { return l.check(ctx, need, r.Watcher) })
}

// resolveNamed finds the version that the caller names, with no origin call if it is known here.
func (f *File) resolveNamed(ctx context.Context, need versions.Need) error {
	n, m, r := f.node, f.mount, &f.request
	// Permissions change under the same version, so a mount that goes by them needs a recent stat.
	checksRights := r.Purpose == lake.ForClient && m.PublicOnly
	last, seen := n.versions.Last(r.Path, m.era)
	if last != nil && !r.Fresh && isNamed(r.Want, &last.Info, seen) && (!checksRights || n.versions.Serve(r.Path, time.Now(), &need) != nil) {
		f.version = last
		return nil
	}
	if r.Purpose.OnlyHits() || last == nil && !r.Fresh && !checksRights && !m.overlaps {
		if e := n.entryOf(r.Path); e != nil && isNamed(r.Want, new(e.Info()), e.SeenAt()) {
			f.version = n.file(m, lake.Path(strings.Clone(string(r.Path))), e.Info())
			if !m.overlaps {
				n.versions.Recall(f.version, e.SeenAt())
			}
			return nil
		}
	}
	if r.Purpose.OnlyHits() {
		return lake.ErrNotCached
	}

	err := f.look(hints{}, func(l *lookup) (*versions.File, error) {
		if l.asksOwner {
			if version, _, err := l.askOwner(ctx, 0); err == nil && r.Want.Matches(&version.Info) {
				n.versions.Recall(version, time.Now().Add(-time.Second)) // the owner has gone by the same rule
				return version, nil
			}
			l.asksOwner, l.isMiss = false, false
		}
		return l.check(ctx, versions.Need{Era: m.era}, r.Watcher)
	})
	switch {
	case errors.Is(err, lake.ErrNotFound):
		return fmt.Errorf("%w: the origin has no such file now", lake.ErrChanged)
	case err == nil && !r.Want.Matches(f.Info()):
		return fmt.Errorf("%w: the origin has another version", lake.ErrChanged)
	}
	return err
}

// isNamed reports whether w names a version that the origin was last seen to have at some time. A version
// that was seen only in the second of its writing may have been replaced under the same time and length,
// so it is checked again.
func isNamed(w lake.Want, info *lake.Info, seen time.Time) bool {
	return w.Matches(info) && (w.Tag != "" || !info.CoarseTime || seen.Sub(info.ModTime) >= sameTimeFor)
}

// look sets f's version to what find gets from a lookup, and notes the cost.
func (f *File) look(h hints, find func(*lookup) (*versions.File, error)) (err error) {
	// Only canonical paths enter the table, so a hit needn't check its own.
	if p, err := lake.ParsePath(string(f.request.Path)); err != nil {
		return err
	} else if p != f.request.Path {
		return fmt.Errorf("%w: the path starts or ends with a slash", lake.ErrInvalid)
	}
	l, began := f.node.newLookup(f.mount, &f.request, h), time.Now()
	f.version, err = find(l)
	f.opening = &opening{Tally: l.cost(time.Since(began))}
	return err
}

// learned frees the cached version of p if the origin has just named another, or none.
func (n *Node) learned(p lake.Path, current *versions.File) {
	switch e := n.entryOf(p); {
	case e == nil:
	case current == nil || current.Object != e.Object || current.Info.Uncacheable:
		n.listings.Drop(e.URI)
		n.drop(e, lake.MissNewVersion)
	default:
		n.catalog.Refresh(e, current.Info)
		n.saveCheck(current)
	}
}

// refuted forgets and frees a version that an origin read has found gone.
func (n *Node) refuted(version *versions.File) {
	n.versions.Refute(version)
	n.refused(version)
	n.listings.Drop(version.URI)
	if e := n.catalog.Find(version.Object); e != nil {
		n.drop(e, lake.MissNewVersion)
	}
}
