//go:build engines

package plugins

import (
	"archive/zip"
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/engines/trino"
)

// An engine is Trino or Presto, with a worker on each of the lake's machines.
type engine struct {
	*lake
	server *trino.Server
	// probe is a small query through the cache, with splits for both workers.
	probe string
}

// figuresOf returns what the engine's report on a query says of the cache.
func (e *engine) figuresOf(t *testing.T, id string) figures {
	var info struct {
		FinalQueryInfo bool
		QueryStats     struct {
			RuntimeStats      map[string]struct{ Sum int64 } // Presto's
			OperatorSummaries []struct {
				ConnectorMetrics map[string]struct{ Total int64 }
			} // Trino's
		}
	}
	cluster.Eventually(t, "the query's report is final", func() bool {
		e.server.Info(t, id, &info)
		return info.FinalQueryInfo
	})
	shown := figures{}
	add := func(name string, n int64) {
		if _, figure, ok := strings.Cut(name, "lakecache."); ok {
			shown[figure] += n
		}
	}
	for name, metric := range info.QueryStats.RuntimeStats {
		add(name, metric.Sum)
	}
	for _, operator := range info.QueryStats.OperatorSummaries {
		for name, metric := range operator.ConnectorMetrics {
			add(name, metric.Total)
		}
	}
	return shown
}

func (e *engine) probing(t *testing.T) func() figures {
	return func() figures { return e.figuresOf(t, e.server.Query(t, e.probe).ID) }
}

// sum checks a scan of a table against its files, and its figures against the nodes'.
func (e *engine) sum(t *testing.T, table string, w wideTable) figures {
	t.Helper()
	result := e.server.Query(t, sumOfAll+table)
	sameRows(t, table, result.Rows, w.sums)
	shown := e.figuresOf(t, result.ID)
	e.agree(t, result.ID, shown)
	return shown
}

// checkLocality scans a table cold and then warm.
func (e *engine) checkLocality(t *testing.T, table string, w wideTable) {
	e.emptyCache(t, e.probing(t))
	cold := e.sum(t, table, w)
	time.Sleep(1100 * time.Millisecond) // past revalidate_after
	requests, first := e.dataRequests.Load(), e.servedBy(0)
	warm := e.sum(t, table, w)
	requests, first = e.dataRequests.Load()-requests, e.servedBy(0)-first
	local := float64(warm["hitBytes"]) / float64(warm.served())
	t.Logf("%s: %.1f%% of %d warm bytes were local; the first worker read %d; %d requests to MinIO for data files", table, 100*local, warm.served(), first, requests)
	var allowed int64
	if strings.HasPrefix(table, "cached_hive.") { // each of the two nodes may check once more a version that is named by its time
		allowed = 2 * int64(len(w.lengths))
	}
	if cold["fetchedBytes"] < cold.served()/2 || !(local >= 0.98) || requests > allowed {
		t.Errorf("cold %v, warm %v; the last request was %v", cold, warm, e.lastDataRequest.Load())
	}
}

// checkFaults kills and freezes the first worker's node, and then the whole cache, each time while a
// query is reading from it.
func (e *engine) checkFaults(t *testing.T, rounds int, tables []string, w wideTable) {
	var queries, cutShort int
	during := func(fault func()) {
		e.awaitCache(t, e.probing(t))
		table, before := tables[queries%len(tables)], e.servedBy(0)
		queries++
		var result trino.Result
		ended := make(chan error, 1)
		go func() {
			var err error
			result, err = e.server.Try(t.Context(), sumOfAll+table)
			ended <- err
		}()
		cluster.Eventually(t, "the query reads from the node", func() bool { return e.servedBy(0) > before || len(ended) > 0 })
		fault()
		check(t, <-ended)
		sameRows(t, table, result.Rows, w.sums)
		if e.figuresOf(t, result.ID)["failedRequests"] > 0 {
			cutShort++
		}
	}
	kill := func(members ...*cluster.Member) {
		during(func() {
			for _, m := range members {
				m.Kill()
			}
		})
		for _, m := range members {
			m.Restart()
		}
		e.Settle()
	}
	freeze := func(members ...*cluster.Member) {
		signal := func(s syscall.Signal) {
			for _, m := range members {
				check(t, m.Signal(s))
			}
		}
		during(func() { signal(syscall.SIGSTOP) })
		signal(syscall.SIGCONT)
		e.Settle()
	}
	for range rounds {
		kill(e.Nodes[0])
		freeze(e.Nodes[0])
	}
	kill(e.Nodes[0], e.Nodes[1], e.Router())
	freeze(e.Nodes[0], e.Nodes[1], e.Router())
	e.awaitCache(t, e.probing(t))

	t.Logf("%d queries were right, and in %d a request to a node failed", queries, cutShort)
	if cutShort < queries/2 {
		t.Error("too few faults met a read")
	}
}

// checkOverwrite replaces a file at the same length, behind the cache.
func (e *engine) checkOverwrite(t *testing.T, declare func(w wideTable, o origin) (table string)) {
	var tables []string
	for seed := range 3 {
		w := e.writeWide(t, "overwritten", 1, 1000, seed)
		if seed == 0 {
			tables = []string{declare(w, e.origins[0]), declare(w, e.origins[1])}
		}
		for _, table := range tables {
			sameRows(t, table, e.server.Query(t, sumOfAll+table).Rows, w.sums)
		}
	}
}

// checkPermissions takes a table of "guarded" on HDFS, in a catalog that acts as the query's user.
func (e *engine) checkPermissions(t *testing.T, table string, w wideTable) {
	e.sum(t, table, w)
	check(t, e.warehouse.Client.Chmod("/warehouse/guarded/part-0.parquet", 0o600))
	if _, err := e.server.Try(t.Context(), sumOfAll+table); err == nil || !strings.Contains(err.Error(), "Permission denied: user=test") {
		t.Errorf("reading a cached file that the user may not: got %v", err)
	}
}

// same checks that a query gives the stock connector's answer through the cache. "$" stands for the catalog.
func (e *engine) same(t *testing.T, catalog, sql string, session ...string) {
	t.Helper()
	run := func(catalog string) trino.Result {
		result := e.server.Query(t, strings.ReplaceAll(sql, "$", catalog), session...)
		slices.SortFunc(result.Rows, func(a, b []any) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		return result
	}
	cached := run("cached_" + catalog)
	sameRows(t, sql, cached.Rows, run(catalog).Rows)
	if shown := e.figuresOf(t, cached.ID); shown.served() == 0 || shown["directBytes"] > 0 {
		t.Errorf("%.200s went round the cache: %v", sql, shown)
	}
}

// checkTPCH writes the tables through the plug-in, and runs the 22 queries that come with Trino's generator.
func (e *engine) checkTPCH(t *testing.T, catalog string, with func(table string) string) {
	tables := []string{"lineitem", "orders", "customer", "partsupp", "part", "supplier", "nation", "region"}
	for _, table := range tables {
		var columns []string
		for _, column := range e.server.Query(t, "DESCRIBE tpch.tiny."+table).Rows {
			if name := fmt.Sprint(column[0]); column[1] == "double" { // whose sums depend on the order
				columns = append(columns, "CAST("+name+" AS decimal(12, 2)) AS "+name)
			} else {
				columns = append(columns, name)
			}
		}
		e.server.Query(t, fmt.Sprintf("CREATE TABLE cached_%s.sales.%s WITH (%s) AS SELECT %s FROM tpch.tiny.%[2]s", catalog, table, with(table), strings.Join(columns, ", ")))
	}

	jars, _ := filepath.Glob(cluster.Tool(t, "trino", "opt/trino-server/plugin/tpch") + "/tpch-*.jar") // the pattern is well formed
	jar, err := zip.OpenReader(jars[0])
	check(t, err)
	defer jar.Close()
	var names []string
	for _, table := range tables {
		names = append(names, table+" AS (SELECT * FROM $.sales."+table+")")
	}
	view := regexp.MustCompile(`(?s)CREATE OR REPLACE VIEW (\w+) AS(.*?);`)
	for i := 1; i <= 22; i++ {
		text, err := fs.ReadFile(jar, fmt.Sprintf("io/trino/tpch/queries/q%d.sql", i))
		check(t, err)
		sql := strings.TrimRight(view.ReplaceAllString(string(text), "WITH $1 AS ($2)"), "; \n")
		e.same(t, catalog, "WITH "+strings.Join(names, ", ")+" SELECT * FROM (\n"+sql+"\n)")
	}
}

func (e *engine) checkBuckets(t *testing.T, catalog string, with func(table string) string) {
	for table, key := range map[string]string{"orders": "o_orderkey", "lineitem": "l_orderkey"} {
		e.server.Query(t, fmt.Sprintf("CREATE TABLE cached_%s.sales.bucketed_%s WITH (%s, bucketed_by = ARRAY['%s'], bucket_count = 4) AS SELECT %[4]s FROM tpch.tiny.%[2]s",
			catalog, table, with("bucketed_"+table), key))
	}
	e.same(t, catalog, "SELECT count(*), sum(o_orderkey) FROM $.sales.bucketed_orders JOIN $.sales.bucketed_lineitem ON o_orderkey = l_orderkey", "join_distribution_type=PARTITIONED")
	e.same(t, catalog, "SELECT l_orderkey, count(*) FROM $.sales.bucketed_lineitem GROUP BY 1")
}
