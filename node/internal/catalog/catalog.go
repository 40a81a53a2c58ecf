// Package catalog keeps the record of each file that has pages on a node: at most one version a
// file, from its first fill until its last page goes. It keeps the page store and meta.db in step.
package catalog

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lakecache/lakecache/meta"
	"github.com/lakecache/lakecache/pagestore"
)

// A Catalog is safe for concurrent use.
type Catalog struct {
	store *pagestore.Store
	db    *meta.DB

	mu    sync.RWMutex // never held in a call to the store, which calls back
	files map[pagestore.FileID]*Entry
}

// New returns an empty catalog.
func New() *Catalog { return &Catalog{files: map[pagestore.FileID]*Entry{}} }

// Load adds a record read from meta.db. It is called before Attach.
func (c *Catalog) Load(r meta.Record) *Entry {
	e := newEntry(pagestore.ObjectOf(pagestore.FileIDOf(r.URI), r.Info.Version), &r)
	c.files[e.Object.File] = e
	return e
}

// Attach gives the catalog its store and database, which need it to exist before they open.
func (c *Catalog) Attach(store *pagestore.Store, db *meta.DB) { c.store, c.db = store, db }

// Get returns the cached version of a file, or nil.
func (c *Catalog) Get(file pagestore.FileID) *Entry {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.files[file]
}

// Find returns the entry of exactly this version, or nil.
func (c *Catalog) Find(object pagestore.Object) *Entry {
	if e := c.Get(object.File); e != nil && e.Object == object {
		return e
	}
	return nil
}

// Entries returns the entries as they are now, in no order.
func (c *Catalog) Entries() []*Entry {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.AppendSeq(make([]*Entry, 0, len(c.files)), maps.Values(c.files))
}

// Len returns the number of files.
func (c *Catalog) Len() int {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(c.files)
}

// AccountOf tells the store whose pages it has found on disk.
func (c *Catalog) AccountOf(object pagestore.Object) (pagestore.Account, bool) {
	if e := c.Find(object); e != nil {
		return pagestore.Account(e.Scope()), true
	}
	return "", false
}

// AdmittedAt tells the store how old an object's pages can be. If the object has just gone, none is too old:
// dropping it removes them.
func (c *Catalog) AdmittedAt(object pagestore.Object) time.Time {
	if e := c.Find(object); e != nil {
		return time.Unix(0, e.admittedNanos)
	}
	return time.Unix(0, 0)
}

// A Fill writes pages of one version. If the version is dropped meanwhile, so are they.
type Fill struct {
	catalog *Catalog
	entry   *Entry
}

// Begin starts a fill, which must be finished. The record and the TTL are used only if this is the
// version's first admission. It returns false if another version of the file is cached.
func (c *Catalog) Begin(object pagestore.Object, r meta.Record, ttl time.Duration) (Fill, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.files[object.File]
	if e == nil {
		e = newEntry(object, &r)
		e.SetTTL(ttl)
		c.files[object.File] = e
		c.db.Put(r)
	}
	if e.Object != object {
		return Fill{}, false
	}
	e.running++
	e.begun++
	return Fill{c, e}, true
}

// Branch starts another fill, which must be finished too, and is dropped if f is or has been.
func (f Fill) Branch() Fill {
	f.catalog.mu.Lock()
	defer f.catalog.mu.Unlock()
	f.entry.running++
	f.entry.begun++
	return f
}

// Put stores a whole page or a footer.
func (f Fill) Put(kind pagestore.Kind, index int64, data []byte) error {
	return f.write(kind, index, func(key pagestore.Key, account pagestore.Account) error {
		return f.catalog.store.Put(key, account, data)
	})
}

// PutRange stores chunks at an offset in a page, or a whole footer, perhaps ahead of any reader.
func (f Fill) PutRange(kind pagestore.Kind, index, pageLength, off int64, data []byte) error {
	return f.write(kind, index, func(key pagestore.Key, account pagestore.Account) error {
		return f.catalog.store.PutRange(key, account, pageLength, off, data)
	})
}

func (f Fill) write(kind pagestore.Kind, index int64, put func(pagestore.Key, pagestore.Account) error) error {
	c, e := f.catalog, f.entry
	if c.isDropped(e) {
		return nil
	}
	key := pagestore.Key{Object: e.Object, Kind: kind, Index: index}
	scope := e.Scope()
	err := put(key, pagestore.Account(scope))
	if c.isDropped(e) {
		c.store.Remove(key)
	} else if e.Scope() != scope {
		c.store.Move(e.Object, pagestore.Account(e.Scope()))
	}
	return err
}

// Dropped reports whether the version has been dropped since the fill began.
func (f Fill) Dropped() bool { return f.catalog.isDropped(f.entry) }

// Finish ends the fill.
func (f Fill) Finish() {
	f.catalog.mu.Lock()
	f.entry.running--
	f.catalog.mu.Unlock()
	f.catalog.Tidy(f.entry)
}

func (c *Catalog) isDropped(e *Entry) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return e.dropped
}

// Tidy removes an entry that has no pages and is getting none.
func (c *Catalog) Tidy(e *Entry) {
	c.mu.RLock()
	running, begun := e.running, e.begun
	c.mu.RUnlock()
	if running > 0 || c.store.Holds(e.Object) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.begun == begun {
		c.remove(e)
	}
}

// Drop removes an entry and its pages, and reports whether it was still there.
func (c *Catalog) Drop(e *Entry) bool {
	c.mu.Lock()
	removed := c.remove(e)
	c.mu.Unlock()
	if removed {
		c.store.Drop(e.Object)
	}
	return removed
}

func (c *Catalog) remove(e *Entry) bool {
	if e.dropped {
		return false
	}
	e.dropped = true
	delete(c.files, e.Object.File)
	c.db.Delete(e.URI)
	return true
}
