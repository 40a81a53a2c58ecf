package rpc

import (
	"context"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/upkeep"
	"github.com/lakecache/lakecache/internal/serve/symlink"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/wire"
)

// statPatience is how long Holdings waits for the origin, so that its caller still gets the rest.
const statPatience = time.Second

// Peer is a node's Peer service.
type Peer struct {
	api.UnimplementedPeerServer
	Node     *node.Node
	Purges   *upkeep.Purges
	Replicas *upkeep.Replicas
}

// Register adds the service to a server, and the Copier service beside it.
func (s *Peer) Register(server *Server) {
	server.Register(&api.Peer_ServiceDesc, s, Cluster, nil)
	server.Register(&api.Copier_ServiceDesc, copier{peer: s}, Cluster, nil)
}

// SyncPurges implements [api.PeerServer].
func (s *Peer) SyncPurges(ctx context.Context, request *api.SyncPurgesRequest) (*api.SyncPurgesResponse, error) {
	return s.Purges.Answer(ctx, request), nil
}

// Holdings implements [api.PeerServer].
func (s *Peer) Holdings(ctx context.Context, request *api.HoldingsRequest) (*api.HoldingsResponse, error) {
	out := &api.HoldingsResponse{Sections: map[int64]*api.Holder{}}
	p, err := s.Node.Mounts().Resolve(request.GetUri())
	if err != nil {
		return out, nil //nolint:nilerr // a node without the mount has answered: it holds nothing
	}
	if request.GetStat() {
		ctx, cancel := context.WithTimeout(ctx, statPatience)
		defer cancel()
		if file, err := s.Node.Open(ctx, lake.Request{Path: p, Purpose: lake.Upkeep}); err == nil {
			out.Current, out.Target = wire.Info(p, file.Info()).GetVersion(), file.Info().Target
		} else {
			out.Target = symlink.Target(ctx, s.Node, p)
			if out.Failure, err = proto.Marshal(status.Convert(wire.Status(err)).Proto()); err != nil {
				return nil, err
			}
		}
	}
	for _, x := range s.Node.ExtentsOf(p) {
		index := lake.Section(x.Offset)
		if out.Sections[index] == nil {
			out.Sections[index] = &api.Holder{Id: s.Node.ID(), ReplicaBytes: s.Replicas.Bytes(p, index)}
		}
		out.Sections[index].Bytes += x.Length
		out.Cached = wire.Version(x.Version.Want())
	}
	return out, nil
}
