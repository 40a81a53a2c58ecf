package webhdfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin/internal/remote"
)

var errHiddenWriter = fmt.Errorf("%w: the file is still being written, and this server doesn't tell how long it is by now; "+
	"mount a namenode in place of HttpFS", lake.ErrUnsupported)

// Read implements [origin.Origin].
func (o *Origin) Read(ctx context.Context, key string, v lake.Version, off int64, buffers [][]byte) error {
	return o.on("read", key, func(name string) error {
		_, err := remote.Try(ctx, lake.CallGet, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, o.read(ctx, name, v, off, 0, buffers)
		})
		return err
	})
}

// read looks at the version even if the bytes didn't come, since a change is the likely cause.
func (o *Origin) read(ctx context.Context, name string, v lake.Version, off, skip int64, buffers [][]byte) error {
	goesOn, readErr := o.fill(ctx, name, v, off, skip, buffers)
	if errors.Is(readErr, errNoServer) {
		return readErr
	}
	switch file, err := o.stat(ctx, name); {
	case errors.Is(err, lake.ErrNotFound), err == nil && (file.versionAt(v.Length) != v || file.Length > v.Length):
		return lake.ErrChanged
	case err != nil:
		return err
	case errors.Is(readErr, lake.ErrNotFound): // it was away for a moment
		return lake.ErrChanged
	case errors.Is(readErr, lake.ErrRange) && skip == 0 && off >= file.Length && file.Length > 0:
		// Of a file that is being written, the namenode lets a read start only in the bytes that it knows of.
		return o.read(ctx, name, v, file.Length-1, off-file.Length+1, buffers)
	case goesOn && o.hidesWriters.Load():
		return errHiddenWriter
	case goesOn && file.Length == v.Length: // a listing gave the version, and Stat will give a longer one
		return lake.ErrChanged
	}
	return readErr
}

// fill reads from off, and puts what follows skip bytes into the buffers. If they end where the version
// does, it reports whether the file goes on.
func (o *Origin) fill(ctx context.Context, name string, v lake.Version, off, skip int64, buffers [][]byte) (goesOn bool, err error) {
	length := skip
	for _, b := range buffers {
		length += int64(len(b))
	}
	if length == 0 {
		return false, nil
	}
	if off+length == v.Length {
		length++
	}
	query := url.Values{"op": {"OPEN"}, "offset": {strconv.FormatInt(off, 10)}, "length": {strconv.FormatInt(length, 10)}}
	resp, err := o.servers.send(ctx, name, query)
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	if resp.ContentLength > length {
		return false, fmt.Errorf("%w: the server sent %d bytes when asked for %d", lake.ErrUnsupported, resp.ContentLength, length)
	}
	if _, err := io.CopyN(io.Discard, resp.Body, skip); err != nil {
		return false, remote.Unreachable(err)
	}
	for _, b := range buffers {
		if _, err := io.ReadFull(resp.Body, b); err != nil {
			return false, remote.Unreachable(err)
		}
	}
	more, _ := io.CopyN(io.Discard, resp.Body, 1) // a failure past the bytes that were wanted is none
	return more > 0, nil
}

// readableLength returns the length of an open file to which the namenode gives that one. Only the
// datanodes know what has been flushed.
func (o *Origin) readableLength(ctx context.Context, name string, length int64) (int64, error) {
	off := max(length-1, 0) // the namenode refuses an offset past the bytes that it knows of
	return remote.Try(ctx, lake.CallHead, func(ctx context.Context) (int64, error) {
		resp, err := o.servers.send(ctx, name, url.Values{"op": {"OPEN"}, "offset": {strconv.FormatInt(off, 10)}})
		if errors.Is(err, lake.ErrDenied) { // and so will a read be
			return length, nil
		} else if err != nil {
			return 0, err
		}
		defer resp.Body.Close()
		rest := resp.ContentLength
		if rest < 0 {
			if rest, err = io.Copy(io.Discard, resp.Body); err != nil {
				return 0, remote.Unreachable(err)
			}
		}
		return off + rest, nil
	})
}

// mayBeOpen asks whether a file is being written, and if not, whether it was closed only after it had that
// length. If the server won't say, that is left for a read to find out, unless the file is empty, which no
// read follows.
func (o *Origin) mayBeOpen(ctx context.Context, name string, length int64) (open, justClosed bool, err error) {
	if !o.hidesWriters.Load() {
		var answer struct {
			LocatedBlocks *struct {
				IsUnderConstruction bool
				FileLength          int64
			}
		}
		err := o.servers.ask(ctx, lake.CallHead, name, url.Values{"op": {"GET_BLOCK_LOCATIONS"}, "length": {"1"}}, &answer)
		switch blocks := answer.LocatedBlocks; {
		case err == nil && blocks != nil:
			return blocks.IsUnderConstruction, !blocks.IsUnderConstruction && blocks.FileLength != length, nil
		case errors.Is(err, lake.ErrDenied): // and so will a read be
			return false, false, nil
		case err != nil && !lacksOperation(err):
			return false, false, err
		}
		o.hidesWriters.Store(true)
	}
	return length == 0, false, nil
}

// lacksOperation tells a server that doesn't know a call from a gateway that is out of order for now.
func lacksOperation(err error) bool {
	r, ok := errors.AsType[*remote.Refusal](err)
	return ok && (r.Status == http.StatusBadRequest || r.Status == http.StatusNotImplemented)
}
