package traffic

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/lakecache/lakecache/lake"
)

const (
	// An origin is given up on after firstPatience, or firstFactor times its usual answer if that is
	// longer. While it is in trouble the shorter pair applies, so that a query doesn't wait anew at
	// each of its files.
	firstPatience, firstFactor       = time.Second, 4
	troubledPatience, troubledFactor = 50 * time.Millisecond, 2

	// TroubleLasts is how long a failure is taken as a sign of the next one.
	TroubleLasts = 10 * time.Second
)

// A Pace knows how fast an origin answers a kind of call, and whether it has just failed to. The zero
// value is ready, and safe for concurrent use.
type Pace struct {
	mu     sync.Mutex // leaf lock
	mean   time.Duration
	failed time.Time // zero if an answer has come since
}

// Ended notes how a call went. Any word of the origin's is an answer, "not found" too.
func (p *Pace) Ended(took time.Duration, err error) {
	switch {
	case errors.Is(err, context.Canceled):
	case errors.Is(err, lake.ErrOrigin):
		p.Failed()
	default:
		p.answered(took)
	}
}

func (p *Pace) answered(took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.mean == 0 {
		p.mean = took
	}
	// One call that outlasts a hang says little of the next.
	p.mean += (min(took, max(firstPatience, firstFactor*p.mean)) - p.mean) / 8
	p.failed = time.Time{}
}

// Failed notes a call that failed, or outlasted its patience.
func (p *Pace) Failed() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failed = time.Now()
}

// Patience returns how long to wait for a call when there is a stale answer to fall back on. The
// caller says whether this very call has failed lately.
func (p *Pace) Patience(troubled bool) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if troubled || time.Since(p.failed) < TroubleLasts {
		return max(troubledPatience, troubledFactor*p.mean)
	}
	return max(firstPatience, firstFactor*p.mean)
}
