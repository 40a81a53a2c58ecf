package node

import (
	"encoding/binary"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/catalog"
	"github.com/lakecache/lakecache/node/internal/tables"
	"github.com/lakecache/lakecache/policy"
)

const (
	// tableNote is the prefix of the notes that say when a folder was last seen to be a table's.
	tableNote = "table "
	// rescopeSweeps is how many sweeps look at the files' scopes again after a change. The second is for
	// fills that began during the first.
	rescopeSweeps = 2
)

// A TableSighting says when a folder was last seen to have a table's metadata.
type TableSighting = tables.Sighting

// scopeOf returns the scope of the file at p, by the policy and the tables known now. A scope that was
// given for it stands, unless it only says what the path does.
func (n *Node) scopeOf(m *mount, p lake.Path, given lake.Scope) lake.Scope {
	scope := n.Policy().Scope(m.layout, p, n.tables.Has)
	if given == scope || given != "" && !m.layout.Implies(p, given) {
		return given
	}
	return scope
}

// PositionalScope returns a file's scope as it would be with no table recognised, which is how nodes of the
// first release know it. A scope that was given for the file stands, as in scopeOf.
func (n *Node) PositionalScope(p lake.Path, scope lake.Scope) lake.Scope {
	if m, err := n.mount(p.Mount()); err == nil {
		if positional := m.layout.Scope(p); positional != scope && m.layout.Implies(p, scope) {
			return positional
		}
	}
	return scope
}

// siblings are the cached files of one folder that have one scope. What holds for the scope of one holds for all.
type siblings struct {
	folder string
	scope  lake.Scope
}

func siblingsOf(e *catalog.Entry) siblings {
	folder, _ := path.Split(e.URI)
	return siblings{folder, e.Scope()}
}

// scopeNames returns a function that gives every scope that a cached file answers to.
func (n *Node) scopeNames() func(*catalog.Entry) []lake.Scope {
	names := map[siblings][]lake.Scope{}
	return func(e *catalog.Entry) []lake.Scope {
		key := siblingsOf(e)
		if names[key] == nil {
			_, p := n.pathOf(e)
			names[key] = slices.Compact(append(policy.Spellings(key.scope), n.PositionalScope(p, key.scope)))
		}
		return names[key]
	}
}

// sawPath learns from a file or folder that the origin has. The node never asks just to find tables.
func (n *Node) sawPath(p lake.Path, isFolder bool) {
	if isFolder {
		p += "/"
	}
	if folder, ok := policy.TableFolder(p); ok {
		n.tables.Add(tables.Sighting{Folder: folder, At: time.Now()})
	}
}

// TablesSince returns up to limit tables that the node has learnt of after a serial number, which starts
// from 0 in each run, and the number to go on from.
func (n *Node) TablesSince(serial uint64, limit int) ([]TableSighting, uint64) {
	return n.tables.Since(serial, limit)
}

// LearnTable tells the node of a table that another has seen.
func (n *Node) LearnTable(s TableSighting) { n.tables.Add(s) }

// recallTables makes the set of tables from the notes, and from the metadata files that are cached.
func (n *Node) recallTables() {
	var saved []tables.Sighting
	for folder, note := range n.db.TakeNotes(tableNote) {
		seconds, _ := binary.Varint(note)
		saved = append(saved, tables.Sighting{Folder: lake.Path(folder), At: time.Unix(seconds, 0)})
	}
	n.tables = tables.New(saved, func(s tables.Sighting, isNew bool) {
		var note []byte
		if !s.At.IsZero() {
			note = binary.AppendVarint(nil, s.At.Unix())
		}
		if n.db.PutNote(tableNote+string(s.Folder), note); isNew {
			n.rescopesDue.Store(rescopeSweeps)
		}
	})
	n.rescopesDue.Store(1)
}

// rescope gives the cached files the scopes that they would get now, if those may have changed.
func (n *Node) rescope(entries []*catalog.Entry) {
	due := n.rescopesDue.Load()
	if due == 0 {
		return
	}
	n.rescopesDue.CompareAndSwap(due, due-1)
	for _, e := range entries { // which may be older than any note
		if _, isMetadata := policy.TableFolder(lake.Path(e.URI)); isMetadata {
			if m, p := n.pathOf(e); m != nil {
				if folder, ok := policy.TableFolder(p); ok {
					n.tables.Add(tables.Sighting{Folder: folder, At: e.SeenAt()})
				}
			}
		}
	}
	scopes := map[siblings]lake.Scope{}
	for _, e := range entries {
		key := siblingsOf(e)
		if _, done := scopes[key]; !done {
			scopes[key] = key.scope
			if m, p := n.pathOf(e); m != nil {
				scopes[key] = n.scopeOf(m, p, key.scope)
			}
		}
		if scopes[key] != key.scope {
			n.catalog.SetScope(e, scopes[key])
		}
	}
}

// pathOf returns a cached file's path, in the mount that its scope names if that has it. The mount is nil
// if none does.
func (n *Node) pathOf(e *catalog.Entry) (*mount, lake.Path) {
	database, _, _ := strings.Cut(string(e.Scope()), "/")
	if m, err := n.mount(database); err == nil {
		if key, ok := strings.CutPrefix(e.URI, m.URI+"/"); ok {
			return m, m.Path(key)
		}
	}
	if p, err := n.Mounts().Resolve(e.URI); err == nil {
		if m, err := n.mount(p.Mount()); err == nil {
			return m, p
		}
	}
	return nil, ""
}

// UnmatchedRules returns the policy's rules that cover nothing that the node holds or has lately read.
func (n *Node) UnmatchedRules() []policy.UnmatchedRule {
	return n.filter.Unmatched(func() []lake.Scope {
		known := map[lake.Scope]bool{}
		for _, e := range n.catalog.Entries() {
			known[e.Scope()] = true
		}
		for _, table := range n.Shadow().Tables {
			known[table.Scope] = true
		}
		return slices.Collect(maps.Keys(known))
	})
}
