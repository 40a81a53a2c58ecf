package upkeep

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lakecache/lakecache/node"
)

var hotPage = node.Extent{Path: "lake/sales.db/orders/day=2024-01-05/part-00017.parquet", Offset: 1 << 20, Length: 1 << 20}

func idleHot() *Hot { return NewHot(Env{Metrics: prometheus.NewRegistry()}, HotConfig{Hits: 3}) }

func TestAHitIsQueuedOnceAndCostsNoAllocation(t *testing.T) {
	h := idleHot()
	for hits := 1; hits < 100; hits++ {
		if h.Hit(hotPage, hits); len(h.hits) != min(hits/3, 1) {
			t.Fatalf("after %d hits, %d are queued", hits, len(h.hits))
		}
	}
	page := hotPage
	if n := testing.AllocsPerRun(2*queuedHits, func() { page.Offset += 1 << 20; h.Hit(page, 9) }); n > 0 {
		t.Errorf("a hit allocates %v times", n)
	}
	<-h.hits
	if h.Hit(page, 10); len(h.hits) != queuedHits {
		t.Error("a page that found the queue full wasn't queued at its next hit")
	}
}

func BenchmarkHit(b *testing.B) {
	h := idleHot()
	b.ReportAllocs()
	for b.Loop() {
		h.Hit(hotPage, 200)
	}
}
