package catalog

import (
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/meta"
	"github.com/lakecache/lakecache/pagestore"
)

// Refresh records what the origin now says of e's version, such as new metadata, and keeps the
// pages. It writes to meta.db only if something has changed, and ignores the Info of another version.
func (c *Catalog) Refresh(e *Entry, info lake.Info) {
	if info.Version != e.Version {
		return
	}
	info.Headers = info.Headers.Or(e.Info().Headers)
	if describe(e.Scope(), info) == *e.described.Load() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !e.dropped {
		e.setDescription(describe(e.Scope(), info)) // the scope may have changed meanwhile
		c.save(e)
	}
}

// SetScope moves e and its pages to another scope.
func (c *Catalog) SetScope(e *Entry, scope lake.Scope) {
	c.mu.Lock()
	if !e.dropped {
		e.setDescription(describe(scope, e.Info()))
		c.save(e)
	}
	c.mu.Unlock()
	c.store.Move(e.Object, pagestore.Account(scope))
}

// Checked is Refresh that also records when the origin said so.
func (c *Catalog) Checked(e *Entry, info lake.Info, at time.Time) {
	c.Refresh(e, info)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !e.dropped && info.Version == e.Version {
		e.checkedNanos.Store(at.UnixNano())
		c.save(e)
	}
}

// save needs mu.
func (c *Catalog) save(e *Entry) {
	c.db.Put(meta.Record{URI: e.URI, Info: e.Info(), Scope: e.Scope(), AdmittedAt: time.Unix(0, e.admittedNanos), CheckedAt: e.CheckedAt()})
}
