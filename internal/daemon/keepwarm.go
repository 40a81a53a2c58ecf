package daemon

import (
	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/health"
	"github.com/lakecache/lakecache/internal/cluster/keepwarm"
	"github.com/lakecache/lakecache/internal/serve/rpc"
)

// addKeeper has the node take its part in keeping tables warm.
func (c *cacheNode) addKeeper() {
	(&rpc.Stock{Node: c.node}).Register(c.server)
	keeper := keepwarm.New(keepwarm.Config{
		Policy: c.node.Policy, Mounts: c.node.Mounts, Snapshot: c.snapshot, Ready: c.Ready, Peers: c.peers, Log: c.log,
	})
	c.tasks = append(c.tasks, keeper.Run)
	c.report(func() (findings []*api.Finding) {
		for location, err := range keeper.Failures() {
			findings = append(findings, &api.Finding{
				Check: "policy", Kind: "keep_warm_failing", Subject: location, Severity: health.Warning,
				Text:   "can't keep " + location + " warm: " + err.Error(),
				Remedy: "Check the rule's location, and that its scope is the table's. If the table doesn't fit, pin it, raise its quota or add capacity.",
			})
		}
		return findings
	})
}
