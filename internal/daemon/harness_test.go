package daemon

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lakecache/lakecache/internal/child"
	"github.com/lakecache/lakecache/origin/local"
	"github.com/lakecache/lakecache/test/cluster"
)

// A site is a folder with a lake in it, and daemons that run inside the test's process.
type site struct {
	t   *testing.T
	dir string
	tls *tls.Config // for the test's own calls
}

type running struct {
	*Process
	stop func()

	mu   sync.Mutex
	logs bytes.Buffer
}

func (r *running) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logs.Write(p)
}

func (r *running) logged(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Contains(r.logs.String(), text)
}

func newSite(t *testing.T) *site {
	s := &site{t: t, dir: t.TempDir()}
	s.write("lake/db/sales/f", "sales")
	s.write("lake/db/sales_pii/f", "private")
	return s
}

// write replaces a file by rename, and returns its path.
func (s *site) write(name, content string) string {
	s.t.Helper()
	name = filepath.Join(s.dir, name)
	s.check(os.MkdirAll(filepath.Dir(name), 0o755))
	s.check(os.WriteFile(name+".new", []byte(content), 0o644))
	s.check(os.Rename(name+".new", name))
	return name
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) nodeArgs(id string, args ...string) []string {
	return slices.Concat(child.Loopback("127.0.0.1", true),
		[]string{"--id", id, "--dir", filepath.Join(s.dir, id), "--mount", "lake=" + filepath.Join(s.dir, "lake")}, args)
}

func (s *site) node(id string, args ...string) *running {
	return s.run(testOrigins().NewNode, s.nodeArgs(id, args...))
}

// router starts a router, and waits until it knows a node.
func (s *site) router(seed *running, args ...string) *running {
	r := s.run(NewRouter, slices.Concat(child.Loopback("127.0.0.1", false), []string{"--join", seed.Self().Gossip}, args))
	cluster.Eventually(s.t, "the router knows a node", func() bool { return len(r.snapshot().Nodes) > 0 })
	return r
}

func (s *site) run(newProcess func(context.Context, []string, io.Writer, io.Writer) (*Process, error), args []string) *running {
	s.t.Helper()
	r := new(running)
	ctx, cancel := context.WithCancel(context.Background())
	var err error
	r.Process, err = newProcess(ctx, args, io.Discard, r)
	ran := make(chan error, 1)
	r.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ran; err != nil {
			s.t.Errorf("the daemon didn't stop cleanly: %v", err)
		}
	})
	s.check(err)
	go func() { ran <- r.Run(ctx) }()
	context.AfterFunc(s.t.Context(), r.stop) // all at once, since leaving takes a second
	s.t.Cleanup(r.stop)
	cluster.Eventually(s.t, "the daemon is ready", r.Ready)
	return r
}

// routes returns the address of a daemon's HTTP routes.
func (r *running) routes() string {
	if admin := r.Self().Admin; admin != "" {
		return admin
	}
	return r.Self().HTTP
}

// call sends "METHOD /path", with headers as name, value. A failure to connect is status 0.
func (s *site) call(address, line, body string, headers ...string) (int, string) {
	s.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	scheme := "http://"
	if s.tls != nil {
		scheme = "https://"
	}
	request, err := http.NewRequest(method, scheme+address+path, strings.NewReader(body))
	s.check(err)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := (&http.Transport{TLSClientConfig: s.tls, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	s.check(err)
	return response.StatusCode, strings.ReplaceAll(string(answer), ", \"", ",\"") // protojson varies its spaces
}

// expect fails unless a call gives the status, with the text in its answer.
func (s *site) expect(status int, text, address, line, body string, headers ...string) {
	s.t.Helper()
	if got, answer := s.call(address, line, body, headers...); got != status || !strings.Contains(answer, text) {
		s.t.Errorf("%s gives %d %.300s, want %d with %s", line, got, answer, status, text)
	}
}

func testOrigins() Registry { return Registry{"file": Opens(local.New), "s3": OpenS3} }
