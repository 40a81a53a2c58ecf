package daemon

import (
	"context"
	"fmt"
	"strings"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/health"
	"github.com/lakecache/lakecache/internal/cluster/scopes"
	"github.com/lakecache/lakecache/internal/serve/rpc"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
)

// shareQuotas has the node hold to the cluster quotas together with the others.
func (c *cacheNode) shareQuotas(config *node.Config) {
	quotas := scopes.NewQuotas(c.fleet)
	config.Allowance = quotas.Allowance
	c.tasks = append(c.tasks, func(ctx context.Context) error { return quotas.Run(ctx, c.node) })
	c.report(func() []*api.Finding {
		silent := quotas.Silent()
		if len(silent) == 0 {
			return nil
		}
		ids := strings.Join(silent[:min(len(silent), 5)], ", ")
		return []*api.Finding{{
			Check: "policy", Kind: "cluster_quota_unheard", Subject: ids, Severity: health.Warning,
			Text:   fmt.Sprintf("can't learn what is held on %s, so cluster quotas may be exceeded", ids),
			Remedy: "Upgrade any node of the first release, and open the nodes' gRPC ports to each other.",
		}}
	})
}

// addScopes adds the rest of what it takes to apply a policy in a cluster.
func (c *cacheNode) addScopes() {
	c.server.Register(&api.Scopes_ServiceDesc, scopes.NewServer(c.node), rpc.Cluster, nil)
	c.tasks = append(c.tasks, func(ctx context.Context) error { return scopes.SpreadTables(ctx, c.fleet, c.node) })
	c.report(c.policyFindings)
}

func (c *cacheNode) policyFindings() (findings []*api.Finding) {
	if pins := c.node.Pins(); pins.Overflowed {
		findings = append(findings, &api.Finding{
			Check: "policy", Kind: "pins_over_share", Severity: health.Warning,
			Text:   fmt.Sprintf("pinned tables have outgrown their share of %v, so the rest of their pages can be evicted", lake.Size(pins.LimitBytes)),
			Remedy: "Pin less, raise pin_share in the policy file, or add capacity.",
		})
	}
	for _, warning := range c.node.Policy().Warnings() {
		findings = append(findings, &api.Finding{
			Check: "policy", Kind: "policy_doubtful", Subject: warning, Severity: health.Warning, Text: warning, Remedy: "Correct that line.",
		})
	}
	return findings
}
