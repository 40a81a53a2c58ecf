package hdfs

import (
	"errors"
	"path"
	"time"

	"github.com/colinmarc/hdfs/v2"
)

// A Folder changes the files under Root directly, as another user of the cluster would.
// It is an origintest.FolderStore.
type Folder struct {
	Client *hdfs.Client
	Root   string
}

func (f Folder) path(key string) string { return path.Join(f.Root, key) }

// Put creates a file and the folders above it, after deleting any file that is there.
func (f Folder) Put(key string, data []byte) (err error) {
	// On a starved machine the namenode now and then never hears of a block, and the file can't be closed.
	for range 4 {
		if err = f.put(key, data, 15*time.Second); !hdfs.IsErrReplicating(err) {
			break
		}
	}
	return err
}

func (f Folder) put(key string, data []byte, patience time.Duration) error {
	if err := errors.Join(f.Mkdir(path.Dir(key)), f.Client.RemoveAll(f.path(key))); err != nil {
		return err
	}
	w, err := f.Client.Create(f.path(key))
	if err != nil {
		return err
	}
	return finish(w, data, patience)
}

// Append adds to a file.
func (f Folder) Append(key string, data []byte) error {
	w, err := f.Client.Append(f.path(key))
	if err != nil {
		return err
	}
	return finish(w, data, time.Minute)
}

// Delete removes a file or an empty folder.
func (f Folder) Delete(key string) error { return f.Client.Remove(f.path(key)) }

// Rename replaces any file at to.
func (f Folder) Rename(from, to string) error { return f.Client.Rename(f.path(from), f.path(to)) }

// Mkdir makes a folder and those above it.
func (f Folder) Mkdir(key string) error { return f.Client.MkdirAll(f.path(key), 0o755) }

// finish writes data and closes the file, which the namenode allows once it has heard of every block.
func finish(w *hdfs.FileWriter, data []byte, patience time.Duration) error {
	if len(data) > 0 { // an empty write would leave an empty block
		if _, err := w.Write(data); err != nil {
			return errors.Join(err, w.Close())
		}
	}
	for deadline := time.Now().Add(patience); ; time.Sleep(2 * time.Millisecond) {
		if err := w.Close(); !hdfs.IsErrReplicating(err) || time.Now().After(deadline) {
			return err
		}
	}
}
