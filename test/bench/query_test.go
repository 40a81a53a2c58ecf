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

// warmQueries fills each way's cache, and lets a second pass between its turns, after which a node with
// the default settings checks versions again.
func (l *distantLake) warmQueries(b *testing.B, q query, ways []way) []cost {
	want, _ := q(noCache(l.address))
	lastRan := map[string]time.Time{}
	turn := func(w way) time.Duration {
		defer func() { lastRan[w.name] = time.Now() }()
		return q.expecting(b, w, want)()
	}
	for _, w := range ways {
		turn(w)
	}
	costs := l.compare(b, ways, func(w way) func() time.Duration {
		time.Sleep(time.Until(lastRan[w.name].Add(1100 * time.Millisecond)))
		return func() time.Duration { return turn(w) }
	})
	for _, c := range costs {
		if len(c.way.dirs) > 0 && c.gets.median() > 0 {
			b.Errorf("%s made %v GETs though it was warm", c.way.name, c.gets)
		}
	}
	return costs
}

// trust is the mount options with which a warm query has no need of the origin. The pattern covers
// the tables whose files' names don't show that they are never rewritten.
const trust = "&immutable_for=1h&immutable=sales.db/parquet_*/**&list_for=1h"

// A site is the ways that DuckDB and Trino have to a lake.
type site struct{ direct, nginx, one, three, trustingOne, trustingThree way }

func (l *distantLake) newSite(b *testing.B) site {
	nginx, uri := startNginx(b, l.address, nginxOptions{}), lakeURI(l.address)
	return site{
		direct: noCache(l.address), nginx: way{name: "nginx", address: nginx.address, bucket: "lake", dirs: nginx.dirs},
		one: throughNodes(b, "one node", 1, "lake", uri), three: throughNodes(b, "three nodes", 3, "lake", uri),
		trustingOne:   throughNodes(b, "one node, trusting", 1, "lake", uri+trust),
		trustingThree: throughNodes(b, "three nodes, trusting", 3, "lake", uri+trust),
	}
}

// scanCases runs the cases that DuckDB and Trino share. Start is called only for one that is selected.
func (l *distantLake) scanCases(b *testing.B, name string, at site, start func() engine) {
	warm := newReport(b, fmt.Sprintf("%s on cached files, with MinIO %v", name, l.link))
	cold := newReport(b, fmt.Sprintf("%s on new files, with MinIO %v", name, l.link))
	for _, s := range []scan{twoOfHundred(), threeOfSixteen(), allOfSixteen()} {
		b.Run("cold-"+s.name, func(b *testing.B) {
			c := l.coldQueries(b, start(), s, []way{at.direct, at.one, at.three})
			cold.add(b, c, timeBeside(c[0], 1.1), bytesBeside(c[0], s.originBytes), requestsBeside(c[0], 1), diskBeside(c[0], noTarget))
		})
	}
	for _, s := range []scan{threeOfSixteen(), allOfSixteen()} {
		b.Run("warm-"+s.name, func(b *testing.B) {
			c := l.warmQueries(b, start()(b, s, "lake", l.newCopy(b, s.table)), []way{at.nginx, at.one, at.trustingOne, at.trustingThree})
			warm.add(b, c, timeBeside(c[0], 1), originRequests(0))
		})
	}
}
