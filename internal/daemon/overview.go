package daemon

import (
	"slices"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/serve/rpc"
)

// addOverview adds a router's view of the whole cluster.
func (p *Process) addOverview() {
	(&rpc.Overview{Fleet: p.fleet, TryGossip: p.tryGossip}).Register(p.server)
}

// addAdmin adds the node's status, and its part in a router's overview.
func (c *cacheNode) addAdmin(admin *rpc.Admin) {
	admin.Register(c.server)
	checkup := &rpc.Checkup{Admin: admin, TryGossip: c.tryGossip, WebHDFSMounts: c.flags.WebHDFSMount}
	c.server.Register(&api.Checkup_ServiceDesc, checkup, rpc.Cluster, nil)
}

func (p *Process) tryGossip() *api.GossipTrial {
	trial := &api.GossipTrial{Unanswered: p.gossip.Ping(), Avoided: p.peers.Avoided()}
	snapshot := p.snapshot()
	for _, m := range slices.Concat(snapshot.Nodes, snapshot.Draining, snapshot.Routers) {
		trial.Alive = append(trial.Alive, m.ID)
	}
	return trial
}
