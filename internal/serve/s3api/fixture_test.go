package s3api

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/local"
	"github.com/lakecache/lakecache/origin/s3"
	"github.com/lakecache/lakecache/test/minio"
)

const (
	pageBytes = 64 << 10
	// A key's secret is this, a dash and its ID.
	secret = "a-secret-of-the-tests"
	keys   = `keys:
  - {id: admin, secret: ` + secret + `-admin, read: [lake, store, frozen, far], write: [lake, store, frozen, far], set_scope: true}
  - {id: sales, secret: ` + secret + `-sales, read: [lake/sales, store/sales], write: [store/sales]}
  - {id: reader, secret: ` + secret + `-reader, read: [store]}
  - {id: stranger, secret: ` + secret + `-stranger, read: [far], write: [far]}
  - {id: scattered, secret: ` + secret + `-scattered, read: [lake/a, lake/a.b, lake/b/c, lake/b/d-1/x, lake/e, lake/none/x]}
`
)

// A fixture is a server on a real node. Its mounts are "lake", a local folder; "store" and "frozen",
// writable and read-only folders of a staged S3 store; "own", where that store authorises; and "far",
// "east" and "west", on other S3 endpoints.
type fixture struct {
	t       testing.TB
	address string
	dir     string
	node    *node.Node
	guard   *auth.Guard
	origin  *faultyOrigin
	store   *stagedStore
	client  *http.Client
	audit   record[string]
	changed record[lake.Path]
}

// A record gathers values from any goroutine.
type record[T any] struct {
	mu     sync.Mutex
	values []T
}

func (r *record[T]) add(values ...T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.values = append(r.values, values...)
}

func (r *record[T]) take() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	values := r.values
	r.values = nil
	return values
}

type lineWriter struct{ *record[string] }

func (w lineWriter) Write(p []byte) (int, error) {
	w.add(string(p))
	return len(p), nil
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for " + what)
		}
	}
}

func newFixture(t testing.TB, adjust ...func(*Config)) *fixture {
	t.Helper()
	f := &fixture{t: t, dir: t.TempDir(), store: newStagedStore(t)}
	f.guard = auth.NewGuard(slog.New(slog.NewTextHandler(lineWriter{&f.audit}, nil)))
	f.startNode()

	cfg := Config{Node: f.node, Guard: f.guard, Domains: []string{"cache.test", "s3.cache.test"}, Changing: func(paths ...lake.Path) (func(), error) {
		return func() { f.changed.add(paths...) }, nil
	}}
	for _, a := range adjust {
		a(&cfg)
	}
	server := New(cfg)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	f.address, f.client = l.Addr().String(), &http.Client{Transport: &http.Transport{DisableCompression: true}}
	served := make(chan error)
	go func() { served <- server.Serve(l) }()
	t.Cleanup(func() {
		f.client.CloseIdleConnections()
		must(t, errors.Join(server.Shutdown(context.Background()), <-served))
	})
	return f
}

func (f *fixture) startNode() {
	minio.Setenv(f.t)
	profiles := filepath.Join(f.t.TempDir(), "config")
	const profile = "[profile %s]\naws_access_key_id = id\naws_secret_access_key = secret\nendpoint_url = %s/%[1]s\n"
	must(f.t, os.WriteFile(profiles, []byte(fmt.Sprintf(profile, "east", f.store.url)+fmt.Sprintf(profile, "west", f.store.url)), 0o600))
	f.t.Setenv("AWS_CONFIG_FILE", profiles)
	var specs []lake.Mount
	origins := map[string]origin.Origin{}
	for _, spec := range []string{
		"lake=" + f.dir,
		"store=s3://bucket/the root?writable&endpoint=" + f.store.url,
		"frozen=s3://ice?endpoint=" + f.store.url,
		"far=s3://far?writable&endpoint=" + f.store.url + "/far",
		"east=s3://east?writable&profile=east", "west=s3://west?profile=west",
		"own=s3://own?writable&authorize=origin&endpoint=" + f.store.url,
	} {
		m, err := lake.ParseMount(spec)
		must(f.t, err)
		if specs = append(specs, m); m.Name == "lake" {
			f.origin = new(faultyOrigin)
			f.origin.Origin, err = local.New(&m)
			origins[m.Name] = f.origin
		} else {
			origins[m.Name], err = s3.New(f.t.Context(), &m)
		}
		must(f.t, err)
		f.t.Cleanup(func() { origins[m.Name].Close() })
	}
	mounts, err := lake.NewMounts(specs...)
	must(f.t, err)
	f.node, err = node.New(node.Config{
		Dirs: []string{f.t.TempDir()}, CapacityBytes: 64 << 20, PageBytes: pageBytes,
		Mounts: mounts, Origins: origins, RevalidateAfter: time.Hour,
	})
	must(f.t, err)
	stopped := make(chan error)
	go func() { stopped <- f.node.Run(f.t.Context()) }()
	f.t.Cleanup(func() {
		<-stopped
		must(f.t, f.node.Close())
	})
}

func (f *fixture) requireKeys() *fixture {
	parsed, err := auth.ParseKeys("keys.yaml", []byte(keys))
	must(f.t, err)
	f.guard.SetKeys(parsed)
	return f
}

// put replaces a file of the mount "lake".
func (f *fixture) put(key string, content []byte) {
	f.t.Helper()
	name := filepath.Join(f.dir, key)
	must(f.t, os.MkdirAll(filepath.Dir(name), 0o755))
	must(f.t, os.WriteFile(name+".new", content, 0o644))
	must(f.t, os.Rename(name+".new", name))
}

// warm returns once all of a file is a hit on disk. Until its pages are written they are hits in
// memory, which take another path.
func (f *fixture) warm(p lake.Path) {
	f.t.Helper()
	eventually(f.t, "a hit", func() bool {
		file, err := f.node.Open(f.t.Context(), lake.Request{Path: p})
		must(f.t, err)
		tally, err := file.Copy(f.t.Context(), node.WriterSink(io.Discard), 0, file.Info().Length)
		must(f.t, err)
		return tally.OriginBytes() == 0 && file.Held(0, file.Info().Length) == file.Info().Length
	})
}

// request builds a request from "METHOD TARGET" and lines of "Name: value". The target is sent as it is.
func (f *fixture) request(line, body string, headers ...string) *http.Request {
	f.t.Helper()
	method, target, _ := strings.Cut(line, " ")
	req, err := http.NewRequestWithContext(f.t.Context(), method, "http://"+f.address, strings.NewReader(body))
	must(f.t, err)
	req.URL.Opaque, req.URL.RawQuery, _ = strings.Cut(target, "?")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if name == "Host" {
			req.Host = value
		} else {
			req.Header.Add(name, value)
		}
	}
	return req
}

func credentialsOf(id string) aws.Credentials {
	return aws.Credentials{AccessKeyID: id, SecretAccessKey: secret + "-" + id}
}

// newSigner is for one request: a signer remembers the first secret that it is given for a key's ID.
func newSigner() *v4.Signer {
	return v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
}

func (f *fixture) signAt(req *http.Request, credentials aws.Credentials, at time.Time) *http.Request {
	f.t.Helper()
	if req.Header.Get("X-Amz-Content-Sha256") == "" {
		req.Header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
	}
	// The signer takes an opaque URL to start with its host.
	path := req.URL.Opaque
	req.URL.Opaque = "//" + f.address + path
	must(f.t, newSigner().SignHTTP(f.t.Context(), credentials, req, req.Header.Get("X-Amz-Content-Sha256"), "s3", "us-east-1", at))
	req.URL.Opaque = path
	return req
}

func (f *fixture) sign(req *http.Request, id string) *http.Request {
	return f.signAt(req, credentialsOf(id), time.Now())
}

type answer struct {
	t      testing.TB
	what   string
	status int
	header http.Header
	body   string
	err    error // of reading the answer
}

func (f *fixture) send(req *http.Request) answer {
	a := answer{t: f.t, what: req.Method + " " + req.URL.RequestURI()}
	resp, err := f.client.Do(req)
	if a.err = err; err == nil {
		defer resp.Body.Close()
		var body bytes.Buffer
		_, a.err = body.ReadFrom(resp.Body)
		a.status, a.header, a.body = resp.StatusCode, resp.Header, body.String()
	}
	return a
}

func (f *fixture) do(line string, headers ...string) answer {
	return f.send(f.request(line, "", headers...))
}

func (f *fixture) doAs(id, line string, headers ...string) answer {
	return f.send(f.sign(f.request(line, "", headers...), id))
}

func (a answer) want(status int, body string) answer {
	a.t.Helper()
	if a.err != nil || a.status != status || a.body != body {
		a.t.Errorf("%s: got %d %.300q, %v; want %d %.300q", a.what, a.status, a.body, a.err, status, body)
	}
	return a
}

// wantError checks the status, the code, and a part of the message.
func (a answer) wantError(status int, code, message string) answer {
	a.t.Helper()
	got := errorDocument{Code: a.header.Get("X-Amz-Error-Code"), Message: message}
	if !strings.HasPrefix(a.what, "HEAD") {
		got = errorDocument{}
		a.err = errors.Join(a.err, xml.Unmarshal([]byte(a.body), &got))
	}
	if a.err != nil || a.status != status || got.Code != code || !strings.Contains(got.Message, message) {
		a.t.Errorf("%.200s: got %d %.400q, %v; want %d %s saying %q", a.what, a.status, a.body, a.err, status, code, message)
	}
	return a
}

func (a answer) wantHeader(name, value string) answer {
	a.t.Helper()
	if got := a.header.Get(name); got != value {
		a.t.Errorf("%s: %s is %q, want %q", a.what, name, got, value)
	}
	return a
}

func (a answer) wantParts(status int, parts ...string) answer {
	a.t.Helper()
	if a.err != nil || a.status != status || slices.ContainsFunc(parts, func(p string) bool { return !strings.Contains(a.body, p) }) {
		a.t.Errorf("%s: got %d %s, %v; want %d with %q", a.what, a.status, a.body, a.err, status, parts)
	}
	return a
}

// A faultyOrigin counts calls, and lets a test step in before each read.
type faultyOrigin struct {
	origin.Origin
	calls      atomic.Int64
	beforeRead atomic.Pointer[func(ctx context.Context, off int64) error]
}

func (o *faultyOrigin) Stat(ctx context.Context, key string) (lake.Info, error) {
	o.calls.Add(1)
	info, err := o.Origin.Stat(ctx, key)
	info.SettlesAt = time.Time{} // the tests replace files by renaming, so new ones can be cached
	return info, err
}

func (o *faultyOrigin) List(ctx context.Context, q origin.Query) (origin.Listing, error) {
	o.calls.Add(1)
	return o.Origin.List(ctx, q)
}

func (o *faultyOrigin) Read(ctx context.Context, key string, v lake.Version, off int64, buffers [][]byte) error {
	o.calls.Add(1)
	if fault := o.beforeRead.Load(); fault != nil {
		if err := (*fault)(ctx, off); err != nil {
			return err
		}
	}
	return o.Origin.Read(ctx, key, v, off, buffers)
}

func (o *faultyOrigin) onRead(fault func(ctx context.Context, off int64) error) {
	o.beforeRead.Store(&fault)
}

// A stagedStore notes what an S3 store is sent, and answers as it is told. What a real store makes
// of the same requests is tested in test/real/s3.
type stagedStore struct {
	server *httptest.Server
	url    string
	begun  atomic.Int64
	calls  record[storeCall]
	stage  atomic.Pointer[http.HandlerFunc] // in place of noting the call and answering 200
}

type storeCall struct {
	line   string
	header http.Header
	body   string
	whole  bool // the body ended cleanly
}

func newStagedStore(t testing.TB) *stagedStore {
	s := new(stagedStore)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.begun.Add(1)
		if stage := s.stage.Load(); stage != nil {
			(*stage)(w, r)
		} else {
			s.note(r)
		}
	}))
	t.Cleanup(server.Close)
	s.server, s.url = server, server.URL
	return s
}

func (s *stagedStore) note(r *http.Request) {
	body, err := io.ReadAll(r.Body)
	s.calls.add(storeCall{r.Method + " " + r.RequestURI, r.Header, string(body), err == nil})
}

func (s *stagedStore) serve(h http.HandlerFunc) { s.stage.Store(&h) }

func (s *stagedStore) answer(status int, body string) {
	s.serve(func(w http.ResponseWriter, r *http.Request) {
		s.note(r)
		w.Header().Set("ETag", `"staged"`)
		w.Header().Set("X-Amz-Version-Id", "7")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

// lastCall waits for the store to have been sent one request, and returns it.
func (f *fixture) lastCall() storeCall {
	f.t.Helper()
	var calls []storeCall
	eventually(f.t, "a call to the store", func() bool { calls = f.store.calls.take(); return len(calls) > 0 })
	if len(calls) > 1 {
		f.t.Errorf("the store got %d calls, want one", len(calls))
	}
	return calls[0]
}
