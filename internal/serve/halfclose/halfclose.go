// Package halfclose lets a [net/http] server answer a client that closes its own half of the connection
// after its request. By itself the server takes that for the client's leaving, and cancels the request.
//
// The two look alike until the client is sent a byte, which one that has left answers with a reset. Every
// answer starts with the same byte, so that one is sent ahead, as package http1 does.
package halfclose

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

const (
	// The first byte of an answer: that of its status line, or the type of a TLS record of data.
	plainStart = 'H'
	tlsStart   = 23

	lookEvery = 50 * time.Millisecond
)

// Listener prepares the TCP connections of l for [Allow]. Any TLS goes on top of it.
func Listener(l net.Listener) net.Listener { return listener{l} }

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if s, ok := c.(socket); ok {
		return &conn{socket: s}, err
	}
	return c, err
}

type socket interface {
	net.Conn
	CloseWrite() error
	SetLinger(seconds int) error
}

type connKey struct{}

// Allow makes the context of a request that came through a [Listener] last until its client has really
// gone. Call it once the server's Handler and ConnContext are set.
func Allow(s *http.Server) {
	next, prepare := s.Handler, s.ConnContext
	s.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		if prepare != nil {
			ctx = prepare(ctx, c)
		}
		if secure, ok := c.(interface{ NetConn() net.Conn }); ok {
			if beneath, ok := secure.NetConn().(*conn); ok {
				c = beneath
			}
		}
		return context.WithValue(ctx, connKey{}, c)
	}
	s.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c, ok := r.Context().Value(connKey{}).(*conn); ok && r.ProtoMajor == 1 {
			ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
			defer cancel()
			c.expectAnswer()
			secure := r.TLS != nil
			defer context.AfterFunc(r.Context(), func() {
				c.awaitReset(ctx, secure)
				cancel()
			})()
			r = r.WithContext(ctx)
		}
		next.ServeHTTP(w, r)
	})
}

type conn struct {
	socket

	mu    sync.Mutex // leaf lock
	due   bool       // an answer is to come, and none of it has left
	ahead bool       // the first byte of the next write has left
}

// NetConn returns the connection beneath, as [crypto/tls.Conn.NetConn] does.
func (c *conn) NetConn() net.Conn { return c.socket }

func (c *conn) expectAnswer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.due = !c.ahead
}

func (c *conn) Write(p []byte) (int, error) {
	skip := 0
	c.mu.Lock()
	if len(p) > 0 {
		if c.ahead {
			skip = 1
		}
		c.due, c.ahead = false, false
	}
	c.mu.Unlock()
	n, err := c.socket.Write(p[skip:])
	return skip + n, err
}

// awaitReset returns when the connection is reset or closed, or ctx ends.
func (c *conn) awaitReset(ctx context.Context, secure bool) {
	start := []byte{plainStart}
	if secure {
		start[0] = tlsStart
	}
	c.mu.Lock()
	if c.due {
		n, _ := c.socket.Write(start) // the next write reports a failure too
		c.due, c.ahead = false, n == 1
	}
	c.mu.Unlock()
	for ticks := time.Tick(lookEvery); ; {
		// A handler that waits for long renews the deadline only when it writes.
		if _, err := c.socket.Write(nil); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}
