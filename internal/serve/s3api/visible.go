package s3api

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/origin"
)

// covered says on which of a mount's keys with that prefix the caller has the right: all of them, or
// those at and under the keys in some.
func covered(caller *auth.Caller, right auth.Right, mount, prefix string) (all bool, some []string) {
	start := mount + "/" + prefix
	if caller.May(right, lake.Path(start[:strings.LastIndexByte(start, '/')])) {
		return true, nil
	}
	for _, granted := range caller.Prefixes(right) {
		if strings.HasPrefix(string(granted), start) {
			some = append(some, granted.Key())
		}
	}
	return false, some
}

// A lister asks the node on behalf of one request.
type lister struct {
	node     *node.Node
	read     lake.Request // whose path is the mount
	stale    bool         // some page was
	staleAge time.Duration
}

func (l *lister) list(ctx context.Context, q origin.Query) (origin.Listing, error) {
	page, err := l.node.List(ctx, l.read, q)
	if page.Stale {
		l.stale, l.staleAge = true, max(l.staleAge, page.Age)
	}
	return page.Listing, err
}

// listVisible returns the page that the caller would get if the mount held only what it may read.
// A truncated page is full, so the next begins at a key that the caller has seen.
func (r *request) listVisible(l *lister, q origin.Query) (visible origin.Listing, err error) {
	all, some := covered(r.signed.Caller, auth.Read, r.path.Mount(), q.Prefix)
	for q.Limit > 0 {
		var page origin.Listing
		if all {
			page, err = l.list(r.x.Context(), q)
		} else {
			page, err = listWithin(r.x.Context(), l, q, some)
		}
		if err != nil {
			return origin.Listing{}, err
		}
		for _, e := range page.Entries {
			if q.After = e.Key; r.mayFollow(&e.Info) {
				visible.Entries = append(visible.Entries, e)
				q.Limit--
			}
		}
		if visible.Truncated = page.Truncated; !page.Truncated {
			break
		}
	}
	return visible, nil
}

// listWithin answers q from the given files and folders alone, whose keys all start with q.Prefix.
// It never walks the rest of the mount, which may be vast or closed to the node.
func listWithin(ctx context.Context, l *lister, q origin.Query, keys []string) (origin.Listing, error) {
	var merged origin.Listing
	var horizon string // past it, some folder's entries are missing
	for _, key := range keys {
		page, err := listOne(ctx, l, q, key)
		if err != nil {
			return origin.Listing{}, err
		}
		merged.Entries = append(merged.Entries, page.Entries...)
		if page.Truncated {
			if last := page.Entries[len(page.Entries)-1].Key; horizon == "" || last < horizon {
				horizon = last
			}
		}
	}
	entries := slices.DeleteFunc(merged.Entries, func(e lake.Entry) bool {
		return e.Key <= q.After || (horizon != "" && e.Key > horizon)
	})
	slices.SortFunc(entries, func(a, b lake.Entry) int { return strings.Compare(a.Key, b.Key) })
	entries = slices.CompactFunc(entries, func(a, b lake.Entry) bool { return a.Key == b.Key })
	return origin.Listing{Entries: entries[:min(len(entries), q.Limit)], Truncated: horizon != "" || len(entries) > q.Limit}, nil
}

// listOne returns what the file or folder at key adds to q's answer.
func listOne(ctx context.Context, l *lister, q origin.Query, key string) (origin.Listing, error) {
	_, o, err := l.node.Origin(l.read.Path.Mount())
	if err != nil {
		return origin.Listing{}, err
	}
	info, err := o.Stat(ctx, key)
	if errors.Is(err, lake.ErrNotFound) {
		return origin.Listing{}, nil
	} else if err != nil {
		return origin.Listing{}, err
	}
	if info.Mode.IsDir() {
		key += "/"
	}
	if head, _, rolled := strings.Cut(key[len(q.Prefix):], q.Delimiter); rolled && q.Delimiter != "" {
		key, info = q.Prefix+head+q.Delimiter, lake.Info{Mode: fs.ModeDir}
	} else if info.Mode.IsDir() {
		q.Prefix = key
		return l.list(ctx, q)
	} else if isS3Object(&info) {
		// Only a listing gives its owner. The node may be allowed to read the object but not to list it.
		page, err := l.list(ctx, origin.Query{Prefix: key, Limit: 1})
		if err == nil && len(page.Entries) == 1 && page.Entries[0].Key == key {
			return origin.Listing{Entries: page.Entries}, nil
		}
	}
	return origin.Listing{Entries: []lake.Entry{{Key: key, Info: info}}}, nil
}
