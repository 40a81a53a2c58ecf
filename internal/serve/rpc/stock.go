package rpc

import (
	"context"
	"slices"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/policy"
)

const maxHeldPaths = 100_000

// Stock is a node's Stock and Keeper services.
type Stock struct {
	api.UnimplementedStockServer
	api.UnimplementedKeeperServer
	Node *node.Node
}

// Register adds the services to a server.
func (s *Stock) Register(server *Server) {
	server.Register(&api.Stock_ServiceDesc, s, Clients, nil)
	server.Register(&api.Keeper_ServiceDesc, s, Cluster, nil)
}

// Kept implements [api.StockServer].
func (s *Stock) Kept(ctx context.Context, request *api.KeptRequest) (*api.KeptResponse, error) {
	err := resolveParts(request, func(name string) (lake.Path, error) {
		p, err := s.Node.Mounts().Resolve(name)
		if err != nil {
			return "", err
		}
		return p, Permit(ctx, p)
	})
	if err != nil {
		return nil, err
	}
	response := new(api.KeptResponse)
	for _, part := range request.GetParts() {
		response.Bytes = append(response.Bytes, s.kept(part))
	}
	return response, nil
}

func (s *Stock) kept(part *api.FilePart) (bytes int64) {
	extentsOf := s.Node.ExtentsOf
	if part.GetFooter() {
		extentsOf = s.Node.FooterOf
	}
	extents, want := extentsOf(lake.Path(part.GetPath())), part.GetVersion()
	switch {
	case len(extents) == 0, extents[0].Version.Length != want.GetLength(), want.GetTag() != "" && extents[0].Version.Tag != want.GetTag():
		return 0
	case part.GetFooter():
		return 1
	}
	for ranges := part.GetRanges(); len(ranges) > 0 && len(extents) > 0; {
		r, x := ranges[0], extents[0]
		end := min(r.GetOffset()+r.GetLength(), x.Offset+x.Length)
		if bytes += max(end-max(r.GetOffset(), x.Offset), 0); end == x.Offset+x.Length {
			extents = extents[1:]
		} else {
			ranges = ranges[1:]
		}
	}
	return bytes
}

// Keeps implements [api.KeeperServer].
func (s *Stock) Keeps(_ context.Context, request *api.Folder) (*api.KeepsResponse, error) {
	return &api.KeepsResponse{Keeps: slices.ContainsFunc(s.Node.Policy().KeepWarm(), func(rule policy.KeepWarm) bool {
		p, err := s.Node.Mounts().Resolve(rule.Location)
		return err == nil && string(p) == request.GetPath()
	})}, nil
}

// Held implements [api.KeeperServer].
func (s *Stock) Held(_ context.Context, request *api.Folder) (*api.Paths, error) {
	folder, err := s.Node.Mounts().Resolve(request.GetPath())
	if err != nil {
		return nil, err
	}
	var paths []string
	for x := range s.Node.Extents() {
		if len(paths) == maxHeldPaths {
			break
		} else if x.Path.Within(folder) && (len(paths) == 0 || paths[len(paths)-1] != string(x.Path)) {
			paths = append(paths, string(x.Path))
		}
	}
	return &api.Paths{Paths: paths}, nil
}

// Release implements [api.KeeperServer].
func (s *Stock) Release(_ context.Context, request *api.Paths) (*api.ReleaseResponse, error) {
	for _, p := range request.GetPaths() {
		// A pinned table's footers would otherwise stay for good.
		for _, x := range append(s.Node.ExtentsOf(lake.Path(p)), s.Node.FooterOf(lake.Path(p))...) {
			s.Node.Evict(x)
		}
	}
	return new(api.ReleaseResponse), nil
}
