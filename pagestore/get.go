package pagestore

import (
	"fmt"
	"io"
	"sync"

	"github.com/lakecache/lakecache/lake"
)

const (
	// Up to smallBytes, a copy through memory costs less than sendfile.
	smallBytes = 16 << 10
	// verifyBytes is read and checked at a time, and is the most that a stalled reader holds.
	verifyBytes = 256 << 10
)

var (
	smallBuffers  = sync.Pool{New: func() any { return new([smallBytes]byte) }}
	verifyBuffers = sync.Pool{New: func() any { return new([verifyBytes]byte) }}
)

// A Page is a page pinned for reading. It stays readable even if it is evicted meanwhile, and must
// be released exactly once.
type Page struct {
	f    *pageFile
	hits int
}

// Get pins a page that holds the byte at off, and counts a hit on its bytes [off, off+n). The range
// informs eviction, which tells one pass in small reads from real reuse; any part of the page that
// is held may be copied. A whole page is found whatever the range.
func (s *Store) Get(key Key, off, n int64) (Page, bool) { return s.pin(key, true, off, n) }

// Peek pins a page that holds any bytes, without counting a hit.
func (s *Store) Peek(key Key) (Page, bool) { return s.pin(key, false, 0, 0) }

func (s *Store) pin(key Key, hit bool, off, n int64) (Page, bool) {
	now := s.now()
	part := s.lookUp(key.Object)
	p := s.find(key)
	if !s.readable(p) {
		part.Unlock()
		return Page{}, false
	}
	shape, hits := p.Value.shape(), 0
	if hit && !shape.Whole() {
		held := shape.HeldFrom(off)
		if n = min(n, held); held == 0 {
			part.Unlock()
			return Page{}, false
		}
	}
	if hit {
		hits = s.mu.queues[key.Kind].Hit(p, off, n, now)
	}
	f := part.files[p]
	if f != nil && now-f.openedAt < trustFor {
		f.refs.Add(1)
		part.Unlock()
		return Page{f, hits}, true
	}
	part.Unlock()

	s.closeFile(f)
	f, err := s.openFile(p, shape)
	if err != nil {
		return Page{}, false
	}
	s.keepFile(f)
	return Page{f, hits}, true
}

// Len returns the number of bytes in the page when it is whole.
func (p Page) Len() int64 { return p.f.shape.Length }

// Held returns how many bytes from off on can be copied. Chunks that were added after the page was
// pinned may not count.
func (p Page) Held(off int64) int64 { return p.f.shape.HeldFrom(off) }

// Hits returns the hits counted on the page so far, up to 255, or 0 if this one didn't count.
func (p Page) Hits() int { return p.hits }

// Release unpins the page.
func (p Page) Release() { p.f.release() }

// Copy verifies the bytes [off, off+n) of the page and delivers them, returning how many dst took.
// Bytes that were verified on an earlier read go by dst.WriteFile, unless they are few.
//
// An error that wraps [ErrDamaged] or [ErrUnavailable] is the store's: the bytes delivered are good,
// and the caller can fetch the rest elsewhere. A range outside the page gives [lake.ErrRange], and
// one that isn't all held gives [lake.ErrNotCached]; neither delivers anything. Any other error is dst's.
func (p Page) Copy(dst lake.Sink, off, n int64) (int64, error) {
	if err := p.covers(off, n); err != nil {
		return 0, err
	}
	f := p.f
	trusted, err := f.trusted()
	at, end, span := off, off+n, f.span()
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
	var now stamp
	if err := f.disk.do(opRead, func() (err error) { now, err = f.stat(); return err }); err != nil {
		return false, f.reject(err)
	}
	if now == f.stamp {
		return !f.s.cfg.VerifyAlways, nil
	}
	// The change may be harmless, such as a chown, new chunks or our own eviction. This reader checks
	// every byte, and the next one looks at whatever has the page's name by then.
	f.s.closeFile(f)
	if !f.s.isGone(f.page) && (!now.linked || now.size != f.stamp.size) {
		return false, f.reject(fmt.Errorf("%w: the file was deleted, replaced or resized", ErrDamaged))
	}
	return false, nil
}

func (f *pageFile) read(b []byte, off int64) error {
	if err := f.disk.do(opRead, func() error { return readAt(f.fd, b, off) }); err != nil {
		return f.reject(err)
	}
	return nil
}

// verify reads into buf the chunks that hold [off, off+n), or as many as fit. It returns the part of
// the range that they cover, and remembers the check if asked to.
func (f *pageFile) verify(buf *[verifyBytes]byte, off, n int64, remember bool) ([]byte, error) {
	mask := f.span() - 1
	start := off &^ mask
	b := buf[:min((off+n+mask)&^mask, f.shape.Length, start+verifyBytes)-start]
	if err := f.read(b, start); err != nil {
		return nil, err
	}
	if err := f.trailer.Verify(start, b); err != nil {
		return nil, f.reject(fmt.Errorf("%w: %w", ErrDamaged, err))
	}
	if remember {
		f.setVerified(start, start+int64(len(b)))
	}
	return b[off-start : min(off+n-start, int64(len(b)))], nil
}

// verifyAndWrite delivers the start of the range, as much of it as one buffer holds.
func (f *pageFile) verifyAndWrite(dst io.Writer, off, n int64, remember bool) (int64, error) {
	buf := verifyBuffers.Get().(*[verifyBytes]byte)
	defer verifyBuffers.Put(buf)
	b, err := f.verify(buf, off, n, remember)
	if err != nil {
		return 0, err
	}
	return writeAll(dst, b)
}

func (f *pageFile) readAndWrite(dst io.Writer, off, n int64) (int64, error) {
	buf := smallBuffers.Get().(*[smallBytes]byte)
	defer smallBuffers.Put(buf)
	if err := f.read(buf[:n], off); err != nil {
		return 0, err
	}
	return writeAll(dst, buf[:n])
}

func writeAll(dst io.Writer, b []byte) (int64, error) {
	n, err := dst.Write(b)
	if n < len(b) && err == nil {
		err = io.ErrShortWrite
	}
	return int64(n), err
}

// send hands the range to dst as a file. The error of a sendfile doesn't say which end failed, so
// after one it reads the rest itself to find out.
func (f *pageFile) send(dst lake.Sink, off, n int64) (int64, error) {
	sent, err := dst.WriteFile(f.osFile(), off, n)
	if sent == n {
		return sent, err
	}
	if fault := f.check(off+sent, n-sent); fault != nil {
		return sent, fault
	}
	if err == nil {
		err = io.ErrShortWrite
	}
	return sent, err
}

// check verifies a range without delivering it.
func (f *pageFile) check(off, n int64) error {
	buf := verifyBuffers.Get().(*[verifyBytes]byte)
	defer verifyBuffers.Put(buf)
	for end := off + n; off < end; {
		b, err := f.verify(buf, off, end-off, false)
		if err != nil {
			return err
		}
		off += int64(len(b))
	}
	return nil
}
