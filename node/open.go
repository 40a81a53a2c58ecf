package node

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/stats"
	"github.com/lakecache/lakecache/node/internal/versions"
)

// A File is one version of a path, opened for one request. It holds no resources, so there is
// nothing to close. It is safe for concurrent use if the request's Watcher is.
type File struct {
	node    *Node
	mount   *mount
	version *versions.File
	request lake.Request
}

// Info describes the file's version. The caller must not change it.
func (f *File) Info() *lake.Info { return &f.version.Info }

// Open resolves the version that a request means, which is step 1 of a read.
func (n *Node) Open(ctx context.Context, r lake.Request) (File, error) {
	m, version, err := n.resolve(ctx, &r, noHints)
	if err == nil && version.Info.Mode.IsDir() {
		err = lake.ErrFolder
	}
	if err != nil {
		return File{}, n.failed("open", &r, err)
	}
	return File{node: n, mount: m, version: version, request: r}, nil
}

// Stat describes a file, as Open would find it, or a folder.
func (n *Node) Stat(ctx context.Context, r lake.Request) (lake.Info, error) {
	_, version, err := n.resolve(ctx, &r, noHints)
	if err != nil {
		return lake.Info{}, n.failed("stat", &r, err)
	}
	return version.Info, nil
}

// failed counts an error and names its operation.
func (n *Node) failed(operation string, r *lake.Request, err error) error {
	if r.Purpose == lake.ForClient {
		n.stats.CountError(stats.CauseOf(err))
	}
	return fmt.Errorf("%s %.200q: %w", operation, string(r.Path), err)
}

func (n *Node) resolve(ctx context.Context, r *lake.Request, h hints) (*mount, *versions.File, error) {
	m, err := n.mount(r.Path.Mount())
	if err != nil {
		return nil, nil, err
	}
	if len(r.QueryID) > lake.MaxQueryIDBytes {
		return nil, nil, fmt.Errorf("%w: query ID of %d bytes is over the limit of %d", lake.ErrInvalid, len(r.QueryID), lake.MaxQueryIDBytes)
	}
	if r.Scope != "" {
		if r.Scope, err = lake.ParseScope(string(r.Scope)); err != nil {
			return nil, nil, err
		}
	}

	var version *versions.File
	switch last, trusted := n.versions.Last(r.Path, time.Now()); {
	case r.Want.Named():
		version, err = n.resolveNamed(ctx, m, r, last, trusted)
	case r.Fresh || last != nil && r.End > last.Info.Length:
		version, err = n.ask(ctx, m, r, hints{likelyLength: h.likelyLength})
	case trusted && (h.maxAge == lake.Never || n.versions.Age(r.Path) < h.maxAge):
		version = last
	default:
		version, err = n.ask(ctx, m, r, hints{min(h.maxAge, m.maxAge(r.Path)), h.likelyLength})
	}
	return m, version, err
}

// resolveNamed finds the version that the caller names, with no origin call if it is known here.
func (n *Node) resolveNamed(ctx context.Context, m *mount, r *lake.Request, last *versions.File, trusted bool) (*versions.File, error) {
	// Permissions change under the same version, so a mount that goes by them needs a recent stat.
	checksRights := r.Purpose == lake.ForClient && m.PublicOnly
	if last != nil && !r.Fresh && r.Want.Matches(&last.Info) && (trusted || !checksRights) {
		return last, nil
	}
	if r.Purpose.OnlyHits() || last == nil && !r.Fresh && !checksRights && !m.overlaps {
		if e := n.entryOf(r.Path); e != nil && r.Want.Matches(new(e.Info())) {
			version := n.file(m, lake.Path(strings.Clone(string(r.Path))), e.Info())
			if !m.overlaps {
				n.versions.Recall(version)
			}
			return version, nil
		}
	}
	if r.Purpose.OnlyHits() {
		return nil, lake.ErrNotCached
	}

	if l := n.newLookup(m, r, hints{}); l.isMiss() && l.hasOwner() && !checksRights {
		if version, _, err := l.askOwner(ctx); err == nil && r.Want.Matches(&version.Info) {
			n.versions.Recall(version)
			return version, nil
		}
	}
	version, err := n.ask(ctx, m, r, hints{})
	switch {
	case errors.Is(err, lake.ErrNotFound):
		return nil, fmt.Errorf("%w: the origin has no such file now", lake.ErrChanged)
	case err == nil && !r.Want.Matches(&version.Info):
		return nil, fmt.Errorf("%w: the origin has another version", lake.ErrChanged)
	}
	return version, err
}

func (n *Node) ask(ctx context.Context, m *mount, r *lake.Request, h hints) (*versions.File, error) {
	// Only canonical paths enter the table, so a hit needn't check its own.
	if p, err := lake.ParsePath(string(r.Path)); err != nil {
		return nil, err
	} else if p != r.Path {
		return nil, fmt.Errorf("%w: the path starts or ends with a slash", lake.ErrInvalid)
	}
	return n.versions.AskBy(ctx, r.Path, m.uri(r.Path), h.maxAge, r.Watcher, n.newLookup(m, r, h).find)
}

// stat is the version table's way to the origin.
func (n *Node) stat(ctx context.Context, p lake.Path) (*versions.File, error) {
	m, err := n.mount(p.Mount())
	if err != nil {
		return nil, err
	}
	info, err := m.gate.Stat(ctx, p.Key(), false)
	if err != nil {
		return nil, err
	}
	return n.file(m, p, info), nil
}

// learned frees the cached version of p if the origin has just named another, or none.
func (n *Node) learned(p lake.Path, current *versions.File) {
	e := n.entryOf(p)
	if e != nil && (current == nil || current.Object != e.Object || current.Info.Uncacheable) {
		n.drop(e, lake.MissNewVersion)
	} else if e != nil {
		n.catalog.Refresh(e, current.Info)
	}
}

// refuted forgets and frees a version that an origin read has found gone.
func (n *Node) refuted(version *versions.File) {
	n.versions.Refute(version)
	if e := n.catalog.Find(version.Object); e != nil {
		n.drop(e, lake.MissNewVersion)
	}
}
