// Package versions remembers what the origin last said of each path, in a bounded table, and decides
// when that is good enough to serve.
//
// Concurrent questions about a path share one stat. An answer's age runs from the start of its
// stat, and of two answers the one whose stat began later wins: versions themselves have no order.
// Failures, "not found" included, are never remembered. An answer that has been doubted, as a write
// does, is neither trusted nor served stale.
package versions

import (
	"context"
	"hash/maphash"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/pagestore"
)

const (
	shardCount    = 64
	pathsPerShard = 2048
)

// A File is one version of a path, with all that reads derive from it. It is immutable.
type File struct {
	Path lake.Path
	// Era tells apart the mounts that have had the path's first name. A later one is greater.
	Era    uint64
	URI    string
	Info   lake.Info
	Object pagestore.Object
	// Scope is the one that the path implies.
	Scope lake.Scope
	Terms
	// StaleSince is set if the file is served stale, to when it was last known to be current.
	StaleSince time.Time
}

// Terms say how far a check of a file is relied on.
type Terms struct {
	// MaxAge is how long it is trusted.
	MaxAge time.Duration
	// Immutable says that it is renewed in the background, and trusted across a restart.
	Immutable bool
	// StaleFor is how long it stands in for a check that the origin fails.
	StaleFor time.Duration
	// VouchedFor is how long it is trusted for a caller who says that the file is immutable.
	VouchedFor time.Duration
}

// For returns the terms that hold for a need. MaxAge is then all that the need allows.
func (t Terms) For(need *Need) Terms {
	if need.Vouched && t.VouchedFor > t.MaxAge {
		t.MaxAge, t.Immutable = t.VouchedFor, true
	}
	t.MaxAge = min(t.MaxAge, need.Within)
	return t
}

// Config connects a table to the node.
type Config struct {
	// Go runs work in the background.
	Go func(func(context.Context))
	// Refresh is the [Find] for a file in use.
	Refresh func(ctx context.Context, file *File, maxAge time.Duration) (*File, time.Duration, error)
	// Learned hears each answer that the table accepts, before any caller does. The file is nil if
	// the path is gone.
	Learned func(lake.Path, *File)

	// Refused hears of a known file for which the origin has since answered "not found" or "denied".
	Refused func(*File)

	// Saved returns the version of p that the node holds and when it was last checked, or nil. The
	// table asks when it has no answer, as after a restart.
	Saved func(p lake.Path) (*File, time.Time)
	// SaveDoubt hears what [Table.RecallDoubt] must be told after a restart; the zero time withdraws a
	// doubt. It must not block or call the table.
	SaveDoubt func(uri string, at time.Time)
}

// A Table is safe for concurrent use.
type Table struct {
	cfg    Config
	seed   maphash.Seed
	born   time.Time // moments that are kept in atomics count from here
	shards [shardCount]shard

	doubts     doubtLog
	folders    folderIndex
	listed     listedVersions
	limit      atomic.Pointer[limit]
	refreshing atomic.Int32
}

type shard struct {
	mu    sync.RWMutex // taken before the table's other locks
	paths map[lake.Path]*entry
}

type entry struct {
	answer  *answer // nil if there is none
	settled uint64  // the tick of the newest stat that has ended
	newest  *stat   // the newest stat that is still running
	running int
}

// New returns an empty table.
func New(cfg Config) *Table {
	t := &Table{cfg: cfg, seed: maphash.MakeSeed(), born: time.Now()}
	for i := range t.shards {
		t.shards[i].paths = map[lake.Path]*entry{}
	}
	t.doubts.byURI, t.doubts.save = map[string]Mark{}, cfg.SaveDoubt
	t.folders.paths = map[string]map[lake.Path]struct{}{}
	return t
}

func (t *Table) shard(p lake.Path) *shard {
	return &t.shards[maphash.String(t.seed, string(p))%shardCount]
}

func (t *Table) clock(now time.Time) int64 { return int64(now.Sub(t.born)) }

func (t *Table) answer(p lake.Path) *answer {
	s := t.shard(p)
	s.mu.RLock()
	defer s.mu.RUnlock()
	if e := s.paths[p]; e != nil {
		return e.answer
	}
	return nil
}

// entry finds or makes p's entry, and returns a copy of p that is safe to keep. It needs s.mu.
func (t *Table) entry(s *shard, p lake.Path) (lake.Path, *entry) {
	p = lake.Path(strings.Clone(string(p)))
	if e := s.paths[p]; e != nil {
		return p, e
	}
	// Map order is random enough: losing an answer costs one stat at most.
	for victim, e := range s.paths {
		if len(s.paths) < pathsPerShard {
			break
		}
		if e.running == 0 {
			t.remove(s, victim)
		}
	}
	e := &entry{}
	s.paths[p] = e
	t.folders.add(p)
	return p, e
}

// remove needs s.mu.
func (t *Table) remove(s *shard, p lake.Path) {
	delete(s.paths, p)
	t.folders.remove(p)
}

// Recall notes a version that the origin was seen to have at some time, unless there is an answer
// already. It serves only callers that name it.
func (t *Table) Recall(file *File, seen time.Time) {
	if t.known(file.Path, file.Era) == nil {
		t.recall(&answer{file: file, checked: seen})
	}
}

// known returns the answer for p, or else what the node has saved of it, or nil.
func (t *Table) known(p lake.Path, era uint64) *answer {
	if a := t.answer(p); a != nil && a.file.Era == era {
		return a
	}
	file, checked := t.cfg.Saved(p)
	if file == nil || file.Era != era {
		return nil
	}
	a, now := &answer{file: file, checked: checked, described: checked, recalled: true}, t.Now()
	// A check that lies in the future shows that the clock has been set back.
	if checked.After(t.doubts.newest(file.URI).at) && !checked.After(now.at) {
		a.undoubted.Store(now.tick)
	}
	return t.recall(a)
}

func (t *Table) recall(a *answer) *answer {
	s := t.shard(a.file.Path)
	s.mu.Lock()
	defer s.mu.Unlock()
	_, e := t.entry(s, a.file.Path)
	if e.answer == nil && e.settled == 0 || e.answer != nil && e.answer.file.Era < a.file.Era {
		e.answer = a
	}
	if e.answer == nil || e.answer.file.Era != a.file.Era {
		return nil
	}
	return e.answer
}

// Refute forgets a version that the origin has turned out not to have.
func (t *Table) Refute(file *File) {
	t.Doubt(file.URI)
	s := t.shard(file.Path)
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.paths[file.Path]; e != nil && e.answer != nil && e.answer.file.Object == file.Object {
		e.answer = nil
	}
}
