//go:build real

package console_test

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/hdfs"
	"github.com/lakecache/lakecache/test/minio"
)

const slowBy = 600 * time.Millisecond

// A fault is what stands between the nodes and an origin.
type fault struct {
	slow, failing atomic.Bool
	fired         atomic.Int64
}

// passes holds a request up if the origin is slow, and reports whether it may go on.
func (f *fault) passes() bool {
	slow, failing := f.slow.Load(), f.failing.Load()
	if slow || failing {
		f.fired.Add(1)
	}
	if slow {
		time.Sleep(slowBy)
	}
	return !failing
}

// A store is a real origin behind a fault.
type store struct {
	*fault
	mount string
	put   func(key string, data []byte) error
}

// startMinIO returns a store that fails with 503.
func startMinIO(t *testing.T) store {
	server, f := minio.Start(t), new(fault)
	forward := &httputil.ReverseProxy{ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "http", strings.TrimPrefix(server.Endpoint, "http://")
	}}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f.passes() {
			forward.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(proxy.Close)
	bucket := server.MakeBucket(t, "lake")
	return store{f, bucket.URI(proxy.URL), bucket.Put}
}

// startHDFS returns a store whose namenode fails by dropping its connections.
func startHDFS(t *testing.T) store {
	servers, err := hdfs.Start(hdfs.Options{})
	check(t, err)
	t.Cleanup(servers.Stop)
	c, err := servers.Client()
	check(t, err)
	t.Cleanup(func() { c.Close() })
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { l.Close() })
	f := new(fault)
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go f.relay(conn, servers.Namenodes[0])
		}
	}()
	return store{f, "hdfs://" + l.Addr().String() + "/warehouse", hdfs.Folder{Client: c, Root: "/warehouse"}.Put}
}

func (f *fault) relay(from net.Conn, address string) {
	defer from.Close()
	to, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer to.Close()
	go io.Copy(from, to) //nolint:errcheck // it ends when either connection is closed
	for buffer := make([]byte, 64<<10); err == nil; {
		var n int
		if n, err = from.Read(buffer); err != nil || !f.passes() {
			return
		}
		_, err = to.Write(buffer[:n])
	}
}

// The same operator's session, on each kind of origin.
func TestConsoleWithASlowAndAFailingOrigin(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) store{"MinIO": startMinIO, "HDFS": startHDFS} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := start(t)
			for _, key := range []string{"sales/orders/f", "sales/orders/slow", "sales/orders/failing"} {
				check(t, o.put(key, make([]byte, fileBytes)))
			}
			c := cluster.New(t, "--mount", "lake="+o.mount, "--slow-read", slowBy.String())
			c.Env = minio.Env()
			s := &site{Cluster: c.Start("n1", "n2")}
			p := open(t, "http://"+s.Router().HTTP)
			p.shows("#health", "no problem found")

			coldThenWarm(s, p)
			slowOrigin(s, o, p)
			failingOrigin(s, o, p)
			p.saveAll(name)
		})
	}
}

func coldThenWarm(s *site, p page) {
	s.read(p.t, "", "cold", orders)
	s.awaitHistory(p.t)
	s.read(p.t, "", "warm", orders)
	s.awaitHistory(p.t)
	for _, period := range []string{"3600", "21600"} {
		p.choose("#period", period)
		p.until(`["Hit rate: 0%", "Hit rate: 100%"].every(rate => document.querySelector("#traffic svg").textContent.includes(rate))`)
		p.shows("#traffic", "since this router's start")
	}
}

func slowOrigin(s *site, o store, p page) {
	const path = "lake/sales/orders/slow"
	p.enter("#path", path)
	p.shows("#location", "0% is cached", "no node", "As of")
	o.slow.Store(true)
	s.read(p.t, "", "slow", path)
	o.slow.Store(false)
	if o.fired.Swap(0) == 0 {
		p.t.Fatal("no request was slowed")
	}
	p.enter("#path", path)
	p.shows("#location", "100% is cached")
	p.enter("#query-id", "slow")
	p.shows("#query", "Errors: 0", "cold 2.0 MiB")
	p.until(`/ ([\d.]+ s|[6-9]\d\d ms) waiting for the origin/.test(document.querySelector("#query").innerText)`)
	p.refresh()
	p.shows("#slow-reads", path+" slow")
}

func failingOrigin(s *site, o store, p page) {
	const path = "lake/sales/orders/failing"
	o.failing.Store(true)
	statuses := make(chan int)
	for i := range 6 {
		go func() {
			status, _ := s.Do(http.MethodGet, "http://"+s.Nodes[i%2].HTTP+"/"+path, nil, "X-Query-Id", "failing")
			statuses <- status
		}()
	}
	for range 6 {
		if status := <-statuses; status < http.StatusInternalServerError || o.fired.Load() == 0 {
			p.t.Errorf("a read got status %d, and the fault fired %d times", status, o.fired.Load())
		}
	}
	p.enter("#path", path)
	p.enter("#query-id", "failing")
	p.shows("#problems .bad", "lake")
	p.shows("#health .bad", "problem")
	p.until(`/^✖ \d+ problem/.test(document.title)`)
	p.shows("#query", "Errors: 6")
	p.refresh()
	p.shows(`#queries [data-key="failing"] .bad`, "6")
	p.shows("#location .notice", "The origin ", "and no node holds the file.")
}
