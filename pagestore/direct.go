package pagestore

import (
	"errors"
	"io"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A large read of a page that is not in memory bypasses the kernel's cache, and asks the device for
// the whole range at once. That saves a third of its CPU. Only the trailer stays in memory, and if it
// is still there at the next read, the page is worth keeping there too.
const (
	minDirectBytes = 256 << 10
	// A read that finds every buffer taken goes through the kernel's cache.
	directBufferBytes = 1 << 20
	directBufferCount = 32
)

// directBuffers lie in huge pages where the kernel has them. A device takes a buffer of scattered
// small pages in several requests, which is slower than the kernel's cache.
type directBuffers struct {
	once sync.Once
	mu   sync.Mutex
	free []*directBuffer // the latest is taken first, so that the rest need no memory
}

type directBuffer struct {
	bytes []byte
	owner *directBuffers // which keeps the memory mapped
	users atomic.Int32
}

// take returns nil if there is none.
func (all *directBuffers) take() *directBuffer {
	all.once.Do(func() {
		memory, err := mapHugePages(directBufferCount * directBufferBytes)
		if err != nil {
			return
		}
		runtime.AddCleanup(all, func(memory []byte) { _ = unix.Munmap(memory) }, memory)
		for i := range directBufferCount {
			all.free = append(all.free, &directBuffer{bytes: memory[i*directBufferBytes:][:directBufferBytes], owner: all})
		}
	})
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.free) == 0 {
		return nil
	}
	buf := all.free[len(all.free)-1]
	all.free = all.free[:len(all.free)-1]
	return buf
}

func (b *directBuffer) release() {
	if b.users.Add(-1) == 0 {
		b.owner.mu.Lock()
		defer b.owner.mu.Unlock()
		b.owner.free = append(b.owner.free, b)
	}
}

// copyDirect delivers as much of the range as it can. It fails only for a hang or for dst: whatever
// else stops it, a plain read will overcome or explain.
func (f *pageFile) copyDirect(dst io.Writer, off, n int64) (done int64, err error) {
	for sent := int64(1); sent > 0 && err == nil && n-done >= minDirectBytes; done += sent {
		sent, err = f.readDirectAndWrite(dst, off+done, n-done)
	}
	return done, err
}

func (f *pageFile) readDirectAndWrite(dst io.Writer, off, n int64) (int64, error) {
	buf := f.s.direct.take()
	if buf == nil {
		return 0, nil
	}
	buf.users.Store(2) // the read may outlast this call
	defer buf.release()
	start, end := f.spanning(off, n, directBufferBytes)
	err := f.await(opRead, func() error {
		defer buf.release()
		// The flag would affect every reader of a shared descriptor.
		fd, err := openToRead(f.path(), directIO)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		if got, err := unix.Pread(fd, buf.bytes[:(end-start+blockBytes-1)&^(blockBytes-1)], start); int64(got) < end-start {
			return errors.Join(io.ErrUnexpectedEOF, err)
		}
		return f.trailer.Verify(start, buf.bytes[:end-start])
	})
	switch {
	case errors.Is(err, errHung):
		return 0, f.reject(err)
	case err != nil:
		return 0, nil //nolint:nilerr // see copyDirect
	}
	return writeAll(dst, buf.bytes[off-start:min(off+n, end)-start])
}
