package ctl

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cli"
	"github.com/lakecache/lakecache/internal/ctl/engineconfig"
)

type engineConfigCommand struct {
	Engine  string `arg:"" enum:"${engines}" help:"One of ${enum}."`
	Way     string `env:"-" enum:"both,plugin,settings" default:"both" help:"Print the settings of the engine's plug-in, the settings that work without it, or both (default: ${default})."`
	Node    string `env:"-" placeholder:"ID" help:"The node that the engine should call (default: one on this machine, or else the first)."`
	Host    string `env:"-" placeholder:"NAME" help:"Use this in place of the node's address, such as 127.0.0.1 for settings that suit every machine."`
	ConfDir string `env:"-" default:"etc" placeholder:"DIR" help:"The engine's folder of settings (default: ${default})."`
}

func (engineConfigCommand) Help() string {
	return "It prints the lines to add to each of the engine's files. An engine should call the node on its own machine. " +
		"Replace MY_KEY_ID and MY_KEY_SECRET with a client key; without keys they can stay. " +
		"Start the nodes with --immutable-for 1h --stale-if-error 1h, so that a warm query leaves the origin alone." +
		examples("engine-config trino --host 127.0.0.1", "engine-config spark --way plugin --node node-7", "engine-config duckdb > init.sql")
}

func (c *engineConfigCommand) Run(ctx context.Context, g *Globals) error {
	conn, err := g.router(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	nodes, routers, err := servingNodes(ctx, g, conn)
	if err != nil {
		return err
	}
	node, err := c.choose(nodes)
	if err != nil {
		return err
	}
	var plugin, plain []engineconfig.File
	if c.Way != "settings" {
		if plugin, err = c.pluginFiles(ctx, g, conn, node, routers); err != nil {
			return err
		}
	}
	if c.Way != "plugin" {
		if plain, err = c.plainFiles(g, node); err != nil && len(plugin) == 0 {
			return err
		} else if err != nil {
			g.notef("only the plug-in will do: %v", err)
		}
	}
	if len(plugin)+len(plain) == 0 {
		return cli.Usagef("--way: %s has no plug-in, and needs only settings", c.Engine)
	}
	if c.Node == "" && c.Host == "" && len(nodes) > 1 {
		g.notef("these settings call node %s; --node or --host chooses another", node.GetMember().GetId())
	}
	return g.show(map[string]any{"pluginFiles": byName(plugin), "files": byName(plain)}, nil, func(p page) {
		drawFiles(p, plugin)
		if len(plugin) > 0 && len(plain) > 0 {
			p.row()
			p.linef("# Or else, with no plug-in, use what follows. --way prints just one of the two.")
		}
		drawFiles(p, plain)
	})
}

func (c *engineConfigCommand) pluginFiles(ctx context.Context, g *Globals, conn *grpc.ClientConn, node *api.NodeOverview, routers []*api.Member) ([]engineconfig.File, error) {
	cluster, err := api.NewRouterClient(conn).Cluster(ctx, &api.ClusterRequest{})
	if err != nil {
		return nil, err
	}
	scheme := "http://"
	if g.usesTLS() {
		scheme = "https://"
	}
	plugin := engineconfig.Plugin{
		Node: scheme + c.address(node.GetMember().GetHttp()), Router: scheme + routerAddress(g.Router, routers),
		CAFile: g.TLSCA, ServerName: g.TLSServerName,
	}
	if g.TLSCert != "" {
		plugin.Keystore, plugin.KeystorePassword = "MY_KEYSTORE.p12", "MY_KEYSTORE_PASSWORD"
	}
	plugin.Mounts, err = parseMounts(cluster.GetMounts())
	return engineconfig.PluginFiles(c.Engine, plugin), err
}

// routerAddress returns the HTTP address of the router whose gRPC address was given. It keeps that host,
// which may be a name for all the routers.
func routerAddress(given string, routers []*api.Member) string {
	host, grpcPort, _ := net.SplitHostPort(given) // it has been dialled
	port := "7080"
	if len(routers) > 0 {
		i := slices.IndexFunc(routers, func(m *api.Member) bool { return strings.HasSuffix(m.GetGrpc(), ":"+grpcPort) })
		_, port, _ = net.SplitHostPort(routers[max(i, 0)].GetHttp())
	}
	return net.JoinHostPort(host, port)
}

func (c *engineConfigCommand) plainFiles(g *Globals, node *api.NodeOverview) ([]engineconfig.File, error) {
	mounts, err := parseMounts(slices.DeleteFunc(node.GetStatus().GetMounts(), func(m *api.Mount) bool {
		return !slices.Contains(node.GetWebhdfsMounts(), m.GetName())
	}))
	if err != nil {
		return nil, err
	}
	return engineconfig.Files(c.Engine, engineconfig.Setup{
		S3: c.address(node.GetMember().GetHttp()), WebHDFS: c.address(node.GetMember().GetWebhdfs()),
		TLS: g.usesTLS(), Mounts: mounts, ConfDir: c.ConfDir,
	})
}

func byName(files []engineconfig.File) map[string]string {
	texts := map[string]string{}
	for _, file := range files {
		texts[file.Name] = file.Text
	}
	return texts
}

// drawFiles names the files only if there are several, so that a lone one can be redirected.
func drawFiles(p page, files []engineconfig.File) {
	for i, file := range files {
		if i > 0 {
			p.row()
		}
		if len(files) > 1 {
			p.linef("==> %s <==", file.Name)
		}
		p.text(file.Text)
	}
}

// servingNodes returns the nodes on the ring that answer, and the routers. A client key learns only the
// nodes' S3 addresses.
func servingNodes(ctx context.Context, g *Globals, conn *grpc.ClientConn) (nodes []*api.NodeOverview, routers []*api.Member, err error) {
	overview, err := api.NewOverviewClient(conn).Overview(ctx, &api.OverviewRequest{})
	if code := status.Code(err); code == codes.PermissionDenied || code == codes.Unauthenticated {
		g.notef("without --secret-file, this leaves out WebHDFS and takes the router's HTTP port to be 7080")
		cluster, err := api.NewRouterClient(conn).Cluster(ctx, &api.ClusterRequest{})
		for _, node := range cluster.GetNodes() {
			nodes = append(nodes, &api.NodeOverview{Member: &api.Member{Id: node.GetId(), Http: node.GetHttp()}})
		}
		return nodes, nil, err
	}
	if missing := overview.GetMissing(); len(missing) > 0 {
		g.notef("passing over %s, which didn't answer", nodeList(missing))
	}
	nodes = slices.DeleteFunc(overview.GetNodes(), func(n *api.NodeOverview) bool { return n.GetStatus() == nil || n.GetShare() == 0 })
	return nodes, overview.GetRouters(), err
}

func (c *engineConfigCommand) choose(nodes []*api.NodeOverview) (*api.NodeOverview, error) {
	if len(nodes) == 0 {
		return nil, errors.New("no cache node is serving; cachectl doctor says what to do")
	}
	if c.Node != "" {
		i := slices.IndexFunc(nodes, func(n *api.NodeOverview) bool { return n.GetMember().GetId() == c.Node })
		if i < 0 {
			return nil, fmt.Errorf("--node: no node %q is serving; cachectl status lists them", c.Node)
		}
		return nodes[i], nil
	}
	own, _ := net.InterfaceAddrs() // without them, the first node will do
	local := slices.IndexFunc(nodes, func(n *api.NodeOverview) bool {
		address, _ := netip.ParseAddrPort(n.GetMember().GetHttp())
		return slices.ContainsFunc(own, func(a net.Addr) bool { return strings.HasPrefix(a.String(), address.Addr().String()+"/") })
	})
	return nodes[max(local, 0)], nil
}

func (c *engineConfigCommand) address(advertised string) string {
	if _, port, err := net.SplitHostPort(advertised); err == nil && c.Host != "" {
		return net.JoinHostPort(strings.Trim(c.Host, "[]"), port)
	}
	return advertised
}
