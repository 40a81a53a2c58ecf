package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/origin"
)

const (
	// trialTimeout leaves a node time to answer before the router gives up on it.
	trialTimeout = 1200 * time.Millisecond
	// trialFiles is how many files of a mount are tried, since some may rightly be unreadable.
	trialFiles = 8
)

// tryMount tries a mount's origin, or for a wildcard that of its first bucket.
func tryMount(ctx context.Context, n *node.Node, name string) *api.OriginTrial {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	tried := name
	if strings.Contains(name, "*") {
		mounts, err := n.ListMounts(ctx)
		switch i := slices.IndexFunc(mounts, func(m *lake.Mount) bool { return m.Wildcard == name }); {
		case i >= 0:
			tried = mounts[i].Name
		case err != nil:
			return &api.OriginTrial{Mount: name, RootError: validText(err.Error())}
		default:
			return &api.OriginTrial{Mount: name, ReadError: "no bucket matches it, or the node may not list buckets"}
		}
	}
	_, o, err := n.Origin(tried)
	if err != nil {
		return &api.OriginTrial{Mount: name, RootError: validText(err.Error())}
	}
	return tryOrigin(ctx, name, o)
}

func tryOrigin(ctx context.Context, mount string, o origin.Origin) *api.OriginTrial {
	describe := func(err error) string {
		if ctx.Err() != nil {
			err = fmt.Errorf("no success within %v: %w", trialTimeout, err)
		}
		return validText(err.Error())
	}
	trial := &api.OriginTrial{Mount: mount}
	if _, err := o.Stat(ctx, ""); err != nil {
		trial.RootError = describe(err)
	} else if err := readAnyFile(ctx, o); err != nil {
		trial.ReadError = describe(err)
	}
	return trial
}

// readAnyFile reads one byte of one of an origin's first files, if it has any.
func readAnyFile(ctx context.Context, o origin.Origin) error {
	listing, err := o.List(ctx, origin.Query{Limit: trialFiles})
	if err != nil {
		return err
	}
	for _, file := range listing.Entries {
		if file.Length == 0 {
			continue
		}
		if err = o.Read(ctx, file.Key, file.Version, 0, [][]byte{make([]byte, 1)}); err == nil || errors.Is(err, lake.ErrChanged) {
			return nil
		}
	}
	return err
}
