package stats

import (
	"fmt"
	"log/slog"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/lakecache/lakecache/lake"
)

func hit(name string, at time.Time) *Read {
	read := &Read{Table: lake.Scope(name), QueryID: name, Client: name, Ended: at, Tally: lake.Tally{Reads: 1}}
	read.Tally.Bytes[lake.FromCache] = 10
	return read
}

func newRecorder() *Recorder { return NewRecorder(time.Second, slog.New(slog.DiscardHandler)) }

func TestNamesAreBounded(t *testing.T) {
	const reads = 2 * queriesKept
	r, now := newRecorder(), time.Now()
	for i := range reads {
		r.Record(hit("busy", now))
		r.Record(hit(strconv.Itoa(i), now))
	}
	busy, _ := r.Query("busy")
	_, first := r.Query("0")
	got := fmt.Sprint(busy.Reads, first, len(r.Queries(reads)), len(r.Tables(time.Time{})), len(r.Clients(time.Time{})), r.Total().CacheBytes(),
		testutil.CollectAndCount(r, "lakecache_table_served_bytes_total"))
	if want := fmt.Sprint(reads, false, queriesKept, namesKept, namesKept, 20*reads, 3*(TableLabels+1)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOldMinutesFallOut(t *testing.T) {
	r, start := newRecorder(), time.Unix(1_700_000_000, 0)
	for minute := range 40 {
		r.Record(hit("t", start.Add(time.Duration(minute)*time.Minute)))
	}
	if rows := r.Tables(start.Add(34*time.Minute + time.Second)); len(rows) != 1 || rows[0].Reads != 5 {
		t.Errorf("the last five minutes have %+v", rows)
	}
	if rows := r.Tables(start.Add(time.Hour)); len(rows) != 0 {
		t.Errorf("an idle table is listed: %+v", rows)
	}
}

func TestAQueryOfSeveralClientsBelongsToNone(t *testing.T) {
	r := newRecorder()
	for _, client := range []string{"a", "b", "a"} {
		read := hit("q", time.Now())
		read.Client = client
		r.Record(read)
	}
	if q, _ := r.Query("q"); q.Client != "" || q.Reads != 3 {
		t.Errorf("got %+v", q)
	}
}

func TestAQuestionWaitsBrieflyForAReadThatIsEnding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRecorder()
		for i, reads := range []func() int64{
			func() int64 { return r.Total().Reads },
			func() int64 { q, _ := r.Query("q"); return q.Reads },
			func() int64 { return r.Queries(1)[0].Reads },
			func() int64 { return r.Tables(time.Time{})[0].Reads },
		} {
			r.Expect()
			time.AfterFunc(catchUpTime/2, func() { r.Record(hit("q", time.Now())) })
			if got := reads(); got != int64(i+1) {
				t.Errorf("question %d saw %d reads", i, got)
			}
		}
		r.Expect() // and stalls
		began := time.Now()
		if r.Total(); time.Since(began) > catchUpTime {
			t.Errorf("a stalled read held up a question for %v", time.Since(began))
		}
	})
}

func TestRecordNeitherWaitsForAQuestionNorAllocates(t *testing.T) {
	r, read := newRecorder(), hit("q", time.Now())
	r.Record(read)
	r.lockCurrent()
	r.Record(read)
	r.mu.Unlock()
	allocs := testing.AllocsPerRun(1, func() {
		for range 1000 {
			r.Record(read)
		}
	})
	if q, _ := r.Query("q"); allocs != 0 || q.Reads != 2002 {
		t.Errorf("%v allocations, and %d reads of 2002", allocs, q.Reads)
	}
}

// BenchmarkMillionNames reports the heap after a tenth of a million distinct query IDs, tables and
// clients, and after all of them.
func BenchmarkMillionNames(b *testing.B) {
	for b.Loop() {
		r, now := newRecorder(), time.Now()
		for i := 1; i <= 1_000_000; i++ {
			r.Record(hit(strconv.Itoa(i), now))
			if i == 100_000 || i == 1_000_000 {
				var memory runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&memory)
				b.ReportMetric(float64(memory.HeapAlloc)/(1<<20), fmt.Sprintf("MiB-at-%d", i))
			}
		}
		runtime.KeepAlive(r)
	}
}

func BenchmarkRecord(b *testing.B) {
	for _, names := range []int{1, 64} {
		b.Run(fmt.Sprint(names, "names"), func(b *testing.B) {
			r := newRecorder()
			reads := make([]*Read, names)
			for i := range reads {
				reads[i] = hit(fmt.Sprint("20240120_120000_", i), time.Now())
			}
			b.RunParallel(func(pb *testing.PB) {
				for i := 0; pb.Next(); i++ {
					r.Expect()
					r.Record(reads[i%names])
				}
			})
		})
	}
}
