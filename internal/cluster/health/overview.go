package health

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/membership"
)

// overviewOf takes the statuses over, and drops their scopes once it has summed them.
func overviewOf(snapshot *membership.Snapshot, checks map[string]*api.CheckResponse) *api.OverviewResponse {
	out := &api.OverviewResponse{Scopes: sumScopes(checks), Totals: new(api.Totals)}
	nodes := slices.Concat(snapshot.Nodes, snapshot.Draining, snapshot.Lost)
	slices.SortFunc(nodes, func(a, b membership.Member) int { return cmp.Compare(a.ID, b.ID) })
	for _, m := range nodes {
		status := checks[m.ID].GetStatus()
		out.Nodes = append(out.Nodes, &api.NodeOverview{
			Member: memberMessage(m), Health: healthOf(snapshot, m, status), Share: snapshot.Ring.Share(m.ID), Status: status,
			WebhdfsMounts: checks[m.ID].GetWebhdfsMounts(),
		})
		if status == nil {
			out.Missing = append(out.Missing, m.ID)
			continue
		}
		status.Scopes = nil
		out.Totals.UsedBytes += status.GetUsedBytes()
		out.Totals.CapacityBytes += status.GetCapacityBytes()
		out.Totals.CacheBytes += status.GetCacheBytes()
		out.Totals.PeerBytes += status.GetPeerBytes()
		out.Totals.OriginBytes += status.GetOriginBytes()
		out.Totals.OriginFetchedBytes += status.GetOriginFetchedBytes()
	}
	for _, m := range snapshot.Routers {
		out.Routers = append(out.Routers, memberMessage(m))
	}
	return out
}

func healthOf(snapshot *membership.Snapshot, m membership.Member, status *api.StatusResponse) api.Health {
	switch _, alive := snapshot.Node(m.ID); {
	case !alive:
		return api.Health_HEALTH_LOST
	case status == nil:
		return api.Health_HEALTH_SILENT
	case slices.ContainsFunc(status.GetDisks(), func(d *api.Disk) bool { return d.GetFault() != "" }):
		return api.Health_HEALTH_DISK_FAULT
	case m.Draining:
		return api.Health_HEALTH_DRAINING
	case !status.GetReady():
		return api.Health_HEALTH_UNREADY
	case status.GetRestoring():
		return api.Health_HEALTH_RESTORING
	}
	return api.Health_HEALTH_OK
}

func sumScopes(checks map[string]*api.CheckResponse) []*api.ScopeOverview {
	sums := map[string]*api.ScopeOverview{}
	for _, check := range checks {
		for _, usage := range check.GetStatus().GetScopes() {
			sum := sums[usage.GetScope()]
			if sum == nil {
				sum = &api.ScopeOverview{Scope: usage.GetScope()}
				sums[usage.GetScope()] = sum
			}
			sum.Nodes++
			sum.UsedBytes += usage.GetUsedBytes()
			sum.FullestNodeBytes = max(sum.FullestNodeBytes, usage.GetUsedBytes())
			if usage.QuotaBytes != nil && (sum.NodeQuotaBytes == nil || usage.GetQuotaBytes() > sum.GetNodeQuotaBytes()) {
				nodes := int64(len(checks))
				sum.NodeQuotaBytes, sum.QuotaBytes = usage.QuotaBytes, new(min(usage.GetQuotaBytes(), math.MaxInt64/nodes)*nodes)
			}
		}
	}
	return slices.SortedFunc(maps.Values(sums), func(a, b *api.ScopeOverview) int { return cmp.Compare(a.GetScope(), b.GetScope()) })
}

func memberMessage(m membership.Member) *api.Member {
	return &api.Member{
		Id: m.ID, Host: m.Host, Weight: int32(m.Weight),
		Http: m.HTTP, Grpc: m.GRPC, Admin: m.Admin, Webhdfs: m.WebHDFS, Gossip: m.Gossip,
	}
}
