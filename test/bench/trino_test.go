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

// warmUp gives the JIT compiler its work, with as many scans by each way as by any other.
func (l *distantLake) warmUp(b *testing.B, e engine, ways []way, scans ...scan) {
	for i, began := 0, time.Now(); time.Since(began) < *warmUpTime; i++ {
		for _, w := range ways {
			s := scans[i%len(scans)]
			e(b, s, w.bucket, l.newCopy(b, s.table))(w)
		}
	}
}

// inTrino is an engine.
func (e jvmEngine) inTrino(b *testing.B, s scan, bucket, folder string) query {
	table := path.Base(folder)
	e.Query(b, fmt.Sprintf("CREATE TABLE no_cache.sales.%s %s WITH (format = 'PARQUET', external_location = 's3://%s/%s')",
		table, s.table.definition(), bucket, folder))
	return e.query(b, s.selection("checksum(%s)"), "", table)
}

// startTrino gives each connector a catalog "loader" too, which writes straight to MinIO.
func (l *distantLake) startTrino(b *testing.B, at site) jvmEngine {
	ways := []way{at.direct, at.nginx, at.one, at.three, at.trustingOne, at.trustingThree}
	opts := jvmOptions(ways)
	for _, w := range at.tableWays() {
		opts.Catalogs["iceberg_"+w.identifier()] = catalogAt("iceberg", w.address)
	}
	opts.Catalogs["loader"], opts.Catalogs["iceberg_loader"] = catalogAt("hive", l.storeAddress()), catalogAt("iceberg", l.storeAddress())
	e := jvmEngine{trino.Start(b, opts)}
	e.Query(b, "CREATE SCHEMA loader.sales")
	e.Query(b, "CREATE SCHEMA iceberg_loader.sales")
	l.warmUp(b, e.inTrino, ways, allOfSixteen(), threeOfSixteen(), twoOfHundred())
	return e
}

// tableWays are those by which Trino reads the tables that it wrote.
func (at site) tableWays() []way { return []way{at.direct, at.three, at.trustingOne, at.trustingThree} }

func BenchmarkTrino(b *testing.B) {
	l := newLake(b, distantLink())
	at := l.newSite(b)
	start := sync.OnceValue(func() jvmEngine { return l.startTrino(b, at) })
	r := newReport(b, fmt.Sprintf("Trino on its own cached tables of 30 partitions, with MinIO %v", l.link))
	l.scanCases(b, "Trino", at, func() engine { return start().inTrino })
	for _, table := range []struct{ name, catalogPrefix, with string }{
		{"iceberg", "iceberg_", "location = 's3://lake/sales.db/orders', partitioning = ARRAY['clerk']"},
		{"hive", "", "external_location = 's3://lake/sales.db/parquet_orders', partitioned_by = ARRAY['clerk']"},
	} {
		b.Run("warm-"+table.name, func(b *testing.B) {
			e := start()
			e.Query(b, "CREATE TABLE "+table.catalogPrefix+"loader.sales.orders WITH (format = 'PARQUET', "+table.with+
				") AS SELECT o_orderkey, o_totalprice, o_comment, o_orderkey % 30 AS clerk FROM tpch.tiny.orders")
			q := e.query(b, "SELECT count(*), checksum(o_totalprice), checksum(o_comment)", table.catalogPrefix, "orders")
			c := l.warmQueries(b, q, at.tableWays())
			r.add(b, c, originRequests(0), timeBeside(c[0], noTarget))
		})
	}
}
