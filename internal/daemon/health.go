package daemon

import (
	"context"
	"slices"

	"google.golang.org/grpc"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/client"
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

// addOverview adds a router's view of the whole cluster, once its gossip is bound.
func (p *Process) addOverview() {
	p.addCheckup()
	routers := p.newPeers()
	monitor := &health.Monitor{Fleet: p.fleet, Gossip: p.gossip, Self: &p.checkup, RouterConn: func(id string) (*grpc.ClientConn, error) {
		var all []client.Node
		for _, m := range p.snapshot().Routers {
			all = append(all, client.Node{ID: m.ID, GRPC: m.GRPC})
		}
		routers.Update(all, nil)
		return routers.Conn(id)
	}}
	p.registry.MustRegister(monitor.Collector())
	p.server.Register(&api.Roster_ServiceDesc, monitor, rpc.Cluster, rpc.Routes{"Dismiss": "POST /v1/dismiss"})
	p.server.Register(&api.Overview_ServiceDesc, monitor, rpc.Cluster, rpc.Routes{"Overview": "GET /v1/overview", "Doctor": "GET /v1/doctor"})
}

// addAdmin adds the node's status, and its part in a router's overview.
func (c *cacheNode) addAdmin(admin *rpc.Admin) {
	admin.Register(c.server)
	c.checkup.Node, c.checkup.Status, c.checkup.WebHDFSMounts = c.node, admin.Status, c.flags.WebHDFSMount
	c.addCheckup()
	c.report(c.bypassFindings)
	c.tasks = append(c.tasks, c.followTwin)
}

func (c *cacheNode) bypassFindings() []*api.Finding {
	if !c.node.Bypassing() {
		return nil
	}
	return []*api.Finding{{
		Check: "nodes", Severity: health.Warning, Kind: "bypass", Text: "bypasses its cache until it has synced its purges",
		Remedy: "If this lasts, check that it reaches the other nodes' --grpc ports.",
	}}
}

// followTwin keeps gRPC's health in step with a twin's coming and going. No member tells an ignored
// node of writes, so it trusts no version check from that time afterwards either.
func (c *cacheNode) followTwin(ctx context.Context) error {
	for ignored := false; ; {
		snapshot := c.snapshot()
		if snapshot.Ignored != ignored {
			ignored = snapshot.Ignored
			c.node.ForgetURI("")
			c.server.SetReady(c.serving.Load() && !ignored)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-snapshot.Changed:
		}
	}
}
