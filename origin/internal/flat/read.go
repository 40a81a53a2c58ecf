package flat

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
)

// MaxObjectBytes lies past the end of any object.
const MaxObjectBytes = 1 << 50

// Read implements the method of origin.Origin.
func Read(ctx context.Context, o origin.Streamer, key string, v lake.Version, off int64, buffers [][]byte) error {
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

// RangeHeader spells a range for HTTP.
func RangeHeader(r lake.Range) string {
	switch {
	case r.Offset < 0:
		return fmt.Sprintf("bytes=%d", max(r.Offset, -MaxObjectBytes))
	case r.Length >= MaxObjectBytes:
		return fmt.Sprintf("bytes=%d-", r.Offset)
	default:
		return fmt.Sprintf("bytes=%d-%d", r.Offset, r.Offset+r.Length-1)
	}
}

// An Extent says that a body has the bytes [Off, End) of an object of that Length.
type Extent struct{ Off, End, Length int64 }

// ParseExtent reads an answer's headers. Without a Content-Range, the body is the whole object.
func ParseExtent(contentRange string, contentLength int64) (Extent, error) {
	if contentRange == "" {
		return Extent{0, contentLength, contentLength}, nil
	}
	var e Extent
	if _, err := fmt.Sscanf(contentRange, "bytes %d-%d/%d", &e.Off, &e.End, &e.Length); err != nil || e.Length < 0 {
		return Extent{}, fmt.Errorf("%w: the store sent Content-Range %q", lake.ErrOrigin, contentRange)
	}
	e.End++
	return e, nil
}

// Check holds an answer against its request, since not every store honours conditions and ranges. The
// body may go on past the stream's bytes.
func Check(r origin.StreamRequest, info lake.Info, sent Extent, body io.ReadCloser) (*origin.Stream, error) {
	off, end := r.Range.In(info.Length)
	switch {
	case r.Version != lake.Version{} && r.Version != info.Version:
		return nil, lake.ErrChanged
	case off == end && info.Length > 0:
		return nil, lake.ErrRange
	case sent.Off != off || sent.End < end:
		return nil, fmt.Errorf("%w: the store sent bytes %d-%d when asked for %d-%d", lake.ErrOrigin, sent.Off, sent.End-1, off, end-1)
	}
	return &origin.Stream{Info: info, Body: body, Off: off, End: end}, nil
}

// A Resumer streams one object, from as many answers as it takes.
type Resumer struct {
	// Get makes one call.
	Get func(origin.StreamRequest) (*origin.Stream, error)
	// Broke hears of each body that ends early, counted from 1. It returns nil when it is time to go on.
	Broke func(breaks int, cause error) error
}

// Stream implements the method of origin.Streamer.
func (r Resumer) Stream(request origin.StreamRequest) (*origin.Stream, error) {
	stream, err := r.Get(request)
	if err != nil {
		return nil, err
	}
	stream.Body = &resumingBody{Resumer: r, version: stream.Info.Version, body: stream.Body, off: stream.Off, end: stream.End}
	return stream, nil
}

// A resumingBody gives the bytes [off, end) of a version.
type resumingBody struct {
	Resumer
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
	b.breaks++
	if err := b.Broke(b.breaks, b.broken); err != nil {
		return err
	}
	rest, err := b.Get(origin.StreamRequest{Version: b.version, Range: lake.Range{Offset: b.off, Length: b.end - b.off}})
	if err == nil {
		b.body, b.broken = rest.Body, nil
	}
	return err
}

func (b *resumingBody) Close() error { return b.body.Close() }
