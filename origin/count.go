package origin

import (
	"context"

	"github.com/lakecache/lakecache/lake"
)

type counterKey struct{}

// WithCounter returns a context under which each [Count] calls count, as well as any counter that
// ctx already has. Calls may come from several goroutines at once.
func WithCounter(ctx context.Context, count func(lake.Call)) context.Context {
	return context.WithValue(ctx, counterKey{}, func(kind lake.Call) {
		count(kind)
		Count(ctx, kind)
	})
}

// Count is how an origin reports each request that it sends, retries and further pages included.
// A call of an origin that reports none counts as one request.
func Count(ctx context.Context, kind lake.Call) {
	if count, ok := ctx.Value(counterKey{}).(func(lake.Call)); ok {
		count(kind)
	}
}
