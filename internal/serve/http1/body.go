package http1

import (
	"bytes"
	"errors"
	"io"
	"net/http/httputil"
)

// chunked is the length that fasthttp gives a body with "Transfer-Encoding: chunked".
const chunked = -1

// maxTrailerLines bounds the fields after a chunked body, which are skipped.
const maxTrailerLines = 32

// A body reads a request's body and no further, so that the next request can follow it.
type body struct {
	x         *Exchange
	leftBytes int64     // or chunked
	chunks    io.Reader // decodes a chunked body once it has begun
	begun     bool
	err       error // once set, the result of every read
}

func newBody(x *Exchange) body {
	b := body{x: x, leftBytes: int64(x.Request.ContentLength())}
	if b.leftBytes <= 0 && b.leftBytes != chunked {
		b.err = io.EOF
	}
	return b
}

func (b *body) ended() bool { return errors.Is(b.err, io.EOF) }

func (b *body) Read(p []byte) (n int, err error) {
	if b.err == nil && !b.begun {
		b.begun, b.err = true, b.begin()
	}
	if b.err != nil {
		return 0, b.err
	}
	c := b.x.conn
	c.allowRead(c.server.cfg.StallTimeout)
	if b.chunks != nil {
		if n, b.err = b.chunks.Read(p); b.ended() {
			b.err = b.skipTrailer()
		}
		return n, b.err
	}

	n, b.err = c.in.Read(p[:min(int64(len(p)), b.leftBytes)])
	if b.leftBytes -= int64(n); b.leftBytes == 0 {
		b.err = io.EOF
	} else if b.ended() {
		b.err = io.ErrUnexpectedEOF
	}
	return n, b.err
}

func (b *body) begin() error {
	if b.leftBytes == chunked {
		b.chunks = httputil.NewChunkedReader(b.x.conn.in)
	}
	if request := &b.x.Request; request.IsHTTP11() && bytes.EqualFold(request.Peek("Expect"), []byte("100-continue")) {
		_, err := b.x.conn.out.send([]byte("HTTP/1.1 100 Continue\r\n\r\n"), false)
		return err
	}
	return nil
}

// skipTrailer returns io.EOF if it reaches the empty line that ends a chunked body.
func (b *body) skipTrailer() error {
	for range maxTrailerLines {
		line, err := b.x.conn.in.ReadSlice('\n')
		if err != nil {
			break
		}
		if string(line) == "\r\n" {
			return io.EOF
		}
	}
	return io.ErrUnexpectedEOF
}
