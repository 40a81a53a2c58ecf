// Package webhdfs serves Hadoop's REST protocol from a node, so that a stock scheduler takes its
// split placement from the ring: each section of a file is reported as a block on the hosts of its
// preferred nodes. A node plays both namenode and datanode, and redirects only to itself.
//
// WebHDFS clients can't prove who they are. Access goes by network and by mount alone.
package webhdfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/internal/serve/halfclose"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
)

// Config describes a server. Node and Mounts are required.
type Config struct {
	Node *node.Node
	// Guard gets the audit events.
	Guard *auth.Guard
	// Mounts names the mounts that are served.
	Mounts []string
	// Allow lists the client networks; only loopback by default.
	Allow []netip.Prefix

	// Locate returns the hosts of a section's preferred nodes, best first. Without it, blocks have
	// no hosts.
	Locate func(p lake.Path, section int64) []Host
	// Changing is called before a write, and done after it but before its answer, even if it failed. By
	// then every node must have forgotten the paths and all under them. By default only this node does.
	// An error refuses the write.
	Changing func(paths ...lake.Path) (done func(), err error)

	// IdleTimeout bounds the wait for a request's headers, and between requests; 1 minute by default.
	IdleTimeout time.Duration
	// StallTimeout is how long a client may neither read nor write in the middle of a file; 10
	// minutes by default. Hadoop leaves streams open while it computes, and fails if they close.
	StallTimeout time.Duration

	Log *slog.Logger
}

// A Host is a node's machine, as a scheduler knows it.
type Host struct {
	// Name is what schedulers compare with the names of their workers; the IP address by default.
	Name string
	IP   string
	// Port only tells apart the nodes of one machine: clients never dial it.
	Port int
}

// A Server answers WebHDFS requests.
type Server struct {
	cfg  Config
	http http.Server
}

const (
	maxHeaderBytes = 28 << 10 // net/http allows 4 KiB more
	// What waits in a socket's buffer has been fetched, and may never be read.
	sendBufferBytes = 128 << 10
)

// New checks the configuration, and starts nothing.
func New(cfg Config) (*Server, error) {
	if len(cfg.Mounts) == 0 {
		return nil, errors.New("WebHDFS clients can't sign, so name the mounts that they may use, with --webhdfs-mount")
	}
	for _, name := range cfg.Mounts {
		if _, err := cfg.Node.Mounts().Get(name); err != nil {
			return nil, fmt.Errorf("--webhdfs-mount: %w", err)
		}
	}
	cfg.Mounts = slices.Compact(slices.Sorted(slices.Values(cfg.Mounts)))
	if len(cfg.Allow) == 0 {
		cfg.Allow = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}
	}
	if cfg.Locate == nil {
		cfg.Locate = func(lake.Path, int64) []Host { return nil }
	}
	if cfg.Changing == nil {
		cfg.Changing = func(paths ...lake.Path) (func(), error) {
			return func() {
				for _, p := range paths {
					cfg.Node.Forget(p)
				}
			}, nil
		}
	}
	cfg.Guard = cmp.Or(cfg.Guard, auth.NewGuard(nil))
	cfg.IdleTimeout = cmp.Or(cfg.IdleTimeout, time.Minute)
	cfg.StallTimeout = cmp.Or(cfg.StallTimeout, 10*time.Minute)
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))

	s := &Server{cfg: cfg}
	s.http = http.Server{
		Handler:        http.HandlerFunc(s.serve), // no ServeMux, which would resolve ".." by a redirect
		MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout:    cfg.IdleTimeout,
		WriteTimeout:   cfg.IdleTimeout,
		IdleTimeout:    cfg.IdleTimeout,
		ErrorLog:       slog.NewLogLogger(cfg.Log.Handler(), slog.LevelWarn),
		ConnContext:    prepareSocket,
		Protocols:      new(http.Protocols),

		DisableGeneralOptionsHandler: true,
	}
	s.http.Protocols.SetHTTP1(true) // pacing and aborting both go by the socket
	halfclose.Allow(&s.http)
	return s, nil
}

// Serve answers on l until Shutdown, and then returns nil. If l wraps TCP connections, as for TLS
// or a limit, each wrapper needs a NetConn method like that of [crypto/tls.Conn]. Clients that
// half-close are served if there is a [halfclose.Listener] beneath any TLS.
func (s *Server) Serve(l net.Listener) error {
	if err := s.http.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve WebHDFS: %w", err)
	}
	return nil
}

// Shutdown stops listening and waits for the requests under way. When ctx ends, it cuts them off.
func (s *Server) Shutdown(ctx context.Context) error {
	if err := s.http.Shutdown(ctx); err != nil {
		return errors.Join(err, s.http.Close())
	}
	return nil
}

// socketKey is the context key of a request's *net.TCPConn.
type socketKey struct{}

func prepareSocket(ctx context.Context, conn net.Conn) context.Context {
	for {
		switch c := conn.(type) {
		case *net.TCPConn:
			_ = c.SetWriteBuffer(sendBufferBytes) // fails only if the client has already gone
			return context.WithValue(ctx, socketKey{}, c)
		case interface{ NetConn() net.Conn }:
			conn = c.NetConn()
		default:
			return ctx
		}
	}
}
