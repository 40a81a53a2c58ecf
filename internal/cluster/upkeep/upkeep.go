// Package upkeep moves and removes pages across the cluster, away from the path of a read. It copies
// hot pages to their second choice ([Hot], [Replicas]), hands over what a leaving node holds
// ([Drain]), and makes purges reach every node ([Purges]).
//
// Replicas and hand-over are one operation: the receiver adopts an extent from the sender's cache.
// Neither ever reads a file's bytes from the origin.
package upkeep

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/fleet"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/wire"
)

const (
	// copiers is how many extents a node has on their way at once, for replicas or for a hand-over.
	copiers = 4
	// adoptTimeout bounds the copy of one extent, which is at most a section.
	adoptTimeout = 30 * time.Second
)

// Env is what every part needs. All its fields are required.
type Env struct {
	Fleet   *fleet.Fleet
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

func (e Env) counter(name, help string) prometheus.Counter {
	return promauto.With(e.Metrics).NewCounter(prometheus.CounterOpts{Name: name, Help: help})
}

func (e Env) gauge(name, help string, value func() int64) {
	promauto.With(e.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
}

// send asks the node with that ID to adopt an extent from n.
func (e Env) send(ctx context.Context, n *node.Node, id string, x node.Extent, replica bool) (*api.AdoptResponse, error) {
	uri, err := URIOf(n.Mounts(), x.Path)
	if err != nil {
		return nil, err
	}
	conn, err := e.Fleet.Conn(id)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, adoptTimeout)
	defer cancel()
	answer, err := api.NewPeerClient(conn).Adopt(ctx, &api.AdoptRequest{From: n.ID(), Replica: replica, Extent: &api.Extent{
		Uri: uri, Version: wire.Version(x.Version.Want()), Scope: string(x.Scope), Offset: x.Offset, Length: x.Length, Footer: x.Footer,
		Age: durationpb.New(n.Age(x.Path)),
	}})
	return answer, wire.Error(err)
}

// URIOf returns the origin URI of a path, by which nodes name files to each other.
func URIOf(mounts lake.Mounts, p lake.Path) (string, error) {
	m, err := mounts.Get(p.Mount())
	switch {
	case err != nil:
		return "", err
	case p.Key() == "":
		return m.URI, nil
	}
	return m.FileURI(p.Key()), nil
}

// pause waits for a time, and reports whether ctx is still alive.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
