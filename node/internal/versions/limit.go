package versions

import (
	"slices"
	"time"

	"github.com/lakecache/lakecache/lake"
)

// A limit holds for origin URIs to which the node may be missing writes. It is immutable.
type limit struct {
	roots  []string
	maxAge time.Duration
	until  time.Time
}

// Limit caps the trust in checks within roots at maxAge until a time, and at 0 from then on. Nothing is
// served stale while the cap is 0. Each call replaces the last.
func (t *Table) Limit(roots []string, maxAge time.Duration, until time.Time) {
	t.limit.Store(&limit{slices.Clone(roots), maxAge, until})
}

// LimitOn returns the cap in force on uri, which is lake.Never if there is none.
func (t *Table) LimitOn(uri string, now time.Time) time.Duration {
	l := t.limit.Load()
	if l == nil {
		return lake.Never
	}
	maxAge := l.maxAge
	if !now.Before(l.until) {
		maxAge = 0
	}
	if maxAge != lake.Never {
		for _, root := range l.roots {
			// A folder's listing shows what is written below it.
			if lake.Path(uri).Within(lake.Path(root)) || lake.Path(root).Within(lake.Path(uri)) {
				return maxAge
			}
		}
	}
	return lake.Never
}
