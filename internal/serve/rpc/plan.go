package rpc

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/ring"
	"github.com/lakecache/lakecache/router"
)

// Planner is a router's Planner service.
type Planner struct {
	api.UnimplementedPlannerServer
	// Router gives the ring, the mounts and the caller's rights.
	Router *Router
	// Peers reaches the nodes, with the cluster's credentials.
	Peers *client.Peers
}

// Register adds the service to a server.
func (p *Planner) Register(s *Server) {
	s.Register(&api.Planner_ServiceDesc, p, Clients, Routes{"Plan": "POST /v1/plan"})
}

// Plan implements [api.PlannerServer].
func (p *Planner) Plan(ctx context.Context, request *api.PlanRequest) (*api.PlanResponse, error) {
	resolve := p.Router.resolver(ctx) // first, since it may wait and the snapshot should be fresh
	snapshot := p.Router.Snapshot()
	response, err := router.Plan(ctx, snapshot.Ring, resolve, planNodes{p.Peers}, request)
	if errors.Is(err, ring.ErrEmpty) || errors.Is(err, router.ErrNodes) {
		return nil, status.Error(codes.Unavailable, err.Error())
	} else if err != nil {
		return nil, err
	}
	response.Nodes = ringNodes(snapshot)
	return response, nil
}

// planNodes implements [router.Nodes].
type planNodes struct{ peers *client.Peers }

func (n planNodes) Prune(ctx context.Context, id string, request *api.PruneRequest) (response *api.PruneResponse, err error) {
	err = n.peers.Call(ctx, id, func(ctx context.Context, conn *grpc.ClientConn) (err error) {
		response, err = api.NewFootersClient(conn).Prune(ctx, request)
		return err
	})
	return response, err
}

func (n planNodes) List(ctx context.Context, id, folder string) (entries []*api.FileInfo, err error) {
	err = n.peers.Call(ctx, id, func(ctx context.Context, conn *grpc.ClientConn) error {
		stream, err := api.NewReaderClient(conn).List(ctx, &api.ListRequest{Path: folder})
		for err == nil {
			var batch *api.ListResponse
			batch, err = stream.Recv()
			entries = append(entries, batch.GetEntries()...)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
	return entries, err
}
