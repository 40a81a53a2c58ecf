package pagestore

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	checkEvery = time.Second // how often a disk is measured, or probed if it is out of service
	watchTicks = 4           // looks for a hung operation in each DiskTimeout
	scrubPause = time.Minute // between passes, so that a small cache isn't read over and over
)

// Run does the store's background work until ctx ends, and then returns nil. It restores, deletes
// removed pages, closes idle files, scrubs, and watches each disk's health and free space.
func (s *Store) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()

	s.mu.Lock()
	s.beginRestore()
	s.unlock()

	var wg sync.WaitGroup
	for _, d := range s.disks {
		wg.Go(func() { d.watch(ctx) })
		wg.Go(func() { s.tend(ctx, d) })
		wg.Go(func() { s.sweep(ctx, d) })
	}
	wg.Go(func() { s.keepLearnt(ctx) })
	if s.cfg.ScrubBytesPerSecond > 0 {
		wg.Go(func() { s.scrub(ctx) })
	}
	<-ctx.Done()
	s.await(&wg)
	return nil
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// watch takes d out of service when an operation hangs. It counts ticks, not time, so that a process
// that was frozen doesn't blame its disks.
func (d *disk) watch(ctx context.Context) {
	for stuck := 0; sleep(ctx, d.cfg.DiskTimeout/watchTicks); {
		if previous := (d.epoch.Load() + 1) % 2; d.busy[previous].Load() == 0 {
			d.epoch.Add(1)
			stuck = 0
		} else if stuck++; stuck >= watchTicks {
			d.fail(errHung)
		}
	}
}

// sweep deletes what an earlier run set aside, and then d's trash as it comes.
func (s *Store) sweep(ctx context.Context, d *disk) {
	if f := d.folder.Load(); f != nil {
		if err := f.deleteDiscarded(ctx); err != nil {
			s.cfg.Log.Warn("can't delete the pages of another size or format", "dir", d.dir, "error", err)
		}
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.hasTrash:
			s.emptyTrash(ctx, d)
		}
	}
}

func (f *folder) deleteDiscarded(ctx context.Context) error {
	names, err := f.names()
	for _, name := range names {
		if !strings.HasPrefix(name, discardPrefix) {
			continue
		}
		shards, _ := fs.ReadDir(f.root.FS(), name) // a shard at a time, so as to stop promptly
		for _, shard := range shards {
			if ctx.Err() != nil {
				return err
			}
			_ = f.root.RemoveAll(name + "/" + shard.Name()) // what fails here fails again below
		}
		err = errors.Join(err, f.root.RemoveAll(name))
	}
	return err
}

// tend keeps d within its limits, and brings it back into service when it works again.
func (s *Store) tend(ctx context.Context, d *disk) {
	for warned := false; sleep(ctx, checkEvery); {
		if !d.inService() {
			s.revive(d)
			continue
		}
		err := d.do(opCheck, func() error { return s.checkFolder(d) })
		d.blame(err)
		s.closeFiles(trustFor)
		s.mu.Lock()
		s.trim() // the metadata file may have grown
		if err == nil {
			s.keepFloor(d)
		}
		s.unlock()
		if !warned && err == nil && d.spareBytes() < s.cfg.PageBytes {
			warned = true
			s.cfg.Log.Warn("the file system is down to its free-space floor, so the cache holds less than its capacity; free some space, or lower the capacity",
				"dir", d.dir, "free_bytes", d.freeBytes.Load(), "floor_bytes", d.floorBytes.Load())
		}
	}
}

// checkFolder measures the folder, and marks it again if someone has emptied it: with pages and no
// FORMAT, the next start would take it for someone else's.
func (s *Store) checkFolder(d *disk) error {
	f := d.folder.Load()
	if !f.isAt(d.dir) {
		return errors.New("the folder has been deleted, moved or mounted over")
	}
	if _, err := f.root.Lstat(formatName); errors.Is(err, fs.ErrNotExist) {
		if err := f.mark(d.cfg.PageBytes); err != nil && !isFull(err) {
			return err
		}
	}
	if err := s.writeNodeID(d); err != nil && !isFull(err) {
		return err
	}
	return d.measure()
}

// keepFloor evicts from d as much as others have taken of its free-space floor. The caller holds mu.
func (s *Store) keepFloor(d *disk) {
	short := func() bool { return d.pageBytes > 0 && d.spareBytes()+d.trashBytes < 0 }
	for _, queue := range s.mu.queues {
		if len(s.disks) == 1 || !short() {
			for short() && queue.Len() > 0 {
				queue.EvictPinned()
			}
			continue
		}
		for p := range queue.All() { // the other disks' pages must stay
			if !short() {
				return
			}
			if p.Value.disk == d.number {
				s.remove(p, Evicted)
			}
		}
	}
}

// revive puts d back into service if nothing on it still hangs, and it can write and read a file.
func (s *Store) revive(d *disk) {
	if !s.isRestored() || d.isBusy() {
		return
	}
	err := d.probe()
	if err == nil {
		err = d.do(opCheck, func() error { return s.checkFolder(d) })
	}
	if err != nil {
		d.fault.Store(&err)
		return
	}
	if d.unscanned.Load() {
		found := s.scanDisk(d)
		if found == nil || !s.adoptAll(found, true) {
			return
		}
		d.unscanned.Store(false)
	}
	s.mu.Lock()
	defer s.unlock()
	if s.life.Err() == nil {
		d.fault.Store(nil)
		signal(d.hasTrash)
		s.cfg.Log.Info("cache disk is back in service", "dir", d.dir)
	}
}

func (d *disk) probe() error {
	if err := d.do(opCheck, d.claim); err != nil {
		return err
	}
	f := d.folder.Load()
	defer f.root.Remove(probeName) //nolint:errcheck // the next probe replaces it
	if err := d.do(opWrite, func() error { return f.writeDurably(probeName, "probe\n") }); err != nil && !isFull(err) {
		return err
	}
	return d.do(opRead, func() error {
		if _, err := f.root.ReadFile(probeName); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil // a full disk is not a sick one
	})
}

// scrub reads every page in turn, so that rot is found before a reader needs the page.
func (s *Store) scrub(ctx context.Context) {
	select {
	case <-s.restored:
	case <-ctx.Done():
		return
	}
	pace := rate.NewLimiter(rate.Limit(s.cfg.ScrubBytesPerSecond), 2*maxFooterBytes)
	for sleep(ctx, scrubPause) {
		pace.AllowN(time.Now(), int(pace.Tokens())) // the pause earns no burst
		for _, o := range s.objects() {
			for _, key := range s.Keys(o) {
				if pace.WaitN(ctx, int(s.scrubPage(key))) != nil {
					return
				}
			}
		}
	}
}

func (s *Store) objects() (all []Object) {
	for i := range s.index {
		part := &s.index[i]
		part.Lock()
		all = slices.AppendSeq(all, maps.Keys(part.objects))
		part.Unlock()
	}
	return all
}

// scrubPage checks a page, which removes it if it is bad, and returns the bytes that this cost.
func (s *Store) scrubPage(key Key) int64 {
	part := s.lookUp(key.Object)
	p := s.find(key)
	readable := s.readable(p)
	part.Unlock()
	if !readable {
		return 0
	}
	f, err := s.openFile(p, s.shapeOf(p))
	if err != nil {
		return blockBytes
	}
	defer f.release()
	for from, to := range f.shape.Runs {
		if f.check(from, to-from) != nil {
			break
		}
	}
	return f.shape.DiskBytes()
}
