package node

import (
	"iter"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/catalog"
	"github.com/lakecache/lakecache/pagestore"
)

// An Extent is a run of cached bytes of one version, within one section.
type Extent struct {
	Path           lake.Path
	Version        lake.Version
	Scope          lake.Scope
	Offset, Length int64
	// Footer says that the extent is the version's footer, and no pages. Offset is then in the file's
	// last section, and Length is the footer's size in the store.
	Footer bool
	// Age tells [Node.Adopt] how much of its TTL the version has used up at the other node.
	Age time.Duration
}

// Extents yields all that the node holds under its mounts, footers too. It locks nothing between
// extents.
func (n *Node) Extents() iter.Seq[Extent] {
	return func(yield func(Extent) bool) {
		n.settle()
		for _, e := range n.catalog.Entries() {
			p, err := n.Mounts().Resolve(e.URI)
			if err != nil {
				continue // cached under a mount that the node no longer has
			}
			for _, extent := range append(n.extents(p, e), n.footerExtents(p, e)...) {
				if !yield(extent) {
					return
				}
			}
		}
	}
}

// ExtentsOf returns the bytes that the node holds of a file, in order.
func (n *Node) ExtentsOf(p lake.Path) []Extent {
	if e := n.entryOf(p); e != nil {
		n.filler.SettleVersion(&e.Object)
		return n.extents(p, e)
	}
	return nil
}

// FooterOf returns the extent of a file's footer, if the node holds that, and otherwise none.
func (n *Node) FooterOf(p lake.Path) []Extent {
	if e := n.entryOf(p); e != nil {
		return n.footerExtents(p, e)
	}
	return nil
}

// Age returns how long the node has held a file, or 0 if it doesn't.
func (n *Node) Age(p lake.Path) time.Duration {
	if e := n.entryOf(p); e != nil {
		return e.Age(time.Now())
	}
	return 0
}

func (n *Node) entryOf(p lake.Path) *catalog.Entry {
	if m, err := n.mount(p.Mount()); err == nil {
		return n.catalog.Get(pagestore.FileIDOf(m.uri(p)))
	}
	return nil
}

func (n *Node) extents(p lake.Path, e *catalog.Entry) []Extent {
	var extents []Extent
	for _, key := range n.store.Keys(e.Object) {
		start := key.Index * n.cfg.PageBytes
		for from, to := n.store.Held(key, 0); key.Kind == pagestore.KindPage && from < to; from, to = n.store.Held(key, to) {
			if last := len(extents) - 1; last < 0 || extents[last].Offset+extents[last].Length != start+from || (start+from)%lake.SectionBytes == 0 {
				extents = append(extents, Extent{Path: p, Version: e.Version, Scope: e.Scope(), Offset: start + from})
			}
			extents[len(extents)-1].Length += to - from
		}
	}
	return extents
}

func (n *Node) footerExtents(p lake.Path, e *catalog.Entry) []Extent {
	key := pagestore.Key{Object: e.Object, Kind: pagestore.KindFooter}
	page, ok := n.store.Peek(key)
	if !ok {
		return nil
	}
	defer page.Release()
	return []Extent{{Path: p, Version: e.Version, Scope: e.Scope(), Offset: e.Version.Length - 1, Length: page.Len(), Footer: true}}
}

// Favor counts two hits on each page of an extent, which keeps a page that no one reads here from
// being the first to go.
func (n *Node) Favor(x Extent) {
	for key := range n.keysOf(x) {
		from, _ := n.store.Held(key, 0)
		for range 2 {
			if page, ok := n.store.Get(key, from, 0); ok {
				page.Release()
			}
		}
	}
}

// Evict removes the footer that an extent is, or the pages that it touches, if its version is still the
// cached one.
func (n *Node) Evict(x Extent) {
	if e := n.entryOf(x.Path); x.Footer && e != nil && e.Version == x.Version {
		n.store.Remove(pagestore.Key{Object: e.Object, Kind: pagestore.KindFooter})
	}
	for key := range n.keysOf(x) {
		n.store.Remove(key)
		n.losses.Page(key, lake.MissEvicted)
	}
}

func (n *Node) keysOf(x Extent) iter.Seq[pagestore.Key] {
	return func(yield func(pagestore.Key) bool) {
		e := n.entryOf(x.Path)
		if e == nil || e.Version != x.Version || x.Footer {
			return
		}
		n.filler.SettleVersion(&e.Object)
		for index := x.Offset / n.cfg.PageBytes; index*n.cfg.PageBytes < min(x.Offset+x.Length, e.Version.Length); index++ {
			if !yield(pagestore.Key{Object: e.Object, Index: index}) {
				return
			}
		}
	}
}
