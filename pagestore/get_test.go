package pagestore

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lakecache/lakecache/lake"
)

func TestAWipedFolderDoesNotFloodTheLog(t *testing.T) {
	var log bytes.Buffer
	f := open(t, Config{Log: slog.New(slog.NewTextHandler(&log, nil))})
	f.fill("a", "", 100)
	<-f.Restored()
	must(t, os.RemoveAll(filepath.Dir(f.file(pageKey("a", 0)))))
	for i := range 100 {
		f.read(pageKey("a", i))
	}
	if lines := strings.Count(log.String(), "can't be read"); lines == 0 || lines > 50 || f.Usage().Removed[Damaged] != 100 {
		t.Errorf("%d lines for %+v", lines, f.Usage())
	}
}

func flipBit(t *testing.T, name string, off int64) {
	t.Helper()
	file, err := os.OpenFile(name, os.O_RDWR, 0)
	must(t, err)
	defer file.Close()
	var b [1]byte
	_, err = file.ReadAt(b[:], off)
	must(t, err)
	_, err = file.WriteAt([]byte{b[0] ^ 4}, off)
	must(t, err)
}

// hideChange makes it seem that the times of a page's file haven't moved.
func hideChange(t *testing.T, p Page) {
	now, err := p.f.stat()
	must(t, err)
	p.f.stamp.Store(&now)
}

func (f *fixture) pinned(key Key) Page {
	f.t.Helper()
	p, ok := f.Peek(key)
	if !ok {
		f.t.Fatalf("%v is missing", key)
	}
	f.t.Cleanup(p.Release)
	return p
}

func TestDamagedPageIsCountedAndCachedAgain(t *testing.T) {
	const pageBytes = 2 * chunkBytes
	damages := map[string]func(t *testing.T, file, other string){
		"flipped data":    func(t *testing.T, file, _ string) { flipBit(t, file, chunkBytes+5) },
		"flipped trailer": func(t *testing.T, file, _ string) { flipBit(t, file, pageBytes+20) },
		"truncated":       func(t *testing.T, file, _ string) { must(t, os.Truncate(file, 1000)) },
		"deleted":         func(t *testing.T, file, _ string) { must(t, os.Remove(file)) },
		"swapped": func(t *testing.T, file, other string) {
			must(t, errors.Join(os.Rename(file, file+"~"), os.Rename(other, file), os.Rename(file+"~", other)))
		},
		"copied over": func(t *testing.T, file, other string) {
			b, err := os.ReadFile(other)
			must(t, errors.Join(err, os.WriteFile(file, b, 0o600)))
		},
		"flipped with its mtime kept": func(t *testing.T, file, _ string) {
			info, err := os.Stat(file)
			must(t, err)
			flipBit(t, file, 0)
			must(t, os.Chtimes(file, time.Time{}, info.ModTime()))
		},
	}
	for name, damage := range damages {
		for _, when := range []string{"unopened", "just read", "trusted", "stopped"} {
			t.Run(name+"/"+when, func(t *testing.T) {
				f, key, other := open(t, Config{PageBytes: pageBytes}), pageKey("a", 0), pageKey("a", 1)
				f.fill("a", "", 2)
				switch when {
				case "just read":
					f.read(key)
				case "trusted":
					f.trust(key)
				}
				if when == "stopped" {
					f = f.restart(func(*Config) { damage(t, f.file(key), f.file(other)) })
				} else {
					damage(t, f.file(key), f.file(other))
				}
				// An open file may give the right bytes once more, and the scrub would find the rest.
				first := f.read(key)
				if first && f.read(key) {
					f.scrubPage(key)
				}
				vanished := name == "deleted" && when == "stopped"
				if f.Has(key) || f.Usage().Removed[Damaged] != 1 && !vanished {
					t.Fatalf("the damage went unnoticed: %+v", f.Usage())
				}
				f.put(key, "")
				if !f.read(key) {
					t.Fatal("the page wasn't cached again")
				}
			})
		}
	}
}

func TestCopyStopsBeforeTheDamage(t *testing.T) {
	f, key := open(t, Config{PageBytes: large}), pageKey("a", 0)
	f.put(key, "")
	flipBit(t, f.file(key), verifyBytes+1)
	var got sink
	n, err := f.pinned(key).Copy(&got, 100, large-100)
	if !errors.Is(err, ErrDamaged) || n != verifyBytes-100 || !bytes.Equal(got.Bytes(), content(key, verifyBytes)[100:]) {
		t.Errorf("Copy gave %d bytes and %v", n, err)
	}
	if want := []notice{{key, Damaged, true}}; !slices.Equal(f.heard(), want) {
		t.Errorf("heard %v", f.heard())
	}
}

func TestTheWayOut(t *testing.T) {
	f, key := open(t, Config{PageBytes: large}), pageKey("a", 0)
	f.put(key, "")
	expect := func(why string, off, n, wantByFile int64) {
		t.Helper()
		p := f.pinned(key)
		now, err := p.f.stat()
		must(t, err)
		eventually(t, "the file has settled", func() bool { return time.Since(time.Unix(now.ctime.Unix())) > clockTick })
		var got sink
		sent, err := p.Copy(&got, off, n)
		if err != nil || sent != n || got.fileBytes != wantByFile || !bytes.Equal(got.Bytes(), content(key, large)[off:off+n]) {
			t.Errorf("%s: %d bytes, %d of them by file, and %v", why, sent, got.fileBytes, err)
		}
	}
	expect("unverified", chunkBytes+1, chunkBytes+1, 0)
	expect("partly verified", 1, large-2, 2*chunkBytes)
	expect("verified", 1, large-1, large-1)
	expect("small", chunkBytes-10, smallBytes, 0)
	must(t, os.Chmod(f.file(key), 0o400))
	expect("after a harmless change", 0, large, 0)
	expect("opened again", 0, large, 0)
	expect("trusted again", 0, large, large)
	f = f.restart(func(c *Config) { c.VerifyAlways = true })
	expect("always verified", 0, large, 0)
	expect("always verified", 0, large, 0)

	for _, bad := range [][2]int64{{-1, 1}, {0, -1}, {1, large}, {large + 1, 0}} {
		if _, err := f.pinned(key).Copy(&sink{}, bad[0], bad[1]); !errors.Is(err, lake.ErrRange) {
			t.Errorf("the range %v gave %v", bad, err)
		}
	}
}

func TestFailedSendIsBlamedOnTheRightEnd(t *testing.T) {
	f, key := open(t, Config{PageBytes: large}), pageKey("a", 0)
	f.put(key, "")
	f.trust(key)
	hungUp := errors.New("hung up")
	if _, err := f.pinned(key).Copy(&sink{beforeFile: func() error { return hungUp }}, 0, large); !errors.Is(err, hungUp) || !f.Has(key) {
		t.Errorf("a client that left gave %v, or cost the page", err)
	}
	cut := &sink{beforeFile: func() error { return os.Truncate(f.file(key), 100_000) }}
	if n, err := f.pinned(key).Copy(cut, 0, large); !errors.Is(err, ErrDamaged) || n != 100_000 || f.Has(key) {
		t.Errorf("a file cut during the send gave %d bytes and %v", n, err)
	}
}

func TestStalledReadersHoldUpNoOne(t *testing.T) {
	const readers, pageBytes = 100, 2 * smallBytes
	f := open(t, Config{PageBytes: pageBytes, CapacityBytes: 5 << 20})
	f.fill("old", "", readers)
	var stalled, finished sync.WaitGroup
	resume := make(chan struct{})
	for i := range readers {
		key := pageKey("old", i)
		f.trust(key)
		p := f.pinned(key)
		stalled.Add(1)
		finished.Go(func() {
			got := &sink{beforeFile: func() error { stalled.Done(); <-resume; return nil }}
			if _, err := p.Copy(got, 0, pageBytes); err != nil || !bytes.Equal(got.Bytes(), content(key, pageBytes)) {
				t.Errorf("a page evicted under its reader gave wrong bytes, or %v", err)
			}
		})
	}
	stalled.Wait()
	late := f.pinned(pageKey("old", 0))
	f.fill("new", "", 200)
	f.Drop(objectNamed("old"))
	f.checkConsistent()
	close(resume)
	finished.Wait()
	if _, err := late.Copy(&sink{}, 0, pageBytes); err != nil || f.Usage().Removed[Evicted] == 0 || f.Usage().Removed[Damaged] != 0 {
		t.Errorf("got %v, with %+v", err, f.Usage())
	}
}

func TestOpenFilesAreBoundedAndExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := open(t, Config{openFiles: 3}).run()
		f.fill("a", "", 10)
		var files []*os.File
		for i := range 10 {
			p, _ := f.Peek(pageKey("a", i))
			files = append(files, p.f.osFile())
			p.Release()
		}
		stillOpen := func() int {
			return len(slices.DeleteFunc(slices.Clone(files), func(f *os.File) bool { _, err := f.Stat(); return err != nil }))
		}
		before := stillOpen()
		time.Sleep(trustFor + 2*checkEvery)
		if before != 3 || stillOpen() != 0 {
			t.Errorf("%d files were open, and a minute later %d", before, stillOpen())
		}
	})
}

func TestOnlyGetCountsHits(t *testing.T) {
	f, key := open(t, Config{}), pageKey("a", 0)
	f.put(key, "")
	for want := 1; want <= 2; want++ {
		p, _ := f.Get(key, 0, 1)
		if peeked := f.pinned(key).Hits(); p.Hits() != want || peeked != 0 {
			t.Errorf("Get has %d hits and Peek %d; want %d and 0", p.Hits(), peeked, want)
		}
		p.Release()
	}
}

func TestScrubFindsRotAtItsPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := open(t, Config{ScrubBytesPerSecond: smallDisk}).run()
		f.fill("a", "", 10)
		flipBit(t, f.file(pageKey("a", 9)), 7)
		time.Sleep(scrubPause + 7*time.Second)
		early := f.heard()
		time.Sleep(3 * time.Second)
		if want := []notice{{pageKey("a", 9), Damaged, false}}; len(early) > 0 || !slices.Equal(f.heard(), want) {
			t.Errorf("heard %v, and then %v", early, f.heard())
		}
	})
}

// discard is a sink that costs nothing.
type discard struct{}

func (discard) Write(b []byte) (int, error)                     { return len(b), nil }
func (discard) WriteFile(_ *os.File, _, n int64) (int64, error) { return n, nil }

func TestHitAllocatesNothing(t *testing.T) {
	f, key := open(t, Config{PageBytes: large}).run(), pageKey("a", 0)
	f.put(key, "db/t")
	f.trust(key)
	for _, n := range []int64{small, large} {
		// The mean is rounded down, which allows for the buffers that the race detector drops from pools.
		if allocs := testing.AllocsPerRun(200, func() { hit(t, f.Store, key, 0, n) }); allocs != 0 {
			t.Errorf("a hit of %d bytes makes %v allocations", n, allocs)
		}
	}
}

func hit(t testing.TB, s *Store, key Key, off, n int64) {
	p, ok := s.Get(key, off, n)
	if !ok {
		t.Fatal("a miss")
	}
	if _, err := p.Copy(discard{}, off, n); err != nil {
		t.Fatal(err)
	}
	p.Release()
}

func TestChangeWithinOneClockTickIsCaught(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, key := open(t, Config{}), pageKey("a", 0)
		f.put(key, "")
		written, err := f.pinned(key).f.stat()
		must(t, err)
		time.Sleep(time.Until(time.Unix(written.ctime.Unix()))) // the clock now stands at the write
		p := f.pinned(key)
		for range 2 { // the first small read is never remembered
			f.read(key)
		}
		flipBit(t, f.file(key), 7)
		hideChange(t, p)
		if n, err := p.Copy(&sink{}, 0, small); n != 0 || !errors.Is(err, ErrDamaged) {
			t.Errorf("Copy gave %d bytes and %v", n, err)
		}
	})
}

func TestCopyVerifiedTrustsNoEarlierCheck(t *testing.T) {
	f, key := open(t, Config{PageBytes: large}), pageKey("a", 0)
	f.put(key, "")
	f.trust(key)
	p := f.pinned(key)
	flipBit(t, f.file(key), large-1)
	hideChange(t, p) // as rot does
	var got bytes.Buffer
	if n, err := p.CopyVerified(&got, 0, large); !errors.Is(err, ErrDamaged) || n == 0 || !bytes.Equal(got.Bytes(), content(key, int(n))) {
		t.Errorf("CopyVerified gave %d bytes and %v", n, err)
	}
}
