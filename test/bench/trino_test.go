//go:build bench

package bench

import (
	"flag"
	"fmt"
	"path"
	"sync"
	"testing"
	"time"

	"github.com/lakecache/lakecache/internal/ctl/engineconfig"
	"github.com/lakecache/lakecache/test/engines/trino"
	"github.com/lakecache/lakecache/test/minio"
)

var warmUpTime = flag.Duration("warm-up", 30*time.Second, "how long Trino and Presto run queries before any is timed")

// A jvmEngine is Trino or Presto, with a Hive catalog for each way. The catalogs share their tables.
type jvmEngine struct{ *trino.Server }

func catalogAt(connector, address string) trino.Catalog {
	return trino.Catalog{Connector: connector, Setup: engineconfig.Setup{S3: address, KeyID: minio.AccessKey, Secret: minio.SecretKey}}
}

func jvmOptions(ways []way) trino.Options {
	opts := trino.Options{Catalogs: map[string]trino.Catalog{}, JVM: []string{"-XX:TieredStopAtLevel=4"}}
	for _, w := range ways {
		opts.Catalogs[w.identifier()] = catalogAt("hive", w.address)
	}
	return opts
}

// query returns one that selects from a table, in the catalog that has the way's name after a prefix.
func (e jvmEngine) query(b *testing.B, selection, prefix, table string) query {
	return func(w way) (string, time.Duration) {
		result := e.Query(b, selection+" FROM "+prefix+w.identifier()+".sales."+table)
		return fmt.Sprint(result.Rows), result.Elapsed
	}
}

// warmUp gives the JIT compiler its work: cold scans by each way.
func (l *distantLake) warmUp(b *testing.B, e engine, ways []way, scans ...scan) {
	for i, began := 0, time.Now(); time.Since(began) < *warmUpTime; i++ {
		w, s := ways[i%len(ways)], scans[i/len(ways)%len(scans)]
		e(b, s, w.bucket, l.newCopy(b, s.table))(w)
	}
}

// inTrino is an engine.
func (e jvmEngine) inTrino(b *testing.B, s scan, bucket, folder string) query {
	table := path.Base(folder)
	e.Query(b, fmt.Sprintf("CREATE TABLE no_cache.sales.%s %s WITH (format = 'PARQUET', external_location = 's3://%s/%s')",
		table, s.table.definition(), bucket, folder))
	return e.query(b, s.selection("checksum(%s)"), "", table)
}

func BenchmarkTrino(b *testing.B) {
	l := newDistantLake(b)
	l.coldCases(b, "Trino", sync.OnceValues(func() (engine, []way) {
		ways := append([]way{noCache(l.address)}, ourWays(b, lakeURI(l.address))...)
		e := jvmEngine{trino.Start(b, jvmOptions(ways))}
		e.Query(b, "CREATE SCHEMA no_cache.sales")
		l.warmUp(b, e.inTrino, ways, allOfSixteen(), twoOfHundred(), threeOfSixteen())
		return e.inTrino, ways
	}))
}
