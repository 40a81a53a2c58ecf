package rpc

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/wire"
)

const (
	// maxCalls bounds the gRPC calls under way over all connections. A stalled read holds 1 MiB and
	// a descriptor. Calls that are kept for the cluster don't count, so clients can't shut them out.
	maxCalls = 4096
	// A stranger may only ask after the server's health, but gRPC takes up to 32 MiB of any request.
	maxStrangerCalls = 16
)

// slots holds a token for each call under way.
type slots chan struct{}

// cancelKey is the context key of the function that ends a gRPC call.
type cancelKey struct{}

// makeCancelable is a tap, as only a tap's context can end the wait for a request. It refuses
// nothing: gRPC would keep a refused call's timer until the deadline that the caller chose.
func makeCancelable(ctx context.Context, _ *tap.Info) (context.Context, error) {
	ctx, cancel := context.WithCancel(ctx)
	return context.WithValue(ctx, cancelKey{}, cancel), nil
}

// serve admits a gRPC call by its headers alone, and only then runs the handler that reads its
// request. The call is ended unless the handler stops the timer in time.
func (s *Server) serve(ctx context.Context, access Access, handler func(ctx context.Context, overdue *time.Timer) error) error {
	var authorization string
	if values := metadata.ValueFromIncomingContext(ctx, "authorization"); len(values) > 0 {
		authorization = values[0]
	}
	event := auth.Event{Protocol: "grpc"}
	event.Op, _ = grpc.Method(ctx)
	if p, ok := peer.FromContext(ctx); ok {
		event.From = p.Addr.String()
	}
	ctx, err := s.admit(ctx, access, authorization, event)
	if err != nil {
		return wire.Status(err)
	}

	if limit := s.limitOf(access, authorization); limit != nil {
		select {
		case limit <- struct{}{}:
			defer func() { <-limit }()
		default:
			return status.Errorf(codes.ResourceExhausted, "the server is at its limit of %d such calls at once", cap(limit))
		}
	}
	overdue := time.AfterFunc(s.requestTimeout, ctx.Value(cancelKey{}).(context.CancelFunc))
	defer overdue.Stop()
	return wire.Status(handler(ctx, overdue))
}

func (s *Server) limitOf(access Access, authorization string) slots {
	if access == Cluster {
		return nil
	}
	if access == Anyone {
		if _, err := s.guard.Bearer(authorization); err != nil {
			return s.strangerCalls
		}
	}
	return s.calls
}

// guardedService returns a service whose methods all go through serve. An interceptor would come
// too late for a unary one: gRPC first waits for the whole request, and decodes it.
func (s *Server) guardedService(access Access, desc grpc.ServiceDesc) *grpc.ServiceDesc {
	desc.Methods, desc.Streams = slices.Clone(desc.Methods), slices.Clone(desc.Streams)
	for i, method := range desc.Methods {
		desc.Methods[i].Handler = func(impl any, ctx context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (response any, err error) {
			err = s.serve(ctx, access, func(ctx context.Context, overdue *time.Timer) (err error) {
				response, err = method.Handler(impl, ctx, func(request any) error {
					defer overdue.Stop()
					return receive(request)
				}, nil)
				return err
			})
			return response, err
		}
	}
	for i, method := range desc.Streams {
		desc.Streams[i].Handler = func(impl any, stream grpc.ServerStream) error {
			return s.serve(stream.Context(), access, func(ctx context.Context, overdue *time.Timer) error {
				return method.Handler(impl, admittedStream{stream, ctx, overdue})
			})
		}
	}
	return &desc
}

type admittedStream struct {
	grpc.ServerStream
	ctx     context.Context
	overdue *time.Timer
}

func (s admittedStream) Context() context.Context { return s.ctx }

func (s admittedStream) RecvMsg(m any) error {
	defer s.overdue.Stop()
	return s.ServerStream.RecvMsg(m)
}
