package rpc

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/fleet"
	"github.com/lakecache/lakecache/internal/cluster/upkeep"
	"github.com/lakecache/lakecache/lake"
)

// Upkeep is the Upkeep and Locator services, on a node or a router.
type Upkeep struct {
	api.UnimplementedUpkeepServer
	api.UnimplementedLocatorServer
	Fleet  *fleet.Fleet
	Mounts func(context.Context) (lake.Mounts, error)
	Purges *upkeep.Purges
	// Local is this node's hand-over, or nil on a router.
	Local *upkeep.Drain
}

// Register adds the services to a server.
func (u *Upkeep) Register(s *Server) {
	s.Register(&api.Upkeep_ServiceDesc, u, Cluster, Routes{"Purge": "POST /v1/purge", "Drain": "POST /v1/drain"})
	s.Register(&api.Locator_ServiceDesc, u, Clients, Routes{"Locate": "GET /v1/locate"})
}

// resolve returns the canonical path and the origin URI of either.
func (u *Upkeep) resolve(ctx context.Context, name string) (lake.Path, string, error) {
	mounts, err := u.Mounts(ctx)
	if err != nil {
		return "", "", status.Error(codes.Unavailable, err.Error())
	}
	p, err := mounts.Resolve(name)
	if err != nil {
		return "", "", err
	}
	uri, err := upkeep.URIOf(mounts, p)
	return p, uri, err
}

// Purge implements [api.UpkeepServer].
func (u *Upkeep) Purge(ctx context.Context, request *api.PurgeRequest) (*api.PurgeResponse, error) {
	scope, err := lake.ParseScope(request.GetScope())
	var p lake.Path
	var uri string
	switch {
	case err != nil:
	case request.GetPath() != "":
		p, uri, err = u.resolve(ctx, request.GetPath())
	case scope == "":
		err = fmt.Errorf("%w: a purge needs a path or a scope; a mount's name purges all of it", lake.ErrInvalid)
	}
	if err != nil {
		return nil, err
	}
	if scope != "" {
		describe(ctx, "scope="+string(scope))
	}
	Audit(ctx, p, nil)
	return u.Purges.Purge(ctx, uri, scope), nil
}

// describe adds to the name that the call has in the audit log.
func describe(ctx context.Context, detail string) { callOf(ctx).event.Op += " " + detail }

// Drain implements [api.UpkeepServer]. It passes a call for another node on to that node.
func (u *Upkeep) Drain(ctx context.Context, request *api.DrainRequest) (*api.DrainResponse, error) {
	snapshot, id := u.Fleet.Snapshot(), request.GetNode()
	local := u.Local != nil && (id == "" || id == snapshot.Self.ID)
	switch _, live := snapshot.Node(id); {
	case local:
		id = snapshot.Self.ID
	case id == "":
		return nil, fmt.Errorf("%w: name the node to drain", lake.ErrInvalid)
	case !live:
		return nil, status.Errorf(codes.NotFound, "no live node has the ID %.200q", id)
	}
	if request.GetAction() != api.DrainAction_DRAIN_ACTION_STATUS {
		describe(ctx, fmt.Sprintf("%v node=%s", request.GetAction(), id))
		Audit(ctx, "", nil)
	}
	if local {
		return u.Local.Do(ctx, request.GetAction())
	}
	conn, err := u.Fleet.Conn(id)
	if err != nil {
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	ctx, cancel := context.WithTimeout(ctx, fleet.Timeout)
	defer cancel()
	// With no name in it, the call can't be passed on again.
	progress, err := api.NewUpkeepClient(conn).Drain(ctx, &api.DrainRequest{Action: request.GetAction()})
	if status.Code(err) == codes.Unavailable || errors.Is(ctx.Err(), context.DeadlineExceeded) && err != nil {
		return nil, status.Errorf(codes.Unavailable, "node %s doesn't answer: %s", id, status.Convert(err).Message())
	}
	return progress, err
}
