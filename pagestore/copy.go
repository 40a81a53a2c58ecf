package pagestore

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"time"

	"github.com/lakecache/lakecache/lake"
)

const (
	// Up to smallBytes, a copy through memory costs less than sendfile.
	smallBytes = 16 << 10
	// A page that was in memory this recently is taken to be there still.
	residentFor = time.Second
	// plainBytes is read at a time from chunks that have been verified.
	plainBytes = 64 << 10
	// verifyBytes is read and checked at a time, and is the most heap that a stalled reader holds.
	verifyBytes = 256 << 10
)

var (
	plainBuffers  = sync.Pool{New: func() any { return new([plainBytes]byte) }}
	verifyBuffers = sync.Pool{New: func() any { return new([verifyBytes]byte) }}
)

// Copy verifies the bytes [off, off+n) of the page and delivers them, returning how many dst took.
// Bytes that were verified on an earlier read go by dst.WriteFile, unless they are few or have left
// memory, or it answers [errors.ErrUnsupported]. If the disk hangs under that call, and dst has a
// method Abort(), that is called from another goroutine. No other wait outlasts DiskTimeout.
//
// An error that wraps [ErrDamaged] or [ErrUnavailable] is the store's: the bytes delivered are good,
// and the caller can fetch the rest elsewhere. A range outside the page gives [lake.ErrRange], and
// one that isn't all held gives [lake.ErrNotCached]; neither delivers anything. Any other error is dst's.
func (p Page) Copy(dst lake.Sink, off, n int64) (int64, error) {
	if err := p.covers(off, n); err != nil {
		return 0, err
	}
	f := p.f
	if n <= smallBytes && n > 0 && f.stamp.Load() == nil && f.disk.inService() && !f.used.Swap(true) {
		// Most files that a full node opens get one small read, which costs less to check than to remember.
		return f.verifyAndWrite(dst, off, n, false)
	}
	trusted, err := f.trusted()
	at, end, span := off, off+n, f.span()
	if err == nil && n >= minDirectBytes && f.cold.Load() && f.cold.Swap(false) {
		var sent int64
		sent, err = f.copyDirect(dst, off, n)
		at += sent
	}
	for at < end && err == nil {
		// The next piece is a run of chunks that have all been verified, or that all have yet to be.
		verified := trusted && f.isVerified(at)
		stop := (at/span + 1) * span
		for stop < end && verified == (trusted && f.isVerified(stop)) {
			stop += span
		}
		var sent int64
		switch length := min(stop, end) - at; {
		case !verified:
			sent, err = f.verifyAndWrite(dst, at, length, trusted && f.settled())
		case length <= smallBytes:
			sent, err = f.readAndWrite(dst, at, length)
		default:
			sent, err = f.send(dst, at, length)
		}
		at += sent
	}
	return at - off, err
}

// CopyVerified is like [Page.Copy] under [Config.VerifyAlways]: dst gets only bytes that have just
// passed their checksums.
func (p Page) CopyVerified(dst io.Writer, off, n int64) (done int64, err error) {
	if err := p.covers(off, n); err != nil {
		return 0, err
	}
	for _, err = p.f.trusted(); done < n && err == nil; {
		var sent int64
		sent, err = p.f.verifyAndWrite(dst, off+done, n-done, false)
		done += sent
	}
	return done, err
}

func (p Page) covers(off, n int64) error {
	if off < 0 || n < 0 || n > p.Len()-off {
		return fmt.Errorf("%w: %d bytes at %d of a page of %d", lake.ErrRange, n, off, p.Len())
	}
	if n > p.Held(off) {
		return fmt.Errorf("%w: %d bytes at %d of a page", lake.ErrNotCached, n, off)
	}
	return nil
}

// trusted reports whether earlier checks of the file's chunks still hold.
func (f *pageFile) trusted() (bool, error) {
	if !f.disk.inService() {
		return false, ErrUnavailable
	}
	now, err := f.restat()
	if err != nil {
		return false, f.reject(err)
	}
	if f.stamp.Load() == nil {
		f.stamp.CompareAndSwap(nil, new(now))
	}
	intact := now.linked && now.size == f.shape.FileBytes()
	if intact && now == *f.stamp.Load() {
		return !f.s.cfg.VerifyAlways, nil
	}
	// The change may be harmless, such as a chown, new chunks or our own eviction. This reader checks
	// every byte, and the next one looks at whatever has the page's name by then.
	f.s.closeFile(f)
	if !intact && !f.s.isGone(f.page) {
		return false, f.reject(fmt.Errorf("%w: the file was deleted, replaced or resized", ErrDamaged))
	}
	return false, nil
}

func (f *pageFile) restat() (stamp, error) {
	if f.disk.medium() != remote {
		return f.stat()
	}
	now := new(stamp)
	if err := f.await(opRead, func() (err error) { *now, err = f.stat(); return err }); err != nil {
		return stamp{}, err
	}
	return *now, nil
}

// read fills b. After an error it may go on writing to b, which must not be used again.
func (f *pageFile) read(b []byte, off int64) error {
	err := f.readFromMemory(b, off)
	if errors.Is(err, errWouldWait) {
		err = f.await(opRead, func() error { return readAt(f.fd, b, off) })
	}
	if err != nil {
		return f.reject(err)
	}
	return nil
}

func (f *pageFile) readFromMemory(b []byte, off int64) error {
	return f.disk.atOnce(func() error { return readFromMemory(f.fd, b, off, f.disk.medium()) })
}

// spanning returns the bounds of the chunks that hold [off, off+n), up to a limit on their length.
func (f *pageFile) spanning(off, n, limit int64) (start, end int64) {
	mask := f.span() - 1
	start = off &^ mask
	return start, min((off+n+mask)&^mask, f.shape.Length, start+limit)
}

// verify reads into buf the chunks that hold [off, off+n), or as many as fit. It returns the part of
// the range that they cover, and remembers the check if asked to.
func (f *pageFile) verify(buf *[verifyBytes]byte, off, n int64, remember bool) ([]byte, error) {
	start, end := f.spanning(off, n, verifyBytes)
	b := buf[:end-start]
	if err := f.read(b, start); err != nil {
		return nil, err
	}
	if err := f.trailer.Verify(start, b); err != nil {
		return nil, f.reject(fmt.Errorf("%w: %w", ErrDamaged, err))
	}
	if remember {
		f.setVerified(start, end)
	}
	return b[off-start : min(off+n, end)-start], nil
}

// verifyAndWrite delivers the start of the range, as much of it as one buffer holds.
func (f *pageFile) verifyAndWrite(dst io.Writer, off, n int64, remember bool) (int64, error) {
	buf := verifyBuffers.Get().(*[verifyBytes]byte)
	b, err := f.verify(buf, off, n, remember)
	if err != nil {
		return 0, err
	}
	defer verifyBuffers.Put(buf)
	return writeAll(dst, b)
}

func (f *pageFile) readAndWrite(dst io.Writer, off, n int64) (done int64, err error) {
	buf := plainBuffers.Get().(*[plainBytes]byte)
	for done < n && err == nil {
		b := buf[:min(n-done, plainBytes)]
		if err := f.read(b, off+done); err != nil {
			return done, err
		}
		var sent int64
		sent, err = writeAll(dst, b)
		done += sent
	}
	plainBuffers.Put(buf)
	return done, err
}

func writeAll(dst io.Writer, b []byte) (int64, error) {
	n, err := dst.Write(b)
	if n < len(b) && err == nil {
		err = io.ErrShortWrite
	}
	return int64(n), err
}

// send hands the range to dst as a file, if it seems to be in memory. If not, dst might have to wait
// for the disk, and the earlier check was of another copy.
func (f *pageFile) send(dst lake.Sink, off, n int64) (int64, error) {
	if !f.inMemory(off + n - 1) {
		return f.verifyAndWrite(dst, off, n, false)
	}
	watch := f.s.watchSend(send{f: f, dst: dst, off: off, n: n})
	sent, err := dst.WriteFile(f.osFile(), off, n)
	f.s.endSend(watch)
	if sent == n {
		return sent, err
	}
	if sent == 0 && errors.Is(err, errors.ErrUnsupported) {
		return f.readAndWrite(dst, off, n)
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == f.file.Name() {
		return sent, f.reject(err)
	}
	// The error of a sendfile may not say which end failed.
	if fault := f.check(off+sent, n-sent); fault != nil {
		return sent, fault
	}
	return sent, cmp.Or(err, io.ErrShortWrite)
}

// inMemory reports whether the byte at off can be read with no wait. A local file system that can't
// say is made to read it.
func (f *pageFile) inMemory(off int64) bool {
	if medium := f.disk.medium(); medium != local {
		return medium == inMemory
	}
	now := f.s.now()
	if int64(now) < f.residentUntil.Load() {
		return true
	}
	buf := plainBuffers.Get().(*[plainBytes]byte)
	defer plainBuffers.Put(buf)
	err := f.readFromMemory(buf[:1], off)
	if errors.Is(err, errWouldWait) && !errors.Is(err, errNotInMemory) {
		err = f.await(opRead, func() error { return readAt(f.fd, make([]byte, 1), off) })
	}
	if err == nil {
		f.residentUntil.Store(int64(now + residentFor))
	}
	return err == nil
}

// check verifies a range without delivering it.
func (f *pageFile) check(off, n int64) error {
	buf := verifyBuffers.Get().(*[verifyBytes]byte)
	for end := off + n; off < end; {
		b, err := f.verify(buf, off, end-off, false)
		if err != nil {
			return err
		}
		off += int64(len(b))
	}
	verifyBuffers.Put(buf)
	return nil
}
