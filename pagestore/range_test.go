package pagestore

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lakecache/lakecache/lake"
)

// putChunks adds the chunks [first, end) to a full page.
func (f *fixture) putChunks(key Key, account Account, first, end int64) error {
	data := content(key, int(end*chunkBytes))[first*chunkBytes:]
	return f.PutRange(key, account, f.cfg.PageBytes, first*chunkBytes, data)
}

// readChunks reports whether the chunks [first, end) were delivered. Any byte that is must be right.
func (f *fixture) readChunks(key Key, first, end int64) bool {
	f.t.Helper()
	off, n := first*chunkBytes, (end-first)*chunkBytes
	p, ok := f.Get(key, off, n)
	if !ok {
		return false
	}
	defer p.Release()
	var got sink
	sent, err := p.Copy(&got, off, n)
	if !bytes.Equal(got.Bytes(), content(key, int(off+sent))[off:]) {
		f.t.Fatalf("wrong bytes at %d of %v", off, key)
	}
	return err == nil
}

func TestPutRangeRefusals(t *testing.T) {
	f, key := open(t, Config{PageBytes: large, FooterBytes: large}), pageKey("a", 0)
	must(t, f.putChunks(key, "", 0, 1))
	for why, c := range map[string]struct {
		key            Key
		length, off, n int64
	}{
		"empty":             {key, large, 0, 0},
		"negative offset":   {key, large, -chunkBytes, chunkBytes},
		"unaligned start":   {key, large, 1, chunkBytes - 1},
		"unaligned end":     {key, large, chunkBytes, 1},
		"past the end":      {key, large, large - chunkBytes, 2 * chunkBytes},
		"far past the end":  {key, large, 1<<63 - chunkBytes, chunkBytes},
		"over a page":       {pageKey("b", 0), 2 * large, 0, chunkBytes},
		"another length":    {key, large - 1, chunkBytes, chunkBytes},
		"part of a footer":  {footerKey("a", 0), large, 0, chunkBytes},
		"a negative length": {pageKey("b", 0), -1, 0, chunkBytes},
	} {
		if err := f.PutRange(c.key, "", c.length, c.off, make([]byte, c.n)); !errors.Is(err, lake.ErrInvalid) {
			t.Errorf("%s: got %v", why, err)
		}
	}
}

func TestConcurrentAdditionsAllTakeEffect(t *testing.T) {
	const chunks = large / chunkBytes
	f, key := open(t, Config{PageBytes: large, openFiles: 1}).run(), pageKey("a", 0)
	must(t, f.putChunks(key, "", 0, 1))
	var writers, readers sync.WaitGroup
	var done atomic.Bool
	for range 2 {
		readers.Go(func() {
			for !done.Load() {
				if !f.readChunks(key, 0, 1) {
					t.Error("the old chunk was missed")
					return
				}
			}
		})
	}
	for _, i := range rand.New(rand.NewPCG(1, 0)).Perm(chunks - 1) {
		writers.Go(func() {
			if first := int64(i); f.putChunks(key, "", first, first+2) != nil || !f.readChunks(key, first, first+2) {
				t.Errorf("chunk %d wasn't added", i)
			}
		})
	}
	writers.Wait()
	done.Store(true)
	readers.Wait()
	if u := f.Usage(); !f.Has(key) || u.WrittenBytes != large || u.Removed != [causes]int64{} || !f.restart(nil).read(key) {
		t.Errorf("usage is %+v", u)
	}
}

func TestAReaderThatMissesTheOldNameFindsTheNew(t *testing.T) {
	var f *fixture
	key, grown := pageKey("a", 0), false
	f = open(t, Config{PageBytes: large, inject: func(_ string, op op) error {
		if op == opOpen && !grown {
			grown = true
			return f.putChunks(key, "", 5, 6)
		}
		return nil
	}})
	must(t, f.putChunks(key, "", 0, 1))
	if !f.readChunks(key, 0, 1) || !grown {
		t.Errorf("usage is %+v", f.Usage())
	}
}

func TestGrowthLeavesHeldBytesAlone(t *testing.T) {
	f, key := open(t, Config{PageBytes: large}), pageKey("a", 0)
	must(t, f.putChunks(key, "", 2, 6))
	p := f.pinned(key)
	data := content(key, large)
	clear(data[2*chunkBytes : 6*chunkBytes]) // it would show if these were written
	must(t, f.Put(key, "", data))
	var got sink
	if _, err := p.Copy(&got, 2*chunkBytes, 4*chunkBytes); err != nil || !f.read(key) || len(f.heard()) > 0 {
		t.Errorf("the earlier reader got %v, with %+v", err, f.Usage())
	}
}

// After a power cut each sector, and the name, may be as before the growth or as after it.
func TestPowerCutDuringGrowth(t *testing.T) {
	const sector = 512
	key := pageKey("a", 0)
	f := open(t, Config{PageBytes: large / 4})
	var names [2]string
	var files [2][]byte
	for i, chunks := range [][2]int64{{4, 6}, {0, 12}} {
		must(t, f.putChunks(key, "", chunks[0], chunks[1]))
		var err error
		names[i] = f.file(key)
		files[i], err = os.ReadFile(names[i])
		must(t, err)
	}
	torn := 0
	for seed := range uint64(16) {
		random := rand.New(rand.NewPCG(seed, 0))
		mixed := bytes.Clone(files[1])
		for at := 0; at < len(mixed); at += sector {
			if last := at+sector > len(mixed); random.IntN(50) == 0 || last && seed%4 < 2 {
				copy(mixed[at:min(at+sector, len(mixed))], files[0][at:])
			}
		}
		f = f.restart(func(*Config) {
			must(t, os.RemoveAll(filepath.Dir(names[0])))
			writeFiles(t, "/", map[string]string{names[seed%2]: string(mixed)})
		})
		if !f.readChunks(key, 4, 6) {
			t.Fatalf("seed %d: the old chunks were lost", seed)
		}
		if seed%2 == 0 {
			if must(t, f.putChunks(key, "", 0, 12)); !f.readChunks(key, 0, 12) {
				t.Fatalf("seed %d: the torn chunks weren't written again", seed)
			}
		} else if !f.readChunks(key, 0, 12) {
			torn++
		}
		f.Drop(key.Object) // the copy has no holes, so it takes more than it is charged
	}
	if torn == 0 {
		t.Error("no chunk was torn")
	}
}

func TestGrowingADamagedPageStartsItAgain(t *testing.T) {
	for name, damage := range map[string]func(file, other string) error{
		"deleted":   func(file, _ string) error { return os.Remove(file) },
		"truncated": func(file, _ string) error { return os.Truncate(file, 10) },
		"replaced":  func(file, other string) error { return errors.Join(os.Remove(file), os.Link(other, file)) },
	} {
		f, key, other := open(t, Config{PageBytes: large}), pageKey("a", 0), pageKey("a", 1)
		must(t, f.putChunks(key, "", 0, 1))
		f.put(other, "")
		must(t, damage(f.file(key), f.file(other)))
		must(t, f.putChunks(key, "", 3, 4))
		if !f.readChunks(key, 3, 4) || f.readChunks(key, 0, 1) || !f.read(other) || f.Usage().Removed[Damaged] != 1 {
			t.Errorf("%s: usage is %+v", name, f.Usage())
		}
	}
}

func TestGrowthWithNoRoomKeepsTheOldChunks(t *testing.T) {
	full := &fault{err: syscall.ENOSPC, ops: []op{opWrite}, dir: t.TempDir()}
	f := open(t, Config{Dirs: []string{full.dir}, PageBytes: large, inject: full.inject, Quota: quotas(map[Account]int64{"q": 5 * chunkBytes})})
	key, other := pageKey("a", 0), pageKey("a", 1)
	must(t, errors.Join(f.putChunks(key, "q", 0, 1), f.putChunks(other, "q", 0, 1)))
	overQuota := f.putChunks(key, "q", 0, 5)
	if must(t, f.putChunks(key, "q", 1, 3)); !f.readChunks(other, 0, 1) {
		t.Error("a page was evicted for no gain")
	}
	if must(t, f.putChunks(key, "q", 3, 4)); f.readChunks(other, 0, 1) {
		t.Error("the quota didn't count the growth")
	}
	must(t, f.putChunks(pageKey("b", 0), "", 0, 1))
	full.on.Store(true)
	diskFull := f.putChunks(pageKey("b", 0), "", 1, 2)
	full.end(t)
	if !errors.Is(overQuota, ErrNoRoom) || !errors.Is(diskFull, ErrNoRoom) || !f.readChunks(pageKey("b", 0), 0, 1) {
		t.Errorf("got %v and %v, with %+v", overQuota, diskFull, f.Usage())
	}
}

func TestTimedOutGrowthIsNeverPublished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bad := &fault{ops: []op{opWrite}, hang: make(chan struct{}), dir: t.TempDir()}
		f, key := open(t, Config{Dirs: []string{bad.dir}, PageBytes: large, inject: bad.inject}).run(), pageKey("a", 0)
		must(t, f.putChunks(key, "", 0, 1))
		bad.on.Store(true)
		var queued sync.WaitGroup
		began := time.Now()
		for i := range int64(3) {
			queued.Go(func() {
				if err := f.PutRange(key, "", large, (i+1)*chunkBytes, make([]byte, chunkBytes)); !errors.Is(err, ErrUnavailable) {
					t.Errorf("PutRange gave %v", err)
				}
			})
		}
		queued.Wait()
		took := time.Since(began)
		bad.end(t)
		wait(2 * checkEvery)
		if from, to := f.restart(nil).Held(key, chunkBytes); from != to || took > f.cfg.DiskTimeout {
			t.Errorf("after %v, [%d, %d) is held", took, from, to)
		}
	})
}

func TestSmallReadsTakeLittleDisk(t *testing.T) {
	f, random, read := open(t, Config{PageBytes: large}), rand.New(rand.NewPCG(1, 0)), int64(0)
	for i := range 100 {
		n := 40_000 + random.Int64N(100_000)
		off := random.Int64N(large - n)
		must(t, f.putChunks(pageKey(fmt.Sprint(i/10), i), "", off/chunkBytes, (off+n+chunkBytes-1)/chunkBytes))
		read += n
	}
	charged := f.Usage().UsedBytes
	if used := allocated(t, f.cfg.Dirs[0]); used > charged || charged > read*3/2 || f.restart(func(*Config) { f.forgetLearnt() }).run().Usage().UsedBytes != charged {
		t.Errorf("reads of %d bytes take %d and are charged %d, or otherwise after a restart", read, used, charged)
	}
}

func TestASlowFirstPassInAnyOrderIsOneHit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const piece = chunkBytes / 4
		f, key := open(t, Config{PageBytes: large}), pageKey("a", 0)
		random := rand.New(rand.NewPCG(1, 0))
		get := func(off int64) int {
			time.Sleep(2 * time.Second)
			p, _ := f.Get(key, off, piece)
			defer p.Release()
			return p.Hits()
		}
		hits := 0
		for _, chunk := range random.Perm(8) {
			must(t, f.putChunks(key, "", int64(chunk), int64(chunk+1)))
			for _, i := range random.Perm(4) {
				hits = max(hits, get(int64(chunk*chunkBytes+i*piece)))
			}
		}
		if again := get(5); hits != 1 || again != 2 {
			t.Errorf("the first pass made %d hits, and another read made it %d", hits, again)
		}
	})
}

func TestOfTwoFilesForAPageTheFullerStays(t *testing.T) {
	f, key := open(t, Config{PageBytes: large}), pageKey("a", 0)
	must(t, f.putChunks(key, "", 0, 1))
	name := f.file(key)
	old, err := os.ReadFile(name)
	must(t, errors.Join(err, f.putChunks(key, "", 1, 2)))
	f = f.restart(func(*Config) { must(t, os.WriteFile(name, old, 0o600)) })
	if !f.readChunks(key, 0, 2) {
		t.Errorf("usage is %+v", f.Usage())
	}
}
