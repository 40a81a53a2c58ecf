// Package cluster runs the real programs as processes on loopback, for tests. Everything that it
// starts is killed when the test ends.
package cluster

import (
	"context"
	"crypto/tls"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/child"
)

// patience is how long a test waits for something that should take seconds.
const patience = 90 * time.Second

// A Cluster is nodes and routers that join each other. Set its fields before adding any.
type Cluster struct {
	// NodeFlags go to every node, and Flags to nodes and routers.
	NodeFlags, Flags []string
	// Env is added to every process's environment.
	Env []string
	// Wrapper goes before every program's command line. It must exec the program, as prlimit does.
	Wrapper []string
	// Token and TLS are what the test needs to call the daemons, if Flags turn on a secret or TLS.
	Token string
	TLS   *tls.Config

	// Nodes and Routers hold each member's latest process, alive or not.
	Nodes, Routers []*Member

	t   testing.TB
	dir string
}

// A Member is a node or a router.
type Member struct {
	*child.Daemon
	// Dir is a node's cache folder.
	Dir string
	// Released makes Restart run the last release's program, and not this checkout's.
	Released bool

	cluster *Cluster
	flags   []string
}

// New returns a cluster with no members yet.
func New(t testing.TB, nodeFlags ...string) *Cluster {
	return &Cluster{t: t, dir: t.TempDir(), NodeFlags: nodeFlags}
}

// Start adds nodes with the given IDs and a router, and waits until they all see each other.
func (c *Cluster) Start(ids ...string) *Cluster {
	c.t.Helper()
	for _, id := range ids {
		c.AddNode(id)
	}
	c.AddRouter()
	c.Settle()
	return c
}

// AddNode starts a node on free ports. Later flags override earlier ones.
func (c *Cluster) AddNode(id string, flags ...string) *Member {
	c.t.Helper()
	return c.addNode(&Member{}, id, flags)
}

// AddReleasedNode is AddNode with the last release's program.
func (c *Cluster) AddReleasedNode(id string, flags ...string) *Member {
	c.t.Helper()
	return c.addNode(&Member{Released: true}, id, flags)
}

func (c *Cluster) addNode(m *Member, id string, flags []string) *Member {
	c.t.Helper()
	m.cluster, m.Dir = c, filepath.Join(c.dir, id)
	m.flags = slices.Concat(child.Loopback("127.0.0.1", true), []string{"--id", id}, c.NodeFlags, flags)
	if i := slices.Index(m.flags, "--dir"); i >= 0 {
		m.Dir = m.flags[i+1]
	} else {
		m.flags = append(m.flags, "--dir", m.Dir)
	}
	m.Restart()
	c.Nodes = append(c.Nodes, m)
	return m
}

// AddRouter starts a router on free ports.
func (c *Cluster) AddRouter(flags ...string) *Member {
	c.t.Helper()
	m := &Member{cluster: c, flags: append(child.Loopback("127.0.0.1", false), flags...)}
	m.Restart()
	c.Routers = append(c.Routers, m)
	return m
}

// Router returns the first router.
func (c *Cluster) Router() *Member { return c.Routers[0] }

// Node returns the node with an ID.
func (c *Cluster) Node(id string) *Member {
	return c.Nodes[slices.IndexFunc(c.Nodes, func(m *Member) bool { return m.ID == id })]
}

// Live returns the nodes whose processes are running.
func (c *Cluster) Live() []*Member { return live(c.Nodes) }

func live(members []*Member) []*Member {
	return slices.DeleteFunc(slices.Clone(members), func(m *Member) bool { return !m.Alive() })
}

// Restart starts a member that has been killed or stopped, with its old flags and then these. It
// gets new ports unless the flags fix them, and joins the live members.
func (m *Member) Restart(flags ...string) {
	c := m.cluster
	c.t.Helper()
	cmd := m.Command(flags...) // which may have to build the program
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	daemon, err := child.Start(ctx, cmd)
	if err != nil {
		c.t.Fatalf("start %q: %v", cmd.Args, err)
	}
	m.Daemon = daemon
	c.t.Cleanup(func() {
		daemon.Kill()
		if log := daemon.Log(); c.t.Failed() {
			c.t.Logf("the end of the log of %s:\n%s", daemon.ID, log[max(len(log)-2000, 0):])
		}
	})
}

// Command returns the command that Restart runs.
func (m *Member) Command(flags ...string) *exec.Cmd {
	c := m.cluster
	c.t.Helper()
	program := "cachenode"
	if m.Dir == "" {
		program = "affinity-router"
	}
	args := slices.Concat(c.Flags, m.flags, flags)
	for _, other := range live(slices.Concat(c.Nodes, c.Routers)) {
		args = append(args, "--join", other.Gossip)
	}
	if m.Released {
		return c.ReleasedCommand(program, args...)
	}
	return c.Command(program, args...)
}

// Command returns a command that runs one of the programs in the cluster's environment.
func (c *Cluster) Command(program string, args ...string) *exec.Cmd {
	c.t.Helper()
	return c.command(Program(c.t, program), args)
}

// ReleasedCommand is Command with the last release's program.
func (c *Cluster) ReleasedCommand(program string, args ...string) *exec.Cmd {
	c.t.Helper()
	return c.command(Tool(c.t, "release", "bin/"+program), args)
}

func (c *Cluster) command(path string, args []string) *exec.Cmd {
	line := slices.Concat(c.Wrapper, []string{path}, args)
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Env = slices.Concat(os.Environ(), []string{"AWS_EC2_METADATA_DISABLED=true"}, c.Env)
	return cmd
}

// Settle waits until every live member's ring has exactly the live nodes, at their present addresses.
func (c *Cluster) Settle() {
	c.t.Helper()
	agrees := func(nodes []*api.Node) bool {
		return len(nodes) == len(c.Live()) && !slices.ContainsFunc(c.Live(), func(m *Member) bool {
			return !slices.ContainsFunc(nodes, func(n *api.Node) bool { return n.GetGrpc() == m.GRPC })
		})
	}
	for _, m := range c.Live() {
		Eventually(c.t, m.ID+" sees the live nodes", func() bool { return agrees(m.Status().GetMembers()) })
	}
	for _, m := range live(c.Routers) {
		Eventually(c.t, "the router sees the live nodes", func() bool {
			var view api.ClusterResponse
			m.Call("/v1/cluster", nil, &view)
			return agrees(view.GetNodes())
		})
	}
}

// Totals returns the sums of the live nodes' counters.
func (c *Cluster) Totals() *api.StatusResponse {
	c.t.Helper()
	sum := new(api.StatusResponse)
	for _, m := range c.Live() {
		s := m.Status()
		sum.UsedBytes += s.GetUsedBytes()
		sum.Pages += s.GetPages()
		sum.Files += s.GetFiles()
		sum.CacheBytes += s.GetCacheBytes()
		sum.PeerBytes += s.GetPeerBytes()
		sum.OriginBytes += s.GetOriginBytes()
		sum.OriginFetchedBytes += s.GetOriginFetchedBytes()
	}
	return sum
}

// Eventually waits for a condition, and fails the test if it doesn't come.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v until %s", patience, what)
		}
	}
}
