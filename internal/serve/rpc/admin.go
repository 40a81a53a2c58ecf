package rpc

import (
	"context"
	"slices"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/notices"
	"github.com/lakecache/lakecache/membership"
	"github.com/lakecache/lakecache/node"
)

// Admin is a node's Admin service.
type Admin struct {
	api.UnimplementedAdminServer
	Node     *node.Node
	Snapshot func() *membership.Snapshot
	Ready    func() bool
	// Settings returns those that should be alike on every node, by flag name.
	Settings func() map[string]string
	Version  string
	Notices  *notices.Listener
}

// Register adds the service to a server.
func (a *Admin) Register(s *Server) {
	s.Register(&api.Admin_ServiceDesc, a, Cluster, Routes{"Status": "GET /v1/status", "Forget": "POST /v1/forget"})
}

// Status implements [api.AdminServer].
func (a *Admin) Status(context.Context, *api.StatusRequest) (*api.StatusResponse, error) {
	status, snapshot := a.Node.Status(), a.Snapshot()
	out := &api.StatusResponse{
		Id: a.Node.ID(), UsedBytes: status.UsedBytes, CapacityBytes: status.CapacityBytes,
		DayWrittenBytes: status.DayWrittenBytes, WriteBudgetBytes: status.WriteBudgetBytes,
		CacheBytes: status.Served.CacheBytes(), PeerBytes: status.Served.PeerBytes(), OriginBytes: status.Served.OriginBytes(),
		OriginFetchedBytes: status.OriginFetchedBytes,
		Pages:              status.Pages, Files: int64(status.Files), Restoring: status.Restoring,
		Settings: a.Settings(), Version: a.Version, Ready: a.Ready(),
	}
	for _, m := range snapshot.Nodes {
		out.Members = append(out.Members, &api.Node{Id: m.ID, Host: m.Host, Http: m.HTTP, Grpc: m.GRPC, Weight: int32(m.Weight)})
	}
	for _, m := range slices.Concat(snapshot.Nodes, snapshot.Draining) {
		if m.Settings != snapshot.Self.Settings {
			out.DifferingMembers = append(out.DifferingMembers, m.ID)
		}
	}
	for _, scope := range a.Node.Scopes() {
		row := &api.ScopeUsage{Scope: string(scope.Account), UsedBytes: scope.UsedBytes}
		if scope.Limited {
			row.QuotaBytes = new(scope.QuotaBytes)
		}
		out.Scopes = append(out.Scopes, row)
	}
	for m := range a.Node.Mounts().All() {
		out.Mounts = append(out.Mounts, &api.Mount{Name: m.Name, Uri: m.URI, ScopePattern: m.ScopePattern})
	}
	for _, d := range status.Disks {
		out.Disks = append(out.Disks, &api.Disk{Dir: d.Dir, UsedBytes: d.UsedBytes, FreeBytes: d.FreeBytes, Fault: d.Fault})
	}
	return out, nil
}

// Forget implements [api.AdminServer].
func (a *Admin) Forget(_ context.Context, request *api.ForgetRequest) (*api.ForgetResponse, error) {
	if notice := request.GetNotice(); notice != nil {
		return &api.ForgetResponse{Receipt: a.Notices.Hear(notice, request.GetPaths())}, nil
	}
	for _, name := range request.GetPaths() {
		if p, err := a.Node.Mounts().Resolve(name); err == nil {
			a.Node.Forget(p)
		}
	}
	return &api.ForgetResponse{}, nil
}
