package pagestore

import (
	"errors"

	"golang.org/x/sys/unix"
)

const (
	noAccessTime = unix.O_NOATIME
	directIO     = unix.O_DIRECT
)

func mediumOf(st *unix.Statfs_t) medium {
	switch uint32(st.Type) {
	case unix.TMPFS_MAGIC, unix.RAMFS_MAGIC:
		return inMemory
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.BCACHEFS_SUPER_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsMagic:
		return local
	}
	return remote
}

const (
	zfsMagic      = 0x2fc12fc1
	resolveCached = 0x20 // RESOLVE_CACHED, since Linux 5.12
)

// openFromMemory opens a file to read, if the kernel remembers the way to it.
func (f *folder) openFromMemory(name string, m medium) (int, error) {
	how := unix.OpenHow{Flags: unix.O_RDONLY | unix.O_CLOEXEC | unix.O_NOFOLLOW | noAccessTime}
	if m != inMemory {
		how.Resolve = resolveCached
	}
	// If the folder has just been closed, fd may stand for another. Whatever that yields is checked.
	return unix.Openat2(f.fd, name, &how)
}

// readFromMemory fills b with no wait for the device. It leaves any failure for a plain read to find.
func readFromMemory(fd int, b []byte, off int64, m medium) error {
	if m == inMemory {
		return readAt(fd, b, off)
	}
	switch n, err := unix.Preadv2(fd, [][]byte{b}, off, unix.RWF_NOWAIT); {
	case err == nil && n == len(b):
		return nil
	case err == nil || errors.Is(err, unix.EAGAIN):
		return errNotInMemory
	}
	return errWouldWait
}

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

func mapHugePages(n int) ([]byte, error) {
	memory, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err == nil {
		_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // small pages work too
	}
	return memory, err
}
