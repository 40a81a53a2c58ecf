package upkeep

import (
	"iter"
	"math/big"
	"slices"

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

// A section is the frame in which sets of one version's pages, or of its chunks, are given: as the
// bits of an integer, with the section's first as bit 0.
type section struct {
	sectionID
	version   lake.Version
	scope     lake.Scope
	unitBytes int64 // the size of a page, or of a chunk
}

func (s *section) start() int64 { return s.index * lake.SectionBytes }

// in returns the same section with another unit.
func (s *section) in(unitBytes int64) *section {
	return &section{s.sectionID, s.version, s.scope, unitBytes}
}

// firstUnits returns the set of the first n units.
func firstUnits(n uint) *big.Int {
	set := new(big.Int).Lsh(big.NewInt(1), n)
	return set.Sub(set, big.NewInt(1))
}

// setOf returns the units of s that the extents touch.
func (s *section) setOf(extents ...node.Extent) *big.Int {
	set := new(big.Int)
	for _, x := range extents {
		end := min(x.Offset+min(x.Length, lake.SectionBytes), s.start()+lake.SectionBytes, s.version.Length)
		if x.Version != s.version || sectionOf(x) != s.sectionID || end <= x.Offset {
			continue
		}
		first, last := (x.Offset-s.start())/s.unitBytes, (end-1-s.start())/s.unitBytes
		run := firstUnits(uint(last - first + 1))
		set.Or(set, run.Lsh(run, uint(first)))
	}
	return set
}

// extents returns the runs of a set.
func (s *section) extents(set *big.Int) []node.Extent {
	return slices.Collect(s.pieces(set, lake.SectionBytes))
}

// pieces yields the runs of a set, cut at each multiple of cutBytes from the section's start.
func (s *section) pieces(set *big.Int, cutBytes int64) iter.Seq[node.Extent] {
	return func(yield func(node.Extent) bool) {
		for i, end := 0, set.BitLen(); i < end; {
			if set.Bit(i) == 0 {
				i++
				continue
			}
			x := node.Extent{Path: s.path, Version: s.version, Scope: s.scope, Offset: s.start() + int64(i)*s.unitBytes}
			for left := cutBytes - (x.Offset-s.start())%cutBytes; set.Bit(i) == 1 && x.Length < left; i++ {
				x.Length += s.unitBytes
			}
			if x.Length = min(x.Length, s.version.Length-x.Offset); !yield(x) {
				return
			}
		}
	}
}

// size returns the bytes in a set.
func (s *section) size(set *big.Int) (bytes int64) {
	for x := range s.pieces(set, lake.SectionBytes) {
		bytes += x.Length
	}
	return bytes
}

// diskSize returns about what a set takes on disk: a block more for each page's checksums, and two
// for the folders.
func (s *section) diskSize(set *big.Int, pageBytes int64) (bytes int64) {
	lastPage := int64(-1)
	for x := range s.pieces(set, pageBytes) {
		bytes += (x.Length + blockBytes - 1) &^ (blockBytes - 1)
		if page := x.Offset / pageBytes; page != lastPage {
			bytes, lastPage = bytes+blockBytes, page
		}
	}
	if bytes > 0 {
		bytes += 2 * blockBytes
	}
	return bytes
}
