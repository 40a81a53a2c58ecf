package node

import (
	"context"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/catalog"
)

// PurgeURI drops the pages and footers of every file that is both within an origin URI and within a
// scope, either of which may be empty, and returns how many files that was. The URI needn't be under
// any of the node's mounts. Fills begun earlier are dropped too, and the next read of those files
// asks the origin.
func (n *Node) PurgeURI(uri string, scope lake.Scope) (files int) {
	n.ForgetURI(uri)
	n.footers.Forget()
	n.scans.Forget()
	for _, e := range n.catalog.Entries() {
		linked := n.linksInto(e, uri)
		if linked {
			n.versions.Doubt(e.URI)
		}
		if (linked || lake.Path(e.URI).Within(lake.Path(uri))) && e.Scope().Within(scope) && n.drop(e, lake.MissCold) {
			files++
		}
	}
	return files
}

// linksInto reports whether a file was cached through a symlink to something within an origin URI.
func (n *Node) linksInto(e *catalog.Entry, uri string) bool {
	if e.Info().Target == "" {
		return false
	}
	for m := range n.allMounts() {
		if lake.Path(e.URI).Within(lake.Path(m.URI)) && lake.Path(m.FileURI(e.Info().Target)).Within(lake.Path(uri)) {
			return true
		}
	}
	return false
}

// SetBypass makes reads neither use nor keep pages while it is on, for as long as the node can't
// tell whether they have been purged.
func (n *Node) SetBypass(on bool) { n.bypass.Store(on) }

// Bypassing reports what [Node.SetBypass] last set.
func (n *Node) Bypassing() bool { return n.bypass.Load() }

// SetNote keeps a few bytes under a name with the files' records, or with none deletes them. It
// doesn't wait. A note never reaches the disk before the purges and evictions that preceded it.
func (n *Node) SetNote(name string, value []byte) { n.db.PutNote(name, value) }

// TakeNotes returns the notes found at the start whose names have a prefix, by the rest of their
// names. It returns each only once.
func (n *Node) TakeNotes(prefix string) map[string][]byte { return n.db.TakeNotes(prefix) }

// Flush waits until the records and notes as they are now would survive a crash.
func (n *Node) Flush(ctx context.Context) error { return n.db.Flush(ctx) }
