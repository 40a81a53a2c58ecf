package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/s3"
)

// A Registry holds the origins that a node can mount, by the scheme that [lake.Mount.Root] gives. The
// program supplies it, so that no other links their SDKs.
type Registry map[string]Opener

// An Opener makes the origin of a mount. It checks the settings, and contacts no server.
type Opener func(context.Context, *lake.Mount, *NodeFlags, *slog.Logger) (origin.Origin, error)

// Opens returns the Opener of an origin that takes no flags.
func Opens[O origin.Origin](open func(*lake.Mount) (O, error)) Opener {
	return func(_ context.Context, m *lake.Mount, _ *NodeFlags, _ *slog.Logger) (origin.Origin, error) {
		return open(m)
	}
}

// OpenS3 is the Opener of a bucket, or of a wildcard that stands for many.
func OpenS3(ctx context.Context, m *lake.Mount, _ *NodeFlags, _ *slog.Logger) (origin.Origin, error) {
	store, err := s3.New(ctx, m)
	if m.IsWildcard() {
		return bucketOrigin{store}, err
	}
	return store, err
}

// A bucketOrigin is an S3 origin as a node.BucketOrigin.
type bucketOrigin struct{ *s3.Origin }

func (b bucketOrigin) Bucket(m *lake.Mount) origin.Origin { return b.Origin.Bucket(m) }

func (r Registry) open(ctx context.Context, m *lake.Mount, flags *NodeFlags, log *slog.Logger) (origin.Origin, error) {
	scheme, _, _ := m.Root()
	if open := r[scheme]; open != nil {
		return open(ctx, m, flags, log)
	}
	known := strings.Join(slices.Sorted(maps.Keys(r)), "://, ")
	return nil, fmt.Errorf("mount %s: unknown scheme %q: use %s:// or a plain folder", m.Name, scheme, known)
}
