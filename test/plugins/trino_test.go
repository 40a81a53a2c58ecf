//go:build engines

package plugins

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/test/engines/trino"
)

var trinoConnectors = []string{"hive", "iceberg", "delta_lake"}

type trinoEngine struct{ engine }

func TestTrino(t *testing.T) {
	e := startTrino(t)
	t.Run("tpch", func(t *testing.T) {
		e.checkTPCH(t, "iceberg", func(table string) string {
			return "location = '" + e.origins[len(table)%2].uri + "/tpch/" + table + "'"
		})
	})
	t.Run("buckets", func(t *testing.T) {
		e.checkBuckets(t, "hive", func(table string) string { return "external_location = 's3://lake/" + table + "'" })
	})
	t.Run("formats", e.testFormats)
	t.Run("merge-and-optimize", e.testMergeAndOptimize)
	t.Run("overwrite", func(t *testing.T) {
		e.checkOverwrite(t, func(w wideTable, o origin) string { return "cached_hive.sales." + e.declare(t, "hive", w, o) })
	})
	t.Run("permissions", func(t *testing.T) {
		w := e.writeWide(t, "guarded", 1, 1000, 1)
		e.checkPermissions(t, "as_user.sales."+e.declare(t, "hive", w, e.origins[1]), w)
	})

	small := e.smallGroups(t)
	smallTables := e.declareEverywhere(t, small)
	t.Run("locality", func(t *testing.T) {
		for _, table := range smallTables {
			e.checkLocality(t, table, small)
		}
		large := e.largeGroups(t)
		for _, table := range e.declareEverywhere(t, large) {
			e.checkLocality(t, table, large)
		}
	})
	t.Run("faults", func(t *testing.T) { e.checkFaults(t, 15, smallTables, small) })
}

// startTrino gives all catalogs one metastore, so that a Hive table can become an Iceberg one.
func startTrino(t *testing.T) *trinoEngine {
	e, metastore := &trinoEngine{engine{lake: newLake(t)}}, t.TempDir()
	for machine := range 2 {
		catalogs := e.catalogs(e.plugin(machine), trinoConnectors...)
		catalogs["as_user"] = catalogs["cached_hive"]
		for name, c := range catalogs {
			c.Properties = "hive.metastore.catalog.dir=file://" + metastore + "\n" + map[string]string{
				"as_user": "hive.hdfs.impersonation.enabled=true\n", "delta_lake": "delta.register-table-procedure.enabled=true\n",
			}[name]
			catalogs[name] = c
		}
		server := trino.Start(t, trino.Options{Host: workerHost(machine), Catalogs: catalogs, Coordinator: e.server})
		if machine == 0 {
			e.server = server
		}
	}
	e.server.Query(t, "CREATE SCHEMA hive.sales")
	e.probe = sumOfAll + "cached_hive.sales." + e.declare(t, "hive", e.writeWide(t, "probe", 1, 10, 1, 2), e.origins[0])
	return e
}

// declare makes a Hive table of a wide table's files, and returns its bare name.
func (e *trinoEngine) declare(t *testing.T, suffix string, w wideTable, o origin) string {
	name := w.name + "_" + o.name + "_" + suffix
	e.server.Query(t, "CREATE TABLE hive.sales."+name+wideColumns+" WITH (format = 'PARQUET', external_location = '"+o.uri+"/"+w.name+"')")
	return name
}

// declareEverywhere returns a table of the same files for each connector and origin.
func (e *trinoEngine) declareEverywhere(t *testing.T, w wideTable) (tables []string) {
	for _, o := range e.origins {
		hive, iceberg, delta := e.declare(t, "hive", w, o), e.declare(t, "iceberg", w, o), w.name+"_"+o.name+"_delta"
		e.server.Query(t, "CALL iceberg.system.migrate('sales', '"+iceberg+"')")
		check(t, o.put(w.name+"/_delta_log/00000000000000000000.json", deltaLog(t, w)))
		e.server.Query(t, "CALL delta_lake.system.register_table('sales', '"+delta+"', '"+o.uri+"/"+w.name+"')")
		tables = append(tables, "cached_hive.sales."+hive, "cached_iceberg.sales."+iceberg, "cached_delta_lake.sales."+delta)
	}
	return tables
}

func deltaLog(t *testing.T, w wideTable) []byte {
	var fields []string
	for i := range 8 {
		fields = append(fields, fmt.Sprintf(`{"name":"c%d","type":"integer","nullable":true,"metadata":{}}`, i))
	}
	schema, err := json.Marshal(`{"type":"struct","fields":[` + strings.Join(fields, ",") + `]}`)
	check(t, err)
	log := fmt.Appendf(nil, `{"protocol":{"minReaderVersion":1,"minWriterVersion":2}}
{"metaData":{"id":"%s","format":{"provider":"parquet","options":{}},"schemaString":%s,"partitionColumns":[],"configuration":{},"createdTime":1}}
`, w.name, schema)
	for file, length := range w.lengths {
		log = fmt.Appendf(log, `{"add":{"path":"%s","partitionValues":{},"size":%d,"modificationTime":1,"dataChange":true}}`+"\n", file, length)
	}
	return log
}

// testFormats also shows that reads count under the table's name, which its location doesn't have.
func (e *trinoEngine) testFormats(t *testing.T) {
	for i, format := range []string{"orc", "avro", "textfile", "json", "sequencefile", "rcbinary"} {
		e.server.Query(t, fmt.Sprintf("CREATE TABLE cached_hive.sales.in_%s WITH (format = '%[1]s', external_location = '%s/x%d', partitioned_by = ARRAY['o_orderpriority'])"+
			" AS SELECT o_orderkey, o_comment, o_orderpriority FROM tpch.tiny.orders", format, e.origins[i%2].uri, i))
		e.same(t, "hive", "SELECT o_orderpriority, checksum(o_orderkey), checksum(o_comment) FROM $.sales.in_"+format+" GROUP BY 1")
	}
	var top api.FiguresResponse
	e.Router().Call("/v1/top/tables", nil, &top)
	if !slices.ContainsFunc(top.GetRows(), func(row *api.Figures) bool { return row.GetName() == "lake/sales/in_orc" }) {
		t.Errorf("no figures for the table lake/sales/in_orc: %v", &top)
	}
}

// testMergeAndOptimize makes the same changes to one table through the plug-in, and to another without.
func (e *trinoEngine) testMergeAndOptimize(t *testing.T) {
	for connector, partitioning := range map[string]string{"iceberg": "partitioning", "delta_lake": "partitioned_by"} {
		for _, o := range e.origins {
			if connector == "delta_lake" && o.name == "hdfs" {
				continue // Trino 434 can't change a Delta table there
			}
			name := "changed_" + connector + "_" + o.name
			cached, stock := "cached_"+connector+".sales."+name, connector+".sales."+name+"_stock"
			for _, statement := range []string{
				"CREATE TABLE $ WITH (location = '" + o.uri + "/$', " + partitioning + " = ARRAY['part']) AS " +
					"SELECT o_orderkey AS id, o_custkey AS v, nullif(o_orderstatus, 'P') AS part FROM tpch.tiny.orders",
				"MERGE INTO $ USING tpch.tiny.customer ON id = c_custkey WHEN MATCHED AND id % 3 = 0 THEN DELETE " +
					"WHEN MATCHED THEN UPDATE SET v = -v WHEN NOT MATCHED THEN INSERT VALUES (c_custkey, 0, 'F')",
				"ALTER TABLE $ EXECUTE optimize",
			} {
				e.server.Query(t, strings.ReplaceAll(statement, "$", cached))
				e.server.Query(t, strings.ReplaceAll(statement, "$", stock))
				const summary = "SELECT part, count(*), checksum((id, v)) FROM %s GROUP BY 1 ORDER BY 1"
				result := e.server.Query(t, fmt.Sprintf(summary, cached))
				sameRows(t, statement, result.Rows, e.server.Query(t, fmt.Sprintf(summary, stock)).Rows)
				e.agree(t, result.ID, e.figuresOf(t, result.ID))
			}
			if connector == "iceberg" { // a table function's splits
				ids := e.server.Query(t, `SELECT snapshot_id FROM iceberg.sales."`+name+`$snapshots" ORDER BY committed_at`).Rows
				changes := fmt.Sprintf("SELECT count(*) FROM TABLE(%%s.system.table_changes('sales', '%s', %v, %v))", name, ids[1][0], ids[2][0])
				sameRows(t, changes, e.server.Query(t, fmt.Sprintf(changes, "cached_iceberg")).Rows, e.server.Query(t, fmt.Sprintf(changes, "iceberg")).Rows)
			}
		}
	}
}
