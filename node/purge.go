package node

import (
	"context"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/catalog"
	"github.com/lakecache/lakecache/pagestore"
)

// PurgeURI drops the pages and footers of every file that is both within an origin URI and within a
// scope, either of which may be empty, and returns how many files that was. The URI needn't be under
// any of the node's mounts. Fills begun earlier are dropped too, and the next read of those files
// asks the origin.
func (n *Node) PurgeURI(uri string, scope lake.Scope) (files int) {
	return n.PurgeAll([]Purge{{uri, scope}})[0]
}

// A Purge is the arguments of [Node.PurgeURI].
type Purge struct {
	URI   string
	Scope lake.Scope
}

// PurgeAll applies purges in one pass over the cached files, and returns how many each removed.
func (n *Node) PurgeAll(purges []Purge) (files []int) {
	if len(purges) == 0 {
		return nil
	}
	index := purgeIndex{}
	for i, purge := range slices.Backward(purges) {
		if index[purge.URI] == nil {
			index[purge.URI] = map[lake.Scope]int{}
			n.ForgetURI(purge.URI)
		}
		index[purge.URI][purge.Scope] = i
	}
	// Bytes that are only in memory have no record to be found by.
	n.filler.ForgetIf(func(o pagestore.Object) bool { return n.catalog.Find(o) == nil })
	n.footers.Forget()
	n.purges.Add(1)

	files = make([]int, len(purges))
	namesOf := n.scopeNames()
	for _, e := range n.catalog.Entries() {
		names := func() []lake.Scope { return namesOf(e) }
		first := index.first(e.URI, names)
		for target := range n.linkTargets(e) {
			if index.names(target) {
				n.ForgetURI(e.URI)
				first = min(first, index.first(target, names))
			}
		}
		if first < len(purges) && n.drop(e, lake.MissCold) {
			files[first]++
		}
	}
	return files
}

// A purgeIndex gives the position of the first purge that has a URI and a scope.
type purgeIndex map[string]map[lake.Scope]int

// first returns the position of the first purge that covers a file, or the largest int. It asks for the
// file's scopes only if a purge covers its URI.
func (x purgeIndex) first(uri string, names func() []lake.Scope) int {
	first := math.MaxInt
	for folder := range outward(uri) {
		if scopes := x[folder]; scopes != nil {
			for _, name := range names() {
				for outer := range outward(name) {
					if i, ok := scopes[outer]; ok {
						first = min(first, i)
					}
				}
			}
		}
	}
	return first
}

// names reports whether a file is within the URI of any purge.
func (x purgeIndex) names(uri string) bool {
	for folder := range outward(uri) {
		if x[folder] != nil {
			return true
		}
	}
	return false
}

// outward yields all that a name is within: itself, each folder above it, and the empty name.
func outward[Name ~string](name Name) iter.Seq[Name] {
	return func(yield func(Name) bool) {
		for yield(name) && name != "" {
			name = name[:max(strings.LastIndexByte(string(name), '/'), 0)]
		}
	}
}

// linkTargets yields the origin URIs that a file may have, if it was cached through a symlink.
func (n *Node) linkTargets(e *catalog.Entry) iter.Seq[string] {
	return func(yield func(string) bool) {
		target := e.Info().Target
		if target == "" {
			return
		}
		for m := range n.allMounts() {
			if lake.Path(e.URI).Within(lake.Path(m.URI)) && !yield(m.FileURI(target)) {
				return
			}
		}
	}
}

// SetBypass makes reads neither use nor keep pages while it is on, for as long as the node can't
// tell whether they have been purged.
func (n *Node) SetBypass(on bool) {
	if was := n.bypass.Swap(on); on && !was {
		n.filler.ForgetIf(anyObject)
	}
}

func anyObject(pagestore.Object) bool { return true }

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
