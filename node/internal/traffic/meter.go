// Package traffic manages a mount's calls to its origin: it counts them, shares out the slots for
// them, and knows how long an answer is worth waiting for.
package traffic

import (
	"context"
	"sync/atomic"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
)

// A Meter counts requests by kind. The zero value is ready, and safe for concurrent use.
type Meter struct {
	calls [len(lake.Calls{})]atomic.Int64
}

// Add counts one request.
func (m *Meter) Add(kind lake.Call) { m.calls[kind].Add(1) }

// AddAll counts requests that another meter has.
func (m *Meter) AddAll(calls lake.Calls) {
	for kind, n := range calls {
		m.calls[kind].Add(n)
	}
}

// Calls returns the counts so far.
func (m *Meter) Calls() (calls lake.Calls) {
	for kind := range calls {
		calls[kind] = m.calls[kind].Load()
	}
	return calls
}

// Begin returns the context for one call of an origin, whose requests m and the counters in ctx then
// count. Call end afterwards: if the origin has reported none, the call counts as one of its kind.
func (m *Meter) Begin(ctx context.Context, kind lake.Call) (_ context.Context, end func()) {
	var reported atomic.Bool
	ctx = origin.WithCounter(ctx, func(sent lake.Call) {
		reported.Store(true)
		m.Add(sent)
	})
	return ctx, func() {
		if !reported.Load() {
			origin.Count(ctx, kind)
		}
	}
}

type byteCounterKey struct{}

// WithByteCounter returns a context whose [ByteCounter] is count.
func WithByteCounter(ctx context.Context, count func(int64)) context.Context {
	return context.WithValue(ctx, byteCounterKey{}, count)
}

// ByteCounter returns what to tell of the bytes that an origin sends for a call.
func ByteCounter(ctx context.Context) func(int64) {
	if count, ok := ctx.Value(byteCounterKey{}).(func(int64)); ok {
		return count
	}
	return func(int64) {}
}
