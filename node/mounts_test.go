package node

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
)

// noBuckets is a store in which no bucket exists.
type noBuckets struct{ origin.Origin }

func (s noBuckets) Bucket(*lake.Mount) origin.Origin            { return s }
func (noBuckets) Buckets(context.Context) ([]lake.Entry, error) { return nil, nil }
func (noBuckets) Stat(context.Context, string) (lake.Info, error) {
	return lake.Info{}, lake.ErrNotFound
}

func wildcardNode(t testing.TB, metrics prometheus.Registerer) *Node {
	mounts, err := lake.NewMounts(lake.Mount{Name: "*", URI: "s3://*"})
	if err != nil {
		t.Fatal(err)
	}
	n, err := New(Config{
		Dirs: []string{t.TempDir()}, CapacityBytes: 1 << 30, Metrics: metrics,
		Mounts: mounts, Origins: map[string]origin.Origin{"*": noBuckets{}},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { n.Close() })
	return n
}

func tryName(t testing.TB, n *Node, name any) {
	if _, err := n.Open(t.Context(), lake.Request{Path: lake.Path(fmt.Sprint(name, "/db/table/f"))}); !errors.Is(err, lake.ErrNotFound) {
		t.Fatalf("mount %v gives %v", name, err)
	}
}

func TestAFloodOfNamesLeavesFewMountsAndSeries(t *testing.T) {
	registry := prometheus.NewRegistry()
	n := wildcardNode(t, registry)
	count := func() int {
		series, err := testutil.GatherAndCount(registry)
		if err != nil {
			t.Fatal(err)
		}
		return series
	}
	busy, _ := n.mount("busy")
	var series int
	for i := range 4 * maxExpanded {
		if tryName(t, n, i); i%100 == 0 {
			tryName(t, n, "busy")
		}
		if i == 2*maxExpanded {
			series = count()
		}
	}
	if now, _ := n.mount("busy"); now != busy {
		t.Error("the mount in use was dropped")
	}
	if kept := len(n.mounts.inForce.Load().expanded.byName); kept > maxExpanded || count() != series {
		t.Errorf("%d mounts are kept, and the series went from %d to %d", kept, series, count())
	}
}

func BenchmarkTryingNames(b *testing.B) {
	n := wildcardNode(b, nil)
	for i := 0; b.Loop(); i++ {
		tryName(b, n, i)
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.HeapAlloc)/(1<<20), "MiB-heap")
}
