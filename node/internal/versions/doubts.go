package versions

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// doubtsKept bounds the log. Past it the oldest doubts are merged into their folders, so that a
// stream of writes to one table never costs another its trust.
const doubtsKept = 16_384

// A Mark is a moment in a table's life. Its tick orders stats, listings and doubts exactly, which a
// clock's readings don't. Its time orders them against other nodes' checks, and earlier runs'.
type Mark struct {
	tick uint64
	at   time.Time
}

// Age returns the time since m.
func (m Mark) Age() time.Duration { return time.Since(m.at) }

// After reports whether m was made after other.
func (m Mark) After(other Mark) bool { return m.tick > other.tick }

// A doubtLog knows when each file and folder was last said to have changed. An answer checks itself
// against the log when it is next used, so doubting a folder doesn't scan the table.
type doubtLog struct {
	ticks  atomic.Uint64
	latest atomic.Uint64 // the tick of the newest doubt
	save   func(uri string, at time.Time)

	mu    sync.RWMutex // held while saving, and taken after a shard's
	byURI map[string]Mark
}

func (l *doubtLog) now() Mark { return Mark{l.ticks.Add(1), time.Now()} }

func (l *doubtLog) add(uri string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	mark := l.now()
	l.raise(strings.Clone(strings.TrimRight(uri, "/")), mark)
	l.latest.Store(mark.tick)
	if len(l.byURI) > doubtsKept {
		for len(l.byURI) > doubtsKept*3/4 {
			l.mergeOldest()
		}
	}
}

// raise needs mu.
func (l *doubtLog) raise(uri string, mark Mark) {
	old := l.byURI[uri]
	if mark = later(old, mark); mark != old {
		l.byURI[uri] = mark
		l.save(uri, mark.at)
	}
}

// mergeOldest needs mu.
func (l *doubtLog) mergeOldest() {
	uris := slices.SortedFunc(maps.Keys(l.byURI), func(a, b string) int {
		return cmp.Or(l.byURI[b].at.Compare(l.byURI[a].at), cmp.Compare(a, b))
	})
	oldest := uris[len(uris)/2:]
	// The deepest go first, and those that are left may turn out to be enough.
	depth := 0
	for _, uri := range oldest {
		depth = max(depth, strings.Count(uri, "/"))
	}
	for _, uri := range oldest {
		if uri != "" && strings.Count(uri, "/") == depth {
			l.raise(parent(uri), l.byURI[uri])
			delete(l.byURI, uri)
			l.save(uri, time.Time{})
		}
	}
}

func later(a, b Mark) Mark {
	if b.at.After(a.at) {
		a.at = b.at
	}
	a.tick = max(a.tick, b.tick)
	return a
}

// parent returns the folder that holds uri, and in the end "", which holds everything.
func parent(uri string) string { return uri[:max(strings.LastIndexByte(uri, '/'), 0)] }

// newest returns the last doubt that covers uri, or the zero Mark.
func (l *doubtLog) newest(uri string) Mark {
	l.mu.RLock()
	defer l.mu.RUnlock()
	mark := l.byURI[""]
	for ; uri != ""; uri = parent(uri) {
		mark = later(mark, l.byURI[uri])
	}
	return mark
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
	case l.newest(uri).tick > tick:
		undoubted.Store(0)
		return false
	}
	undoubted.CompareAndSwap(tick, latest)
	return true
}

// Now returns a mark for something that is about to be asked of the origin.
func (t *Table) Now() Mark { return t.doubts.now() }

// Doubt stops the table trusting any check begun so far of uri, or of anything under it.
func (t *Table) Doubt(uri string) { t.doubts.add(uri) }

// DoubtedSince reports whether uri, or a folder above it, has been doubted since a mark.
func (t *Table) DoubtedSince(uri string, mark Mark) bool {
	return t.doubts.newest(uri).tick > mark.tick
}

// RecallDoubt takes back what Config.SaveDoubt heard in an earlier run.
func (t *Table) RecallDoubt(uri string, at time.Time) {
	t.doubts.mu.Lock()
	defer t.doubts.mu.Unlock()
	t.doubts.byURI[uri] = later(t.doubts.byURI[uri], Mark{at: at})
}
