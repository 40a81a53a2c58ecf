package s3

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
)

// maxObjectBytes lies past the end of any object.
const maxObjectBytes = 1 << 50

var _ origin.Streamer = (*Origin)(nil)

// Read implements [origin.Origin].
func (o *Origin) Read(ctx context.Context, key string, v lake.Version, off int64, buffers [][]byte) error {
	wanted := lake.Range{Offset: off}
	for _, b := range buffers {
		wanted.Length += int64(len(b))
	}
	if wanted.Length == 0 {
		return nil
	}
	stream, err := o.Stream(ctx, key, origin.StreamRequest{Version: v, Range: wanted})
	if err != nil {
		return err
	}
	defer stream.Body.Close()
	for _, b := range buffers {
		if _, err := io.ReadFull(stream.Body, b); err != nil {
			return err
		}
	}
	return nil
}

// Stream implements [origin.Streamer]. A body that breaks off or trickles is taken up again where it stopped.
func (o *Origin) Stream(ctx context.Context, key string, r origin.StreamRequest) (*origin.Stream, error) {
	if err := o.checkKey(key); err != nil {
		return nil, err
	}
	stream, err := o.get(ctx, key, r)
	if err != nil {
		return nil, err
	}
	stream.Body = &resumingBody{origin: o, ctx: ctx, key: key, version: stream.Info.Version, body: stream.Body, off: stream.Off, end: stream.End}
	return stream, nil
}

// get makes one call. The body starts with the stream's bytes, and may go on past them.
func (o *Origin) get(ctx context.Context, key string, r origin.StreamRequest) (*origin.Stream, error) {
	if r.Range.Length <= 0 || r.Range.Offset >= maxObjectBytes {
		return nil, fmt.Errorf("read %q: %w", o.uri(key), lake.ErrRange)
	}
	in := &s3.GetObjectInput{Bucket: &o.bucket, Key: aws.String(o.prefix + key)}
	if r.Checksums {
		in.ChecksumMode = types.ChecksumModeEnabled // they come only with the whole object
	} else {
		in.Range = aws.String(rangeHeader(r.Range))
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

func rangeHeader(r lake.Range) string {
	switch {
	case r.Offset < 0:
		return fmt.Sprintf("bytes=%d", max(r.Offset, -maxObjectBytes))
	case r.Length >= maxObjectBytes:
		return fmt.Sprintf("bytes=%d-", r.Offset)
	default:
		return fmt.Sprintf("bytes=%d-%d", r.Offset, r.Offset+r.Length-1)
	}
}

// leaveChecksums keeps the SDK from hashing a body, which may not be read to its end.
func leaveChecksums(opts *s3.Options) {
	opts.APIOptions = append(opts.APIOptions, func(stack *middleware.Stack) error {
		_, _ = stack.Deserialize.Remove("AWSChecksum:ValidateOutputPayloadChecksum") // if it is there
		return nil
	})
}

func checkAnswer(out *s3.GetObjectOutput, header http.Header, r origin.StreamRequest) (*origin.Stream, error) {
	// Without a Content-Range, the body is the whole object.
	length, first, last := out.ContentLength, int64(0), aws.ToInt64(out.ContentLength)-1
	if out.ContentRange != nil {
		length = new(int64)
		if _, err := fmt.Sscanf(*out.ContentRange, "bytes %d-%d/%d", &first, &last, length); err != nil || *length < 0 {
			return nil, fmt.Errorf("%w: the store sent Content-Range %q", lake.ErrOrigin, *out.ContentRange)
		}
	}
	info, err := objectInfo(header, length, out.LastModified)
	if err != nil {
		return nil, err
	}
	if r.Checksums {
		info.Headers = info.Headers.WithChecksums(checksumLines(header))
	}
	off, end := r.Range.In(info.Length)
	switch {
	case r.Version != lake.Version{} && r.Version != info.Version:
		return nil, lake.ErrChanged
	case off == end && info.Length > 0:
		return nil, lake.ErrRange
	case first != off || last < end-1:
		return nil, fmt.Errorf("%w: the store sent bytes %d-%d when asked for %d-%d", lake.ErrOrigin, first, last, off, end-1)
	}
	return &origin.Stream{Info: info, Body: out.Body, Off: off, End: end}, nil
}

// A resumingBody gives the bytes [off, end) of a version, from as many answers as it takes.
type resumingBody struct {
	origin  *Origin
	ctx     context.Context
	key     string
	version lake.Version

	body     io.ReadCloser
	off, end int64
	breaks   int
	broken   error // what ended body early
	err      error // once set, the result of every read
}

func (b *resumingBody) Read(p []byte) (n int, err error) {
	for n == 0 && len(p) > 0 && b.err == nil {
		switch {
		case b.off == b.end:
			b.err = io.EOF
		case b.broken != nil:
			b.err = b.resume()
		default:
			n, b.broken = b.body.Read(p[:min(int64(len(p)), b.end-b.off)])
			b.off += int64(n)
		}
	}
	return n, b.err
}

func (b *resumingBody) resume() error {
	b.body.Close()
	b.body = http.NoBody
	if b.breaks++; !b.origin.backOff(b.ctx, b.breaks) {
		return b.origin.failure(b.ctx, "read", b.key, b.broken)
	}
	rest, err := b.origin.get(b.ctx, b.key, origin.StreamRequest{Version: b.version, Range: lake.Range{Offset: b.off, Length: b.end - b.off}})
	if err == nil {
		b.body, b.broken = rest.Body, nil
	}
	return err
}

func (b *resumingBody) Close() error { return b.body.Close() }
