//go:build engines

package engines

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/engines/trino"
	"github.com/lakecache/lakecache/test/minio"
)

// A writtenTable is written around the cache, and queried through it. It has the columns id and note, and
// others as long as note.
type writtenTable struct {
	// path is its folder, and its scope.
	path string
	// build makes it, with updates, deletes and a compaction. It returns the writer's own lists of its files, of
	// which the first is of all that are live.
	build  func(t *testing.T) []ownList
	commit func(t *testing.T, n int)
	// query reads one column, or "*".
	query func(t *testing.T, columns string)
	// hasDeletes says that build leaves delete files.
	hasDeletes bool
}

type ownList struct {
	Snapshot, Where string
	Files           []string
	// least says that the list has only the files with a matching row, so ours may be longer.
	least bool
}

// pythonTables runs a script that takes calls as lines of JSON, [VERB, TABLE, ARGUMENT...], and answers each with a line.
func pythonTables(t *testing.T, format, schema, origin, cache string, names ...string) (tables []writtenTable) {
	cmd := exec.CommandContext(t.Context(), cluster.Tool(t, format, "bin/python"), "testdata/"+format+"_writer.py", origin, cache)
	cmd.Env, cmd.Stderr = append(os.Environ(), minio.Env()...), os.Stderr
	in, err := cmd.StdinPipe()
	check(t, err)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it ends by being killed
	answers := json.NewDecoder(out)
	call := func(t *testing.T, arguments ...any) (lists []ownList) {
		t.Helper()
		check(t, json.NewEncoder(in).Encode(arguments))
		check(t, answers.Decode(&lists))
		return lists
	}
	for _, name := range names {
		tables = append(tables, writtenTable{
			path:   "lake/" + schema + "/" + name,
			build:  func(t *testing.T) []ownList { return call(t, "build", name) },
			commit: func(t *testing.T, n int) { call(t, "commit", name, n) },
			query:  func(t *testing.T, columns string) { call(t, "query", name, columns) },
		})
	}
	return tables
}

// trinoTable needs the catalog of that name, and one that is named "direct_" and the same.
func trinoTable(engine *trino.Server, catalog, name, properties string, filters ...[2]string) writtenTable {
	table, isIceberg := "direct_"+catalog+".trino."+name, catalog == "iceberg"
	stamp := "DATE '2024-01-31'"
	if isIceberg {
		stamp = "IF(o_orderkey / 4 % 2 = 0, TIMESTAMP '2024-01-31 12:00:00.000000', TIMESTAMP '2024-02-01 12:00:00.000000')"
	}
	rows := func(batch int) string {
		return fmt.Sprintf(`SELECT o_orderkey + %d AS id, noise(1) AS note, noise(2) AS other,
			%s AS stamp,
			CAST(IF(o_orderkey %% 2 = 0, 'eu', 'a b/100%%+') AS varchar) AS region FROM tpch.tiny.orders WHERE o_orderkey < 20000`, batch*100_000, stamp)
	}
	noise := func(column int) string {
		return fmt.Sprintf(`array_join(transform(sequence(1, 5), i -> to_base64(sha512(to_big_endian_64(o_orderkey * 100 + i * 10 + %d)))), '')`, column)
	}
	run := func(t *testing.T, statements ...string) {
		t.Helper()
		for _, s := range statements {
			engine.Query(t, strings.NewReplacer("$T", table, "noise(1)", noise(1), "noise(2)", noise(2)).Replace(s))
		}
	}
	column := func(t *testing.T, query string) (values []string) {
		for _, row := range engine.Query(t, query).Rows {
			values = append(values, fmt.Sprint(row[0]))
		}
		return values
	}
	live := func(t *testing.T) []string {
		if isIceberg {
			return column(t, fmt.Sprintf(`SELECT file_path FROM direct_iceberg.trino."%s$files" WHERE content = 0`, name))
		}
		return column(t, `SELECT DISTINCT "$path" FROM `+table)
	}
	return writtenTable{
		path: "lake/trino/" + name, hasDeletes: isIceberg,
		build: func(t *testing.T) []ownList {
			run(t, "CREATE SCHEMA IF NOT EXISTS direct_"+catalog+".trino",
				fmt.Sprintf("CREATE TABLE $T WITH (location = 's3://lake/trino/%s', %s) AS %s", name, properties, rows(0)), "INSERT INTO $T "+rows(1))
			newest := fmt.Sprintf(`SELECT max(version) FROM direct_%s.trino."%s$history"`, catalog, name)
			if isIceberg {
				newest = fmt.Sprintf(`SELECT snapshot_id FROM direct_iceberg.trino."%s$refs"`, name)
			}
			early := ownList{Snapshot: column(t, newest)[0], Files: live(t)}
			run(t, "DELETE FROM $T WHERE id % 7 = 0", "ALTER TABLE $T EXECUTE optimize", "INSERT INTO $T "+rows(2),
				"UPDATE $T SET other = 'x' WHERE id < 50", "DELETE FROM $T WHERE id % 101 = 0",
				"ALTER TABLE $T RENAME COLUMN note TO spare", "ALTER TABLE $T RENAME COLUMN other TO note", "ALTER TABLE $T RENAME COLUMN spare TO other")
			lists := []ownList{{Files: live(t)}, early}
			for _, f := range filters {
				lists = append(lists, ownList{Where: f[0], Files: column(t, `SELECT DISTINCT "$path" FROM `+table+" WHERE "+f[1]), least: true})
			}
			return lists
		},
		commit: func(t *testing.T, n int) {
			run(t, []string{"ALTER TABLE $T EXECUTE optimize", "INSERT INTO $T " + rows(10+n), fmt.Sprint("DELETE FROM $T WHERE id % 50 = ", n)}[n%3])
		},
		query: func(t *testing.T, columns string) {
			engine.Query(t, fmt.Sprintf("SELECT checksum(ROW(%s)) FROM %s.trino.%s", strings.Replace(columns, "*", "id, note, other, stamp, region", 1), catalog, name))
		},
	}
}
