//go:build engines

package plugins

import (
	"testing"
	"time"

	"github.com/lakecache/lakecache/test/engines/trino"
)

type prestoEngine struct{ engine }

func TestPresto(t *testing.T) {
	e := startPresto(t)
	small := e.smallGroups(t)
	smallTables := []string{e.declare(t, small, e.origins[0]), e.declare(t, small, e.origins[1])}
	parquet := func(string) string { return "format = 'PARQUET'" }

	t.Run("locality", func(t *testing.T) {
		large := e.largeGroups(t)
		for i, o := range e.origins {
			e.checkLocality(t, smallTables[i], small)
			e.checkLocality(t, e.declare(t, large, o), large)
		}
	})
	t.Run("buckets", func(t *testing.T) { e.checkBuckets(t, "managed", parquet) })
	t.Run("iceberg", func(t *testing.T) {
		e.server.Query(t, "CREATE TABLE cached_iceberg.sales.parts WITH (partitioning = ARRAY['p_mfgr']) AS SELECT p_partkey, p_name, p_mfgr FROM tpch.tiny.part")
		time.Sleep(1100 * time.Millisecond) // a node doesn't keep a local file in its first second
		const query = "SELECT p_mfgr, checksum(p_partkey), checksum(p_name) FROM $.sales.parts GROUP BY 1"
		e.same(t, "iceberg", query)
		id := e.server.Query(t, "SELECT checksum(p_name) FROM cached_iceberg.sales.parts").ID
		warm := e.figuresOf(t, id)
		if e.agree(t, id, warm); warm["hitBytes"] != warm.served() {
			t.Errorf("warm bytes weren't local: %v", warm)
		}
	})
	t.Run("text", func(t *testing.T) {
		e.server.Query(t, "CREATE TABLE cached_managed.sales.in_text WITH (format = 'TEXTFILE') AS SELECT n_nationkey FROM tpch.tiny.nation")
		sameRows(t, "text", e.server.Query(t, "SELECT sum(n_nationkey) FROM cached_managed.sales.in_text").Rows, [][]any{{300}})
	})
	t.Run("overwrite", func(t *testing.T) {
		e.checkOverwrite(t, func(w wideTable, o origin) string { return e.declare(t, w, o) })
	})
	t.Run("permissions", func(t *testing.T) {
		w := e.writeWide(t, "guarded", 1, 1000, 1)
		e.declare(t, w, e.origins[1])
		e.checkPermissions(t, "as_user.sales.guarded_hdfs", w)
	})
	t.Run("tpch", func(t *testing.T) { e.checkTPCH(t, "managed", func(string) string { return "format = 'ORC'" }) })
	t.Run("faults", func(t *testing.T) { e.checkFaults(t, 15, smallTables, small) })
}

// startPresto puts the metastore of "managed" and "iceberg" in the local mount, since Presto keeps their
// tables in it.
func startPresto(t *testing.T) *prestoEngine {
	e := &prestoEngine{engine{lake: newLake(t)}}
	for machine := range 2 {
		catalogs := e.catalogs(e.plugin(machine), "hive", "iceberg")
		catalogs["managed"], catalogs["cached_managed"], catalogs["as_user"] = catalogs["hive"], catalogs["cached_hive"], catalogs["cached_hive"]
		delete(catalogs, "hive")
		for name, c := range catalogs {
			if name == "as_user" {
				c.Properties = "hive.hdfs.impersonation.enabled=true\n"
			} else if name != "cached_hive" {
				c.Properties = "hive.metastore.catalog.dir=file://" + e.local + "\n"
			}
			catalogs[name] = c
		}
		server := trino.StartPresto(t, trino.Options{Host: workerHost(machine), Catalogs: catalogs, Coordinator: e.server})
		if machine == 0 {
			e.server = server
		}
	}
	e.server.Query(t, "CREATE SCHEMA cached_hive.sales")
	e.server.Query(t, "CREATE SCHEMA managed.sales")
	e.probe = sumOfAll + e.declare(t, e.writeWide(t, "probe", 1, 10, 1, 2), e.origins[0])
	return e
}

func (e *prestoEngine) declare(t *testing.T, w wideTable, o origin) string {
	name := w.name + "_" + o.name
	e.server.Query(t, "CREATE TABLE cached_hive.sales."+name+wideColumns+" WITH (format = 'PARQUET')")
	e.server.MakeExternal(t, "sales", name, o.uri+"/"+w.name)
	return "cached_hive.sales." + name
}
