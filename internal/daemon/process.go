// Package daemon makes the cachenode and affinity-router servers out of the parts below it. It owns
// their flags, their listeners, the files that they reload, and the order in which they stop.
package daemon

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"golang.org/x/sync/errgroup"

	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/internal/cli"
	"github.com/lakecache/lakecache/internal/cluster/fleet"
	"github.com/lakecache/lakecache/internal/cluster/health"
	"github.com/lakecache/lakecache/internal/cluster/upkeep"
	"github.com/lakecache/lakecache/internal/network"
	"github.com/lakecache/lakecache/internal/serve/rpc"
	"github.com/lakecache/lakecache/membership"
)

// leaveTimeout bounds the time spent telling the cluster of a stop.
const leaveTimeout = 3 * time.Second

// A Process is a daemon whose addresses are bound. [Process.Run] serves on them.
type Process struct {
	flags    *Common
	network  network.Network
	log      *slog.Logger
	registry *prometheus.Registry

	guard   *auth.Guard
	tls     *auth.TLS // nil without TLS
	secrets *auth.Secrets
	server  *rpc.Server

	gossip *membership.Gossip
	fleet  *fleet.Fleet
	purges *upkeep.Purges

	checkup health.Checkup

	peers     *client.Peers
	connected atomic.Pointer[membership.Snapshot] // the one that peers has
	peersMu   sync.Mutex                          // so that an older snapshot never replaces a newer one in peers

	descriptors int // the limit on open files

	listeners []*listener
	watches   []*watch
	hangups   chan os.Signal
	tasks     []func(context.Context) error // run until the listeners have drained
	closers   []func() error                // called in reverse, after the tasks

	started []<-chan struct{} // the process is ready once all are closed
	serving atomic.Bool
}

// newProcess sets up what both daemons have, and lets build add the rest.
func newProcess(ctx context.Context, flags *Common, logs io.Writer, addresses map[string]string, build func(*Process) error) (*Process, error) {
	p := &Process{flags: flags, network: network.Of(ctx), log: newLogger(flags, logs), registry: prometheus.NewRegistry()}
	p.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	p.catchHangups()
	err := flags.check(addresses)
	if err == nil {
		err = p.countDescriptors()
	}
	if err == nil {
		err = p.loadTrust()
	}
	if err == nil {
		p.server = rpc.NewServer(p.guard, p.serverTLS(), flags.IdleTimeout)
		p.addOperatorRoutes()
		p.connect()
		err = build(p)
	}
	if err != nil {
		return nil, errors.Join(err, p.close())
	}
	return p, nil
}

func newLogger(flags *Common, w io.Writer) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(flags.LogLevel)) // the flag admits only level names
	options := &slog.HandlerOptions{Level: level}
	if flags.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

// Self returns the process's ID and addresses, as the cluster knows them.
func (p *Process) Self() membership.Member { return p.snapshot().Self }

// Ready reports whether the process has tried to join its cluster, and isn't draining, stopping or
// ignored for a twin.
func (p *Process) Ready() bool {
	snapshot := p.snapshot()
	return p.serving.Load() && !snapshot.Self.Draining && !snapshot.Ignored
}

func (p *Process) setServing(serving bool) {
	p.serving.Store(serving)
	p.server.SetReady(serving && !p.snapshot().Ignored)
}

// Run serves until ctx ends or a part fails. It then goes unready, leaves the cluster, lets the
// requests under way finish, and closes everything.
func (p *Process) Run(ctx context.Context) error {
	background, stopTasks := context.WithCancel(context.WithoutCancel(ctx))
	defer stopTasks()
	parts, failed := errgroup.WithContext(context.WithoutCancel(ctx))
	for _, task := range append(p.tasks, p.gossip.Run, p.followRing, p.watchFiles) {
		parts.Go(func() error { return task(background) })
	}
	for _, l := range p.listeners {
		parts.Go(l.run)
	}
	self := p.Self()
	p.log.Info("listening", "role", self.Role.String(), "id", self.ID, "version", cli.Version(),
		"http", self.HTTP, "grpc", self.GRPC, "gossip", self.Gossip, "admin", self.Admin, "webhdfs", self.WebHDFS)

	running, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(failed, stop)
	for _, started := range append(p.started, p.purges.Started()) {
		select {
		case <-started:
		case <-running.Done():
		}
	}
	if running.Err() == nil {
		p.snapshot() // so that the first read goes by the ring that was joined
		p.setServing(true)
		p.log.Info("ready")
	}
	<-running.Done()

	p.drain()
	stopTasks()
	err := parts.Wait()
	err = errors.Join(err, p.close())
	p.log.Info("stopped")
	return err
}

func (p *Process) drain() {
	p.log.Info("stopping")
	p.setServing(false)
	noticed := time.After(p.flags.DrainDelay)
	leaving, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	if err := p.gossip.Leave(leaving); err != nil {
		p.log.Warn("the cluster may take this stop for a crash", "error", err)
	}
	<-noticed

	draining, cancel := context.WithTimeout(context.Background(), p.flags.DrainTimeout)
	defer cancel()
	var wg sync.WaitGroup
	for _, l := range p.listeners {
		wg.Go(func() {
			if err := l.stop(draining); err != nil {
				p.log.Warn("requests were cut short; --drain-timeout sets the wait", "listener", l.flag, "error", err)
			}
		})
	}
	wg.Wait()
}

func (p *Process) close() error {
	var errs []error
	for _, l := range p.listeners {
		_ = l.Close() // one that has served is closed already
	}
	for _, closer := range slices.Backward(p.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}
