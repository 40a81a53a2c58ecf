//go:build bench

package bench

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lakecache/lakecache/test/cluster"
)

var requestsDir = flag.String("requests", "", "a folder for the origin's requests in the last turn of each case and way, as TSV")

// A way is how a client reaches a distant origin: directly, or through a cache.
type way struct {
	name            string
	address, bucket string
	// dirs hold what it caches.
	dirs []string
	// nodes is nil for a way that isn't lakecache.
	nodes *cluster.Cluster
}

func noCache(origin string) way { return way{name: "no cache", address: origin, bucket: "lake"} }

// throughNodes starts a cluster that shows a URI as a bucket. The client talks only to its first node.
func throughNodes(b *testing.B, name string, nodes int, bucket, uri string) way {
	w := way{name: name, bucket: bucket, nodes: newClusterAs(b, bucket, uri, "--capacity", "10GiB")}
	for i := range nodes {
		w.dirs = append(w.dirs, w.nodes.AddNode(fmt.Sprint("node-", i)).Dir)
	}
	w.nodes.Settle()
	w.address = w.nodes.Nodes[0].HTTP
	return w
}

// ourWays returns the ways through one node and through three.
func ourWays(b *testing.B, uri string) []way {
	return []way{throughNodes(b, "one node", 1, "lake", uri), throughNodes(b, "three nodes", 3, "lake", uri)}
}

// identifier returns the way's name as SQL and file names can hold it.
func (w way) identifier() string {
	return strings.ToLower(strings.NewReplacer(" ", "_", ",", "").Replace(w.name))
}

// diskBytes returns the size of the blocks that some folders and their files take.
func diskBytes(b *testing.B, dirs []string) (total int64) {
	walk(b, dirs, func(_ string, info os.FileInfo) { total += info.Sys().(*syscall.Stat_t).Blocks * 512 })
	return total
}

// A cost is what some work took by one way, in each round.
type cost struct {
	way                          way
	ms, originMB, diskMB         series
	requests, gets, heads, lists series
}

// add runs one turn, which returns its own time. What a cache goes on to fetch and store counts too.
func (c *cost) add(b *testing.B, l *link, turn func() time.Duration) {
	before := l.settle(b, c.way.dirs)
	syscall.Sync()
	exchanges := l.during(func() {
		c.ms = append(c.ms, milliseconds(turn()))
		c.diskMB = append(c.diskMB, float64(l.settle(b, c.way.dirs)-before)/1e6)
	})
	kinds, sentBytes := map[string]float64{}, int64(0)
	for _, e := range exchanges {
		kinds[e.kind]++
		sentBytes += e.sentBytes
	}
	c.originMB, c.requests = append(c.originMB, float64(sentBytes)/1e6), append(c.requests, float64(len(exchanges)))
	c.gets, c.heads, c.lists = append(c.gets, kinds["GET"]), append(c.heads, kinds["HEAD"]), append(c.lists, kinds["LIST"])
	if *requestsDir != "" {
		name := strings.ReplaceAll(strings.TrimPrefix(b.Name(), "Benchmark"), "/", ".") + "." + c.way.identifier() + ".tsv"
		check(b, os.MkdirAll(*requestsDir, 0o755))
		saveExchanges(b, filepath.Join(*requestsDir, name), exchanges)
	}
}

// settle waits until neither the link nor some folders are busy, and returns the size of those.
func (l *link) settle(b *testing.B, dirs []string) int64 {
	for sent, disk := int64(-1), int64(-1); ; time.Sleep(4 * originDelay) {
		sentBefore, diskBefore := sent, disk
		if sent, disk = l.sentBytes.Load(), diskBytes(b, dirs); sent == sentBefore && disk == diskBefore && l.underWay.Load() == 0 {
			return disk
		}
	}
}

// fill repeats some reads until they cost the origin no bytes, and what they stored is on the disk.
func (l *link) fill(b *testing.B, dirs []string, read func()) {
	for range 5 {
		sent := l.sentBytes.Load()
		read()
		if l.settle(b, dirs); l.sentBytes.Load() == sent {
			return
		}
	}
	b.Fatal("the cache doesn't keep what it reads")
}

// compare gives each way its turns at some work. Prepare does what isn't measured, and returns the turn.
func (l *link) compare(b *testing.B, ways []way, prepare func(way) (turn func() time.Duration)) []cost {
	costs := make([]cost, len(ways))
	for range *rounds {
		for i, w := range ways {
			costs[i].way = w
			costs[i].add(b, l, prepare(w))
		}
	}
	return costs
}
