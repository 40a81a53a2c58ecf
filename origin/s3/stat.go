package s3

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin/internal/flat"
)

const (
	maxKeyBytes = 1024
	// checkBucketFor is short, since clients that check first are waiting to read what is cached.
	checkBucketFor = time.Second
)

// Stat implements [origin.Origin]. A folder exists while some key starts with its name and a
// slash; an object of the same name hides it.
func (o *Origin) Stat(ctx context.Context, key string) (lake.Info, error) {
	return o.lister.Stat(ctx, key, o.StatFile)
}

// StatFile is Stat in one request, for a caller to whom a folder is as good as nothing.
func (o *Origin) StatFile(ctx context.Context, key string) (lake.Info, error) {
	if err := o.checkKey(key); err != nil {
		return lake.Info{}, err
	}
	var head *s3.HeadObjectOutput
	header, err := o.call(ctx, lake.CallHead, func(c *s3.Client, option func(*s3.Options)) (err error) {
		head, err = c.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &o.bucket, Key: aws.String(o.prefix + key), ChecksumMode: types.ChecksumModeEnabled}, option)
		return err
	})
	if err != nil {
		return lake.Info{}, o.failure(ctx, "stat", key, err)
	}
	info, err := objectInfo(header, head.ContentLength, head.LastModified)
	if err != nil {
		return lake.Info{}, fmt.Errorf("stat %q: %w", o.uri(key), err)
	}
	info.Headers = info.Headers.WithChecksums(checksumLines(header))
	return info, nil
}

// CheckBucket fails only if the store says that there is no such bucket. It asks only until the store
// has answered some call on the bucket.
func (o *Origin) CheckBucket(ctx context.Context) error {
	if o.region.Load() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, checkBucketFor)
	defer cancel()
	_, err := o.call(ctx, lake.CallHead, func(c *s3.Client, option func(*s3.Options)) error {
		_, err := c.HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &o.bucket}, option)
		return err
	})
	if refusal := refusalIn(err); refusal.Status == http.StatusNotFound {
		refusal.Code = "NoSuchBucket"
		return fmt.Errorf("bucket %s: %w", o.bucket, refusal)
	}
	return nil
}

// checkKey refuses a key that no object can have.
func (o *Origin) checkKey(key string) error {
	switch {
	case key == "":
		return fmt.Errorf("%q: %w", o.uri(key), lake.ErrFolder)
	case len(o.prefix)+len(key) > maxKeyBytes:
		return fmt.Errorf("%.200q: %w: the key is over S3's limit of %d bytes", o.uri(key), lake.ErrInvalid, maxKeyBytes)
	}
	return nil
}

// objectInfo reads the answer to a HEAD or to a GET of any range, and gives the same for all of them.
// So it leaves out the checksums.
func objectInfo(h http.Header, length *int64, modTime *time.Time) (lake.Info, error) {
	etag := h.Get("ETag")
	switch {
	case strings.Trim(etag, `"`) == "" || length == nil || *length < 0:
		return lake.Info{}, fmt.Errorf("%w: the store gave no ETag or no length", lake.ErrUnsupported)
	case strings.HasPrefix(strings.ToUpper(strings.TrimPrefix(etag, `"`)), "W/"):
		return lake.Info{}, fmt.Errorf("%w: the store gave the weak ETag %s, which doesn't tell one content from another", lake.ErrUnsupported, etag)
	}
	info := flat.FileInfo(etag, *length, aws.ToTime(modTime))
	// In the order that lake.Headers.Split expects: first what objects have in common.
	lines := headerLines(h, isStored) + headerLines(h, func(name string) bool {
		return strings.HasPrefix(name, "x-amz-meta-") || name == "x-amz-version-id"
	})
	if len(h["Content-Type"]) == 0 {
		lines = "Content-Type: application/octet-stream\r\n" + lines
	}
	info.Headers = lake.Headers(lines)
	return info, nil
}

func isStored(name string) bool {
	switch name {
	case "Cache-Control", "Content-Disposition", "Content-Encoding", "Content-Language", "Content-Type", "Expires",
		"x-amz-expiration", "x-amz-missing-meta", "x-amz-replication-status", "x-amz-restore", "x-amz-storage-class",
		"x-amz-tagging-count", "x-amz-website-redirect-location":
		return true
	}
	return strings.HasPrefix(name, "x-amz-server-side-encryption") || strings.HasPrefix(name, "x-amz-object-lock-")
}

func checksumLines(h http.Header) string {
	return headerLines(h, func(name string) bool { return strings.HasPrefix(name, "x-amz-checksum-") })
}

// headerLines renders the wanted fields in order, spelt as Amazon does: clients keep the case of a
// metadata name. net/http has refused any control character that could end a line.
func headerLines(h http.Header, wanted func(name string) bool) string {
	var lines strings.Builder
	for _, key := range slices.Sorted(maps.Keys(h)) {
		name := key
		if strings.HasPrefix(name, "X-Amz-") {
			name = strings.ToLower(name)
		}
		if wanted(name) {
			for _, value := range h[key] {
				lines.WriteString(name + ": " + value + "\r\n")
			}
		}
	}
	return lines.String()
}
