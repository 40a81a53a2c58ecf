package webhdfs_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakecache/lakecache/internal/serve/webhdfs"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/local"
)

const pageBytes = 256 << 10

// A fixture is a real node with the mounts lake (read-only), rw and pii, of which pii isn't served.
type fixture struct {
	testing.TB
	dir, address string
	origin       *watched // of lake
	server       *webhdfs.Server
	client       *http.Client
	// events holds the writes that reached an origin, and the ends of Changing.
	events lockedBuffer
}

func start(t testing.TB, configure ...func(*webhdfs.Config)) *fixture {
	t.Helper()
	f := &fixture{TB: t, dir: t.TempDir()}
	var mounts []lake.Mount
	origins := map[string]origin.Origin{}
	for name, options := range map[string]string{"lake": "", "rw": "?writable", "pii": "?writable"} {
		f.put(name+"/file", []byte("in "+name))
		mount, err := lake.ParseMount(name + "=file://" + filepath.Join(f.dir, name) + options)
		f.check(err)
		source, err := local.New(&mount)
		f.check(err)
		mounts, origins[name] = append(mounts, mount), &watched{Origin: source, events: &f.events}
	}
	f.origin = origins["lake"].(*watched)
	set, err := lake.NewMounts(mounts...)
	f.check(err)
	n, err := node.New(node.Config{
		Dirs: []string{t.TempDir()}, CapacityBytes: 256 << 20, PageBytes: pageBytes, Mounts: set, Origins: origins, RevalidateAfter: lake.Never,
	})
	f.check(err)
	cfg := webhdfs.Config{Node: n, Mounts: []string{"rw", "lake"}, Changing: func(paths ...lake.Path) (func(), error) {
		return func() { fmt.Fprintf(&f.events, "changed %v;", paths) }, nil
	}}
	for _, change := range configure {
		change(&cfg)
	}
	f.server, err = webhdfs.New(cfg)
	f.check(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	f.check(err)
	f.address, f.client = listener.Addr().String(), &http.Client{Transport: new(http.Transport), Timeout: time.Minute}

	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = n.Run(ctx) })
	running.Go(func() {
		if err := f.server.Serve(listener); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		f.client.CloseIdleConnections()
		f.drain()
		stop()
		running.Wait()
		f.check(n.Close())
	})
	return f
}

// drain stops the server, and fails unless every request ends by itself.
func (f *fixture) drain() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	f.check(f.server.Shutdown(ctx))
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// put replaces a file with another, so that its version changes however coarse the clock is.
func (f *fixture) put(path string, content []byte) {
	f.Helper()
	name := filepath.Join(f.dir, path)
	f.check(os.MkdirAll(filepath.Dir(name), 0o755))
	f.check(os.WriteFile(name+".new", content, 0o644))
	f.check(os.Rename(name+".new", name))
}

func randomBytes(seed byte, n int) []byte {
	content := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(content)
	return content
}

func (f *fixture) url(target string) string { return "http://" + f.address + "/webhdfs/v1" + target }

type answer struct {
	status int
	header http.Header
	body   []byte
	err    error // of the connection
}

// do follows redirects. The target is a URL, or what follows /webhdfs/v1.
func (f *fixture) do(method, target, body string) answer {
	f.Helper()
	if !strings.HasPrefix(target, "http") {
		target = f.url(target)
	}
	request, err := http.NewRequest(method, target, strings.NewReader(body))
	f.check(err)
	return f.send(request)
}

func (f *fixture) send(request *http.Request) answer {
	response, err := f.client.Do(request)
	if err != nil {
		return answer{err: err}
	}
	defer response.Body.Close()
	a := answer{status: response.StatusCode, header: response.Header}
	a.body, a.err = io.ReadAll(response.Body)
	return a
}

func (f *fixture) get(target string) answer { return f.do(http.MethodGet, target, "") }

// raw sends text as it is, and leaves the connection open.
func (f *fixture) raw(text string) *net.TCPConn {
	f.Helper()
	conn, err := net.Dial("tcp", f.address)
	f.check(err)
	f.Cleanup(func() { conn.Close() })
	f.check(conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(conn, text)
	f.check(err)
	return conn.(*net.TCPConn)
}

// field walks the JSON body by names, and through every element of an array, and prints the result.
func (a answer) field(names ...string) string {
	var walk func(value any, names []string) any
	walk = func(value any, names []string) any {
		switch value := value.(type) {
		case []any:
			for i := range value {
				value[i] = walk(value[i], names)
			}
		case map[string]any:
			if len(names) > 0 {
				return walk(value[names[0]], names[1:])
			}
		}
		return value
	}
	var value any
	decoder := json.NewDecoder(bytes.NewReader(a.body))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return fmt.Sprintf("not JSON: %.100q (%v)", a.body, a.err)
	}
	return fmt.Sprint(walk(value, names))
}

// refusal prints the status and the exception, such as "404 FileNotFoundException".
func (a answer) refusal() string {
	return fmt.Sprint(a.status, " ", a.field("RemoteException", "exception"))
}

func expect(t testing.TB, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.300s, want %.300s", what, got, want)
	}
}

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) take() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.text.Reset()
	return b.text.String()
}

// A watched origin is a real one that counts its reads and can be made to fail them. It notes
// writes, and fails those whose key is "bad" or "down"; the tests with a real HDFS carry them out.
type watched struct {
	origin.Origin
	events                 *lockedBuffer
	reads, fetched, faults atomic.Int64
	failFrom               atomic.Pointer[int64] // reads past this offset fail
}

// Stat lets files be cached as soon as they are made.
func (w *watched) Stat(ctx context.Context, key string) (lake.Info, error) {
	info, err := w.Origin.Stat(ctx, key)
	info.SettlesAt = time.Time{}
	return info, err
}

func (w *watched) Read(ctx context.Context, key string, v lake.Version, off int64, buffers [][]byte) error {
	var n int64
	for _, buffer := range buffers {
		n += int64(len(buffer))
	}
	if limit := w.failFrom.Load(); limit != nil && off+n > *limit {
		w.faults.Add(1)
		return lake.ErrOrigin
	}
	w.reads.Add(1)
	w.fetched.Add(n)
	return w.Origin.Read(ctx, key, v, off, buffers)
}

func (w *watched) note(op, key string, details ...any) error {
	fmt.Fprintf(w.events, "%s %s %v;", op, key, details)
	if key == "down" {
		return lake.ErrOrigin
	}
	if key == "bad" {
		return &origin.Exception{Class: "org.apache.hadoop.hdfs.protocol.DSQuotaExceededException", Kind: lake.ErrDenied}
	}
	return nil
}

func (w *watched) Create(_ context.Context, key string, body io.Reader, options origin.CreateOptions) error {
	content, err := io.ReadAll(body)
	if err != nil {
		_ = w.note("broken", key)
		return err
	}
	return w.note("create", key, string(content), options)
}

func (w *watched) Append(_ context.Context, key string, body io.Reader) error {
	content, err := io.ReadAll(body)
	return w.note("append", key, string(content), err)
}

func (w *watched) Mkdirs(_ context.Context, key string, mode fs.FileMode) error {
	return w.note("mkdirs", key, mode)
}

func (w *watched) MkdirsUnmasked(_ context.Context, key string, mode, unmasked fs.FileMode) error {
	return w.note("mkdirs", key, mode, unmasked)
}

func (w *watched) SetReplication(_ context.Context, key string, replicas int) (bool, error) {
	return true, w.note("replicate", key, replicas)
}

func (w *watched) Trash(_ context.Context, key string) error { return w.note("trash", key) }

func (w *watched) TrashInterval(context.Context) (time.Duration, error) { return time.Hour, nil }

func (w *watched) SetPermission(_ context.Context, key string, mode fs.FileMode) error {
	return w.note("chmod", key, mode)
}

func (w *watched) Rename(_ context.Context, from, to string) (bool, error) {
	return true, w.note("rename", from, to)
}

func (w *watched) Move(_ context.Context, from, to string, overwrite bool) error {
	return w.note("move", from, to, overwrite)
}

func (w *watched) Delete(_ context.Context, key string, recursive bool) (bool, error) {
	return false, w.note("delete", key, recursive)
}
