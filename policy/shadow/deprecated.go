package shadow

import (
	"time"

	"github.com/lakecache/lakecache/lake"
)

// Worthwhile reports true.
//
// Deprecated: Eviction decides what is worth storing, page by page.
func (*Cache) Worthwhile(_ lake.Scope, _ time.Time, _ func(table lake.Scope) bool) bool { return true }

// AgedOut reports false.
//
// Deprecated: Eviction learns when a table's partitions go out of use.
func (*Cache) AgedOut(lake.Scope, time.Time) bool { return false }

// Spare does nothing.
//
// Deprecated: Nothing ages out.
func (*Cache) Spare(lake.Scope, time.Time) {}
