package pagestore

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// The names at the top of a cache folder.
const (
	formatName    = "FORMAT"
	nodeIDName    = "node-id"
	metaName      = "meta.db"
	pagesName     = "pages"
	probeName     = "probe"
	discardPrefix = "discard-" // pages of another size or format, awaiting deletion
	tempSuffix    = ".tmp"
)

const (
	formatVersion = 2
	formatHeader  = "lakecache format %d\n"
	formatText    = formatHeader + "page size %d\n"
)

// errRefused marks a folder that works but must not be used. Unlike a broken one, it stops the start.
var errRefused = errors.New("refusing to use it")

// A folder is a cache folder that this process has locked. No change follows a
// symlink out of it.
type folder struct {
	root *os.Root
	lock *os.File
	conn syscall.RawConn // of lock
	fd   int             // likewise, with no guard against a close
}

// claimFolder locks dir, making it if need be, and checks that it is empty or ours. again says that
// this process had a folder there before.
func claimFolder(dir string, pageBytes int64, again bool, log *slog.Logger) (*folder, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	f := &folder{root: root}
	if f.lock, err = root.Open("."); err != nil {
		root.Close()
		return nil, err
	}
	f.conn, _ = f.lock.SyscallConn() // fails only for a nil file
	f.fd = int(f.lock.Fd())
	switch err = unix.Flock(f.fd, unix.LOCK_EX|unix.LOCK_NB); {
	case errors.Is(err, unix.EWOULDBLOCK):
		err = fmt.Errorf("it is locked by another cache node, or listed twice; %w: stop that node, or give this one a folder of its own", errRefused)
	case err == nil:
		err = f.checkFormat(pageBytes, again, log.With("dir", dir))
	}
	if err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *folder) close() {
	// A child process between fork and exec shares the lock, and would keep it past our Close.
	_ = unix.Flock(int(f.lock.Fd()), unix.LOCK_UN)
	f.lock.Close()
	f.root.Close()
}

func (f *folder) checkFormat(pageBytes int64, again bool, log *slog.Logger) error {
	text, err := f.root.ReadFile(formatName)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.EISDIR) {
		return err
	}
	marked := err == nil
	var version, oldPageBytes int64
	fields, _ := fmt.Sscanf(string(text), formatText, &version, &oldPageBytes)
	switch {
	case version > formatVersion:
		return fmt.Errorf("it has disk format %d, and this program knows only %d; %w: run a newer lakecache, or empty the folder",
			version, formatVersion, errRefused)
	case fields < 2:
		if err := f.checkNotForeign(marked, again); err != nil {
			return err
		}
		if marked {
			log.Warn("the cache folder's FORMAT file was damaged; writing it again")
		}
	case version == formatVersion && oldPageBytes == pageBytes:
		return nil
	case version == 1 && oldPageBytes == pageBytes:
		log.Info("marking the cache folder as format 2; its pages stay, and older programs will refuse it")
		return f.upgrade(pageBytes)
	default:
		log.Warn("the cache folder has another page size or format; starting empty",
			"old_page_bytes", oldPageBytes, "page_bytes", pageBytes, "old_format", version)
		if err := f.root.Rename(pagesName, discardPrefix+rand.Text()); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return f.mark(pageBytes)
}

// checkNotForeign accepts a folder with no readable FORMAT if it is empty, or if it has that file
// and is plainly ours by the names of the rest.
func (f *folder) checkNotForeign(marked, again bool) error {
	names, err := f.names()
	if err != nil {
		return err
	}
	ours := marked && (slices.Contains(names, nodeIDName) || slices.Contains(names, metaName))
	for _, name := range names {
		// The store's caller may be the first to notice a new folder, and put its metadata there.
		if name == "lost+found" || name == formatName+tempSuffix || again && name == metaName {
			continue
		}
		known := slices.Contains([]string{formatName, nodeIDName, metaName, pagesName, probeName}, name)
		if !ours || !known && !strings.HasPrefix(name, discardPrefix) && !strings.HasPrefix(name, learntPrefix) {
			return fmt.Errorf("it holds %q and is not a lakecache folder; %w: name an empty or new folder", name, errRefused)
		}
	}
	return nil
}

func (f *folder) names() ([]string, error) {
	dir, err := f.root.Open(".")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(0)
}

func (f *folder) mark(pageBytes int64) error {
	return f.writeDurably(formatName, fmt.Sprintf(formatText, formatVersion, pageBytes))
}

// upgrade marks a folder of format 1, whose page files are read as they are. It changes one byte in
// place, which no crash can tear and which needs no free space.
func (f *folder) upgrade(pageBytes int64) error {
	file, err := f.root.OpenFile(formatName, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, formatText, formatVersion, pageBytes)
	return errors.Join(err, file.Sync(), file.Close())
}

// writeDurably replaces a small file all at once, in a way that survives a power cut.
func (f *folder) writeDurably(name, text string) error {
	file, err := f.root.OpenFile(name+tempSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = f.root.Rename(name+tempSuffix, name)
	}
	if err != nil {
		_ = f.root.Remove(name + tempSuffix)
		return err
	}
	return f.lock.Sync()
}

// isAt reports whether dir still leads to this folder, and not to one made or mounted since.
func (f *folder) isAt(dir string) bool {
	held, err := f.lock.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(dir)
	return err == nil && os.SameFile(held, named)
}
