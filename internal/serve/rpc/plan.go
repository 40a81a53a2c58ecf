package rpc

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/internal/cluster/files"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/ring"
	"github.com/lakecache/lakecache/router"
	"github.com/lakecache/lakecache/wire"
)

const (
	maxStreamedSplits = 1_000_000
	// maxTableCalls bounds the calls that each hold a table's files, or a streamed plan. Further ones wait.
	maxTableCalls = 8
	// messageBytes leaves room, in the 4 MiB that stock clients accept, for a list's last item and the other fields.
	messageBytes = 1 << 20
	// streamPatience is how long a client may take nothing, and keep other calls waiting.
	streamPatience = time.Minute
)

// Planner is a router's Planner, Tables and Stock services.
type Planner struct {
	api.UnimplementedPlannerServer
	api.UnimplementedTablesServer
	api.UnimplementedStockServer
	// Router gives the ring, the mounts and the caller's rights.
	Router *Router
	// Peers reaches the nodes, with the cluster's credentials.
	Peers *client.Peers

	tableCalls slots
}

// Register adds the services to a server.
func (p *Planner) Register(s *Server) {
	p.tableCalls = make(slots, maxTableCalls)
	s.Register(&api.Planner_ServiceDesc, p, Clients, Routes{"Plan": "POST /v1/plan"})
	s.Register(&api.Tables_ServiceDesc, p, Clients, nil)
	s.Register(&api.Stock_ServiceDesc, p, Clients, nil)
}

// Plan implements [api.PlannerServer].
func (p *Planner) Plan(ctx context.Context, request *api.PlanRequest) (response *api.PlanResponse, err error) {
	plan := func() error {
		response, err = p.plan(ctx, request, router.MaxSplits)
		return err
	}
	if request.GetTable() == "" {
		err = plan()
	} else {
		err = p.inTurn(ctx, plan)
	}
	return response, err
}

// StreamPlan implements [api.TablesServer].
func (p *Planner) StreamPlan(request *api.PlanRequest, stream grpc.ServerStreamingServer[api.PlanResponse]) error {
	return p.inTurn(stream.Context(), func() error {
		response, err := p.plan(stream.Context(), request, maxStreamedSplits)
		if err != nil {
			return err
		}
		sender := wire.NewSender(stream, streamPatience)
		for response.Splits = range inMessages(response.Splits) {
			if err := sender.Send(response, nil); err != nil {
				return err
			}
			response.Reset()
		}
		return nil
	})
}

func (p *Planner) plan(ctx context.Context, request *api.PlanRequest, maxSplits int) (*api.PlanResponse, error) {
	storage := p.lake(ctx) // first, since it may wait and the snapshot should be fresh
	snapshot := p.Router.Snapshot()
	planner := router.Planner{Ring: snapshot.Ring, Resolve: storage.Resolver, Nodes: planNodes{p.Peers}, Storage: storage, MaxSplits: maxSplits}
	response, err := planner.Plan(ctx, request)
	if err != nil {
		return nil, withoutNodes(storage.conceal(ctx, err))
	}
	response.Nodes = ringNodes(snapshot)
	response.OriginFetchedBytes += storage.FetchedBytes.Load()
	return response, nil
}

// Table implements [api.TablesServer].
func (p *Planner) Table(request *api.TableRequest, stream grpc.ServerStreamingServer[api.TableResponse]) error {
	ctx := stream.Context()
	return p.inTurn(ctx, func() error {
		storage := p.lake(ctx)
		response, err := router.ReadTable(ctx, storage, request)
		if err != nil {
			return withoutNodes(storage.conceal(ctx, err))
		}
		response.OriginFetchedBytes = storage.FetchedBytes.Load()
		sender := wire.NewSender(stream, streamPatience)
		for response.Files = range inMessages(response.Files) {
			if err := sender.Send(response, nil); err != nil {
				return err
			}
			response.Reset()
		}
		return nil
	})
}

// Kept implements [api.StockServer].
func (p *Planner) Kept(ctx context.Context, request *api.KeptRequest) (*api.KeptResponse, error) {
	storage := p.lake(ctx)
	if err := resolveParts(request, storage.Resolver); err != nil {
		return nil, withoutNodes(err)
	}
	bytes, err := storage.KeptAnywhere(ctx, request.GetParts())
	return &api.KeptResponse{Bytes: bytes}, withoutNodes(err)
}

// resolveParts makes the paths of a request canonical, or refuses it.
func resolveParts(request *api.KeptRequest, resolve router.Resolver) error {
	if len(request.GetParts()) > files.MaxParts {
		return fmt.Errorf("%w: a call takes at most %d parts", lake.ErrInvalid, files.MaxParts)
	}
	for _, part := range request.GetParts() {
		path, err := resolve(part.GetPath())
		if err != nil {
			return err
		}
		part.Path = string(path)
	}
	return nil
}

func (p *Planner) inTurn(ctx context.Context, call func() error) error {
	select {
	case p.tableCalls <- struct{}{}:
		defer func() { <-p.tableCalls }()
		return call()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// withoutNodes gives its status to a failure for lack of nodes.
func withoutNodes(err error) error {
	if errors.Is(err, ring.ErrEmpty) || errors.Is(err, router.ErrNodes) || errors.Is(err, client.ErrUnavailable) || errors.Is(err, errNoMounts) {
		return status.Error(codes.Unavailable, err.Error())
	}
	return err
}

// inMessages yields a list in runs of about messageBytes. An empty list is one run.
func inMessages[M proto.Message](list []M) iter.Seq[[]M] {
	return func(yield func([]M) bool) {
		var start, bytes int
		for i, item := range list {
			if bytes >= messageBytes {
				if !yield(list[start:i]) {
					return
				}
				start, bytes = i, 0
			}
			bytes += proto.Size(item)
		}
		yield(list[start:])
	}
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
	err = n.peers.Call(ctx, id, func(ctx context.Context, conn *grpc.ClientConn) (err error) {
		entries, err = files.ListOn(ctx, conn, folder)
		return err
	})
	return entries, err
}
