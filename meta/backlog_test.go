package meta

import (
	"errors"
	"maps"
	"os"
	"slices"
	"testing"
)

// swell makes the backlog seem to hold so many bytes.
func swell(db *DB, bytes int) { db.mu.pending.bytes = bytes }

func expectSaved(t *testing.T, db *DB, want ...int) {
	t.Helper()
	must(t, db.Close())
	var uris []string
	for _, i := range want {
		uris = append(uris, record(i).URI)
	}
	if got := slices.Sorted(maps.Keys(saved(t, db.path))); !slices.Equal(got, uris) {
		t.Errorf("the file has %q, want records %v", got, want)
	}
}

func expectLossReportedOnce(t *testing.T, db *DB) {
	t.Helper()
	if err := db.Flush(t.Context()); !errors.Is(err, errBacklog) {
		t.Errorf("Flush gives %v", err)
	}
	must(t, db.Flush(t.Context()))
}

func TestAFullBacklogKeepsDeletes(t *testing.T) {
	path, _ := create(t, 2)
	db, _, _ := load(path)
	swell(db, maxPutBytes)
	db.Delete(record(0).URI)
	must(t, db.Flush(t.Context()))
	expectSaved(t, db, 1)
}

func TestFlushReportsADroppedRecord(t *testing.T) {
	path, _ := create(t, 2)
	db, _, _ := load(path)
	swell(db, maxPutBytes)
	db.Put(record(2))
	db.Put(Record{URI: record(0).URI})
	must(t, db.withFile(t.Context(), db.flush)) // as Run does, which must not use up the report
	expectLossReportedOnce(t, db)
	expectSaved(t, db, 1)
}

func TestTooManyDeletesEmptyTheFile(t *testing.T) {
	path, _ := create(t, 3)
	db, _, _ := load(path)
	db.Put(record(3))
	swell(db, maxBacklogBytes)
	db.Delete(record(0).URI)
	db.Put(record(4))
	expectLossReportedOnce(t, db)
	expectSaved(t, db, 4)
}

func TestAFailedWriteLosesNoDelete(t *testing.T) {
	for _, test := range []struct {
		backlogBytes int
		want         []int
	}{{maxPutBytes, []int{2}}, {maxBacklogBytes, nil}} {
		path, _ := create(t, 3)
		db, _, _ := load(path)
		must(t, errors.Join(os.Rename(path, path+".away"), os.Mkdir(path, 0o700)))
		db.Delete(record(0).URI)
		swell(db, test.backlogBytes)
		db.Delete(record(1).URI)
		if db.Flush(t.Context()) == nil {
			t.Fatal("the write didn't fail")
		}
		must(t, errors.Join(os.Remove(path), os.Rename(path+".away", path)))
		expectSaved(t, db, test.want...)
	}
}

func TestAFailedWriteDoesntUndoALaterWipe(t *testing.T) {
	var failed backlog
	failed.add(key{1}, []byte("record"))
	later := backlog{bytes: maxBacklogBytes}
	later.add(key{1}, nil)
	if later.follow(failed); !later.wipe || len(later.changes) != 0 {
		t.Errorf("the backlog is %+v", later)
	}
}

func TestRecordsThatOpenCouldntReadDontOutliveAFlush(t *testing.T) {
	path, _ := create(t, 2)
	must(t, errors.Join(os.Rename(path, path+".away"), os.Mkdir(path, 0o700)))
	db, _, _ := load(path)
	must(t, errors.Join(os.Remove(path), os.Rename(path+".away", path)))
	for i := 2; i < 4; i++ {
		db.Put(record(i))
		must(t, db.Flush(t.Context()))
	}
	expectSaved(t, db, 2, 3)
}

func TestFlushFailsOnceClosed(t *testing.T) {
	path, _ := create(t, 1)
	db, _, _ := load(path)
	must(t, db.Close())
	if db.Delete(record(0).URI); db.Flush(t.Context()) == nil {
		t.Error("a delete that can't be saved was confirmed")
	}
}

func TestAFullBacklogKeepsNotes(t *testing.T) {
	path, _ := create(t, 0)
	db, _, _ := load(path)
	swell(db, maxPutBytes)
	db.PutNote("changed", []byte("x"))
	must(t, db.Close())
	db, _, _ = load(path)
	if notes := db.TakeNotes(""); len(notes) != 1 {
		t.Errorf("the notes are %q", notes)
	}
	must(t, db.Close())
}
