package versions

import (
	"time"

	"github.com/lakecache/lakecache/node/internal/traffic"
)

const (
	// staleSpellFor is how long after a failed check a file is served stale with no new try.
	staleSpellFor = time.Second
	// fallbackPause is the time between a waiting read's looks for a stale answer, which a limit may
	// be holding back.
	fallbackPause = 100 * time.Millisecond
	// LingerFor is how long a call goes on once its caller has been served stale. If the origin is
	// only slow, its answer then serves the next caller.
	LingerFor = 5 * time.Second
)

// A staleSpell is a time for which an answer is served stale.
type staleSpell struct {
	file  *File // the answer's, with StaleSince
	until time.Time
}

func (t *Table) mayBeStale(a *answer, now time.Time, need *Need) bool {
	return need.MayBeStale && a.file.Era == need.Era && now.Sub(a.checked) < a.file.StaleFor &&
		t.LimitOn(a.file.URI, now) > 0 && t.doubts.spares(a.file.URI, &a.undoubted)
}

// fallback returns the answer that could be served stale, or nil.
func (t *Table) fallback(q *Question) *answer {
	if a := t.answer(q.Path); a != nil && t.mayBeStale(a, time.Now(), &q.Need) {
		return a
	}
	return nil
}

// patience returns how long a stat is waited for, from its start, when a can stand in for it.
func (a *answer) patience(pace *traffic.Pace) time.Duration {
	spell := a.stale.Load()
	return pace.Patience(spell != nil && time.Since(spell.until) < traffic.TroubleLasts)
}

// goStale begins a spell, and returns the file to serve.
func (a *answer) goStale() *File {
	file := *a.file
	file.StaleSince = a.checked
	a.stale.Store(&staleSpell{&file, time.Now().Add(staleSpellFor)})
	return &file
}
