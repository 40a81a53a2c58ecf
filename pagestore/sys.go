package pagestore

import (
	"errors"
	"io"
	"io/fs"

	"golang.org/x/sys/unix"
)

// Page files are handled by their descriptors. Package os would spend more system calls on walking
// to a file and offering it to the poller than the work itself takes.

// A directory is an open folder inside a cache folder.
type directory int

// openDir follows no symlink out of f.
func (f *folder) openDir(name string) (directory, error) {
	if dir, err := f.openBeneath(name); !errors.Is(err, errors.ErrUnsupported) {
		return dir, err
	}
	file, err := f.root.Open(name)
	if err != nil {
		return -1, err
	}
	defer file.Close()
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	return directory(fd), err
}

// makeDir opens a folder, making it if need be. The caller holds its shard.
func (f *folder) makeDir(name string) (directory, error) {
	dir, err := f.openDir(name)
	if !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	if err := f.root.MkdirAll(name, 0o700); err != nil {
		return -1, err
	}
	return f.openDir(name)
}

func (d directory) close() { _ = unix.Close(int(d)) } // nothing was written through it

func (d directory) open(name string, flags int) (int, error) {
	return uninterrupted(func() (int, error) {
		return unix.Openat(int(d), name, flags|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0o600)
	})
}

func (d directory) stat(name string, st *unix.Stat_t) error {
	_, err := uninterrupted(func() (int, error) { return 0, unix.Fstatat(int(d), name, st, unix.AT_SYMLINK_NOFOLLOW) })
	return err
}

func (d directory) rename(from, to string) error {
	_, err := uninterrupted(func() (int, error) { return 0, unix.Renameat(int(d), from, int(d), to) })
	return err
}

func (d directory) unlink(name string) error {
	_, err := uninterrupted(func() (int, error) { return 0, unix.Unlinkat(int(d), name, 0) })
	return err
}

// openToRead leaves the file's access time alone if it may, which saves a write.
func openToRead(path string, flags int) (int, error) {
	const anywhere = directory(unix.AT_FDCWD)
	fd, err := anywhere.open(path, unix.O_RDONLY|noAccessTime|flags)
	if errors.Is(err, unix.EPERM) { // it is another user's
		return anywhere.open(path, unix.O_RDONLY|flags)
	}
	return fd, err
}

func uninterrupted(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}

// readAt fills b, or fails with io.EOF if the file ends first.
func readAt(fd int, b []byte, off int64) error { return transfer(unix.Pread, fd, b, off, io.EOF) }

func writeAt(fd int, b []byte, off int64) error {
	return transfer(unix.Pwrite, fd, b, off, io.ErrShortWrite)
}

func transfer(call func(int, []byte, int64) (int, error), fd int, b []byte, off int64, short error) error {
	for len(b) > 0 {
		n, err := uninterrupted(func() (int, error) { return call(fd, b, off) })
		if err != nil {
			return err
		}
		if n == 0 {
			return short
		}
		b, off = b[n:], off+int64(n)
	}
	return nil
}
