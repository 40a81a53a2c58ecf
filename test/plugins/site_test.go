//go:build real || engines

package plugins

import (
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/ctl/engineconfig"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/engines/trino"
	"github.com/lakecache/lakecache/test/minio"
)

const (
	keyID, keySecret = "engine", "an-engine's: secret"
	clusterSecret    = "0123456789abcdef0123456789abcdef"
	routerAddress    = "127.0.0.1:7080"
)

// As on Kubernetes, no address or name of a machine's node is its worker's.
func nodeHost(machine int) string   { return fmt.Sprint("127.0.1.", machine+1) }
func workerHost(machine int) string { return fmt.Sprint("127.0.2.", machine+1) }

// A site is MinIO and a cluster with client keys and default settings. A wildcard mounts the bucket "lake".
type site struct {
	*cluster.Cluster
	bucket minio.Folder
	// origin is the way to MinIO for nodes and engines alike, and dataRequests counts their reads of data files.
	origin          string
	dataRequests    atomic.Int64
	lastDataRequest atomic.Value // a string
}

var dataFile = regexp.MustCompile(`\.(parquet|orc)$`)

func newSite(t *testing.T) *site {
	store := minio.Start(t)
	s := &site{bucket: store.MakeBucket(t, "lake")}
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", strings.TrimPrefix(store.Endpoint, "http://")
			if dataFile.MatchString(r.In.URL.Path) {
				s.dataRequests.Add(1)
				s.lastDataRequest.Store(r.In.Method + " " + r.In.URL.Path + " " + r.In.Header.Get("Range"))
			}
		},
		ErrorLog: log.New(io.Discard, "", 0), // nodes are killed mid-answer
	})
	t.Cleanup(proxy.Close)
	s.origin = proxy.Listener.Addr().String()

	s.Cluster = cluster.New(t, "--capacity", "8GiB", "--mount", "*=s3://*?endpoint="+proxy.URL)
	s.Env, s.Token = minio.Env(), clusterSecret
	s.Flags = []string{
		"--secret-file", writeFile(t, "secret", clusterSecret),
		"--keys", writeFile(t, "keys.yaml", `keys: [{id: `+keyID+`, secret: "`+keySecret+`", read: ["*"], set_scope: true}]`),
	}
	return s
}

func writeFile(t *testing.T, name, text string) string {
	file := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

func (s *site) start(machines int) {
	for machine := range machines {
		s.addNode(machine)
	}
	s.AddRouter("--http", routerAddress)
	s.Settle()
}

func (s *site) addNode(machine int) {
	host, name := nodeHost(machine), fmt.Sprint("machine-", machine)
	s.AddNode(name, "--host", name, "--http", host+":7070", "--grpc", host+":7071", "--gossip", host+":7072", "--admin", host+":7073")
}

func (s *site) plugin(machine int) *engineconfig.Plugin {
	return &engineconfig.Plugin{Node: s.URL(nodeHost(machine)+":7070", ""), Router: s.URL(routerAddress, ""), KeyID: keyID, Secret: keySecret}
}

// catalogs has for each connector a stock catalog of that name, and one with the plug-in called cached_NAME.
func (s *site) catalogs(plugin *engineconfig.Plugin, connectors ...string) map[string]trino.Catalog {
	catalogs := map[string]trino.Catalog{}
	for _, connector := range connectors {
		c := trino.Catalog{Connector: connector, Setup: engineconfig.Setup{S3: s.origin, KeyID: minio.AccessKey, Secret: minio.SecretKey}}
		catalogs[connector] = c
		c.Plugin = plugin
		catalogs["cached_"+connector] = c
	}
	return catalogs
}

// figures are a query's counts, by the plug-ins' names less "lakecache.".
type figures map[string]int64

func (f figures) served() int64 { return f["hitBytes"] + f["peerBytes"] + f["missBytes"] }

// counted returns what cachectl query shows.
func (s *site) counted(queryID string) figures {
	var query api.QueryResponse
	s.Router().Call("/v1/queries/"+queryID, nil, &query)
	tally := query.GetFigures().GetTally()
	return figures{
		"hitBytes": tally.GetCacheBytes(), "peerBytes": tally.GetPeerBytes(), "missBytes": tally.GetOriginBytes(),
		"fetchedBytes": tally.GetOriginFetchedBytes(), "requests": tally.GetReads(),
	}
}

// agree checks that an engine shows what the nodes counted, and a time.
func (s *site) agree(t *testing.T, queryID string, shown figures) {
	t.Helper()
	for name, want := range s.counted(queryID) {
		if shown[name] != want {
			t.Errorf("the engine shows %s = %d for query %s, and the nodes counted %d: %v", name, shown[name], queryID, want, shown)
		}
	}
	if _, timed := shown["readTime"]; !timed || shown["directBytes"] > 0 {
		t.Errorf("query %s lacks a time, or went round the cache: %v", queryID, shown)
	}
}

// explain runs a query with one table scan in Trino, and returns its ID and the figures in its plan.
func explain(t *testing.T, server *trino.Server, sql string) (string, figures) {
	t.Helper()
	result := server.Query(t, "EXPLAIN ANALYZE VERBOSE "+sql)
	plan, shown := fmt.Sprint(result.Rows), figures{}
	for _, match := range regexp.MustCompile(`'lakecache\.(\w+)' = \D*(\d+)`).FindAllStringSubmatch(plan, -1) {
		var n int64
		_, err := fmt.Sscan(match[2], &n)
		check(t, err)
		shown[match[1]] = n
	}
	if strings.Contains(plan+server.Log(), keySecret) {
		t.Error("the key's secret is in the plan or the log")
	}
	return result.ID, shown
}
