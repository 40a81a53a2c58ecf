package daemon

import (
	"context"
	"slices"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/report"
	"github.com/lakecache/lakecache/internal/serve/rpc"
)

// addReport adds a router's report of what the cluster has saved.
func (p *Process) addReport() {
	p.server.Register(&api.Savings_ServiceDesc, &report.Savings{Fleet: p.fleet}, rpc.Cluster,
		rpc.Routes{"Report": "GET /v1/report", "Export": "GET /v1/report/export"})
}

// addLedger adds the node's part in the report.
func (c *cacheNode) addLedger() {
	c.server.Register(&api.Ledger_ServiceDesc, &report.Ledger{Node: c.node}, rpc.Cluster, nil)
	c.tasks = append(c.tasks, c.noteMembers)
}

// noteMembers keeps the ledger told of the cluster's nodes.
func (c *cacheNode) noteMembers(ctx context.Context) error {
	for ledger := c.node.Ledger(); ctx.Err() == nil; {
		snapshot := c.snapshot()
		var ids []string
		for _, m := range slices.Concat(snapshot.Nodes, snapshot.Draining) {
			ids = append(ids, m.ID)
		}
		ledger.Saw(ids, time.Now())
		select {
		case <-ctx.Done():
		case <-snapshot.Changed:
		case <-time.After(time.Minute):
		}
	}
	return nil
}
