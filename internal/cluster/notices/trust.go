package notices

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/membership"
)

const (
	// startPatience is how long readiness waits for the node to catch up, and the first writes for the
	// other nodes to be found. Members look for a missing seed at least every three seconds.
	startPatience = 4 * time.Second
	// lostAfter is how long a writer must be silent for the gossip's word on it to count. Until then the
	// gossip may be the one that is behind.
	lostAfter = 5 * time.Second
)

// Started is closed once the node has joined and caught up, or has tried for a few seconds.
func (l *Listener) Started() <-chan struct{} { return l.started }

// Run keeps the node's trust in step with its leases and the gossip until ctx ends.
func (l *Listener) Run(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-l.cfg.Joined:
	}
	markStarted := sync.OnceFunc(func() { close(l.started) })
	for joined := time.Now(); ; {
		changed, pause := l.cfg.Snapshot().Changed, tick
		l.mu.Lock()
		l.dropOldest()
		l.review(time.Now())
		caughtUp := l.mu.caughtUp
		l.mu.Unlock()
		if caughtUp || time.Since(joined) >= startPatience {
			markStarted()
		} else {
			pause /= 10
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case <-time.After(pause):
		}
	}
}

// A trust is how far the node may trust its versions, as [Cache.LimitTrust] takes it.
type trust struct {
	roots []string
	limit time.Duration
	until time.Time
}

func (t *trust) lower(roots []string, limit time.Duration, until time.Time) {
	t.roots, t.limit = union(t.roots, roots), min(t.limit, limit)
	if !until.IsZero() && until.Before(t.until) {
		t.until = until
	}
}

// review sets the node's trust by what is known now. It needs mu.
func (l *Listener) review(now time.Time) {
	if !isClosed(l.cfg.Joined) {
		return
	}
	snapshot := l.cfg.Snapshot()
	others := slices.DeleteFunc(slices.Concat(snapshot.Nodes, snapshot.Draining), func(m membership.Member) bool { return m.ID == l.cfg.Cache.ID() })
	t := trust{limit: lake.Never, until: now.Add(abandonAfter)}
	var silent []*writer
	hasLost := map[string]int{} // how many other nodes have lost each writer
	for _, w := range l.mu.writers {
		member, live := snapshot.Node(w.mark.GetNode())
		switch quiet := now.Sub(w.heardOf); {
		case w.mark.GetState() != open:
			w.lost = false
		case now.Before(w.leaseEnds):
			w.lost = false
			t.lower(w.roots(), lake.Never, w.leaseEnds)
			for _, id := range w.hasLost {
				hasLost[id]++
			}
		case !live && quiet >= abandonAfter, live && member.Writes != membership.WritesNumbered && quiet >= lostAfter:
			l.abandon(w)
		default:
			w.lost, silent = !live && quiet >= lostAfter, append(silent, w)
		}
	}
	nodes := 1 + len(others) + max(len(silent), len(snapshot.Lost))
	for _, w := range silent {
		limit := time.Duration(0)
		if w.lost && 2*(1+hasLost[w.mark.GetNode()]) > nodes {
			limit = lostTrust
		}
		t.lower(w.roots(), limit, time.Time{})
	}
	missing := len(silent)
	for _, m := range others {
		if w := l.mu.writers[m.ID]; m.Writes == membership.WritesNumbered && (w == nil || w.mark.GetState() != open) {
			missing++ // it has started, and has yet to call
			t.lower([]string{everything}, 0, time.Time{})
		}
	}
	if len(t.roots) > 0 {
		t.roots = union(t.roots, l.mu.expected)
	}
	l.mu.caughtUp = t.limit == lake.Never
	if l.adrift(now) && len(l.mu.expected) > 0 {
		missing = max(missing, 1)
		t.lower(l.mu.expected, 0, time.Time{})
	}
	for _, w := range l.outnumbering(now) {
		missing++
		t.lower(union(w.roots(), l.mu.expected), 0, time.Time{})
	}
	switch found := l.mu.unsaid.review(l.cfg.Cache, others, snapshot.Lost, now); {
	case found && len(l.mu.expected) > 0: // their mounts are likely to be writable too
		t.lower(l.mu.expected, 0, time.Time{})
	case found:
		t.lower([]string{everything}, lake.Never, l.mu.unsaid.until)
	}
	if snapshot.Ignored { // the writers tell its twin instead
		t.lower([]string{everything}, 0, time.Time{})
	}
	l.behind.Set(float64(missing))
	l.cfg.Cache.LimitTrust(t.roots, t.limit, t.until)
}

// adrift reports whether there may be a cluster, with writers, that this node has yet to find.
func (l *Listener) adrift(now time.Time) bool {
	return !l.cfg.Seeded() && now.Sub(l.began) < abandonAfter
}

// outnumbering returns the writers that have lately stopped, if they and the silent ones are a majority. They
// could start again out of this node's reach, and would not wait for it. It needs mu.
func (l *Listener) outnumbering(now time.Time) (stopped []*writer) {
	lead := 1 // of this node's side
	for _, w := range l.mu.writers {
		switch {
		case now.Before(w.leaseEnds):
			lead++
		case w.mark.GetState() == open:
			lead--
		case w.mark.GetState() == closed && now.Sub(w.closedAt) < abandonAfter:
			lead--
			stopped = append(stopped, w)
		}
	}
	if lead >= 0 {
		return nil
	}
	return stopped
}

// abandon stops waiting for a writer that went without saying what it last wrote. It needs mu.
func (l *Listener) abandon(w *writer) {
	l.cfg.Log.Info("giving up on the last writes through a node, so versions are checked again", "node", w.mark.GetNode())
	l.cfg.forget(w.roots())
	next := proto.CloneOf(w.mark)
	next.State = abandoned
	l.keep(w, next)
}
