//go:build linux

package sim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/daemon"
	"github.com/lakecache/lakecache/internal/network"
	"github.com/lakecache/lakecache/test/pattern"
)

const (
	// The machines that aren't the cluster's.
	clientName, originName = "client", "origin"

	// patience is how long anything may take.
	patience = 2 * time.Minute
)

// A world is a cluster, its origin and its clients.
type world struct {
	t      *testing.T
	plan   *plan
	dir    string
	fabric *fabric
	store  *store
	model  *model
	client *host
	http   *http.Client

	nodes         []*machine
	guest, router *machine // the guest is a node that comes and goes

	contents   atomic.Int64 // how many have been made
	still      turn         // for synctest.Wait, which takes one caller at a time
	rollout    turn         // guards mounts
	mounts     mounts
	processes  sync.WaitGroup
	complaints atomic.Int64

	logMu sync.Mutex
	log   strings.Builder
}

// A turn is a lock that lets virtual time pass while it is waited for.
type turn chan struct{}

func (t turn) take() (release func()) {
	t <- struct{}{}
	return func() { <-t }
}

// A machine runs one daemon at a time.
type machine struct {
	world  *world
	name   string
	number int

	process atomic.Pointer[process]

	busy        turn // held by the fault that may stop the daemon, and guards the rest
	runs, moves int
	back        func() // ends the trouble of being down
}

// A process is one run of a daemon.
type process struct {
	*daemon.Process
	host *host
	dir  string
	stop context.CancelFunc
	done chan struct{}
	gone atomic.Bool // killed, though its goroutines have yet to end
}

func newWorld(t *testing.T, p *plan, dir string) *world {
	w := &world{t: t, plan: p, dir: dir, fabric: newFabric(), still: make(turn, 1), rollout: make(turn, 1), mounts: p.mounts}
	w.model = &model{files: map[string]*file{}, configs: map[string][]config{}, counts: counts{}}
	random := rand.New(rand.NewPCG(p.seed, 1))
	for _, bucket := range buckets() {
		for _, key := range keys() {
			f := &file{whole: map[string]time.Time{}}
			w.model.files[bucket+"/"+key] = f
			w.model.commit(f, state{status: http.StatusNotFound}, "")
			w.model.commit(f, w.newContent(random), "")
		}
	}
	add := func(name string, number int) *machine {
		return &machine{world: w, name: name, number: number, busy: make(turn, 1), back: w.model.trouble(unreachable, name)}
	}
	for i := range p.nodes {
		w.nodes = append(w.nodes, add(fmt.Sprint("n", i), 10+i))
	}
	w.guest, w.router = add("guest", 8), add("router", 9)
	w.store = &store{model: w.model, machineAt: func(ip string) string {
		all := w.machines()
		return all[slices.IndexFunc(all, func(m *machine) bool { return strings.HasSuffix(ip, fmt.Sprint(".", m.number)) })].name
	}}
	origin := &http.Server{Handler: w.store}
	go func() { _ = origin.Serve((&host{fabric: w.fabric, name: originName}).listen(originAddress)) }() // until it is closed
	w.client = &host{fabric: w.fabric, name: clientName, ip: "10.0.0.1"}
	w.http = &http.Client{Transport: &http.Transport{DialContext: network.Dialer(w.client, 5*time.Second), MaxIdleConnsPerHost: 16, IdleConnTimeout: 5 * time.Second}}
	t.Cleanup(func() {
		for _, m := range w.machines() {
			if p := m.process.Load(); p != nil {
				p.stop()
			}
		}
		w.processes.Wait()
		origin.Close()
		w.fabric.reset(func(_, _ string) bool { return true })
		time.Sleep(patience) // in which what the processes left behind times out
	})

	for _, m := range append(slices.Clone(w.nodes), w.guest) {
		w.check(m.configure(p.mounts))
	}
	if err := each(append(slices.Clone(w.nodes), w.router), (*machine).start); err != nil {
		t.Fatal(err)
	}
	w.check(w.settle())
	return w
}

func (w *world) machines() []*machine { return append(slices.Clone(w.nodes), w.guest, w.router) }

// each runs a function for some machines at once.
func each(machines []*machine, do func(*machine) error) error {
	errs := make([]error, len(machines))
	var running sync.WaitGroup
	for i, m := range machines {
		running.Go(func() { errs[i] = do(m) })
	}
	running.Wait()
	return errors.Join(errs...)
}

// newContent returns bytes that no other version has. Sizes repeat, so that only the tag tells versions apart.
func (w *world) newContent(random *rand.Rand) state {
	return present(pattern.Bytes("", int(w.contents.Add(1)), 0, pick[int64](random, 100, 100, 20_000, 20_000, 70_000)))
}

// check fails the run, and may be called from any goroutine.
func (w *world) check(err error) {
	if err != nil {
		if w.logf("FAILED: %v", err); w.complaints.Add(1) <= 3 {
			w.t.Errorf("seed %d: %v", w.plan.seed, err)
		}
	}
}

func (w *world) logf(format string, args ...any) {
	w.logMu.Lock()
	defer w.logMu.Unlock()
	fmt.Fprintf(&w.log, clock(time.Now())+" "+format+"\n", args...)
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) { f(p); return len(p), nil }

// until waits for a condition, and reports whether it came within a time.
func until(limit time.Duration, condition func() bool) bool {
	for deadline := time.Now().Add(limit); !condition(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// whileStill runs a function while nothing else in the world does.
func (w *world) whileStill(do func() error) error {
	defer w.still.take()()
	synctest.Wait()
	return do()
}

func (m *machine) ip() string { return fmt.Sprintf("10.0.%d.%d", m.moves, m.number) }

// dir returns the cache folder of the run that is under way, or else of the next.
func (m *machine) dir() string { return filepath.Join(m.world.dir, fmt.Sprint(m.name, "-", m.runs)) }

func (m *machine) configFile() string { return filepath.Join(m.world.dir, m.name+".yaml") }

func (m *machine) configure(ms mounts) error {
	return m.world.whileStill(func() error {
		m.world.model.configure(m.name, ms)
		return os.WriteFile(m.configFile(), ms.config(), 0o600)
	})
}

// start returns once the daemon is ready. Clients may call it sooner.
func (m *machine) start() (err error) {
	w, ip := m.world, m.ip()
	p := &process{host: &host{fabric: w.fabric, name: m.name, ip: ip}, dir: m.dir(), done: make(chan struct{})}
	args, build := []string{
		"--insecure", "--http", ip + ":7070", "--grpc", ip + ":7071", "--gossip", ip + ":7072", "--join=10.0.0.9:7072", "--join=10.0.0.10:7072",
	}, daemon.NewRouter
	if m != w.router {
		args, build = slices.Concat(args, w.plan.flags, []string{"--admin", ip + ":7073", "--id", m.name, "--dir", p.dir, "--config", m.configFile()}), daemon.Registry{"s3": daemon.OpenS3}.NewNode
	}
	ctx, stop := context.WithCancel(network.With(context.Background(), p.host))
	p.stop = stop
	logs := writerFunc(func(line []byte) {
		if _, text, _ := strings.Cut(string(line), " "); !p.gone.Load() {
			w.logf("%s: %s", m.name, strings.TrimSpace(text))
		}
	})
	if p.Process, err = build(ctx, args, io.Discard, logs); err != nil {
		return fmt.Errorf("start %s: %w", m.name, err)
	}
	w.processes.Go(func() {
		defer close(p.done)
		if err := p.Run(ctx); ctx.Err() == nil {
			w.check(errors.Join(fmt.Errorf("%s stopped by itself", m.name), err))
		}
		if p.host.kill(); p.gone.Load() {
			w.check(os.RemoveAll(p.dir))
		}
	})
	m.process.Store(p)
	if !until(patience, p.Ready) {
		return fmt.Errorf("%s never became ready", m.name)
	}
	m.back()
	return nil
}

func (m *machine) goDown() *process {
	harms := unreachable | noPeers | forgetful
	if m == m.world.router {
		harms = unreachable
	}
	m.back = m.world.model.trouble(harms, m.name)
	return m.process.Load()
}

// kill is kill -9. Goroutines can't be killed, so the process is cut off from the world, and winds down in
// a folder that no one will see again. The next run gets a copy of that folder as it is now.
func (m *machine) kill() error {
	return m.world.whileStill(func() error {
		p := m.goDown()
		defer p.stop()
		p.gone.Store(true)
		p.host.kill()
		m.runs++
		if err := os.CopyFS(m.dir(), os.DirFS(p.dir)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}

// stop is SIGTERM.
func (m *machine) stop() error {
	p := m.goDown()
	p.stop()
	if !until(patience, func() bool { return isClosed(p.done) }) {
		return fmt.Errorf("%s didn't stop", m.name)
	}
	return nil
}

// call uses one of a node's JSON routes. With no request it is a GET.
func (m *machine) call(path string, request, response proto.Message) error {
	method, body := http.MethodGet, ""
	if request != nil {
		method, body = http.MethodPost, protojson.Format(request)
	}
	answer, data, err := m.world.send(10*time.Second, method, m.process.Load().Self().Admin+path, nil, []byte(body))
	if err != nil {
		return err
	} else if answer.status != http.StatusOK {
		return fmt.Errorf("%s: %d: %s", path, answer.status, data)
	}
	return protojson.Unmarshal(data, response)
}

// settle waits until every node's ring is all the nodes.
func (w *world) settle() error {
	return each(w.nodes, func(m *machine) error {
		var status api.StatusResponse
		if !until(patience, func() bool {
			return m.call("/v1/status", nil, &status) == nil && len(status.GetMembers()) == len(w.nodes)
		}) {
			return fmt.Errorf("%s's ring has %d nodes, and not %d", m.name, len(status.GetMembers()), len(w.nodes))
		}
		return nil
	})
}
