package upkeep_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/child"
	"github.com/lakecache/lakecache/internal/daemon"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/pattern"
)

const (
	pageBytes = 16 << 10
	fileBytes = 2*pageBytes + 100 // three pages
	files     = 24
	setBytes  = files * fileBytes
)

func TestMain(m *testing.M) {
	// These tests mostly wait for gossip, so more can run at once than there are cores.
	// They count pages exactly, so a peer that is only short of CPU mustn't be taken for frozen.
	if err := errors.Join(flag.Set("test.parallel", "6"), os.Setenv("LAKECACHE_STALL_TIMEOUT", "1m")); err != nil {
		panic(err)
	}
	m.Run()
}

// A site is a lake of two tables, and daemons that run in the test's process, under its race detector.
type site struct {
	t       *testing.T
	dir     string
	flags   []string // for every node
	token   string
	members []*member // the running ones
}

type member struct {
	*daemon.Process
	site *site
	stop func()
}

func key(i int) string { return fmt.Sprintf("db/%s/f%d", []string{"sales", "sales_pii"}[i%2], i) }

func newSite(t *testing.T, flags ...string) *site {
	t.Parallel()
	s := &site{t: t, dir: t.TempDir(), flags: flags}
	for i := range files {
		s.check(pattern.Write(filepath.Join(s.dir, "lake"), key(i), 0, fileBytes))
	}
	time.Sleep(pattern.Settle)
	return s
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) equal(what string, got, want int64) {
	s.t.Helper()
	if got != want {
		s.t.Errorf("%s: %d, want %d", what, got, want)
	}
}

// node starts a node that joins the running members, and waits until they all agree.
func (s *site) node(id string, flags ...string) *member {
	s.t.Helper()
	own := []string{"--id", id, "--dir", filepath.Join(s.dir, id), "--mount", "lake=" + filepath.Join(s.dir, "lake"), "--page-size=16KiB"}
	return s.run(daemon.NewNode, slices.Concat(child.Loopback("127.0.0.1", true), own, s.flags, flags))
}

func (s *site) router(flags ...string) *member {
	return s.run(daemon.NewRouter, append(child.Loopback("127.0.0.1", false), flags...))
}

func (s *site) run(newProcess func(context.Context, []string, io.Writer, io.Writer) (*daemon.Process, error), args []string) *member {
	s.t.Helper()
	args = append(args, "--cluster", s.t.Name()) // another test may get a stopped seed's port
	for _, other := range s.members {
		args = append(args, "--join", other.Self().Gossip)
	}
	process, err := newProcess(s.t.Context(), args, io.Discard, io.Discard)
	s.check(err)
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := process.Run(ctx); err != nil {
			s.t.Errorf("the daemon didn't stop cleanly: %v", err)
		}
	})
	s.t.Cleanup(running.Wait)
	m := &member{Process: process, site: s}
	m.stop = func() {
		cancel()
		running.Wait()
		s.members = slices.DeleteFunc(s.members, func(other *member) bool { return other == m })
		s.agree(len(s.nodes()))
	}
	cluster.Eventually(s.t, "the daemon is ready", m.Ready)
	s.members = append(s.members, m)
	s.agree(len(s.nodes()))
	return m
}

func (s *site) nodes() []*member {
	return slices.DeleteFunc(slices.Clone(s.members), func(m *member) bool { return m.Self().Admin == "" })
}

func (s *site) agree(nodes int) {
	s.t.Helper()
	for _, m := range s.members {
		cluster.Eventually(s.t, "the members agree", func() bool { return m.series("lakecache_ring_nodes") == int64(nodes) })
	}
}

// do tries again while the answer is that a node was too slow.
func (s *site) do(address, path, token string, body []byte) (status int, answer []byte) {
	s.t.Helper()
	cluster.Eventually(s.t, path+" is available", func() bool {
		status, answer = s.doOnce(address, path, token, body)
		return status != http.StatusServiceUnavailable
	})
	return status, answer
}

func (s *site) doOnce(address, path, token string, body []byte) (int, []byte) {
	s.t.Helper()
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequest(method, "http://"+address+path, bytes.NewReader(body))
	s.check(err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	s.check(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	s.check(err)
	return response.StatusCode, answer
}

func (m *member) routes() string {
	if admin := m.Self().Admin; admin != "" {
		return admin
	}
	return m.Self().HTTP
}

// call is a POST, or with no request a GET.
func (m *member) call(path string, request, response proto.Message) {
	m.site.t.Helper()
	var body []byte
	if request != nil {
		body = []byte(protojson.Format(request))
	}
	status, answer := m.site.do(m.routes(), path, m.site.token, body)
	if err := protojson.Unmarshal(answer, response); status != http.StatusOK || err != nil {
		m.site.t.Fatalf("%s gives %d %s", path, status, answer)
	}
}

func (m *member) series(name string) int64 {
	m.site.t.Helper()
	_, page := m.site.do(m.routes(), "/metrics", "", nil)
	return cluster.Series(m.site.t, page, name)
}

func (m *member) status() *api.StatusResponse {
	status := new(api.StatusResponse)
	m.call("/v1/status", nil, status)
	return status
}

func (s *site) sum(of func(*member) int64) (sum int64) {
	for _, m := range s.nodes() {
		sum += of(m)
	}
	return sum
}

func (s *site) pages() int64 { return s.sum(func(m *member) int64 { return m.status().GetPages() }) }

func (s *site) total(series string) int64 {
	return s.sum(func(m *member) int64 { return m.series(series) })
}

func (s *site) fetched() int64 {
	return s.sum(func(m *member) int64 { return m.status().GetOriginFetchedBytes() })
}

// pass reads every file through m, and returns what the running nodes fetched from the origin for that.
func (m *member) pass() int64 {
	s := m.site
	s.t.Helper()
	before := s.fetched()
	for i := range files {
		if status, data := s.do(m.Self().HTTP, "/lake/"+key(i), "", nil); len(data) != fileBytes || !pattern.Matches(key(i), 0, 0, data) {
			s.t.Fatalf("%s gives %d and %d bytes that aren't the file's", key(i), status, len(data))
		}
	}
	return s.fetched() - before
}

// warm reads every file through m, and waits until the pages are stored.
func (m *member) warm() {
	m.site.t.Helper()
	m.pass()
	m.site.waitForPages(3 * files)
}

func (s *site) waitForPages(n int64) {
	s.t.Helper()
	var held int64
	defer func() { s.equal("pages held", held, n) }()
	cluster.Eventually(s.t, "the nodes hold the right number of pages", func() bool { held = s.pages(); return held == n })
}

func (m *member) locate(key string) *api.LocateResponse {
	m.site.t.Helper()
	answer := new(api.LocateResponse)
	cluster.Eventually(m.site.t, "every node answers", func() bool {
		m.call("/v1/locate?path=lake/"+key, nil, answer)
		return len(answer.GetMissing()) == 0
	})
	return answer
}
