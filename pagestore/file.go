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

	fd       int
	stamp    stamp
	openedAt time.Duration
	trailer  pagefile.Trailer
	verified []atomic.Uint64 // a bit for each checksum; they hold for as long as the stamp does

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
	return time.Since(time.Unix(f.stamp.ctime.Unix())).Abs() > clockTick
}

func (s *Store) identity(key Key, shape pagefile.Shape) *pagefile.Identity {
	return &pagefile.Identity{Key: key.binary(), PageBytes: s.cfg.PageBytes, Shape: shape}
}

// openFile opens p's file for one user, or removes the page if the file is bad.
func (s *Store) openFile(p *page, shape pagefile.Shape) (*pageFile, error) {
	f := &pageFile{s: s, page: p, disk: s.disks[p.Value.disk], key: p.Value.key(), shape: shape, openedAt: s.now()}
	f.refs.Store(1)
	if err := f.disk.do(opOpen, f.open); err != nil {
		return nil, f.reject(err)
	}
	return f, nil
}

func (f *pageFile) path() string { return f.disk.dir + "/" + f.key.path(f.shape) }

func (f *pageFile) open() (err error) {
	const anywhere = directory(unix.AT_FDCWD)
	f.fd, err = anywhere.open(f.path(), unix.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) && !f.shape.Whole() {
		// The page may have grown just now, and so have another name.
		names := &f.disk.shards[f.key.File[0]]
		names.Lock()
		f.shape = f.s.shapeOf(f.page)
		f.fd, err = anywhere.open(f.path(), unix.O_RDONLY)
		names.Unlock()
	}
	if err != nil {
		return err
	}
	if err = f.readTrailer(); err != nil {
		_ = unix.Close(f.fd)
	}
	return err
}

func (f *pageFile) readTrailer() (err error) {
	if f.stamp, err = f.stat(); err != nil {
		return err
	}
	if want := f.shape.FileBytes(); f.stamp.size != want {
		return fmt.Errorf("%w: the file has %d bytes, not %d", ErrDamaged, f.stamp.size, want)
	}
	b := make([]byte, f.shape.TrailerBytes())
	if err := readAt(f.fd, b, f.shape.Length); err != nil {
		return err
	}
	if f.trailer, err = pagefile.ParseTrailer(b, f.s.identity(f.key, f.shape)); err != nil {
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
	case f.refs.Add(-1) > 0:
	case f.file != nil:
		f.file.Close()
	default:
		_ = unix.Close(f.fd) // nothing was written through it
	}
}
