package daemon

import (
	"context"
	"crypto/rand"
	"io"
	"strings"

	"github.com/alecthomas/kong"
	"google.golang.org/grpc"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cli"
	"github.com/lakecache/lakecache/internal/cluster/fleet"
	"github.com/lakecache/lakecache/internal/serve/rpc"
	"github.com/lakecache/lakecache/membership"
)

const routerHelp = `Tells schedulers where each split should run, and shows the cluster as a whole. It keeps no state, so run as many as you like.

Example:

	affinity-router --join 127.0.0.1:7072`

// NewRouter reads affinity-router's arguments and binds its addresses.
func NewRouter(ctx context.Context, args []string, stdout, logs io.Writer) (*Process, error) {
	flags := new(RouterFlags)
	if _, err := cli.Parse(flags, "affinity-router", args, stdout, kong.Description(routerHelp)); err != nil {
		return nil, err
	}
	addresses := map[string]string{"http": flags.HTTP, "grpc": flags.GRPC, "gossip": flags.Gossip}
	return newProcess(ctx, &flags.Common, logs, addresses, func(p *Process) error {
		grpc, routes, err := p.listenRPC(flags.GRPC, clientsShare, "http", flags.HTTP, clientsShare)
		if err != nil {
			return err
		}
		p.addRouterServices()
		err = p.bindGossip(flags.Gossip, membership.Member{
			ID: "router-" + strings.ToLower(rand.Text()[:8]), Role: membership.Router,
			HTTP: routes.Addr().String(), GRPC: grpc.Addr().String(),
		})
		if err == nil {
			p.addOverview()
		}
		return err
	})
}

func (p *Process) addRouterServices() {
	mounts := &fleet.Mounts{Fleet: p.fleet}
	router := &rpc.Router{Snapshot: p.snapshot, Mounts: mounts.Get, Authorize: rpc.Permit, Listable: rpc.Listable}
	p.server.Register(&api.Router_ServiceDesc, router, rpc.Clients, rpc.Routes{"Cluster": "GET /v1/cluster", "Place": "POST /v1/place"})
	(&rpc.Planner{Router: router, Peers: p.peers}).Register(p.server)
	p.addRouterUpkeep(mounts)
	p.addShadow(&rpc.RouterShadow{AskNodes: p.askShadows})
	p.addConsole()
	p.addReport()
	(&rpc.Stats{Source: rpc.FleetStats(p.fleet)}).Register(p.server)
}

func (p *Process) askShadows(ctx context.Context) (reports []*api.ShadowResponse, missing []string) {
	answers, missing := fleet.Ask(ctx, p.fleet, func(ctx context.Context, conn *grpc.ClientConn) (*api.ShadowResponse, error) {
		return api.NewShadowClient(conn).Report(ctx, &api.ShadowRequest{})
	})
	for _, answer := range answers {
		reports = append(reports, answer.Value)
	}
	return reports, missing
}
