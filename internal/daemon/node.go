package daemon

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/alecthomas/kong"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cli"
	"github.com/lakecache/lakecache/internal/cluster/notices"
	"github.com/lakecache/lakecache/internal/cluster/upkeep"
	"github.com/lakecache/lakecache/internal/serve/rpc"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/local"
	"github.com/lakecache/lakecache/policy"
)

const nodeHelp = `Caches the files of a data lake on this machine's disks, alone or with other nodes.

Examples:

	cachenode --mount lake=hdfs://namenode:8020/warehouse --dir /nvme/lakecache --capacity 500GB
	cachenode --config /etc/lakecache/node.yaml --join seed:7072`

// A cacheNode is a cachenode process being put together.
type cacheNode struct {
	*Process
	flags    *NodeFlags
	args     []string
	values   map[string]any // the flags again, by name
	origins  *origins
	node     *node.Node
	settings *settings
	listener *notices.Listener
	writer   *notices.Writer
	refusals *notices.Refusals
	hot      *upkeep.Hot

	unapplied    atomic.Pointer[[]string]     // the flags that the config file has changed since the start
	refusedWrite atomic.Pointer[refusedWrite] // the last
}

// NewNode is [Registry.NewNode] for a node that mounts nothing but local folders, as the demo's do.
func NewNode(ctx context.Context, args []string, stdout, logs io.Writer) (*Process, error) {
	return Registry{"file": Opens(local.New)}.NewNode(ctx, args, stdout, logs)
}

// NewNode reads cachenode's arguments, opens its cache and binds its addresses.
func (r Registry) NewNode(ctx context.Context, args []string, stdout, logs io.Writer) (*Process, error) {
	flags, values, err := parseNodeFlags(args, stdout)
	if err != nil {
		return nil, err
	}
	addresses := map[string]string{"http": flags.HTTP, "grpc": flags.GRPC, "gossip": flags.Gossip, "admin": flags.Admin}
	if flags.WebHDFS != "" {
		addresses["webhdfs"] = flags.WebHDFS
	}
	return newProcess(ctx, &flags.Common, logs, addresses, func(p *Process) error {
		opened := &origins{registry: r, flags: flags, log: p.log}
		return (&cacheNode{Process: p, flags: flags, args: args, values: values, origins: opened}).build(ctx)
	})
}

func parseNodeFlags(args []string, stdout io.Writer) (flags *NodeFlags, byName map[string]any, err error) {
	flags, byName = new(NodeFlags), map[string]any{}
	parsed, err := cli.Parse(flags, "cachenode", args, stdout, kong.Description(nodeHelp))
	if err != nil {
		return nil, nil, err
	}
	for _, flag := range parsed.Flags() {
		byName[flag.Name] = flag.Target.Interface()
	}
	return flags, byName, nil
}

func (c *cacheNode) build(ctx context.Context) error {
	self, err := c.flags.weighed()
	if err != nil {
		return err
	}
	if err := c.openCache(ctx); err != nil {
		return err
	}
	self.ID, self.Host, self.Settings, self.Writes = c.node.ID(), c.flags.Host, c.settings.hash(), writesOf(c.node.Mounts())
	grpc, admin, err := c.listenRPC(c.flags.GRPC, membersShare, "admin", c.flags.Admin, operatorShare)
	if err != nil {
		return err
	}
	self.GRPC, self.Admin = grpc.Addr().String(), admin.Addr().String()
	if self.HTTP, err = c.listenS3(); err != nil {
		return err
	}
	if self.WebHDFS, err = c.listenWebHDFS(); err != nil {
		return err
	}
	if err := c.bindGossip(c.flags.Gossip, self); err != nil {
		return err
	}
	c.tasks = append(c.tasks, c.followCapacities)
	c.addNotices()
	c.addServices()
	c.warnOfOpenMounts()
	return c.followConfig(context.WithoutCancel(ctx))
}

func (c *cacheNode) openCache(ctx context.Context) error {
	f := c.flags
	mounts, err := parseMounts(f.Mount)
	if err != nil {
		return err
	}
	c.settings = newSettings(f, mounts)
	config := node.Config{
		ID: f.ID, Dirs: f.Dir, CapacityBytes: int64(f.Capacity), PageBytes: int64(f.PageSize), FooterBytes: int64(f.FooterSpace),
		WriteBudgetBytes: int64(f.WriteBudget),
		MinFreeBytes:     -1, VerifyAlways: f.Verify == "always", ScrubBytesPerSecond: int64(f.ScrubRate), DiskTimeout: f.DiskTimeout,
		Mounts: mounts, RevalidateAfter: time.Duration(f.RevalidateAfter), InFlightBytes: int64(f.InFlight), OriginRequests: f.OriginRequests,
		ImmutableFor: f.ImmutableFor, ListFor: f.ListFor, StaleIfError: f.StaleIfError,
		Peers: c.otherNodes(), Check: c.peers.Check, FillLocal: f.Fill == "local", SlowRead: f.SlowRead, Log: c.log, Metrics: c.registry,
		Refused: func(uri, root string) { c.refusals.Add(uri, root) }, // which is there before any read
	}
	if f.PageSize == 0 {
		return cli.Usagef("--page-size must be a power of two from 4KiB to 16MiB")
	}
	if config.Immutable, err = lake.ParseGlobs(f.Immutable...); err != nil {
		return cli.Usagef("--immutable: %w", err)
	}
	if min(f.ImmutableFor, f.ListFor, f.StaleIfError) < 0 {
		return cli.Usagef("--immutable-for, --list-for and --stale-if-error can't be negative")
	}
	if f.MinFree != nil {
		config.MinFreeBytes = int64(*f.MinFree)
	}
	c.closers = append(c.closers, c.origins.close)
	if err := c.origins.change(ctx, mounts, func(opened map[string]origin.Origin) error { config.Origins = opened; return nil }); err != nil {
		return fmt.Errorf("--mount: %w", err)
	}
	err = c.watch("policy", []string{f.Policy}, func(files [][]byte) error {
		rules, err := policy.Parse(f.Policy, files[0])
		switch {
		case err != nil:
			return err
		case c.node == nil:
			config.Policy = rules
		default:
			c.node.SetPolicy(rules)
		}
		for _, warning := range rules.Warnings() {
			c.log.Warn("the policy may not say what was meant", "doubt", warning)
		}
		c.settings.setPolicy(files[0])
		return nil
	})
	if err != nil {
		return err
	}
	if err := c.newNode(config); err != nil {
		return err
	}
	c.closers = append(c.closers, c.node.Close)
	c.tasks = append(c.tasks, c.node.Run)
	return nil
}

func (c *cacheNode) addServices() {
	reader := &rpc.Reader{Node: c.node, Authorize: rpc.Authorize, AuthorizeWarming: rpc.PermitWarming, Listable: rpc.Listable, Audit: rpc.Audit, Caller: rpc.Identify, IdleTimeout: c.flags.IdleTimeout}
	c.server.Register(&api.Reader_ServiceDesc, reader, rpc.Clients, rpc.Routes{"Stat": "GET /v1/stat"})
	c.addShadow(&rpc.NodeShadow{Current: c.node.Shadow})
	c.addAdmin(&rpc.Admin{Node: c.node, Snapshot: c.snapshot, Ready: c.Ready, Settings: c.settings.all, Version: cli.Version(), Notices: c.listener})
	(&rpc.Footers{Node: c.node}).Register(c.server)
	c.addUpkeep()
	c.addScopes()
	c.addKeeper()
	c.addMeter()
	c.addLedger()
	(&rpc.Stats{Source: rpc.NodeStats(c.node)}).Register(c.server)
}

// addShadow adds the Shadow service. Advice weighs every table against the others, so it is for
// administrators.
func (p *Process) addShadow(service api.ShadowServer) {
	p.server.Register(&api.Shadow_ServiceDesc, service, rpc.Cluster, rpc.Routes{"Report": "GET /v1/shadow", "Advise": "GET /v1/advice"})
}
