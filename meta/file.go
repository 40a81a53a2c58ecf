package meta

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// lockTimeout bounds the wait for bbolt's file lock, which is otherwise endless.
const lockTimeout = 200 * time.Millisecond

var (
	bucket = []byte("files")

	// errDamaged means that the file's structure is broken, not just a record in it.
	errDamaged = errors.New("damaged file")
)

// A key is a hash of a record's URI, which keeps the tree's inner pages small.
type key [16]byte

func keyOf(uri string) key {
	sum := sha256.Sum256([]byte(uri))
	return key(sum[:16])
}

// changes are encoded records to write; nil deletes.
type changes map[key][]byte

// A file is an open bbolt database.
type file struct {
	db *bolt.DB
	os *os.File // db's own descriptor
}

// guard turns the ways in which bbolt crashes on a damaged file into an error.
func guard(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%w: %v", errDamaged, r)
		}
	}()
	return f()
}

func openFile(path string) (*file, error) {
	f := &file{}
	// NoFreelistSync must stay off: with it Open walks the tree on a goroutine beyond guard's reach.
	options := &bolt.Options{Timeout: lockTimeout, FreelistType: bolt.FreelistMapType}
	options.OpenFile = func(name string, flag int, mode fs.FileMode) (_ *os.File, err error) {
		f.os, err = os.OpenFile(name, flag, mode)
		return f.os, err
	}
	err := guard(func() (err error) { f.db, err = bolt.Open(path, 0o600, options); return err })
	if err == nil {
		return f, nil
	}
	f.abandon()
	var errno syscall.Errno
	if !errors.As(err, &errno) && !errors.Is(err, bolterrors.ErrTimeout) && !errors.Is(err, errDamaged) {
		err = fmt.Errorf("%w: %w", errDamaged, err) // what isn't the system's complaint is about the content
	}
	return nil, err
}

// abandon lets go of a file on which bbolt has panicked, perhaps with its locks held, so that Close
// could hang. Its memory map stays; emptying the file keeps that from pinning any disk space.
func (f *file) abandon() {
	if f.os != nil {
		_ = f.os.Truncate(0) // fails, as it should, if bbolt has closed the file in good order
		f.os.Close()
	}
}

// isAt reports whether path still leads to this file.
func (f *file) isAt(path string) bool {
	held, err := f.os.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(path)
	return err == nil && os.SameFile(held, named)
}

// load returns the good records, and the number of bad ones. With an error it returns those read so far.
func (f *file) load() (records []*Record, bad int, err error) {
	err = guard(func() error {
		return f.db.View(func(tx *bolt.Tx) error {
			if err := errors.Join(f.checkPages(tx), f.checkRoot(tx)); err != nil {
				return err
			}
			b := tx.Bucket(bucket)
			if b == nil {
				return nil
			}
			dec := decoder{}
			var previous []byte
			return b.ForEach(func(k, v []byte) error {
				if len(k) != len(key{}) || bytes.Compare(previous, k) >= 0 {
					return fmt.Errorf("%w: keys out of order", errDamaged)
				}
				previous = k
				if r, err := dec.decode(v); err == nil && keyOf(r.URI) == key(k) {
					records = append(records, &r)
				} else {
					bad++
				}
				return nil
			})
		})
	})
	return records, bad, err
}

// write commits the changes in one transaction, if need be to an emptied file.
func (f *file) write(batch changes, wipe bool) error {
	// bbolt splits a page only at commit, so keys out of order cost quadratic time in a large batch.
	keys := slices.SortedFunc(maps.Keys(batch), func(a, b key) int { return bytes.Compare(a[:], b[:]) })
	return guard(func() error {
		return f.db.Update(func(tx *bolt.Tx) error {
			if wipe && tx.Bucket(bucket) != nil {
				if err := tx.DeleteBucket(bucket); err != nil {
					return fmt.Errorf("%w: %w", errDamaged, err)
				}
			}
			b, err := tx.CreateBucketIfNotExists(bucket)
			for i := 0; i < len(keys) && err == nil; i++ {
				if value := batch[keys[i]]; value == nil {
					err = b.Delete(keys[i][:])
				} else {
					err = b.Put(keys[i][:], value)
				}
			}
			if err != nil {
				return fmt.Errorf("%w: %w", errDamaged, err) // nothing here does I/O
			}
			return nil
		})
	})
}
