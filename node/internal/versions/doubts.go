package versions

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakecache/lakecache/lake"
)

// doubtsKept bounds the log. An answer that is older than the whole log counts as doubted.
const doubtsKept = 1024

// A doubtLog lists the files and folders recently said to have changed. Each answer checks itself
// against the log when it is next used, so doubting a folder doesn't scan the table.
type doubtLog struct {
	latest atomic.Uint64 // the tick of the newest doubt

	mu    sync.RWMutex // leaf lock
	ring  [doubtsKept]doubt
	count int
}

type doubt struct {
	uri  string
	tick uint64
	at   time.Time
}

func (l *doubtLog) add(uri string, ticks *atomic.Uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	tick := ticks.Add(1)
	l.ring[l.count%doubtsKept] = doubt{uri, tick, time.Now()}
	l.count++
	l.latest.Store(tick)
}

// since reports whether uri may have been doubted after tick.
func (l *doubtLog) since(uri string, tick uint64) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for back := 1; back <= min(l.count, doubtsKept); back++ {
		d := l.ring[(l.count-back)%doubtsKept]
		if d.tick <= tick {
			return false
		}
		if lake.Path(uri).Within(lake.Path(d.uri)) {
			return true
		}
	}
	return l.count > doubtsKept
}

// quietFor returns how long uri has certainly gone without a doubt, up to limit.
func (l *doubtLog) quietFor(uri string, limit time.Duration) time.Duration {
	l.mu.RLock()
	defer l.mu.RUnlock()
	now := time.Now()
	for back := 1; back <= min(l.count, doubtsKept); back++ {
		d := l.ring[(l.count-back)%doubtsKept]
		if ago := now.Sub(d.at); ago >= limit || back == doubtsKept || lake.Path(uri).Within(lake.Path(d.uri)) {
			return min(ago, limit)
		}
	}
	return limit
}

// spares reports whether no doubt covers uri after the tick in undoubted, which it moves on so that
// the same doubts aren't read again.
func (l *doubtLog) spares(uri string, undoubted *atomic.Uint64) bool {
	tick, latest := undoubted.Load(), l.latest.Load()
	switch {
	case tick == 0:
		return false
	case latest <= tick:
		return true
	case l.since(uri, tick):
		undoubted.Store(0)
		return false
	}
	undoubted.CompareAndSwap(tick, latest)
	return true
}
