// Package s3api serves a node's mounts as S3 buckets. What works against an S3 origin works here with
// the same result, or is refused with the cause. Reads go through the node's cache, and other calls on
// objects are relayed to the origin.
//
// Every request takes the same steps: its signature is verified, one entry of the operations table
// is chosen, that entry authorises it, and only then is anything looked up. On a mount with
// authorize=origin the origin does the verifying and authorising, as replay.go describes.
package s3api

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/internal/cluster/splice"
	"github.com/lakecache/lakecache/internal/serve/http1"
	"github.com/lakecache/lakecache/internal/serve/plugin"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
)

// Config sets up a [Server]. Only Node and Guard are required.
type Config struct {
	Node  *node.Node
	Guard *auth.Guard
	// Changing is called before any write that may change those paths. What it returns is called before
	// the answer, even if the write seemed to fail, and should make every node forget them. The default
	// tells only Node. An error refuses the write.
	Changing func(paths ...lake.Path) (done func(), err error)
	// Domains are the names, in lower case, under which a Host of BUCKET.DOMAIN names a bucket.
	Domains []string
	Log     *slog.Logger

	// MaxConnections (default 4096) bounds the open connections; more are refused with 503. Each
	// costs a descriptor, a goroutine and a 4 KiB buffer, and 68 KiB more while it is answered.
	MaxConnections int
	// HeaderTimeout (default 10 s) bounds the arrival of a request's header.
	HeaderTimeout time.Duration
	// IdleTimeout (default 2 min) bounds the wait between requests. It should be longer than the
	// clients' own, so that they never reuse a connection as it closes.
	IdleTimeout time.Duration
	// StallTimeout (default 1 min) bounds each pause in the middle of a body, in either direction.
	// A stalled reader keeps one page from eviction for that long.
	StallTimeout time.Duration
}

// A Server answers S3 requests.
type Server struct {
	cfg      Config
	http     *http1.Server
	desk     plugin.Desk
	requests sync.Pool // of *request
	// longDeletions has an item for each long DeleteObjects that is held for the origin to authorise.
	longDeletions chan struct{}
	warnings      rate.Sometimes // an origin that is down fails every request
}

// New returns a server that is not yet serving.
func New(cfg Config) *Server {
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	cfg.StallTimeout = cmp.Or(cfg.StallTimeout, time.Minute)
	if cfg.Changing == nil {
		cfg.Changing = func(paths ...lake.Path) (func(), error) {
			return func() {
				for _, p := range paths {
					cfg.Node.Forget(p)
				}
			}, nil
		}
	}
	s := &Server{cfg: cfg, longDeletions: make(chan struct{}, maxLongDeletions), warnings: rate.Sometimes{First: 10, Interval: time.Second}}
	s.requests.New = func() any { return new(request) }
	s.http = http1.New(http1.Config{
		Handle:         s.handle,
		Refuse:         refuse,
		Log:            cfg.Log,
		MaxConnections: cmp.Or(cfg.MaxConnections, 4096),
		HeaderTimeout:  cmp.Or(cfg.HeaderTimeout, 10*time.Second),
		IdleTimeout:    cmp.Or(cfg.IdleTimeout, 2*time.Minute),
		StallTimeout:   cfg.StallTimeout,
	})
	return s
}

// Serve accepts connections until [Server.Shutdown], and then returns nil. Cached pages go out by
// sendfile only if l gives *net.TCPConn values.
func (s *Server) Serve(l net.Listener) error { return s.http.Serve(l) }

// Shutdown stops accepting, and waits for the requests under way, which are told to close their
// connections. If ctx ends first it aborts them and returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error { return s.http.Shutdown(ctx) }

func (s *Server) handle(x *http1.Exchange) {
	switch {
	case bucketIn(x.Request.Host(), s.cfg.Domains) != nil: // any path is an object's key
	case splice.IsRequest(x):
		splice.Serve(x, s.cfg.Node, s.cfg.Guard)
		return
	case plugin.IsCheckIn(x):
		s.desk.Serve(x, s.cfg.Node, s.cfg.Guard)
		return
	}
	r := s.requests.Get().(*request)
	defer s.requests.Put(r)
	r.reset(x)

	err := s.admit(r)
	if r.refusal = err; err == nil {
		serve := r.op.serve
		if r.replayed {
			serve = (*Server).replay
		}
		// Some refusals come only now: a symlink's target, a copy's source, a body's signature.
		if err = serve(s, r); isRefusal(err) {
			r.refusal = err
		}
	}
	s.audit(r, r.path, r.refusal)
	if err != nil {
		s.fail(r, err)
	}
}

// admit fills in r, and returns nil if its operation may run.
func (s *Server) admit(r *request) (err error) {
	invalid := r.parse(s.cfg.Domains)
	if r.replayed = s.originAuthorizes(r.path.Mount()); r.replayed {
		r.signed.Caller = new(auth.Caller) // with no rights of its own
		return invalid
	}
	// A stranger learns only that it is one, but the audit log says what it asked for.
	if r.signed, err = s.cfg.Guard.Verify(&r.x.Request); err != nil {
		return err
	}
	if invalid != nil {
		return invalid
	}
	return r.op.allow(r)
}

func isRefusal(err error) bool {
	return errors.Is(err, lake.ErrDenied) || errors.Is(err, lake.ErrUnauthenticated) || errors.Is(err, lake.ErrReadOnly)
}

func (s *Server) audit(r *request, p lake.Path, refusal error) {
	s.auditAs(r.operationName(), r, p, refusal)
}

func (s *Server) auditAs(op string, r *request, p lake.Path, refusal error) {
	if s.cfg.Guard.Auditing() {
		s.cfg.Guard.Audit(auth.Event{
			Caller: r.signed.Caller, From: r.x.ClientIP(), Protocol: "s3", Op: op, Path: p, Refusal: refusal,
		})
	}
}

// fail answers with the error. If part of another answer has left, or the origin's has been lost, the
// connection is reset instead.
func (s *Server) fail(r *request, err error) {
	failure, lost := classify(err), errors.Is(err, errAnswerLost)
	clientLeft := r.x.Context().Err() != nil || (r.x.Committed() && failure.code == internalError)
	if failure.status >= http.StatusInternalServerError && failure.status != http.StatusNotImplemented && !clientLeft {
		s.warnings.Do(func() {
			s.cfg.Log.Warn("an S3 request failed", "op", r.operationName(), "path", r.path, "request_id", failure.id(),
				"aborted", lost || r.x.Committed(), "error", err)
		})
	}
	if !lost {
		failure.answer(r.x, r.path.Mount(), r.key())
	}
}
