package daemon

import (
	"context"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/serve/console"
)

// addConsole adds a router's web page, and the history behind its charts.
func (p *Process) addConsole() {
	console.Register(p.server)
	history := console.NewHistory(console.FleetMeters(p.fleet))
	history.Register(p.server)
	p.tasks = append(p.tasks, func(ctx context.Context) error {
		select {
		case <-ctx.Done():
		case <-p.gossip.Joined():
			history.Run(ctx)
		}
		return nil
	})
}

// addMeter adds the node's part in the routers' histories.
func (c *cacheNode) addMeter() {
	console.RegisterMeter(c.server, func() *api.Traffic {
		s := c.node.Status()
		return &api.Traffic{HitBytes: s.Served.CacheBytes() + s.Served.PeerBytes(), OriginBytes: s.Served.OriginBytes(), OriginFetchedBytes: s.OriginFetchedBytes}
	})
}
