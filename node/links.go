package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/await"
	"github.com/lakecache/lakecache/node/internal/versions"
)

const (
	// linkPatience is how long another node may wait for the origin before its link is put to the test.
	linkPatience = 1500 * time.Millisecond
	// linkGrace is how much longer than this node the other may take in that test, at least.
	linkGrace = time.Second
	// verdictLasts is how long the result stands.
	verdictLasts = 10 * time.Second
)

var errSickLink = errors.New("its link to the origin hangs")

// links holds verdicts on other nodes' links to a mount's origin. A node that waits long for the origin
// may be busy, or the origin slow for everyone, and then going round it would only fetch the bytes twice.
// So both nodes stat the same file, and the other is sick if only this one gets an answer.
type links struct {
	mu       sync.Mutex // leaf lock
	verdicts map[string]verdict
}

type verdict struct {
	sick    bool
	testing bool
	at      time.Time
}

// judge reports whether a node's link is sick, and whether the caller should now test it.
func (l *links) judge(id string, waited time.Duration) (sick, test bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	v := l.verdicts[id]
	age := time.Since(v.at)
	sick = v.sick && age < verdictLasts
	// A sick link is tested again before its verdict lapses.
	if test = !v.testing && age >= verdictLasts/2 && (sick || waited >= linkPatience); test {
		if l.verdicts == nil {
			l.verdicts = map[string]verdict{}
		}
		maps.DeleteFunc(l.verdicts, func(_ string, old verdict) bool { return !old.testing && time.Since(old.at) >= verdictLasts })
		v.testing = true
		l.verdicts[id] = v
	}
	return sick, test
}

func (l *links) record(id string, sick bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.verdicts[id] = verdict{sick: sick, at: time.Now()}
}

// A linkWatch ends a call to another node that is waiting on a sick link. It is a [lake.Watcher].
type linkWatch struct {
	node   *Node
	mount  *mount
	path   lake.Path
	id     string
	heard  time.Time // when the call began, or last brought bytes
	cancel context.CancelCauseFunc
}

func (w *linkWatch) Serving(lake.Source) { w.heard = time.Now() }

func (w *linkWatch) Waiting() {
	n, m, p, id := w.node, w.mount, w.path, w.id
	if n.cfg.Check == nil {
		return
	}
	sick, test := m.traffic.links.judge(id, time.Since(w.heard))
	if test {
		n.background(func(ctx context.Context) { m.traffic.links.record(id, n.isLinkSick(ctx, m, p, id)) })
	}
	if sick {
		w.cancel(fmt.Errorf("%s: %w", id, errSickLink))
	}
}

func (n *Node) isLinkSick(ctx context.Context, m *mount, p lake.Path, id string) bool {
	ctx, cancel := context.WithTimeout(ctx, versions.LingerFor)
	defer cancel()
	answered := make(chan struct{})
	n.background(func(context.Context) {
		// A stale answer shows no more than a failure does.
		theirs, err := n.cfg.Check(ctx, id, m.uri(p), lake.Check{Request: lake.Request{FilesOnly: true}, Trial: true})
		if !theirs.Stale && !errors.Is(err, lake.ErrOrigin) && !errors.Is(err, lake.ErrChanged) {
			close(answered)
		}
	})
	began := time.Now()
	if _, err := m.gate.Stat(n.billed(ctx, n.scopeOf(m, p, "")), p.Key(), true); err != nil && !errors.Is(err, lake.ErrNotFound) {
		return false
	}
	sick := await.Within(ctx, answered, nil, max(linkGrace, time.Since(began))) == nil && !await.Closed(answered)
	if sick {
		n.log.Warn("going round a node that gets no answer from the origin", "peer", id, "mount", m.Name)
	}
	return sick
}
