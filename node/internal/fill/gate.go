package fill

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/traffic"
	"github.com/lakecache/lakecache/origin"
)

const (
	// A read is hedged once it has taken hedgeFactor times the recent mean, and minHedgeDelay.
	hedgeFactor   = 4
	minHedgeDelay = 250 * time.Millisecond
	// Every readsPerHedge reads earn one hedge, and savedHedges can be saved up.
	readsPerHedge = 20
	savedHedges   = 4
)

// A Gate stands in front of an origin. It limits the stats and the reads that run at once, each
// apart so that long reads don't hold up stats, and repeats an unusually slow read within a budget.
type Gate struct {
	origin.Origin
	stats, reads *traffic.Slots
	maxRequests  int
	*Counters

	mu      sync.Mutex // leaf lock
	mean    time.Duration
	credits int // readsPerHedge of them buy a hedge
}

// Counters say what has gone through one or more gates.
type Counters struct {
	Stats, Reads, Hedges, FetchedBytes atomic.Int64
	// Sent counts requests as the origin sees them, with retries. Calls that pass the gate by add theirs.
	Sent traffic.Meter
}

// For returns a gate with its own slots for another origin, which adds to g's counters.
func (g *Gate) For(o origin.Origin) *Gate {
	other := NewGate(o, g.maxRequests)
	other.Counters = g.Counters
	return other
}

// NewGate returns a gate that lets through maxRequests stats and as many reads at a time.
func NewGate(o origin.Origin, maxRequests int) *Gate {
	return &Gate{
		Origin: o, stats: traffic.NewSlots(maxRequests), reads: traffic.NewSlots(maxRequests),
		maxRequests: maxRequests, Counters: new(Counters),
	}
}

// Stat describes the file or folder at key. With filesOnly a folder may pass for missing.
func (g *Gate) Stat(ctx context.Context, key string, filesOnly bool) (lake.Info, error) {
	leave, err := g.stats.Enter(ctx, key)
	if err != nil {
		return lake.Info{}, err
	}
	defer leave()
	ctx, end := g.Sent.Begin(ctx, lake.CallHead)
	defer end()
	g.Stats.Add(1)
	if o, ok := g.Origin.(fileStatter); ok && filesOnly {
		return o.StatFile(ctx, key)
	}
	return g.Origin.Stat(ctx, key)
}

// A fileStatter is an origin for which telling a folder from nothing costs another request.
type fileStatter interface {
	StatFile(ctx context.Context, key string) (lake.Info, error)
}

// Fetch gives x the rest of its bytes from the origin, in one request.
func (g *Gate) Fetch(ctx context.Context, key string, v lake.Version, x *Fetch) error {
	rest := x.rest()
	switch {
	case rest.Len() == 0:
		return nil
	case g.Streams():
		return g.fetchStream(ctx, key, origin.StreamRequest{Version: v, Range: lake.Range{Offset: rest.Off, Length: rest.Len()}}, x)
	}
	// Such an origin vouches for the bytes only once it has read them all.
	err := g.Read(ctx, key, v, rest.Off, x.room())
	if err == nil {
		x.arrive(rest.Len(), false)
	}
	return err
}

// Read implements [origin.Origin].
func (g *Gate) Read(ctx context.Context, key string, v lake.Version, off int64, buffers [][]byte) error {
	leave, err := g.reads.Enter(ctx, key)
	if err != nil {
		return err
	}
	defer leave()
	g.Reads.Add(1)
	var n int64
	for _, buffer := range buffers {
		n += int64(len(buffer))
	}

	// Whichever attempt succeeds first cancels the other.
	race, finish := context.WithCancel(ctx)
	defer finish()
	hedged := make(chan []byte, 1)
	began := time.Now()
	timer := time.AfterFunc(g.hedgeDelay(), func() {
		var data []byte
		g.hedge(key, func() {
			if data = make([]byte, n); g.send(race, key, v, off, [][]byte{data}) != nil {
				data = nil
			}
		})
		if data != nil {
			finish()
		}
		hedged <- data
	})
	err = g.send(race, key, v, off, buffers)
	if !timer.Stop() {
		if err == nil {
			finish()
		}
		if data := <-hedged; err != nil && data != nil {
			for _, buffer := range buffers {
				data = data[copy(buffer, data):]
			}
			err = nil
		}
	}
	if err == nil {
		g.FetchedBytes.Add(n)
		traffic.ByteCounter(ctx)(n)
		g.succeeded(time.Since(began))
	}
	return err
}

func (g *Gate) send(ctx context.Context, key string, v lake.Version, off int64, buffers [][]byte) error {
	ctx, end := g.Sent.Begin(ctx, lake.CallGet)
	defer end()
	return g.Origin.Read(ctx, key, v, off, buffers)
}

// hedge repeats a request if the budget and a free slot allow it.
func (g *Gate) hedge(key string, again func()) {
	leave, ok := g.reads.TryEnter(key)
	if !ok {
		return
	}
	defer leave()
	if g.spendHedge() {
		g.Hedges.Add(1)
		again()
	}
}

func (g *Gate) hedgeDelay() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	return max(hedgeFactor*g.mean, minHedgeDelay)
}

func (g *Gate) spendHedge() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.credits < readsPerHedge {
		return false
	}
	g.credits -= readsPerHedge
	return true
}

func (g *Gate) succeeded(took time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.mean += (took - g.mean) / 8
	g.credits = min(g.credits+1, savedHedges*readsPerHedge)
}
