//go:build bench

package bench

import (
	"fmt"
	"path"
	"sync"
	"testing"

	"github.com/lakecache/lakecache/test/engines/trino"
)

// inPresto is an engine.
func (e jvmEngine) inPresto(b *testing.B, s scan, bucket, folder string) query {
	table := path.Base(folder)
	e.Query(b, "CREATE TABLE no_cache.sales."+table+" "+s.table.definition()+" WITH (format = 'PARQUET')")
	e.MakeExternal(b, "sales", table, "s3://"+bucket+"/"+folder)
	return e.query(b, s.selection("checksum(%s)"), "", table)
}

// startPresto returns the ways with no cache, with Presto's own Alluxio cache, and through nodes. Each
// has a bucket of its own, since catalogs share Hadoop's client for a bucket.
func (l *distantLake) startPresto(b *testing.B) (engine, []way) {
	alluxio := way{name: "Alluxio", address: l.address, bucket: "alluxio", dirs: []string{b.TempDir()}}
	ways := []way{
		noCache(l.address), alluxio,
		throughNodes(b, "one node", 1, "one", lakeURI(l.address)), throughNodes(b, "three nodes", 3, "three", lakeURI(l.address)),
	}
	opts, cached := jvmOptions(ways), catalogAt("hive", alluxio.address)
	cached.AlluxioDir = alluxio.dirs[0]
	opts.Catalogs[alluxio.identifier()] = cached
	e := jvmEngine{trino.StartPresto(b, opts)}
	e.Query(b, "CREATE SCHEMA no_cache.sales")
	l.warmUp(b, e.inPresto, ways, allOfSixteen(), allOfSmallFiles(), twoOfSixteen())
	return e.inPresto, ways
}

func BenchmarkPresto(b *testing.B) {
	l := newLake(b, distantLink())
	start := sync.OnceValues(func() (engine, []way) { return l.startPresto(b) })
	r := newReport(b, fmt.Sprintf("Presto on new files, with MinIO %v", l.link))
	for _, s := range []scan{allOfSixteen(), twoOfSixteen(), allOfSmallFiles()} {
		b.Run("cold-"+s.name, func(b *testing.B) {
			e, ways := start()
			c := l.coldQueries(b, e, s, ways)
			goals := []goal{timeBeside(c[1], 1), timeBeside(c[0], noTarget), bytesBeside(c[0], noTarget), requestsBeside(c[0], 1)}
			if s.table == smallFiles() {
				goals = append(goals, requestsPerFile(s.table.files, 1))
			}
			r.add(b, c, goals...)
		})
	}
}
