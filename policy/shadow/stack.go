package shadow

import (
	"math"
	"math/bits"
	"slices"
)

const (
	minStackSlots = 16
	maxStackSlots = 16 << 10 // a position must fit in a uint16
)

// A sample is the last access to a page that is followed.
type sample struct {
	hash    uint64
	clock   int64
	ordinal int64    // of the page's partition, or noOrdinal
	chunks  chunkSet // all that have been read
	pass    chunkSet // those of the pass that is under way

	heldBytes   int32    // the size of chunks, or zero once a later access has taken over
	unreadBytes int32    // what the pass has yet to read of its chunks
	began       distance // of the pass, from the read before it
}

// A stack is the LRU order of a table's sampled pages. It is a log of accesses, oldest first, that is
// compacted when it fills.
type stack struct {
	log   []sample
	live  int      // samples in the log that no later one has taken over
	index []uint16 // open addressing by hash: a position in the log plus one
	sums  []int64  // a Fenwick tree over the log, of the sizes of counted pages
	bytes int64    // the total of sums

	// Pages with hashes up to followed are in the log, and those up to counted enter the figures.
	// The two differ only while a sample widens: until a window has passed, a page that is new to
	// the sample can't be told from one that is new to the node.
	followed, counted uint64
}

func (s *stack) reset() {
	s.log = s.log[:0]
	s.followed, s.counted = math.MaxUint64, math.MaxUint64
}

func (s *stack) size() int  { return cap(s.log) }
func (s *stack) full() bool { return len(s.log) == cap(s.log) }

// scale is how many of the table's pages each counted one stands for.
func (s *stack) scale() float64 { return math.MaxUint64 / float64(s.counted) }

// slot returns the index entry that holds hash, or the empty one where it belongs.
func (s *stack) slot(hash uint64) *uint16 {
	mask := uint64(len(s.index) - 1)
	for i := hash * 0xff51afd7ed558ccd >> 40; ; i++ {
		if slot := &s.index[i&mask]; *slot == 0 || s.log[*slot-1].hash == hash {
			return slot
		}
	}
}

// lift takes the sample at a position, counted from one, out of the order. It returns the sample, and
// the bytes of the counted pages that were used since.
func (s *stack) lift(position uint16) (last sample, aboveBytes int64) {
	last = s.log[position-1]
	aboveBytes = s.bytes
	for i := int(position); i > 0; i &= i - 1 {
		aboveBytes -= s.sums[i-1]
	}
	weight := s.weight(last)
	for i := int(position); i <= len(s.log); i += i & -i {
		s.sums[i-1] -= weight
	}
	s.bytes -= weight
	s.log[position-1].heldBytes = 0
	s.live--
	if int(position) == len(s.log) {
		s.log = s.log[:position-1]
	}
	return last, aboveBytes
}

// push puts a sample on top, given its index entry. The stack must not be full.
func (s *stack) push(slot *uint16, next sample) {
	s.log = append(s.log, next)
	n := len(s.log)
	sum := s.weight(next)
	s.bytes += sum
	for child := range bits.TrailingZeros(uint(n)) {
		sum += s.sums[n-1<<child-1]
	}
	s.sums[n-1] = sum
	*slot = uint16(n)
	s.live++
}

func (s *stack) weight(of sample) int64 {
	if of.hash > s.counted {
		return 0
	}
	return int64(of.heldBytes)
}

// middle returns the clock's reading after which the samples fill half of the slots.
func (s *stack) middle() int64 {
	left := s.size() / 2
	for _, at := range slices.Backward(s.log) {
		if at.heldBytes > 0 {
			if left--; left < 0 {
				return at.clock
			}
		}
	}
	return 0
}

// rebuild compacts the log into size slots, a power of two. It drops the samples from before the
// clock read since, and thins the rest until a quarter of the slots are free.
func (s *stack) rebuild(size int, since int64) {
	old := s.log
	for {
		kept := old[:0]
		for _, at := range old {
			if at.heldBytes > 0 && at.clock > since && at.hash <= s.followed {
				kept = append(kept, at)
			}
		}
		if old = kept; len(old) <= size*3/4 {
			break
		}
		s.followed -= s.followed/8 + 1
		s.counted = max(1, min(s.counted, s.followed))
	}
	if size != s.size() {
		s.log, s.index, s.sums = make([]sample, size), make([]uint16, 2*size), make([]int64, size)
	}
	clear(s.index)
	s.log, s.live, s.bytes = s.log[:0], 0, 0
	for _, at := range old {
		s.push(s.slot(at.hash), at)
	}
}
