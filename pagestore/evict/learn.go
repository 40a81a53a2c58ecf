package evict

import (
	"math"
	"math/bits"
	"slices"
)

// A lesson is due after so many uses: a share of the entries, but not so few that it costs much for
// each. Its cost grows with the classes.
const (
	lessonsPerTurn = 8
	minLessonUses  = 8
	// Ages below this share of the entries have one promise.
	youngestShare = 16
	// censusEntries is the most that a census looks at. Of more, it takes a sample.
	censusEntries = 16 << 10
	// A class is forgotten once the counts of its entries have faded to less than this.
	faintest = 0.25
	// Counts fade by half in this many uses for each entry, and in no fewer than minHalfLife.
	halfLifeTurns = 40
	minHalfLife   = 2000
)

// A curve has a number for each bin of age.
type curve = [bins]float32

// learnIfDue gives the classes a lesson. Hits only count: what they teach isn't needed until
// something has to go.
func (c *Cache[V]) learnIfDue() {
	m := c.model
	classes := len(m.taught)
	if now := m.now(); now-m.taughtAt >= uint64(max(c.Len()/lessonsPerTurn, classes*classes/512, minLessonUses)) {
		c.learn(now)
	}
}

func (c *Cache[V]) learn(now uint64) {
	m, entries := c.model, c.Len()+len(c.saved)
	halfLife := float64(max(halfLifeTurns*entries, minHalfLife))
	l := lesson{
		bins: min(binOf(now)+9, bins), // ages up to four times the clock's
		fade: float32(math.Exp2(-float64(now-m.taughtAt) / halfLife)),
		// Pages are read by the file and the partition, so they are far from independent witnesses. A small
		// cache sees fewer of each batch, and has to make do with them.
		weight: min(max(500/float32(entries+1), 0.5), 6),
	}
	for bin := range l.bins {
		l.fadeAcross[bin] = float32(math.Exp2(-float64(binWidth(bin)) / halfLife))
	}
	m.taughtAt, m.taught = now, m.taught[:0]
	m.sampleShift.Store(uint32(min(bits.Len(uint(entries/(4*censusEntries))), 3)))
	c.census(now)
	for slot := range m.classes {
		class := m.classes[slot].Load()
		switch {
		case class == nil:
		case l.review(class) < faintest && slot >= habits:
			m.classes[slot].Store(nil)
		default:
			m.taught = append(m.taught, class)
		}
	}
	l.estimate(m.taught)
	// A sample would seldom come upon the few youngest entries just as their promise ran out.
	m.youngest = min(binOf(uint64(entries/youngestShare)), l.bins-1)
	for _, class := range m.taught {
		class.appraise(m.youngest, l.bins)
	}
	m.favourProven(float32(entries))
}

// favourProven lets a small set of entries that have proved useful outlast a long scan, however idle
// they are meanwhile. Neither shows much use, so the counts can't tell them apart. A set of over half
// the cache gets no such favour: it may well be what the scanned table is replacing.
func (m *model) favourProven(entries float32) {
	var provenWaits, scanPromise float32
	for _, c := range m.taught {
		switch waits := sum(c.waiting[:]); {
		case c.key.proven():
			provenWaits += waits
		case waits > entries/4 && sum(c.used[m.youngest:]) < waits/2:
			scanPromise = max(scanPromise, slices.Max(c.promise[:]))
		}
	}
	for _, c := range m.taught {
		if c.leastPromise = 0; c.key.proven() && provenWaits <= entries/2 {
			c.leastPromise = 1.01 * scanPromise
		}
	}
}

func (c *class) promiseAt(bin int) float32 {
	if c.leastPromise > c.promise[bin] {
		return c.leastPromise
	}
	return c.promise[bin]
}

func sum(counts []float32) (total float32) {
	for _, count := range counts {
		total += count
	}
	return total
}

// census counts the entries and ghosts that are waiting for a use, by class and age.
func (c *Cache[V]) census(now uint64) {
	step := c.Len()/censusEntries + 1
	count := func(h history) {
		if class := c.model.classes[h.slot()].Load(); h != 0 && class != nil {
			age := h.age(now)
			bin := binOf(age)
			width := binWidth(bin)
			class.waiting[bin] += float32(step)
			class.exposed[bin] += float32(step) * float32(age&(uint64(width)-1)) / width
		}
	}
	for slot := range c.model.classes {
		if class := c.model.classes[slot].Load(); class != nil {
			class.waiting, class.exposed = curve{}, curve{}
		}
	}
	for i := int(c.randomBelow(step)); i < c.Len(); i += step {
		count(c.at(i).past())
	}
	share := len(c.ghosts.sets) / step
	sets := c.ghosts.sets[int(c.randomBelow(step))*share:][:share]
	for i := range sets {
		for j := range ways {
			count(sets[i][j].history)
		}
	}
}

// A lesson turns the classes' counts into chances.
type lesson struct {
	bins       int     // how many are in use
	fade       float32 // what is left of a count since the last lesson
	fadeAcross curve   // what is left of one in the time that a bin spans
	weight     float32 // of one count, against what is believed without it
}

// review brings a class's counts up to date, and returns their sum. It makes a life table: the waits
// that were exposed to a use at some age are those that ended there or later, or are still going on.
func (l *lesson) review(c *class) (total float32) {
	var older float32 // the waits that got past the bin, each faded by how long ago that was
	for bin := l.bins - 1; bin >= 0; bin-- {
		used := faded(c.used[bin], l.fade)
		if c.newUses[bin].Load() != 0 {
			used += float32(c.newUses[bin].Swap(0))
		}
		here, halfway := used+c.lost[bin]+c.waiting[bin], (1+l.fadeAcross[bin])/2
		c.exposed[bin] += older*halfway + used + c.lost[bin]/2
		older = faded(older, l.fadeAcross[bin]) + here*halfway
		c.used[bin], c.lost[bin] = used, faded(c.lost[bin], l.fade)
		total += here
	}
	return total
}

// faded multiplies, and rounds off what is too small to matter: arithmetic on such numbers is slow.
func faded(count, by float32) float32 {
	if count *= by; count > 1e-6 {
		return count
	}
	return 0
}

// appraise works out the promise at each age: the most hits for each unit of time that can be had by
// keeping an entry until some later age. Those younger than the first bin count as of its age.
func (c *class) appraise(first, end int) {
	// A stretch is a run of bins that is best kept to its end. A better one that follows joins it.
	type stretch struct{ hits, time, unused float32 }
	var later [bins]stretch
	n := 0
	for bin := end - 1; bin >= first; bin-- {
		p := c.chance[bin]
		s := stretch{p, (1 - p/2) * binWidth(bin), 1 - p}
		for ; n > 0 && later[n-1].hits*s.time >= s.hits*later[n-1].time; n-- {
			next := later[n-1]
			s = stretch{s.hits + s.unused*next.hits, s.time + s.unused*next.time, faded(s.unused, next.unused)}
		}
		later[n], n = s, n+1
		c.promise[bin] = s.hits / s.time
	}
	for bin := range first {
		c.promise[bin] = c.promise[first]
	}
	c.bins = end
}

// earnings returns the hits to expect of an entry that has just been used, if it stays for as long as
// it can pay a rent in hits for each unit of time, less that rent.
func (c *class) earnings(rent float32) (best float32) {
	var net float32
	unused := float32(1)
	for bin := 0; bin < bins && unused > 0.001; bin++ {
		p := c.chance[bin]
		net += unused * (p - rent*(1-p/2)*binWidth(bin))
		if net > best {
			best = net
		}
		if unused *= 1 - p; c.promise[bin] <= rent {
			break
		}
	}
	return best
}
