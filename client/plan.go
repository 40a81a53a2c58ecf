package client

import (
	"context"
	"fmt"
	"io/fs"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/wire"
)

// Plan has a router cut Parquet and ORC files into splits, leave out the groups that the request's
// predicates rule out, and place the rest. Read each split with [Client.OpenSplit].
func (c *Client) Plan(ctx context.Context, request *api.PlanRequest) (response *api.PlanResponse, err error) {
	if c.ctx.Err() != nil {
		return nil, fmt.Errorf("client: %w", fs.ErrClosed)
	}
	first := c.router.Load()
	for i := range int64(len(c.routers)) {
		err = c.routerAt(first+i).call(ctx, c.nodes.stallTimeout, func(ctx context.Context, conn *grpc.ClientConn) (err error) {
			response, err = api.NewPlannerClient(conn).Plan(ctx, request)
			return err
		})
		if err == nil || final(err) || refusal(err) || ctx.Err() != nil {
			break
		}
	}
	return response, err
}

// OpenSplit opens the file of a planned split, at the split's version and on its assigned node.
// The query may be nil.
func (c *Client) OpenSplit(ctx context.Context, split *api.PlannedSplit, query *Query) (*File, error) {
	want, err := wire.ParseVersion(split.GetVersion())
	if err != nil {
		return nil, err
	}
	placement := split.GetPlacement()
	return c.Open(ctx, split.GetPath(), Options{Version: want, Query: query, Node: placement.GetAssigned(), CacheHere: placement.GetCacheHere()})
}

// Footer returns what the footer of a Parquet or ORC file says. A file of another kind, or with a
// footer that can't be used, gives [lake.ErrUnsupported].
func (c *Client) Footer(ctx context.Context, request *api.FooterRequest) (*api.FooterResponse, error) {
	return c.footerAt(ctx, request, max(request.GetContext().GetVersion().GetLength()-1, 0))
}

// WarmFooter is [Client.Footer] at the node that prefers the byte at off, which then keeps the
// footer, and answers the reads of it that come its way.
func (c *Client) WarmFooter(ctx context.Context, request *api.FooterRequest, off int64) (*api.FooterResponse, error) {
	here := &api.FooterRequest{Context: &api.ReadContext{CacheHere: true}}
	proto.Merge(here, request)
	return c.footerAt(ctx, here, off)
}

func (c *Client) footerAt(ctx context.Context, request *api.FooterRequest, off int64) (response *api.FooterResponse, err error) {
	err = c.atSection(ctx, request.GetPath(), off, func(node *peer, route *route) error {
		return node.call(ctx, route.stallTimeout, func(ctx context.Context, conn *grpc.ClientConn) (err error) {
			response, err = api.NewFootersClient(conn).Footer(ctx, request)
			return err
		})
	})
	return response, err
}

// Warm loads the bytes [off, off+n) of a version into the node that prefers the byte at off. No data
// comes back, and the tally says where the node found the bytes. The client's token must be the
// cluster secret, if there is one, or a key that may warm the path.
func (c *Client) Warm(ctx context.Context, path string, version lake.Version, off, n int64) (tally lake.Tally, err error) {
	request := &api.ReadRequest{
		Path: path, Offset: off, Length: &n, Purpose: api.Purpose_PURPOSE_UPKEEP,
		Context: &api.ReadContext{Version: wire.Version(version.Want())},
	}
	err = c.atSection(ctx, path, off, func(node *peer, route *route) error {
		s, err := node.open(ctx, request, route.stallTimeout, nil)
		if err != nil {
			return err
		}
		defer s.close()
		err = s.finish()
		tally = s.reported
		return err
	})
	return tally, err
}

// atSection runs do on the nodes that prefer the byte at off, best first, until one gives an answer.
func (c *Client) atSection(ctx context.Context, path string, off int64, do func(*peer, *route) error) error {
	path, err := c.canonical(path)
	if err != nil {
		return err
	}
	route := c.newRoute(path, lake.Section(off), "")
	for {
		node, _, err := route.next(ctx)
		if err != nil {
			return err
		}
		if err = do(node, &route); err == nil || final(err) {
			return err
		}
		route.failed(err)
	}
}

// Call makes a call on one node, with no failover. It may take any time, as long as the node
// answers health checks. It fails with [ErrUnavailable] if the node is down or frozen.
func (p *Peers) Call(ctx context.Context, id string, do func(context.Context, *grpc.ClientConn) error) error {
	peer, err := p.peer(id)
	if err != nil {
		return err
	}
	return peer.call(ctx, p.stallTimeout, do)
}
