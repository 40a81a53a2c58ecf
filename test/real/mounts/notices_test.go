//go:build real

package mounts_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/minio"
)

// A tap is a proxy in front of MinIO that counts version checks, and can keep back the answer to a PUT.
type tap struct {
	heads     atomic.Int64
	hold      atomic.Bool
	committed chan struct{}
}

// writableSite has the objects lake/0.orc to lake/9.orc, which say "old" and are trusted for an hour.
func writableSite(t *testing.T, server *minio.Server, options string) (*site, *tap) {
	t.Parallel()
	tap := &tap{committed: make(chan struct{})}
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", strings.TrimPrefix(server.Endpoint, "http://")
		},
		ModifyResponse: func(r *http.Response) error {
			if r.Request.Method == http.MethodHead {
				tap.heads.Add(1)
			}
			if r.Request.Method == http.MethodPut && tap.hold.Swap(false) {
				close(tap.committed)
				<-r.Request.Context().Done()
			}
			return nil
		},
	})
	t.Cleanup(proxy.Close)
	bucket := server.MakeBucket(t, strings.ToLower(strings.NewReplacer("TestNotices/", "", "_", "-").Replace(t.Name())))
	s := newSite(t, "lake="+bucket.URI(proxy.URL)+"&writable&"+options)
	for i := range 10 {
		s.check(bucket.Put(fmt.Sprint(i, ".orc"), []byte("old")))
	}
	return s, tap
}

func object(i int) string { return fmt.Sprintf("lake/%d.orc", i) }

// warm reads the objects through every node, until none asks the origin for their versions.
func (s *site) warm(tap *tap) {
	s.t.Helper()
	cluster.Eventually(s.t, "every node trusts every version", func() bool {
		before := tap.heads.Load()
		for _, node := range s.Live() {
			for i := range 10 {
				s.expect("200 old", "GET", node, object(i), "")
			}
		}
		return tap.heads.Load() == before
	})
}

// change replaces five of the objects through a node, and deletes one.
func (s *site) change(node *cluster.Member) {
	s.t.Helper()
	var took []time.Duration
	for i := range 6 {
		began := time.Now()
		if i < 5 {
			s.expect("200", "PUT", node, object(i), "new")
		} else {
			s.expect("204", "DELETE", node, object(i), "")
		}
		took = append(took, time.Since(began).Round(time.Millisecond))
	}
	s.t.Log("the writes took", took)
}

func (s *site) expectChanged(node *cluster.Member) {
	s.t.Helper()
	for i := range 5 {
		s.expect("200 new", "GET", node, object(i), "")
	}
	s.expect("404", "GET", node, object(5), "")
}

func TestNotices(t *testing.T) {
	server := minio.Start(t)
	const never, forAnHour = "revalidate_after=never", "immutable_for=1h&immutable=*.orc"

	t.Run("frozen node", func(t *testing.T) {
		s, tap := writableSite(t, server, never)
		s.Start("a", "b")
		s.warm(tap)
		s.check(s.Node("b").Signal(syscall.SIGSTOP))
		s.change(s.Node("a"))
		cluster.Eventually(t, "a has lost b", func() bool { return s.series(s.Node("a"), "lakecache_lost_nodes") == 1 })
		s.check(s.Node("b").Signal(syscall.SIGCONT))
		s.expectChanged(s.Node("b"))
		s.awaitTrust(s.Node("b"), tap)
		s.expectChanged(s.Node("b"))
	})

	t.Run("writer killed after the commit", func(t *testing.T) {
		s, tap := writableSite(t, server, forAnHour)
		s.Start("a", "b", "c")
		s.warm(tap)
		tap.hold.Store(true)
		a := s.Node("a")
		answered := make(chan string)
		go func() { answered <- send("PUT", a, object(0), "new") }()
		<-tap.committed
		a.Kill()
		if answer := <-answered; strings.HasPrefix(answer, "200") {
			t.Fatal("the write was acknowledged")
		}
		cluster.Eventually(t, "b gives the new bytes", func() bool { return send("GET", s.Node("b"), object(0), "") == "200 new" })
		a.Restart()
		for _, node := range s.Nodes {
			s.awaitTrust(node, tap)
			s.expect("200 new", "GET", node, object(0), "")
		}
	})

	t.Run("restarted node", func(t *testing.T) {
		s, tap := writableSite(t, server, forAnHour)
		s.Start("a", "b")
		b := s.Node("b")
		s.warm(tap)
		s.check(s.Node("a").Stop())
		s.warm(tap) // so that b has every object itself
		s.Node("a").Restart()
		s.Settle()
		s.awaitTrust(b, tap)
		s.check(b.Stop())
		s.change(s.Node("a"))
		b.Restart()
		s.awaitTrust(b, tap)
		s.expectChanged(b)
		heads := tap.heads.Load()
		if got := send("HEAD", b, object(8), ""); got != "200 " || tap.heads.Load() != heads {
			t.Errorf("after its restart b asked again about an object that was not written: %s", got)
		}
	})

	for name, c := range map[string]struct{ options, put, get string }{
		"failed disk":            {forAnHour, "503", "200 old"},
		"failed disk by default": {"revalidate_after=1s", "200", "200 new"},
	} {
		t.Run(name, func(t *testing.T) {
			s, _ := writableSite(t, server, c.options)
			a := s.Start("a").Node("a")
			s.expect("200 old", "GET", a, object(0), "")
			records := filepath.Join(a.Dir, "meta.db")
			s.check(errors.Join(os.Remove(records), os.MkdirAll(filepath.Join(records, "in the way"), 0o700)))
			s.expect(c.put, "PUT", a, object(0), "new")
			s.expect(c.get, "GET", a, object(0), "")
			s.check(os.RemoveAll(records))
			s.expect("200", "PUT", a, object(0), "new")
		})
	}

	t.Run("released node", func(t *testing.T) {
		s, tap := writableSite(t, server, never)
		old := s.AddReleasedNode("old")
		s.Start("a")
		for i := range 10 {
			s.expect("200 old", "GET", old, object(i), "")
			s.expect("200 old", "GET", s.Node("a"), object(i), "")
		}
		s.check(old.Signal(syscall.SIGSTOP))
		s.change(s.Node("a"))
		s.check(old.Signal(syscall.SIGCONT))
		cluster.Eventually(t, "the released node has heard", func() bool { return strings.HasPrefix(send("HEAD", old, object(5), ""), "404") })
		s.expectChanged(old)

		s.expect("200", "PUT", old, object(7), "heard")
		s.expect("200 heard", "GET", s.Node("a"), object(7), "")

		s.check(s.Node("a").Signal(syscall.SIGSTOP))
		s.expect("200", "PUT", old, object(7), "missed")
		s.check(s.Node("a").Signal(syscall.SIGCONT))
		s.expect("200 missed", "GET", s.Node("a"), object(7), "")

		s.check(old.Stop())
		s.awaitTrust(s.Node("a"), tap)
	})
}

// awaitTrust waits until a node has caught up, and reads without asking the origin.
func (s *site) awaitTrust(node *cluster.Member, tap *tap) {
	s.t.Helper()
	cluster.Eventually(s.t, node.ID+" trusts its versions", func() bool {
		before := tap.heads.Load()
		s.expect("200 old", "GET", node, object(9), "")
		return tap.heads.Load() == before && s.series(node, "lakecache_silent_writers") == 0
	})
}
