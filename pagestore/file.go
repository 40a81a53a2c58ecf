package pagestore

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lakecache/lakecache/pagestore/internal/pagefile"
)

// File times move in ticks of up to 10 ms, so a second change within one tick doesn't show. The
// check of a file changed this recently is not remembered.
const clockTick = 20 * time.Millisecond

// A pageFile is an open page file whose trailer has been checked. It is closed when the store and
// all its readers have released it.
type pageFile struct {
	s     *Store
	page  *page
	disk  *disk
	key   Key
	shape pagefile.Shape // as when it was opened; later chunks need a new pageFile

	fd       int                   // -1 until it is open
	stamp    atomic.Pointer[stamp] // nil until a check is worth remembering
	openedAt time.Duration
	trailer  pagefile.Trailer
	verified []atomic.Uint64 // a bit for each checksum; they hold for as long as the stamp does

	residentUntil atomic.Int64 // by Store.now
	used          atomic.Bool  // it has had a small read
	cold          atomic.Bool  // it was not in memory when opened, and has had no large read since

	refs     atomic.Int32
	fileOnce sync.Once
	file     *os.File // owns fd, once a sink has needed it
}

// A stamp is what changes whenever a file is written, cut, moved or deleted.
type stamp struct {
	size         int64
	mtime, ctime unix.Timespec
	linked       bool
}

func (f *pageFile) stat() (stamp, error) {
	var st unix.Stat_t
	err := unix.Fstat(f.fd, &st)
	return stamp{st.Size, st.Mtim, st.Ctim, st.Nlink > 0}, err
}

// settled reports whether any change from now on would show in the stamp.
func (f *pageFile) settled() bool {
	return time.Since(time.Unix(f.stamp.Load().ctime.Unix())).Abs() > clockTick
}

func (s *Store) identity(key Key, shape pagefile.Shape) *pagefile.Identity {
	return &pagefile.Identity{Key: key.binary(), PageBytes: s.cfg.PageBytes, Shape: shape}
}

// openFile opens p's file for one user, or removes the page if the file is bad.
func (s *Store) openFile(p *page, shape pagefile.Shape) (*pageFile, error) {
	f := &pageFile{s: s, page: p, disk: s.disks[p.Value.disk], key: p.Value.key(), shape: shape, fd: -1, openedAt: s.now()}
	f.refs.Store(1)
	trailer := make([]byte, shape.TrailerBytes())
	err := f.disk.atOnce(func() error { return f.openFromMemory(trailer) })
	if errors.Is(err, errWouldWait) {
		err = f.await(opOpen, func() error { return f.open(trailer) })
	}
	if err == nil {
		err = f.parse(trailer)
	}
	if err != nil {
		defer f.release()
		return nil, f.reject(err)
	}
	return f, nil
}

func (f *pageFile) path() string { return f.disk.dir + "/" + f.key.path(f.shape) }

// openFromMemory does as much of open as needs no wait.
func (f *pageFile) openFromMemory(trailer []byte) (err error) {
	if f.fd, err = f.disk.folder.Load().openFromMemory(f.key.path(f.shape), f.disk.medium()); err != nil {
		return errWouldWait
	}
	err = readFromMemory(f.fd, trailer, f.shape.Length, f.disk.medium())
	f.cold.Store(errors.Is(err, errNotInMemory))
	return err
}

func (f *pageFile) open(trailer []byte) (err error) {
	if f.fd < 0 {
		f.fd, err = openToRead(f.path(), 0)
	}
	if errors.Is(err, fs.ErrNotExist) && !f.shape.Whole() {
		// The page may have grown just now, and so have another name.
		names := &f.disk.shards[f.key.File[0]]
		names.Lock()
		f.shape = f.s.shapeOf(f.page)
		f.fd, err = openToRead(f.path(), 0)
		names.Unlock()
	}
	if err != nil {
		return err
	}
	return readAt(f.fd, trailer, f.shape.Length)
}

func (f *pageFile) parse(trailer []byte) (err error) {
	if f.trailer, err = pagefile.ParseTrailer(trailer, f.s.identity(f.key, f.shape)); err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	f.verified = make([]atomic.Uint64, (f.shape.Length-1)/f.span()/64+1)
	return nil
}

// span returns how many bytes are checked together.
func (f *pageFile) span() int64 { return f.shape.Format.SumSpan() }

func (f *pageFile) isVerified(off int64) bool {
	i := off / f.span()
	return f.verified[i/64].Load()>>(i%64)&1 != 0
}

func (f *pageFile) setVerified(from, to int64) {
	for i := from / f.span(); i*f.span() < to; i++ {
		f.verified[i/64].Or(1 << (i % 64))
	}
}

// reject acts on a failure to open, read or verify the file, and returns the error for the caller.
func (f *pageFile) reject(err error) error {
	s := f.s
	if errors.Is(err, errHung) { // the page may be none the worse
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if isShortage(err) {
		s.closeFiles(0)
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	cause := Damaged
	switch {
	case errors.Is(err, ErrDamaged):
	case errors.Is(err, io.EOF) || isMisplaced(err):
		err = fmt.Errorf("%w: %w", ErrDamaged, err)
	default:
		f.disk.fail(err)
		cause, err = DiskFailed, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	s.mu.Lock()
	news := f.page.Value.phase != gone // if not, it was evicted under its reader
	s.remove(f.page, cause)
	s.unlock()
	if news {
		s.damageLog.Do(func() { s.cfg.Log.Warn("removed a page that can't be read", "file", f.path(), "error", err) })
	}
	return err
}

func (f *pageFile) osFile() *os.File {
	f.fileOnce.Do(func() { f.file = os.NewFile(uintptr(f.fd), f.path()) })
	return f.file
}

func (f *pageFile) release() {
	switch {
	case f.refs.Add(-1) > 0 || f.fd < 0:
	case f.disk.medium() == remote || f.s.isGone(f.page): // closing a deleted file frees its blocks
		go f.close()
	default:
		f.close()
	}
}

func (f *pageFile) close() {
	if f.file != nil {
		f.file.Close()
	} else {
		_ = unix.Close(f.fd) // nothing was written through it
	}
}
