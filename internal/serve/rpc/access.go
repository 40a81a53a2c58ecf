package rpc

import (
	"context"
	"fmt"
	"net"
	"net/http"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/lake"
)

// A call is who is calling what. It rides in the handler's context.
type call struct {
	guard *auth.Guard
	event auth.Event
}

type callKey struct{}

// callOf panics outside a [Server]'s handlers, which is safer than letting such a call through.
func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

// admit authenticates a caller and checks it against the access.
func (s *Server) admit(ctx context.Context, access Access, authorization string, event auth.Event) (context.Context, error) {
	if access == Anyone {
		return ctx, nil
	}
	event.Caller, event.Refusal = s.guard.Bearer(authorization)
	if event.Refusal == nil && access == Cluster {
		event.Refusal = event.Caller.CheckCluster()
	}
	if event.Refusal != nil {
		s.guard.Audit(event)
		return nil, event.Refusal
	}
	return context.WithValue(ctx, callKey{}, &call{s.guard, event}), nil
}

// guarded returns a handler that passes on only the requests that have the access.
func (s *Server) guarded(access Access, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		event := auth.Event{Protocol: "http", Op: r.Pattern, From: r.RemoteAddr}
		ctx, err := s.admit(r.Context(), access, r.Header.Get("Authorization"), event)
		if err != nil {
			writeError(w, err)
			return
		}
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// callerOf returns the caller of the handler whose context this is.
func callerOf(ctx context.Context) *auth.Caller { return callOf(ctx).event.Caller }

// Authorize checks that the caller may read p, and writes the decision to the audit log.
func Authorize(ctx context.Context, p lake.Path) error {
	err := callerOf(ctx).Check(auth.Read, p)
	Audit(ctx, p, err)
	return err
}

// Permit is Authorize for calls that name many paths and return none of their bytes: it logs
// only a refusal.
func Permit(ctx context.Context, p lake.Path) error {
	err := callerOf(ctx).Check(auth.Read, p)
	if err != nil {
		Audit(ctx, p, err)
	}
	return err
}

// PermitWarming refuses a caller that may not warm p, and logs that.
func PermitWarming(ctx context.Context, p lake.Path) error {
	caller := callerOf(ctx)
	if caller.May(auth.Warm, p) {
		return nil
	}
	err := fmt.Errorf("%w: warming %q needs the cluster secret, or a key whose warm field covers it", lake.ErrDenied, p)
	Audit(ctx, p, err)
	return err
}

// Audit logs that the call was allowed on p, or why it was refused.
func Audit(ctx context.Context, p lake.Path, refusal error) {
	c := callOf(ctx)
	event := c.event
	event.Path, event.Refusal = p, refusal
	c.guard.Audit(event)
}

// Listable reports whether a listing may show p to the caller.
func Listable(ctx context.Context, p lake.Path) bool { return callerOf(ctx).MaySee(p) }

// Identify returns the name under which the caller's reads are counted, which is its key or else
// its IP address, and whether it may act as a peer and set scopes.
func Identify(ctx context.Context) (name string, isPeer, maySetScope bool) {
	event := &callOf(ctx).event
	if name = event.Caller.Name; name == "" {
		name, _, _ = net.SplitHostPort(event.From)
	}
	return name, event.Caller.IsCluster, event.Caller.MaySetScope
}
