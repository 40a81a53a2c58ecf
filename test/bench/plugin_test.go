//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/lakecache/lakecache/internal/ctl/engineconfig"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/engines/trino"
)

// A prestoCluster has on each machine a worker, with its Alluxio cache and its node.
type prestoCluster struct {
	jvmEngine
	lake                    *distantLake
	direct, alluxio, plugin way
	workers                 []*trino.Server
}

func (l *distantLake) startPrestoCluster(b *testing.B) *prestoCluster {
	nodes := newClusterAs(b, "plugin", "s3://plugin/?endpoint=http://"+l.address, "--capacity", "10GiB")
	nodes.AddRouter()
	p := &prestoCluster{
		lake: l, direct: noCache(l.address),
		alluxio: way{name: "Alluxio", address: l.address, bucket: "alluxio"},
		plugin:  way{name: "plugin", address: l.address, bucket: "plugin", nodes: nodes},
	}
	p.addMachine(b)
	p.addMachine(b)
	p.Query(b, "CREATE SCHEMA no_cache.sales")
	// Each turn of the warm-up is cold and then warm, since the two take different paths.
	twice := func(b *testing.B, s scan, bucket, folder string) query {
		q := p.inPresto(b, s, bucket, folder)
		return func(w way) (string, time.Duration) {
			q(w)
			return q(w)
		}
	}
	l.warmUp(b, twice, p.caches(), allOfSixteen(), allOfSmallFiles(), twoOfSixteen())
	return p
}

func (p *prestoCluster) caches() []way { return []way{p.alluxio, p.plugin} }

func (p *prestoCluster) addMachine(b *testing.B) {
	nodes := p.plugin.nodes
	node := nodes.AddNode(fmt.Sprint("node-", len(p.workers)))
	nodes.Settle()
	withAlluxio, withPlugin := catalogAt("hive", p.lake.address), catalogAt("hive", p.lake.address)
	withAlluxio.AlluxioDir = b.TempDir()
	withPlugin.Plugin = &engineconfig.Plugin{Node: "http://" + node.HTTP, Router: "http://" + nodes.Router().HTTP}
	p.alluxio.dirs, p.plugin.dirs = append(p.alluxio.dirs, withAlluxio.AlluxioDir), append(p.plugin.dirs, node.Dir)

	opts := jvmOptions([]way{p.direct})
	opts.Catalogs[p.alluxio.identifier()], opts.Catalogs[p.plugin.identifier()] = withAlluxio, withPlugin
	opts.Host, opts.Coordinator = fmt.Sprint("127.0.2.", len(p.workers)+1), p.Server
	// This is Alluxio's best: by default, a join moves most of its files.
	opts.Config = "node-scheduler.node-selection-hash-strategy=CONSISTENT_HASHING\n"
	p.workers = append(p.workers, trino.StartPresto(b, opts))
	p.Server = p.workers[0]
}

// warmCopy returns a query on a new copy of a table, which each cache has read twice.
func (p *prestoCluster) warmCopy(b *testing.B, s scan) (q query, want string) {
	queries := map[string]query{}
	for _, w := range p.caches() {
		queries[w.name] = p.inPresto(b, s, w.bucket, p.lake.newCopy(b, s.table))
		want, _ = queries[w.name](w)
		queries[w.name].expecting(b, w, want)()
	}
	return func(w way) (string, time.Duration) { return queries[w.name](w) }, want
}

// once returns the cost of one query by each cache.
func (p *prestoCluster) once(b *testing.B, q query, want string) (costs []cost) {
	for _, w := range p.caches() {
		c := cost{way: w}
		c.add(b, p.lake.link, q.expecting(b, w, want))
		costs = append(costs, c)
	}
	return costs
}

// BenchmarkPluginInPresto sets the plug-in beside Presto's own Alluxio cache, on two workers.
func BenchmarkPluginInPresto(b *testing.B) {
	l := newLake(b, distantLink())
	start := sync.OnceValue(func() *prestoCluster { return l.startPrestoCluster(b) })
	t := newTable(b, fmt.Sprintf("Presto with the plug-in and with its Alluxio cache, with MinIO %v", l.link), "case", "Alluxio", "plug-in", "ratio", "target")
	for _, s := range []scan{allOfSixteen(), twoOfSixteen(), allOfSmallFiles()} {
		times := func(b *testing.B, c []cost, goal target) {
			t.row(path.Base(b.Name())+", ms", c[0].ms, c[1].ms, goal.ratio(c[1].ms, c[0].ms), goal)
			t.row(path.Base(b.Name())+", origin requests", c[0].requests, c[1].requests, "", "")
		}
		b.Run("warm-"+s.name, func(b *testing.B) {
			p := start()
			q, want := p.warmCopy(b, s)
			times(b, l.compare(b, p.caches(), func(w way) func() time.Duration { return q.expecting(b, w, want) }), 1.05)
		})
		b.Run("cold-"+s.name, func(b *testing.B) {
			p := start()
			want, _ := p.inPresto(b, s, p.direct.bucket, l.newCopy(b, s.table))(p.direct)
			times(b, l.compare(b, p.caches(), func(w way) func() time.Duration {
				return p.inPresto(b, s, w.bucket, l.newCopy(b, s.table)).expecting(b, w, want)
			}), 1)
		})
	}
	b.Run("overwrite", func(b *testing.B) { start().overwrite(b, t) })
	b.Run("join-and-kill", func(b *testing.B) { start().joinAndKill(b, t) })
}

// overwrite replaces a cached file with another of the same length.
func (p *prestoCluster) overwrite(b *testing.B, t *table) {
	file := filepath.Join(b.TempDir(), "file")
	answers := func(seed string) map[string]string {
		if out, err := exec.Command(cluster.Tool(b, "clients", "bin/python"), "../engines/testdata/wide.py", file, seed, "1", "1000").CombinedOutput(); err != nil {
			b.Fatalf("write a file: %v\n%s", err, out)
		}
		content, err := os.ReadFile(file)
		check(b, err)
		check(b, p.lake.bucket.Put("overwritten/part-0", content))
		sums := map[string]string{}
		for _, w := range append(p.caches(), p.direct) {
			p.Query(b, "CREATE TABLE IF NOT EXISTS no_cache.sales."+w.bucket+" (c0 integer) WITH (format = 'PARQUET')")
			p.MakeExternal(b, "sales", w.bucket, "s3://"+w.bucket+"/overwritten")
			sums[w.name], _ = p.query(b, "SELECT sum(c0)", "", w.bucket)(w)
		}
		return sums
	}
	before, after := answers("1"), answers("2")
	names := map[string]string{before[p.direct.name]: "the old answer", after[p.direct.name]: "the new answer"}
	t.row("a file overwritten at the same length", names[after[p.alluxio.name]], names[after[p.plugin.name]], "", "the new answer")
}

// joinAndKill adds a third machine, then kills the second one's worker, and then its node as well. Each
// step has a copy of the table that was last read before it.
func (p *prestoCluster) joinAndKill(b *testing.B, t *table) {
	row := func(name string, c []cost, goal target) {
		t.row("first query after "+name+", origin MB", c[0].originMB, c[1].originMB, goal.ratio(c[1].originMB, c[0].originMB), goal)
	}
	s := scan{table: sixteenColumns()}
	q, want := p.warmCopy(b, s)
	p.addMachine(b)
	time.Sleep(6 * time.Second) // Presto's scheduler keeps its list of workers for 5 s
	joined := p.once(b, q, want)
	for _, c := range joined {
		if held := diskBytes(b, c.way.dirs[2:]); held < 1<<20 {
			tasks := p.Query(b, "SELECT stage_id, node_id, splits, raw_input_bytes FROM system.runtime.tasks ORDER BY 1 DESC LIMIT 20")
			b.Errorf("by way of %s the new machine holds only %d bytes; the last tasks were %v", c.way.name, held, tasks.Rows)
		}
	}
	row("a machine joins", joined, 0.1)

	q, _ = p.warmCopy(b, s)
	last, _ := p.warmCopy(b, s)
	p.workers[1].Kill()
	cluster.Eventually(b, "Presto has given the worker up", func() bool { return p.Workers(b) == 2 })
	time.Sleep(6 * time.Second)
	row("a worker is killed", p.once(b, q, want), 0.1)

	p.plugin.nodes.Nodes[1].Kill()
	p.plugin.nodes.Settle()
	row("a worker and its node are killed", p.once(b, last, want), noTarget)
}
