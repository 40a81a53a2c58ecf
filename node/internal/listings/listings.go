// Package listings keeps recent listings in bounded memory. A listing is dropped by a change of
// anything that it could show, even one that is reported while the listing is still under way.
package listings

import (
	"container/list"
	"strings"
	"sync"
	"time"

	"github.com/lakecache/lakecache/node/internal/versions"
	"github.com/lakecache/lakecache/origin"
)

// entryBytes is about what an entry takes besides its key, and listingBytes a listing besides those.
const entryBytes, listingBytes = 384, 512

// A Key names one question to one mount.
type Key struct {
	// Folder is the origin URI of the deepest folder that holds all of the answer.
	Folder string
	Mount  string
	Era    uint64
	// Query is zero for a whole folder, as ReadDir gives it.
	Query origin.Query
}

// A Kept is a listing and the time of its start. It is immutable.
type Kept struct {
	origin.Listing
	Began versions.Mark
}

// A Cache is safe for concurrent use.
type Cache struct {
	maxBytes int
	doubted  func(uri string, since versions.Mark) bool

	mu        sync.Mutex
	folders   map[string]*folder
	order     list.List // of *item, most recently used first
	usedBytes int
}

type folder struct {
	items    map[Key]*list.Element
	underWay int
	changes  uint64
}

type item struct {
	key   Key
	kept  *Kept
	bytes int
}

// New returns an empty cache. Changes of whole folders, which Drop can't follow downwards, it learns
// from doubted.
func New(maxBytes int, doubted func(uri string, since versions.Mark) bool) *Cache {
	return &Cache{maxBytes: maxBytes, doubted: doubted, folders: map[string]*folder{}}
}

// Get returns the listing under key if it began less than maxAge ago, or nil.
func (c *Cache) Get(key Key, maxAge time.Duration) *Kept {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.folders[key.Folder]
	if f == nil || f.items[key] == nil {
		return nil
	}
	kept := f.items[key].Value.(*item).kept
	if kept.Began.Age() >= maxAge || c.doubted(key.Folder, kept.Began) {
		return nil
	}
	c.order.MoveToFront(f.items[key])
	return kept
}

// Begin says that the origin is about to be asked. Call end with its answer, or with nil if there is
// none. An answer with no entries only takes the old one away.
func (c *Cache) Begin(key Key) (end func(*Kept)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.folders[key.Folder]
	if f == nil {
		f = &folder{items: map[Key]*list.Element{}}
		c.folders[key.Folder] = f
	}
	f.underWay++
	changes := f.changes
	return func(kept *Kept) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if kept != nil && f.changes == changes {
			c.replace(f, key, kept)
		}
		f.underWay--
		c.tidy(key.Folder)
	}
}

// replace needs mu.
func (c *Cache) replace(f *folder, key Key, kept *Kept) {
	if old := f.items[key]; old != nil {
		if old.Value.(*item).kept.Began.After(kept.Began) {
			return
		}
		c.remove(old)
	}
	it := &item{key, kept, listingBytes + len(key.Folder) + len(key.Query.Prefix) + len(key.Query.After) + len(key.Query.Delimiter)}
	for i := range kept.Entries {
		it.bytes += entryBytes + len(kept.Entries[i].Key)
	}
	if len(kept.Entries) == 0 || it.bytes > c.maxBytes/2 {
		return
	}
	f.items[key] = c.order.PushFront(it)
	for c.usedBytes += it.bytes; c.usedBytes > c.maxBytes; {
		c.remove(c.order.Back())
	}
}

// Drop removes the listings of uri and of each folder above it.
func (c *Cache) Drop(uri string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for ; uri != ""; uri = uri[:max(strings.LastIndexByte(uri, '/'), 0)] {
		if f := c.folders[uri]; f != nil {
			f.changes++
			for _, e := range f.items {
				c.remove(e)
			}
		}
	}
}

// remove needs mu.
func (c *Cache) remove(e *list.Element) {
	it := c.order.Remove(e).(*item)
	c.usedBytes -= it.bytes
	delete(c.folders[it.key.Folder].items, it.key)
	c.tidy(it.key.Folder)
}

// tidy needs mu.
func (c *Cache) tidy(uri string) {
	if f := c.folders[uri]; f.underWay == 0 && len(f.items) == 0 {
		delete(c.folders, uri)
	}
}
