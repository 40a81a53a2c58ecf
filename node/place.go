package node

import "github.com/lakecache/lakecache/lake"

// maxSections bounds how many sections one origin request spans.
const maxSections = 16

// owner returns the ID of a section's first live choice.
func (n *Node) owner(p lake.Path, section int64) string {
	if n.cfg.Peers != nil {
		if choices := n.cfg.Peers.Preferred(nil, p, section); len(choices) > 0 {
			return choices[0]
		}
	}
	return n.cfg.ID
}

// mustHoldHere reports whether this node holds a request's pages whatever the ring says.
func (n *Node) mustHoldHere(r *lake.Request) bool {
	return r.CacheHere || r.Purpose != lake.ForClient || n.cfg.FillLocal
}

// holdsHere reports whether this node should hold the byte at pos.
func (r *read) holdsHere() bool {
	return r.node.mustHoldHere(&r.request) || r.node.owner(r.version.Path, r.section()) == r.node.cfg.ID
}

// section returns the section that places the byte at pos. All of a footer goes by the file's last.
func (r *read) section() int64 {
	if r.aside {
		return r.lastSection()
	}
	return lake.Section(r.pos)
}

func (f *File) lastSection() int64 { return lake.Section(max(f.Info().Length-1, 0)) }

func sectionEnd(off int64) int64 { return (lake.Section(off) + 1) * lake.SectionBytes }

// ownedUntil returns where the sections after off's stop being ones that this node holds for any
// client, at most at end.
func (n *Node) ownedUntil(p lake.Path, off, end int64) int64 {
	until := sectionEnd(off)
	for until < min(end, off+maxSections*lake.SectionBytes) && (n.cfg.FillLocal || n.owner(p, lake.Section(until)) == n.cfg.ID) {
		until += lake.SectionBytes
	}
	return min(until, end)
}

// heldUntil is ownedUntil for the bytes that one request wants.
func (n *Node) heldUntil(r *lake.Request, off, end int64) int64 {
	if r.CacheHere && r.Purpose == lake.ForClient {
		return min(end, sectionEnd(off)+maxSections*lake.SectionBytes)
	}
	return n.ownedUntil(r.Path, off, end)
}
