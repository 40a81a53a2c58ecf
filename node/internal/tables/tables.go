// Package tables remembers which folders are known to be tables'. It does no I/O, and is bounded.
package tables

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/lakecache/lakecache/lake"
)

const (
	maxTables      = 65536
	maxFolderBytes = 1 << 10
	// A table is forgotten once no node has seen its metadata for keepFor. A sighting is news only if it is
	// renewAfter later than the last.
	keepFor    = 35 * 24 * time.Hour
	renewAfter = 24 * time.Hour
)

// A Sighting says when a folder was last seen to have a table's metadata.
type Sighting struct {
	Folder lake.Path
	At     time.Time
}

type record struct {
	Sighting
	serial uint64
}

// A Set is safe for concurrent use.
type Set struct {
	changed func(s Sighting, isNew bool)

	mu      sync.RWMutex
	records map[lake.Path]record
	serial  uint64 // of the last news
}

// New returns a set that starts with what was saved. It calls changed, with its lock held, for each piece of
// news. A table that is forgotten has the zero time.
func New(saved []Sighting, changed func(s Sighting, isNew bool)) *Set {
	set := &Set{changed: changed, records: map[lake.Path]record{}}
	for _, s := range saved {
		set.serial++
		set.records[s.Folder] = record{s, set.serial}
	}
	return set
}

// Has reports whether the folder is a table's.
func (set *Set) Has(folder lake.Path) bool {
	set.mu.RLock()
	defer set.mu.RUnlock()
	_, ok := set.records[folder]
	return ok
}

// Add takes in a sighting. It copies the folder's name.
func (set *Set) Add(s Sighting) {
	set.mu.RLock()
	news := set.isNews(s)
	set.mu.RUnlock()
	if !news {
		return
	}
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.isNews(s) {
		_, known := set.records[s.Folder]
		s.Folder = lake.Path(strings.Clone(string(s.Folder)))
		set.serial++
		set.records[s.Folder] = record{s, set.serial}
		set.changed(s, !known)
	}
}

func (set *Set) isNews(s Sighting) bool {
	if last, known := set.records[s.Folder]; known {
		return s.At.Sub(last.At) >= renewAfter
	}
	// A listing may show a name that isn't text, which would fail every message that it is in.
	return len(set.records) < maxTables && len(s.Folder) <= maxFolderBytes && utf8.ValidString(string(s.Folder)) && time.Since(s.At) < keepFor
}

// Since returns up to limit pieces of news after a serial number, and the number to go on from.
func (set *Set) Since(serial uint64, limit int) (news []Sighting, next uint64) {
	set.mu.RLock()
	defer set.mu.RUnlock()
	if serial >= set.serial {
		return nil, serial
	}
	var later []record
	for _, r := range set.records {
		if r.serial > serial {
			later = append(later, r)
		}
	}
	slices.SortFunc(later, func(a, b record) int { return cmp.Compare(a.serial, b.serial) })
	for _, r := range later[:min(limit, len(later))] {
		news, serial = append(news, r.Sighting), r.serial
	}
	return news, serial
}

// Expire forgets the tables that have long gone unseen.
func (set *Set) Expire() {
	now := time.Now()
	set.mu.Lock()
	defer set.mu.Unlock()
	for folder, r := range set.records {
		if now.Sub(r.At) >= keepFor {
			delete(set.records, folder)
			set.changed(Sighting{Folder: folder}, false)
		}
	}
}
