// Package demo shows a cluster at work on one machine: real processes over a generated lake, with
// every figure measured as it runs.
package demo

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/internal/child"
	"github.com/lakecache/lakecache/lake"
)

const (
	// patience bounds each wait for the cluster.
	patience = time.Minute
	// settleTime is how long a local file must have been left alone before it is cached.
	settleTime = 1100 * time.Millisecond
	// idleScanEvery is the pace of the scans that give a cluster which stays up something to show.
	idleScanEvery = 5 * time.Second

	rowFormat = "%-22s %9s %12s  %s\n"
)

// Config says how to run the demo.
type Config struct {
	// Command returns a command that runs "cachenode" or "affinity-router".
	Command func(program string, args ...string) *exec.Cmd
	// Stay keeps the cluster up at the end, until the context ends.
	Stay bool
	Out  io.Writer
}

type demo struct {
	Config
	dir    string
	lake   dataLake
	nodes  []*child.Daemon
	router *child.Daemon
	client *client.Client

	splits []*api.Split
	owners []*api.Placement // of the splits, after the last step
}

// Run runs the demo in a temporary folder, and leaves nothing behind.
func Run(ctx context.Context, config Config) (err error) {
	d := &demo{Config: config}
	if d.dir, err = os.MkdirTemp("", "lakecache-demo-"); err != nil {
		return err
	}
	defer d.close()
	if err := d.start(ctx); err != nil {
		return err
	}
	fmt.Fprintf(d.Out, "\n"+rowFormat, "step", "hit rate", "from origin", "sections moved")
	for _, s := range []step{
		{name: "cold scan", query: "cold"},
		{name: "warm scan", query: "warm"},
		{name: "kill -9 node-2, scan", query: "after-kill", change: d.killNode, changed: "node-2"},
		{name: "add node-4, scan", query: "after-join", change: d.joinNode, changed: "node-4"},
		{name: "scan again", query: "again"},
	} {
		if err := d.run(ctx, s); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	fmt.Fprintln(d.Out, "\nNo read failed, and every scan's sum of a column matched the lake's.")
	if d.Stay {
		return d.stay(ctx)
	}
	return nil
}

func (d *demo) start(ctx context.Context) (err error) {
	if d.lake, err = generate(filepath.Join(d.dir, "lake")); err != nil {
		return fmt.Errorf("generate the lake: %w", err)
	}
	settled := time.After(settleTime)
	fmt.Fprintf(d.Out, "Lake: %d Parquet files, %v, in a temporary folder. No delay is added to this origin.\n", d.lake.files, lake.Size(d.lake.bytes))
	for range 3 {
		if err := d.startNode(ctx); err != nil {
			return err
		}
	}
	if d.router, err = d.startDaemon(ctx, "affinity-router", child.Loopback("127.0.0.1", false)); err != nil {
		return err
	}
	if d.client, err = client.Dial(ctx, client.Config{Routers: []string{d.router.GRPC}, RefreshEvery: 100 * time.Millisecond}); err != nil {
		return err
	}
	if err := d.awaitRing(ctx); err != nil {
		return err
	}
	fmt.Fprintln(d.Out, "Cluster: three cachenode processes and a router, which found each other by gossip.")
	fmt.Fprintln(d.Out, "The nodes run with --immutable-for 1h --stale-if-error 1h.")
	if d.splits, err = listSplits(ctx, d.client); err != nil {
		return err
	}
	d.owners, err = d.place(ctx)
	<-settled
	return err
}

func (d *demo) startNode(ctx context.Context) error {
	id := fmt.Sprint("node-", len(d.nodes)+1)
	n, err := d.startDaemon(ctx, "cachenode", append(child.Loopback("127.0.0.1", true),
		"--id", id, "--dir", filepath.Join(d.dir, id), "--capacity", "256MiB", "--min-free", "0", "--mount", "lake="+filepath.Join(d.dir, "lake"),
		"--immutable-for", "1h", "--stale-if-error", "1h"))
	if err == nil {
		d.nodes = append(d.nodes, n)
	}
	return err
}

func (d *demo) startDaemon(ctx context.Context, program string, args []string) (*child.Daemon, error) {
	for _, n := range d.live() {
		args = append(args, "--join", n.Gossip)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	daemon, err := child.Start(ctx, d.Command(program, args...))
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", program, err)
	}
	return daemon, nil
}

func (d *demo) live() []*child.Daemon {
	return slices.DeleteFunc(slices.Clone(d.nodes), func(n *child.Daemon) bool { return !n.Alive() })
}

// awaitRing waits until the router's ring has just the live nodes.
func (d *demo) awaitRing(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	same := func(n *api.Node, daemon *child.Daemon) bool { return n.GetId() == daemon.ID }
	for !slices.EqualFunc(d.client.Cluster().GetNodes(), d.live(), same) {
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for the gossip: %w", ctx.Err())
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil
}

// A step is a change to the cluster, if any, and then a scan.
type step struct {
	name, query string
	change      func(context.Context) error
	changed     string // the node that comes or goes
}

// killNode doesn't wait for the gossip: the scan that follows is still told to use the dead node.
func (d *demo) killNode(context.Context) error {
	d.nodes[1].Kill()
	return nil
}

func (d *demo) joinNode(ctx context.Context) error {
	if err := d.startNode(ctx); err != nil {
		return err
	}
	return d.awaitRing(ctx)
}

func (d *demo) run(ctx context.Context, s step) error {
	if s.change != nil {
		if err := s.change(ctx); err != nil {
			return err
		}
	}
	tally, err := d.scan(ctx, s.query)
	if err != nil {
		return err
	}
	if err := d.awaitRing(ctx); err != nil {
		return err
	}
	before := d.owners
	if d.owners, err = d.place(ctx); err != nil {
		return err
	}
	fmt.Fprintf(d.Out, rowFormat, s.name, percent(tally.HitRate()), lake.Size(tally.FetchedBytes), d.moves(before, s.changed))
	return nil
}

// moves describes how the owners have changed, beside the share of one node of three.
func (d *demo) moves(before []*api.Placement, changed string) string {
	var moved, betweenOthers int
	for i := range before {
		if from, to := before[i].GetPreferred()[0], d.owners[i].GetPreferred()[0]; from != to {
			moved++
			if from != changed && to != changed {
				betweenOthers++
			}
		}
	}
	if moved == 0 {
		return percent(0)
	}
	return fmt.Sprintf("%s (%d of %d, where about a third should; %d between other nodes)",
		percent(float64(moved)/float64(len(before))), moved, len(before), betweenOthers)
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

func (d *demo) stay(ctx context.Context) error {
	fmt.Fprintf(d.Out, "\nThe cluster stays up, and is scanned every %v, until Ctrl-C.\n", idleScanEvery)
	fmt.Fprintf(d.Out, "  console:   http://%s/\n", d.router.HTTP)
	fmt.Fprintf(d.Out, "  cachectl:  export LAKECACHE_ROUTER=%s\n", d.router.GRPC)
	fmt.Fprintf(d.Out, "  a file:    http://%s/%s\n", d.nodes[0].HTTP, d.splits[0].GetPath())
	for n := 1; ; n++ {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(idleScanEvery):
		}
		if _, err := d.scan(ctx, fmt.Sprint("scan-", n)); err != nil && ctx.Err() == nil {
			return err
		}
	}
}

func (d *demo) close() {
	if d.client != nil {
		d.client.Close()
	}
	if d.router != nil {
		d.router.Kill()
	}
	for _, n := range d.nodes {
		n.Kill()
	}
	os.RemoveAll(d.dir)
}
