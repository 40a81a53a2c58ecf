// Package upkeep moves and removes pages across the cluster, away from the path of a read. It copies
// hot pages to their second choice ([Hot], [Replicas]), hands over what a leaving node holds
// ([Drain]), and makes purges reach every node ([Purges]).
//
// Replicas and hand-over are one operation: the receiver adopts runs of bytes from the sender's cache.
// Neither ever reads a file's bytes from the origin.
package upkeep

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lakecache/lakecache/internal/cluster/fleet"
	"github.com/lakecache/lakecache/lake"
)

// copiers is how many parcels a node has on their way at once, for replicas or for a hand-over.
const copiers = 4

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
