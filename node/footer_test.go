package node_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/local"
	"github.com/lakecache/lakecache/pagestore"
	"github.com/lakecache/lakecache/policy"
)

const (
	footerPath = "lake/db/table/part-0" // with no extension, as Hive writes
	footerTail = 64 << 10
)

// A footerLake is a folder of files, and the nodes that cache it. It is their origin and their peers.
type footerLake struct {
	origin.Origin
	t      *testing.T
	dir    string
	mounts lake.Mounts
	file   []byte // at footerPath

	requests, fetched atomic.Int64
	beforeRead        func(off int64) error
	nodes             sync.Map // by ID; a node that isn't there is down
	order             []string // of preference
}

func newFooterLake(t *testing.T, file []byte) *footerLake {
	l := &footerLake{t: t, dir: t.TempDir()}
	m, err := lake.ParseMount("lake=" + l.dir)
	if err == nil {
		l.mounts, err = lake.NewMounts(m)
	}
	if err == nil {
		l.Origin, err = local.New(&m)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	l.write(footerPath, file)
	return l
}

func (l *footerLake) write(p lake.Path, file []byte) {
	name := filepath.Join(l.dir, p.Key())
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name+".new", file, 0o644), os.Rename(name+".new", name)); err != nil {
		l.t.Fatal(err)
	}
	if p == footerPath {
		l.file = file
	}
}

// Stat spares the tests the second that a new file takes to settle.
func (l *footerLake) Stat(ctx context.Context, key string) (lake.Info, error) {
	info, err := l.Origin.Stat(ctx, key)
	info.SettlesAt = time.Time{}
	return info, err
}

func (l *footerLake) Read(ctx context.Context, key string, v lake.Version, off int64, buffers [][]byte) error {
	if l.beforeRead != nil {
		if err := l.beforeRead(off); err != nil {
			return err
		}
	}
	l.requests.Add(1)
	for _, buffer := range buffers {
		l.fetched.Add(int64(len(buffer)))
	}
	return l.Origin.Read(ctx, key, v, off, buffers)
}

type footerPeers struct{ *footerLake }

func (p footerPeers) Preferred(dst []string, _ lake.Path, _ int64) []string {
	return append(dst, p.order...)
}

func (p footerPeers) Read(ctx context.Context, id, _ string, r lake.Request, off, n int64, dst io.Writer) (lake.Tally, error) {
	peer, ok := p.nodes.Load(id)
	if !ok {
		return lake.Tally{}, errors.New("down")
	}
	f, err := peer.(*node.Node).Open(ctx, r)
	if err != nil {
		return lake.Tally{}, err
	}
	return f.Copy(ctx, node.WriterSink(dst), off, n)
}

// start returns a running node, and the way to stop it early.
func (l *footerLake) start(cfg node.Config) (n *node.Node, stop func()) {
	l.t.Helper()
	cfg.Mounts, cfg.Origins = l.mounts, map[string]origin.Origin{"lake": l}
	if cfg.Dirs == nil {
		cfg.Dirs = []string{l.t.TempDir()}
	}
	if cfg.CapacityBytes == 0 {
		cfg.CapacityBytes = 64 << 20
	}
	if cfg.ID != "" && cfg.Peers == nil {
		cfg.Peers = footerPeers{l}
	}
	n, err := node.New(cfg)
	if err != nil {
		l.t.Fatal(err)
	}
	l.nodes.Store(cfg.ID, n)
	ctx, cancel := context.WithCancel(context.Background())
	ran := make(chan error)
	go func() { ran <- n.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		l.nodes.Delete(cfg.ID)
		cancel()
		if err := errors.Join(<-ran, n.Close()); err != nil {
			l.t.Error(err)
		}
	})
	l.t.Cleanup(stop)
	return n, stop
}

// read checks the bytes [off, off+length) of footerPath. A negative offset counts from the end.
func (l *footerLake) read(n *node.Node, off, length int64) lake.Tally {
	l.t.Helper()
	if off < 0 {
		off += int64(len(l.file))
	}
	var got bytes.Buffer
	var tally lake.Tally
	f, err := n.Open(l.t.Context(), lake.Request{Path: footerPath})
	if err == nil {
		tally, err = f.Copy(l.t.Context(), node.WriterSink(&got), off, length)
	}
	if err != nil || !bytes.Equal(got.Bytes(), l.file[off:off+length]) || tally.Delivered() != length {
		l.t.Errorf("%d bytes at %d: got %d, counted as %d, with error %v", length, off, got.Len(), tally.Delivered(), err)
	}
	return tally
}

func (l *footerLake) footer(n *node.Node) (node.Footer, error) {
	f, err := n.Open(l.t.Context(), lake.Request{Path: footerPath})
	if err != nil {
		return node.Footer{}, err
	}
	return f.Footer(l.t.Context())
}

func (l *footerLake) wantRows(n *node.Node, rows int64) node.Footer {
	l.t.Helper()
	f, err := l.footer(n)
	if err != nil || f.Digest.Rows() != rows {
		l.t.Fatalf("want a footer with %d rows, got %v", rows, err)
	}
	return f
}

// readAsEngines reads the metadata in each of the ways that engines do.
func (l *footerLake) readAsEngines(n *node.Node) (sum lake.Tally) {
	l.t.Helper()
	for _, r := range [][2]int64{{-8, 4}, {-8, 8}, {-300, 292}, {-16 << 10, 16 << 10}, {-footerTail, footerTail}} {
		sum.Add(l.read(n, r[0], r[1]))
	}
	return sum
}

// wantFetched checks the bytes fetched since its last call.
func (l *footerLake) wantFetched(when string, want int64) {
	l.t.Helper()
	if got := l.fetched.Swap(0); got != want {
		l.t.Errorf("%s: fetched %d bytes, want %d", when, got, want)
	}
}

// footerFile returns a Parquet file of about eight bytes a row.
func footerFile(t *testing.T, rows int) []byte {
	type row struct{ X int64 }
	data := make([]row, rows)
	for i := range data {
		data[i].X = int64(i) * int64(rows)
	}
	var buf bytes.Buffer
	if err := parquet.Write(&buf, data, parquet.MaxRowsPerRowGroup(100_000), parquet.DefaultEncoding(&parquet.Plain)); err != nil {
		t.Fatal(err)
	}
	return buf.Bytes()
}

func footerNoise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(b)
	return b
}

func footerSkipAll(t *testing.T) *policy.Policy {
	p, err := policy.Parse("policy", []byte("default: skip"))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// tailBytes is what the first request for the footer takes: the tail, in whole chunks.
func (l *footerLake) tailBytes() int64 {
	length := int64(len(l.file))
	return length - (length-footerTail)&^(16<<10-1)
}

func TestFooterComesInOneRequestAndIsKept(t *testing.T) {
	for name, p := range map[string]*policy.Policy{"admitted": nil, "filtered": footerSkipAll(t)} {
		l := newFooterLake(t, footerFile(t, 300_000))
		dirs := []string{t.TempDir()}
		n, stop := l.start(node.Config{Dirs: dirs, Policy: p})
		if tally := l.readAsEngines(n); tally.OriginBytes() != 4 || tally.FetchedBytes != l.tailBytes() {
			t.Errorf("%s: first reads counted %+v", name, tally)
		}
		if kept := l.wantRows(n, 300_000).Kept; len(kept) != 1 || l.requests.Load() != 1 || (len(n.ExtentsOf(footerPath)) == 0) != (p != nil) {
			t.Errorf("%s: %d requests left %v and the pages %v", name, l.requests.Load(), kept, n.ExtentsOf(footerPath))
		}
		l.wantFetched(name, l.tailBytes())

		stop()
		n, _ = l.start(node.Config{Dirs: dirs, Policy: p})
		n.SetPolicy(footerSkipAll(t)) // which drops the pages
		if tally := l.readAsEngines(n); tally.HitRate() != 1 {
			t.Errorf("%s: after a restart, reads counted %+v", name, tally)
		}
		l.wantRows(n, 300_000)
		l.wantFetched(name+", after a restart", 0)
	}
}

// An engine's read leaves out the magic at the start, which would cost a request that few engines make.
func TestWarmingCompletesAFooter(t *testing.T) {
	l := newFooterLake(t, footerFile(t, 300_000))
	n, _ := l.start(node.Config{Policy: footerSkipAll(t)})
	l.readAsEngines(n)
	for range 2 {
		f := must(n.Open(t.Context(), lake.Request{Path: footerPath, CacheHere: true}))
		equal(t, "the first byte kept", must(f.Footer(t.Context())).Kept[0].Offset, 0)
	}
	equal(t, "hit rate", l.read(n, 0, 4).HitRate(), 1)
	l.wantFetched("in all", l.tailBytes()+4)
}

func TestFooterOutlastsAScan(t *testing.T) {
	const capacity = 2 << 20
	l := newFooterLake(t, footerFile(t, 100_000))
	n, _ := l.start(node.Config{CapacityBytes: capacity, PageBytes: 64 << 10})
	l.wantRows(n, 100_000)
	l.write("lake/db/other/big", footerNoise(10*capacity))
	f, err := n.Open(t.Context(), lake.Request{Path: "lake/db/other/big"})
	if err == nil {
		_, err = f.Copy(t.Context(), node.WriterSink(io.Discard), 0, 10*capacity)
	}
	if err != nil || n.Status().UsedBytes < capacity/2 {
		t.Fatalf("the scan left %d bytes: %v", n.Status().UsedBytes, err)
	}
	l.fetched.Store(0)
	l.readAsEngines(n)
	l.wantFetched("after the scan", 0)
}

func TestFooterChangesVersionWithItsFile(t *testing.T) {
	l := newFooterLake(t, footerFile(t, 20_000))
	n, _ := l.start(node.Config{})
	old, err := n.Open(t.Context(), lake.Request{Path: footerPath})
	if err != nil {
		t.Fatal(err)
	}
	l.readAsEngines(n)
	used := n.Status().FooterBytes
	l.write(footerPath, footerFile(t, 20_001))
	l.readAsEngines(n)
	l.wantRows(n, 20_001)
	if _, err := old.Footer(t.Context()); !errors.Is(err, lake.ErrChanged) || n.Status().FooterBytes != used {
		t.Errorf("the old version gave %v, and footers went from %d to %d bytes", err, used, n.Status().FooterBytes)
	}
	if _, err := n.Purge("lake/db", ""); err != nil || n.Status().FooterBytes != 0 {
		t.Errorf("a purge left %d bytes of footers: %v", n.Status().FooterBytes, err)
	}
}

func TestFooterReadersShareOneLoad(t *testing.T) {
	for _, c := range []struct {
		name string
		file []byte
	}{
		{"Parquet", footerFile(t, 300_000)},
		{"another kind", footerNoise(1<<20 + 500_000)},
	} {
		l := newFooterLake(t, c.file)
		l.beforeRead = func(int64) error { time.Sleep(10 * time.Millisecond); return nil }
		n, _ := l.start(node.Config{})
		var readers sync.WaitGroup
		var counted atomic.Int64
		for range 100 {
			readers.Go(func() { counted.Add(l.read(n, -1000, 1000).FetchedBytes) })
		}
		readers.Wait()
		if l.requests.Load() != 1 || counted.Load() != l.tailBytes() {
			t.Errorf("%s: %d requests, counted as %d bytes", c.name, l.requests.Load(), counted.Load())
		}
		l.wantFetched(c.name, l.tailBytes())
	}
}

func TestFooterCostsNoByteTwice(t *testing.T) {
	for _, file := range [][]byte{footerFile(t, 10), footerFile(t, 5000), footerFile(t, 140_000), footerNoise(3), footerNoise(40_000), footerNoise(1<<20 + 100)} {
		size := int64(len(file))
		whole := func(l *footerLake, n *node.Node) { l.read(n, 0, size) }
		tail := func(l *footerLake, n *node.Node) { l.read(n, -2, 2) }
		for i, order := range [][]func(*footerLake, *node.Node){{whole, tail}, {tail, whole}} {
			l := newFooterLake(t, file)
			n, _ := l.start(node.Config{PageBytes: 32 << 10})
			for _, read := range slices.Repeat(order, 2) {
				read(l, n)
			}
			if bytes.HasPrefix(file, []byte("PAR1")) {
				if _, err := l.footer(n); err != nil {
					t.Error(err)
				}
			}
			l.wantFetched(fmt.Sprintf("%d bytes in order %d", size, i), size)
		}
	}
}

func TestFooterOfASmallFilteredFile(t *testing.T) {
	l := newFooterLake(t, footerFile(t, 1000))
	n, _ := l.start(node.Config{Policy: footerSkipAll(t)})
	for range 3 {
		l.read(n, 0, int64(len(l.file))) // as Arrow does
	}
	if l.wantFetched("three reads", int64(len(l.file))); l.requests.Load() != 1 {
		t.Errorf("%d requests", l.requests.Load())
	}
}

func TestFooterThatCannotBeUsedLeavesPlainBytes(t *testing.T) {
	good := footerFile(t, 20_000)
	edit := func(fromEnd int, text string) []byte {
		file := bytes.Clone(good)
		copy(file[len(file)-fromEnd:], text)
		return file
	}
	for want, file := range map[string][]byte{
		"not a Parquet or ORC file": footerNoise(100_000),
		"truncated":                 good[:len(good)-10],
		"encrypted":                 edit(4, "PARE"),
		"claims 2147483647 bytes":   edit(8, "\xff\xff\xff\x7f"),
		"not valid Thrift":          edit(8, "\x03\x00\x00\x00"),
	} {
		l := newFooterLake(t, file)
		n, _ := l.start(node.Config{Policy: footerSkipAll(t)})
		l.readAsEngines(n)
		l.read(n, 0, int64(len(file)))
		for range 2 {
			l.fetched.Store(0)
			if _, err := l.footer(n); !errors.Is(err, lake.ErrUnsupported) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		l.wantFetched(want+", asked again", 0)
	}
}

func TestFooterFaultsCostOnlySpeed(t *testing.T) {
	t.Run("the origin lacks another part", func(t *testing.T) {
		l := newFooterLake(t, footerFile(t, 300_000))
		var fired atomic.Bool
		l.beforeRead = func(off int64) error {
			if off == 0 {
				fired.Store(true)
				return lake.ErrOrigin
			}
			return nil
		}
		n, _ := l.start(node.Config{})
		if _, err := l.footer(n); !errors.Is(err, lake.ErrOrigin) || !fired.Load() {
			t.Errorf("the fault gave %v", err)
		}
		l.readAsEngines(n)
	})
	t.Run("no room", func(t *testing.T) {
		l := newFooterLake(t, footerFile(t, 100_000))
		n, _ := l.start(node.Config{FooterBytes: 4096})
		if kept := l.wantRows(n, 100_000).Kept; kept != nil {
			t.Errorf("claims to keep %v", kept)
		}
		l.readAsEngines(n)
		l.fetched.Store(0)
		l.readAsEngines(n)
		l.wantFetched("from pages", 0)
	})
	t.Run("damage", func(t *testing.T) {
		l := newFooterLake(t, footerFile(t, 100_000))
		dirs := []string{t.TempDir()}
		for _, at := range []int64{3, 65_600} { // in the layout, and past the first checked chunk
			n, stop := l.start(node.Config{Dirs: dirs})
			l.wantRows(n, 100_000)
			stop()
			entries, _ := filepath.Glob(filepath.Join(dirs[0], "pages/*/*/*/f0.*"))
			if len(entries) != 1 {
				t.Fatalf("found the entries %q", entries)
			}
			entry, err := os.ReadFile(entries[0])
			if err != nil {
				t.Fatal(err)
			}
			entry[at] ^= 1
			if err := os.WriteFile(entries[0], entry, 0o600); err != nil {
				t.Fatal(err)
			}
			n, stop = l.start(node.Config{Dirs: dirs, Policy: footerSkipAll(t)})
			if tally := l.read(n, -8, 8); tally.OriginBytes() != 8 || n.Status().Removed[pagestore.Damaged] != 1 {
				t.Errorf("damage at %d counted as %+v", at, tally)
			}
			l.readAsEngines(n)
			stop()
		}
	})
}

func TestFooterLivesAtThePreferredNode(t *testing.T) {
	l := newFooterLake(t, footerFile(t, 300_000))
	l.order = []string{"a", "b"}
	a, stopA := l.start(node.Config{ID: "a"})
	b, _ := l.start(node.Config{ID: "b"})
	if f := l.wantRows(b, 300_000); f.Kept != nil || f.FetchedBytes != l.tailBytes() {
		t.Errorf("the second choice keeps %v, and counts %d bytes fetched", f.Kept, f.FetchedBytes)
	}
	if tally := l.readAsEngines(b); tally.PeerBytes() != tally.Delivered() || a.Status().FooterBytes == 0 || b.Status().FooterBytes != 0 {
		t.Errorf("reads counted %+v; a has %d bytes and b %d", tally, a.Status().FooterBytes, b.Status().FooterBytes)
	}
	l.wantFetched("through a", l.tailBytes())

	l.order = []string{"c", "a", "b"}
	c, stopC := l.start(node.Config{ID: "c"})
	if tally := l.read(c, -8, 8); tally.PeerBytes() != 8 || c.Status().FooterBytes == 0 {
		t.Errorf("after a join, a read counted %+v and left %d bytes", tally, c.Status().FooterBytes)
	}
	l.wantFetched("after a join", 0)

	stopA()
	stopC()
	l.wantRows(b, 300_000)
	l.wantFetched("with the holders down", footerTail)
}

func TestALongFooterCostsASecondRequestOnlyOnceInATable(t *testing.T) {
	type row struct{ X int64 }
	var buf bytes.Buffer
	if err := parquet.Write(&buf, make([]row, 10), parquet.KeyValueMetadata("long", strings.Repeat("x", 150_000))); err != nil {
		t.Fatal(err)
	}
	// The groups' offsets still hold with other bytes between them and the footer.
	footerBytes := 8 + int(binary.LittleEndian.Uint32(buf.Bytes()[buf.Len()-8:]))
	file := slices.Insert(buf.Bytes(), buf.Len()-footerBytes, make([]byte, 4<<20)...)
	l := newFooterLake(t, file)
	n, _ := l.start(node.Config{})
	for _, want := range []int64{2, 1} {
		l.write(footerPath, file)
		l.read(n, -8, 8)
		l.wantRows(n, 10)
		l.read(n, -int64(footerBytes), int64(footerBytes))
		equal(t, "requests", l.requests.Swap(0), want)
	}
}

func TestFooterCallsQueueWithinTheirBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newFooterLake(t, footerFile(t, 1000))
		n, _ := l.start(node.Config{})
		kept := l.wantRows(n, 1000)
		times := 100 << 20 / int64(len(kept.Digest.Bytes())) // so that two fit
		f := must(n.Open(t.Context(), at(footerPath)))
		releases := make(chan func(), 8)
		for range cap(releases) {
			go func() {
				_, release, err := f.HoldFooter(t.Context(), times)
				equal(t, "error", err, nil)
				releases <- release
			}()
		}
		for left := cap(releases); left > 0; left-- {
			synctest.Wait()
			equal(t, "calls that hold a digest", len(releases), min(left, 2))
			(<-releases)()
		}
	})
}
