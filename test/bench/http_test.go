//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/test/cluster"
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

// noWorse is the target for a hit's CPU, as a multiple of the release's.
const noWorse target = 1.05

// BenchmarkWarmHTTPRead measures hot hits, whose pages are open and in memory.
func BenchmarkWarmHTTPRead(b *testing.B) {
	d, l := newDataSet(b, 16, shrunk(64<<20)), newLake(b, new(link)) // only the nodes check versions, and would idle meanwhile
	for _, key := range d.keys {
		content, err := os.ReadFile(filepath.Join(d.root, key))
		check(b, err)
		check(b, l.bucket.Put(key, content))
	}
	ours, released := newCluster(b, lakeURI(l.address)), newCluster(b, lakeURI(l.address))
	servers := []server{
		addPinned(b, ours, ours.AddNode, "a"), addPinned(b, released, released.AddReleasedNode, "a"),
		startNginx(b, l.address, nginxOptions{oneCore: true}), startVarnish(b, l.address),
	}
	for _, s := range servers {
		l.fill(b, s.dirs, func() { warm(b, s, d, nil) })
		lockInMemory(b, s.dirs...)
	}
	fetched := l.sentBytes.Load()

	latency := newTable(b, "Their p99 latency in µs", "read", "lakecache", "the release", "nginx", "Varnish")
	cpu := newTable(b, fmt.Sprintf("Warm HTTP range reads of %v in memory: server CPU per read in µs", d.size()),
		"read", "lakecache", "the release", "nginx", "Varnish", "÷ nginx", "÷ the release", "target")
	defer profile(b, ours.Node("a"), 5)() // of the first size
	for _, size := range readSizes() {
		b.Run(sizeName(size), func(b *testing.B) {
			r := takeTurns(randomTurns(b, servers, d, size)...)
			cpu.row(lake.Size(size), r[0][0], r[1][0], r[2][0], r[3][0], ratio(r[0][0], r[2][0]), noWorse.ratio(r[0][0], r[1][0]), noWorse)
			latency.row(lake.Size(size), r[0][1], r[1][1], r[2][1], r[3][1])
		})
	}
	if l.sentBytes.Load() != fetched {
		b.Error("some reads weren't hits")
	}
}

// sizeName gives a case a name such as "4KiB".
func sizeName(bytes int64) string {
	return strings.NewReplacer(" ", "", ".0", "").Replace(lake.Size(bytes).String())
}

// fewDescriptors is the limit on open files of a server that has more pages than it can keep open.
const fewDescriptors = 1024

// newFullCluster returns a cluster with that limit. It makes no replicas, which would come and go between turns.
func newFullCluster(b *testing.B, o *madeOrigin) *cluster.Cluster {
	c := newCluster(b, o.uri(), "--capacity", "10GiB", "--replica-percent", "0")
	c.Wrapper = []string{"prlimit", fmt.Sprint("--nofile=", fewDescriptors)}
	return c
}

// BenchmarkFullNodeHit measures hits whose pages are in memory, but mostly not open. It locks 12 GiB.
func BenchmarkFullNodeHit(b *testing.B) {
	const readBytes, goal = 16 << 10, target(1.4)
	o := newMadeOrigin(b, shrunk(64<<20), new(link))
	d, one, three := o.dataSet(64), newFullCluster(b, o), newFullCluster(b, o)
	servers := []server{
		startNginx(b, o.address, nginxOptions{oneCore: true, descriptors: fewDescriptors}),
		addPinned(b, one, one.AddNode, "a"), addPinned(b, three, three.AddNode, "a", "b", "c"),
	}
	for _, s := range servers {
		o.fillWith(b, s, d)
		lockInMemory(b, s.dirs...)
	}
	fetched := o.sentBytes.Load()
	profiled := profile(b, one.Node("a"), 10)
	r := takeTurns(randomTurns(b, servers, d, readBytes)...)
	profiled()
	if o.sentBytes.Load() != fetched {
		b.Error("some reads weren't hits")
	}
	t := newTable(b, fmt.Sprintf("Hits of %v over %d pages in memory, with %d descriptors: server CPU per read in µs", lake.Size(readBytes), d.size()>>20, fewDescriptors),
		"way", "lakecache", "nginx", "÷ nginx", "target")
	for i, name := range []string{"one node", "three nodes"} {
		t.row(name, r[i+1][0], r[0][0], goal.ratio(r[i+1][0], r[0][0]), goal)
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
	start := func(flags ...string) server {
		c := newCluster(b, d.root, flags...)
		return addPinned(b, c, c.AddNode, "a")
	}
	open, keyed := start(), start("--keys", keys)
	warm(b, open, d, nil)
	warm(b, keyed, d, sign)
	lockInMemory(b, open.dirs...)
	lockInMemory(b, keyed.dirs...)

	r := takeTurns(randomReads(b, open, d, 4<<10, escape), randomReads(b, keyed, d, 4<<10, sign))
	t := newTable(b, "A 4 KiB hit with and without SigV4: server CPU per read in µs", "unsigned", "signed", "difference")
	t.row(r[0][0], r[1][0], figure(r[1][0].median()-r[0][0].median()))
}

// ownerAndOther starts two nodes and warms them. It returns the files that the owner has, and the ways
// to it: direct, and through the other. CheckHits fails unless all later reads came from its cache.
func ownerAndOther(b *testing.B, c *cluster.Cluster, add build, d dataSet) (owned dataSet, direct, through server, checkHits func()) {
	addPinned(b, c, add, "owner", "other")
	owner, other := c.Node("owner"), c.Node("other")
	direct, through = asServer(owner), asServer(other, owner)
	d.keys = slices.DeleteFunc(slices.Clone(d.keys), func(key string) bool {
		before := owner.Status().GetOriginFetchedBytes()
		warm(b, through, dataSet{root: d.root, keys: []string{key}}, nil)
		return owner.Status().GetOriginFetchedBytes() == before
	})
	warm(b, direct, d, nil)
	lockInMemory(b, owner.Dir)
	before, held := c.Totals(), other.Status().GetCacheBytes()
	return d, direct, through, func() {
		if after := c.Totals(); after.GetOriginFetchedBytes() != before.GetOriginFetchedBytes() || after.GetOriginBytes() != before.GetOriginBytes() ||
			other.Status().GetCacheBytes() != held {
			b.Error("some reads didn't come from the owner's cache")
		}
	}
}

func BenchmarkThroughAnotherNode(b *testing.B) {
	all := newDataSet(b, 16, shrunk(lake.SectionBytes))
	// A replica would make the other node's reads local.
	ours, released := newCluster(b, all.root, "--replica-percent", "0"), newCluster(b, all.root, "--replica-percent", "0")
	d, direct, through, checkOurs := ownerAndOther(b, ours, ours.AddNode, all)
	defer checkOurs()
	_, _, throughReleased, checkReleased := ownerAndOther(b, released, released.AddReleasedNode, all)
	defer checkReleased()

	t := newTable(b, fmt.Sprintf("Warm HTTP range reads of %v at its owner and through another node: CPU per read over both nodes in µs", d.size()),
		"read", "at the owner", "through another", "the same in the release", "÷ at the owner", "÷ the release", "target")
	for _, size := range readSizes() {
		b.Run(sizeName(size), func(b *testing.B) {
			r := takeTurns(randomTurns(b, []server{direct, through, throughReleased}, d, size)...)
			t.row(lake.Size(size), r[0][0], r[1][0], r[2][0], ratio(r[1][0], r[0][0]), noWorse.ratio(r[1][0], r[2][0]), noWorse)
		})
	}
}
