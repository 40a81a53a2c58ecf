package client_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/internal/serve/rpc"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/membership"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/local"
	"github.com/lakecache/lakecache/ring"
	"github.com/lakecache/lakecache/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	// never is a stall timeout that a busy machine doesn't reach, and quick one for tests of stalls.
	never = 30 * time.Second
	quick = 150 * time.Millisecond

	pageBytes = 64 << 10
)

// harness is the part of a test that the examples can provide too.
type harness interface {
	Cleanup(func())
	Fatal(...any)
	TempDir() string
}

func check(t harness, err error) {
	if helper, ok := t.(interface{ Helper() }); ok {
		helper.Helper()
	}
	if err != nil {
		t.Fatal(err)
	}
}

// A cluster is three real nodes and a router on loopback, each behind a proxy, with one mount called
// "lake". Nothing gossips: the router says what the test tells it to.
type cluster struct {
	t        harness
	folder   string
	origin   *faultyOrigin
	members  map[string]*member
	router   *proxy
	snapshot atomic.Pointer[membership.Snapshot]
}

type member struct {
	*proxy
	node   *node.Node
	health *health.Server
}

var (
	nodeIDs  = []string{"a", "b", "c"}
	fullRing = sync.OnceValue(func() *ring.Ring {
		r, err := ring.New([]ring.Member{{ID: "a"}, {ID: "b"}, {ID: "c"}})
		if err != nil {
			panic(err)
		}
		return r
	})
)

// startCluster gives the nodes the stall timeout for their reads from each other. With zero they
// stand alone.
func startCluster(t harness, stallTimeout time.Duration, options ...grpc.ServerOption) *cluster {
	c := &cluster{t: t, folder: t.TempDir(), members: map[string]*member{}}
	mount, err := lake.ParseMount("lake=" + c.folder)
	check(t, err)
	mounts, err := lake.NewMounts(mount)
	check(t, err)
	files, err := local.New(&mount)
	check(t, err)
	c.origin = &faultyOrigin{Origin: files}

	for _, id := range nodeIDs {
		config := node.Config{
			ID: id, Dirs: []string{t.TempDir()}, CapacityBytes: 256 << 20, PageBytes: pageBytes,
			Mounts: mounts, Origins: map[string]origin.Origin{"lake": c.origin},
		}
		if stallTimeout > 0 {
			peers := client.NewPeers(client.PeersConfig{StallTimeout: stallTimeout})
			t.Cleanup(func() { peers.Close() })
			defer func() { peers.Update(c.nodes(), fullRing()) }()
			config.Peers = peers
		}
		c.members[id] = startMember(t, config, options)
	}
	c.announce(nodeIDs...)
	c.router = startProxy(t, serve(t, options, func(server *grpc.Server) {
		api.RegisterRouterServer(server, statusRouter{&rpc.Router{
			Snapshot: c.snapshot.Load,
			Mounts:   func(context.Context) (lake.Mounts, error) { return mounts, nil },
		}})
	}))
	return c
}

type statusRouter struct{ *rpc.Router }

func (r statusRouter) Place(ctx context.Context, request *api.PlaceRequest) (*api.PlaceResponse, error) {
	response, err := r.Router.Place(ctx, request)
	return response, wire.Status(err)
}

func startMember(t harness, config node.Config, options []grpc.ServerOption) *member {
	n, err := node.New(config)
	check(t, err)
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- n.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		check(t, <-stopped)
		check(t, n.Close())
	})

	m := &member{node: n, health: health.NewServer()}
	m.proxy = startProxy(t, serve(t, options, func(server *grpc.Server) {
		api.RegisterReaderServer(server, &rpc.Reader{Node: n})
		grpc_health_v1.RegisterHealthServer(server, m.health)
	}))
	return m
}

func listen(t harness) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	return listener
}

func serve(t harness, options []grpc.ServerOption, register func(*grpc.Server)) (address string) {
	server := grpc.NewServer(slices.Concat(wire.ServerOptions(), options, []grpc.ServerOption{grpc.WaitForHandlers(true)})...)
	register(server)
	listener := listen(t)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() {
		server.Stop()
		serving.Wait()
	})
	return listener.Addr().String()
}

// announce makes the router say that these are the live nodes.
func (c *cluster) announce(ids ...string) {
	absent := slices.DeleteFunc(slices.Clone(nodeIDs), func(id string) bool { return slices.Contains(ids, id) })
	snapshot := &membership.Snapshot{Ring: fullRing().Without(absent...)}
	for _, id := range ids {
		snapshot.Nodes = append(snapshot.Nodes, membership.Member{ID: id, Weight: 1, GRPC: c.members[id].address()})
	}
	c.snapshot.Store(snapshot)
}

// move kills a node's proxy, and brings the node back at a new address.
func (c *cluster) move(id string) {
	m := c.members[id]
	m.set(dead)
	m.proxy = startProxy(c.t, m.backend)
}

func (c *cluster) nodes() (nodes []client.Node) {
	for id, m := range c.members {
		nodes = append(nodes, client.Node{ID: id, GRPC: m.address()})
	}
	return nodes
}

// choice returns the ID of the node of that rank for a path's first section.
func choice(path string, rank int) string { return fullRing().Preferred(nil, path, 0)[rank] }

func (c *cluster) dial(config client.Config) *client.Client {
	config.Routers = append(config.Routers, c.router.address())
	if config.StallTimeout == 0 {
		config.StallTimeout = never
	}
	cl, err := client.Dial(context.Background(), config)
	check(c.t, err)
	c.t.Cleanup(func() { cl.Close() })
	return cl
}

// put replaces a file at the origin, by rename.
func (c *cluster) put(path string, data []byte) {
	name := filepath.Join(c.folder, lake.Path(path).Key())
	check(c.t, os.MkdirAll(filepath.Dir(name), 0o755))
	check(c.t, os.WriteFile(name+".new", data, 0o644))
	check(c.t, os.Rename(name+".new", name))
}

func (c *cluster) putRandom(path string, n int) []byte {
	data := randomBytes(n)
	c.put(path, data)
	return data
}

func randomBytes(n int) []byte {
	var seed [32]byte
	for i := range seed {
		seed[i] = byte(rand.Uint32())
	}
	data := make([]byte, n)
	_, _ = rand.NewChaCha8(seed).Read(data) // it never fails
	return data
}

// A faultyOrigin can be slow or down. It also lets new files be cached at once, which is safe
// because tests never write a file in place.
type faultyOrigin struct {
	origin.Origin
	delay atomic.Int64 // a time.Duration
	down  atomic.Bool
	fired atomic.Int64
}

func (o *faultyOrigin) fault(ctx context.Context) error {
	if delay := time.Duration(o.delay.Load()); delay > 0 {
		o.fired.Add(1)
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if o.down.Load() {
		o.fired.Add(1)
		return lake.ErrOrigin
	}
	return nil
}

func (o *faultyOrigin) Stat(ctx context.Context, key string) (lake.Info, error) {
	if err := o.fault(ctx); err != nil {
		return lake.Info{}, err
	}
	info, err := o.Origin.Stat(ctx, key)
	info.SettlesAt = time.Time{}
	return info, err
}

func (o *faultyOrigin) Read(ctx context.Context, key string, v lake.Version, off int64, buffers [][]byte) error {
	if err := o.fault(ctx); err != nil {
		return err
	}
	return o.Origin.Read(ctx, key, v, off, buffers)
}

func open(t *testing.T, c *client.Client, path string, options client.Options) *client.File {
	t.Helper()
	f, err := c.Open(t.Context(), path, options)
	check(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

func mustRead(t *testing.T, f *client.File, want []byte, off int64) {
	t.Helper()
	got := make([]byte, len(want))
	if n, err := f.ReadAt(got, off); n != len(want) || err != nil || !bytes.Equal(got, want) {
		t.Fatalf("ReadAt of %d bytes at %d: %d, %v; right bytes: %v", len(want), off, n, err, bytes.Equal(got, want))
	}
}

func mustBe(t *testing.T, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want %q", err, kind)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(never); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func mustHaveFired(t *testing.T, fired *atomic.Int64) {
	t.Helper()
	if fired.Load() == 0 {
		t.Fatal("the fault never fired")
	}
}
