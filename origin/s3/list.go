package s3

import (
	"context"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/internal/flat"
)

const (
	// maxPageKeys is the most that S3 lists in one answer.
	maxPageKeys = 1000
	// directoryBucketSuffix ends the name of a bucket that lists in no order, and takes no key to start after.
	directoryBucketSuffix = "--x-s3"
)

// List implements [origin.Origin]. Folder markers, the empty objects whose keys end in a slash,
// are listed as files.
func (o *Origin) List(ctx context.Context, q origin.Query) (origin.Listing, error) {
	return o.lister.List(ctx, q)
}

// ReadDir implements [origin.Origin]. It leaves out keys that no path can name, such as "a//b".
func (o *Origin) ReadDir(ctx context.Context, key string) ([]lake.Entry, error) {
	return o.lister.ReadDir(ctx, key, o.StatFile)
}

// page is the Fetch function of a [flat.Lister].
func (o *Origin) page(ctx context.Context, r flat.PageRequest) (page flat.Page, err error) {
	// URL encoding carries keys that XML can't.
	in := &s3.ListObjectsV2Input{
		Bucket: &o.bucket, Prefix: &r.Prefix, MaxKeys: aws.Int32(int32(r.Limit)), EncodingType: types.EncodingTypeUrl, FetchOwner: aws.Bool(true),
	}
	page.Unordered = strings.HasSuffix(o.bucket, directoryBucketSuffix)
	if r.Delimiter != "" {
		in.Delimiter = &r.Delimiter
	}
	if r.After != "" && !page.Unordered {
		in.StartAfter = &r.After
	}
	if r.Token != "" {
		in.ContinuationToken = &r.Token
	}
	var out *s3.ListObjectsV2Output
	_, err = o.call(ctx, lake.CallList, func(c *s3.Client, option func(*s3.Options)) (err error) {
		out, err = c.ListObjectsV2(ctx, in, option)
		return err
	})
	if err == nil {
		err = readPage(&page, out)
	}
	if err != nil && !refusalIn(err).blamesKey() {
		return flat.Page{}, o.failure(ctx, "list", strings.TrimPrefix(r.Prefix, o.prefix), err)
	}
	return page, nil
}

func readPage(page *flat.Page, out *s3.ListObjectsV2Output) (err error) {
	page.More, page.Next = aws.ToBool(out.IsTruncated), aws.ToString(out.NextContinuationToken)
	for _, object := range out.Contents {
		page.Files = append(page.Files, objectEntry(&object))
	}
	for _, common := range out.CommonPrefixes {
		page.Folders = append(page.Folders, lake.Entry{Key: aws.ToString(common.Prefix), Info: flat.FolderInfo()})
	}
	if out.EncodingType != types.EncodingTypeUrl {
		return nil
	}
	for _, entries := range [][]lake.Entry{page.Files, page.Folders} {
		for i := range entries {
			if entries[i].Key, err = url.QueryUnescape(entries[i].Key); err != nil {
				return err
			}
		}
	}
	return nil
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
	info := flat.FileInfo(aws.ToString(object.ETag), aws.ToInt64(object.Size), listed.ModTime)
	return lake.Entry{Key: aws.ToString(object.Key), Info: info, Object: listed}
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
			info := flat.FolderInfo()
			info.ModTime = aws.ToTime(b.CreationDate)
			buckets = append(buckets, lake.Entry{Key: aws.ToString(b.Name), Info: info})
		}
		if next := aws.ToString(page.ContinuationToken); next == "" || next == aws.ToString(in.ContinuationToken) {
			return buckets, nil
		}
		in.ContinuationToken = page.ContinuationToken
	}
}
