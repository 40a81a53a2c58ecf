//go:build real

package freshness

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/minio"
)

const (
	unique = "db/t/data/00000-1-" + uuid + "-00001.parquet"
	// expiry outlasts the default trust in a check.
	expiry = 1100 * time.Millisecond
)

func TestFreshness(t *testing.T) {
	server := minio.Start(t)
	for name, test := range map[string]func(*testing.T, *minio.Server){
		"warm": warmQuery, "stale": staleAnswers, "listings": listings, "never": never,
		"abandoned": abandonedCalls, "sick-owner": sickOwner, "waits": waits, "checksums": checksums,
	} {
		t.Run(name, func(t *testing.T) { test(t, server) })
	}
}

func warmQuery(t *testing.T, server *minio.Server) {
	s := newSite(t, server, "immutable_for=1h&immutable=*.orc", "a", "b", "c")
	keys := []string{unique, "db/t/0.orc", "db/t/1.orc", "db/t/2.orc"}
	read := func(nodes ...*cluster.Member) func() {
		return func() {
			for _, m := range nodes {
				for _, key := range keys {
					s.expect("HEAD", send(t.Context(), m, http.MethodHead, key), "")
					s.expect(key, s.get(m, key, "Range", "bytes=0-9223372036854775806"), key)
					s.expect(key, s.get(m, key, "Range", "bytes=0-8388607"), key)
				}
			}
		}
	}
	for _, key := range keys {
		s.put(key, key)
	}
	s.expect("a cold query", s.cost(read(s.Nodes[0])), "[GET:4 HEAD:4]")
	time.Sleep(expiry)
	s.expect("a warm query on every node", s.cost(read(s.Nodes...)), "[]")

	for _, m := range s.Nodes {
		if err := m.Stop(); err != nil {
			t.Fatal(err)
		}
	}
	for _, m := range s.Nodes {
		m.Restart()
	}
	s.Settle()
	s.expect("after a restart", s.cost(read(s.Nodes...)), "[]")

	s.put(unique, "rewritten")
	_, other := s.owner(unique)
	s.expect("trusted", s.get(other, unique), unique)
	s.list(other, "db/t/data/")
	s.expect("after a listing that disagrees", s.get(other, unique), "rewritten")
}

func staleAnswers(t *testing.T, server *minio.Server) {
	s := newSite(t, server, "stale_if_error=1h", "a", "b")
	const pointer = "t/metadata/version-hint.text"
	for _, key := range []string{"f", "denied", pointer} {
		s.put(key, key)
		owner, _ := s.owner(key)
		s.expect(key, s.get(owner, key), key)
	}
	s.put("empty", "")
	holder, _ := s.owner("empty")
	s.expect("an empty file", s.get(holder, "empty"), "")
	time.Sleep(expiry)
	s.inject("", refuse(http.StatusForbidden))
	_, other := s.owner("denied")
	s.expect("denied", s.get(other, "denied"), "403")

	s.inject("", s.hang(""))
	// A GET would be waited out, as if the file had bytes to fetch.
	s.expect("its check", s.cost(func() { s.expect("an empty file", s.get(holder, "empty"), "stale ") }), "[HEAD:1]")
	owner, other := s.owner("f")
	s.expect("on a node that has never seen it", s.get(other, "f"), "stale f")
	s.inject("", refuse(http.StatusServiceUnavailable))
	owner.Kill()
	owner.Restart()
	s.expect("after kill -9", s.get(owner, "f"), "stale f")
	if got := owner.Series("lakecache_stale_answers_total"); got != 1 {
		t.Errorf("%d stale answers were counted", got)
	}
	var both sync.WaitGroup
	for _, key := range []string{"denied", pointer} {
		both.Go(func() {
			if got := s.get(owner, key); got != "503" {
				t.Errorf("%s: got %q", key, got)
			}
		})
	}
	both.Wait()

	s.inject("", nil)
	s.put("f", "new")
	cluster.Eventually(t, "the answer is fresh", func() bool { return s.get(owner, "f") == "new" })
}

// The AWS SDKs ask for checksums by default, and an answer with a range doesn't have them.
func checksums(t *testing.T, server *minio.Server) {
	s := newSite(t, server, "immutable_for=1h", "a")
	s.put(unique, "data")
	s.expect("a range", s.get(s.Nodes[0], unique, "Range", "bytes=0-1"), "da")
	s.inject("", s.hang(""))
	// A HEAD that is waited out is sent again.
	s.expect("the requests", s.cost(func() {
		s.expect("with the origin hanging", s.get(s.Nodes[0], unique, "X-Amz-Checksum-Mode", "ENABLED"), "data")
	}), "[HEAD:1]")
}

func listings(t *testing.T, server *minio.Server) {
	s := newSite(t, server, "list_for=1h&writable", "a", "b")
	a, b := s.Nodes[0], s.Nodes[1]
	s.put("db/t/000000_0", "data")
	s.put("db/d/_delta_log/00000000000000000000.json", "log")
	cluster.Eventually(t, "a listing is kept", func() bool { return s.cost(func() { s.list(a, "db/t/") }) == "[]" })
	for _, prefix := range []string{"db/d/", "db/d/_delta_log/", "db/none/"} {
		s.expect(prefix, s.cost(func() { s.list(a, prefix); s.list(a, prefix) }), "[LIST:2]")
	}
	s.expect("PUT", send(t.Context(), b, http.MethodPut, "db/t/d=1/000000_0"), "")
	s.expect("after a write through another node", s.list(a, "db/t/"), "2 keys")
}

func never(t *testing.T, server *minio.Server) {
	s := newSite(t, server, "revalidate_after=never", "a")
	for _, key := range []string{
		"p/snapshot/LATEST", "p/snapshot/snapshot-1", "d/_delta_log/_trino_meta/extended_stats.json",
		"d/_delta_log/00000000000000000000.json", "i/metadata/v1.metadata.json",
	} {
		for _, text := range []string{"old", "new"} {
			s.put(key, text)
			s.expect(key, s.get(s.Nodes[0], key), text)
		}
	}
}

func abandonedCalls(t *testing.T, server *minio.Server) {
	s := newSite(t, server, "revalidate_after=0", "a")
	a := s.Nodes[0]
	s.put("well/f", "f")
	s.expect("cold", s.get(a, "well/f"), "f")
	s.inject("", s.hang("sick/"))
	for method, target := range map[string]string{http.MethodHead: "sick/%d", http.MethodGet: "?list-type=2&prefix=sick/%d/"} {
		ctx, leave := context.WithCancel(t.Context())
		var clients sync.WaitGroup
		for i := range 100 {
			clients.Go(func() { send(ctx, a, method, fmt.Sprintf(target, i)) })
		}
		cluster.Eventually(t, "every slot is stuck", func() bool { return s.hanging.Load() == 32 })
		// Had these waited for a slot, a stuck request would have timed out and been sent again.
		s.expect("beside the sick prefix", s.cost(func() { s.expect("a hit", s.get(a, "well/f"), "f") }), "[HEAD:1]")
		s.expect("beside the sick prefix", s.cost(func() { s.expect("a listing", s.list(a, "well/"), "1 keys") }), "[LIST:1]")
		leave()
		clients.Wait()
		cluster.Eventually(t, "the calls are cancelled", func() bool { return s.hanging.Load() == 0 })
	}
}

func sickOwner(t *testing.T, server *minio.Server) {
	s := newSite(t, server, "", "a")
	sick := s.AddNode("b", s.newLink("sick")...)
	s.Settle()
	s.inject("sick", s.hang(""))
	for i, read := 0, 0; read < 5; i++ {
		key := fmt.Sprint("db/t/", i)
		if owner, other := s.owner(key); owner == sick {
			s.put(key, key)
			s.expect("a cold read", s.get(other, key), key)
			read++
		}
	}
	if tests := strings.Count(s.Node("a").Log(), "going round a node"); tests == 0 || tests >= 5 {
		t.Errorf("the link was found sick %d times in 5 reads", tests)
	}
}

func waits(t *testing.T, server *minio.Server) {
	const delay = 200 * time.Millisecond
	s := newSite(t, server, "revalidate_after=0", "a", "b")
	s.put("db/t/f", "data")
	_, other := s.owner("db/t/f")
	s.inject("", func(http.ResponseWriter, *http.Request) bool { time.Sleep(delay); return false })

	s.get(other, "db/t/f", "X-Query-Id", "cold")
	if cold := s.query("cold"); cold.GetOriginTime().AsDuration() < delay || cold.GetOriginRequests()["get"] != 1 ||
		cold.GetOriginTime().AsDuration()+cold.GetPeerTime().AsDuration() > cold.GetElapsed().AsDuration() {
		t.Errorf("a cold read through the owner: %v", cold)
	}
	sent := s.cost(func() {
		for range 5 {
			s.get(other, "db/t/f", "X-Query-Id", "warm")
		}
	})
	warm := s.query("warm")
	s.expect("the requests", fmt.Sprint(sent, warm.GetClientRequests(), warm.GetOriginRequests()), "[HEAD:5]map[get:5] map[head:5]")
	if check := warm.GetCheckTime().AsDuration(); check < 5*delay || warm.GetOriginTime().AsDuration() < check || warm.GetElapsed().AsDuration() < check {
		t.Errorf("five warm reads: %v", warm)
	}
	out, err := s.Command("cachectl", "--router", s.Router().GRPC, "query", "warm").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "version checks") || !strings.Contains(string(out), "5 GET from the client; 5 HEAD to the origin") {
		t.Errorf("cachectl query: %v: %s", err, out)
	}
}
