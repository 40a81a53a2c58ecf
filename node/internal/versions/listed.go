package versions

import (
	"hash/maphash"
	"sync"

	"github.com/lakecache/lakecache/lake"
)

// Listed takes in what a listing begun at a mark has shown of the file at p. Another version ends the
// trust in p's answer. With confirm, the same version counts as a check of it.
func (t *Table) Listed(p lake.Path, era uint64, info *lake.Info, began Mark, confirm bool) {
	a := t.known(p, era)
	if a == nil || !t.doubts.spares(a.file.URI, &a.undoubted) { // it may have been given new metadata
		t.listed.note(t.seed, p, info.Version)
		return
	}
	known := &a.file.Info
	if known.Version != info.Version {
		t.Doubt(a.file.URI)
		return
	}
	// New metadata on S3 comes with a new time, and new rights on HDFS with a new mode.
	if !confirm || !began.at.After(a.checked) || !known.ModTime.Equal(info.ModTime) || known.Mode != info.Mode || known.Target != info.Target {
		return
	}
	confirmed := &answer{file: a.file, checked: began.at, described: a.described}
	confirmed.undoubted.Store(a.undoubted.Load())
	confirmed.refreshAfter.Store(a.refreshAfter.Load())
	confirmed.overshoot.Store(a.overshoot.Load())
	s := t.shard(p)
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.paths[p]; e != nil && e.answer == a {
		e.answer = confirmed
	}
}

// Unlisted ends the trust in those files directly in a folder that a listing should have shown, and
// didn't.
func (t *Table) Unlisted(folder lake.Path, missing func(lake.Path) bool) {
	for _, p := range t.folders.in(folder) {
		if !missing(p) {
			continue
		}
		if a := t.answer(p); a != nil && !a.file.Info.Mode.IsDir() && t.doubts.spares(a.file.URI, &a.undoubted) {
			t.Doubt(a.file.URI)
		}
	}
}

// LikelyLength returns the length that p last had in an answer or a listing, trusted or not.
func (t *Table) LikelyLength(p lake.Path) (length int64, known bool) {
	if a := t.answer(p); a != nil {
		return a.file.Info.Length, true
	}
	path := maphash.String(t.seed, string(p))
	t.listed.mu.Lock()
	defer t.listed.mu.Unlock()
	if t.listed.slots == nil || t.listed.slots[path%listedSlots].path != path {
		return 0, false
	}
	return t.listed.slots[path%listedSlots].length, true
}

// A folderIndex finds the table's paths by their folder.
type folderIndex struct {
	mu    sync.Mutex // leaf lock
	paths map[string]map[lake.Path]struct{}
}

func (x *folderIndex) add(p lake.Path) {
	x.mu.Lock()
	defer x.mu.Unlock()
	folder := parent(string(p))
	if x.paths[folder] == nil {
		x.paths[folder] = map[lake.Path]struct{}{}
	}
	x.paths[folder][p] = struct{}{}
}

func (x *folderIndex) remove(p lake.Path) {
	x.mu.Lock()
	defer x.mu.Unlock()
	folder := parent(string(p))
	if delete(x.paths[folder], p); len(x.paths[folder]) == 0 {
		delete(x.paths, folder)
	}
}

func (x *folderIndex) in(folder lake.Path) []lake.Path {
	x.mu.Lock()
	defer x.mu.Unlock()
	paths := make([]lake.Path, 0, len(x.paths[string(folder)]))
	for p := range x.paths[string(folder)] {
		paths = append(paths, p)
	}
	return paths
}

// listedSlots is how many versions listedVersions holds at most, at 24 bytes each.
const listedSlots = 1 << 16

// listedVersions remembers hashes of what listings have shown of files that the table doesn't know or
// doubts, so that the node doesn't go on to learn an older version from another. A new one may
// displace an old.
type listedVersions struct {
	mu    sync.Mutex // leaf lock
	slots []listedVersion
}

type listedVersion struct {
	path, version uint64
	length        int64
}

func (l *listedVersions) note(seed maphash.Seed, p lake.Path, v lake.Version) {
	path := maphash.String(seed, string(p))
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.slots == nil {
		l.slots = make([]listedVersion, listedSlots)
	}
	l.slots[path%listedSlots] = listedVersion{path, maphash.Comparable(seed, v), v.Length}
}

// differ reports whether a listing has shown another version than v. It says so only once, since the
// origin is then asked.
func (l *listedVersions) differ(seed maphash.Seed, p lake.Path, v lake.Version) bool {
	path := maphash.String(seed, string(p))
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.slots == nil || l.slots[path%listedSlots].path != path {
		return false
	}
	slot := &l.slots[path%listedSlots]
	slot.path = 0
	return slot.version != maphash.Comparable(seed, v)
}
