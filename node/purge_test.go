package node_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
)

func TestPurgeRemovesWhatWasCachedThroughASymlink(t *testing.T) {
	w := newWorld(t)
	data := w.write("table/f", 2*page)
	equal(t, "link", os.Symlink("table", filepath.Join(w.root, "latest")), nil)
	m := w.start("a")
	m.expect(t, at("lake/latest/f"), data, lake.MissCold)
	equal(t, "files under another path", must(m.Purge("lake/tab", "")), 0)
	equal(t, "files under the link's target", must(m.Purge("lake/table", "")), 1)
	m.expect(t, at("lake/latest/f"), w.write("table/f", page), lake.MissCold)
}

func TestPurgesInOnePassCountEachFileForTheFirstThatCoversIt(t *testing.T) {
	w := newWorld(t)
	files := map[string][]byte{}
	for _, key := range []string{"db/a/1", "db/a/2", "db/ab/1", "db/b/1", "db/c/1"} {
		files[key] = w.write(key, page)
	}
	m := w.start("a")
	for key, data := range files {
		m.expect(t, at(lake.Path("lake/"+key)), data, lake.MissCold)
	}
	root := must(w.mounts.Get("lake")).URI
	got := m.PurgeAll([]node.Purge{
		{URI: root + "/db/a/1"}, {URI: root + "/db/a"}, {URI: root + "/db/a/1"}, {Scope: "lake/db/b"}, {URI: root + "/db/c", Scope: "lake/db/a"},
	})
	equal(t, "files by purge", fmt.Sprint(got), "[1 1 0 1 0]")
	equal(t, "files left", m.Status().Files, 2)
}

// Page files are deleted behind a purge, so a crash can leave them beside the record of a later read.
func TestAPurgedPageDoesNotReturnAfterACrash(t *testing.T) {
	w := newWorld(t)
	data := w.write("f", 2<<20)
	m := w.start("a")
	readPage := func(index int64) lake.Tally {
		got, tally, err := m.try(t.Context(), at("lake/f"), index*page, page)
		equal(t, "right bytes", err == nil && bytes.Equal(got, data[index*page:][:page]), true)
		return tally
	}
	readPage(5)
	purged := m.pageFiles()[0]
	left := must(os.ReadFile(purged))
	equal(t, "files purged", must(m.Purge("lake/f", "")), 1)
	readPage(1)

	m = w.restart(m, func(*node.Config) {
		equal(t, "leaving the file", errors.Join(os.WriteFile(purged, left, 0o600), os.Chtimes(purged, time.Time{}, time.Now().Add(-time.Hour))), nil)
	})
	equal(t, "hits on the page read since", readPage(1).Bytes[lake.FromCache], page)
	equal(t, "hits on the purged page", readPage(5).Bytes[lake.FromCache], 0)
}
