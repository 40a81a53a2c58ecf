package versions

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/lakecache/lakecache/lake"
)

const (
	// describedFor is how long listings alone keep a file trusted before its metadata is renewed.
	describedFor = time.Minute
	// maxRefreshes bounds the renewals under way, which share the origin with reads that wait.
	maxRefreshes = 64
	// refreshTimeout ends a renewal that hangs.
	refreshTimeout = 30 * time.Second
)

// An answer is what is known of one path. Only its atomic fields change.
type answer struct {
	file *File
	// checked is when the version was last known to be current, and described when the rest of the
	// file's Info was. A listing moves only the first.
	checked, described time.Time
	// recalled says that the check may be an earlier run's.
	recalled bool

	// undoubted is a tick up to which no doubt covers the answer, or 0 if it can't be trusted.
	undoubted atomic.Uint64
	// refreshAfter holds back the next renewal, on the table's clock.
	refreshAfter atomic.Int64
	// overshoot is the furthest End that has led to a check, and found the file no longer.
	overshoot atomic.Int64
	stale     atomic.Pointer[staleSpell]
}

// A Need is what a caller asks of an answer, beyond the file's own terms.
type Need struct {
	// Era is that of the caller's mount. An answer of another is none.
	Era uint64
	// Within is the most that the check's age may be.
	Within time.Duration
	// Head says that the metadata must be as fresh as the version.
	Head bool
	// Vouched says that the caller knows the file to be immutable.
	Vouched bool
	// MayBeStale lets a file be served stale, if its terms do.
	MayBeStale bool
	// Range and End are those of the [lake.Request].
	Range lake.Range
	End   int64
}

// Last returns the last answer for p in an era, trusted or not, and when the origin was last seen to have
// it. It returns nil if there is none.
func (t *Table) Last(p lake.Path, era uint64) (file *File, seen time.Time) {
	if a := t.answer(p); a != nil && a.file.Era == era {
		return a.file, a.checked
	}
	return nil, time.Time{}
}

// Serve returns the version of p if a need can be met without asking anyone, and otherwise nil. It
// doesn't allocate, unless it starts a renewal.
func (t *Table) Serve(p lake.Path, now time.Time, need *Need) *File {
	a := t.answer(p)
	if a == nil || a.file.Era != need.Era {
		return nil
	}
	if t.trusts(a, now, need) && !a.outgrown(need) {
		t.refresh(a, now, a.file.For(&Need{Within: lake.Never, Vouched: need.Vouched}))
		return a.file
	}
	if spell := a.stale.Load(); spell != nil && now.Before(spell.until) && t.mayBeStale(a, now, need) {
		return spell.file
	}
	return nil
}

func (t *Table) trusts(a *answer, now time.Time, need *Need) bool {
	since := a.checked
	if need.Head {
		since = a.described
	}
	terms := a.file.For(need)
	return now.Sub(since) < min(terms.MaxAge, t.LimitOn(a.file.URI, now)) &&
		(!a.recalled || terms.Immutable) && t.doubts.spares(a.file.URI, &a.undoubted)
}

// outgrown reports whether the caller seems to know of a longer file than the answer does.
func (a *answer) outgrown(need *Need) bool {
	switch length := a.file.Info.Length; {
	case need.End <= length:
		return false
	case need.Range.Offset >= max(length, 1):
		return true // or else the read would be refused
	case guessed(need.End):
		return false
	}
	return need.Range == lake.Range{} || need.End > a.overshoot.Load()
}

// guessed reports whether a range's end is one that clients send without knowing the file's length:
// the largest number that they have, or the end of a part of a round size.
func guessed(end int64) bool {
	return end >= 1<<50 || end == math.MaxInt32 || end%(1<<20) == 0 || end%1_000_000 == 0
}

// refresh renews a trusted answer in the background, if that is due.
func (t *Table) refresh(a *answer, now time.Time, terms Terms) {
	due := max(terms.MaxAge, describedFor)
	if terms.Immutable {
		due = terms.MaxAge / 2
	}
	if now.Sub(a.described) < due {
		return
	}
	after := a.refreshAfter.Load()
	if t.clock(now) < after || t.refreshing.Load() >= maxRefreshes || !a.refreshAfter.CompareAndSwap(after, t.clock(now.Add(due/8))) {
		return
	}
	file, maxAge := a.file, t.Allowance(a.file.URI, due)
	way := Way{Find: func(ctx context.Context, maxAge time.Duration) (*File, time.Duration, error) {
		return t.cfg.Refresh(ctx, file, maxAge)
	}}
	st, _ := t.join(file.Path, file.Era, func(*stat) bool { return true }, false, way, maxAge)
	t.refreshing.Add(1)
	t.linger(st, refreshTimeout, func() { t.refreshing.Add(-1) })
}

// Checked returns when a version was last checked, metadata and all, or the zero time if the table's
// answer is another or in doubt.
func (t *Table) Checked(file *File) time.Time {
	a := t.answer(file.Path)
	if a == nil || a.file.Info != file.Info || !t.doubts.spares(a.file.URI, &a.undoubted) {
		return time.Time{}
	}
	return a.described
}

// Allowance returns how old a check of uri may be for this table to take it from another node:
// maxAge, or less if the file has been doubted within that time.
func (t *Table) Allowance(uri string, maxAge time.Duration) time.Duration {
	now := time.Now()
	return max(min(maxAge, t.LimitOn(uri, now), now.Sub(t.doubts.newest(uri).at)), 0)
}
