package pagestore

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestNoReadWaitsLongForAHungDisk(t *testing.T) {
	key := pageKey("a", 0)
	for name, c := range map[string]struct {
		op      op
		prepare func(*fixture) *fixture
	}{
		"opening":   {opOpen, func(f *fixture) *fixture { return f }},
		"reading":   {opRead, func(f *fixture) *fixture { f.trust(key); return f }},
		"restoring": {opList, func(f *fixture) *fixture { return f.restart(nil) }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				bad := &fault{ops: []op{c.op}, hang: make(chan struct{}), dir: t.TempDir()}
				f := open(t, Config{Dirs: []string{bad.dir}, inject: bad.inject})
				f.put(key, "")
				f = c.prepare(f)
				bad.on.Store(true)
				began := time.Now()
				if f.read(key) || time.Since(began) != f.cfg.DiskTimeout || f.Available() {
					t.Errorf("after %v, usage is %+v", time.Since(began), f.Usage())
				}
				bad.end(t)
				f.run()
				if wait(2 * checkEvery); !f.read(key) {
					t.Errorf("the page didn't come back: %+v", f.Usage())
				}
			})
		})
	}
}

// A stuckSink stays in WriteFile until it is aborted.
type stuckSink struct {
	io.Writer
	aborted chan struct{}
}

func (s stuckSink) Abort() { close(s.aborted) }

func (s stuckSink) WriteFile(*os.File, int64, int64) (int64, error) {
	<-s.aborted
	return 0, io.ErrClosedPipe
}

func TestAStuckSendIsCutOnlyIfTheDiskHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bad := &fault{ops: []op{opRead}, hang: make(chan struct{}), dir: t.TempDir()}
		f, key := open(t, Config{Dirs: []string{bad.dir}, PageBytes: large, DiskTimeout: time.Second, inject: bad.inject}), pageKey("a", 0)
		f.put(key, "")
		f.trust(key)
		f.disks[0].kind.Store(uint32(inMemory)) // so that the page is sent as a file
		p, done := f.pinned(key), make(chan error, 1)
		go func() {
			_, err := p.Copy(stuckSink{io.Discard, make(chan struct{})}, 0, large)
			done <- err
		}()
		if wait(10 * time.Second); len(done) > 0 || !f.Available() {
			t.Fatal("a slow client was cut, or taken for the disk")
		}
		f.disks[0].kind.Store(uint32(remote))
		bad.on.Store(true)
		if err := <-done; !errors.Is(err, ErrUnavailable) || f.Available() {
			t.Errorf("Copy gave %v", err)
		}
		bad.end(t)
	})
}

// The store's own read, just after, finds nothing wrong.
func TestAPassingErrorOfTheDiskIsNotTakenForTheClients(t *testing.T) {
	f, key := open(t, Config{PageBytes: large}), pageKey("a", 0)
	f.put(key, "")
	f.trust(key)
	p := f.pinned(key)
	for _, name := range []string{"the sink's own file", p.f.osFile().Name()} {
		dst := &sink{beforeFile: func() error { return &fs.PathError{Op: "read", Path: name, Err: syscall.EIO} }}
		if _, err := p.Copy(dst, 0, large); errors.Is(err, ErrUnavailable) != (name == p.f.path()) {
			t.Errorf("an error in %s gave %v", name, err)
		}
	}
}

func TestASinkMayDeclineFiles(t *testing.T) {
	f, key := open(t, Config{PageBytes: large}), pageKey("a", 0)
	f.put(key, "")
	f.trust(key)
	asked := 0
	got := &sink{beforeFile: func() error { asked++; return errors.ErrUnsupported }}
	if _, err := f.pinned(key).Copy(got, 1, large-1); err != nil || asked != 1 || !bytes.Equal(got.Bytes(), content(key, large)[1:]) {
		t.Errorf("after %d offers, Copy gave wrong bytes or %v", asked, err)
	}
}
