//go:build real || engines

// Package plugins runs the engine plug-ins in stock Trino, Presto and Spark, against the real programs,
// MinIO and HDFS. The tag "real" has one short test, and "engines" has them all.
package plugins

import (
	"fmt"
	"os"
	"testing"

	"github.com/lakecache/lakecache/test/sandbox"
)

// Presto and Spark listen on all addresses, and nodes must come back on their ports.
func TestMain(m *testing.M) {
	sandbox.Enter()
	os.Exit(m.Run())
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sameRows(t *testing.T, what string, got, want [][]any) {
	t.Helper()
	if len(want) == 0 || fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%.200s: got %.300s, want %.300s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}
