package http1

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	// smallBytes is the most that is cheaper to copy than to send from its file.
	smallBytes = 16 << 10
	// bufferBytes holds a header and four full TLS records.
	bufferBytes = 68 << 10

	statusLine = "HTTP/1.1 "
)

var errTooLong = errors.New("the answer is longer than its Content-Length")

// An Exchange is one request and its answer. Only [Exchange.Abort] is safe for concurrent use.
type Exchange struct {
	// Request is the request's header. The slices that it gives last until the handler returns.
	Request fasthttp.RequestHeader

	conn    *conn
	body    body
	closing bool // the connection closes after this answer

	buffer    *[]byte // from the server's pool; nil before Start
	held      []byte  // the part of the answer that hasn't left yet, in buffer
	bodyBytes int64
	owedBytes int64 // of the answer's body
	committed bool
	probed    bool // the answer's first byte has left, ahead of the rest
	sendErr   error
}

func (x *Exchange) begin() {
	x.body = newBody(x)
	x.closing = x.Request.ConnectionClose()
	x.bodyBytes, x.owedBytes, x.committed, x.probed, x.sendErr = 0, 0, false, false, nil
}

// finish sends what is held, and reports whether the client got a whole answer.
func (x *Exchange) finish() bool {
	if x.buffer == nil {
		return false
	}
	whole := x.owedBytes == 0 && x.flush(false) == nil
	x.conn.server.buffers.Put(x.buffer)
	x.buffer, x.held = nil, nil
	return whole
}

// Context ends when the connection does, or when [Exchange.CheckClient] finds the client gone.
func (x *Exchange) Context() context.Context { return x.conn.ctx }

// ClientIP returns the address that the connection came from, without its port.
func (x *Exchange) ClientIP() string { return x.conn.ip }

// Body returns the request's body, which ends in [io.ErrUnexpectedEOF] if it breaks off. The first
// read sends "100 Continue" to a client that waits for it. Read it before calling [Exchange.Start].
func (x *Exchange) Body() io.Reader { return &x.body }

// CheckClient ends the exchange's context if the client has closed the connection. It takes a
// millisecond, and is for a handler that is waiting anyway. So it first sends any of the body that
// is held; a header alone still waits.
func (x *Exchange) CheckClient() {
	if x.owedBytes < x.bodyBytes && x.flush(false) != nil {
		x.conn.cancel()
		return
	}
	x.conn.allowRead(time.Millisecond)
	switch _, err := x.conn.in.Peek(1); {
	case err == nil, errors.Is(err, os.ErrDeadlineExceeded):
	case errors.Is(err, io.EOF) && x.body.ended() && x.stillReads():
	default:
		x.conn.cancel()
	}
}

// stillReads tells a client that has only closed its own half from one that has gone, which answers a
// byte with a reset. Every answer starts with the same byte, so that one can be sent at any time.
func (x *Exchange) stillReads() bool {
	if !x.committed && !x.probed {
		x.probed = true
		_, x.sendErr = x.conn.out.send([]byte(statusLine[:1]), false)
	}
	return x.sendErr == nil && !x.conn.wasReset()
}

// Abort breaks the answer off while its handler is stuck in WriteFile, so that the client retries.
func (x *Exchange) Abort() {
	x.conn.cancel()
	// A reset needs a Close, which would wait for the stuck call.
	if half, ok := x.conn.socket().(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite() // fails only if the client has gone
	}
}

// Crowded reports whether half the connections that the server allows are open.
func (x *Exchange) Crowded() bool {
	s := x.conn.server
	s.mu.Lock()
	defer s.mu.Unlock()
	return 2*len(s.mu.conns) >= s.cfg.MaxConnections
}

// Committed reports whether any of the answer has left.
func (x *Exchange) Committed() bool { return x.committed }

// Start begins an answer whose body has that many bytes, in place of any answer begun before.
// After the exchange is committed it does nothing. The answer to a HEAD takes no body.
func (x *Exchange) Start(status int, fields Fields, length int64) {
	if x.committed {
		return
	}
	if x.buffer == nil {
		x.buffer = x.conn.server.buffers.Get().(*[]byte)
	}
	x.closing = x.closing || !x.body.ended() || x.conn.server.draining.Load()
	x.held = x.appendHeader((*x.buffer)[:0], status, fields, length)
	x.owedBytes = 0
	if hasContent(status) && !x.Request.IsHead() {
		x.owedBytes = length
	}
	x.bodyBytes = x.owedBytes
}

func hasContent(status int) bool {
	return status != http.StatusNoContent && status != http.StatusNotModified
}

func (x *Exchange) appendHeader(b []byte, status int, fields Fields, length int64) []byte {
	b = append(strconv.AppendInt(append(b, statusLine...), int64(status), 10), ' ')
	b = append(append(b, http.StatusText(status)...), "\r\n"...)
	b = append(append(b, x.conn.date()...), fields...)
	if hasContent(status) {
		b = append(strconv.AppendInt(append(b, "Content-Length: "...), length, 10), "\r\n"...)
	}
	if x.closing {
		b = append(b, "Connection: close\r\n"...)
	} else if !x.Request.IsHTTP11() {
		b = append(b, "Connection: keep-alive\r\n"...)
	}
	return append(b, "\r\n"...)
}

// Answer gives a whole answer at once, as [Exchange.Start] would begin one.
func (x *Exchange) Answer(status int, fields Fields, body []byte) {
	if !x.committed {
		x.Start(status, fields, int64(len(body)))
		_, _ = x.Write(body[:x.owedBytes]) // finish resets the connection after a failure
	}
}

// Write adds to the answer's body.
func (x *Exchange) Write(p []byte) (int, error) {
	if int64(len(p)) > x.owedBytes {
		return 0, errTooLong
	}
	if x.canHold(int64(len(p))) {
		x.held = append(x.held, p...)
		x.owedBytes -= int64(len(p))
		return len(p), nil
	}
	if err := x.flush(true); err != nil {
		return 0, err
	}
	n, err := x.conn.out.send(p, false)
	x.owedBytes -= int64(n)
	x.sendErr = err
	return n, err
}

// WriteFile adds the bytes [off, off+n) of f to the answer's body, and returns how many it added.
// It leaves f's position alone. If it is f that failed, the rest may still be written another way,
// and an error of its disk is an [*os.PathError].
func (x *Exchange) WriteFile(f *os.File, off, n int64) (int64, error) {
	if n > x.owedBytes {
		return 0, errTooLong
	}
	direct, ok := x.conn.out.(fileSender)
	if !ok || x.canHold(n) {
		return x.copyFile(f, off, n)
	}
	if err := x.flush(true); err != nil {
		return 0, err
	}
	sent, err := direct.sendFile(f, off, n)
	x.owedBytes -= sent
	return sent, err
}

// ReadFrom adds all of src, which must be an [*io.LimitedReader], to the answer's body. Between TCP
// connections Linux moves the bytes without copying them. If it is the client that fails, the
// exchange's context ends; otherwise the rest may still be written another way.
func (x *Exchange) ReadFrom(src io.Reader) (int64, error) {
	if limited, ok := src.(*io.LimitedReader); !ok || limited.N > x.owedBytes {
		return 0, errTooLong
	}
	if err := x.flush(true); err != nil {
		x.conn.cancel()
		return 0, err
	}
	deadline := time.Now().Add(x.conn.server.cfg.StallTimeout)
	x.conn.allowStall()
	n, err := io.Copy(x.conn.nc, src)
	x.owedBytes -= n
	switch { // the error doesn't say which end failed
	case err == nil:
	case !errors.Is(err, os.ErrDeadlineExceeded):
		x.CheckClient()
	case !x.conn.watched && !time.Now().Before(deadline):
		x.conn.cancel()
	}
	if err != nil && x.conn.ctx.Err() != nil {
		x.sendErr = err // bytes may have been taken from src and not sent, so nothing may follow
	}
	return n, err
}

// canHold reports whether n more bytes are better kept until the next write.
func (x *Exchange) canHold(n int64) bool {
	return n <= smallBytes && n <= int64(cap(x.held)-len(x.held)) && x.sendErr == nil
}

func (x *Exchange) copyFile(f *os.File, off, n int64) (done int64, err error) {
	for done < n {
		if len(x.held) == cap(x.held) {
			if err := x.flush(false); err != nil {
				return done, err
			}
		}
		room := x.held[len(x.held):cap(x.held)]
		m, err := f.ReadAt(room[:min(int64(len(room)), n-done)], off+done)
		x.held = x.held[:len(x.held)+m]
		x.owedBytes -= int64(m)
		done += int64(m)
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return done, err
		}
	}
	return done, nil
}

// flush sends what is held. With more, the kernel waits for the bytes that follow at once.
func (x *Exchange) flush(more bool) error {
	if len(x.held) > 0 && x.sendErr == nil {
		if x.probed && !x.committed {
			x.held = append(x.held[:0], x.held[1:]...)
		}
		x.committed = true
		_, x.sendErr = x.conn.out.send(x.held, more)
	}
	x.held = x.held[:0]
	return x.sendErr
}
