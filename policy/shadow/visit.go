package shadow

import (
	"math"
	"math/bits"
)

// passPages is how much other traffic, in pages, may come between the reads of one pass over a page.
const passPages = 256

// A chunkSet has a bit for each chunk of a page. A page that is held whole is a single chunk.
type chunkSet uint64

const (
	maxChunks          = 64
	allChunks chunkSet = math.MaxUint64
)

// A touch is a read of the bytes [start, end) of a page that has at most maxChunks chunks.
type touch struct {
	hash                  uint64 // of the page
	start, end, pageBytes int64
	chunkShift            int // the logarithm of a chunk's size
}

func (t *touch) chunks() chunkSet {
	first, last := t.start>>t.chunkShift, (t.end-1)>>t.chunkShift
	return (allChunks << first) & (allChunks >> (maxChunks - 1 - last))
}

// sizeOf returns the room that some of the page's chunks take.
func (t *touch) sizeOf(set chunkSet) int64 {
	if set == 0 {
		return 0
	}
	pastEnd := max(int64(bits.Len64(uint64(set)))<<t.chunkShift-t.pageBytes, 0)
	return int64(bits.OnesCount64(uint64(set)))<<t.chunkShift - pastEnd
}

// readOf returns how much of the read lies in some chunks, which must be among its own.
func (t *touch) readOf(set chunkSet) int64 {
	if set == 0 {
		return 0
	}
	before := max(t.start-int64(bits.TrailingZeros64(uint64(set)))<<t.chunkShift, 0)
	after := max(int64(bits.Len64(uint64(set)))<<t.chunkShift-t.end, 0)
	return int64(bits.OnesCount64(uint64(set)))<<t.chunkShift - before - after
}

// A distance is how far a read is from an earlier one: the index of the smallest size of the curve,
// and of the shortest lifetime, at which a cache would have kept the page.
type distance struct{ size, lifetime uint8 }

// A visit is what a read found of its page.
type visit struct {
	// The read's chunks are each in one of these: never read before, read before the pass, or in it.
	fresh, earlier, again chunkSet
	// rest says that the chunks of again are being read on, and not read twice.
	rest bool
}

// visit enters a read in the page's sample, given the distance from the page's last read and whether
// that was too long ago to be of the same pass.
//
// A pass is a run of reads of one page, close together. Eviction takes a page with all its chunks,
// so a chunk that is new to the pass is a hit only if the page lasted until the pass began.
func (s *sample) visit(t *touch, away distance, paused bool) visit {
	chunks := t.chunks()
	twice := t.readOf(chunks&s.pass) > int64(s.unreadBytes)
	// A reader close behind another doesn't end that one's pass. Four sizes are one doubling.
	follows := away.size+4 < s.began.size && s.chunks != s.pass
	if paused || twice && !follows {
		s.pass, s.unreadBytes, s.began = 0, 0, away
	}
	s.began = distance{max(s.began.size, away.size), max(s.began.lifetime, away.lifetime)}
	v := visit{fresh: chunks &^ s.chunks, earlier: chunks & s.chunks &^ s.pass, again: chunks & s.pass, rest: !twice}
	s.unreadBytes = int32(max(int64(s.unreadBytes)+t.sizeOf(chunks&^s.pass)-(t.end-t.start), 0))
	s.pass |= chunks
	s.chunks |= chunks
	s.heldBytes = int32(t.sizeOf(s.chunks))
	return v
}
