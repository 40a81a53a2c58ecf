//go:build engines

package engines

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/test/engines/trino"
)

// A trinoTable is queried through the catalog of its connector's name, and written through the one that is
// named "direct_" and the same.
type trinoTable struct {
	engine                      *trino.Server
	connector, name, properties string
}

// withHistory has many small files. A filter is given as cachectl takes it, and in SQL.
func (tt trinoTable) withHistory(filters ...[2]string) writtenTable {
	const batchRows = 5000
	return writtenTable{
		path: tt.path(), hasDeletes: tt.isIceberg(),
		build: func(t *testing.T) []ownList {
			tt.create(t, tt.rows(0, batchRows))
			tt.run(t, "INSERT INTO $T "+tt.rows(1, batchRows))
			early := ownList{Snapshot: tt.snapshot(t), Files: tt.live(t)}
			tt.run(t, "DELETE FROM $T WHERE id % 7 = 0", "ALTER TABLE $T EXECUTE optimize", "INSERT INTO $T "+tt.rows(2, batchRows),
				"UPDATE $T SET other = 'x' WHERE id < 50", "DELETE FROM $T WHERE id % 101 = 0")
			tt.swapNames(t)
			lists := []ownList{tt.current(t), early}
			for _, f := range filters {
				lists = append(lists, ownList{Where: f[0], Files: tt.column(t, `SELECT DISTINCT "$path" FROM $T WHERE `+f[1]), least: true})
			}
			return lists
		},
		commit: func(t *testing.T, n int) {
			tt.run(t, []string{"ALTER TABLE $T EXECUTE optimize", "INSERT INTO $T " + tt.rows(10+n, batchRows), fmt.Sprint("DELETE FROM $T WHERE id % 50 = ", n)}[n%3])
		},
		query: func(t *testing.T, columns string) {
			if columns == "*" {
				tt.query(t, "id, note, other, stamp, region")
				return
			}
			// By default Trino reads all columns of files this small. inOneFile keeps the defaults.
			byColumn := []string{tt.connector + ".parquet_small_file_threshold=0B"}
			if tt.isIceberg() {
				byColumn = append(byColumn, "iceberg.orc_tiny_stripe_threshold=0B", "iceberg.orc_max_merge_distance=0B")
			}
			tt.query(t, columns, byColumn...)
		},
	}
}

// inOneFile has 10 MB, of which Trino reads only the columns that it needs. It takes no commits.
func (tt trinoTable) inOneFile() writtenTable {
	return writtenTable{
		path: tt.path(),
		build: func(t *testing.T) []ownList {
			tt.create(t, tt.rows(0, 15_000))
			tt.swapNames(t)
			return []ownList{{Files: tt.live(t)}}
		},
		query: func(t *testing.T, columns string) { tt.query(t, columns) },
	}
}

func (tt trinoTable) path() string    { return "lake/trino/" + tt.name }
func (tt trinoTable) isIceberg() bool { return tt.connector == "iceberg" }

// rows returns a query for up to 15,000 rows, of which each region has some on both days.
func (tt trinoTable) rows(batch, n int) string {
	stamp := "DATE '2024-01-31'"
	if tt.isIceberg() {
		stamp = "IF(o_orderkey / 4 % 2 = 0, TIMESTAMP '2024-01-31 12:00:00.000000', TIMESTAMP '2024-02-01 12:00:00.000000')"
	}
	noise := func(column int) string {
		return fmt.Sprintf(`array_join(transform(sequence(1, 5), i -> to_base64(sha512(to_big_endian_64(o_orderkey * 100 + i * 10 + %d)))), '')`, batch*10_000_000+column)
	}
	return fmt.Sprintf(`SELECT o_orderkey + %d AS id, %s AS note, %s AS other, %s AS stamp,
		CAST(IF(o_orderkey %% 2 = 0, 'eu', 'a b/100%%+') AS varchar) AS region FROM tpch.tiny.orders WHERE o_orderkey <= %d`,
		batch*100_000, noise(1), noise(2), stamp, 4*n)
}

func (tt trinoTable) create(t *testing.T, rows string) {
	tt.run(t, "CREATE SCHEMA IF NOT EXISTS direct_"+tt.connector+".trino",
		fmt.Sprintf("CREATE TABLE $T WITH (location = 's3://%s', %s) AS %s", tt.path(), tt.properties, rows))
}

func (tt trinoTable) swapNames(t *testing.T) {
	tt.run(t, "ALTER TABLE $T RENAME COLUMN note TO spare", "ALTER TABLE $T RENAME COLUMN other TO note", "ALTER TABLE $T RENAME COLUMN spare TO other")
}

func (tt trinoTable) snapshot(t *testing.T) string {
	if tt.isIceberg() {
		return tt.column(t, "SELECT snapshot_id FROM "+tt.direct("$refs"))[0]
	}
	return tt.column(t, "SELECT max(version) FROM "+tt.direct("$history"))[0]
}

func (tt trinoTable) live(t *testing.T) []string {
	if tt.isIceberg() {
		return tt.column(t, "SELECT file_path FROM "+tt.direct("$files")+" WHERE content = 0")
	}
	return tt.column(t, `SELECT DISTINCT "$path" FROM $T`)
}

// current lists what withHistory has built. Trino 434 counts delete files, but doesn't name them.
func (tt trinoTable) current(t *testing.T) ownList {
	if !tt.isIceberg() {
		return ownList{Files: tt.live(t), checkpoint: fmt.Sprintf("s3://%s/_delta_log/%020d.checkpoint.parquet", tt.path(), 6)}
	}
	deletes, err := strconv.Atoi(tt.column(t, "SELECT summary['total-delete-files'] FROM "+tt.direct("$snapshots")+" WHERE snapshot_id = "+tt.snapshot(t))[0])
	if err != nil || deletes == 0 {
		t.Errorf("Trino counts %d delete files: %v", deletes, err)
	}
	return ownList{Files: tt.live(t), deletes: deletes}
}

func (tt trinoTable) query(t *testing.T, columns string, session ...string) {
	t.Helper()
	tt.engine.Query(t, fmt.Sprintf("SELECT checksum(ROW(%s)) FROM %s.trino.%s", columns, tt.connector, tt.name), session...)
}

// direct names the table, or with a suffix one of those that describe it, around the cache.
func (tt trinoTable) direct(suffix string) string {
	return fmt.Sprintf(`direct_%s.trino."%s%s"`, tt.connector, tt.name, suffix)
}

// run takes $T for the table.
func (tt trinoTable) run(t *testing.T, statements ...string) (last trino.Result) {
	t.Helper()
	for _, s := range statements {
		last = tt.engine.Query(t, strings.ReplaceAll(s, "$T", tt.direct("")))
	}
	return last
}

// column returns a query's first column, which must have a value.
func (tt trinoTable) column(t *testing.T, query string) (values []string) {
	t.Helper()
	for _, row := range tt.run(t, query).Rows {
		values = append(values, fmt.Sprint(row[0]))
	}
	if len(values) == 0 {
		t.Fatalf("no rows: %s", query)
	}
	return values
}
