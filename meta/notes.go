package meta

import (
	"bytes"
	"context"
	"io/fs"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// notePrefix starts no origin URI, so notes and records can share their keys, checks and commits.
const notePrefix = "note "

// isNote reports whether an encoded record, which starts with its URI, is a note.
func isNote(encoded []byte) bool {
	uri, _ := protowire.ConsumeBytes(encoded[protowire.SizeTag(fieldURI):])
	return bytes.HasPrefix(uri, []byte(notePrefix))
}

// PutNote saves a value under a name, in the way that Put saves a record. An empty value deletes.
func (db *DB) PutNote(name string, value []byte) {
	if len(value) == 0 {
		db.Delete(notePrefix + name)
		return
	}
	db.Put(Record{URI: notePrefix + name, note: string(value)})
}

// TakeNotes returns the notes that Open found whose names have a prefix, by the rest of their names,
// and lets go of them.
func (db *DB) TakeNotes(prefix string) map[string][]byte {
	db.mu.Lock()
	defer db.mu.Unlock()
	taken := map[string][]byte{}
	for name, value := range db.mu.notes {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			taken[rest] = value
			delete(db.mu.notes, name)
		}
	}
	return taken
}

// Flush waits until the changes made so far are on disk. On a hung disk it gives up a few seconds
// after ctx ends. It also fails if the backlog has had to drop a record or a note since the last
// Flush that said so.
func (db *DB) Flush(ctx context.Context) error {
	return db.withFile(ctx, func() error {
		if db.closed {
			return fs.ErrClosed
		}
		if err := db.flush(); err != nil {
			return err
		}
		db.mu.Lock()
		defer db.mu.Unlock()
		if db.mu.losses > db.lossesReported {
			db.lossesReported = db.mu.losses
			return errBacklog
		}
		return nil
	})
}
