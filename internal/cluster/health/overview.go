package health

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/membership"
)

// overviewOf takes the statuses over, and drops their scopes once it has summed them.
func overviewOf(snapshot *membership.Snapshot, checks map[string]*api.CheckResponse) *api.OverviewResponse {
	out := &api.OverviewResponse{Scopes: sumScopes(checks), Totals: new(api.Totals)}
	for _, m := range slices.Concat(snapshot.Nodes, snapshot.Draining) {
		status := checks[m.ID].GetStatus()
		out.Nodes = append(out.Nodes, &api.NodeOverview{
			Member: memberMessage(m), Health: healthOf(m, status), Share: snapshot.Ring.Share(m.ID), Status: status,
			WebhdfsMounts: checks[m.ID].GetWebhdfsMounts(), FirstRelease: status != nil && checks[m.ID].GetReport() == nil,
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
	for _, a := range snapshot.Absent {
		node := &api.NodeOverview{Member: memberMessage(a.Member), Health: api.Health_HEALTH_LOST, GoneSince: timestamppb.New(a.Since)}
		if a.Left {
			node.Health, out.Left = api.Health_HEALTH_LEFT, append(out.Left, node)
		} else {
			out.Nodes, out.Missing = append(out.Nodes, node), append(out.Missing, a.ID)
		}
	}
	slices.Sort(out.Missing)
	slices.SortFunc(out.Nodes, func(a, b *api.NodeOverview) int { return cmp.Compare(a.GetMember().GetId(), b.GetMember().GetId()) })
	for _, m := range snapshot.Routers {
		out.Routers = append(out.Routers, memberMessage(m))
	}
	return out
}

func healthOf(m membership.Member, status *api.StatusResponse) api.Health {
	switch {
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
	for _, id := range slices.Sorted(maps.Keys(checks)) {
		for _, usage := range checks[id].GetStatus().GetScopes() {
			sum := sums[usage.GetScope()]
			if sum == nil {
				sum = &api.ScopeOverview{Scope: usage.GetScope()}
				sums[usage.GetScope()] = sum
			}
			sum.Nodes++
			sum.UsedBytes += usage.GetUsedBytes()
			if usage.GetUsedBytes() >= sum.GetFullestNodeBytes() {
				sum.FullestNode, sum.FullestNodeBytes = id, usage.GetUsedBytes()
			}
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
