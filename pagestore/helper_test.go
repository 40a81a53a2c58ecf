package pagestore

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/pagestore/internal/pagefile"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(childDirVariable); dir != "" {
		fillUntilKilled(dir)
	}
	goleak.VerifyTestMain(m)
}

const (
	small      = 4 << 10 // a page size
	smallDisk  = 8 << 10 // what such a page takes on disk
	large      = 1 << 20
	chunkBytes = pagefile.ChunkBytes
)

// tb is what testing.TB and rapid.T share.
type tb interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

func objectNamed(name string) Object { return ObjectOf(FileIDOf(name), lake.Version{Tag: "1"}) }

func pageKey(name string, index int) Key { return Key{objectNamed(name), KindPage, int64(index)} }

func footerKey(name string, index int) Key { return Key{objectNamed(name), KindFooter, int64(index)} }

// content returns the bytes that tests put under a key.
func content(key Key, length int) []byte {
	b := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte(fmt.Appendf(nil, "%032x", key.hash()))).Read(b)
	return b
}

// A sink keeps what it is given, and counts how it came.
type sink struct {
	bytes.Buffer
	fileBytes  int64
	beforeFile func() error
}

func (s *sink) WriteFile(f *os.File, off, n int64) (int64, error) {
	if s.beforeFile != nil {
		if err := s.beforeFile(); err != nil {
			return 0, err
		}
	}
	sent, err := io.Copy(&s.Buffer, io.NewSectionReader(f, off, n))
	s.fileBytes += sent
	return sent, err
}

// A fixture is a store that records its removals, and is checked against its disks when it stops.
type fixture struct {
	*Store
	t    tb
	stop func()

	mu      sync.Mutex
	notices []notice
}

// open fills in a test's defaults. The store is not running.
func open(t testing.TB, cfg Config) *fixture {
	t.Helper()
	if cfg.Dirs == nil {
		cfg.Dirs = []string{t.TempDir()}
	}
	return openIn(t, cfg)
}

func openIn(t tb, cfg Config) *fixture {
	t.Helper()
	f := &fixture{t: t}
	if cfg.PageBytes == 0 {
		cfg.PageBytes = small
	}
	if cfg.CapacityBytes == 0 {
		cfg.CapacityBytes = 1 << 30
	}
	if cfg.DiskTimeout == 0 {
		cfg.DiskTimeout = time.Minute // a busy machine is not a sick disk
	}
	cfg.Removed = func(key Key, cause Cause, last bool) {
		f.Holds(key.Object) // as a node does
		f.mu.Lock()
		defer f.mu.Unlock()
		f.notices = append(f.notices, notice{key, cause, last})
	}
	var err error
	if f.Store, err = Open(cfg); err != nil {
		t.Fatalf("Open: %v", err)
	}
	t.Cleanup(f.close)
	return f
}

// run starts the background work, and waits for the restore.
func (f *fixture) run() *fixture {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- f.Run(ctx) }()
	f.stop = func() {
		cancel()
		if err := <-done; err != nil {
			f.t.Fatalf("Run: %v", err)
		}
	}
	<-f.Restored()
	return f
}

func (f *fixture) close() {
	if f.life.Err() != nil {
		return
	}
	defer f.Close()
	if f.stop != nil {
		f.stop()
	}
	f.checkConsistent()
}

// restart closes the store and opens its folders again, not yet running.
func (f *fixture) restart(change func(*Config)) *fixture {
	f.close()
	cfg := f.cfg
	if change != nil {
		change(&cfg)
	}
	return openIn(f.t, cfg)
}

// checkConsistent compares the index with its accounts, and both with the blocks really on disk.
func (f *fixture) checkConsistent() {
	t, s := f.t, f.Store
	t.Helper()
	f.Has(Key{}) // begins the restore
	<-s.Restored()
	for _, d := range s.disks {
		s.emptyTrash(context.Background(), d)
	}
	s.mu.Lock()
	defer s.unlock()
	var queued, pages int64
	for _, d := range s.disks {
		files, shards, want := map[string]bool{}, map[byte]bool{}, int64(0)
		for _, id := range s.objects() {
			obj := s.object(id)
			if obj.isOn(d) {
				want += objectBytes
				shards[id.File[0]] = true
			}
			for _, p := range obj.pages {
				if st := &p.Value; st.disk == d.number {
					files[st.key().path(st.shape())] = true
					if p.Size() != st.shape().DiskBytes() {
						t.Fatalf("%v is charged %d bytes", st.shape(), p.Size())
					}
					want += p.Size() + pageNameBytes
					queued += p.Size()
					pages++
				}
			}
		}
		if want += int64(len(shards)) * blockBytes; want != d.pageBytes {
			t.Fatalf("%s is charged %d bytes, and its pages add up to %d", d.dir, d.pageBytes, want)
		}
		if d.inService() {
			checkFolder(t, d, files)
		}
	}
	if q := s.mu.queues; q[0].UsedBytes()+q[1].UsedBytes() != queued || int64(q[0].Len()+q[1].Len()) != pages {
		t.Fatalf("the queues don't match the index's %d pages of %d bytes", pages, queued)
	}
	if s.liveBytes() > s.cfg.CapacityBytes {
		t.Fatalf("%d bytes used, over the capacity of %d", s.liveBytes(), s.cfg.CapacityBytes)
	}
}

func checkFolder(t tb, d *disk, files map[string]bool) {
	t.Helper()
	for name, info := range walk(t, d.dir) {
		switch {
		case !strings.HasPrefix(name, pagesName+"/"):
		case info.IsDir():
			if entries, _ := os.ReadDir(filepath.Join(d.dir, name)); len(entries) == 0 {
				t.Fatalf("empty folder %s left in %s", name, d.dir)
			}
		case !files[name]:
			t.Fatalf("%s is in %s but not in the index", name, d.dir)
		}
		delete(files, name)
	}
	if len(files) > 0 {
		t.Fatalf("in the index but not in %s: %v", d.dir, files)
	}
	if used := allocated(t, d.dir); used > d.liveBytes() {
		t.Fatalf("%s takes %d bytes, and is charged only %d", d.dir, used, d.liveBytes())
	}
}

func walk(t tb, dir string) map[string]fs.FileInfo {
	t.Helper()
	all := map[string]fs.FileInfo{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil {
			all[name], err = entry.Info()
		}
		return err
	})
	must(t, err)
	return all
}

// allocated is du.
func allocated(t tb, dir string) (n int64) {
	for _, info := range walk(t, dir) {
		n += info.Sys().(*syscall.Stat_t).Blocks * 512
	}
	return n
}

func must(t tb, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func eventually(t tb, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !ok(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// fill puts full pages [0, n) of a file.
func (f *fixture) fill(name string, account Account, n int) {
	f.t.Helper()
	for i := range n {
		f.put(pageKey(name, i), account)
	}
}

func (f *fixture) put(key Key, account Account) {
	f.t.Helper()
	must(f.t, f.Put(key, account, content(key, int(f.cfg.PageBytes))))
}

// read reports whether a whole page was delivered. Any byte that is delivered must be right.
func (f *fixture) read(key Key) bool {
	f.t.Helper()
	p, ok := f.Get(key, 0, f.cfg.PageBytes)
	if !ok {
		return false
	}
	defer p.Release()
	var got sink
	n, err := p.Copy(&got, 0, p.Len())
	if !bytes.Equal(got.Bytes(), content(key, int(n))) || err == nil && n != p.Len() {
		f.t.Fatalf("wrong bytes for %v: n=%d, err=%v", key, n, err)
	}
	return err == nil
}

func (f *fixture) held(name string) int { return len(f.Keys(objectNamed(name))) }

// file returns the name of a page's file, or the one that it would have as a full page.
func (f *fixture) file(key Key) string {
	defer f.lookUp(key.Object).Unlock()
	if p := f.find(key); p != nil {
		return filepath.Join(f.cfg.Dirs[p.Value.disk], key.path(p.Value.shape()))
	}
	return filepath.Join(f.cfg.Dirs[0], key.path(wholeShape(f.cfg.PageBytes)))
}

func wholeShape(length int64) pagefile.Shape {
	return pagefile.Shape{Format: pagefile.Format2, Length: length}
}

func (f *fixture) heard() []notice {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.notices)
}

// trust reads a page until the store remembers that it is good.
func (f *fixture) trust(key Key) {
	f.t.Helper()
	eventually(f.t, "the page's check is remembered", func() bool {
		p, ok := f.Peek(key)
		if !ok || !f.read(key) {
			f.t.Fatalf("can't read %v", key)
		}
		defer p.Release()
		return p.f.isVerified(0)
	})
}

// A fault fails or stalls operations on one folder while it is on, and counts them.
type fault struct {
	dir   string
	ops   []op // nil is all
	err   error
	hang  chan struct{} // if set, operations wait until it is closed
	on    atomic.Bool
	fired atomic.Int64
}

func (f *fault) inject(dir string, op op) error {
	if !f.on.Load() || dir != f.dir || f.ops != nil && !slices.Contains(f.ops, op) {
		return nil
	}
	f.fired.Add(1)
	if f.hang != nil {
		<-f.hang
	}
	return f.err
}

// end turns the fault off, and fails the test if it never fired.
func (f *fault) end(t tb) {
	t.Helper()
	f.on.Store(false)
	if f.hang != nil {
		close(f.hang)
	}
	if f.fired.Load() == 0 {
		t.Fatalf("the fault never fired")
	}
}
