package daemon

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lakecache/lakecache/internal/cluster/census"
	"github.com/lakecache/lakecache/node"
)

// takeCensus has the node's misses ask only the peers that may have a copy.
func (c *cacheNode) takeCensus(config *node.Config) {
	if config.FillLocal {
		return // any node may fill any page at any moment
	}
	peers := census.New(c.fleet, c.peers.Avoids, c.flags.StallTimeout)
	config.MayHold = peers.MayHold
	c.tasks = append(c.tasks, peers.Run)
	promauto.With(c.registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "lakecache_census_unknown_nodes", Help: "Other nodes that a miss must ask for a copy, since they haven't said which files they hold.",
	}, func() float64 { return float64(peers.Unknown()) })
}
