package rpc

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/origin"
)

// keysSampled is how far a folder that has no path is searched for a file with bytes.
const keysSampled = 1000

// readDirStrictly is [node.Node.ReadDir] for a caller that must not miss a file. Where that would leave
// one out, this fails and names it.
func (r *Reader) readDirStrictly(ctx context.Context, request lake.Request) (node.Listing, error) {
	m, err := r.Node.Mounts().Get(request.Path.Mount())
	if err != nil {
		return node.Listing{}, err
	}
	prefix, list := strings.TrimPrefix(request.Path.Key()+"/", "/"), r.Node.ReadDir
	if scheme, _, _ := m.Root(); scheme != "file" && scheme != "hdfs" {
		list = func(ctx context.Context, request lake.Request) (node.Listing, error) {
			listing, err := r.Node.List(ctx, request, origin.Query{Prefix: prefix, Delimiter: "/", Limit: math.MaxInt})
			if err == nil && len(listing.Entries) == 0 { // which doesn't tell an empty folder from none
				return r.Node.ReadDir(ctx, request)
			}
			return listing, err
		}
	}
	listing, err := list(ctx, request)
	if err != nil {
		return listing, err
	}
	listed, names := listing.Entries, map[string]bool{}
	listing.Entries = nil
	for _, e := range listed {
		name := strings.TrimSuffix(strings.TrimPrefix(e.Key, prefix), "/")
		// An object hides the folder of its name, which is listed after it.
		if _, err := lake.ParsePath(name); err == nil && !names[name] && (e.Mode.IsDir() || !strings.HasSuffix(e.Key, "/")) {
			e.Key, names[name] = prefix+name, true
			listing.Entries = append(listing.Entries, e)
		} else if err := r.checkLeftOut(ctx, request, e); err != nil {
			return node.Listing{}, err
		}
	}
	slices.SortFunc(listing.Entries, func(a, b lake.Entry) int { return strings.Compare(a.Key, b.Key) })
	return listing, nil
}

// checkLeftOut fails if an entry that has no path holds any bytes that the caller may know of.
func (r *Reader) checkLeftOut(ctx context.Context, request lake.Request, e lake.Entry) error {
	if e.Mode.IsDir() {
		under, err := r.Node.List(ctx, request, origin.Query{Prefix: strings.TrimSuffix(e.Key, "/") + "/", Limit: keysSampled})
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(under.Entries, func(e lake.Entry) bool { return e.Length > 0 }); i >= 0 {
			e = under.Entries[i]
		} else if !under.Truncated {
			return nil
		}
	} else if e.Length == 0 {
		return nil
	}
	p := lake.Path(request.Path.Mount() + "/" + e.Key)
	if !r.listable(ctx, p) {
		return nil
	}
	return fmt.Errorf(`%w: %q can't be reached: its key is not text, has an empty, "." or ".." segment, or lies under a file's; rename it`, lake.ErrInvalid, p)
}
