package daemon

import (
	"context"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cli"
	"github.com/lakecache/lakecache/internal/cluster/census"
	"github.com/lakecache/lakecache/internal/cluster/fleet"
	"github.com/lakecache/lakecache/internal/cluster/upkeep"
	"github.com/lakecache/lakecache/internal/serve/rpc"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
)

// UpkeepFlags holds cachenode's flags for replicas and purges.
type UpkeepFlags struct {
	ReplicaPercent int           `group:"Upkeep" default:"20" help:"Percentage of the capacity that replicas of other nodes' hot pages may take; 0 turns replicas off."`
	ReplicaHits    int           `group:"Upkeep" default:"3" help:"Hits after which a page is copied to its second choice, from 1 to 255."`
	ReplicaRate    lake.Size     `group:"Upkeep" rate:"" default:"64MiB" help:"Bytes a second that the node may send as replicas."`
	PurgeWait      time.Duration `group:"Upkeep" default:"15s" help:"How long a node that restarts with --join bypasses its cache if no member tells it of purges."`
}

func (f *UpkeepFlags) check() error {
	switch {
	case f.ReplicaPercent < 0 || f.ReplicaPercent > 100:
		return cli.Usagef("--replica-percent must be from 0 to 100")
	case f.ReplicaHits < 1 || f.ReplicaHits > 255:
		return cli.Usagef("--replica-hits must be from 1 to 255")
	case f.ReplicaRate <= 0:
		return cli.Usagef("--replica-rate must be more than 0; --replica-percent 0 turns replicas off")
	case f.PurgeWait < 0:
		return cli.Usagef("--purge-wait must not be negative")
	}
	return nil
}

func (p *Process) upkeepEnv() upkeep.Env {
	return upkeep.Env{Fleet: p.fleet, Log: p.log, Metrics: p.registry}
}

func (p *Process) keepPurges() {
	p.purges = upkeep.NewPurges(p.upkeepEnv())
	p.tasks = append(p.tasks, func(ctx context.Context) error { return p.purges.Run(ctx, p.gossip.Joined()) })
}

// newNode opens the cache, with its hits and its reads from peers going past the upkeep.
func (c *cacheNode) newNode(config node.Config) (err error) {
	f := c.flags
	if err := f.UpkeepFlags.check(); err != nil {
		return err
	}
	c.keepPurges()
	config.Peers = c.purges.Guard(config.Peers, f.StallTimeout)
	if f.ReplicaPercent > 0 {
		c.hot = upkeep.NewHot(c.upkeepEnv(), upkeep.HotConfig{Hits: f.ReplicaHits, BytesPerSecond: int64(f.ReplicaRate), MaxBytes: config.CapacityBytes})
		config.Hit = c.hot.Hit
		c.tasks = append(c.tasks, func(ctx context.Context) error { return c.hot.Run(ctx, c.node) })
	}
	c.takeCensus(&config)
	c.shareQuotas(&config)
	if c.node, err = node.New(config); err != nil {
		return err
	}
	var wait time.Duration
	if len(f.Join) > 0 {
		wait = f.PurgeWait
	}
	c.purges.Attach(c.node, wait)
	return nil
}

func (c *cacheNode) addUpkeep() {
	replicas := upkeep.NewReplicas(c.upkeepEnv(), c.node, int64(c.flags.Capacity)/100*int64(c.flags.ReplicaPercent))
	drain := upkeep.NewDrain(c.upkeepEnv(), c.node, c.gossip.SetDraining)
	c.tasks = append(c.tasks, drain.Run, func(ctx context.Context) error { return replicas.Run(ctx, c.gossip.Joined(), c.hot) })
	mounts := func(context.Context) (lake.Mounts, error) { return c.node.Mounts(), nil }
	(&rpc.Upkeep{Fleet: c.fleet, Mounts: mounts, Purges: c.purges, Local: drain}).Register(c.server)
	c.server.Register(&api.Census_ServiceDesc, census.NewServer(c.node, c.snapshot), rpc.Cluster, nil)
	(&rpc.Peer{Node: c.node, Purges: c.purges, Replicas: replicas}).Register(c.server)
}

func (p *Process) addRouterUpkeep(mounts *fleet.Mounts) {
	p.keepPurges()
	(&rpc.Upkeep{Fleet: p.fleet, Mounts: mounts.Get, Purges: p.purges}).Register(p.server)
}
