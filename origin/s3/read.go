package s3

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/internal/flat"
)

var _ origin.Streamer = (*Origin)(nil)

// Read implements [origin.Origin].
func (o *Origin) Read(ctx context.Context, key string, v lake.Version, off int64, buffers [][]byte) error {
	return flat.Read(ctx, o, key, v, off, buffers)
}

// Stream implements [origin.Streamer]. A body that breaks off or trickles is taken up again where it stopped.
func (o *Origin) Stream(ctx context.Context, key string, r origin.StreamRequest) (*origin.Stream, error) {
	if err := o.checkKey(key); err != nil {
		return nil, err
	}
	return flat.Resumer{
		Get: func(r origin.StreamRequest) (*origin.Stream, error) { return o.get(ctx, key, r) },
		Broke: func(breaks int, cause error) error {
			if o.backOff(ctx, breaks) {
				return nil
			}
			return o.failure(ctx, "read", key, cause)
		},
	}.Stream(r)
}

// get makes one call. The body starts with the stream's bytes, and may go on past them.
func (o *Origin) get(ctx context.Context, key string, r origin.StreamRequest) (*origin.Stream, error) {
	if r.Range.Length <= 0 || r.Range.Offset >= flat.MaxObjectBytes {
		return nil, fmt.Errorf("read %q: %w", o.uri(key), lake.ErrRange)
	}
	in := &s3.GetObjectInput{Bucket: &o.bucket, Key: aws.String(o.prefix + key)}
	if r.Checksums {
		in.ChecksumMode = types.ChecksumModeEnabled // they come only with the whole object
	} else {
		in.Range = aws.String(flat.RangeHeader(r.Range))
	}
	pinned := r.Version != lake.Version{}
	if pinned {
		in.IfMatch = aws.String(`"` + r.Version.Tag + `"`)
	}
	var out *s3.GetObjectOutput
	header, err := o.call(ctx, lake.CallGet, func(c *s3.Client, option func(*s3.Options)) (err error) {
		out, err = c.GetObject(ctx, in, option, leaveChecksums)
		return err
	})
	switch status := refusalIn(err).Status; {
	case err == nil:
	case pinned && (status == http.StatusNotFound || status == http.StatusPreconditionFailed || status == http.StatusRequestedRangeNotSatisfiable):
		return nil, fmt.Errorf("read %q: %w", o.uri(key), lake.ErrChanged)
	case status == http.StatusRequestedRangeNotSatisfiable:
		return nil, fmt.Errorf("read %q: %w", o.uri(key), lake.ErrRange)
	default:
		return nil, o.failure(ctx, "read", key, err)
	}
	stream, err := checkAnswer(out, header, r)
	if err != nil {
		out.Body.Close()
		return nil, fmt.Errorf("read %q: %w", o.uri(key), err)
	}
	return stream, nil
}

// leaveChecksums keeps the SDK from hashing a body, which may not be read to its end.
func leaveChecksums(opts *s3.Options) {
	opts.APIOptions = append(opts.APIOptions, func(stack *middleware.Stack) error {
		_, _ = stack.Deserialize.Remove("AWSChecksum:ValidateOutputPayloadChecksum") // if it is there
		return nil
	})
}

func checkAnswer(out *s3.GetObjectOutput, header http.Header, r origin.StreamRequest) (*origin.Stream, error) {
	sent, err := flat.ParseExtent(aws.ToString(out.ContentRange), *cmp.Or(out.ContentLength, new(int64(-1))))
	if err != nil {
		return nil, err
	}
	info, err := objectInfo(header, &sent.Length, out.LastModified)
	if err != nil {
		return nil, err
	}
	if r.Checksums {
		info.Headers = info.Headers.WithChecksums(checksumLines(header))
	}
	return flat.Check(r, info, sent, out.Body)
}
