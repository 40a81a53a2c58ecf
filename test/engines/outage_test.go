//go:build engines

package engines

import (
	"fmt"
	"testing"
	"time"

	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/minio"
)

// outageAddress is where Trino finds the cache whose origin is stopped.
const outageAddress = "127.0.0.4:7070"

func (s *trinoSite) testOriginStopped(t *testing.T) {
	// In the first, every file is due for a version check, which fails.
	t.Run("stale", func(t *testing.T) { s.queryWithoutOrigin(t, "stale", "&stale_if_error=1h&list_for=1h") })
	t.Run("trusted", func(t *testing.T) {
		s.queryWithoutOrigin(t, "trusted", "&stale_if_error=1h&list_for=1h&immutable_for=1h&immutable=hive/**")
	})
}

// queryWithoutOrigin caches a Hive and an Iceberg table on three nodes with some mount options, kills
// their MinIO, and reads the tables again.
func (s *trinoSite) queryWithoutOrigin(t *testing.T, table, options string) {
	origin := minio.Start(t)
	bucket := origin.MakeBucket(t, "lake")
	nodes := cluster.New(t, "--mount", "lake="+bucket.URI(origin.Endpoint)+"&writable"+options)
	nodes.Env = minio.Env()
	nodes.AddNode("a", "--http", outageAddress)
	nodes.Start("b", "c")

	var queries []string
	for _, connector := range []string{"hive", "iceberg"} {
		schema := s.schema(t, connector, "s3").name
		s.engine.Query(t, "CREATE TABLE outage_"+schema+"."+table+s.with(schema, table, "PARQUET", "clerk")+ordersByClerk)
		queries = append(queries, fmt.Sprintf(ordersSummary, "outage_"+schema+"."+table))
	}
	want := s.engine.Query(t, fmt.Sprintf(ordersSummary, "("+ordersByClerk+")")).Rows
	queryAll := func() {
		for _, query := range queries {
			sameRows(t, query, s.engine.Query(t, query).Rows, want)
		}
	}
	queryAll()

	origin.Stop()
	if err := bucket.Put("probe", nil); err == nil {
		t.Fatal("the origin still answers")
	}
	time.Sleep(time.Second) // revalidate_after
	before := nodes.Totals()
	queryAll()
	if after := nodes.Totals(); after.GetPeerBytes() == before.GetPeerBytes() {
		t.Error("nothing was read through another node")
	}
}
