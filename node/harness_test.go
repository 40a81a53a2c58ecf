package node_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/local"
	"github.com/lakecache/lakecache/policy"
	"github.com/lakecache/lakecache/ring"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const page = 4 << 10

// A world is a real folder mounted as "lake", and the nodes that cache it. It is also their origin
// and their peers, so that it can count the calls and inject faults.
type world struct {
	origin.Origin
	t      testing.TB
	root   string
	mounts lake.Mounts

	generation          atomic.Int64
	stats, reads, bytes atomic.Int64
	// beforeRead and afterStat may block, fail or change the answer. Set them while nothing runs.
	beforeRead func(ctx context.Context, key string) error
	afterStat  func(*lake.Info)
	// cutAfter, if set, says after how many bytes a node's answer breaks off, or -1.
	cutAfter func(id string) int64

	mu    sync.Mutex
	nodes map[string]*member
	ring  *ring.Ring
}

type member struct {
	*node.Node
	config node.Config
	stop   func()
}

func newWorld(t testing.TB, mountOptions ...string) *world {
	w := &world{t: t, root: t.TempDir(), nodes: map[string]*member{}}
	mount := must(lake.ParseMount("lake=file://" + w.root + "?" + strings.Join(mountOptions, "&")))
	w.mounts = must(lake.NewMounts(mount))
	w.Origin = must(local.New(&mount))
	t.Cleanup(func() { w.Close() })
	// Each write below has its own mtime, so a version is settled at once.
	w.afterStat = func(info *lake.Info) { info.SettlesAt = time.Time{} }
	return w
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// content returns the bytes of the file whose mtime, in seconds, is generation.
func content(generation, size int64) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(generation), byte(generation >> 8), byte(generation >> 16)}).Read(data)
	return data
}

// write replaces a file by rename, and returns its new content.
func (w *world) write(key string, size int64) []byte {
	generation := w.generation.Add(1)
	data, name, temporary := content(generation, size), filepath.Join(w.root, key), filepath.Join(w.root, fmt.Sprint(".new", generation))
	if err := errors.Join(
		os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(temporary, data, 0o644),
		os.Chtimes(temporary, time.Time{}, time.Unix(generation, 0)), os.Rename(temporary, name),
	); err != nil {
		w.t.Error(err)
	}
	return data
}

func (w *world) Stat(ctx context.Context, key string) (lake.Info, error) {
	w.stats.Add(1)
	info, err := w.Origin.Stat(ctx, key)
	w.afterStat(&info)
	return info, err
}

func (w *world) Read(ctx context.Context, key string, v lake.Version, off int64, buffers [][]byte) error {
	w.reads.Add(1)
	if w.beforeRead != nil {
		if err := w.beforeRead(ctx, key); err != nil {
			return err
		}
	}
	for _, buffer := range buffers {
		w.bytes.Add(int64(len(buffer)))
	}
	return w.Origin.Read(ctx, key, v, off, buffers)
}

// start runs a node with small pages and puts it on the ring.
func (w *world) start(id string, options ...func(*node.Config)) *member {
	config := node.Config{
		ID: id, Dirs: []string{w.t.TempDir()}, CapacityBytes: 64 << 20, PageBytes: page, RevalidateAfter: lake.Never,
		Mounts: w.mounts, Origins: map[string]origin.Origin{"lake": w}, Peers: peers{w},
	}
	for _, option := range options {
		option(&config)
	}
	return w.run(config)
}

func (w *world) run(config node.Config) *member {
	n, err := node.New(config)
	if err != nil {
		w.t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	ran := make(chan error, 1)
	go func() { ran <- n.Run(ctx) }()
	m := &member{Node: n, config: config, stop: sync.OnceFunc(func() {
		cancel()
		if err := <-ran; errors.Join(err, n.Close()) != nil {
			w.t.Errorf("node %s didn't stop cleanly: %v", n.ID(), err)
		}
	})}
	w.t.Cleanup(m.stop)

	w.mu.Lock()
	defer w.mu.Unlock()
	w.nodes[n.ID()] = m
	var members []ring.Member
	for id := range w.nodes {
		members = append(members, ring.Member{ID: id})
	}
	w.ring = must(ring.New(members))
	return m
}

// restart stops a node and runs it again on the same folder.
func (w *world) restart(m *member, options ...func(*node.Config)) *member {
	m.stop()
	config := m.config
	for _, option := range options {
		option(&config)
	}
	return w.run(config)
}

// choices returns the nodes that prefer a file's first section, best first.
func (w *world) choices(p lake.Path) (members []*member) {
	for _, id := range (peers{w}).Preferred(nil, p, 0) {
		members = append(members, w.nodes[id])
	}
	return members
}

func revalidate(d time.Duration) func(*node.Config) {
	return func(c *node.Config) { c.RevalidateAfter = d }
}

func rules(text string) func(*node.Config) {
	return func(c *node.Config) { c.Policy = parsePolicy(text) }
}

func parsePolicy(text string) *policy.Policy { return must(policy.Parse("policy.yaml", []byte(text))) }

// peers joins the world's nodes by plain calls.
type peers struct{ *world }

func (p peers) Preferred(dst []string, path lake.Path, section int64) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ring.Preferred(dst, string(path), section)
}

func (p peers) Read(ctx context.Context, id, uri string, r lake.Request, off, n int64, dst io.Writer) (lake.Tally, error) {
	p.mu.Lock()
	m := p.nodes[id]
	p.mu.Unlock()
	r.Path = must(p.mounts.Resolve(uri))
	f, err := m.Open(ctx, r)
	if err != nil {
		return lake.Tally{}, err
	}
	if p.cutAfter != nil {
		if cut := p.cutAfter(id); cut >= 0 && cut < n {
			tally, err := f.Copy(ctx, node.WriterSink(dst), off, cut)
			return tally, errors.Join(err, errors.New("connection reset"))
		}
	}
	return f.Copy(ctx, node.WriterSink(dst), off, n)
}

// try reads a range, or the rest of the file if n is negative.
func (m *member) try(ctx context.Context, r lake.Request, off, n int64) ([]byte, lake.Tally, error) {
	f, err := m.Open(ctx, r)
	if err != nil {
		return nil, lake.Tally{}, err
	}
	if n < 0 {
		n = f.Info().Length - off
	}
	var got bytes.Buffer
	tally, err := f.Copy(ctx, node.WriterSink(&got), off, n)
	if tally.Delivered() != int64(got.Len()) {
		return nil, tally, fmt.Errorf("the tally counts %d bytes, but %d were delivered", tally.Delivered(), got.Len())
	}
	return got.Bytes(), tally, err
}

// expect reads a whole file, and checks its bytes and that they all came from one source.
func (m *member) expect(t testing.TB, r lake.Request, want []byte, source lake.Source) {
	t.Helper()
	got, tally, err := m.try(t.Context(), r, 0, -1)
	if err != nil || !bytes.Equal(got, want) {
		t.Fatalf("%s on %s: got %d bytes, want %d others: %v", r.Path, m.ID(), len(got), len(want), err)
	}
	if tally.Bytes[source] != int64(len(want)) {
		t.Fatalf("%s on %s: bytes by source %v, want all %d as %v", r.Path, m.ID(), tally.Bytes, len(want), source)
	}
}

func at(p lake.Path) lake.Request { return lake.Request{Path: p} }

// pageFiles lists the files under a node's pages folder, once what has been read is written.
func (m *member) pageFiles() (names []string) {
	m.Status()
	_ = filepath.WalkDir(filepath.Join(m.config.Dirs[0], "pages"), func(name string, d fs.DirEntry, err error) error {
		if err == nil && d.Type().IsRegular() {
			names = append(names, name)
		}
		return nil
	})
	return names
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited a minute until %s", what)
		}
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func fails(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}
