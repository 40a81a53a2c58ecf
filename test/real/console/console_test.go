//go:build real

package console_test

import (
	"bufio"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/table"
)

const (
	secret   = "the-secret-of-this-console-test-cluster"
	accented = "the-second-sécret-of-this-cluster-is-not-ascii-€"
	salesKey = "sales:a-secret-for-the-sales-team"
	keys     = "keys: [{id: sales, secret: a-secret-for-the-sales-team, read: [lake/sales]}]"
	policy   = "rules: [{scope: lake/sales/orders, quota: 10MiB}, {scope: lake/logs/clicks, admit: false}]"

	orders, clicks, markup = "lake/sales/orders/f", "lake/logs/clicks/f", "lake/web/<script>/<img src=x>"
	rootFile               = "lake/f"
	markupQuery            = "<script>alert(1)</script>\u202e"
	fileBytes              = 2 << 20
)

// A site is a cluster with keys, and the bytes that it has served.
type site struct {
	*cluster.Cluster
	secretFile string
	served     int64
}

func newSite(t *testing.T) *site {
	dir := t.TempDir()
	for _, path := range []string{orders, clicks, markup, rootFile} {
		table.Put(t, filepath.Join(dir, path), make([]byte, fileBytes))
	}
	file := func(name, content string) string {
		table.Put(t, filepath.Join(dir, name), []byte(content))
		return filepath.Join(dir, name)
	}
	c := cluster.New(t, "--mount", "lake="+filepath.Join(dir, "lake"), "--policy", file("policy", policy), "--slow-read", "1us")
	secretFile := file("secret", secret+"\n"+accented)
	c.Flags, c.Token = []string{"--secret-file", secretFile, "--keys", file("keys", keys)}, secret
	table.Settle()
	return &site{Cluster: c.Start("node-a", "node-b", "node-c"), secretFile: secretFile}
}

func (s *site) read(t *testing.T, token, query, path string) {
	t.Helper()
	c, err := client.Dial(t.Context(), client.Config{Routers: []string{s.Router().GRPC}, Token: token})
	check(t, err)
	defer c.Close()
	data, err := fs.ReadFile(c.FS(t.Context(), client.Options{Query: &client.Query{ID: query}}), path)
	check(t, err)
	s.served += int64(len(data))
}

// awaitHistory waits until the router's history adds up to exactly what was served.
func (s *site) awaitHistory(t *testing.T) {
	t.Helper()
	cluster.Eventually(t, "the history has every byte, once", func() bool {
		var history api.HistoryResponse
		s.Router().Call("/v1/history", nil, &history)
		var sum int64
		for _, sample := range history.GetSamples() {
			sum += sample.GetTraffic().GetHitBytes() + sample.GetTraffic().GetOriginBytes()
		}
		return sum == s.served
	})
}

// holder returns the node that prefers the orders.
func (s *site) holder() *cluster.Member {
	var located api.LocateResponse
	s.Router().Call("/v1/locate?path="+orders, nil, &located)
	return s.Node(located.GetSections()[0].GetPreferred()[0])
}

// The steps share a cluster and a tab, and each starts where the last one ended.
func TestConsoleWithKeys(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.read(t, salesKey, "cold-orders", orders)
	cluster.Eventually(t, "the orders are on disk", func() bool { return s.Totals().GetPages() >= 2 })
	s.read(t, salesKey, "warm-orders", orders)
	s.read(t, secret, "clicks", clicks)
	s.read(t, secret, markupQuery, markup)
	p := open(t, "http://"+s.Router().HTTP)

	for _, step := range []struct {
		name string
		run  func(*site, page)
	}{
		{"it asks for a token", signIn},
		{"a key sees only its own", keysView},
		{"a bad token locks nothing", badTokens},
		{"the secret sees everything", secretsView},
		{"names stay text", namesStayText},
		{"choices are in the URL", choicesAreInTheURL},
		{"it finds files", findsFiles},
		{"it copies the advice", copiesTheAdvice},
		{"it shows the savings", showsSavings},
		{"tables agree with cachectl", tablesAgreeWithCachectl},
		{"it refreshes in place", refreshesInPlace},
		{"a node that is down is named", nodeDown},
		{"200 nodes", manyNodes},
		{"it says when the router is down", routerDown},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(s, p.in(t)) }) {
			break
		}
	}
}

func signIn(_ *site, p page) {
	p.shows("#sign-in", "needs a token")
	p.counts("section", 0)
	cluster.Eventually(p.t, "the browser reports the refusals", func() bool { return p.failedCalls.Load() > 0 })
	p.saveAll("sign-in")
	p.enter("#token", "wrong")
	p.shows("#sign-in", "doesn't accept")
	p.enter("#token", salesKey)
}

func keysView(s *site, p page) {
	p.shows("#limited", "need the cluster secret")
	p.shows("#health", "health unknown")
	p.shows("#tables", "lake/sales/orders 4.0 MiB 50% 2.0 MiB cold 50%")
	p.shows("#queries", "warm-orders", "cold-orders")
	p.shows("#clients", "sales 4.0 MiB")
	p.counts("#tables tbody tr, #clients tbody tr", 2)
	p.counts("#queries tbody tr", 2)
	p.counts("#nodes-section, #summary, #problems > *", 0)
	p.enter("#path", clicks)
	p.shows("#location .notice", "This token may not read that file")
	p.enter("#path", orders)
	p.shows("#location", s.holder().ID+": 100%")
	p.saveAll("key")
	p.click("#sign-out")
	p.shows("#sign-in", "needs a token")
}

func secretsView(s *site, p page) {
	s.awaitHistory(p.t)
	p.enter("#token", secret)
	p.shows("#summary", "no problem found nodes: 3 ok", "Hit rate 25% 2.0 MiB from the cache", "8.0 MiB in the last")
	p.shows("#query", "warm-orders") // which the link named before the sign-in
	p.shows("#nodes", "node-a ok", "node-b ok", "node-c ok")
	p.shows("#tables", "of 30 MiB "+s.holder().ID+" 20", "50% with", "filtered 100%")
	p.counts("#traffic svg", 2)
	p.enter("#query-id", "unknown")
	p.shows("#query", "No recent read")
	p.enter("#query-id", "clicks")
	p.shows("#query", "filtered 2.0 MiB The policy says not to keep them")
	p.click("#advice-box summary")
	p.shows("#advice", "Predicted hit rate", "default:")

	backgrounds := map[string]bool{}
	for _, scheme := range []string{"dark", "light"} {
		p.prefer(scheme)
		backgrounds[eval[string](p, "getComputedStyle(document.body).backgroundColor")] = true
		p.saveAll(scheme)
	}
	if len(backgrounds) != 2 {
		p.t.Errorf("light and dark have the backgrounds %v", backgrounds)
	}
}

func namesStayText(_ *site, p page) {
	const shown = `<script>alert(1)</script>\u202e`
	p.shows("#tables", "lake/web/<script>")
	p.shows("#queries", shown)
	p.click("#queries a")
	p.shows("#query", shown, "cold 2.0 MiB")
	p.shows("#slow-reads", markup, shown)
	p.click("#slow-reads a")
	p.shows("#location", markup, "First choice")
	if n := eval[int](p, `document.querySelectorAll("main script, main img").length`); n != 0 {
		p.t.Errorf("names became %d elements", n)
	}
	if !eval[bool](p, `!performance.getEntriesByType("resource").some(r => !r.name.startsWith(location.origin))`) {
		p.t.Error("the page loaded something from outside")
	}
}

func nodeDown(s *site, p page) {
	down := s.holder()
	check(p.t, down.Signal(syscall.SIGSTOP))
	p.until(`getSelection().selectAllChildren(document.querySelector("#locate-section h2")), scrollTo(0, 1e6), scrollY > 1000`)
	p.shows("#problems", down.ID+": ", "No answer from "+down.ID)
	p.until(`/^✖ \d+ problem/.test(document.title)`)
	p.until(`{ const box = health.getBoundingClientRect(); scrollY > 1000 && document.elementFromPoint(box.x + 20, box.y + 8).matches("#health .bad") }`)
	p.until(`getSelection().toString() === "Find a file"`)
	p.shows("#summary", "2 ok")
	p.shows("#nodes tbody tr:first-child:has(.bad)", down.ID)
	p.enter("#path", orders)
	p.shows("#location", "First choice", "No answer from "+down.ID)
	p.click("#checks-box summary")
	p.shows("#checks", "problem nodes", down.ID, "As of")
	p.saveAll("node-down")
	p.click(`nav a[href*="savings"]`)
	p.shows("#savings", "Unknown, and left out: "+down.ID)

	down.Kill()
	down.Restart()
	s.Settle()
	s.read(p.t, salesKey, "after-restart", orders)
	s.awaitHistory(p.t)
	p.counts("#health .bad, #problems .bad", 0)
}

// manyNodes puts a made-up overview in front of the real router.
func manyNodes(s *site, p page) {
	overview := &api.OverviewResponse{Missing: []string{"node-137"}, Totals: &api.Totals{UsedBytes: 57 << 40, CapacityBytes: 97 << 40}}
	for i := range int64(200) {
		overview.Nodes = append(overview.Nodes, &api.NodeOverview{
			Member: &api.Member{Id: fmt.Sprintf("node-%d", i), Host: fmt.Sprintf("worker-%d.example.com", i)}, Share: 1.0 / 200,
			Status: &api.StatusResponse{UsedBytes: (100 + i*37%400) << 30, CapacityBytes: 500 << 30, CacheBytes: 9 << 40, OriginBytes: 1 << 40},
		})
	}
	overview.Nodes[137].Health, overview.Nodes[137].Status = api.Health_HEALTH_LOST, nil
	overview.Nodes[150].Health = api.Health_HEALTH_DISK_FAULT
	overview.Verdict = &api.Verdict{Severity: api.Severity_SEVERITY_WARNING, Summary: "the router's own words", Findings: []*api.Finding{
		{Severity: api.Severity_SEVERITY_WARNING, Members: []string{"node-150"}, Text: "/nvme1 is out of service", Remedy: "Replace it."},
	}}
	body, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(overview)
	check(p.t, err)

	// The prefix shows that the page also works under a proxy's path.
	mux := http.NewServeMux()
	mux.Handle("/cache/", http.StripPrefix("/cache", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.Router().HTTP})))
	mux.HandleFunc("/cache/v1/overview", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) })
	proxy := httptest.NewServer(mux)
	defer proxy.Close()
	defer p.do(chromedp.Navigate("about:blank"))

	p.do(chromedp.Navigate(proxy.URL + "/cache/"))
	p.enter("#token", accented)
	p.shows("#summary", "1 lost, 1 disk fault, 198 ok")
	p.shows("#health .warn", "the router's own words") // whatever the nodes' states suggest
	p.shows("#problems", "No answer from node-137", "node-150: /nvme1 is out of service Replace it.")
	p.shows("#nodes tbody tr:nth-child(-n+2)", "node-137 lost", "node-150 disk fault")
	p.counts(".node-map a", 200)
	p.counts("#nodes tbody tr", 10)
	p.prefer("dark")
	p.saveAll("200-nodes")
	p.click("#nodes .more")
	p.counts("#nodes tbody tr", 200)
	p.enter("#nodes-filter", "WORKER-42.")
	p.shows("#nodes tbody", "node-42")
	p.counts("#nodes tbody tr", 1)
	p.click(`.node-map [data-key="node-1"]`)
	p.shows("#nodes tbody", "node-1 ok")
	p.counts("#nodes tbody tr", 1)
	p.fitsAPhone("200-nodes-390")
}

func routerDown(s *site, p page) {
	p.do(chromedp.Navigate("http://" + s.Router().HTTP + "?query=after-restart"))
	p.counts("#nodes .good", 3)
	p.shows("#query", "As of")
	check(p.t, s.Router().Signal(syscall.SIGSTOP))
	p.refresh()
	p.shows("#problems", "The router doesn't answer. Figures may be out of date.")
	p.shows("#health", "health unknown")
	p.until(`document.title.includes("health unknown")`)
	p.counts(".good", 0)
	p.shows("#query", "after-restart", "and out of date")
	p.saveAll("router-down")
}

func TestTheDemosConsole(t *testing.T) {
	t.Parallel()
	demo := cluster.New(t).Command("cachectl", "demo", "--stay")
	out, err := demo.StdoutPipe()
	check(t, err)
	check(t, demo.Start())
	t.Cleanup(func() {
		check(t, demo.Process.Signal(syscall.SIGINT))
		check(t, demo.Wait())
	})
	var address string
	for lines := bufio.NewScanner(out); address == "" && lines.Scan(); {
		_, address, _ = strings.Cut(lines.Text(), "console:")
	}

	p := open(t, strings.TrimSpace(address))
	p.shows("#nodes", "node-2 lost", "node-4 ok")
	p.shows("#tables", "lake/sales/orders", "lake/sales/returns")
	p.shows("#queries", "Last read")
	p.counts("#sign-in, #sign-out", 0)
	if *screenshots != "" {
		p.shows("#queries", "scan-4") // by now the charts have something to show
		p.do(chromedp.EmulateViewport(1280, 1185))
		p.save("console", chromedp.CaptureScreenshot())
	}
}
