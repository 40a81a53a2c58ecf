package versions

import (
	"context"
	"errors"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/await"
	"github.com/lakecache/lakecache/node/internal/traffic"
)

// queuePatience is how old a running stat must be before a question that can't share it starts another.
// Until then it waits, so as to share the next one with others.
const queuePatience = 50 * time.Millisecond

// A Find finds the version of one path, as checked less than maxAge ago. It also says how long before the
// call that was, which is 0 if it asked the origin. It runs in the background, and its context ends once
// it has returned or no one is waiting for it.
type Find = func(ctx context.Context, maxAge time.Duration) (*File, time.Duration, error)

// A Way is one means of finding a version.
type Way struct {
	Find Find
	// Fetches says that it waits for bytes that aren't cached, for which a stale answer is no help.
	Fetches bool
}

// ErrNoWay is how a way says that the next should be tried.
var ErrNoWay = errors.New("no answer this way")

// A Question asks for the version of a path.
type Question struct {
	Path lake.Path
	URI  string
	Need
	Watcher lake.Watcher
	// Pace is that of the origin's stats. It is needed if the answer may be stale.
	Pace *traffic.Pace
	// Ways are tried in turn, if there is no stat to share, until one gives an answer that is recent
	// enough. The last must ask the origin.
	Ways []Way
}

type stat struct {
	Mark
	era     uint64
	fetches bool // as its way does
	shard   *shard
	entry   *entry

	waiters int // guarded by the shard's lock
	cancel  context.CancelFunc

	done chan struct{} // closed once the rest is set
	file *File
	err  error
	// age is how long before the stat began another node checked the file, and outdated whether this
	// node knows better.
	age      time.Duration
	outdated bool
}

// Check returns a version that was checked after this call began, or within the time that the question
// and the file's terms allow. If the origin fails or hangs, and both allow that, it returns a stale one.
func (t *Table) Check(ctx context.Context, q *Question) (*File, error) {
	arrived := t.Now()
	maxAge := min(q.Within, t.LimitOn(q.URI, arrived.at))
	if a := t.known(q.Path, q.Era); a != nil {
		if file := t.Serve(q.Path, arrived.at, &q.Need); file != nil {
			return file, nil
		}
		if a.outgrown(&q.Need) {
			maxAge = 0
		}
	}
	usable := func(st *stat) bool {
		return st.tick > arrived.tick || time.Since(st.at) < maxAge && !t.DoubtedSince(q.URI, st.Mark)
	}
	for try := 0; ; try++ {
		way, allowance := q.Ways[min(try, len(q.Ways)-1)], t.Allowance(q.URI, maxAge)
		st, ok := t.join(q.Path, q.Era, usable, false, way, allowance)
		if !ok {
			if err := await.Within(ctx, st.done, q.Watcher, queuePatience-st.Age()); err != nil {
				return nil, err
			}
			st, _ = t.join(q.Path, q.Era, usable, true, way, allowance)
		}
		switch stale, err := t.await(ctx, q, st, way); {
		case errors.Is(err, ErrNoWay):
		case isRefusal(err) && st.tick < arrived.tick: // which holds for no time at all, so only a later stat will do
			maxAge, try = 0, try-1
		case stale != nil || err != nil:
			return stale, err
		case st.age == 0 || !st.outdated && st.age < min(maxAge, st.file.For(&q.Need).MaxAge):
			if a := t.answer(q.Path); a != nil && q.End > max(a.file.Info.Length, a.overshoot.Load()) && !guessed(q.End) {
				a.overshoot.Store(q.End)
			}
			return st.file, nil
		}
	}
}

// await waits for a stat that the caller has joined, and leaves it. It returns neither a stale file
// nor an error if the stat has found a version.
func (t *Table) await(ctx context.Context, q *Question, st *stat, way Way) (stale *File, err error) {
	fetches := way.Fetches && st.fetches // which may be another question's
	if a := t.answer(q.Path); a != nil && a.file.StaleFor > 0 && !fetches {
		patience := a.patience(q.Pace) - time.Since(st.at)
		for ; await.Within(ctx, st.done, q.Watcher, patience) == nil && !await.Closed(st.done); patience = fallbackPause {
			if a = t.fallback(q); a != nil {
				q.Pace.Failed()
				t.linger(st, LingerFor, func() {})
				return a.goStale(), nil
			}
		}
	}
	defer st.leave()
	if err := await.Done(ctx, st.done, q.Watcher); err != nil {
		return nil, err
	}
	if errors.Is(st.err, lake.ErrOrigin) && !fetches {
		if a := t.fallback(q); a != nil {
			return a.goStale(), nil
		}
	}
	return nil, st.err
}

// linger leaves a stat once it has ended or has run for so long, and then calls after.
func (t *Table) linger(st *stat, limit time.Duration, after func()) {
	t.cfg.Go(func(ctx context.Context) {
		_ = await.Within(ctx, st.done, nil, limit-time.Since(st.at)) // it fails only as the node closes
		st.leave()
		after()
	})
}

// join returns a usable stat of p, which the caller must leave, and starts one if none is running. If
// an unusable one is running, it returns that and false, unless told to overtake it.
func (t *Table) join(p lake.Path, era uint64, usable func(*stat) bool, overtake bool, way Way, maxAge time.Duration) (*stat, bool) {
	s := t.shard(p)
	s.mu.Lock()
	defer s.mu.Unlock()
	p, e := t.entry(s, p)
	if st := e.newest; st != nil && st.era == era && usable(st) {
		st.waiters++
		return st, true
	} else if st != nil && st.era == era && !overtake {
		return st, false
	}
	wanted, cancel := context.WithCancel(context.Background())
	st := &stat{Mark: t.Now(), era: era, fetches: way.Fetches, shard: s, entry: e, waiters: 1, cancel: cancel, done: make(chan struct{})}
	e.newest = st
	e.running++
	t.cfg.Go(func(ctx context.Context) {
		defer close(st.done)
		defer context.AfterFunc(ctx, cancel)()
		st.file, st.age, st.err = way.Find(wanted, maxAge)
		news, refused := t.settle(p, st)
		if refused != nil {
			t.cfg.Refused(refused)
		}
		if news {
			t.cfg.Learned(p, st.file)
		}
	})
	return st, true
}

// leave cancels the stat if no one else is waiting for it.
func (st *stat) leave() {
	st.shard.mu.Lock()
	defer st.shard.mu.Unlock()
	if st.waiters--; st.waiters == 0 {
		st.cancel()
		if st.entry.newest == st {
			st.entry.newest = nil
		}
	}
}

// isRefusal reports whether err is the origin's word that it won't give a file.
func isRefusal(err error) bool {
	return errors.Is(err, lake.ErrNotFound) || errors.Is(err, lake.ErrDenied)
}

// settle records the end of a stat, and reports whether it brought news of the file. If it was a refusal, it
// also returns the version that was known until then.
func (t *Table) settle(p lake.Path, st *stat) (news bool, refused *File) {
	s, e := st.shard, st.entry
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.running--; e.newest == st {
		e.newest = nil
	}
	old, checked := e.answer, st.at.Add(-st.age)
	if st.err == nil && st.age > 0 {
		st.outdated = st.age == lake.Never || !checked.After(t.doubts.newest(st.file.URI).at) || t.listed.differ(t.seed, p, st.file.Info.Version) ||
			old != nil && old.checked.After(checked) && old.file.Info != st.file.Info
	}
	if st.tick > e.settled && !st.outdated && (old == nil || old.file.Era <= st.era) {
		switch {
		case st.err == nil:
			e.answer = &answer{file: st.file, checked: checked, described: checked}
			e.answer.undoubted.Store(st.tick)
			if old != nil && old.file.Object == st.file.Object {
				e.answer.overshoot.Store(old.overshoot.Load())
			}
			e.settled, news = st.tick, true
		case isRefusal(st.err):
			if old != nil { // so that neither a saved check nor another node's brings it back
				t.Doubt(old.file.URI)
				refused = old.file
			}
			e.answer, e.settled, news = nil, st.tick, errors.Is(st.err, lake.ErrNotFound)
		}
	}
	if e.answer == nil && e.running == 0 {
		t.remove(s, p)
	}
	return news, refused
}
