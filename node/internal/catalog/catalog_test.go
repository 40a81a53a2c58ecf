package catalog

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/meta"
	"github.com/lakecache/lakecache/pagestore"
)

const pageBytes = 16 << 10

// A fixture is a catalog over a real store, and one version of one file.
type fixture struct {
	*Catalog
	t      *testing.T
	record meta.Record
	object pagestore.Object

	stalling atomic.Bool
	resume   chan struct{}
}

// newFixture leaves a page of the version on disk, so that the store's first look-up of it has to
// call back. That lets a test stop a call halfway. The page is then disowned.
func newFixture(t *testing.T) *fixture {
	f := &fixture{Catalog: New(), t: t, resume: make(chan struct{})}
	f.record = meta.Record{URI: "s3://bucket/file", Info: lake.Info{Version: lake.Version{Tag: "1", Length: 2 * pageBytes}}}
	f.object = pagestore.ObjectOf(pagestore.FileIDOf(f.record.URI), f.record.Info.Version)
	cfg := pagestore.Config{Dirs: []string{t.TempDir()}, CapacityBytes: 1 << 20, PageBytes: pageBytes}
	earlier, err := pagestore.Open(cfg)
	f.must(err)
	f.must(errors.Join(earlier.Put(pagestore.Key{Object: f.object, Index: 1}, "", make([]byte, pageBytes)), earlier.Close()))

	cfg.AccountOf = func(pagestore.Object) (pagestore.Account, bool) {
		if f.stalling.Load() {
			<-f.resume
		}
		return "", false
	}
	store, err := pagestore.Open(cfg)
	f.must(err)
	db := meta.Open(store.MetaPath(), nil, func(meta.Record) {})
	t.Cleanup(func() { f.must(errors.Join(db.Close(), store.Close())) })
	f.Attach(store, db)
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Error(err)
	}
}

func (f *fixture) begin() Fill {
	fill, ok := f.Begin(f.object, f.record, 0)
	if !ok {
		f.t.Fatal("the fill was refused")
	}
	return fill
}

func (f *fixture) put(fill Fill) { f.must(fill.Put(pagestore.KindPage, 0, make([]byte, pageBytes))) }

// overtake stops slow inside its first call to the store, runs fast, and lets slow finish.
func (f *fixture) overtake(slow, fast func()) {
	var running sync.WaitGroup
	var finished atomic.Bool
	f.stalling.Store(true)
	running.Go(func() { slow(); finished.Store(true) })
	synctest.Wait()
	f.stalling.Store(false)
	if fast(); finished.Load() {
		f.t.Error("the store didn't hold up the first call")
	}
	close(f.resume)
	running.Wait()
}

func TestAPurgeDuringAWriteTakesThePageWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		fill := f.begin()
		defer fill.Finish()
		f.overtake(func() { f.put(fill) }, func() { f.Drop(f.Find(f.object)) })
		if f.store.Usage().WrittenBytes == 0 {
			t.Error("the purge came before the write began")
		}
		if f.store.Holds(f.object) {
			t.Error("the page outlived the purge")
		}
	})
}

func TestABranchOfAPurgedFillBringsNothingBack(t *testing.T) {
	f := newFixture(t)
	purged := f.begin()
	defer purged.Finish()
	f.Drop(f.Find(f.object))
	branch := purged.Branch()
	defer branch.Finish()
	if f.put(branch); f.Find(f.object) != nil || f.store.Holds(f.object) {
		t.Error("the version is back")
	}
}

func TestAPurgedFillLeavesTheStoreAlone(t *testing.T) {
	f := newFixture(t)
	purged := f.begin()
	f.Drop(f.Find(f.object))
	if f.put(purged); f.store.Usage().WrittenBytes != 0 {
		t.Error("a purged fill wrote a page")
	}

	next := f.begin()
	f.put(next)
	next.Finish()
	f.put(purged)
	purged.Finish()
	if f.Find(f.object) == nil || !f.store.Holds(f.object) {
		t.Error("a purged fill removed what a later one wrote")
	}
}

func TestTidySparesAFillThatHasYetToWrite(t *testing.T) {
	f := newFixture(t)
	fill := f.begin()
	if f.Tidy(f.Find(f.object)); f.Find(f.object) == nil {
		t.Error("the entry went while its fill was running")
	}
	if fill.Finish(); f.Find(f.object) != nil {
		t.Error("an entry with no page and no fill stayed")
	}
}

func TestTidySparesAFillThatBeginsMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		e := f.Load(f.record)
		var fill Fill
		f.overtake(func() { f.Tidy(e) }, func() { fill = f.begin() })
		f.put(fill)
		fill.Finish()
		if f.Find(f.object) != e || !f.store.Holds(f.object) {
			t.Error("the tidy took the entry from under the fill")
		}
	})
}
