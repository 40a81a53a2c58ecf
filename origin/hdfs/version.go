package hdfs

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin/internal/tree"
)

// version is that of a file as the namenode lists it.
func version(file fs.FileInfo) lake.Version {
	if file.IsDir() {
		return lake.Version{}
	}
	return versionAt(file, file.Size(), "")
}

// openVersion stands for the first bytes of a file that a writer has open. They stay as they are while
// more follow, since whatever else changes a file changes its time.
func openVersion(file fs.FileInfo, length int64) lake.Version {
	return versionAt(file, length, "-open")
}

func versionAt(file fs.FileInfo, length int64, suffix string) lake.Version {
	st := status(file)
	return lake.Version{Tag: fmt.Sprintf("%x-%x-%x%s", st.GetFileId(), st.GetModificationTime(), length, suffix), Length: length}
}

// holds reports whether a file still has the bytes of v.
func holds(file fs.FileInfo, v lake.Version) bool {
	return !file.IsDir() && (version(file) == v || openVersion(file, v.Length) == v)
}

// measureIfOpen gives a file that is being written the length that Hadoop's client would read: all
// that its writer has flushed.
func (s *session) measureIfOpen(name string, file fs.FileInfo, info *lake.Info) error {
	closed, err := s.call("isFileClosed", fields{"src": name})
	if err != nil || closed.flag("result") {
		return err
	}
	located, err := s.locate(name, file.Size(), 1)
	switch {
	case errors.Is(err, lake.ErrDenied):
		return nil // nor can it be read
	case err != nil || !located.flag("underConstruction"): // as in a snapshot
		return err
	}
	length := file.Size()
	if last := located.child("lastBlock"); growing(located) {
		visible, err := s.visibleLength(last)
		if err != nil {
			return fmt.Errorf("%w: the length of a file that is being written: %s", errDatanodes, err.Error())
		}
		length = max(length, last.number("offset")+visible)
	}
	info.Version, info.SettlesAt = openVersion(file, length), time.Now().Add(tree.OpenFileSettling)
	return nil
}
