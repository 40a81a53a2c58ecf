// Package meta keeps one record for each cached file in a bbolt database, so that a node knows after
// a restart whose pages it holds.
//
// It is read once, at the start, and written behind the caller's back. Nothing here can fail a start
// or hold up a read: a record that is lost or damaged costs only that file's pages. A delete is
// never dropped, and no later change reaches the disk before it.
//
// The file has one bucket, "files". A key is the first half of the SHA-256 of the URI, and a value is a
// protobuf message and then its CRC32C. Notes are records whose URI is "note NAME".
package meta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	gatherFor  = 100 * time.Millisecond // how long a change waits for others to share its commit
	retryAfter = 2 * time.Second        // between attempts on a disk that fails
	stopWithin = 5 * time.Second        // how long Run and Close wait for a disk that hangs
)

var (
	errHung    = errors.New("the disk doesn't answer")
	errBacklog = errors.New("too many changes were waiting for the disk, so some records were not saved")
)

// A DB is safe for concurrent use.
type DB struct {
	path string
	log  *slog.Logger
	wake chan struct{}
	hung func() bool

	// turn holds a token while someone is using the file. It guards the fields below it.
	turn   chan struct{}
	file   *file // nil while it can't be opened
	closed bool
	// unread says that the file may hold records that Open couldn't read. No one will ever delete
	// them, whatever is purged, so the first write does.
	unread                       bool
	lossesLogged, lossesReported int

	mu struct {
		sync.Mutex // leaf lock
		pending    backlog
		losses     int               // the times that it has dropped anything
		notes      map[string][]byte // those read at the start, until they are taken
	}
}

// Open calls each for every good record in the file at path, which it makes if need be. It never
// fails: a damaged file is replaced by one with the records that could be read, and one that can't be
// opened is tried again at each write. log may be nil.
func Open(path string, log *slog.Logger, each func(Record)) *DB {
	log = cmp.Or(log, slog.New(slog.DiscardHandler)).With("path", path)
	db := &DB{path: path, log: log, wake: make(chan struct{}, 1), turn: make(chan struct{}, 1)}
	db.hung, db.mu.notes = func() bool { return false }, map[string][]byte{}

	if err := db.open(); err != nil {
		log.Error("can't open the metadata file; cached files won't survive a restart until it works", "error", err)
		db.unread = true
		return db
	}
	records, bad, err := db.file.load()
	if err == nil && bad > 0 {
		err = fmt.Errorf("%w: %d bad records", errDamaged, bad)
	}
	if err != nil {
		// Damage to a record hints at damage to the tree, so a new file is the safer home for the rest.
		db.discard(err)
		for _, r := range records {
			r.CheckedAt = time.Time{} // a lost note may have said that the file has changed since
			db.Put(*r)
		}
	}
	for _, r := range records {
		if name, ok := strings.CutPrefix(r.URI, notePrefix); ok && r.note != "" {
			db.mu.notes[name] = []byte(r.note)
		} else {
			each(*r)
		}
	}
	return db
}

func (db *DB) open() (err error) {
	if db.file, err = openFile(db.path); errors.Is(err, errDamaged) {
		db.discard(err)
		db.file, err = openFile(db.path)
	}
	return err
}

func (db *DB) discard(why error) {
	db.log.Warn("replacing a damaged metadata file; files whose records are lost will be cached again", "error", why)
	if db.file != nil {
		db.file.abandon()
		db.file = nil
	}
	os.Remove(db.path)
}

// SpareWhile keeps changes pending while hung says that the disk hangs. A sync that has begun there can't be
// interrupted, and the process can't end before it does. Call it before Run.
func (db *DB) SpareWhile(hung func() bool) { db.hung = hung }

// Put saves r in place of any record with its URI. It doesn't wait: while Run is running, the record
// is on disk a tenth of a second and one commit later.
func (db *DB) Put(r Record) { db.change(keyOf(r.URI), r.encode()) }

// Delete removes the record with that URI, in the way that Put saves one.
func (db *DB) Delete(uri string) { db.change(keyOf(uri), nil) }

func (db *DB) change(k key, value []byte) {
	db.mu.Lock()
	if !db.mu.pending.add(k, value) {
		db.mu.losses++
	}
	db.mu.Unlock()
	db.signal()
}

func (db *DB) signal() {
	select {
	case db.wake <- struct{}{}:
	default:
	}
}

// Run writes changes until ctx ends, and then returns nil. It logs failures, and keeps trying.
func (db *DB) Run(ctx context.Context) error {
	for delay := gatherFor; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-db.wake:
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(delay):
		}
		switch err := db.withFile(ctx, db.flush); {
		case err != nil && delay == gatherFor:
			db.log.Error("can't write the metadata file; trying again", "error", err)
			delay = retryAfter
		case err == nil && delay == retryAfter:
			db.log.Info("the metadata file is being written again")
			delay = gatherFor
		}
	}
}

// Close writes what is pending and closes the file. Later changes are not saved.
func (db *DB) Close() error {
	ended, end := context.WithCancel(context.Background())
	end()
	err := db.withFile(ended, func() error {
		err := db.flush()
		if db.closed = true; db.file != nil {
			err = errors.Join(err, db.file.db.Close())
			db.file = nil
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("closing %s: %w", db.path, err)
	}
	return nil
}

// withFile runs f with the file to itself. Once ctx has ended it waits only so long, since I/O on a
// hung disk can't be interrupted.
func (db *DB) withFile(ctx context.Context, f func() error) error {
	done := make(chan error, 1)
	go func() {
		db.turn <- struct{}{}
		defer func() { <-db.turn }()
		done <- f()
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(stopWithin):
		return errHung
	}
}

// flush writes the pending changes, or leaves them pending.
func (db *DB) flush() error {
	db.mu.Lock()
	batch, losses := db.mu.pending, db.mu.losses
	db.mu.pending = backlog{}
	db.mu.Unlock()
	if db.closed || len(batch.changes) == 0 && !batch.wipe {
		return nil
	}
	if losses > db.lossesLogged {
		db.log.Warn("too many metadata changes were waiting for the disk; some files won't survive a restart",
			"dropped", losses-db.lossesLogged, "all_files", batch.wipe)
		db.lossesLogged = losses
	}
	err := db.write(batch)
	if errors.Is(err, errDamaged) {
		db.discard(err)
		err = db.write(batch)
	}
	if err != nil {
		db.mu.Lock()
		defer db.mu.Unlock()
		db.mu.losses += db.mu.pending.follow(batch)
		db.signal()
		return err
	}
	db.unread = false
	return nil
}

func (db *DB) write(batch backlog) error {
	if db.hung() {
		return errHung
	}
	if db.file != nil && !db.file.isAt(db.path) {
		db.log.Warn("the metadata file has been deleted or moved; starting a new one")
		db.file.db.Close()
		db.file = nil
	}
	if db.file == nil {
		if err := db.open(); err != nil {
			return err
		}
	}
	return db.file.write(batch.changes, batch.wipe || db.unread)
}
