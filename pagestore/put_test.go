package pagestore

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/lakecache/lakecache/lake"
)

func quotas(limits map[Account]int64) func(Account) (int64, bool) {
	return func(a Account) (int64, bool) { limit, ok := limits[a]; return limit, ok }
}

func TestPutRefusals(t *testing.T) {
	f := open(t, Config{PageBytes: large, CapacityBytes: large, Quota: quotas(map[Account]int64{"tiny": small})})
	must(t, f.Put(pageKey("kept", 0), "", []byte("x")))
	for why, c := range map[string]struct {
		key     Key
		account Account
		length  int
		want    error
	}{
		"empty":             {pageKey("a", 0), "", 0, lake.ErrInvalid},
		"over a page":       {pageKey("a", 0), "", large + 1, lake.ErrInvalid},
		"negative index":    {pageKey("a", -1), "", 1, lake.ErrInvalid},
		"over the capacity": {pageKey("a", 0), "", large, ErrNoRoom},
		"over a quota":      {pageKey("a", 0), "tiny/part", small, ErrNoRoom},
		"no footer budget":  {footerKey("a", 0), "", 1, ErrNoRoom},
	} {
		if err := f.Put(c.key, c.account, make([]byte, c.length)); !errors.Is(err, c.want) || len(f.heard()) > 0 {
			t.Errorf("%s: got %v, want %v; removed %v", why, err, c.want, f.heard())
		}
	}
	f.close()
	if err := f.Put(pageKey("a", 0), "", []byte("x")); !errors.Is(err, ErrUnavailable) || f.Available() {
		t.Errorf("after Close, Put gave %v", err)
	}
}

func TestCapacityHoldsOnDisk(t *testing.T) {
	const capacity = 400 << 10
	f := open(t, Config{CapacityBytes: capacity})
	for i := range 150 {
		f.put(pageKey(fmt.Sprint(i/3), i), "")
		if used := allocated(t, f.cfg.Dirs[0]); used > capacity {
			t.Fatalf("%d bytes on disk", used)
		}
	}
	if u := f.Usage(); u.UsedBytes < capacity*9/10 || u.WrittenBytes != 150*small || u.Pages+u.Removed[Evicted] != 150 {
		t.Errorf("usage is %+v", u)
	}
}

func TestRoomIsLeftForTheMetadataToGrow(t *testing.T) {
	const capacity = 1 << 20
	f := open(t, Config{CapacityBytes: capacity})
	must(t, os.WriteFile(f.MetaPath(), make([]byte, blockBytes), 0o600))
	must(t, f.metaDisk.measure())
	for i := range 100 {
		f.put(pageKey(fmt.Sprint(i), 0), "")
	}
	f.emptyTrash(t.Context(), f.metaDisk)
	must(t, os.WriteFile(f.MetaPath(), make([]byte, f.Usage().Pages*800), 0o600))
	must(t, f.metaDisk.measure())
	if u := f.Usage(); u.UsedBytes > capacity || u.UsedBytes < capacity*9/10 {
		t.Errorf("usage is %+v", u)
	}
}

func TestScanLeavesAHotTable(t *testing.T) {
	const pages, piece = 20, small / 16
	f := open(t, Config{CapacityBytes: pages*smallDisk + 48<<10})
	scan := func(name string, n int) {
		for i := range n {
			f.put(pageKey(name, i), "")
			for off := int64(piece); off < small; off += piece {
				hit(t, f.Store, pageKey(name, i), off, piece)
			}
		}
	}
	const table = pages * 3 / 10
	scan("table", table)
	for i := range 2 * table {
		f.read(pageKey("table", i%table))
	}
	scan("scan", 10*pages)
	if f.held("table") != table {
		t.Errorf("%d of %d pages stayed", f.held("table"), table)
	}
}

func TestFootersHaveTheirOwnBudget(t *testing.T) {
	f := open(t, Config{CapacityBytes: large, FooterBytes: large / 2, Quota: quotas(map[Account]int64{"none": 0})})
	f.fill("scan", "", 150)
	if n := f.held("scan"); n*smallDisk < large*9/10 {
		t.Errorf("with no footers, only %d pages fit", n)
	}
	putFooter := func(i int) {
		key := footerKey("f", i<<40)
		must(t, f.Put(key, "none", content(key, 100<<10)))
	}
	for i := range 4 {
		putFooter(i)
	}
	f.fill("another scan", "", 300)
	if f = f.restart(nil).run(); f.held("f") != 4 || !f.read(footerKey("f", 0)) || len(f.Accounts(9)) > 0 {
		t.Errorf("%d of 4 footers outlived a scan and a restart; accounts are %v", f.held("f"), f.Accounts(9))
	}
	putFooter(4)
	if u := f.Usage(); f.held("f") != 4 || u.FooterBytes != 4*104<<10 || u.Removed[Evicted] != 1 {
		t.Errorf("past the budget there are %d footers, with %+v", f.held("f"), u)
	}
}

func TestQuotasHoldUnderConcurrentFills(t *testing.T) {
	var quota atomic.Int64
	quota.Store(20 * smallDisk)
	f := open(t, Config{CapacityBytes: 60 * smallDisk, Quota: func(a Account) (int64, bool) { return quota.Load(), a == "db/t" }}).run()
	f.fill("neighbour", "db/u", 20)
	var wg sync.WaitGroup
	for worker := range 8 {
		wg.Go(func() {
			for i := range 60 {
				key := pageKey(fmt.Sprint(worker%2), worker*100+i)
				if err := f.Put(key, Account(fmt.Sprint("db/t/p", worker%2)), content(key, small)); err != nil && !errors.Is(err, ErrNoRoom) {
					t.Error(err)
				}
				if worker == 0 && i == 30 {
					quota.Store(10 * smallDisk)
					f.ApplyQuotas()
				}
				if a := f.Accounts(2)[1]; a.UsedBytes > a.QuotaBytes {
					t.Errorf("%+v", a)
				}
			}
		})
	}
	wg.Wait()
	want := []AccountUsage{{"db", 30 * smallDisk, 0, false}, {"db/t", 10 * smallDisk, 10 * smallDisk, true}, {"db/u", 20 * smallDisk, 0, false}}
	if got, u := f.Accounts(2), f.Usage(); !slices.Equal(got, want) || u.Removed[OverQuota] != 8*60-10 {
		t.Errorf("accounts are %v, with %+v", got, u)
	}
}

// Few keys, so that puts, deletions and the pruning of folders keep meeting on the same names.
func TestRacesOverTheSameKeys(t *testing.T) {
	f := open(t, Config{Dirs: []string{t.TempDir(), t.TempDir()}, CapacityBytes: 100 << 10, openFiles: 2}).run()
	var wg sync.WaitGroup
	var hits atomic.Int64
	for seed := range uint64(8) {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 500 {
				switch key := pageKey(fmt.Sprint(random.IntN(2)), random.IntN(3)); random.IntN(8) {
				case 0:
					f.Drop(key.Object)
				case 1:
					f.Remove(key)
				case 2, 3, 4:
					if err := f.Put(key, "a/b", content(key, small)); err != nil && !errors.Is(err, ErrNoRoom) {
						t.Error(err)
					}
				default:
					if f.read(key) {
						hits.Add(1)
					}
				}
			}
		})
	}
	wg.Wait()
	if u := f.Usage(); u.Removed[Damaged]+u.Removed[DiskFailed] > 0 || hits.Load() == 0 {
		t.Errorf("%d hits, with %+v", hits.Load(), u)
	}
}

func TestPendingDeletionSparesALaterPut(t *testing.T) {
	f := open(t, Config{})
	f.fill("a", "", 2)
	f.Drop(objectNamed("a"))
	if want := []notice{{pageKey("a", 0), Dropped, false}, {pageKey("a", 1), Dropped, true}}; !slices.Equal(f.heard(), want) {
		t.Errorf("heard %v", f.heard())
	}
	f.fill("a", "", 1)
	if f = f.restart(nil); f.held("a") != 1 || !f.read(pageKey("a", 0)) {
		t.Errorf("%d pages are left", f.held("a"))
	}
}

// The caller reuses its buffer once Put has given up, while the write is still on its way.
func TestTimedOutWriteIsNeverPublished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bad := &fault{ops: []op{opWrite}, hang: make(chan struct{}), dir: t.TempDir()}
		f, key := open(t, Config{Dirs: []string{bad.dir}, inject: bad.inject}).run(), pageKey("a", 0)
		data := content(key, small)
		bad.on.Store(true)
		if err := f.Put(key, "", data); !errors.Is(err, ErrUnavailable) {
			t.Fatalf("Put gave %v", err)
		}
		clear(data)
		bad.end(t)
		wait(2 * checkEvery)
		if !f.Available() || f.Holds(key.Object) || f.restart(nil).Holds(key.Object) {
			t.Errorf("the late write left a page, or the disk isn't back: %+v", f.Usage())
		}
	})
}
