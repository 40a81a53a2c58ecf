package pagestore

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lakecache/lakecache/pagestore/internal/pagefile"
)

const (
	// fullRetries is how often a write evicts and tries again on a file system that is full.
	fullRetries = 4
	// With more than this to spare, writes go by the free space as last measured, less their own.
	ampleBytes = 256 << 20
)

// A write is an addition that has its room, and its page's turn.
//
// It skips fsync. Chunks that a power cut tears fail their checksums, and those that the page had
// before are not written again.
type write struct {
	*addition
	s       *Store
	page    *page
	disk    *disk
	trailer pagefile.Trailer

	creates       bool // the page has no file yet
	before, after pagefile.Shape
	addedBytes    int64     // of disk space
	victims       [][]trash // by disk: the files whose room it takes

	waitingOn atomic.Pointer[disk]
}

func (w *write) run() error {
	s, d := w.s, w.disk
	for i, victims := range w.victims {
		w.waitingOn.Store(s.disks[i])
		s.delete(s.disks[i], victims)
	}
	w.waitingOn.Store(d)

	store := w.grow
	if w.creates {
		store = w.create
	}
	for try := 0; ; try++ {
		if d.spareBytes() < ampleBytes {
			if err := d.do(opCheck, d.measureFree); err != nil {
				return err
			}
		}
		if d.spareBytes() >= w.addedBytes {
			d.freeBytes.Add(-w.addedBytes)
			if err := d.do(opWrite, store); !isFull(err) {
				return err
			}
			d.freeBytes.Store(0) // whatever statfs says, as when it is inodes that have run out
		}
		if try == fullRetries || !w.shed(max(w.addedBytes, blockBytes)<<try) {
			return fmt.Errorf("%w: the file system of %s is full, or down to its free-space floor", ErrNoRoom, d.dir)
		}
	}
}

// shed frees about that many bytes on the write's disk, and reports whether it freed any.
func (w *write) shed(bytes int64) bool {
	s, d := w.s, w.disk
	s.mu.Lock()
	// The coldest pages may be on other disks. Give up before those have lost much.
	pages := s.mu.queues[KindPage]
	floor := pages.UsedBytes() - 2*bytes*int64(len(s.disks))
	for d.trashBytes < bytes && pages.UsedBytes() > floor && w.page.Value.phase != gone {
		if !pages.EvictOther(w.page) {
			break
		}
	}
	taken := d.takeTrash(bytes)
	s.unlock()
	s.delete(d, taken)
	return len(taken) > 0
}

// create makes the page's file, under its own name. The trailer comes last, so a file that was left
// unfinished has the wrong size for that name.
func (w *write) create() error {
	fd := -1
	err := w.whileWanted(func() error {
		dir, err := w.disk.folder.Load().makeDir(w.key.folder())
		if err != nil {
			return err
		}
		defer dir.close()
		fd, err = dir.create(w.key.name(w.after))
		return err
	})
	if err != nil {
		return err
	}
	preallocate(fd, w.off, int64(len(w.data)))
	if err = writeAt(fd, w.data, w.off); err == nil {
		err = writeAt(fd, w.trailer.Bytes(), w.pageLength)
	}
	return errors.Join(err, unix.Close(fd))
}

// grow fills holes in the page's file, and then renames it to say so.
func (w *write) grow() error {
	name := w.key.name(w.before)
	fd, dir := -1, directory(-1)
	err := w.whileWanted(func() (err error) {
		if dir, err = w.disk.folder.Load().openDir(w.key.folder()); err == nil {
			if fd, err = dir.open(name, unix.O_RDWR); err != nil {
				dir.close()
			}
		}
		return err
	})
	if err == nil {
		defer dir.close()
		err = errors.Join(w.fillHoles(fd), unix.Close(fd))
	}
	if err == nil {
		err = w.whileWanted(func() error {
			err := dir.rename(name, w.key.name(w.after))
			if err == nil {
				w.publish() // before a reader that has missed the old name asks for the new one
			}
			return err
		})
	}
	if isMisplaced(err) || errors.Is(err, io.EOF) {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return err
}

func (w *write) fillHoles(fd int) error {
	old := make([]byte, w.before.TrailerBytes())
	if err := readAt(fd, old, w.pageLength); err != nil {
		return err
	}
	if _, err := pagefile.ParseTrailer(old, w.s.identity(w.key, w.before)); err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	for from, to := range w.before.Gaps(w.off, w.end()) {
		if err := writeAt(fd, w.data[from-w.off:to-w.off], from); err != nil {
			return err
		}
		sums, off := w.trailer.Sums(from, to)
		if err := writeAt(fd, sums, off); err != nil {
			return err
		}
	}
	return nil
}

// whileWanted uses names in the page's shard, unless the page has been removed: by then another
// write may own them.
func (w *write) whileWanted(use func() error) error {
	shard := &w.disk.shards[w.key.File[0]]
	shard.Lock()
	defer shard.Unlock()
	if w.s.isGone(w.page) {
		return errOvertaken
	}
	return use()
}

// publish makes the new chunks readable, if the page is still there.
func (w *write) publish() {
	s := w.s
	s.mu.Lock()
	defer s.unlock()
	if w.page.Value.phase == gone {
		return
	}
	added := w.after.HeldBytes() - w.before.HeldBytes()
	s.writtenBytes.Add(added)
	s.mu.wear.Wrote(added, time.Now())
	if w.ranged {
		w.page.Filled(added)
	}
	s.show(w.page, w.after)
	s.endTurn(w.page)
}

// finish publishes a new page, or undoes the reservation of a write that failed, and returns the
// caller's result.
func (w *write) finish(err error) error {
	s := w.s
	if err == nil && w.creates {
		w.publish()
	}
	if err == nil && !s.isGone(w.page) {
		return nil
	}
	cause := Evicted
	switch {
	case err == nil:
		err = errOvertaken
	case errors.Is(err, ErrDamaged):
		cause = Damaged
	case !errors.Is(err, ErrNoRoom):
		w.disk.blame(err)
		if !isShortage(err) || w.creates {
			cause = DiskFailed
		}
		err = fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	s.mu.Lock()
	if cause == Evicted && !w.creates && w.page.Value.phase != gone {
		s.resize(w.page, w.before.DiskBytes()) // it keeps its old chunks
		s.endTurn(w.page)
		s.unlock()
		return err
	}
	s.remove(w.page, cause)
	s.unlock()
	s.delete(w.disk, []trash{{key: w.key, shape: w.after}})
	return err
}

// create makes a new file, in place of any that awaits deletion. That one is not written over, since
// it may still be on its way to a reader.
func (d directory) create(name string) (int, error) {
	const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL
	fd, err := d.open(name, flags)
	if errors.Is(err, fs.ErrExist) {
		if err = d.unlink(name); err == nil {
			return d.open(name, flags)
		}
	}
	return fd, err
}
