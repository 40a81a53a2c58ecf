package pagestore

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const childDirVariable = "LAKECACHE_TEST_FILL_DIR"

func childKey(i int) Key { return pageKey(fmt.Sprint(i/5), i%5) }

// fillUntilKilled is the child process of TestKill9. It prints the number of each page that it has put.
func fillUntilKilled(dir string) {
	s, err := Open(Config{Dirs: []string{dir}, CapacityBytes: 1 << 30, PageBytes: chunkBytes, DiskTimeout: time.Minute})
	if err != nil {
		panic(err)
	}
	var next atomic.Int64
	for range 4 {
		go func() {
			for i := int(next.Add(1)); i < 5000; i = int(next.Add(1)) {
				if err := s.Put(childKey(i), "db/t", content(childKey(i), chunkBytes)); err != nil {
					panic(err)
				}
				fmt.Println(i)
			}
		}()
	}
	time.Sleep(time.Minute)
	os.Exit(1)
}

func TestKill9(t *testing.T) {
	dir := t.TempDir()
	child := exec.Command(os.Args[0])
	child.Env, child.Stderr = append(os.Environ(), childDirVariable+"="+dir), os.Stderr
	out, err := child.StdoutPipe()
	must(t, errors.Join(err, child.Start()))
	var done []Key
	for lines := bufio.NewScanner(out); lines.Scan(); {
		i, _ := strconv.Atoi(lines.Text())
		if done = append(done, childKey(i)); len(done) == 100 {
			wantRefusal(t, Config{Dirs: []string{dir}, CapacityBytes: large, PageBytes: chunkBytes}, "locked")
			must(t, child.Process.Kill())
		}
	}
	if err := child.Wait(); len(done) < 100 || child.ProcessState.Exited() {
		t.Fatalf("the child stopped by itself after %d pages: %v", len(done), err)
	}

	f := open(t, Config{Dirs: []string{dir}, PageBytes: chunkBytes, AccountOf: func(Object) (Account, bool) { return "db/t", true }})
	for _, key := range done {
		if !f.read(key) {
			t.Errorf("%v was lost", key)
		}
	}
	u := f.run().Usage()
	if got := f.Accounts(1); u.Removed != [causes]int64{} || got[0].UsedBytes != u.Pages*wholeShape(chunkBytes).DiskBytes() {
		t.Errorf("accounts are %v, with %+v", got, u)
	}
}

func TestReadsAndPutsDuringTheRestore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := open(t, Config{})
		for _, name := range []string{"read", "dropped", "grown", "idle"} {
			f.fill(name, "", 2)
		}
		// The restore stalls with its listing made, at the newest object, which nothing else asks for.
		must(t, os.Chtimes(f.file(pageKey("idle", 0)), time.Time{}, time.Unix(1<<33, 0)))
		stalled, resume := make(chan struct{}), make(chan struct{})
		f = f.restart(func(c *Config) {
			c.AccountOf = func(o Object) (Account, bool) {
				if o == objectNamed("idle") {
					close(stalled)
					<-resume
				}
				return "", true
			}
		})
		f.Has(Key{})
		<-stalled
		f.Drop(objectNamed("dropped"))
		f.fill("grown", "", 3)
		if !f.read(pageKey("read", 1)) || f.Usage().WrittenBytes != small {
			t.Errorf("pages on disk weren't found: %+v", f.Usage())
		}
		close(resume)
		<-f.Restored()
		if got := []int{f.held("read"), f.held("dropped"), f.held("grown"), f.held("idle")}; !slices.Equal(got, []int{2, 0, 3, 2}) {
			t.Errorf("the objects have %v pages", got)
		}
	})
}

func TestConcurrentRestoreCountsEachPageOnce(t *testing.T) {
	f := open(t, Config{})
	for i := range 100 {
		f.put(childKey(i), "")
	}
	f = f.restart(nil)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for i := range 100 {
				if !f.read(childKey(i)) {
					t.Errorf("page %d was missed", i)
				}
			}
		})
	}
	wg.Wait()
	if u := f.run().Usage(); u.Pages != 100 {
		t.Errorf("usage is %+v", u)
	}
}

func TestRestoreEvictsTheOldest(t *testing.T) {
	for cause, shrink := range map[Cause]func(*Config){
		Evicted:   func(c *Config) { c.CapacityBytes = 2*baseBytes + 4*(smallDisk+objectBytes+blockBytes) + small },
		OverQuota: func(c *Config) { c.Quota = quotas(map[Account]int64{"db": 4 * smallDisk}) },
	} {
		f := open(t, Config{Dirs: []string{t.TempDir(), t.TempDir()}, AccountOf: func(Object) (Account, bool) { return "db/t", true }})
		for age := range 10 {
			key := pageKey(fmt.Sprint(age), 0)
			f.put(key, "db/t")
			name := f.file(key)
			must(t, os.Chtimes(name, time.Time{}, time.Now().Add(-time.Duration(age)*time.Hour)))
		}
		f = f.restart(func(c *Config) { shrink(c); f.forgetLearnt() }).run()
		for age := range 10 {
			if f.read(pageKey(fmt.Sprint(age), 0)) != (age < 4) || f.Usage().Removed[cause] != 6 {
				t.Fatalf("%v: wrong about the page of age %d, with %+v", cause, age, f.Usage())
			}
		}
	}
}

// The check at the end of the test finds whatever is left behind.
func TestRestoreClearsUp(t *testing.T) {
	f := open(t, Config{})
	f.fill("kept", "", 1)
	f.fill("unknown", "", 2)
	kept := objectNamed("kept").folder()
	f = f.restart(func(c *Config) {
		c.AccountOf = func(o Object) (Account, bool) { return "", o == objectNamed("kept") }
		writeFiles(t, c.Dirs[0], map[string]string{
			kept + "/1.0000beef.tmp": "half", kept + "/2": "", kept + "/5.4096": "", kept + "/03": "x", kept + "/4/5": "x", kept + "x/0": "x",
			objectNamed("unfinished").folder() + "/0.0000beef.tmp": "x", "pages/.DS_Store": "x", "pages/00/stray": "x",
		})
		for _, dir := range []string{objectNamed("empty").folder(), filepath.Dir(objectNamed("emptier").folder()), "pages/01"} {
			must(t, os.MkdirAll(filepath.Join(c.Dirs[0], dir), 0o700))
		}
	}).run()
	if u := f.Usage(); u.Pages != 1 || u.Removed[Dropped] != 2 || !f.read(pageKey("kept", 0)) {
		t.Errorf("usage is %+v", u)
	}
}
