package node_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
)

// waits counts the heartbeats of one read.
type waits struct{ atomic.Int64 }

func (w *waits) Waiting()          { w.Add(1) }
func (*waits) Serving(lake.Source) {}

// holdReads makes origin reads wait until release is called.
func (w *world) holdReads() (release func()) {
	held := make(chan struct{})
	w.beforeRead = func(ctx context.Context, _ string) error {
		select {
		case <-held:
		case <-ctx.Done():
		}
		return ctx.Err()
	}
	return sync.OnceFunc(func() { close(held) })
}

func TestReadersOfAColdPageShareOneFetch(t *testing.T) {
	w := newWorld(t)
	members := []*member{w.start("a"), w.start("b"), w.start("c")}
	data := w.write("f", page)
	release := w.holdReads()
	watchers := make([]waits, 100)
	var wg sync.WaitGroup
	for i := range watchers {
		wg.Go(func() {
			got, _, err := members[i%3].try(t.Context(), lake.Request{Path: "lake/f", Watcher: &watchers[i]}, int64(i), 100)
			if err != nil || !bytes.Equal(got, data[i:i+100]) {
				t.Errorf("reader %d got wrong bytes: %v", i, err)
			}
		})
	}
	for i := range watchers {
		eventually(t, "every reader says that it is waiting", func() bool { return watchers[i].Load() > 0 })
	}
	release()
	wg.Wait()
	equal(t, "origin reads", w.reads.Load(), 1)
}

func TestAFetchOutlivesItsFirstCaller(t *testing.T) {
	w := newWorld(t)
	m := w.start("a")
	data := w.write("f", page)
	release := w.holdReads()
	ctx, cancel := context.WithCancel(t.Context())
	failed := make(chan error)
	go func() { _, _, err := m.try(ctx, at("lake/f"), 0, -1); failed <- err }()
	eventually(t, "the fetch has begun", func() bool { return w.reads.Load() == 1 })
	cancel()
	fails(t, <-failed, context.Canceled)
	release()
	eventually(t, "the page lands", func() bool { return len(m.ExtentsOf("lake/f")) == 1 })
	m.expect(t, at("lake/f"), data, lake.FromCache)
}

func TestAdjacentMissesBecomeOneRequest(t *testing.T) {
	w := newWorld(t)
	m := w.start("a")
	data := w.write("f", 20*page+5)
	_, tally, _ := m.try(t.Context(), at("lake/f"), 10*page+1, 1)
	equal(t, "bytes fetched for one byte", tally.FetchedBytes, page)

	got, tally, err := m.try(t.Context(), at("lake/f"), 0, -1)
	if err != nil || !bytes.Equal(got, data) {
		t.Fatalf("wrong bytes: %v", err)
	}
	equal(t, "origin reads", w.reads.Load(), 3)
	equal(t, "hit bytes", tally.CacheBytes(), page)
	equal(t, "bytes fetched", m.Status().OriginFetchedBytes, int64(len(data)))
}

type stalledWriter struct {
	stalled *atomic.Int64
	ctx     context.Context
}

func (s stalledWriter) Write([]byte) (int, error) {
	s.stalled.Add(1)
	<-s.ctx.Done()
	return 0, s.ctx.Err()
}

func TestStalledClientsHoldUpNoOne(t *testing.T) {
	for _, policy := range []string{"default: admit", "default: skip"} {
		t.Run(policy, func(t *testing.T) {
			w := newWorld(t)
			m := w.start("a", rules(policy), func(c *node.Config) { c.InFlightBytes, c.CapacityBytes = 8*page, 1<<20 })
			ctx, cancel := context.WithCancel(t.Context())
			var stalled atomic.Int64
			var wg sync.WaitGroup
			for i := range 100 {
				w.write(fmt.Sprint("f", i), 8*page)
				f := must(m.Open(ctx, at(lake.Path(fmt.Sprint("lake/f", i)))))
				wg.Go(func() { _, _ = f.Copy(ctx, node.WriterSink(stalledWriter{&stalled, ctx}), 0, 8*page) })
			}
			eventually(t, "100 clients have stalled", func() bool { return stalled.Load() == 100 })
			data := w.write("other", 50*page)
			if got, _, err := m.try(t.Context(), at("lake/other"), 0, -1); err != nil || !bytes.Equal(got, data) {
				t.Errorf("wrong bytes beside stalled clients: %v", err)
			}
			cancel()
			wg.Wait()
		})
	}
}

// A lateWriter dawdles over its first bytes, which lets the fetches run ahead.
type lateWriter struct{ got []byte }

func (w *lateWriter) Write(p []byte) (int, error) {
	if w.got == nil {
		time.Sleep(200 * time.Millisecond)
	}
	w.got = append(w.got, p...)
	return len(p), nil
}

func TestAReadThatOutrunsItsRoomFetchesNothingTwice(t *testing.T) {
	for name, option := range map[string]func(*node.Config){
		"a small quota": func(c *node.Config) {
			c.Policy, c.InFlightBytes = parsePolicy("rules: [{scope: lake/s, quota: 32KiB}]"), 64*page
		},
		"a full disk": func(c *node.Config) { c.MinFreeBytes = 1 << 60 },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			m := w.start("a", option)
			data := w.write("s/t/f", 64*page)
			f := must(m.Open(t.Context(), at("lake/s/t/f")))
			late := new(lateWriter)
			if _, err := f.Copy(t.Context(), node.WriterSink(late), 0, 64*page); err != nil || !bytes.Equal(late.got, data) {
				t.Fatalf("wrong bytes: %v", err)
			}
			equal(t, "bytes fetched", m.Status().OriginFetchedBytes, 64*page)
		})
	}
}

func TestAHungOriginLeavesMemoryForAnother(t *testing.T) {
	w, hung := newWorld(t), newWorld(t)
	defer hung.holdReads()()
	m := w.start("a", func(c *node.Config) {
		c.Mounts = must(lake.NewMounts(*must(w.mounts.Get("lake")), must(lake.ParseMount("far=hdfs://far/"))))
		c.Origins["far"], c.InFlightBytes = hung, 4*page
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	watchers := make([]waits, 8)
	for i := range watchers {
		hung.write(fmt.Sprint(i), page)
		f := must(m.Open(ctx, lake.Request{Path: lake.Path(fmt.Sprint("far/", i)), Watcher: &watchers[i]}))
		watchers[i].Store(0)
		wg.Go(func() { _, _ = f.ReadAt(ctx, make([]byte, 10), 0) })
	}
	for i := range watchers {
		eventually(t, "every read of the hung origin waits", func() bool { return watchers[i].Load() > 0 })
	}
	data := w.write("f", page)
	if got, _, err := m.try(ctx, at("lake/f"), 0, -1); err != nil || !bytes.Equal(got, data) {
		t.Errorf("wrong bytes beside a hung origin: %v", err)
	}
}

func TestWhatIsNotKeptIsFetchedExactly(t *testing.T) {
	for name, c := range map[string]struct {
		policy string
		mark   func(*lake.Info)
	}{
		"skipped":      {"default: skip", func(info *lake.Info) { info.SettlesAt = time.Time{} }},
		"just written": {"default: admit", func(info *lake.Info) { info.SettlesAt = time.Now().Add(time.Hour) }},
		"uncacheable":  {"default: admit", func(info *lake.Info) { info.SettlesAt, info.Uncacheable = time.Time{}, true }},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.afterStat = c.mark
			m := w.start("a", rules(c.policy))
			data := w.write("f", 100*page)
			got, tally, err := m.try(t.Context(), at("lake/f"), 10, page)
			if err != nil || !bytes.Equal(got, data[10:10+page]) {
				t.Fatalf("wrong bytes: %v", err)
			}
			equal(t, "filtered bytes", tally.Bytes[lake.MissFiltered], page)
			equal(t, "origin bytes", w.bytes.Load(), page)
			equal(t, "pages", m.Status().Pages, 0)
		})
	}
}

func TestADamagedPageIsFetchedAgain(t *testing.T) {
	w := newWorld(t)
	m := w.start("a")
	data := w.write("f", page)
	m.expect(t, at("lake/f"), data, lake.MissCold)
	m.expect(t, at("lake/f"), data, lake.FromCache)
	if err := os.Truncate(m.pageFiles()[0], 100); err != nil {
		t.Fatal(err)
	}
	m.expect(t, at("lake/f"), data, lake.MissDamaged)
	m.expect(t, at("lake/f"), data, lake.FromCache)
}

func TestAnEvictedPageSaysSoAndTakesItsRecord(t *testing.T) {
	w := newWorld(t)
	m := w.start("a", func(c *node.Config) { c.CapacityBytes = 512 << 10 })
	first := w.write("first", page)
	m.expect(t, at("lake/first"), first, lake.MissCold)
	m.Status() // which waits for the write
	w.write("warmed", 200*page)
	_, _, err := m.try(t.Context(), lake.Request{Path: "lake/warmed", Purpose: lake.Upkeep}, 0, -1)
	equal(t, "warming's error", err, nil)
	equal(t, "files", m.Status().Files, 1)
	m.expect(t, at("lake/first"), first, lake.MissEvicted)
}

func TestARestartKeepsPagesUnlessTheirSizeChanges(t *testing.T) {
	w := newWorld(t)
	m := w.start("")
	data := w.write("f", 64*page)
	m.expect(t, at("lake/f"), data, lake.MissCold)
	id := m.ID()

	m = w.restart(m)
	equal(t, "ID", m.ID(), id)
	m.expect(t, at("lake/f"), data, lake.FromCache)

	m = w.restart(m, func(c *node.Config) { c.CapacityBytes = 256 << 10 })
	eventually(t, "the node has shrunk", func() bool { s := m.Status(); return !s.Restoring && s.UsedBytes <= 256<<10 && s.Pages > 0 })

	m = w.restart(m, func(c *node.Config) { c.PageBytes, c.CapacityBytes = 2*page, 64<<20 })
	eventually(t, "the records are gone too", func() bool { return m.Status().Files == 0 })
	m.expect(t, at("lake/f"), data, lake.MissCold)
}

func TestPurge(t *testing.T) {
	w := newWorld(t)
	m := w.start("a")
	files := map[lake.Path][]byte{}
	for _, key := range []string{"db/sales/f", "db/sales_pii/f", "db/logs/f"} {
		p := lake.Path("lake/" + key)
		files[p] = w.write(key, page)
		m.expect(t, at(p), files[p], lake.MissCold)
	}
	equal(t, "files purged by path", must(m.Purge("lake/db/sales", "")), 1)
	equal(t, "files purged by scope", must(m.Purge("", "lake/db/logs")), 1)
	m.expect(t, at("lake/db/sales_pii/f"), files["lake/db/sales_pii/f"], lake.FromCache)

	// A fill that began before a purge leaves nothing.
	release, reads := w.holdReads(), w.reads.Load()
	var wg sync.WaitGroup
	wg.Go(func() { _, _, _ = m.try(t.Context(), at("lake/db/sales/f"), 0, -1) })
	eventually(t, "the fill has begun", func() bool { return w.reads.Load() > reads })
	must(m.Purge("lake/db/sales", ""))
	release()
	wg.Wait()
	eventually(t, "the fill has ended", func() bool {
		_, tally, _ := m.try(t.Context(), lake.Request{Path: "lake/db/sales/f"}, 0, -1)
		if tally.CacheBytes() > 0 {
			t.Fatal("the purged fill left a page")
		}
		return tally.FetchedBytes > 0
	})

	m.SetBypass(true)
	m.expect(t, at("lake/db/sales_pii/f"), files["lake/db/sales_pii/f"], lake.MissDiskUnavailable)
}
