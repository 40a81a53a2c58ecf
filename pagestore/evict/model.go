package evict

import (
	"math"
	"math/bits"
	"sync/atomic"
)

// A classKey has a class's traits. The first two are its habit: the gap between its entries' last two
// uses, and how often they have been used, both by doublings from 1. Then come its partition's lag
// and its table's hash. Each habit also has a class with neither of those.
type classKey uint64

const (
	frequencyShift = 5
	lagShift       = 8
	tableShift     = 12

	gapBits       classKey = 1<<frequencyShift - 1 // 0 for none
	frequencyBits classKey = 1<<lagShift - 1<<frequencyShift
	lagBits       classKey = 1<<tableShift - 1<<lagShift
	tableBits              = ^classKey(1<<tableShift - 1)

	// The first slots are those of the habits' classes. A key is looked for in a few of the others.
	habits = 1 << lagShift
	probes = 8
	// restoredSlot has no class: it is for entries of which nothing is known but their order.
	restoredSlot = 0
)

// frequency is 1 for one use, 2 for two, 3 for up to four, and so on.
func (k classKey) frequency() int { return int(k & frequencyBits >> frequencyShift) }

// proven reports whether the entries have been used three times or more.
func (k classKey) proven() bool { return k.frequency() > 2 }

func (k classKey) habit() int { return int(k & (frequencyBits | gapBits)) }

// A class is entries that are taken to be alike, and what has been learnt of them, by age.
type class struct {
	key classKey
	// bins is how many its last lesson covered, or 0 if it has had none.
	bins int
	// leastPromise is above 0 while the class is favoured: see favourProven.
	leastPromise float32
	// promise is the most hits that an entry can be expected to earn for each unit of time that it stays.
	promise curve
	// chance is that of a use at an age, for an entry that has come so far without one.
	chance curve

	newUses [bins]atomic.Uint32 // since the last lesson
	// These count the waits that ended in a use, and those that were lost sight of. They fade.
	used, lost curve
	// These count the waits that the last census found going on, and all that have reached an age.
	waiting, exposed curve
}

// A model is the classes, and the clock. Hits may run beside other calls.
type model struct {
	clock   atomic.Uint64
	_       [56]byte // every hit writes the clock, and reads what follows
	classes [slots]atomic.Pointer[class]
	// keys has the key of the last class in each slot, so that a hit needn't touch the class to find it.
	keys [slots]atomic.Uint64
	// In a large cache one use in 1<<sampleShift is counted, for as many.
	sampleShift atomic.Uint32

	untaught *class   // stands in for a class that has had no lesson, and evicts the oldest first
	taught   []*class // those of the last lesson
	taughtAt uint64
	youngest int // the bin that stands for those before it too
}

func newModel() *model {
	m := &model{untaught: &class{}}
	var age float32
	for bin := range bins {
		age += binWidth(bin)
		m.untaught.chance[bin], m.untaught.promise[bin] = leastHope, 4*leastHope/age
	}
	return m
}

func (m *model) now() uint64 { return m.clock.Load() }

// classOf returns the class whose figures hold for h: its own or, until that has some, its habit's.
func (m *model) classOf(h history) *class {
	c := m.classes[h.slot()].Load()
	if c != nil && c.bins == 0 {
		c = m.classes[c.key.habit()].Load()
	}
	if c == nil || c.bins == 0 {
		return m.untaught
	}
	return c
}

// use counts a use of an entry or a ghost, and returns its next history.
func (m *model) use(h history, s scope) history {
	now := m.clock.Add(1)
	// Steps of the golden ratio pick an even sample, whatever the rhythm of the reads.
	if shift := m.sampleShift.Load(); h != 0 && now*0x9e3779b97f4a7c15 <= math.MaxUint64>>shift {
		if c := m.classes[h.slot()].Load(); c != nil {
			c.newUses[binOf(h.age(now))].Add(1 << shift)
		}
	}
	return m.next(h, s, now)
}

// next returns what h becomes with a use at that time.
func (m *model) next(h history, s scope, now uint64) history {
	uses := min(h.uses()+1, maxUses)
	lag := s.lag()
	key := classKey(s.table.hash|1)<<tableShift | classKey(lag)<<lagShift | classKey(1+bits.Len(uint(uses-1)))<<frequencyShift
	// A partition's age says more than its gaps do, and both would make too many classes.
	if h != 0 && h.slot() != restoredSlot && lag == 0 {
		key |= classKey(1 + binOf(h.age(now))/4)
	}
	return newHistory(now, m.slotOf(key), uses)
}

// slotOf finds or makes the key's class. If there is no room for one, its habit's has to do.
func (m *model) slotOf(key classKey) int {
	first := habits + int(uint64(key)*0x9e3779b97f4a7c15>>32*(slots-habits-probes)>>32)
	for slot := first; slot < first+probes; slot++ {
		if m.keys[slot].Load() == uint64(key) && m.classes[slot].Load() != nil {
			return slot
		}
	}
	m.claim(key.habit(), classKey(key.habit()))
	for slot := first; slot < first+probes; slot++ {
		if m.claim(slot, key) {
			return slot
		}
	}
	return key.habit()
}

// claim gives a free slot to the key, and reports whether the key has the slot.
func (m *model) claim(slot int, key classKey) bool {
	at := &m.classes[slot]
	if at.Load() == nil {
		at.CompareAndSwap(nil, &class{key: key})
	}
	if c := at.Load(); c == nil || c.key != key {
		return false
	}
	m.keys[slot].Store(uint64(key))
	return true
}

// forget notes that no one will learn how h's wait ends.
func (m *model) forget(h history) {
	if c := m.classes[h.slot()].Load(); h != 0 && c != nil {
		c.lost[binOf(h.age(m.now()))]++
	}
}
