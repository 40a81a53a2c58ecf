package daemon

import (
	"slices"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/health"
	"github.com/lakecache/lakecache/internal/serve/rpc"
)

// report makes a source's findings part of the cluster's health. Call it before the process runs.
func (p *Process) report(source health.Source) {
	p.checkup.Sources = append(p.checkup.Sources, source)
}

// addCheckup adds the process's part in the routers' verdicts.
func (p *Process) addCheckup() {
	p.checkup.View, p.checkup.Ping = p.view, func() []string { return p.gossip.Ping() }
	p.server.Register(&api.Checkup_ServiceDesc, &p.checkup, rpc.Cluster, nil)
}

func (p *Process) view() *api.GossipTrial {
	view, snapshot := &api.GossipTrial{Avoided: p.peers.Avoided()}, p.snapshot()
	for _, m := range slices.Concat(snapshot.Nodes, snapshot.Draining, snapshot.Routers) {
		view.Alive = append(view.Alive, m.ID)
	}
	return view
}

// addOverview adds a router's view of the whole cluster.
func (p *Process) addOverview() {
	p.addCheckup()
	monitor := &health.Monitor{Fleet: p.fleet, Self: &p.checkup}
	p.server.Register(&api.Overview_ServiceDesc, monitor, rpc.Cluster, rpc.Routes{"Overview": "GET /v1/overview", "Doctor": "GET /v1/doctor"})
}

// addAdmin adds the node's status, and its part in a router's overview.
func (c *cacheNode) addAdmin(admin *rpc.Admin) {
	admin.Register(c.server)
	c.checkup.Node, c.checkup.Status, c.checkup.WebHDFSMounts = c.node, admin.Status, c.flags.WebHDFSMount
	c.addCheckup()
}
