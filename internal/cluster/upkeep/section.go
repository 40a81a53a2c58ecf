package upkeep

import (
	"iter"
	"math/big"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
)

// blockBytes is the unit in which the page store charges for space.
const blockBytes = 4 << 10

// A sectionID names a section of a path, in whatever version.
type sectionID struct {
	path  lake.Path
	index int64
}

func sectionOf(x node.Extent) sectionID { return sectionID{x.Path, lake.Section(x.Offset)} }

// A section is the frame in which sets of one version's pages are given: as the bits of an integer,
// with the section's first page as bit 0.
type section struct {
	sectionID
	version   lake.Version
	scope     lake.Scope
	pageBytes int64
}

func (s *section) start() int64 { return s.index * lake.SectionBytes }

// pagesOf returns the pages of s that the extents touch.
func (s *section) pagesOf(extents ...node.Extent) *big.Int {
	pages := new(big.Int)
	for _, x := range extents {
		if x.Version != s.version || sectionOf(x) != s.sectionID {
			continue
		}
		end := min(x.Offset+min(x.Length, lake.SectionBytes), s.start()+lake.SectionBytes, s.version.Length)
		for i := (x.Offset - s.start()) / s.pageBytes; s.start()+i*s.pageBytes < end; i++ {
			pages.SetBit(pages, int(i), 1)
		}
	}
	return pages
}

// extents yields the runs of a set of pages, cut after about maxBytes.
func (s *section) extents(pages *big.Int, maxBytes int64) iter.Seq[node.Extent] {
	return func(yield func(node.Extent) bool) {
		for i := 0; i < pages.BitLen(); {
			if pages.Bit(i) == 0 {
				i++
				continue
			}
			x := node.Extent{Path: s.path, Version: s.version, Scope: s.scope, Offset: s.start() + int64(i)*s.pageBytes}
			for ; pages.Bit(i) == 1 && x.Length < maxBytes; i++ {
				x.Length += s.pageBytes
			}
			if x.Length = min(x.Length, s.version.Length-x.Offset); !yield(x) {
				return
			}
		}
	}
}

// size returns the bytes in a set of pages, and about what they take on disk: a block more for each
// page's trailer and rounding, and two for the folders.
func (s *section) size(pages *big.Int) (dataBytes, diskBytes int64) {
	for x := range s.extents(pages, s.pageBytes) {
		dataBytes += x.Length
		diskBytes += (x.Length+blockBytes-1)&^(blockBytes-1) + blockBytes
	}
	if dataBytes > 0 {
		diskBytes += 2 * blockBytes
	}
	return dataBytes, diskBytes
}
