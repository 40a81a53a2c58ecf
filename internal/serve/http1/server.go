// Package http1 is a small HTTP/1.1 server for handing out byte ranges of files. It does what
// general servers make awkward:
//
//   - An answer's header waits for its body, so a handler can take the answer back until then.
//   - A header and a small body leave in one write; a large body follows its header by sendfile.
//   - Every answer states its length, and one that falls short resets the connection.
//   - A request on an open connection allocates nothing.
//
// Requests are parsed by fasthttp, and their targets reach the handler exactly as they were sent.
package http1

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// MaxHeaderBytes bounds a request's line and header fields together.
	MaxHeaderBytes = 32 << 10

	// maxRefusals is how many connections past the limit are told so at a time. More are just closed.
	maxRefusals = 64
	// acceptPause lets a shortage of descriptors pass.
	acceptPause = 50 * time.Millisecond
)

// Config sets up a [Server]. Every field is required.
type Config struct {
	// Handle answers a request. It must not use the exchange after it returns.
	Handle func(*Exchange)
	// Refuse answers a request that is malformed or past a limit. The connection then closes.
	Refuse func(x *Exchange, status int, reason string)
	Log    *slog.Logger

	MaxConnections int
	// HeaderTimeout bounds the arrival of a request's header from its first byte, and a new
	// connection's wait for that byte.
	HeaderTimeout time.Duration
	// IdleTimeout bounds the wait between requests.
	IdleTimeout time.Duration
	// StallTimeout bounds each pause in the middle of a body, in either direction.
	StallTimeout time.Duration
}

// A Server serves HTTP/1.1 and HTTP/1.0 on any number of listeners.
type Server struct {
	cfg      Config
	buffers  sync.Pool // of *[]byte, for answers
	draining atomic.Bool
	running  sync.WaitGroup // connections; added to only under mu, while not draining

	mu struct {
		sync.Mutex
		listeners []net.Listener
		conns     map[*conn]struct{}
		refusals  int // how many of conns are past the limit
	}
}

// New returns a server that is not yet serving.
func New(cfg Config) *Server {
	s := &Server{cfg: cfg}
	s.buffers.New = func() any { return new(make([]byte, 0, bufferBytes)) }
	s.mu.conns = map[*conn]struct{}{}
	return s
}

// Serve accepts connections until [Server.Shutdown], and then returns nil. Only plain TCP
// connections get sendfile.
func (s *Server) Serve(l net.Listener) error {
	s.mu.Lock()
	s.mu.listeners = append(s.mu.listeners, l)
	s.mu.Unlock()
	defer l.Close()

	for !s.draining.Load() {
		nc, err := l.Accept()
		switch {
		case err == nil:
			s.admit(nc)
		case s.draining.Load():
		case errors.Is(err, net.ErrClosed):
			return err
		default:
			s.cfg.Log.Warn("accepting an HTTP connection", "error", err)
			time.Sleep(acceptPause)
		}
	}
	return nil
}

func (s *Server) admit(nc net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	refused := len(s.mu.conns)-s.mu.refusals >= s.cfg.MaxConnections
	if s.draining.Load() || (refused && s.mu.refusals >= maxRefusals) {
		nc.Close()
		return
	}
	c := newConn(s, nc, refused)
	s.mu.conns[c] = struct{}{}
	if refused {
		s.mu.refusals++
	}
	s.running.Go(func() {
		defer s.remove(c)
		c.serve()
	})
}

func (s *Server) remove(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.mu.conns, c)
	if c.refused {
		s.mu.refusals--
	}
}

// Shutdown closes the listeners and the idle connections, and waits for the requests under way,
// whose answers say "Connection: close". If ctx ends first it resets their connections, waits for
// their handlers, and returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	s.draining.Store(true)
	for _, l := range s.mu.listeners {
		l.Close()
	}
	for c := range s.mu.conns {
		c.closeIfIdle()
	}
	s.mu.Unlock()

	stop := context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for c := range s.mu.conns {
			go c.reset() // it waits for a sendfile, which may be stuck on a disk
		}
	})
	s.running.Wait()
	if !stop() {
		return ctx.Err()
	}
	return nil
}
