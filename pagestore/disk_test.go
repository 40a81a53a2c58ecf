package pagestore

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// twoDisks returns a running store with pages 0 to 9 of "a", the even ones on the disk of the fault.
func twoDisks(t *testing.T, bad *fault) *fixture {
	bad.dir = t.TempDir()
	f := open(t, Config{Dirs: []string{bad.dir, t.TempDir()}, DiskTimeout: 2 * time.Second, inject: bad.inject}).run()
	f.fill("a", "", 10)
	return f
}

func TestSickDiskIsAvoidedUntilItRecovers(t *testing.T) {
	for name, c := range map[string]struct {
		hang    bool
		trigger func(*fixture) (failed bool)
	}{
		"read fails":  {false, func(f *fixture) bool { return !f.read(pageKey("a", 0)) }},
		"read hangs":  {true, func(f *fixture) bool { return !f.read(pageKey("a", 0)) }},
		"write fails": {false, func(f *fixture) bool { return errors.Is(f.Put(pageKey("a", 99), "", []byte("x")), ErrUnavailable) }},
		"write hangs": {true, func(f *fixture) bool { return errors.Is(f.Put(pageKey("a", 99), "", []byte("x")), ErrUnavailable) }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				bad := &fault{err: syscall.EIO, ops: []op{opRead, opWrite}}
				if c.hang {
					bad.hang = make(chan struct{})
				}
				f := twoDisks(t, bad)
				bad.on.Store(true)
				var failed atomic.Bool
				go func() { failed.Store(c.trigger(f)) }()
				wait(f.cfg.DiskTimeout * 5 / 4)
				if !failed.Load() {
					t.Error("the call that met the fault hasn't failed")
				}
				if f.read(pageKey("a", 2)) || !f.read(pageKey("a", 1)) || f.Usage().Disks[0].Fault == "" || !f.Available() {
					t.Errorf("the sick disk is still in use, or the other isn't: %+v", f.Usage())
				}
				f.put(pageKey("a", 2), "")
				f.Remove(pageKey("a", 4))
				wait(time.Minute)
				if !f.read(pageKey("a", 2)) || f.Has(pageKey("a", 6)) {
					t.Error("a page wasn't put on the other disk, or the sick one came back early")
				}

				bad.end(t)
				wait(2 * checkEvery)
				if !f.read(pageKey("a", 6)) || f.Has(pageKey("a", 4)) || f.Usage().Disks[0].Fault != "" {
					t.Errorf("the disk isn't back as it should be: %+v", f.Usage())
				}
			})
		})
	}
}

func TestFailedDeletionIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bad := &fault{err: syscall.EROFS, ops: []op{opDelete, opWrite}, dir: t.TempDir()}
		f, key := open(t, Config{Dirs: []string{bad.dir}, inject: bad.inject}).run(), pageKey("a", 0)
		f.put(key, "")
		bad.on.Store(true)
		f.Drop(key.Object)
		wait(3 * checkEvery)
		if err := f.Put(key, "", []byte("x")); f.Available() || !errors.Is(err, ErrUnavailable) {
			t.Errorf("with its only disk read-only, Put gave %v", err)
		}
		bad.end(t)
		wait(checkEvery)
		if _, err := os.Stat(f.file(key)); err == nil || !f.Available() {
			t.Error("the file is still there, or the disk still out")
		}
	})
}

func TestHungDiskDoesNotHoldUpAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bad := &fault{hang: make(chan struct{})}
		f := twoDisks(t, bad)
		bad.on.Store(true)
		wait(time.Minute)
		began := time.Now()
		f.close()
		if took := time.Since(began); took > 2*f.cfg.DiskTimeout {
			t.Errorf("the stop took %v", took)
		}
		bad.end(t)
	})
}

func TestDiskThatMissesTheStartJoinsLater(t *testing.T) {
	for _, name := range []string{"unusable", "unlistable", "hung", "unusable and hung"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				bad := &fault{err: syscall.EIO}
				unusable := strings.HasPrefix(name, "unusable")
				if !unusable {
					bad.ops = []op{opList, opWrite}
				}
				if strings.HasSuffix(name, "hung") {
					bad.hang = make(chan struct{})
				}
				f := twoDisks(t, bad).restart(func(*Config) { bad.on.Store(true) }).run()
				if f.held("a") != 5 || unusable && strings.HasPrefix(f.MetaPath(), bad.dir) {
					t.Errorf("%d pages, and the metadata is at %s", f.held("a"), f.MetaPath())
				}
				f.put(pageKey("a", 0), "") // so that both disks have it
				bad.end(t)
				wait(2 * checkEvery)
				if f.held("a") != 10 || !f.read(pageKey("a", 8)) {
					t.Errorf("%d pages, with %+v", f.held("a"), f.Usage())
				}
			})
		})
	}
}

func TestFolderClearedUnderARunningStore(t *testing.T) {
	for _, names := range [][]string{{""}, {formatName, nodeIDName, pagesName}} {
		synctest.Test(t, func(t *testing.T) {
			f := open(t, Config{Dirs: []string{filepath.Join(t.TempDir(), "cache")}}).run()
			f.fill("a", "", 1)
			id, err := f.NodeID()
			must(t, err)
			for _, name := range names {
				must(t, os.RemoveAll(filepath.Join(f.cfg.Dirs[0], name)))
			}
			wait(3 * checkEvery)
			if kept, _ := os.ReadFile(filepath.Join(f.cfg.Dirs[0], nodeIDName)); string(kept) != id+"\n" {
				t.Errorf("the node's ID is now %q", kept)
			}
			if f.read(pageKey("a", 0)) {
				t.Error("a deleted page was read")
			}
			f.fill("a", "", 1)
			if !f.restart(nil).read(pageKey("a", 0)) {
				t.Error("the page wasn't cached again")
			}
		})
	}
}

func TestNodeIDOutlivesADeletionJustBeforeTheStop(t *testing.T) {
	cfg := Config{Dirs: []string{filepath.Join(t.TempDir(), "cache")}}
	f := open(t, cfg)
	want, err := f.NodeID()
	must(t, errors.Join(err, os.RemoveAll(cfg.Dirs[0])))
	writeFiles(t, cfg.Dirs[0], map[string]string{metaName: "the caller's last records"})
	must(t, f.Close())
	if got, err := open(t, cfg).NodeID(); got != want {
		t.Errorf("NodeID gave %q, %v; want %q", got, err, want)
	}
}

func TestFullDiskEvictsAndGoesOn(t *testing.T) {
	dir, refusals, room := t.TempDir(), 0, int64(200<<10)
	f := open(t, Config{Dirs: []string{dir}, inject: func(_ string, op op) error {
		if op == opWrite && allocated(t, dir) > room {
			refusals++
			return syscall.ENOSPC
		}
		return nil
	}})
	f.fill("a", "", 60)
	if refusals == 0 || f.held("a") < 15 || !f.read(pageKey("a", 59)) {
		t.Errorf("%d pages after %d refusals", f.held("a"), refusals)
	}
	room = 0
	if err := f.Put(pageKey("b", 0), "", []byte("x")); !errors.Is(err, ErrNoRoom) || !f.Available() || f.Holds(objectNamed("b")) {
		t.Errorf("a disk with no room at all gave %v, with %+v", err, f.Usage())
	}
}

func TestFreeSpaceFloor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := open(t, Config{MinFreeBytes: -1})
		f.fill("a", "", 5)
		if floor := f.disks[0].floorBytes.Load(); floor <= 0 || floor > 1<<30 {
			t.Errorf("the automatic floor is %d", floor)
		}
		f = f.restart(func(c *Config) { c.MinFreeBytes = 1 << 60 }).run()
		wait(2 * checkEvery)
		if err := f.Put(pageKey("b", 0), "", []byte("x")); f.held("a") != 0 || !errors.Is(err, ErrNoRoom) {
			t.Errorf("under the floor, %d pages stayed and Put gave %v", f.held("a"), err)
		}
	})
}

func TestOneDiskUnderItsFloorSparesTheOther(t *testing.T) {
	f := open(t, Config{Dirs: []string{t.TempDir(), t.TempDir()}})
	f.fill("a", "", 10)
	f.disks[0].freeBytes.Store(-2 * smallDisk)
	f.Store.mu.Lock()
	f.keepFloor(f.disks[0])
	f.unlock()
	if f.held("a") != 8 || f.Has(pageKey("a", 0)) || f.Has(pageKey("a", 2)) {
		t.Errorf("heard %v", f.heard())
	}
	before := f.Usage().Disks[0].UsedBytes
	if f.fill("b", "", 3); f.Usage().Disks[0].UsedBytes != before {
		t.Error("new pages went to the full disk")
	}
}

func TestRunningOutOfDescriptorsCostsNoPage(t *testing.T) {
	bad := &fault{err: syscall.EMFILE, ops: []op{opOpen}, dir: t.TempDir()}
	f, key := open(t, Config{Dirs: []string{bad.dir}, inject: bad.inject}), pageKey("a", 0)
	f.put(key, "")
	bad.on.Store(true)
	during := f.read(key)
	bad.end(t)
	if during || !f.read(key) {
		t.Errorf("usage is %+v", f.Usage())
	}
}
