package evict

import "math/bits"

// A history is what the policy knows of an entry or a ghost. It is one word, so that a hit needs no
// lock. From the lowest bit up it has the marks, how much of the entry its pass has read, the count
// of uses, the class's slot and the time of the last use. At 0 nothing is known.
//
// Time is counted in uses of any entry, since a cache ages by traffic. It wraps around, so after
// 68 billion uses an idle entry passes for new.
type history uint64

const (
	awaited   history = 1 << iota // it came ahead of a reader who has yet to come
	missed                        // a ghost's last use was told by Miss
	admitted                      // and Admits then said yes
	midway                        // the pass began inside the entry, and has yet to read its start
	partShift = iota
	usesShift = partShift + 8
	slotShift = usesShift + 4
	timeShift = slotShift + 12

	ghostMarks = missed | admitted

	allParts = 1<<(usesShift-partShift) - 1
	maxUses  = 1<<(slotShift-usesShift) - 1
	slots    = 1 << (timeShift - slotShift)
	timeMask = 1<<(64-timeShift) - 1
)

func newHistory(now uint64, slot, uses int) history {
	return history(now<<timeShift | uint64(slot)<<slotShift | uint64(uses)<<usesShift)
}

func (h history) parts() int64 { return int64(h >> partShift & allParts) }
func (h history) uses() int    { return int(h >> usesShift & maxUses) }
func (h history) slot() int    { return int(h >> slotShift & (slots - 1)) }

func (h history) withParts(parts int64) history {
	return h&^(allParts<<partShift) | history(min(parts, allParts))<<partShift
}

// age returns the time since the last use. That is 0 if a hit has come since now was read.
func (h history) age(now uint64) uint64 {
	const slack = 1 << 20
	return max((now-uint64(h>>timeShift)+slack)&timeMask, slack) - slack
}

// Ages fall into bins, four to each doubling. The last has no end.
const (
	bins      = 104
	firstWide = 4 // the logarithm of the age at which the bins begin to widen
)

func binOf(age uint64) int {
	if age < 1<<firstWide {
		return int(age >> (firstWide - 2))
	}
	top := bits.Len64(age)
	return min((top-firstWide-1)*4+int(age>>(top-3)), bins-1)
}

func binWidth(bin int) float32 { return float32(uint64(1) << (firstWide - 2 + max(bin/4-1, 0))) }
