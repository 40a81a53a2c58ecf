package evict

import (
	"cmp"
	"slices"
)

// Most classes have too few counts to go by alone. So each starts from the chances of all entries
// together, and these are corrected for one of its traits after another, by what all the classes with
// that trait have shown.

const (
	// Of an age that few have reached, it is believed that uses go on as at the age before, or somewhat
	// more so. Without that hope the oldest entries of a scan would go just before their turn came.
	leastHope  = 0.02
	hopeGrowth = 1.5
	// There is more hope for an entry that has had no turn yet than for one whose turn is late.
	mostHopeIfNew  = 0.35
	mostHopeIfUsed = 0.18
	// hopeWaits is how many waits that belief is worth.
	hopeWaits = 256

	// Repeated scans bring their uses at a few ages, and one age then says little of the next. Where
	// queries come at random, it says much. The share of the uses that the busiest bin has tells which.
	sharpPeak    = 0.12
	flatPeak     = 0.07
	widestSpread = 0.85
)

// A trait is something that classes have in common.
type trait struct {
	// mask picks it out of a key. It applies to the keys that have any bit of needs.
	mask, needs classKey
	// relative lines ages up by the class's last gap: is the next gap like the last?
	relative bool
	// The belief that the trait makes no difference is worth so many waits, and so many uses.
	doubtWaits, doubtUses float32
	// spread is how much the counts of a bin say of the next one.
	spread float32
}

func traits() [5]trait {
	return [...]trait{
		{mask: frequencyBits, needs: ^classKey(0), doubtWaits: 100, doubtUses: 2, spread: 0.3},
		{needs: gapBits, relative: true, doubtWaits: 100, doubtUses: 1},
		{mask: tableBits, needs: tableBits, doubtWaits: 16, doubtUses: 2, spread: 0.5},
		{mask: lagBits, needs: tableBits, doubtWaits: 16, doubtUses: 2, spread: 0.5},
		{mask: ^classKey(0), needs: tableBits, doubtWaits: 100, doubtUses: 2},
	}
}

// estimate sets the classes' chances. It leaves the classes in another order.
func (l *lesson) estimate(classes []*class) {
	var used, exposed curve
	for _, c := range classes {
		for bin := range l.bins {
			used[bin] += c.used[bin]
			exposed[bin] += c.exposed[bin]
		}
	}
	ifNew, ifUsed := l.overall(&used, &exposed, mostHopeIfNew), l.overall(&used, &exposed, mostHopeIfUsed)
	for _, c := range classes {
		if c.chance = ifUsed; c.key.frequency() == 1 {
			c.chance = ifNew
		}
	}
	peak := (slices.Max(used[:]) + 8) / (sum(used[:]) + 8) // a few uses show nothing
	smoothness := min(max((sharpPeak-peak)/(sharpPeak-flatPeak), 0), 1)
	for _, t := range traits() {
		if !t.relative {
			t.spread += smoothness * (widestSpread - t.spread)
			t.doubtUses -= smoothness * t.doubtUses / 2
		}
		slices.SortFunc(classes, func(a, b *class) int { return cmp.Compare(a.key&t.mask, b.key&t.mask) })
		for rest := classes; len(rest) > 0; {
			n := 1
			for n < len(rest) && (rest[n].key^rest[0].key)&t.mask == 0 {
				n++
			}
			l.correct(&t, rest[:n])
			rest = rest[n:]
		}
	}
}

// overall returns the chances that the counts of all the classes give.
func (l *lesson) overall(used, exposed *curve, mostHope float32) (chance curve) {
	hope := float32(leastHope)
	for bin := range l.bins {
		chance[bin] = (l.weight*used[bin] + hopeWaits*hope) / (l.weight*exposed[bin] + hopeWaits)
		hope = min(max(hopeGrowth*chance[bin], leastHope), mostHope)
	}
	return chance
}

// correct multiplies the chances of classes that share a trait by the uses that they had together,
// over those that the chances so far would lead one to expect.
func (l *lesson) correct(t *trait, classes []*class) {
	const tiny = 1e-7
	var used, exposed, expected [2 * bins]float32
	end := l.bins
	if t.relative {
		end += bins
	}
	for _, c := range classes {
		if c.key&t.needs != 0 {
			shift := t.shift(c.key)
			for bin, waits := range c.exposed[:l.bins] {
				used[shift+bin] += c.used[bin]
				exposed[shift+bin] += waits
				expected[shift+bin] += waits * c.chance[bin]
			}
		}
	}
	if t.spread > 0 {
		t.blur(used[:end])
		t.blur(exposed[:end])
		t.blur(expected[:end])
	}
	factor := &used
	for i := range end {
		doubt := (t.doubtWaits*expected[i]/(exposed[i]+tiny) + t.doubtUses) / l.weight
		factor[i] = (used[i] + doubt) / (expected[i] + doubt)
	}
	for _, c := range classes {
		if c.key&t.needs != 0 {
			for bin, f := range factor[t.shift(c.key):][:l.bins] {
				c.chance[bin] = atMost(c.chance[bin]*f+tiny, 1)
			}
		}
	}
}

// shift returns where a class's first bin lies among the trait's.
func (t *trait) shift(key classKey) int {
	if t.relative {
		return bins - 4*int(key&gapBits)
	}
	return 0
}

// blur adds to each count a share of the others that falls with their distance.
func (t *trait) blur(counts []float32) {
	var fromOlder curve
	var carried float32
	for i, count := range slices.Backward(counts) {
		fromOlder[i] = faded(carried, t.spread)
		carried = fromOlder[i] + count
	}
	carried = 0
	for i, count := range counts {
		carried = faded(carried, t.spread) + count
		counts[i] = carried + fromOlder[i]
	}
}

// atMost is min without the care for NaN, which is slow.
func atMost(x, limit float32) float32 {
	if x > limit {
		return limit
	}
	return x
}
