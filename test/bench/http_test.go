//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/lakecache/lakecache/lake"
)

// warm reads the whole data set twice through a server, and checks its bytes.
func warm(b *testing.B, s server, d dataSet, prepare func(*http.Request)) {
	for _, key := range append(d.keys[:len(d.keys):len(d.keys)], d.keys...) {
		request, err := http.NewRequest(http.MethodGet, "http://"+s.address+"/lake/"+key, nil)
		check(b, err)
		if prepare != nil {
			prepare(request)
		}
		response, err := http.DefaultClient.Do(request)
		check(b, err)
		got, err := io.ReadAll(response.Body)
		response.Body.Close()
		check(b, err)
		want, err := os.ReadFile(filepath.Join(d.root, key))
		if err != nil || !bytes.Equal(got, want) {
			b.Fatalf("%s gives %s and wrong bytes for %s: %v", s.address, response.Status, key, err)
		}
	}
}

func BenchmarkWarmHTTPRead(b *testing.B) {
	d := newDataSet(b, 16, shrunk(64<<20))
	var originRequests atomic.Int64
	files := http.StripPrefix("/lake", http.FileServer(http.Dir(d.root)))
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		originRequests.Add(1)
		files.ServeHTTP(w, r)
	}))
	defer origin.Close()
	c := newCluster(b, d.root)
	servers := []server{addNode(b, c, "a"), startNginx(b, origin.Listener.Addr().String(), nginxOptions{oneCore: true}), startVarnish(b, origin.Listener.Addr().String())}
	for _, s := range servers {
		warm(b, s, d, nil)
		lockInMemory(b, s.dir)
	}
	misses := originRequests.Load() + c.Totals().GetOriginFetchedBytes()

	t := newTable(b, fmt.Sprintf("Warm HTTP range reads of %v in memory: server CPU per read, and p99 latency, in µs", d.size()),
		"read", "lakecache", "nginx", "Varnish", "÷ nginx", "lakecache p99", "nginx p99", "Varnish p99")
	defer profile(b, c.Node("a"), 10)() // of the smallest reads
	for _, size := range readSizes() {
		r := takeTurns(randomReads(b, servers[0], d, size, nil), randomReads(b, servers[1], d, size, nil), randomReads(b, servers[2], d, size, nil))
		t.row(lake.Size(size), r[0][0], r[1][0], r[2][0], ratio(r[0][0], r[1][0]), r[0][1], r[1][1], r[2][1])
	}
	if originRequests.Load()+c.Totals().GetOriginFetchedBytes() != misses {
		b.Error("some reads weren't hits")
	}
}

func BenchmarkSignedHit(b *testing.B) {
	d := newDataSet(b, 4, shrunk(64<<20))
	key := aws.Credentials{AccessKeyID: "bench", SecretAccessKey: "a-secret-for-the-benchmark"}
	keys := filepath.Join(b.TempDir(), "keys.yaml")
	check(b, os.WriteFile(keys, []byte("keys: [{id: bench, secret: "+key.SecretAccessKey+", read: [lake/sales.db]}]"), 0o600))
	signer := v4.NewSigner()
	escape := func(r *http.Request) { r.URL.RawPath = strings.ReplaceAll(r.URL.Path, "=", "%3D") } // as S3 clients do, signing or not
	sign := func(r *http.Request) {
		escape(r)
		r.Header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
		check(b, signer.SignHTTP(b.Context(), key, r, "UNSIGNED-PAYLOAD", "s3", "us-east-1", time.Now(),
			func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true }))
	}
	open, keyed := addNode(b, newCluster(b, d.root), "open"), addNode(b, newCluster(b, d.root, "--keys", keys), "keyed")
	warm(b, open, d, nil)
	warm(b, keyed, d, sign)
	lockInMemory(b, open.dir)
	lockInMemory(b, keyed.dir)

	r := takeTurns(randomReads(b, open, d, 4<<10, escape), randomReads(b, keyed, d, 4<<10, sign))
	t := newTable(b, "A 4 KiB hit with and without SigV4: server CPU per read in µs", "unsigned", "signed", "difference")
	t.row(r[0][0], r[1][0], figure(r[1][0].median()-r[0][0].median()))
}

func BenchmarkThroughAnotherNode(b *testing.B) {
	d := newDataSet(b, 16, shrunk(lake.SectionBytes))
	c := newCluster(b, d.root, "--replica-percent", "0") // a replica would make the other node's reads local
	owner, other := addNode(b, c, "owner"), addNode(b, c, "other")
	c.Settle()
	d.keys = slices.DeleteFunc(d.keys, func(key string) bool {
		before := c.Node("owner").Status().GetOriginFetchedBytes()
		warm(b, other, dataSet{root: d.root, keys: []string{key}}, nil)
		return c.Node("owner").Status().GetOriginFetchedBytes() == before
	})
	warm(b, owner, d, nil)
	lockInMemory(b, owner.dir)
	other.pids = append(other.pids, owner.pids...)
	before, held := c.Totals(), c.Node("other").Status().GetCacheBytes()

	t := newTable(b, fmt.Sprintf("Warm HTTP range reads of %v at its owner and through another node: CPU per read over both nodes, and p99 latency, in µs", d.size()),
		"read", "local", "through another", "÷ local", "local p99", "through another p99")
	for _, size := range readSizes() {
		r := takeTurns(randomReads(b, owner, d, size, nil), randomReads(b, other, d, size, nil))
		t.row(lake.Size(size), r[0][0], r[1][0], ratio(r[1][0], r[0][0]), r[0][1], r[1][1])
	}
	if after := c.Totals(); after.GetOriginFetchedBytes() != before.GetOriginFetchedBytes() || after.GetOriginBytes() != before.GetOriginBytes() ||
		c.Node("other").Status().GetCacheBytes() != held {
		b.Error("some reads didn't come from the owner's cache")
	}
}
