// Package versions remembers what the origin last said of each path, in a bounded table.
//
// Concurrent questions about a path share one stat. An answer's age runs from the start of its
// stat, and of two answers the one whose stat began later wins: versions themselves have no order.
// Failures, "not found" included, are never remembered.
package versions

import (
	"context"
	"errors"
	"hash/maphash"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/await"
	"github.com/lakecache/lakecache/pagestore"
)

const (
	shardCount    = 64
	pathsPerShard = 2048

	// queuePatience is how long a question that can't share the running stat waits for it to end,
	// so as to share the next one with others.
	queuePatience = 50 * time.Millisecond
)

// A File is one version of a path, with all that reads derive from it. It is immutable.
type File struct {
	Path   lake.Path
	URI    string
	Info   lake.Info
	Object pagestore.Object
	// Scope is the one that the path implies.
	Scope lake.Scope
	// MaxAge is how long a stat of this path is trusted.
	MaxAge time.Duration
}

// Config connects a table to the origins.
type Config struct {
	// Stat asks the origin. It runs on a goroutine that Go starts, and outlives its first caller.
	Stat func(context.Context, lake.Path) (*File, error)
	Go   func(func(context.Context))
	// Learned hears each answer that the table accepts, before any caller does. The file is nil if
	// the path is gone.
	Learned func(lake.Path, *File)
}

// A Table is safe for concurrent use.
type Table struct {
	cfg    Config
	seed   maphash.Seed
	shards [shardCount]shard

	// ticks orders stats, questions and doubts exactly, which a clock's readings don't.
	ticks  atomic.Uint64
	doubts doubtLog
}

type shard struct {
	mu    sync.RWMutex // taken before doubtLog.mu
	paths map[lake.Path]*entry
}

type entry struct {
	answer  *answer // nil if there is none
	settled uint64  // the tick of the newest stat that has ended
	newest  *stat   // the newest stat that is still running
	running int
}

type answer struct {
	file    *File
	checked time.Time
	// undoubted is a tick up to which no doubt covers the answer, or 0 if it can't be trusted.
	undoubted atomic.Uint64
}

type stat struct {
	tick  uint64
	began time.Time

	done chan struct{} // closed once the rest is set
	file *File
	err  error
	// age is how long before the stat began another node checked the file, and outdated whether
	// this node has doubted it since.
	age      time.Duration
	outdated bool
}

// New returns an empty table.
func New(cfg Config) *Table {
	t := &Table{cfg: cfg, seed: maphash.MakeSeed()}
	for i := range t.shards {
		t.shards[i].paths = map[lake.Path]*entry{}
	}
	return t
}

func (t *Table) shard(p lake.Path) *shard {
	return &t.shards[maphash.String(t.seed, string(p))%shardCount]
}

// Last returns the last answer for p, or nil, and whether it can still be taken as current.
func (t *Table) Last(p lake.Path, now time.Time) (file *File, trusted bool) {
	a := t.answer(p)
	if a == nil {
		return nil, false
	}
	return a.file, now.Sub(a.checked) < a.file.MaxAge && t.doubts.spares(a.file.URI, &a.undoubted)
}

func (t *Table) answer(p lake.Path) *answer {
	s := t.shard(p)
	s.mu.RLock()
	defer s.mu.RUnlock()
	if e := s.paths[p]; e != nil {
		return e.answer
	}
	return nil
}

// Age returns how long ago the last answer for p was checked, or lake.Never if there is no answer
// or it is in doubt.
func (t *Table) Age(p lake.Path) time.Duration {
	a := t.answer(p)
	if a == nil || !t.doubts.spares(a.file.URI, &a.undoubted) {
		return lake.Never
	}
	return time.Since(a.checked)
}

// Allowance returns how old a check of uri may be for this table to take it from another node:
// maxAge, or less if the file has been doubted within that time.
func (t *Table) Allowance(uri string, maxAge time.Duration) time.Duration {
	return t.doubts.quietFor(uri, maxAge)
}

// A Way finds the current version of one path. It also says how long before the call that version
// was checked, which is 0 if it asked the origin.
type Way = func(context.Context) (*File, time.Duration, error)

// Ask returns an answer that was checked after this call began, or less than maxAge before it.
// The URI is that of p.
func (t *Table) Ask(ctx context.Context, p lake.Path, uri string, maxAge time.Duration, watcher lake.Watcher) (*File, error) {
	return t.AskBy(ctx, p, uri, maxAge, watcher, t.direct(p))
}

func (t *Table) direct(p lake.Path) Way {
	p = lake.Path(strings.Clone(string(p)))
	return func(ctx context.Context) (*File, time.Duration, error) {
		file, err := t.cfg.Stat(ctx, p)
		return file, 0, err
	}
}

// AskBy is Ask with the caller's own way to find the version, which runs in the background, once at
// most, and only if there is no stat to share. If its answer is older than [Table.Allowance], the
// origin is asked as well.
func (t *Table) AskBy(ctx context.Context, p lake.Path, uri string, maxAge time.Duration, watcher lake.Watcher, way Way) (*File, error) {
	arrived := t.ticks.Load()
	usable := func(st *stat) bool {
		return st.tick > arrived || time.Since(st.began) < maxAge && !t.doubts.since(uri, st.tick)
	}
	for {
		st, ok := t.join(p, usable, false, way)
		if !ok {
			if err := await.Within(ctx, st.done, watcher, queuePatience); err != nil {
				return nil, err
			}
			st, _ = t.join(p, usable, true, way)
		}
		if err := await.Done(ctx, st.done, watcher); err != nil {
			return nil, err
		}
		if st.err != nil || st.age == 0 || st.age < maxAge && !st.outdated {
			return st.file, st.err
		}
		way = t.direct(p)
	}
}

// join returns a usable stat of p, starting one if none is running. If an unusable one is running,
// it returns that and false, unless told to overtake it.
func (t *Table) join(p lake.Path, usable func(*stat) bool, overtake bool, way Way) (*stat, bool) {
	s := t.shard(p)
	s.mu.Lock()
	defer s.mu.Unlock()
	p, e := s.entry(p)
	if e.newest != nil {
		if ok := usable(e.newest); ok || !overtake {
			return e.newest, ok
		}
	}
	st := &stat{tick: t.ticks.Add(1), began: time.Now(), done: make(chan struct{})}
	e.newest = st
	e.running++
	t.cfg.Go(func(ctx context.Context) {
		defer close(st.done)
		st.file, st.age, st.err = way(ctx)
		if st.err == nil && st.age > 0 {
			age := st.age + time.Since(st.began)
			st.outdated = t.doubts.quietFor(st.file.URI, age) < age
		}
		if s.settle(p, e, st) {
			t.cfg.Learned(p, st.file)
		}
	})
	return st, true
}

// entry finds or makes p's entry, and returns a copy of p that is safe to keep.
func (s *shard) entry(p lake.Path) (lake.Path, *entry) {
	p = lake.Path(strings.Clone(string(p)))
	if e := s.paths[p]; e != nil {
		return p, e
	}
	// Map order is random enough: losing an answer costs one stat.
	for victim, e := range s.paths {
		if len(s.paths) < pathsPerShard {
			break
		}
		if e.running == 0 {
			delete(s.paths, victim)
		}
	}
	e := &entry{}
	s.paths[p] = e
	return p, e
}

// settle records the end of a stat, and reports whether it brought news of the file.
func (s *shard) settle(p lake.Path, e *entry, st *stat) (news bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.running--; e.newest == st {
		e.newest = nil
	}
	if st.tick > e.settled && !st.outdated {
		switch gone := errors.Is(st.err, lake.ErrNotFound); {
		case st.err == nil:
			e.answer = &answer{file: st.file, checked: st.began.Add(-st.age)}
			e.answer.undoubted.Store(st.tick)
			e.settled, news = st.tick, true
		case gone || errors.Is(st.err, lake.ErrDenied):
			e.answer, e.settled, news = nil, st.tick, gone
		}
	}
	if e.answer == nil && e.running == 0 {
		delete(s.paths, p)
	}
	return news
}

// Recall notes a version known from before a restart, unless there is an answer already. It serves
// callers that name it, and is never taken as current.
func (t *Table) Recall(file *File) {
	s := t.shard(file.Path)
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, e := s.entry(file.Path); e.answer == nil && e.running == 0 {
		e.answer = &answer{file: file}
	}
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

// Doubt stops the table trusting any stat begun so far of uri, or of anything under it.
func (t *Table) Doubt(uri string) { t.doubts.add(uri, &t.ticks) }
