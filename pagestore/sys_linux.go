package pagestore

import (
	"errors"

	"golang.org/x/sys/unix"
)

// openBeneath walks to a folder in one system call, which Linux has had since 5.6.
func (f *folder) openBeneath(name string) (directory, error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH}
	fd, err := -1, error(nil)
	if closed := f.conn.Control(func(top uintptr) { fd, err = unix.Openat2(int(top), name, &how) }); closed != nil {
		return -1, closed
	}
	if isAny(err, unix.EPERM, unix.EAGAIN, unix.EINTR) { // EPERM is how a seccomp filter refuses
		err = errors.ErrUnsupported
	}
	return directory(fd), err
}

// preallocate takes the blocks of a large write at once, which costs less than one by one. If it
// fails, so will the write, or else it wasn't needed.
func preallocate(fd int, off, n int64) {
	if n >= 256<<10 {
		_ = unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, off, n)
	}
}
