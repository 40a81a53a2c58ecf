// Package rpc serves the services of package api over gRPC and, for their unary calls, as JSON.
// Both ways lead through one check of the caller, so a call can't be open on one and not the other.
package rpc

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/wire"
)

// Access says who may call a service.
type Access int

const (
	// Cluster is peers and administrators. It is the zero value, so a service is closed by default.
	Cluster Access = iota
	// Clients is any caller with a key. The service bounds its answers by the key's rights.
	Clients
	// Anyone needs no credentials.
	Anyone
)

// A Server holds the services of one process. Register them all before serving.
type Server struct {
	guard    *auth.Guard
	grpc     *grpc.Server
	health   *health.Server
	mux      *http.ServeMux
	patterns []string

	calls, strangerCalls slots
	requestTimeout       time.Duration
}

// NewServer returns a server with the health and reflection services. It isn't ready until told so.
// The TLS configuration, which may be nil, is for gRPC, as is the time that a request may take to arrive.
func NewServer(guard *auth.Guard, tlsConfig *tls.Config, requestTimeout time.Duration) *Server {
	s := &Server{
		guard: guard, health: health.NewServer(), mux: http.NewServeMux(),
		calls: make(slots, maxCalls), strangerCalls: make(slots, maxStrangerCalls), requestTimeout: requestTimeout,
	}
	options := append(wire.ServerOptions(), grpc.InTapHandle(makeCancelable))
	if tlsConfig != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(tlsConfig)))
	}
	s.grpc = grpc.NewServer(options...)
	s.SetReady(false)
	s.Register(&grpc_health_v1.Health_ServiceDesc, s.health, Anyone, nil)
	reflection.Register(reflector{s})
	return s
}

// Routes gives the JSON routes of a service: for the name of a unary method, a pattern such as
// "GET /v1/queries/{id}". A POST's request is its body, and a GET's is its query and wildcards.
type Routes map[string]string

// Register adds a service and its JSON routes, which may be nil.
func (s *Server) Register(desc *grpc.ServiceDesc, impl any, access Access, routes Routes) {
	s.grpc.RegisterService(s.guardedService(access, *desc), impl)
	for _, method := range desc.Methods {
		if pattern, ok := routes[method.MethodName]; ok {
			s.Handle(pattern, access, mirror(impl, method.Handler))
		}
	}
}

// reflector registers the reflection services for clients.
type reflector struct{ *Server }

func (r reflector) RegisterService(desc *grpc.ServiceDesc, impl any) {
	r.Register(desc, impl, Clients, nil)
}
func (r reflector) GetServiceInfo() map[string]grpc.ServiceInfo { return r.grpc.GetServiceInfo() }

// Handle adds an HTTP route.
func (s *Server) Handle(pattern string, access Access, handler http.Handler) {
	s.patterns = append(s.patterns, pattern)
	s.mux.Handle(pattern, s.guarded(access, handler))
}

// Patterns returns the patterns of every HTTP route.
func (s *Server) Patterns() []string { return slices.Clone(s.patterns) }

// Services returns every gRPC service and its methods.
func (s *Server) Services() map[string]grpc.ServiceInfo { return s.grpc.GetServiceInfo() }

// SetReady sets what the gRPC health service answers.
func (s *Server) SetReady(ready bool) {
	status := grpc_health_v1.HealthCheckResponse_NOT_SERVING
	if ready {
		status = grpc_health_v1.HealthCheckResponse_SERVING
	}
	s.health.SetServingStatus("", status)
}

// Handler returns the HTTP routes. It refuses the writes that another site's page could make a
// browser send.
func (s *Server) Handler() http.Handler { return http.NewCrossOriginProtection().Handler(s.mux) }

// Serve answers gRPC calls until Shutdown.
func (s *Server) Serve(l net.Listener) error { return s.grpc.Serve(l) }

// Shutdown lets the gRPC calls under way finish, and cuts them when ctx ends.
func (s *Server) Shutdown(ctx context.Context) error {
	defer context.AfterFunc(ctx, s.grpc.Stop)()
	s.grpc.GracefulStop()
	return ctx.Err()
}
