package s3

import (
	"context"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
)

// maxPageKeys is the most that S3 lists in one answer.
const maxPageKeys = 1000

// List implements [origin.Origin]. Folder markers, the empty objects whose keys end in a slash,
// are listed as files.
func (o *Origin) List(ctx context.Context, q origin.Query) (origin.Listing, error) {
	// URL encoding carries keys that XML can't.
	in := &s3.ListObjectsV2Input{
		Bucket: &o.bucket, Prefix: aws.String(o.prefix + q.Prefix), EncodingType: types.EncodingTypeUrl, FetchOwner: aws.Bool(true),
	}
	if q.Delimiter != "" {
		in.Delimiter = &q.Delimiter
	}
	// Some stores refuse a start that lies outside the prefix.
	if q.After != "" && strings.HasPrefix(q.After, q.Prefix) {
		in.StartAfter = aws.String(o.prefix + q.After)
	} else if q.After > q.Prefix {
		return origin.Listing{}, nil
	}

	var entries []lake.Entry
	for {
		// One key to spare, since a store may begin with the common prefix that it was to start after.
		in.MaxKeys = aws.Int32(int32(min(q.Limit-len(entries), maxPageKeys-1) + 1))
		var page *s3.ListObjectsV2Output
		_, err := o.call(ctx, lake.CallList, func(c *s3.Client, option func(*s3.Options)) (err error) {
			page, err = c.ListObjectsV2(ctx, in, option)
			return err
		})
		if refusalIn(err).blamesKey() {
			return origin.Listing{}, nil
		}
		if err == nil {
			entries, err = o.appendPage(entries, page, q.After)
		}
		if err != nil {
			return origin.Listing{}, o.failure(ctx, "list", q.Prefix, err)
		}
		more := aws.ToBool(page.IsTruncated)
		if !more || len(entries) >= q.Limit {
			return origin.Listing{Entries: entries[:min(len(entries), q.Limit)], Truncated: more || len(entries) > q.Limit}, nil
		}
		next := aws.ToString(page.NextContinuationToken)
		if next == "" || next == aws.ToString(in.ContinuationToken) {
			return origin.Listing{}, fmt.Errorf("list %q: %w: the store cut a listing short with no way to go on", o.uri(q.Prefix), lake.ErrOrigin)
		}
		in.ContinuationToken = &next
	}
}

// appendPage appends the page's entries that come after the given key, in order. That always
// leaves out the marker of the mount's root, whose key is empty.
func (o *Origin) appendPage(entries []lake.Entry, page *s3.ListObjectsV2Output, after string) ([]lake.Entry, error) {
	var listed []lake.Entry
	for _, object := range page.Contents {
		listed = append(listed, objectEntry(&object))
	}
	for _, common := range page.CommonPrefixes {
		listed = append(listed, lake.Entry{Key: aws.ToString(common.Prefix), Info: folderInfo()})
	}
	start := len(entries)
	if start > 0 {
		after = entries[start-1].Key // MinIO can repeat a common prefix on the next page
	}
	for _, e := range listed {
		if page.EncodingType == types.EncodingTypeUrl {
			var err error
			if e.Key, err = url.QueryUnescape(e.Key); err != nil {
				return nil, err
			}
		}
		var inMount bool
		if e.Key, inMount = strings.CutPrefix(e.Key, o.prefix); inMount && e.Key > after {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries[start:], byKey)
	return entries, nil
}

func objectEntry(object *types.Object) lake.Entry {
	listed := &lake.ListedObject{
		ModTime: aws.ToTime(object.LastModified), StorageClass: string(object.StorageClass), ChecksumType: string(object.ChecksumType),
	}
	if object.Owner != nil {
		listed.OwnerID, listed.OwnerName = aws.ToString(object.Owner.ID), aws.ToString(object.Owner.DisplayName)
	}
	if len(object.ChecksumAlgorithm) > 0 { // an object has one at most
		listed.ChecksumAlgorithm = string(object.ChecksumAlgorithm[0])
	}
	info := fileInfo(aws.ToString(object.ETag), aws.ToInt64(object.Size), object.LastModified)
	return lake.Entry{Key: aws.ToString(object.Key), Info: info, Object: listed}
}

func byKey(a, b lake.Entry) int { return strings.Compare(a.Key, b.Key) }

// ReadDir implements [origin.Origin]. It leaves out keys that no path can name, such as "a//b".
func (o *Origin) ReadDir(ctx context.Context, key string) ([]lake.Entry, error) {
	prefix := strings.TrimPrefix(key+"/", "/")
	listing, err := o.List(ctx, origin.Query{Prefix: prefix, Delimiter: "/", Limit: math.MaxInt})
	if err != nil {
		return nil, err
	}
	if len(listing.Entries) == 0 && key != "" {
		info, err := o.Stat(ctx, key)
		if err == nil && !info.Mode.IsDir() {
			err = fmt.Errorf("list %q: %w: it is a file", o.uri(key), lake.ErrInvalid)
		}
		return nil, err
	}

	var entries []lake.Entry
	for _, e := range listing.Entries {
		name := strings.TrimSuffix(strings.TrimPrefix(e.Key, prefix), "/")
		if _, err := lake.ParsePath(name); err == nil {
			e.Key = prefix + name
			entries = append(entries, e)
		}
	}
	// An object was listed before the folder of the same name, and hides it here as in Stat.
	slices.SortStableFunc(entries, byKey)
	return slices.CompactFunc(entries, func(a, b lake.Entry) bool { return a.Key == b.Key }), nil
}

// Buckets returns the buckets that the origin's identity owns, each with the time of its creation.
func (o *Origin) Buckets(ctx context.Context) ([]lake.Entry, error) {
	var buckets []lake.Entry
	for in := new(s3.ListBucketsInput); ; {
		var page *s3.ListBucketsOutput
		_, err := o.call(ctx, lake.CallList, func(c *s3.Client, option func(*s3.Options)) (err error) {
			page, err = c.ListBuckets(ctx, in, option)
			return err
		})
		if err != nil {
			return nil, o.failure(ctx, "list the buckets of", "", err)
		}
		for _, b := range page.Buckets {
			info := folderInfo()
			info.ModTime = aws.ToTime(b.CreationDate)
			buckets = append(buckets, lake.Entry{Key: aws.ToString(b.Name), Info: info})
		}
		if next := aws.ToString(page.ContinuationToken); next == "" || next == aws.ToString(in.ContinuationToken) {
			return buckets, nil
		}
		in.ContinuationToken = page.ContinuationToken
	}
}
