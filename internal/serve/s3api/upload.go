package s3api

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"os"
	"strconv"
	"strings"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/lake"
)

const (
	// maxDocumentBytes bounds an XML body from a client. Ten thousand parts fit.
	maxDocumentBytes = 4 << 20
	// chunkBytes is the size of the pieces in which a body goes to the origin.
	chunkBytes = 64 << 10
	// expectBytes is the size from which the origin is asked before a body is sent. A store that
	// refuses a larger one closes the connection with it unread, and the refusal may be lost.
	expectBytes = 256 << 10
	// chunked is the length that fasthttp and net/http give a body with "Transfer-Encoding: chunked".
	chunked = -1
)

// A producer writes a request's body. It returns the failures of its source; those of dst it may
// return or not, since the call that reads from dst reports them.
type producer func(dst io.Writer) error

// streamBody sends the client's body on as it comes. The body keeps its last bytes back until its
// checks have passed, so the origin never gets the whole of a bad one.
func (w *relay) streamBody() error {
	body, err := w.signed.Body(&w.x.Request, w.x.Body())
	if err != nil {
		return bodyError(err)
	}
	if body.Length < 0 {
		return failf(http.StatusLengthRequired, "MissingContentLength", "an upload needs a Content-Length or an x-amz-decoded-content-length")
	}
	// MinIO hangs up as soon as it has refused a conditional write, whatever its size.
	if conditional := w.header("If-Match") != nil || w.header("If-None-Match") != nil; body.Length >= expectBytes || conditional && body.Length > 0 {
		w.out.Header.Set("Expect", "100-continue")
	}

	trailer, checksum := body.Trailer()
	if trailer != "" && body.Length > 0 {
		w.streamWithTrailer(body, trailer)
		return nil
	}
	if trailer != "" {
		w.out.Header.Set(trailer, checksum) // an empty body has been read already
	}
	if w.out.ContentLength = body.Length; body.Length > 0 {
		w.produce = func(dst io.Writer) error {
			_, _ = io.CopyBuffer(dst, body, make([]byte, chunkBytes))
			return bodyError(body.Err())
		}
	}
	return nil
}

// streamWithTrailer sends a body in unsigned aws-chunked form, the only way to give the origin a
// checksum that arrives last. A multipart upload that began with a checksum needs one on every part.
func (w *relay) streamWithTrailer(body *auth.Body, trailer string) {
	h := w.out.Header
	h.Set("Content-Encoding", strings.TrimSuffix("aws-chunked,"+h.Get("Content-Encoding"), ","))
	h.Set("X-Amz-Content-Sha256", "STREAMING-UNSIGNED-PAYLOAD-TRAILER")
	h.Set("X-Amz-Decoded-Content-Length", strconv.FormatInt(body.Length, 10))
	h.Set("X-Amz-Trailer", trailer)
	w.out.ContentLength = chunked

	w.produce = func(dst io.Writer) error {
		// The framing is HTTP's own. S3 refuses small chunks, so they are gathered.
		framing := httputil.NewChunkedWriter(dst)
		chunks := bufio.NewWriterSize(framing, chunkBytes)
		if _, err := chunks.ReadFrom(body); err == nil && chunks.Flush() == nil && framing.Close() == nil {
			_, checksum := body.Trailer()
			fmt.Fprintf(dst, "%s:%s\r\n\r\n", trailer, checksum)
		}
		return bodyError(body.Err())
	}
}

// holdBody reads the client's document whole, and sends it on as it is.
func (w *relay) holdBody() error {
	document, err := w.readDocument()
	if err != nil {
		return err
	}
	// Some calls need a checksum, and the client's may have been a trailer, which is spent.
	if w.op.selector == "tagging" && w.header("X-Amz-Trailer") != nil {
		w.out.Header.Del("X-Amz-Sdk-Checksum-Algorithm")
		w.out.Header.Set("Content-Md5", contentMD5(document))
	}
	w.setBody(document)
	return nil
}

func (w *relay) setBody(document []byte) {
	if w.out.ContentLength = int64(len(document)); len(document) > 0 {
		w.produce = func(dst io.Writer) error {
			_, _ = dst.Write(document)
			return nil
		}
	}
}

func (r *request) readDocument() ([]byte, error) {
	body, err := r.signed.Body(&r.x.Request, r.x.Body())
	if err != nil {
		return nil, bodyError(err)
	}
	var document []byte
	if body.Length <= maxDocumentBytes {
		if document, err = io.ReadAll(io.LimitReader(body, maxDocumentBytes+1)); err != nil {
			return nil, bodyError(err)
		}
	}
	if max(body.Length, int64(len(document))) > maxDocumentBytes {
		return nil, failf(http.StatusBadRequest, "MaxMessageLengthExceeded", "the body is over the limit of %v", lake.Size(maxDocumentBytes))
	}
	return document, nil
}

// bodyError puts a failure to read the client's body, if there was one, down to the client.
func bodyError(err error) error {
	switch {
	case err == nil || errors.Is(err, lake.ErrInvalid) || errors.Is(err, lake.ErrUnauthenticated):
		return err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return failf(http.StatusBadRequest, "RequestTimeout", "the body stopped arriving")
	default:
		return fmt.Errorf("%w: %w", auth.ErrIncomplete, err)
	}
}
