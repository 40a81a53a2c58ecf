// Package s3 is the origin for a bucket, or a folder in one, on Amazon S3 or a store that speaks
// its API. It finds credentials as the AWS SDK usually does, and learns a bucket's region from the store.
//
// A version is an object's ETag and length. Reads are pinned to it with If-Match, and the answer is
// checked too, since not every store honours that header.
package s3

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/internal/flat"
)

// An Origin reads one mount of a bucket. It is safe for concurrent use.
type Origin struct {
	*store
	bucket string
	prefix string // of every key in the bucket: empty, or ending in a slash
	lister *flat.Lister

	region  atomic.Pointer[string] // nil until an answer has named or confirmed it
	retries retryBudget
	// judgedAt is when the store last refused a stranger's conditional read, or nil.
	judgedAt atomic.Pointer[time.Time]
}

var _ origin.Origin = (*Origin)(nil)

// New returns the origin of an s3:// mount. It reads the AWS configuration files and environment,
// and leaves the network alone until the first call.
func New(ctx context.Context, m *lake.Mount) (*Origin, error) {
	o, err := newOrigin(ctx, m, pace{stall: 10 * time.Second, firstBackoff: 200 * time.Millisecond})
	if err != nil {
		return nil, fmt.Errorf("mount %s: %w", m.Name, err)
	}
	return o, nil
}

func newOrigin(ctx context.Context, m *lake.Mount, p pace) (*Origin, error) {
	if err := checkMount(m); err != nil {
		return nil, err
	}
	s, err := newStore(ctx, m, p)
	if err != nil {
		return nil, err
	}
	return s.origin(m), nil
}

// Bucket returns the origin of m's bucket and folder, with the options, connections and credentials
// of o. It does no I/O, and the result needs no Close.
func (o *Origin) Bucket(m *lake.Mount) *Origin { return o.origin(m) }

func (s *store) origin(m *lake.Mount) *Origin {
	_, bucket, folder := m.Root()
	o := &Origin{store: s, bucket: bucket, prefix: strings.TrimPrefix(folder+"/", "/")}
	o.lister = &flat.Lister{Root: o.prefix, PageKeys: maxPageKeys, Fetch: o.page}
	return o
}

func checkMount(m *lake.Mount) error {
	if m.PublicOnly {
		return errors.New("public_only needs permission bits, which S3 objects don't have")
	}
	if _, bucket, folder := m.Root(); m.AuthorizeAtOrigin && (bucket != m.Name || folder != "") {
		return fmt.Errorf("authorize=origin needs a whole bucket under its own name, as in %s=s3://%[1]s, since callers sign the path", bucket)
	}
	if m.Endpoint == "" {
		return nil
	}
	u, err := url.Parse(m.Endpoint)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || u.User != nil {
		return errors.New("the endpoint must be a URL without credentials, such as https://minio.example.com:9000")
	}
	if m.AuthorizeAtOrigin && strings.Trim(u.Path, "/") != "" {
		return errors.New("authorize=origin needs an endpoint without a path, since callers sign the path")
	}
	return nil
}

// Endpoint returns the store's URL, whether the mount, the environment or a profile names it. It is
// empty for Amazon's own.
func (o *Origin) Endpoint(ctx context.Context) string {
	return strings.TrimSuffix(aws.ToString(o.client(ctx).Options().BaseEndpoint), "/")
}

// Close implements [origin.Origin].
func (o *Origin) Close() error {
	o.transport.CloseIdleConnections()
	o.replays.CloseIdleConnections()
	return nil
}

func (o *Origin) uri(key string) string { return "s3://" + o.bucket + "/" + o.prefix + key }
