//go:build bench

package bench

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/minio"
)

// duckDB is an engine. It starts a process each time, since DuckDB keeps what it has read, and times only the query.
func duckDB(b *testing.B, s scan, bucket, folder string) query {
	sql := fmt.Sprintf("%s FROM read_parquet('s3://%s/%s/*')", s.selection("bit_xor(hash(%s))"), bucket, folder)
	return func(w way) (string, time.Duration) {
		cmd := exec.Command(cluster.Tool(b, "clients", "bin/python"), "testdata/scan.py", w.address, sql)
		cmd.Env = append(minio.Env(), "HOME="+b.TempDir())
		out, err := cmd.CombinedOutput()
		nanoseconds, answer, _ := strings.Cut(string(out), " ")
		took, parseErr := time.ParseDuration(nanoseconds + "ns")
		if err != nil || parseErr != nil {
			b.Fatalf("DuckDB by way of %s: %v\n%s", w.name, err, out)
		}
		return answer, took
	}
}

func BenchmarkDuckDB(b *testing.B) {
	l := newLake(b, distantLink())
	l.scanCases(b, "DuckDB", l.newSite(b), func() engine { return duckDB })
}
