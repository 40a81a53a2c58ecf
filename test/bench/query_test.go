//go:build bench

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// A scan is a query that hashes every value of some columns.
type scan struct {
	name    string
	table   parquet
	columns []int // nil is all
	// originBytes is its target when cold, as a multiple of the bytes with no cache.
	originBytes target
}

func twoOfHundred() scan    { return scan{"2-of-100", hundredColumns(), []int{17, 64}, 1.3} }
func twoOfSixteen() scan    { return scan{"2-of-16", sixteenColumns(), []int{1, 8}, noTarget} }
func threeOfSixteen() scan  { return scan{"3-of-16", sixteenColumns(), []int{1, 6, 11}, 1.1} }
func allOfSixteen() scan    { return scan{"all-16", sixteenColumns(), nil, noTarget} }
func allOfSmallFiles() scan { return scan{"small-files", smallFiles(), nil, noTarget} }

// selection returns the query up to FROM, with each column's name put into a format.
func (s scan) selection(format string) string {
	columns := s.columns
	if columns == nil {
		for i := range s.table.columns {
			columns = append(columns, i)
		}
	}
	parts := []string{"SELECT count(*)"}
	for _, i := range columns {
		parts = append(parts, fmt.Sprintf(format, fmt.Sprint("c", i)))
	}
	return strings.Join(parts, ", ")
}

// A query runs by one way, and gives its rows.
type query func(way) (answer string, took time.Duration)

// An engine gets ready to scan the copy of a table that lies in a folder of a bucket.
type engine func(b *testing.B, s scan, bucket, folder string) query

// expecting returns a turn that fails unless the query gives an answer.
func (q query) expecting(b *testing.B, w way, want string) func() time.Duration {
	return func() time.Duration {
		got, took := q(w)
		if got != want {
			b.Fatalf("by way of %s the answer is %s, not %s", w.name, got, want)
		}
		return took
	}
}

// coldQueries gives each turn a new copy of the table. The first way has no cache.
func (l *distantLake) coldQueries(b *testing.B, e engine, s scan, ways []way) []cost {
	onNewCopy := func(w way) query { return e(b, s, w.bucket, l.newCopy(b, s.table)) }
	want, _ := onNewCopy(ways[0])(ways[0])
	costs := l.compare(b, ways, func(w way) func() time.Duration { return onNewCopy(w).expecting(b, w, want) })
	checkCold(b, costs)
	return costs
}

// coldCases runs the cases that DuckDB and Trino share. Start is called only for one that is selected.
func (l *distantLake) coldCases(b *testing.B, name string, start func() (engine, []way)) {
	r := newReport(b, fmt.Sprintf("%s on new files, with MinIO %v", name, l.link))
	for _, s := range []scan{twoOfHundred(), threeOfSixteen(), allOfSixteen()} {
		b.Run("cold-"+s.name, func(b *testing.B) {
			e, ways := start()
			c := l.coldQueries(b, e, s, ways)
			r.add(b, c, timeBeside(c[0], 1.1), bytesBeside(c[0], s.originBytes), requestsBeside(c[0], 1), diskBeside(c[0], noTarget))
		})
	}
}
