package http1

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	// firstReadBufferBytes holds a usual header. A connection that sends more gets MaxHeaderBytes.
	firstReadBufferBytes = 4 << 10
	// lingerTime is how long a closing connection still takes input. Closing with input unread
	// sends a reset, which could overtake the answer.
	lingerTime = 2 * time.Second
)

// A conn is one client's connection. Only reset and closeIfIdle may be called from other goroutines.
type conn struct {
	server  *Server
	nc      net.Conn
	in      *bufio.Reader
	out     sender
	ip      string
	refused bool // it is past MaxConnections
	watched bool // for stalls, so that its writes need no deadline

	ctx    context.Context
	cancel context.CancelFunc
	// idle is set between requests. Whoever clears it owns the connection: its goroutine to
	// serve a request, or Shutdown to close it.
	idle atomic.Bool

	dateSecond int64
	dateField  Fields
}

func newConn(s *Server, nc net.Conn, refused bool) *conn {
	c := &conn{
		server:  s,
		nc:      nc,
		in:      bufio.NewReaderSize(nc, firstReadBufferBytes),
		refused: refused,
	}
	c.ip, _, _ = net.SplitHostPort(nc.RemoteAddr().String())
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

func (c *conn) serve() {
	defer c.nc.Close()
	defer c.cancel()
	defer func() {
		if v := recover(); v != nil {
			c.server.cfg.Log.Error("panic in an HTTP handler", "panic", v, "stack", string(debug.Stack()))
			c.reset()
		}
	}()

	cfg := &c.server.cfg
	stop, watched := c.watchStalls()
	if watched {
		defer stop()
	}
	c.watched, c.out = watched, newSender(c)
	if _, secure := c.nc.(*tls.Conn); secure && !watched {
		c.allowWrite(cfg.HeaderTimeout) // the first read shakes hands
	}
	x := &Exchange{conn: c}
	for wait := cfg.HeaderTimeout; c.awaitRequest(wait); wait = cfg.IdleTimeout {
		err := c.readHeader(&x.Request)
		x.begin()
		if status, reason := c.objection(err); status != 0 {
			x.closing = true
			cfg.Refuse(x, status, reason)
		} else {
			cfg.Handle(x)
		}
		if !x.finish() {
			c.reset()
			return
		}
		if x.closing {
			c.linger()
			return
		}
	}
}

// awaitRequest waits for the first byte of a request.
func (c *conn) awaitRequest(limit time.Duration) bool {
	if c.in.Buffered() > 0 {
		return true
	}
	c.allowRead(limit)
	c.idle.Store(true)
	if c.server.draining.Load() {
		return false
	}
	_, err := c.in.Peek(1)
	return c.idle.CompareAndSwap(true, false) && err == nil
}

func (c *conn) readHeader(h *fasthttp.RequestHeader) error {
	// Nearly always the header came whole, and needs no deadline.
	arrived, _ := c.in.Peek(c.in.Buffered())
	if n := len(arrived); n < 16 || string(arrived[n-4:]) != "\r\n\r\n" || arrived[0] < ' ' {
		c.allowRead(c.server.cfg.HeaderTimeout)
	}
	err := h.Read(c.in)
	if isTooLarge(err) && c.in.Size() < MaxHeaderBytes {
		c.in = bufio.NewReaderSize(c.in, MaxHeaderBytes)
		err = h.Read(c.in)
	}
	return err
}

func isTooLarge(err error) bool {
	_, ok := errors.AsType[*fasthttp.ErrSmallBuffer](err)
	return ok
}

// objection says why a request can't be handled, given the result of reading it. It never repeats
// fasthttp's message, which quotes the header and any credentials in it.
func (c *conn) objection(err error) (status int, reason string) {
	cfg := &c.server.cfg
	switch {
	case c.refused:
		return http.StatusServiceUnavailable, fmt.Sprintf("the node is at its limit of %d connections", cfg.MaxConnections)
	case err == nil:
		return 0, ""
	case isTooLarge(err):
		return http.StatusRequestHeaderFieldsTooLarge, fmt.Sprintf("the request's header is over the limit of %d KiB", MaxHeaderBytes>>10)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return http.StatusRequestTimeout, fmt.Sprintf("the request's header took over %v to arrive", cfg.HeaderTimeout)
	default:
		return http.StatusBadRequest, "the request is not well-formed HTTP/1.1"
	}
}

// A deadline fails to set only on a closed connection, which the next read or write reports.
func (c *conn) allowRead(d time.Duration)  { _ = c.nc.SetReadDeadline(time.Now().Add(d)) }
func (c *conn) allowWrite(d time.Duration) { _ = c.nc.SetWriteDeadline(time.Now().Add(d)) }

// allowStall bounds the next write, on a connection that isn't watched.
func (c *conn) allowStall() {
	if !c.watched {
		c.allowWrite(c.server.cfg.StallTimeout)
	}
}

// wasReset reports whether the client has answered our bytes by saying that it has closed.
func (c *conn) wasReset() bool {
	tcp, ok := c.socket().(*net.TCPConn)
	if !ok {
		return false
	}
	_, err := tcp.Write(nil)
	return err != nil
}

func (c *conn) date() Fields {
	if now := time.Now(); now.Unix() != c.dateSecond {
		c.dateSecond, c.dateField = now.Unix(), c.dateField[:0].AddTime("Date", now)
	}
	return c.dateField
}

func (c *conn) linger() {
	if half, ok := c.nc.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		c.allowRead(lingerTime)
		_, _ = io.Copy(io.Discard, c.nc) // ends at the client's close or the deadline
	}
}

// socket returns the connection beneath any TLS, which closes at once.
func (c *conn) socket() net.Conn {
	if secure, ok := c.nc.(*tls.Conn); ok {
		return secure.NetConn()
	}
	return c.nc
}

func (c *conn) closeIfIdle() {
	if c.idle.CompareAndSwap(true, false) {
		c.socket().Close()
	}
}

// reset closes the connection so that no client can take what it got for a whole answer.
func (c *conn) reset() {
	c.cancel()
	if tcp, ok := c.socket().(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // fails only if already closed
	}
	c.socket().Close()
}
