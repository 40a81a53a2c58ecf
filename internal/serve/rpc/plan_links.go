package rpc

import (
	"context"
	"path"
	"strings"
	"sync"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/files"
	"github.com/lakecache/lakecache/internal/serve/symlink"
	"github.com/lakecache/lakecache/lake"
)

// A callersLake is the files that one call may read. The nodes answer to the router, who may read
// everything, so their failures could tell the caller what lies behind a symlink that leaves its prefixes.
type callersLake struct {
	*files.Lake
	router *Router

	mu      sync.Mutex // leaf lock
	folders map[string]bool
	named   []lake.Path // the first of each folder, in order
}

func (p *Planner) lake(ctx context.Context) *callersLake {
	l, resolve := &callersLake{router: p.Router, folders: map[string]bool{}}, p.Router.resolver(ctx)
	l.Lake = &files.Lake{Peers: p.Peers, Resolver: func(pathOrURI string) (lake.Path, error) {
		named, err := resolve(pathOrURI)
		if err == nil {
			l.note(named)
		}
		return named, err
	}}
	return l
}

func (l *callersLake) note(p lake.Path) {
	folder, _ := path.Split(string(p))
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.folders[folder] {
		l.folders[folder], l.named = true, append(l.named, p)
	}
}

// List refuses a folder that is behind such a symlink, as a table's log can be.
func (l *callersLake) List(ctx context.Context, folder string) ([]*api.FileInfo, error) {
	if err := l.check(ctx, lake.Path(folder)); err != nil {
		return nil, err
	}
	return l.Lake.List(ctx, folder)
}

// conceal returns the failure of a call that has ended, unless it named a path that passes such a symlink.
// The first of those is then the answer, whatever is behind it and whichever node failed first.
func (l *callersLake) conceal(ctx context.Context, failure error) error {
	for _, p := range l.named {
		if err := l.check(ctx, p); err != nil {
			return err
		}
	}
	return failure
}

func (l *callersLake) check(ctx context.Context, p lake.Path) error {
	if l.router.Authorize == nil || ctx.Err() != nil {
		return nil
	}
	mounts, _ := l.router.Mounts(ctx) // a mount that isn't known may have symlinks
	if m, err := mounts.Get(p.Mount()); err == nil && !symlink.In(m) {
		return nil
	}
	target := symlink.Follow(p, func(key string) (string, error) {
		info, err := l.Stat(ctx, p.Mount()+"/"+key)
		return strings.TrimPrefix(info.GetTarget(), p.Mount()+"/"), err
	})
	return symlink.Check(ctx, p, &lake.Info{Target: target}, l.router.Authorize)
}
