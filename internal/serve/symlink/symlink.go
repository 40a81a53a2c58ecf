// Package symlink keeps a caller from learning anything through a symlink that leaves its prefixes:
// where it leads, whether something is there, or what it is. Each of those gets the same refusal.
package symlink

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
)

// A Permit decides whether the caller may read a path. Its error names the path, so only a log may show it.
type Permit func(context.Context, lake.Path) error

// Refusal is all that a caller is told of p.
func Refusal(p lake.Path) error {
	return fmt.Errorf("%w: %q passes through a symlink that the caller's key may not follow", lake.ErrDenied, p)
}

// Check refuses p if its description says that it leads to a path that the caller may not read.
func Check(ctx context.Context, p lake.Path, info *lake.Info, permit Permit) error {
	if info.Target != "" && permit(ctx, lake.Path(p.Mount()+"/"+info.Target)) != nil {
		return Refusal(p)
	}
	return nil
}

// Conceal returns a failure to open or describe p, unless it tells of a path that the caller may not read.
func Conceal(ctx context.Context, n *node.Node, p lake.Path, failure error, permit Permit) error {
	return cmp.Or(Check(ctx, p, &lake.Info{Target: Target(ctx, n, p)}, permit), failure)
}

// Target returns the key that symlinks lead to from p, even if nothing is there, or "" if p passes none.
func Target(ctx context.Context, n *node.Node, p lake.Path) string {
	mount, source, err := n.Origin(p.Mount())
	if err != nil || !In(mount) {
		return ""
	}
	return Follow(p, func(key string) (string, error) {
		info, err := source.Stat(ctx, key)
		return info.Target, err
	})
}

// In reports whether a mount's origin follows symlinks.
func In(m *lake.Mount) bool { return strings.HasPrefix(m.URI, "file:") }

// Follow is [Target], given a way to learn the target of a key that exists.
func Follow(p lake.Path, targetOf func(key string) (string, error)) string {
	// The longest start of the key that exists says where the rest would be.
	for key := p.Key(); key != "" && key != "."; key = path.Dir(key) {
		switch target, err := targetOf(key); {
		case err == nil && target != "":
			return target + p.Key()[len(key):]
		case err == nil:
			return ""
		}
	}
	return ""
}
