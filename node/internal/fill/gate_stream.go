package fill

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/traffic"
	"github.com/lakecache/lakecache/origin"
)

// transitBytes is how much of an answer that is closed early is taken to have been sent: about what
// the two ends of a fast connection buffer.
const transitBytes = 8 << 20

// Streams reports whether the origin is an [origin.Streamer].
func (g *Gate) Streams() bool {
	_, ok := g.Origin.(origin.Streamer)
	return ok
}

// fetchStream keeps its slot only for the bytes that are due at first. The rest come at the pace of
// a client, which must not hold up other reads.
func (g *Gate) fetchStream(ctx context.Context, key string, r origin.StreamRequest, x *Fetch) error {
	leave, err := g.reads.Enter(ctx, key)
	if err != nil {
		return err
	}
	leave = sync.OnceFunc(leave)
	defer leave()
	stream, err := g.open(ctx, key, r)
	if err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, func() { stream.Body.Close() })
	defer stop()
	defer stream.Body.Close()
	if err := x.readDue(stream.Body); err != nil {
		return err
	}
	leave()
	return x.readAll(stream.Body)
}

// Stream makes a request whose body outlives ctx, and takes no slot: it will wait for memory, which
// fetches hold while they wait for slots. Closing the body ends a read that is under way.
func (g *Gate) Stream(ctx context.Context, key string, r origin.StreamRequest) (*origin.Stream, error) {
	leave, err := g.reads.Enter(ctx, key)
	if err != nil {
		return nil, err
	}
	defer leave()
	return g.open(ctx, key, r)
}

// open makes a request, and once more if the answer is unusually slow to begin and the budget allows.
func (g *Gate) open(ctx context.Context, key string, r origin.StreamRequest) (*origin.Stream, error) {
	g.Reads.Add(1)
	// Whichever attempt succeeds first cancels the other.
	race, finish := context.WithCancel(ctx)
	defer finish()
	hedged := make(chan *origin.Stream, 1)
	began := time.Now()
	timer := time.AfterFunc(g.hedgeDelay(), func() {
		var stream *origin.Stream
		g.hedge(key, func() { stream, _ = g.attempt(race, key, r) })
		if stream != nil {
			finish()
		}
		hedged <- stream
	})
	stream, err := g.attempt(race, key, r)
	if !timer.Stop() {
		finish()
		if other := <-hedged; other != nil && err != nil {
			stream, err = other, nil
		} else if other != nil {
			other.Body.Close()
		}
	}
	if err == nil {
		g.succeeded(time.Since(began))
	}
	return stream, err
}

// attempt makes one request, which ctx governs until the answer begins.
func (g *Gate) attempt(ctx context.Context, key string, r origin.StreamRequest) (*origin.Stream, error) {
	own, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, cancel)
	own, end := g.Sent.Begin(own, lake.CallGet)
	stream, err := g.Origin.(origin.Streamer).Stream(own, key, r)
	end()
	if !stop() && err == nil {
		stream.Body.Close()
		err = ctx.Err()
	}
	if err != nil {
		cancel()
		return nil, err
	}
	stream.Body = &body{inner: stream.Body, cancel: cancel, fetchedBytes: &g.FetchedBytes, sent: traffic.ByteCounter(ctx), unread: stream.End - stream.Off}
	return stream, nil
}

// A body counts what is read of an answer. Close may be called at any time, and more than once.
type body struct {
	cancel       context.CancelFunc
	fetchedBytes *atomic.Int64
	sent         func(int64) // is told of the bytes that the origin has sent, read or not

	mu     sync.Mutex // held during a read
	inner  io.ReadCloser
	unread int64
	closed bool
}

func (b *body) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return 0, context.Canceled
	}
	n, err := b.inner.Read(p)
	b.fetchedBytes.Add(int64(n))
	b.sent(int64(n))
	b.unread -= int64(n)
	return n, err
}

func (b *body) Close() error {
	// Cancelling first would cost the connection of an answer that has been read to its end.
	defer b.cancel()
	if !b.mu.TryLock() {
		b.cancel()
		b.mu.Lock()
	}
	defer b.mu.Unlock()
	if b.closed {
		return nil
	}
	b.closed = true
	b.sent(min(b.unread, transitBytes))
	return b.inner.Close()
}
