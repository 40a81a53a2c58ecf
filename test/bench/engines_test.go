//go:build bench

package bench

import (
	"flag"
	"fmt"
	"io"
	"log"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/lakecache/lakecache/internal/ctl/engineconfig"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/engines/trino"
	"github.com/lakecache/lakecache/test/minio"
)

var scaleFactor = flag.Float64("scale-factor", 0.5, "the TPC-H scale factor of the engines' table")

const lineitemKey = "sales.db/lineitem"

// A site has TPC-H's lineitem as Parquet in a distant MinIO and in a local folder, and the ways to it.
type site struct {
	b     *testing.B
	link  *link
	trino *trino.Server
	node  *cluster.Member
	// endpoints holds the S3 address of each way but "local". A way is also a catalog in Trino.
	endpoints  map[string]string
	localDir   string
	tableBytes int64
}

func newSite(b *testing.B) *site {
	store := minio.Start(b)
	bucket := store.MakeBucket(b, "lake")
	s := &site{b: b, link: &link{delay: originDelay, bytesPerSecond: originBytesPerSecond}, localDir: b.TempDir()}
	origin := s.link.serve(b, unsignedProxy(b, store))
	uri := bucket.URI("http://" + origin)
	s.node = newCluster(b, uri).AddNode("a")
	s.endpoints = map[string]string{
		"direct": origin, "nginx": startNginx(b, origin).address, "cache": s.node.HTTP,
		// Like nginx here, this node never asks whether a file has changed.
		"trusting": newCluster(b, uri, "--revalidate-after", "never").AddNode("a").HTTP,
	}

	catalog := func(address string) trino.Catalog {
		return trino.Catalog{Connector: "hive", Setup: engineconfig.Setup{S3: address, KeyID: minio.AccessKey, Secret: minio.SecretKey}}
	}
	catalogs := map[string]trino.Catalog{"local": {Connector: "hive"}, "loader": catalog(strings.TrimPrefix(store.Endpoint, "http://"))}
	for way, address := range s.endpoints {
		catalogs[way] = catalog(address)
	}
	s.trino = trino.Start(b, trino.Options{Catalogs: catalogs, JVM: []string{"-XX:TieredStopAtLevel=4"}})
	s.trino.Query(b, "CREATE SCHEMA loader.sales")
	s.trino.Query(b, fmt.Sprintf(`CREATE TABLE loader.sales.lineitem WITH (format = 'PARQUET', external_location = 's3://lake/%s')
		AS SELECT * FROM tpch."sf%v".lineitem`, lineitemKey, *scaleFactor))

	listing, err := store.Client.ListObjectsV2(b.Context(), &s3.ListObjectsV2Input{Bucket: &bucket.Bucket})
	check(b, err)
	for _, object := range listing.Contents {
		content, err := bucket.Get(*object.Key)
		check(b, err)
		check(b, os.WriteFile(filepath.Join(s.localDir, filepath.Base(*object.Key)), content, 0o644))
		s.tableBytes += int64(len(content))
	}
	s.trino.Query(b, "CREATE TABLE local.sales.copy (LIKE loader.sales.lineitem) WITH (format = 'PARQUET', external_location = 'file://"+s.localDir+"')")
	return s
}

// unsignedProxy lets anyone read the bucket, since nginx's slices can't keep a client's signature.
func unsignedProxy(b *testing.B, store *minio.Server) *httputil.ReverseProxy {
	_, err := store.Client.PutBucketPolicy(b.Context(), &s3.PutBucketPolicyInput{Bucket: aws.String("lake"), Policy: aws.String(`{
		"Version": "2012-10-17",
		"Statement": [{"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"], "Resource": ["arn:aws:s3:::lake", "arn:aws:s3:::lake/*"]}]}`)})
	check(b, err)
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", strings.TrimPrefix(store.Endpoint, "http://")
			r.Out.Header.Del("Authorization")
		},
		ErrorLog: log.New(io.Discard, "", 0), // engines abandon streams
	}
}

// An engine hashes every value of some columns, read by one of the ways.
type engine func(way string, columns []string) (answer string, took time.Duration)

func selectEach(format string, columns []string) string {
	query := "SELECT count(*)"
	for _, column := range columns {
		query += ", " + fmt.Sprintf(format, column)
	}
	return query
}

func (s *site) inTrino(way string, columns []string) (string, time.Duration) {
	table := way + ".sales.lineitem"
	if way == "local" {
		table = "local.sales.copy"
	}
	result := s.trino.Query(s.b, selectEach("checksum(%s)", columns)+" FROM "+table)
	return fmt.Sprint(result.Rows), result.Elapsed
}

// inDuckDB starts a process each time, since DuckDB keeps what it has read. Only the query is timed.
func (s *site) inDuckDB(way string, columns []string) (string, time.Duration) {
	folder, endpoint := "s3://lake/"+lineitemKey, s.endpoints[way]
	if way == "local" {
		folder, endpoint = s.localDir, s.endpoints["direct"]
	}
	cmd := exec.Command(cluster.Tool(s.b, "clients", "bin/python"), "testdata/scan.py", endpoint,
		selectEach("bit_xor(hash(%s))", columns)+" FROM read_parquet('"+folder+"/*')")
	cmd.Env = append(minio.Env(), "HOME="+s.b.TempDir())
	out, err := cmd.CombinedOutput()
	nanoseconds, answer, _ := strings.Cut(string(out), " ")
	took, parseErr := time.ParseDuration(nanoseconds + "ns")
	if err != nil || parseErr != nil {
		s.b.Fatalf("DuckDB by way of %s: %v\n%s", way, err, out)
	}
	return answer, took
}

// emptyNode gives the "cache" way a node with nothing in it.
func (s *site) emptyNode() {
	s.node.Kill()
	check(s.b, os.RemoveAll(s.node.Dir))
	s.node.Restart("--http", s.endpoints["cache"])
}

// compare adds a scan's row to the tables of warm and cold caches.
func (s *site) compare(name string, scan engine, columns []string, warm, cold table) {
	want, _ := scan("local", columns)
	// The figures of a turn are its ms, and the MB that left the origin.
	turn := func(way string) func() []float64 {
		return func() []float64 {
			syscall.Sync()
			sent := s.link.sentBytes.Load()
			got, took := scan(way, columns)
			if got != want {
				s.b.Fatalf("%s by way of %s gives %s, not %s", name, way, got, want)
			}
			return []float64{milliseconds(took), float64(s.link.sentBytes.Load()-sent) / 1e6}
		}
	}
	for way := range s.endpoints { // fills the caches, and lets a JIT compiler work
		turn(way)()
	}
	r := takeTurns(turn("local"), turn("direct"), turn("nginx"), turn("trusting"),
		func() []float64 { s.emptyNode(); return turn("cache")() },
		func() []float64 { time.Sleep(time.Second); return turn("cache")() }) // by when its stats are too old
	local, direct, nginx, trusting, first, second := r[0], r[1], r[2], r[3], r[4], r[5]
	const listingMB = 0.05
	if max(nginx[1].median(), trusting[1].median(), second[1].median()) > listingMB || first[1].median() < listingMB {
		s.b.Errorf("%s: a warm cache missed, or a cold one didn't: %v", name, r)
	}
	warm.row(name, len(columns), second[0], trusting[0], nginx[0], local[0], ratio(second[0], local[0]), ratio(second[0], nginx[0]), ratio(trusting[0], nginx[0]))
	cold.row(name, len(columns), first[0], direct[0], ratio(first[0], direct[0]), first[1], direct[1], ratio(first[1], direct[1]))
}

func BenchmarkEngines(b *testing.B) {
	s := newSite(b)
	var all []string
	for _, row := range s.trino.Query(b, "DESCRIBE loader.sales.lineitem").Rows {
		all = append(all, row[0].(string))
	}
	title := fmt.Sprintf("scans of TPC-H lineitem (%v of Parquet), with the origin at %v and %v MB/s: time in ms",
		lake.Size(s.tableBytes), originDelay, originBytesPerSecond/1e6)
	cold := newTable(b, "Cold "+title, "engine", "columns", "lakecache", "no cache", "÷ no cache", "lakecache's origin MB", "no cache's", "÷ no cache")
	warm := newTable(b, "Warm "+title, "engine", "columns", "lakecache", "never revalidating", "nginx", "local files", "÷ local", "÷ nginx", "never ÷ nginx")
	for _, columns := range [][]string{all, {"l_shipdate", "l_discount", "l_quantity"}} {
		s.compare("Trino", s.inTrino, columns, warm, cold)
		s.compare("DuckDB", s.inDuckDB, columns, warm, cold)
	}
}
