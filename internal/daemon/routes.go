package daemon

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/internal/serve/halfclose"
	"github.com/lakecache/lakecache/internal/serve/rpc"
	"github.com/lakecache/lakecache/lake"
)

// addOperatorRoutes adds health, metrics and profiles.
func (p *Process) addOperatorRoutes() {
	check := func(ok func() bool) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			if !ok() {
				http.Error(w, "not ready", http.StatusServiceUnavailable)
				return
			}
			fmt.Fprintln(w, "ok")
		}
	}
	p.server.Handle("GET /healthz", rpc.Anyone, check(func() bool { return true }))
	p.server.Handle("GET /readyz", rpc.Anyone, check(p.Ready))
	p.server.Handle("GET /metrics", rpc.Anyone, http.HandlerFunc(p.serveMetrics))
	p.server.Handle("GET /debug/pprof/", rpc.Cluster, http.HandlerFunc(pprof.Index))
	p.server.Handle("GET /debug/pprof/profile", rpc.Cluster, http.HandlerFunc(pprof.Profile))
	p.server.Handle("GET /debug/pprof/trace", rpc.Cluster, http.HandlerFunc(pprof.Trace))
}

// serveMetrics answers anyone, but names only the tables that the caller may see.
func (p *Process) serveMetrics(w http.ResponseWriter, r *http.Request) {
	caller, _ := p.guard.Bearer(r.Header.Get("Authorization")) // nil is a stranger
	gather := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := p.registry.Gather()
		return slices.DeleteFunc(families, func(family *dto.MetricFamily) bool {
			family.Metric = slices.DeleteFunc(family.Metric, func(m *dto.Metric) bool { return hidden(m, caller) })
			return len(family.Metric) == 0
		}), err
	})
	promhttp.HandlerFor(gather, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

func hidden(m *dto.Metric, caller *auth.Caller) bool {
	return slices.ContainsFunc(m.GetLabel(), func(label *dto.LabelPair) bool {
		name := label.GetName()
		return (name == "table" || name == "scope") && (caller == nil || !caller.MaySeeScope(lake.Scope(label.GetValue())))
	})
}

// listenRPC binds the addresses of the gRPC services and of the HTTP routes, and returns them.
func (p *Process) listenRPC(grpcAddress string, grpcShare int, httpFlag, httpAddress string, httpShare int) (grpc, routes *listener, err error) {
	if grpc, err = p.listen("grpc", grpcAddress); err != nil {
		return nil, nil, err
	}
	grpc.limit(p.connections(grpcShare))
	grpc.server = p.server

	if routes, err = p.listen(httpFlag, httpAddress); err != nil {
		return nil, nil, err
	}
	idle := &idleConns{since: map[net.Conn]uint64{}}
	routes.limit(p.connections(httpShare)).makeRoom = idle.closeOldest
	routes.Listener = halfclose.Listener(routes.Listener)
	p.secure(routes)
	server := &http.Server{
		Handler:           p.server.Handler(),
		ConnState:         idle.track,
		MaxHeaderBytes:    28 << 10, // net/http allows 4 KiB more
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       p.flags.IdleTimeout,
		WriteTimeout:      p.flags.IdleTimeout,
		ErrorLog:          slog.NewLogLogger(p.log.Handler(), slog.LevelDebug),
	}
	halfclose.Allow(server)
	routes.server = httpServer{server}
	return grpc, routes, nil
}
