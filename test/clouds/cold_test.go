//go:build engines

package clouds

import (
	"bytes"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/lakecache/lakecache/origin/origintest"
)

// BenchmarkColdRead gives the time that new files take through one node and through three, over the time
// with no cache. Each store is 20 ms away, though HDFS's datanode is not.
func BenchmarkColdRead(b *testing.B) {
	content := origintest.Bytes(1, 128<<20)
	for name, start := range map[string]func(testing.TB) store{"GCS": startGCS, "Azure": startAzure, "WebHDFS": startWebHDFS} {
		b.Run(name, func(b *testing.B) {
			s := start(b)
			for _, ids := range [][]string{{"a"}, {"a", "b", "c"}} {
				for work, spans := range map[string][][2]int{"narrow": narrowReads(len(content)), "whole": {{0, len(content)}}} {
					b.Run(fmt.Sprint(work, "/nodes=", len(ids)), func(b *testing.B) { newSite(b, s(b), "1s", ids...).compare(b, content, spans) })
				}
			}
		})
	}
}

func (s site) compare(b *testing.B, content []byte, spans [][2]int) {
	s.delay.Store(int64(20 * time.Millisecond))
	var direct, cached time.Duration
	for i := 0; b.Loop(); i++ {
		key := fmt.Sprint("table/", i)
		must(b, s.Put(key, content))
		for _, span := range spans {
			off, end, began := span[0], span[1], time.Now()
			if _, got := s.Do(http.MethodGet, s.direct(key, off, end), nil, "Range", fmt.Sprintf("bytes=%d-%d", off, end-1)); !bytes.Equal(got, content[off:end]) {
				b.Fatalf("the store gave %.200q", got)
			}
			direct += time.Since(began)
			began = time.Now()
			s.read(b, key, content, off, end)
			cached += time.Since(began)
		}
		must(b, s.Delete(key))
	}
	b.ReportMetric(float64(cached)/float64(direct), "time/direct")
}
