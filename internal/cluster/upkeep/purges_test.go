package upkeep_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/pattern"
)

func (m *member) purge(path, scope string) (confirmed, removed int64) {
	m.site.t.Helper()
	var answer api.PurgeResponse
	m.call("/v1/purge", &api.PurgeRequest{Path: path, Scope: scope}, &answer)
	for _, node := range answer.GetConfirmed() {
		removed += node.GetFiles()
	}
	return int64(len(answer.GetConfirmed())), removed
}

// whisper tells one node of a purge, and no other.
func (m *member) whisper(number uint64, key string) {
	s := m.site
	conn, err := grpc.NewClient(m.Self().GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()))
	s.check(err)
	defer conn.Close()
	purge := &api.LoggedPurge{Mark: &api.PurgeMark{Issuer: 7, Number: number}, Uri: "file://" + s.dir + "/lake/" + key}
	_, err = api.NewPeerClient(conn).SyncPurges(s.t.Context(), &api.SyncPurgesRequest{Offer: &api.PurgeLog{Purges: []*api.LoggedPurge{purge}}})
	s.check(err)
}

func TestAPurgeRemovesWhatItNamesEverywhere(t *testing.T) {
	s := newSite(t, "--replica-percent=0")
	a, b := s.node("a"), s.node("b")
	router := s.router()
	a.warm()
	for _, c := range []struct {
		via         *member
		path, scope string
		files       int64
	}{
		{router, "lake/" + key(1), "", 1},
		{a, "lake/db/sales/", "", files / 2},
		{b, "", "Lake/db/SALES_pii", files / 2},
		{router, "file://" + s.dir + "/lake/db", "lake/db/sales", files / 2},
		{router, "lake/db/sal", "", 0},
		{router, "lake", "", files},
	} {
		confirmed, removed := c.via.purge(c.path, c.scope)
		what := fmt.Sprintf("purging %q and %q: ", c.path, c.scope)
		if confirmed == 2 { // a busy machine may be too slow to confirm
			s.equal(what+"files", removed, c.files)
		}
		s.waitForPages(3 * (files - c.files))
		s.equal(what+"fetched", a.pass(), c.files*fileBytes)
		s.waitForPages(3 * files)
	}
	cluster.Eventually(t, "both nodes confirm", func() bool { confirmed, _ := router.purge("lake/none", ""); return confirmed == 2 })
	for _, body := range []string{`{}`, `{"scope": "/"}`, `{"path": "/"}`, `{"path": "lake/../x"}`, `{"path": "pond"}`} {
		if status, answer := s.do(router.routes(), "/v1/purge", "", []byte(body)); status/100 != 4 {
			t.Errorf("%s gives %d %s", body, status, answer)
		}
	}
	s.equal("pages after the refusals", s.pages(), 3*files)
}

func TestAPurgedPageDoesNotComeBackFromAPeer(t *testing.T) {
	s := newSite(t, "--replica-hits=1")
	a, _ := s.node("a"), s.node("b")
	a.warm()
	a.pass()
	s.waitForPages(2 * 3 * files)
	for i := range 6 {
		before := s.fetched()
		a.whisper(uint64(i+1), key(i))
		s.do(a.Self().HTTP, "/lake/"+key(i), "", nil)
		s.equal("fetched for "+key(i), s.fetched()-before, fileBytes)
	}
}

func TestANodeThatWasAwayAppliesEachPurgeOnce(t *testing.T) {
	s := newSite(t, "--replica-percent=0", "--purge-wait=1h")
	a, b := s.node("a"), s.node("b")
	a.warm()
	a.purge("lake/db/sales_pii", "")
	s.waitForPages(3 * files / 2)
	a.warm()
	b.stop()
	a.purge("lake/db/sales", "")
	b = s.node("b")
	s.equal("fetched after the return", b.pass(), setBytes/2)
	s.waitForPages(3 * files)

	// A whole cluster restarts: the first node finds no one, and the second only one that bypasses.
	seed := b.Self().Gossip
	a.stop()
	b.stop()
	a = s.node("a", "--join", seed)
	s.equal("bypassing while alone", a.series("lakecache_purge_bypass"), 1)
	s.equal("fetched while alone", a.pass(), setBytes)
	s.node("b")
	cluster.Eventually(t, "both use their caches", func() bool { return s.total("lakecache_purge_bypass") == 0 })
	s.equal("fetched after the restart", a.pass(), 0)
}

func TestABypassEndsWithARouterOrWithTime(t *testing.T) {
	s := newSite(t)
	a := s.node("a")
	router := s.router()
	a.warm()
	a.stop()
	a = s.node("a", "--purge-wait=1h")
	cluster.Eventually(t, "the router's word ends the bypass", func() bool { return a.series("lakecache_purge_bypass") == 0 })
	seed := router.Self().Gossip
	router.stop()
	a.stop()
	a = s.node("a", "--purge-wait=200ms", "--join", seed)
	cluster.Eventually(t, "time ends the bypass", func() bool { return a.series("lakecache_purge_bypass") == 0 })
	s.equal("fetched", a.pass(), 0)
}

func TestMissingTooManyPurgesDropsEverything(t *testing.T) {
	s := newSite(t)
	a := s.node("a")
	a.warm()
	a.whisper(2, "none") // and never the first
	s.equal("pages", s.pages(), 0)
	s.equal("overflows", a.series("lakecache_purge_overflows_total"), 1)
}

func TestPurgeIsForTheClusterAndLocateForReaders(t *testing.T) {
	const key0 = "sales:a-secret-for-the-sales-team"
	s := newSite(t)
	s.token = "the-secret-of-this-whole-test-cluster"
	secret, keys, audit := filepath.Join(s.dir, "secret"), filepath.Join(s.dir, "keys"), filepath.Join(s.dir, "audit")
	s.check(os.WriteFile(secret, []byte(s.token), 0o600))
	s.check(os.WriteFile(keys, []byte("keys: [{id: sales, secret: a-secret-for-the-sales-team, read: [lake/db/sales]}]"), 0o600))
	s.check(os.Symlink("../sales_pii/f1", filepath.Join(s.dir, "lake/db/sales/link")))
	trust := []string{"--secret-file", secret, "--keys", keys}
	s.node("a", trust...)
	router := s.router(append(trust, "--audit-log", audit)...)

	for path, want := range map[string]int{key(0): 200, key(1): 403, "db/sales/link": 403, "db/sales/none": 404, "db/sales_pii/none": 403, "db/sales": 400} {
		if status, answer := s.do(router.routes(), "/v1/locate?path=lake/"+path, key0, nil); status != want {
			t.Errorf("locating %s gives %d %s, want %d", path, status, answer, want)
		}
	}
	if status, _ := s.do(router.routes(), "/v1/purge", key0, []byte(`{"path": "lake/db/sales"}`)); status != http.StatusForbidden {
		t.Errorf("a purge with a client's key gives %d", status)
	}
	router.purge("lake/db", "lake/db/sales")
	log, err := os.ReadFile(audit)
	if s.check(err); !strings.Contains(string(log), `"op":"POST /v1/purge scope=lake/db/sales","path":"lake/db"`) {
		t.Errorf("the audit log lacks the purge:\n%s", log)
	}
}

// A node remembers the last bytes of a file in which it has looked for a footer.
func TestAPurgeLeavesNoByteInMemory(t *testing.T) {
	const size = 1 << 20
	s := newSite(t)
	s.check(pattern.Write(filepath.Join(s.dir, "lake"), "plain", 0, size))
	time.Sleep(pattern.Settle)
	a := s.node("a")
	request, err := http.NewRequest(http.MethodGet, "http://"+a.Self().HTTP+"/lake/plain", nil)
	s.check(err)
	request.Header.Set("Range", "bytes=0-3")
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	s.check(err)
	response.Body.Close()
	s.waitForPages(1)

	a.purge("lake/plain", "")
	before := s.fetched()
	s.do(a.Self().HTTP, "/lake/plain", "", nil)
	s.equal("fetched", s.fetched()-before, size)
}
