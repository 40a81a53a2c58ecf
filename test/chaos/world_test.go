//go:build chaos && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/child"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/minio"
	"github.com/lakecache/lakecache/test/sandbox"
)

const (
	nodes     = 5
	diskBytes = 40 << 20

	// The last parts of the machines' first addresses. The test has 1.
	spareHost, routerHost, firstHost = 8, 9, 10

	// patience is how long anything may take before the run fails.
	patience = 90 * time.Second
)

// A world is machines on one bridge, each a network namespace with a small disk. The test itself is on
// the bridge, and no partition cuts it off. Methods that return an error may run on any goroutine.
type world struct {
	t      *testing.T
	subnet int
	mixed  bool // whether some nodes run the last release
	lake   *lakeFiles
	bucket *bucket
	http   *http.Client

	programs struct{ node, router, released string }

	nodes         []*machine
	spare, router *machine // the spare is for nodes that join
}

// A machine runs one daemon at a time.
type machine struct {
	world *world
	name  string // of its namespace and its link
	disk  string

	// outages is odd while the daemon may fail to answer, and rises at each change.
	outages  atomic.Int64
	daemon   atomic.Pointer[child.Daemon]
	released atomic.Bool // whether it runs the last release; changed only while it is down

	busy sync.Mutex // held by the fault that has the machine, and guards the rest
	id   string
	host int // the last part of its address
	logs []*child.Daemon
}

func newWorld(t *testing.T, subnet int, mixed bool) *world {
	w := &world{t: t, subnet: subnet, mixed: mixed, lake: newLake(t), http: &http.Client{Transport: &http.Transport{IdleConnTimeout: time.Second}}}
	bridge := fmt.Sprint("bridge", subnet)
	w.check(run("ip link add %[1]s type bridge; ip addr add %[2]s/24 dev %[1]s; ip link set %[1]s up", bridge, w.address(1)))
	w.bucket = newBucket(w)
	w.programs.node, w.programs.router = cluster.Program(t, "cachenode"), cluster.Program(t, "affinity-router")
	w.programs.released = cluster.Tool(t, "release", "bin/cachenode")
	add := func(id string, host int) *machine {
		m := &machine{world: w, name: fmt.Sprint(id, "-", subnet), disk: sandbox.Tmpfs(t, diskBytes), id: id, host: host}
		m.outages.Store(1)
		w.check(run(`ip netns add %[1]s; ip link add %[1]s type veth peer name eth0 netns %[1]s; ip link set %[1]s master %[2]s up
			ip -n %[1]s addr add %[3]s/24 dev eth0; ip -n %[1]s link set eth0 up; ip -n %[1]s link set lo up`, m.name, bridge, w.address(host)))
		t.Cleanup(m.cleanUp)
		return m
	}
	for i := range nodes {
		w.nodes = append(w.nodes, add(fmt.Sprint("node", i), firstHost+i))
		w.nodes[i].released.Store(mixed && i >= nodes-2)
	}
	w.spare, w.router = add("spare", spareHost), add("router", routerHost)
	for _, m := range append(slices.Clone(w.nodes), w.router) {
		w.check(m.start())
	}
	w.check(w.settle())
	return w
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// run runs a script, which is made only of the test's own names and numbers.
func run(format string, args ...any) error {
	script := fmt.Sprintf(format, args...)
	if out, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", script, err, out)
	}
	return nil
}

func (w *world) address(host int) string { return fmt.Sprintf("10.77.%d.%d", w.subnet, host) }

func (m *machine) dir() string { return filepath.Join(m.disk, "cache") }

func (m *machine) start() error {
	w, ip := m.world, m.world.address(m.host)
	program, tables := w.programs.node, w.bucket.uri+objectsTrusted
	if m == w.router {
		program = w.programs.router
	} else if m.released.Load() {
		program, tables = w.programs.released, w.bucket.uri
	}
	args := []string{"netns", "exec", m.name, program, "--insecure", "--http", ip + ":7070", "--grpc", ip + ":7071", "--gossip", ip + ":7072"}
	// As in a cluster behind a stale DNS name, some seeds have moved away.
	for _, host := range []int{routerHost, firstHost, firstHost + 1} {
		args = append(args, "--join", w.address(host)+":7072")
	}
	if m != w.router {
		args = append(args, "--admin", ip+":7073", "--id", m.id, "--dir", m.dir(), "--mount", "lake="+w.lake.dir, "--mount", "tables="+tables,
			"--capacity=24MiB", "--page-size=64KiB", "--min-free=0", "--verify=always", "--revalidate-after", revalidateAfter.String())
	}
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	defer cancel()
	command := exec.Command("ip", args...)
	command.Env = append(os.Environ(), minio.Env()...)
	daemon, err := child.Start(ctx, command)
	if err != nil {
		return fmt.Errorf("start %s: %w", m.id, err)
	}
	m.daemon.Store(daemon)
	m.logs = append(m.logs, daemon)
	m.outages.Add(1)
	return nil
}

// whileUp returns a context that ends with the next outage, since a connection to an address that is no
// more would hang.
func (m *machine) whileUp(outages int64) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	go func() {
		for ctx.Err() == nil && m.outages.Load() == outages {
			time.Sleep(200 * time.Millisecond)
		}
		cancel()
	}()
	return ctx, cancel
}

// kill is kill -9. It fails if the daemon had already ended.
func (m *machine) kill() error {
	m.outages.Add(1)
	daemon := m.daemon.Load()
	if !daemon.Alive() {
		return fmt.Errorf("%s had died by itself", m.id)
	}
	daemon.Kill()
	return nil
}

func (m *machine) stop() error {
	m.outages.Add(1)
	return m.daemon.Load().Stop()
}

func (m *machine) cleanUp() {
	for _, daemon := range m.logs {
		daemon.Kill()
	}
	if !m.world.t.Failed() {
		return
	}
	var all strings.Builder
	for _, daemon := range m.logs {
		all.WriteString(daemon.Log())
	}
	f, err := os.CreateTemp("", "chaos-"+m.name+"-*.log")
	m.world.check(err)
	_, err = f.WriteString(all.String())
	m.world.check(errors.Join(err, f.Close()))
	m.world.t.Log("kept the log", f.Name())
}

// fetch gets or posts to one of the daemon's routes.
func (m *machine) fetch(timeout time.Duration, path string, request proto.Message) ([]byte, error) {
	ctx, cancel := context.WithTimeout(m.world.t.Context(), timeout)
	defer cancel()
	method, body, address := http.MethodGet, "", m.daemon.Load().Admin
	if request != nil {
		method, body = http.MethodPost, protojson.Format(request)
	}
	if address == "" {
		address = m.daemon.Load().HTTP
	}
	call, err := http.NewRequestWithContext(ctx, method, "http://"+address+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	call.Close = true
	response, err := m.world.http.Do(call)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, response.Status, answer)
	}
	return answer, err
}

func (m *machine) call(path string, request, response proto.Message) error {
	answer, err := m.fetch(10*time.Second, path, request)
	if err != nil {
		return err
	}
	return protojson.Unmarshal(answer, response)
}

// ring returns the gRPC addresses of the nodes on the daemon's ring, or none if it doesn't answer.
func (m *machine) ring() (addresses []string) {
	var view api.ClusterResponse
	var status api.StatusResponse
	if m == m.world.router {
		_ = m.call("/v1/cluster", nil, &view)
	} else {
		_ = m.call("/v1/status", nil, &status)
	}
	for _, node := range slices.Concat(view.GetNodes(), status.GetMembers()) {
		addresses = append(addresses, node.GetGrpc())
	}
	slices.Sort(addresses)
	return addresses
}

// settle waits until every daemon's ring is the five nodes.
func (w *world) settle() error {
	var want []string
	for _, m := range w.nodes {
		want = append(want, m.daemon.Load().GRPC)
	}
	slices.Sort(want)
	return w.until("there is one ring", func() bool {
		return !slices.ContainsFunc(append(slices.Clone(w.nodes), w.router), func(m *machine) bool { return !slices.Equal(m.ring(), want) })
	})
}

func (w *world) until(what string, condition func() bool) error {
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %v until %s", patience, what)
		}
	}
	return nil
}

// cut drops all that passes between some machines and the others, until heal is called. That fails
// unless a packet was dropped. Packets go as they arrive, at either end, so that no sender is told. With
// oneWay, only what is sent to those machines is dropped.
func (w *world) cut(oneWay bool, side ...*machine) (heal func() error, err error) {
	table, hosts := "cut_"+side[0].id, ""
	for _, m := range side {
		hosts += w.address(m.host) + ","
	}
	all := append(slices.Clone(w.nodes), w.spare, w.router)
	if oneWay {
		all = side
	}
	for _, m := range all {
		from := "{" + hosts + "}"
		if slices.Contains(side, m) {
			from = "!= {" + hosts + w.address(1) + "}"
		}
		err = errors.Join(err, run(`ip netns exec %s nft 'table ip %s { chain in { type filter hook input priority 0; iifname eth0 ip saddr %s counter drop; }; }'`,
			m.name, table, from))
	}
	return func() error {
		err := run(`ip netns exec %s nft list table ip %s | grep -q 'packets [1-9]'`, side[0].name, table)
		for _, m := range all {
			err = errors.Join(err, run("ip netns exec %s nft delete table ip %s", m.name, table))
		}
		return err
	}, err
}
