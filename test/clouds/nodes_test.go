//go:build engines

package clouds

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/origin/origintest"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/engines/trino"
)

// costs are the requests that a store should get for a small file, a read of a large one, and before that read.
type costs struct{ smallFile, read, stat int64 }

// A site is nodes that mount a folder as "lake". Its clients go to the first.
type site struct {
	*cluster.Cluster
	folder
}

func newSite(t testing.TB, f folder, revalidateAfter string, ids ...string) site {
	c := cluster.New(t, "--capacity", "1GiB", "--mount", f.spec(), "--revalidate-after", revalidateAfter, "--webhdfs", "127.0.0.1:0", "--webhdfs-mount", "lake")
	return site{c.Start(ids...), f}
}

func testNodes(t *testing.T, s store, want costs) {
	for _, ids := range [][]string{{"a"}, {"a", "b", "c"}} {
		t.Run(fmt.Sprint("Nodes=", len(ids)), func(t *testing.T) {
			site := newSite(t, s(t), "1h", ids...) // so that the counts don't depend on the machine's speed
			t.Run("Protocols", site.testProtocols)
			t.Run("SmallFiles", func(t *testing.T) { site.testSmallFiles(t, want) })
			t.Run("NarrowReads", func(t *testing.T) { site.testNarrowReads(t, want) })
			t.Run("DuckDB", site.testDuckDB)
		})
	}
	t.Run("Overwrites", func(t *testing.T) { newSite(t, s(t), "0", "a", "b", "c").testOverwrites(t) })
}

func (s site) get(t testing.TB, address, target string, headers ...string) []byte {
	t.Helper()
	status, body := s.Do(http.MethodGet, s.URL(address, target), nil, headers...)
	if status >= http.StatusMultipleChoices {
		t.Fatalf("GET %s: %d %s", target, status, body)
	}
	return body
}

func (s site) read(t testing.TB, key string, content []byte, off, end int) {
	t.Helper()
	if !bytes.Equal(s.get(t, s.Nodes[0].HTTP, "/lake/"+key, "Range", fmt.Sprintf("bytes=%d-%d", off, end-1)), content[off:end]) {
		t.Fatalf("bytes [%d, %d) of %s are wrong", off, end, key)
	}
}

func (s site) sum(series string) (n int64) {
	for _, node := range s.Nodes {
		n += node.Series(series)
	}
	return n
}

func (s site) fetchedBytes() int64 {
	return s.sum(`lakecache_origin_fetched_bytes_total{mount="lake"}`)
}

// sent leaves out the requests that a busy machine has made a node send twice.
func (s site) sent() int64 {
	return s.requests.Load() - s.sum(`lakecache_origin_hedges_total{mount="lake"}`)
}

func servedBytes(c *cluster.Cluster) int64 {
	totals := c.Totals()
	return totals.GetCacheBytes() + totals.GetPeerBytes() + totals.GetOriginBytes()
}

func (s site) testProtocols(t *testing.T) {
	content, node := origintest.Bytes(1, 2<<20), s.Nodes[0]
	must(t, errors.Join(s.Put("all/day=1/a b", content), s.Put("all/empty", nil)))
	c, err := client.Dial(t.Context(), client.Config{Routers: []string{s.Router().GRPC}})
	must(t, err)
	defer c.Close()
	file, err := c.Open(t.Context(), s.uri+"/all/day=1/a b", client.Options{})
	must(t, err)
	defer file.Close()
	overGRPC, err := io.ReadAll(file)
	must(t, err)
	for protocol, got := range map[string][]byte{
		"gRPC": overGRPC, "S3": s.get(t, node.HTTP, "/lake/all/day=1/a%20b"), "WebHDFS": s.get(t, node.WebHDFS, "/webhdfs/v1/lake/all/day=1/a%20b?op=OPEN"),
	} {
		if !bytes.Equal(got, content) {
			t.Errorf("%s gives %d wrong bytes", protocol, len(got))
		}
	}
	if got := s.get(t, node.HTTP, "/lake/all/empty"); len(got) > 0 {
		t.Errorf("an empty file holds %q", got)
	}
	overGRPC, err = s.Command("cachectl", "--router", s.Router().GRPC, "ls", s.uri+"/all").CombinedOutput()
	for protocol, got := range map[string][]byte{
		"gRPC": overGRPC, "S3": s.get(t, node.HTTP, "/lake?list-type=2&prefix=all/"), "WebHDFS": s.get(t, node.WebHDFS, "/webhdfs/v1/lake/all?op=LISTSTATUS"),
	} {
		if !bytes.Contains(got, []byte("day=1")) || !bytes.Contains(got, []byte("empty")) {
			t.Errorf("%s lists %s (%v)", protocol, got, err)
		}
	}
}

// testSmallFiles reads each file's last 8 bytes, the 4 KB before them, and two parts of the rest.
func (s site) testSmallFiles(t *testing.T, want costs) {
	const files = 10
	before := s.sent()
	for i := range files {
		key, n := fmt.Sprint("small/", i), 20_000+100_000*i
		content := origintest.Bytes(byte(i), n)
		must(t, s.Put(key, content))
		for _, span := range [][2]int{{n - 8, n}, {n - 4008, n - 8}, {4, n / 4}, {n / 2, 3 * n / 4}} {
			s.read(t, key, content, span[0], span[1])
		}
	}
	if len(s.Nodes) > 1 { // where a read can't learn the version, the owner checks it too
		want.smallFile += want.stat
	}
	atMost(t, "requests for a file", s.sent()-before, files, float64(want.smallFile))
}

// narrowReads takes 40 to 140 KB from somewhere in every 4 MiB, as a reader of one column does.
func narrowReads(length int) (spans [][2]int) {
	const stride = 4 << 20
	random := rand.New(rand.NewPCG(1, 1))
	for start := 0; start < length; start += stride {
		n := 40_000 + random.IntN(100_000)
		off := start + random.IntN(stride-n)
		spans = append(spans, [2]int{off, off + n})
	}
	return spans
}

func (s site) testNarrowReads(t *testing.T, want costs) {
	content := origintest.Bytes(1, 48<<20)
	reads := narrowReads(len(content))
	must(t, s.Put("narrow/file", content))
	s.get(t, s.Nodes[0].HTTP, "/lake?list-type=2&prefix=narrow/")
	sent, used, asked := s.sent(), s.sum("lakecache_used_bytes"), int64(0)
	for _, span := range reads {
		s.read(t, "narrow/file", content, span[0], span[1])
		asked += int64(span[1] - span[0])
	}
	atMost(t, "requests for a read", s.sent()-sent-want.stat, int64(len(reads)), float64(want.read))
	cluster.Eventually(t, "the bytes are on disk", func() bool { return s.sum("lakecache_used_bytes")-used >= asked })
	atMost(t, "disk used ÷ bytes read", s.sum("lakecache_used_bytes")-used, asked, 1.5)
}

func atMost(t *testing.T, what string, n, per int64, target float64) {
	t.Helper()
	report := t.Logf
	if n <= 0 || float64(n) > target*float64(per) {
		report = t.Errorf
	}
	report("%s: %.2f (%d ÷ %d), with a limit of %v", what, float64(n)/float64(per), n, per, target)
}

// testDuckDB takes the bytes that the nodes served for what DuckDB would read with no cache.
func (s site) testDuckDB(t *testing.T) {
	duckDB := func(args ...any) string {
		cmd := exec.CommandContext(t.Context(), cluster.Tool(t, "clients", "bin/python"), append([]string{"testdata/scan.py"}, strings.Fields(fmt.Sprintln(args...))...)...)
		cmd.Env, cmd.Stderr = []string{"HOME=" + t.TempDir(), "AWS_EC2_METADATA_DISABLED=true"}, os.Stderr
		out, err := cmd.Output()
		must(t, err)
		return string(out)
	}
	for _, c := range []struct {
		read, columns int
		target        float64
	}{{2, 100, 1.3}, {3, 16, 1.1}} {
		table, file := fmt.Sprint("wide", c.columns), filepath.Join(t.TempDir(), "part.parquet")
		want := duckDB("write", file, c.read, c.columns)
		content, err := os.ReadFile(file)
		must(t, err)
		must(t, s.Put(table+"/part.parquet", content))
		fetched, served := s.fetchedBytes(), servedBytes(s.Cluster)
		if got := duckDB("read", "s3://lake/"+table+"/*.parquet", c.read, s.Nodes[0].HTTP); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		atMost(t, fmt.Sprintf("origin bytes ÷ bytes read, for %d of %d columns", c.read, c.columns), s.fetchedBytes()-fetched, servedBytes(s.Cluster)-served, c.target)
	}
}

// testOverwrites replaces a file under readers at every node. Each content is one byte repeated, so a
// mixture shows, as does a content older than the last write that had ended when the read began.
func (s site) testOverwrites(t *testing.T) {
	const length, rounds = 3 << 20, 20
	replace := s.Put
	if store, ok := s.Store.(origintest.FolderStore); ok {
		replace = func(key string, data []byte) error {
			return errors.Join(store.Put("next", data), store.Rename("next", key))
		}
	}
	must(t, replace("file", make([]byte, length)))
	var written, whole, refused atomic.Int64
	var stop atomic.Bool
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop.Store(true)
	for _, node := range s.Nodes {
		readers.Go(func() {
			for !stop.Load() {
				oldest := byte(written.Load())
				resp, err := http.Get(s.URL(node.HTTP, "/lake/file"))
				var got []byte
				if err == nil {
					got, err = io.ReadAll(resp.Body)
					resp.Body.Close()
				}
				if err != nil || resp.StatusCode != http.StatusOK {
					refused.Add(1)
				} else if whole.Add(1); len(got) != length || bytes.Count(got, got[:1]) != length || got[0] < oldest {
					t.Errorf("%d bytes are mixed, or older than write %d", len(got), oldest)
					return
				}
			}
		})
	}
	for round := range int64(rounds) {
		before := whole.Load()
		must(t, replace("file", bytes.Repeat([]byte{byte(round + 1)}, length)))
		if written.Add(1); round%4 == 3 {
			cluster.Eventually(t, "a whole read", func() bool { return whole.Load() > before })
		}
	}
	t.Logf("under %d overwrites, %d reads were whole and right, and %d were refused or cut", rounds, whole.Load(), refused.Load())
}

// testPlugin has Hadoop's shell read a file under the table's own URI, with the store's own driver beneath.
func testPlugin(t *testing.T, f folder, uri string, settings map[string]string) {
	s, content := newSite(t, f, "1s", "a"), origintest.Bytes(1, 3<<20)
	must(t, f.Put("t/part", content))
	scheme, _, _ := strings.Cut(uri, ":")
	settings["fs."+scheme+".impl"], settings["lakecache.node"] = "io.lakecache.hadoop.CachingFileSystem", s.URL(s.Nodes[0].HTTP, "")
	server := cluster.Tool(t, "trino", "opt/trino-server")
	classPath := []string{
		filepath.Dir(writeFile(t, "core-site.xml", "<configuration/>")), trino.PluginJar(t, "hadoop"), server + "/plugin/hive/hdfs/*",
	}
	for _, jar := range []string{"jakarta.ws.rs-api", "jersey-common", "osgi-resource-locator", "jakarta.inject", "jakarta.annotation-api"} {
		found, err := filepath.Glob(cluster.Tool(t, "spark", "lib") + "/python3.12/site-packages/pyspark/jars/" + jar + "-*.jar")
		must(t, err)
		classPath = append(classPath, found...) // for the WebHDFS driver
	}
	classPath = append(classPath, server+"/lib/*") // last, as it has another Jersey
	args := []string{"-XX:TieredStopAtLevel=1", "-cp", strings.Join(classPath, ":"), "org.apache.hadoop.fs.FsShell"}
	for name, value := range settings {
		args = append(args, "-D", name+"="+value)
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "java", append(args, "-cat", uri+"/t/part")...)
	cmd.Env, cmd.Stderr = []string{"HADOOP_USER_NAME=anyone"}, &stderr
	if got, err := cmd.Output(); err != nil || !bytes.Equal(got, content) || servedBytes(s.Cluster) != int64(len(content)) {
		t.Errorf("got %d bytes, of which the node served %d: %v\n%s", len(got), servedBytes(s.Cluster), err, &stderr)
	}
}
