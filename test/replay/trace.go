package main

import (
	"iter"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/policy"
	"github.com/lakecache/lakecache/test/workload"
)

const pageBytes = workload.PageBytes

// A trace is a run of page accesses, with the pages numbered from zero.
type trace struct {
	pages    []page
	accesses []access
}

type page struct {
	scope         lake.Scope
	file, version uint64
	index, bytes  int64
}

type access struct {
	page           int
	offset, length int64 // within the page
	at             time.Duration
	// outdated has the pages of the file's last version, if this access finds a new one.
	outdated []int
}

// time returns the access's time by the calendar.
func (a *access) time() time.Time { return time.Unix(0, int64(a.at)) }

// splitReads cuts reads into page accesses, as a node does.
func splitReads(reads iter.Seq[workload.Read]) *trace {
	type file struct {
		scope   lake.Scope
		version uint64
		pages   map[int64]int
	}
	var t trace
	var layout policy.Layout
	files := make(map[lake.Path]*file)
	for r := range reads {
		var outdated []int
		f := files[r.Path]
		if f == nil || f.version != r.Version {
			for index := int64(0); f != nil && len(outdated) < len(f.pages); index++ {
				if id, ok := f.pages[index]; ok {
					outdated = append(outdated, id)
				}
			}
			f = &file{layout.Scope(r.Path), r.Version, make(map[int64]int)}
			files[r.Path] = f
		}
		for offset, end := r.Offset, r.Offset+r.Length; offset < end; {
			index := offset / pageBytes
			if _, ok := f.pages[index]; !ok {
				f.pages[index] = len(t.pages)
				size := min(pageBytes, r.FileBytes-index*pageBytes)
				t.pages = append(t.pages, page{f.scope, xxhash.Sum64String(string(r.Path)), r.Version, index, size})
			}
			length := min(end, (index+1)*pageBytes) - offset
			t.accesses = append(t.accesses, access{f.pages[index], offset % pageBytes, length, time.Duration(r.At.UnixNano()), outdated})
			offset, outdated = offset+length, nil
		}
	}
	return &t
}
