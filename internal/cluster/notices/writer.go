package notices

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lakecache/lakecache/membership"
)

const (
	// settleAfter is the quiet after which the journal's note says that no write is under way. So a run of
	// writes costs one commit, and a crash outside such a run costs no trust.
	settleAfter  = time.Second
	flushTimeout = time.Second
	// secureTimeout is longer, since a disk that is only busy shouldn't fail a write.
	secureTimeout = 10 * time.Second
)

// A Writer tells the other nodes of the writes through this one. It is safe for concurrent use.
type Writer struct {
	cfg      Config
	listener *Listener
	// found is closed once the writer knows the other nodes, or has waited for them long enough.
	found chan struct{}

	calling     context.Context // ends when Run does
	stopCalling context.CancelFunc
	callers     sync.WaitGroup
	calls       *prometheus.CounterVec

	mu struct {
		sync.Mutex // taken before the listener's
		*journal
		active   bool // a mount is or has been writable
		known    bool // the other nodes take this one to be running, and so will miss its leases
		links    map[string]*link
		followed *membership.Snapshot

		underWay  int
		lastEnded time.Time
		// unsettled is closed once the note says that writes may be under way, and nil while it says not.
		unsettled chan struct{}
		// diskFailed says that the disk may still have the note from before that.
		diskFailed bool
	}
}

// NewWriter reads what the node's last run kept. The writer is idle until [Writer.AddRoots] gives it any.
func NewWriter(listener *Listener) *Writer {
	w := &Writer{cfg: listener.cfg, listener: listener, found: make(chan struct{})}
	w.calling, w.stopCalling = context.WithCancel(context.Background())
	w.calls = promauto.With(w.cfg.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "lakecache_notice_calls_total", Help: "Calls to other nodes that told of writes, or only renewed a lease.",
	}, []string{"kind"})
	w.mu.journal, w.mu.links = openJournal(&w.cfg), map[string]*link{}
	return w
}

// AddRoots names origin URIs within which writes may be made from now on. It returns what the node
// must gossip.
func (w *Writer) AddRoots(roots []string) membership.Writes {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(roots) > 0 {
		w.mu.active, w.mu.mark.Roots = true, union(w.mu.mark.GetRoots(), roots)
		w.mu.save(w.cfg.Cache, w.mu.unsettled != nil)
		w.listener.expect(roots)
	}
	if w.mu.active {
		return membership.WritesNumbered
	}
	return membership.WritesNone
}

// Begin is called before a write to origin URIs, and what it returns is called after it, whether or not
// it seemed to work. Once that has returned, no node trusts a version from before the write.
func (w *Writer) Begin(uris []string) (end func()) {
	w.unsettle()
	return func() {
		w.cfg.forget(uris)
		ended := time.Now()
		select {
		case <-w.found:
		case <-w.calling.Done():
		}
		w.mu.Lock()
		w.follow()
		w.mu.add(uris)
		w.mu.underWay, w.mu.lastEnded = w.mu.underWay-1, time.Now()
		waits := w.tell()
		w.mu.Unlock()

		confirmed, nodes := 1+w.await(waits), 1+max(len(waits), w.listener.openWriters())
		if 2*confirmed < nodes {
			time.Sleep(time.Until(ended.Add(lostTrust)))
		}
	}
}

// unsettle counts a write as under way, and waits until a crash can't hide that.
func (w *Writer) unsettle() {
	w.mu.Lock()
	w.mu.underWay++
	if saved := w.mu.unsettled; saved != nil {
		w.mu.Unlock()
		<-saved
		return
	}
	w.mu.unsettled = make(chan struct{})
	defer close(w.mu.unsettled)
	w.mu.save(w.cfg.Cache, true)
	w.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if err := w.cfg.Cache.Flush(ctx); err != nil {
		// The disk may go on saying that the old log is whole, so the others must not be following that one.
		w.cfg.Log.Warn("can't note that writes are under way, so every node checks its versions again", "error", err)
		w.mu.Lock()
		w.mu.diskFailed = true
		w.restartLog()
		waits := w.tell()
		w.mu.Unlock()
		w.await(waits)
	}
}

// Secure may be called after [Writer.Begin]. If it fails, a crash could hide the write from this node's next
// run and from the nodes that are away, so the write must not be made where checks are relied on for long.
func (w *Writer) Secure() error {
	w.mu.Lock()
	failed := w.mu.diskFailed
	if failed {
		w.mu.save(w.cfg.Cache, true)
	}
	w.mu.Unlock()
	if !failed {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), secureTimeout)
	defer cancel()
	if err := w.cfg.Cache.Flush(ctx); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.mu.diskFailed = false
	return nil
}

// AwaitKnown waits a few seconds for the other nodes to know that this one writes. If it reports false, they may
// be trusting their checks with no lease from it, so no write must be made where checks are relied on for long.
func (w *Writer) AwaitKnown() bool {
	for began := time.Now(); ; time.Sleep(tick / 10) {
		w.mu.Lock()
		w.noteKnown()
		known := w.mu.known
		w.mu.Unlock()
		if known || time.Since(began) >= startPatience {
			return known
		}
	}
}

// noteKnown takes most nodes for all: one that hasn't heard of this writer has lost their leases too. It needs mu.
func (w *Writer) noteKnown() {
	if w.mu.known || !w.mu.active || !isClosed(w.found) || w.listener.adrift(time.Now()) {
		return
	}
	w.follow()
	heard := 1
	for _, l := range w.mu.links {
		if !l.heardAt.IsZero() {
			heard++
		}
	}
	w.mu.known = 2*heard > 1+max(len(w.mu.links), w.listener.openWriters())
}

// restartLog makes every node forget all that this one could reach. It needs mu.
func (w *Writer) restartLog() {
	w.mu.restart()
	w.mu.save(w.cfg.Cache, w.mu.unsettled != nil)
	for _, l := range w.mu.links {
		l.has = 0
	}
}

// Run renews the leases until ctx ends, and then tells the nodes that no more writes will come.
func (w *Writer) Run(ctx context.Context) error {
	for joined := w.cfg.Joined; ctx.Err() == nil; {
		w.mu.Lock()
		changed := w.follow()
		w.noteCompany()
		w.noteKnown()
		if w.mu.unsettled != nil && w.mu.underWay == 0 && time.Since(w.mu.lastEnded) >= settleAfter && !w.mu.diskFailed {
			w.mu.unsettled = nil
			w.mu.save(w.cfg.Cache, false)
		}
		w.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-changed:
		case <-joined:
			joined = nil
		case <-time.After(tick):
		}
	}
	w.await(w.closeLog())
	w.mu.Lock()
	w.stopCalling()
	w.mu.Unlock()
	w.callers.Wait()
	return nil
}

// noteCompany lets writes be acknowledged once the nodes are known. One that is the others' seed has to
// wait until they find it. It needs mu.
func (w *Writer) noteCompany() {
	company := len(w.mu.links) > 0
	if !isClosed(w.found) {
		if !isClosed(w.cfg.Joined) || w.mu.hadCompany && !company && time.Since(w.listener.began) < startPatience {
			return
		}
		close(w.found)
		w.mu.hadCompany = false
	}
	if company && !w.mu.hadCompany {
		w.mu.hadCompany = true
		w.mu.save(w.cfg.Cache, w.mu.unsettled != nil)
	}
}

func (w *Writer) closeLog() []wait {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.mu.active {
		return nil
	}
	if w.mu.underWay > 0 { // cut short, and the origin may have them
		w.cfg.forget(w.mu.mark.GetRoots())
		w.mu.add(w.mu.mark.GetRoots())
	}
	w.mu.mark.State = closed
	w.mu.save(w.cfg.Cache, w.mu.underWay > 0)
	return w.tell()
}

// follow starts a link to each node that has none, and returns when to do so again. It needs mu.
func (w *Writer) follow() (changed <-chan struct{}) {
	snapshot := w.cfg.Snapshot()
	if !w.mu.active || snapshot == w.mu.followed || w.calling.Err() != nil {
		return snapshot.Changed
	}
	w.mu.followed = snapshot
	for _, m := range slices.Concat(snapshot.Nodes, snapshot.Draining) {
		if m.ID != w.mu.mark.GetNode() && w.mu.links[m.ID] == nil {
			l := newLink(m.ID, w.mu.mark.GetNumber(), leaseAmong(len(snapshot.Nodes)))
			w.mu.links[m.ID] = l
			w.callers.Go(func() { w.keepCalling(l) })
		}
	}
	return snapshot.Changed
}
