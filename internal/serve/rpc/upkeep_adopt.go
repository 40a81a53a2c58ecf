package rpc

import (
	"context"
	"errors"
	"fmt"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/upkeep"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
)

// copier is a node's Copier service.
type copier struct {
	api.UnimplementedCopierServer
	peer *Peer
}

// AdoptRuns implements [api.CopierServer].
func (s copier) AdoptRuns(ctx context.Context, request *api.AdoptRunsRequest) (*api.AdoptRunsResponse, error) {
	adopted, err := s.peer.adopt(ctx, request.GetFile(), request.GetRuns())
	if err != nil {
		return nil, err
	}
	return &api.AdoptRunsResponse{CopiedBytes: adopted.CopiedBytes, DeclinedBytes: adopted.DeclinedBytes, NoRoomBytes: adopted.NoRoomBytes}, nil
}

// Adopt implements [api.PeerServer].
func (s *Peer) Adopt(ctx context.Context, request *api.AdoptRequest) (*api.AdoptResponse, error) {
	adopted, err := s.adopt(ctx, request, []*api.ByteRange{{Offset: request.GetExtent().GetOffset(), Length: request.GetExtent().GetLength()}})
	if err != nil {
		return nil, err
	}
	return &api.AdoptResponse{CopiedBytes: adopted.CopiedBytes, Declined: adopted.DeclinedBytes > 0}, nil
}

func (s *Peer) adopt(ctx context.Context, request *api.AdoptRequest, ranges []*api.ByteRange) (upkeep.Adopted, error) {
	if len(ranges) == 0 || len(ranges) > upkeep.MaxRuns {
		return upkeep.Adopted{}, fmt.Errorf("%w: %d runs to adopt; the limit is from 1 to %d", lake.ErrInvalid, len(ranges), upkeep.MaxRuns)
	}
	given := request.GetExtent()
	p, err := s.Node.Mounts().Resolve(given.GetUri())
	var runs []node.Extent
	var bytes int64
	for _, r := range ranges {
		bytes += r.GetLength()
		runs = append(runs, node.Extent{
			Path: p, Version: lake.Version{Tag: given.GetVersion().GetTag(), Length: given.GetVersion().GetLength()},
			Scope: lake.Scope(given.GetScope()), Offset: r.GetOffset(), Length: r.GetLength(), Footer: given.GetFooter(),
			Age: given.GetAge().AsDuration(),
		})
	}
	switch {
	case errors.Is(err, lake.ErrUnknownMount):
		return upkeep.Adopted{DeclinedBytes: bytes}, nil
	case err != nil:
		return upkeep.Adopted{}, err
	case request.GetReplica():
		return s.Replicas.Adopt(ctx, request.GetFrom(), runs)
	}
	return upkeep.Adopt(ctx, s.Node, request.GetFrom(), runs)
}
