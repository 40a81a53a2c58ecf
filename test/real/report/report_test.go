//go:build real

// Package report_test holds cachectl report against a counting proxy in front of MinIO.
package report_test

import (
	"bytes"
	"encoding/csv"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/minio"
)

const (
	secret    = "the-secret-of-this-report-test-cluster"
	keySecret = "the-secret-of-both-client-keys"
	keys      = `keys: [{id: bi, secret: ` + keySecret + `, read: [lake]}, {id: "@etl", secret: ` + keySecret + `, read: [lake]}]`
	policy    = "rules: [{scope: lake/logs/clicks, admit: false}]"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A proxy counts the requests to MinIO, and the objects' bytes that it passes on, by table and under "" in all.
type proxy struct {
	*httptest.Server
	mu              sync.Mutex
	bytes, requests map[string]int64
}

func newProxy(t *testing.T, server *minio.Server) *proxy {
	p := &proxy{bytes: map[string]int64{}, requests: map[string]int64{}}
	p.Server = httptest.NewServer(&httputil.ReverseProxy{
		ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", strings.TrimPrefix(server.Endpoint, "http://")
			p.count(p.requests, r.In, 1)
		},
		ModifyResponse: func(r *http.Response) error {
			if r.Header.Get("ETag") != "" {
				r.Body = countedBody{r.Body, func(n int) { p.count(p.bytes, r.Request, n) }}
			}
			return nil
		},
	})
	t.Cleanup(p.Close)
	return p
}

func (p *proxy) count(counts map[string]int64, r *http.Request, n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	counts[""] += int64(n)
	counts[string(lake.Scope(strings.Trim(r.URL.Path, "/")+"/"+r.URL.Query().Get("prefix")).Table())] += int64(n)
}

func (p *proxy) saw(table string) (bytes, requests int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bytes[table], p.requests[table]
}

type countedBody struct {
	io.ReadCloser
	count func(int)
}

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.count(n)
	return n, err
}

func python(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.Command(cluster.Tool(t, "clients", "bin/python"), append([]string{"testdata/queries.py"}, args...)...)
	cmd.Env, cmd.Stderr = append(minio.Env(), "HOME="+t.TempDir()), os.Stderr
	out, err := cmd.Output()
	must(t, err)
	return string(out)
}

// A site is a cluster in front of MinIO.
type site struct {
	*cluster.Cluster
	secretFile string
}

func newSite(t *testing.T, mount string) site {
	file := func(content string) string {
		name := filepath.Join(t.TempDir(), "file")
		must(t, os.WriteFile(name, []byte(content), 0o600))
		return name
	}
	s := site{cluster.New(t, "--mount", "lake="+mount, "--policy", file(policy), "--revalidate-after", "1h"), file(secret)}
	s.Flags, s.Token, s.Env = []string{"--secret-file", s.secretFile, "--keys", file(keys)}, secret, minio.Env()
	s.Start("a", "b", "c")
	return s
}

func (s site) cachectl(t *testing.T, status int, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := s.Command("cachectl", append([]string{"--router", s.Router().GRPC, "--secret-file", s.secretFile}, args...)...)
	cmd.Stderr = &stderr
	out, _ := cmd.Output()
	if got := cmd.ProcessState.ExitCode(); got != status {
		t.Fatalf("cachectl %q exits with %d, want %d: %s%s", args, got, status, out, &stderr)
	}
	return string(out) + stderr.String()
}

// report waits for a report that lacks just those nodes. On a busy machine a live one may be late.
func (s site) report(t *testing.T, unknown ...string) *api.SavingsResponse {
	t.Helper()
	r := new(api.SavingsResponse)
	cluster.Eventually(t, "the report lacks only "+strings.Join(unknown, ", "), func() bool {
		_, body := s.Router().Route("/v1/report?priceGib=0.09", nil)
		return protojson.Unmarshal(body, r) == nil && slices.EqualFunc(r.GetUnknown(), unknown, func(n *api.UnknownNode, want string) bool {
			return strings.HasPrefix(n.GetId()+" "+n.GetReason(), want)
		})
	})
	return r
}

func rowOf(rows []*api.SavingsRow, name string) *api.SavingsRow {
	for _, row := range rows {
		if row.GetName() == name {
			return row
		}
	}
	return nil
}

func TestSavingsAreWhatAProxySaw(t *testing.T) {
	server, files := minio.Start(t), t.TempDir()
	bucket := server.MakeBucket(t, "lake")
	python(t, "make", files)
	must(t, fs.WalkDir(os.DirFS(files), ".", func(key string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(files, key))
		must(t, err)
		return bucket.Put(key, content)
	}))
	without, with := newProxy(t, server), newProxy(t, server)
	s := newSite(t, bucket.URI(with.URL))

	for _, node := range s.Nodes {
		for client, key := range map[string]string{"duckdb": "bi", "pyarrow": "@etl"} {
			want := python(t, client, without.Listener.Addr().String(), minio.AccessKey, minio.SecretKey)
			if got := python(t, client, node.HTTP, key, keySecret); got != want {
				t.Fatalf("%s through %s: %s, want %s", client, node.ID, got, want)
			}
		}
	}
	s.cachectl(t, 0, "warm", "lake/hr/unread")
	r := s.report(t)
	t.Log(s.cachectl(t, 0, "report", "--since", "7d", "--price-gib", "0.09"))

	for _, table := range []string{"", "lake/sales/orders", "lake/sales/items", "lake/web/dump", "lake/logs/clicks", "lake/hr/unread"} {
		row := rowOf(append(r.GetTables(), r.GetTotal()), table)
		directBytes, directRequests := without.saw(table)
		cachedBytes, cachedRequests := with.saw(table)
		t.Logf("%-18q saved %d bytes and %d requests by the report, and %d and %d by the proxy",
			table, row.GetSavedBytes(), row.GetSavedRequests(), directBytes-cachedBytes, directRequests-cachedRequests)
		if !near(row.GetSavedBytes(), directBytes-cachedBytes, r.GetTotal().GetSavedBytes()) ||
			!near(row.GetSavedRequests(), directRequests-cachedRequests, r.GetTotal().GetSavedRequests()) {
			t.Errorf("table %q: the report is over 2%% of the savings from the proxy: %v", table, row)
		}
	}
	checkKeys(t, r)
	if least := r.GetLeastEarning(); len(least) < 4 || least[0].GetName() != "lake/hr/unread" && least[1].GetName() != "lake/hr/unread" {
		t.Errorf("a table that was warmed and never read is not among the two that earn the least: %v", least)
	}
	if sizes := r.GetSizes(); len(sizes) != 4 || sizes[3].GetCapacityBytes() != 4*3*10<<30 {
		t.Errorf("the sizes are %v", sizes)
	}

	t.Run("it prints CSV and JSON", func(t *testing.T) { checkFormats(t, s, r) })
	t.Run("it outlasts restarts, and names what it lacks", func(t *testing.T) { checkRestarts(t, s, r) })
}

func near(got, want, whole int64) bool { return 50*max(got-want, want-got) <= whole }

func checkKeys(t *testing.T, r *api.SavingsResponse) {
	var savedBytes, savedRequests int64
	for _, row := range r.GetKeys() {
		savedBytes, savedRequests = savedBytes+row.GetSavedBytes(), savedRequests+row.GetSavedRequests()
	}
	if savedBytes != r.GetTotal().GetSavedBytes() || savedRequests != r.GetTotal().GetSavedRequests() {
		t.Errorf("the keys don't add up to %v: %v", r.GetTotal(), r.GetKeys())
	}
	warmedBytes := rowOf(r.GetTables(), "lake/hr/unread").GetFetchedBytes()
	if rowOf(r.GetKeys(), "bi").GetSavedBytes() <= 0 || rowOf(r.GetKeys(), "@etl").GetSavedBytes() <= 0 || rowOf(r.GetKeys(), "(cache)").GetFetchedBytes() < warmedBytes {
		t.Errorf("with %d bytes warmed, the keys are %v", warmedBytes, r.GetKeys())
	}
}

func checkFormats(t *testing.T, s site, want *api.SavingsResponse) {
	var got api.SavingsResponse
	must(t, protojson.Unmarshal([]byte(s.cachectl(t, 0, "report", "--json", "--price-gib", "0.09")), &got))
	total := proto.CloneOf(want.GetTotal())
	total.HeldBytes = max(total.GetHeldBytes(), got.GetTotal().GetHeldBytes()) // replicas may still be arriving
	if !proto.Equal(got.GetTotal(), total) {
		t.Errorf("the JSON's total is %v, want %v", got.GetTotal(), total)
	}
	records, err := csv.NewReader(strings.NewReader(s.cachectl(t, 0, "report", "--csv"))).ReadAll()
	must(t, err)
	if !slices.ContainsFunc(records, func(r []string) bool { return r[0] == "key" && r[1] == "'@etl" }) {
		t.Errorf("the CSV has no key '@etl: %q", records)
	}
	if out := s.cachectl(t, 2, "report", "--since", "36d"); !strings.Contains(out, "35 days") {
		t.Errorf("a period that is too long gives %q", out)
	}
}

func checkRestarts(t *testing.T, s site, before *api.SavingsResponse) {
	must(t, s.Node("b").Stop())
	s.Router().Kill()
	s.Router().Restart()
	s.report(t, "b ")
	s.Node("b").Restart()
	s.Settle()
	s.Node("a").Kill()
	s.report(t, "a didn't answer")
	if out := s.cachectl(t, 3, "report"); !strings.Contains(out, "Unknown, and left out: a didn't answer") {
		t.Errorf("with a node dead, the report is: %s", out)
	}
	s.Node("a").Restart()
	s.Settle()
	got, want := s.report(t).GetTotal(), before.GetTotal()
	if got.GetSavedBytes() != want.GetSavedBytes() || got.GetRequests() != want.GetRequests() {
		t.Errorf("after the restarts the total is %v, want %v", got, want)
	}
	s.AddReleasedNode("old")
	s.report(t, "old runs an earlier release")
}
