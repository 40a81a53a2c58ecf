// Package wear counts what is written to a cache's disks in a day, and rations it.
package wear

import (
	"math"
	"time"

	"github.com/lakecache/lakecache/internal/saved"
)

const (
	// A day is counted in steps. The one under way comes on top of them, so a write counts for a
	// little over a day.
	step  = 15 * time.Minute
	steps = int64(24 * time.Hour / step)

	// Once freeShare of the budget is spent, a write must earn lowestPrice in hits for each byte. That
	// rises by a steady factor to highestPrice for the budget's last byte.
	freeShare    = 0.25
	lowestPrice  = 0.05
	highestPrice = 4

	// promiseLasts is how long bytes that were promised count without being written.
	promiseLasts = time.Minute
)

// A Meter is not safe for concurrent use. At its zero value it has no budget, and only counts.
type Meter struct {
	// BudgetBytes is the most to write in any 24 hours, or 0 for no limit.
	BudgetBytes int64

	step          int64 // the one under way, counted from 1970
	bytes         [steps + 1]int64
	sumBytes      int64
	promisedBytes int64
	promisedAt    time.Time
}

// advance moves on to now. A clock that goes back leaves the meter where it is, unless it goes back
// by over a day, which would hold the budget up for as long.
func (m *Meter) advance(now time.Time) {
	current := max(now.Unix(), 0) / int64(step/time.Second)
	if current > m.step+steps || current < m.step-steps {
		m.step, m.bytes, m.sumBytes = current, [steps + 1]int64{}, 0
	}
	for m.step < current {
		m.step++
		oldest := &m.bytes[m.step%(steps+1)]
		m.sumBytes, *oldest = m.sumBytes-*oldest, 0
	}
	if now.Sub(m.promisedAt) > promiseLasts {
		m.promisedBytes = 0
	}
}

// Promise counts bytes against the budget from when they are admitted until they are written.
func (m *Meter) Promise(bytes int64, now time.Time) {
	if m.advance(now); m.promisedBytes == 0 {
		m.promisedAt = now
	}
	m.promisedBytes += bytes
}

// Wrote counts bytes that have been written.
func (m *Meter) Wrote(bytes int64, now time.Time) {
	m.advance(now)
	m.bytes[m.step%(steps+1)] += bytes
	m.sumBytes += bytes
	m.promisedBytes = max(m.promisedBytes-bytes, 0)
}

// DayBytes returns what was written in the last 24 hours.
func (m *Meter) DayBytes(now time.Time) int64 {
	m.advance(now)
	return m.sumBytes
}

// Price returns the hits that each of so many bytes must promise to be written. It rises as the
// budget is spent, so the rest goes to ever better writes, and is infinite if they don't fit.
func (m *Meter) Price(bytes int64, now time.Time) float64 {
	if m.BudgetBytes == 0 {
		return 0
	}
	m.advance(now)
	switch spent := float64(m.sumBytes+m.promisedBytes+bytes) / float64(m.BudgetBytes); {
	case spent <= freeShare:
		return 0
	case spent > 1:
		return math.Inf(1)
	default:
		return lowestPrice * math.Pow(highestPrice/lowestPrice, (spent-freeShare)/(1-freeShare))
	}
}

// Code saves or loads the counts.
func (m *Meter) Code(c *saved.Codec) {
	saved.Int(c, &m.step)
	m.sumBytes = 0
	for i := range m.bytes {
		saved.Int(c, &m.bytes[i])
		m.sumBytes += m.bytes[i]
	}
	c.Require(m.step >= 0)
}
