package node_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/origin"
)

const uniqueKey = "db/t/part-00000-0c6cbaaf-5e04-4c9d-8959-1088814f58ef-c000.parquet"

// A fickle origin can fail its stats and listings. It counts the listings.
type fickle struct {
	*world
	fault atomic.Pointer[error]
	lists atomic.Int64
}

func (f *fickle) use(c *node.Config) { c.Origins = map[string]origin.Origin{"lake": f} }

func (f *fickle) Stat(ctx context.Context, key string) (lake.Info, error) {
	if err := f.fault.Load(); err != nil {
		return lake.Info{}, *err
	}
	return f.world.Stat(ctx, key)
}

func (f *fickle) ReadDir(ctx context.Context, key string) ([]lake.Entry, error) {
	f.lists.Add(1)
	if err := f.fault.Load(); err != nil {
		return nil, *err
	}
	return f.world.ReadDir(ctx, key)
}

func TestWhichFilesAreTrustedLong(t *testing.T) {
	const hour = "immutable_for=1h"
	for _, c := range []struct {
		options, key     string
		vouched, trusted bool
	}{
		{hour, uniqueKey, false, true},
		{"", uniqueKey, false, false},
		{hour, "db/t/000000_0", false, false},
		{hour + "&immutable=db/", "db/t/000000_0", false, true},
		{hour + "&immutable=db/", "db/t/_delta_log/00000000000000000000.json", true, false},
		{hour + "&immutable=db/", "db/t/metadata/version-hint.text", true, false},
		{"", "db/t/f", true, true},
		{"immutable_for=0", "db/t/f", true, false},
		{"revalidate_after=0", "db/t/f", true, false},
	} {
		w := newWorld(t, c.options)
		m := w.start("a", revalidate(time.Nanosecond))
		w.write(c.key, page)
		for range 2 {
			must(m.Stat(t.Context(), lake.Request{Path: lake.Path("lake/" + c.key), Immutable: c.vouched}))
		}
		equal(t, fmt.Sprintf("%+v", c), w.stats.Load() == 1, c.trusted)
	}
}

func TestAMountThatGoesByRightsIsNeitherTrustedLongNorStale(t *testing.T) {
	f := &fickle{world: newWorld(t, "immutable_for=1h", "stale_if_error=1h", "list_for=1h")}
	must(f.mounts.Get("lake")).PublicOnly = true // but not for its origin, which would refuse the test's folder
	m := f.start("a", f.use, revalidate(time.Nanosecond))
	m.expect(t, at("lake/"+uniqueKey), f.write(uniqueKey, page), lake.MissCold)
	must(m.ReadDir(t.Context(), at("lake/db/t")))
	f.fault.Store(&lake.ErrOrigin)
	_, err := m.Open(t.Context(), lake.Request{Path: "lake/" + uniqueKey, Immutable: true})
	fails(t, err, lake.ErrOrigin)
	_, err = m.ReadDir(t.Context(), at("lake/db/t"))
	fails(t, err, lake.ErrOrigin)
}

func (w *world) shareChecks(c *node.Config) {
	c.Check = func(ctx context.Context, id, _ string, check lake.Check) (lake.Description, error) {
		return w.nodes[id].Check(ctx, check)
	}
}

func TestARefusalAtTheOwnerEndsStaleAnswersElsewhere(t *testing.T) {
	f := &fickle{world: newWorld(t, "stale_if_error=1h", "revalidate_after=0")}
	f.start("a", f.use, f.shareChecks)
	f.start("b", f.use, f.shareChecks)
	owner, other := f.choices("lake/f")[0], f.choices("lake/f")[1]
	other.expect(t, at("lake/f"), f.write("f", page), lake.MissCold)
	f.fault.Store(&lake.ErrDenied)
	_, err := owner.Open(t.Context(), at("lake/f"))
	fails(t, err, lake.ErrDenied)
	f.fault.Store(&lake.ErrOrigin)
	_, err = other.Open(t.Context(), at("lake/f"))
	fails(t, err, lake.ErrOrigin)
}

func TestANodeLearnsAVersionFromItsOwner(t *testing.T) {
	const p = "lake/" + uniqueKey
	w := newWorld(t, "immutable_for=1h")
	w.afterStat = func(info *lake.Info) { info.SettlesAt, info.Owner = time.Time{}, "hive" }
	for _, id := range []string{"a", "b", "c"} {
		w.start(id, w.shareChecks)
	}
	w.write(uniqueKey, page)
	for _, m := range w.nodes {
		equal(t, "the file's owner", must(m.Stat(t.Context(), at(p))).Owner, "hive")
	}
	equal(t, "stats", w.stats.Load(), 1)

	// The notice of a write has reached only a node that doesn't own the file.
	w.write(uniqueKey, 2*page)
	other := w.choices(p)[1]
	other.Forget(p)
	equal(t, "the length", must(other.Stat(t.Context(), at(p))).Length, 2*page)

	// A node that has been pointed at another store has no use for this one's checks.
	_, err := w.choices(p)[0].Check(t.Context(), lake.Check{Request: at(p), MaxAge: time.Hour, Endpoint: "http://127.0.0.1:9"})
	fails(t, err, lake.ErrUnsupported)
}

func TestTheNextChoiceSpeaksForADeadOwner(t *testing.T) {
	f := &fickle{world: newWorld(t, "stale_if_error=1h", "revalidate_after=0")}
	var dead string
	for _, id := range []string{"a", "b", "c"} {
		f.start(id, f.use, func(c *node.Config) {
			c.Check = func(ctx context.Context, id, _ string, check lake.Check) (lake.Description, error) {
				if id == dead {
					return lake.Description{}, errors.New("connection refused")
				}
				return f.nodes[id].Check(ctx, check)
			}
		})
	}
	choices := f.choices("lake/f")
	f.write("f", page)
	dead = choices[0].ID()
	must(choices[1].Stat(t.Context(), at("lake/f")))
	f.fault.Store(&lake.ErrOrigin)
	for _, m := range f.nodes {
		if m.ID() != dead {
			equal(t, "stale", must(m.Describe(t.Context(), at("lake/f"))).Stale, true)
		}
	}
}

func TestAReplicaTakesItsOwnersCheck(t *testing.T) {
	const p = "lake/" + uniqueKey
	w := newWorld(t, "immutable_for=1h")
	w.start("a", w.shareChecks)
	w.start("b", w.shareChecks)
	owner, second := w.choices(p)[0], w.choices(p)[1]
	data := w.write(uniqueKey, page)
	owner.expect(t, at(p), data, lake.MissCold)
	owner.Status()
	equal(t, "copied", must(second.Adopt(t.Context(), owner.ID(), owner.ExtentsOf(p)[0])), page)
	w.restart(second, func(c *node.Config) { c.Check = nil }).expect(t, at(p), data, lake.FromCache)
	equal(t, "stats", w.stats.Load(), 1)
}

func TestAListingThatLeavesAFileOutEndsItsTrust(t *testing.T) {
	w := newWorld(t, "immutable_for=1h")
	m := w.start("a")
	w.write(uniqueKey, page)
	must(m.Open(t.Context(), at("lake/"+uniqueKey)))
	if err := os.Remove(filepath.Join(w.root, uniqueKey)); err != nil {
		t.Fatal(err)
	}
	must(m.List(t.Context(), at("lake"), origin.Query{Prefix: "db/t/other", Limit: 10}))
	must(m.Open(t.Context(), at("lake/"+uniqueKey)))
	must(m.ReadDir(t.Context(), at("lake/db/t")))
	_, err := m.Open(t.Context(), at("lake/"+uniqueKey))
	fails(t, err, lake.ErrNotFound)
}

func TestKeptListings(t *testing.T) {
	f := &fickle{world: newWorld(t, "list_for=1h")}
	m := f.start("a", f.use)
	count := func() string {
		return fmt.Sprint(len(must(m.ReadDir(t.Context(), at("lake/db/t"))).Entries), " after ", f.lists.Load())
	}
	f.write("db/t/a", page)
	equal(t, "at first", count(), "1 after 1")
	f.write("db/t/b", page)
	equal(t, "kept", count(), "1 after 1")
	m.Forget("lake/db/t/b")
	equal(t, "after a write", count(), "2 after 2")
	m.LimitTrust([]string{""}, 0, time.Now())
	equal(t, "while writes may be missed", count(), "2 after 3")
}

func TestStaleFilesAndListings(t *testing.T) {
	f := &fickle{world: newWorld(t, "list_for=1ns", "stale_if_error=1h", "revalidate_after=0")}
	m := f.start("a", f.use)
	data := f.write("db/t/f", page)
	m.expect(t, at("lake/db/t/f"), data, lake.MissCold)
	must(m.ReadDir(t.Context(), at("lake/db/t")))

	f.fault.Store(&lake.ErrOrigin)
	equal(t, "a stale listing", must(m.ReadDir(t.Context(), at("lake/db/t"))).Stale, true)
	equal(t, "a stale stat", must(m.Describe(t.Context(), at("lake/db/t/f"))).Stale, true)
	m.expect(t, at("lake/db/t/f"), data, lake.FromCache)
	equal(t, "stale answers", m.Status().Served.Stale, 3)

	f.fault.Store(&lake.ErrDenied)
	_, err := m.ReadDir(t.Context(), at("lake/db/t"))
	fails(t, err, lake.ErrDenied)
	f.fault.Store(&lake.ErrOrigin)
	_, err = m.ReadDir(t.Context(), at("lake/db/t"))
	fails(t, err, lake.ErrOrigin)

	m = f.restart(m)
	m.expect(t, at("lake/db/t/f"), data, lake.FromCache)
	m.Forget("lake/db")
	m = f.restart(m)
	_, err = m.Open(t.Context(), at("lake/db/t/f"))
	fails(t, err, lake.ErrOrigin)
}

func TestAVersionSeenInTheSecondOfItsWritingIsCheckedAgain(t *testing.T) {
	w, written := newWorld(t), time.Now().Truncate(time.Second).Add(time.Minute) // by a clock that is ahead
	w.afterStat = func(info *lake.Info) { info.SettlesAt, info.ModTime, info.CoarseTime = time.Time{}, written, true }
	m := w.start("a")
	named := lake.Request{Path: "lake/f", Want: lake.Want{ModTime: written, Length: page}}
	m.expect(t, named, w.write("f", page), lake.MissCold)
	m.expect(t, named, w.write("f", page), lake.MissNewVersion)
}

func TestAWaitForAVersionIsPartOfItsRead(t *testing.T) {
	const delay = 20 * time.Millisecond
	w := newWorld(t)
	w.afterStat = func(*lake.Info) { time.Sleep(delay) }
	m := w.start("a", func(c *node.Config) { c.SlowRead = delay })
	w.write("f", page)
	file := must(m.Open(t.Context(), lake.Request{Path: "lake/f", QueryID: "q"}))
	var sum lake.Tally
	for range 2 {
		sum.Add(must(file.Copy(t.Context(), node.WriterSink(io.Discard), 0, page)))
	}
	figures, _ := m.Query("q")
	equal(t, "the query's figures", figures.Tally, sum)
	equal(t, "checks", sum.OriginCalls[lake.CallHead], 1)
	if slow := m.SlowReads(); len(slow) == 0 || slow[0].CheckTime < delay || slow[0].OriginTime < slow[0].CheckTime || slow[0].Length != page {
		t.Errorf("the slow reads are %+v", slow)
	}
}

func TestATrustedVersionCostsNoAllocation(t *testing.T) {
	w := newWorld(t, "immutable_for=1h", "stale_if_error=1h")
	m := w.start("a")
	w.write(uniqueKey, page)
	for _, r := range []lake.Request{{Head: true}, {End: 8 << 20, Range: lake.Range{Length: 8 << 20}}} {
		r.Path = "lake/" + uniqueKey
		equal(t, "allocations", testing.AllocsPerRun(200, func() { must(m.Open(t.Context(), r)) }), 0)
	}
}
