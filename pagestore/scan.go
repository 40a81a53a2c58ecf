package pagestore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/lakecache/lakecache/pagestore/internal/pagefile"
)

// scanners is how many folders of one disk are listed at once, to keep a cold disk's queue full.
const scanners = 8

// findings are the objects on disk, as their folders list them. No page file is opened for that:
// its name and size give its shape, and the rest is checked when it is first read.
type findings map[Object]*foundObject

type foundObject struct {
	id      Object
	pages   []foundPage
	newest  int64 // the latest mtime of its pages, in nanoseconds
	junk    []junk
	damaged int64 // how much of the junk was once a page
}

type foundPage struct {
	index int64
	mtime int64 // in nanoseconds
	shape pagefile.Shape
	kind  Kind
	disk  uint8
}

// junk is something in an object's folder that is not a page, such as an unfinished write. Only
// whoever adopts the object may delete it, since until then it could belong to a running Put.
type junk struct {
	disk *disk
	name string
}

func (o *foundObject) merge(more *foundObject) {
	o.pages, o.junk = append(o.pages, more.pages...), append(o.junk, more.junk...)
	o.newest, o.damaged = max(o.newest, more.newest), o.damaged+more.damaged
}

func (a findings) merge(b findings) findings {
	if a == nil {
		return b
	}
	for id, more := range b {
		if found := a[id]; found == nil {
			a[id] = more
		} else {
			found.merge(more)
		}
	}
	return a
}

// scanDisk lists all of d. If that fails it takes d out of service, and returns nil.
func (s *Store) scanDisk(d *disk) findings {
	var all findings
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(scanners)
	shards, err := d.list(pagesName)
	for _, entry := range shards {
		group.Go(func() error {
			found, err := s.scanShard(d, entry)
			mu.Lock()
			defer mu.Unlock()
			all = all.merge(found)
			return err
		})
	}
	if err = errors.Join(err, group.Wait()); err != nil {
		d.fail(fmt.Errorf("listing its pages: %w", err))
		return nil
	}
	if all == nil {
		return findings{}
	}
	return all
}

func (s *Store) scanShard(d *disk, entry fs.DirEntry) (findings, error) {
	dir := path.Join(pagesName, entry.Name())
	prefix, ok := parseID(entry.Name() + strings.Repeat("0", 30))
	if !ok || !entry.IsDir() {
		s.removeJunk(d, prefix[0], dir)
		return nil, nil
	}
	all, shard := findings{}, prefix[0]
	err := s.eachFolder(d, shard, dir, func(file [16]byte, dir string) error {
		if file[0] != shard {
			s.removeJunk(d, shard, dir)
			return nil
		}
		return s.eachFolder(d, shard, dir, func(version [16]byte, _ string) error {
			found := &foundObject{id: Object{file, version}}
			all[found.id] = found
			return s.scanObject(d, found)
		})
	})
	return all, err
}

// eachFolder visits the folders in dir that are named by an ID, and deletes all else.
func (s *Store) eachFolder(d *disk, shard byte, dir string, visit func(id [16]byte, dir string) error) error {
	entries, err := d.list(dir)
	if err == nil && len(entries) == 0 {
		d.prune(shard, dir)
	}
	for _, entry := range entries {
		if err != nil || s.life.Err() != nil {
			break
		}
		if id, ok := parseID(entry.Name()); ok && entry.IsDir() {
			err = visit(id, dir+"/"+entry.Name())
		} else {
			s.removeJunk(d, shard, dir+"/"+entry.Name())
		}
	}
	return err
}

// scanObject adds to found what d has of it.
func (s *Store) scanObject(d *disk, found *foundObject) error {
	dir := found.id.folder()
	var folder *os.File
	var names []string
	err := d.do(opList, func() (err error) {
		if folder, err = os.OpenFile(d.dir+"/"+dir, os.O_RDONLY|unix.O_DIRECTORY, 0); err == nil {
			names, err = folder.Readdirnames(0)
		}
		return err
	})
	if folder != nil {
		defer folder.Close()
	}
	switch {
	case isMisplaced(err):
		return nil
	case err != nil:
		return err
	case len(names) == 0:
		d.prune(found.id.File[0], dir)
	}
	slices.Sort(names) // which is near the order of their inodes
	found.pages = slices.Grow(found.pages, len(names))
	for _, name := range names {
		if err := s.scanFile(d, found, directory(folder.Fd()), name); err != nil && !isMisplaced(err) {
			return err
		}
	}
	return nil
}

func (s *Store) scanFile(d *disk, found *foundObject, dir directory, name string) error {
	if key, suffix, ok := parseKey(found.id, name); ok && !strings.HasSuffix(suffix, tempSuffix) {
		var st unix.Stat_t
		if err := d.do(opList, func() error { return dir.stat(name, &st) }); err != nil {
			return err
		}
		shape, ok := pagefile.ParseShape(suffix, st.Size)
		if ok && shape.Length <= s.maxLength(key.Kind) && st.Mode&unix.S_IFMT == unix.S_IFREG {
			found.pages = append(found.pages, foundPage{key.Index, st.Mtim.Nano(), shape, key.Kind, d.number})
			found.newest = max(found.newest, st.Mtim.Nano())
			return nil
		}
		if !pagefile.Unfinished(suffix, st.Size) {
			found.damaged++
		}
	}
	found.junk = append(found.junk, junk{d, found.id.folder() + "/" + name})
	return nil
}

// list returns nil for a folder that isn't there, and an empty slice for an empty one.
func (d *disk) list(dir string) (entries []fs.DirEntry, err error) {
	err = d.do(opList, func() (err error) { entries, err = os.ReadDir(d.dir + "/" + dir); return err })
	if isMisplaced(err) {
		return nil, nil
	}
	return entries, err
}

func (d *disk) prune(shard byte, dir string) {
	d.shards[shard].Lock()
	defer d.shards[shard].Unlock()
	d.folder.Load().prune(dir)
}

func (s *Store) removeJunk(d *disk, shard byte, name string) {
	err := d.do(opDelete, func() error {
		defer d.prune(shard, path.Dir(name))
		return d.folder.Load().root.RemoveAll(name)
	})
	if err != nil {
		s.cfg.Log.Warn("can't delete a stray file; leaving it", "dir", d.dir, "error", err)
	}
}
