package daemon

import (
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/lakecache/lakecache/test/cluster"
)

func TestAStartThatFailsSaysWhyAndHarmsNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	first := s.node("locked")
	foreign := s.write("foreign/notes.txt", "mine")
	for want, args := range map[string][]string{
		"--http: listen tcp":                  {"--http", first.Self().HTTP},
		"--admin: listen tcp":                 {"--admin", first.Self().Admin},
		first.Self().Gossip:                   {"--gossip", first.Self().Gossip},
		"another":                             {"--dir", filepath.Join(s.dir, "locked")},
		filepath.Dir(foreign):                 {"--dir", filepath.Dir(foreign)},
		"set both --secret-file and --keys":   {"--grpc", "0.0.0.0:0", "--keys", s.write("keys.yaml", keys)},
		"--http :0 can be reached":            {"--http", ":0", "--secret-file", s.write("secret", secret)},
		"--webhdfs 0.0.0.0:0 can be reached":  {"--webhdfs", "0.0.0.0:0"},
		`--http: "7070" is not an address`:    {"--http", "7070"},
		"power of two":                        {"--page-size", "3MiB"},
		"less than one page":                  {"--capacity", "500"},
		"mount lake is given twice":           {"--mount", "lake=/"},
		"mount gone":                          {"--mount", "gone=" + filepath.Join(s.dir, "none")},
		"node.yaml:1: weight: 010 starts":     {"--config", s.write("node.yaml", "weight: 010")},
		"replica-rate: 50Mb is read as bytes": {"--config", s.write("rate.yaml", "min-free: 1Kb\nreplica-rate: 50Mb")},
		"policy.yaml:2":                       {"--policy", s.write("policy.yaml", "default: admit\nrulez: []")},
		"--webhdfs-mount":                     {"--webhdfs", "127.0.0.1:0"},
		"give them all the same --secret-fil": {"--keys", s.write("keys.yaml", keys), "--join", first.Self().Gossip},
		"--stall-timeout must be above zero":  {"--stall-timeout", "0s"},
		"with no scheme or port":              {"--s3-domain", "s3.example.com:7070"},
		"is not a pattern":                    {"--immutable-for", "1h", "--immutable", "[a"},
		"immutable needs immutable_for":       {"--immutable", "*.orc"},
		"can't be negative":                   {"--list-for=-1s"},
		"set --tls-cert":                      {"--tls-client-auth"},
	} {
		_, err := NewNode(t.Context(), s.nodeArgs("second", args...), io.Discard, io.Discard)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %s", args, err, want)
		}
	}
	if names, err := os.ReadDir(filepath.Dir(foreign)); err != nil || len(names) != 1 {
		t.Errorf("the foreign folder now holds %v: %v", names, err)
	}
	s.expect(200, "sales", first.Self().HTTP, "GET /lake/db/sales/f", "")
	s.node("second") // no failed start kept its lock
}

func TestRoutes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a := s.node("a")
	router := s.router(a).routes()
	s.expect(200, "sales", a.Self().HTTP, "GET /lake/db/sales/f", "", "X-Query-Id", "q/1 <b>")

	s.expect(200, `"scopes":[`, a.routes(), "GET /v1/status", "")
	s.expect(200, `"cacheBytes":"0","peerBytes":"0","originBytes":"5"`, router, "GET /v1/queries/q/1%20%3Cb%3E", "")
	s.expect(404, "no recent read", router, "GET /v1/queries/other", "")
	s.expect(200, `"name":"lake/db/sales"`, router, "GET /v1/top/tables?window=60s", "")
	s.expect(200, `"name":"127.0.0.1"`, router, "GET /v1/top/clients", "")
	s.expect(200, "default", router, "GET /v1/advice", "")
	s.expect(400, "at most 15m", router, "GET /v1/top/tables?window=3600s", "")
	s.expect(400, "windw", router, "GET /v1/top/tables?windw=60s", "")

	s.expect(200, `"assigned":"a","cacheHere":true`, router, "POST /v1/place", `{"splits":[{"path":"file://`+s.dir+`/lake/db/f","offset":"5"}]}`)
	s.expect(200, `"cacheHere":false`, router, "POST /v1/place", `{"splits":[{"path":"lake/f"}],"load":{"a":1},"maxPerNode":1}`)
	s.expect(404, "unknown mount", router, "POST /v1/place", `{"splits":[{"path":"pond/f"}]}`)
	s.expect(400, "invalid request", router, "POST /v1/place", `{"splits":`)
	s.expect(403, "", router, "POST /v1/place", `{}`, "Sec-Fetch-Site", "cross-site")
	s.expect(431, "", router, "GET /healthz", "", "X-Long", strings.Repeat("x", 33<<10))

	conn, err := net.Dial("tcp", router)
	s.check(err)
	defer conn.Close()
	_, err = io.WriteString(conn, "POST /v1/place HTTP/1.1\r\nHost: x\r\nContent-Length: 40000000\r\n\r\n")
	s.check(err)
	if answer, _ := io.ReadAll(conn); !strings.Contains(string(answer), " 413 ") || !strings.Contains(string(answer), "32 MiB") {
		t.Errorf("a body over the limit gets %s", answer)
	}

	for _, address := range []string{a.routes(), router} {
		_, metrics := s.call(address, "GET /metrics", "")
		if problems, err := promlint.New(strings.NewReader(metrics)).Lint(); err != nil || len(problems) > 0 || !strings.Contains(metrics, "lakecache_ring_nodes 1") {
			t.Errorf("metrics have problems %v: %v", problems, err)
		}
	}
}

func TestNodesThatDifferSaySo(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a := s.node("a")
	b := s.node("b", "--join", a.Self().Gossip, "--page-size", "4KiB")
	cluster.Eventually(t, "a reports b", func() bool {
		_, status := s.call(a.routes(), "GET /v1/status", "")
		return strings.Contains(status, `"differingMembers":["b"]`)
	})
	for _, n := range []*running{a, b} {
		s.expect(200, "private", n.Self().HTTP, "GET /lake/db/sales_pii/f", "")
	}
}

func TestANodeCanBeCalledAsSoonAsItIsSeen(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a := s.node("a")
	b, err := NewNode(t.Context(), s.nodeArgs("b", "--join", a.Self().Gossip), io.Discard, io.Discard)
	s.check(err)
	// Only its gossip runs, as if the other tasks were short of CPU.
	var gossip sync.WaitGroup
	gossip.Go(func() { _ = b.gossip.Run(t.Context()) })
	t.Cleanup(func() {
		gossip.Wait()
		s.check(b.close())
	})
	cluster.Eventually(t, "b sees a", func() bool { return len(b.fleet.Snapshot().Nodes) == 2 })
	_, err = b.fleet.Conn("a")
	s.check(err)
}

func TestThePolicyReloadsThroughASymlinkSwap(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// This is how a kubelet updates a ConfigMap's volume.
	publish := func(version, policy string) {
		s.write("config/"+version+"/policy.yaml", policy)
		s.check(os.Symlink(version, filepath.Join(s.dir, "config/..new")))
		s.check(os.Rename(filepath.Join(s.dir, "config/..new"), filepath.Join(s.dir, "config/..data")))
	}
	publish("1", "rules: [{scope: lake/db/sales, quota: 1MB}]")
	name := filepath.Join(s.dir, "config/policy.yaml")
	s.check(os.Symlink("..data/policy.yaml", name))
	a := s.node("a", "--policy", name)
	quotaIs := func(bytes string) {
		cluster.Eventually(t, "the quota is "+bytes, func() bool {
			s.expect(200, "sales", a.Self().HTTP, "GET /lake/db/sales/f", "")
			_, status := s.call(a.routes(), "GET /v1/status", "")
			return strings.Contains(status, `"quotaBytes":"`+bytes+`"`)
		})
	}
	quotaIs("1000000")
	publish("2", "rules: [{scope: lake/db/sales, quota: 2MB}]")
	quotaIs("2000000")

	publish("3", "rules:\n  - scope: lake/db/sales\n    qouta: 3MB")
	cluster.Eventually(t, "the bad line is logged", func() bool { return a.logged("policy.yaml:3") })
	quotaIs("2000000")
	s.expect(200, `lakecache_file_in_force{flag="policy"} 0`, a.routes(), "GET /metrics", "")
}

func TestAStopLetsReadsFinish(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const size = 24 << 20 // more than the sockets hold
	s.write("lake/big", strings.Repeat("x", size))
	a := s.node("a")
	b := s.node("b", "--join", a.Self().Gossip, "--fill", "local", "--drain-delay", "2s")
	cluster.Eventually(t, "a sees b", func() bool { return len(a.snapshot().Nodes) == 2 })
	response, err := http.Get("http://" + b.Self().HTTP + "/lake/big")
	s.check(err)
	defer response.Body.Close()

	var stopping sync.WaitGroup
	stopping.Go(b.stop)
	cluster.Eventually(t, "b is unready and off a's ring", func() bool { return !b.Ready() && len(a.snapshot().Nodes) == 1 })
	cluster.Eventually(t, "b has closed its port", func() bool {
		status, _ := s.call(b.routes(), "GET /readyz", "")
		if status == http.StatusOK {
			t.Error("b says that it is ready")
		}
		return status == 0
	})
	if n, err := io.Copy(io.Discard, response.Body); n != size || err != nil {
		t.Errorf("the read got %d bytes: %v", n, err)
	}
	stopping.Wait()
	if lost := a.snapshot().Lost; len(lost) > 0 {
		t.Errorf("a took the stop for a crash: %v", lost)
	}
}

func TestConnectionsAreCapped(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a := s.node("a", "--max-connections", "1")
	for _, address := range []string{a.Self().HTTP, a.routes()} {
		idle, err := net.Dial("tcp", address)
		s.check(err)
		defer idle.Close()
	}
	s.expect(503, "limit of 1 connections", a.Self().HTTP, "GET /lake/db/sales/f", "")
	s.expect(200, "ok", a.routes(), "GET /healthz", "") // the idle one gives way

	busy, err := net.Dial("tcp", a.Self().GRPC)
	s.check(err)
	defer busy.Close()
	over, err := net.Dial("tcp", a.Self().GRPC)
	s.check(err)
	defer over.Close()
	if n, err := over.Read(make([]byte, 1)); n > 0 || err == nil {
		t.Error("a gRPC connection past the limit is served")
	}
}
