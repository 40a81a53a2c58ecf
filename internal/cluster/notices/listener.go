package notices

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/protobuf/proto"

	"github.com/lakecache/lakecache/api"
)

const (
	writerNotes = "writer "
	// maxEnded bounds the writers that are remembered though they write no more.
	maxEnded = 1024

	open      = api.WriterState_WRITER_STATE_OPEN
	closed    = api.WriterState_WRITER_STATE_CLOSED
	abandoned = api.WriterState_WRITER_STATE_ABANDONED
)

// A Listener hears of the writes through other nodes, and limits its node's trust while it may be missing
// some. It is safe for concurrent use.
type Listener struct {
	cfg     Config
	run     uint64 // tells this run's moments from another's
	began   time.Time
	started chan struct{}
	behind  prometheus.Gauge

	mu struct {
		sync.Mutex
		writers  map[string]*writer // by node ID
		expected []string           // the roots of this node's own writable mounts
		caughtUp bool               // with every writer that grants leases
		unsaid   unsaidWriters
	}
}

// A writer is what a listener knows of one.
type writer struct {
	// mark has the number that this node has reached, and no roots until the writer itself has called.
	mark      *api.WriterMark
	leaseEnds time.Time
	heardOf   time.Time // when it last had a lease, or was learned of
	closedAt  time.Time // when it was last known to stop, in this run
	hasLost   []string  // the writers that it has lost, by the notice that gave the lease

	lost        bool      // silent for a while, and gone from the gossip
	fencedUntil time.Time // the end of the leases with which others were told that
}

func (w *writer) roots() []string {
	if roots := w.mark.GetRoots(); len(roots) > 0 {
		return roots
	}
	return []string{everything}
}

// NewListener reads what the node's last run kept. The node trusts no version until [Listener.Run] has
// found it caught up.
func NewListener(cfg Config) *Listener {
	l := &Listener{cfg: cfg, run: rand.Uint64(), began: time.Now(), started: make(chan struct{})}
	l.behind = promauto.With(cfg.Metrics).NewGauge(prometheus.GaugeOpts{
		Name: "lakecache_silent_writers", Help: "Nodes whose writes this one may be missing. It checks versions more often meanwhile.",
	})
	l.mu.writers, l.mu.unsaid = map[string]*writer{}, recallUnsaid(cfg.Cache, l.began)
	notes := cfg.Cache.TakeNotes(writerNotes)
	for id, note := range notes {
		if mark := new(api.WriterMark); proto.Unmarshal(note, mark) == nil {
			l.mu.writers[id] = &writer{mark: mark, heardOf: l.began}
			// The last run's leases may have said anything.
			l.mu.writers[id].fencedUntil = l.began.Add(leaseAmong(len(notes) + 1))
		}
	}
	cfg.Cache.LimitTrust([]string{everything}, 0, l.began)
	return l
}

// Hear applies a writer's notice of some origin URIs, and answers it.
func (l *Listener) Hear(notice *api.Notice, uris []string) *api.Receipt {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, theirs := time.Now(), notice.GetWriter()
	w := l.writer(theirs.GetNode())
	if w.mark.GetLog() != theirs.GetLog() || !outdated(theirs, w.mark) {
		l.catchUp(w, notice, uris)
		l.renew(w, notice, now)
		l.review(now)
	}
	return &api.Receipt{
		Number: w.mark.GetNumber(), Leased: now.Before(w.leaseEnds), Fenced: now.Before(w.fencedUntil),
		Moment: &api.Moment{Run: l.run, Nanos: int64(now.Sub(l.began))},
	}
}

// outdated reports whether news of a writer is older than what is known.
func outdated(news, known *api.WriterMark) bool {
	return news.GetRun() < known.GetRun() || news.GetRun() == known.GetRun() && known.GetState() == closed
}

// writer finds or makes the record of a node. It needs mu.
func (l *Listener) writer(id string) *writer {
	if l.mu.writers[id] == nil {
		l.mu.writers[id] = &writer{mark: &api.WriterMark{Node: id}, heardOf: time.Now()}
	}
	return l.mu.writers[id]
}

// catchUp needs mu.
func (l *Listener) catchUp(w *writer, notice *api.Notice, uris []string) {
	theirs, has := notice.GetWriter(), w.mark.GetNumber()
	next := proto.CloneOf(theirs)
	switch first := len(w.mark.GetRoots()) == 0 && w.mark.GetState() == open; {
	case first && notice.GetAfter() > 0:
		l.cfg.forget(theirs.GetRoots()) // which is quicker than its whole log
	case w.mark.GetLog() != theirs.GetLog() && w.mark.GetLog() != 0:
		l.cfg.Log.Info("a node can't say what was written through it, so versions are checked again", "node", theirs.GetNode())
		l.cfg.forget(union(w.roots(), theirs.GetRoots()))
	case notice.GetAfter() > has: // the receipt asks for the rest
		next.Number, next.State = has, open
	case theirs.GetNumber() > has:
		l.cfg.forget(uris)
	default:
		next.Number = has
	}
	l.keep(w, next)
}

// renew takes a lease. One that has lapsed begins again only with word of the other writers, since some may
// have come and gone meanwhile. It needs mu.
func (l *Listener) renew(w *writer, notice *api.Notice, now time.Time) {
	if w.mark.GetState() != open {
		w.leaseEnds = time.Time{}
		return
	}
	for _, other := range notice.GetOthers().GetMarks() {
		if id := other.GetNode(); id != l.cfg.Cache.ID() && id != w.mark.GetNode() {
			l.hearOf(l.writer(id), other, now)
		}
	}
	informed := now.Before(w.leaseEnds) || notice.GetOthers() != nil
	if moment := notice.GetMoment(); informed && moment.GetRun() == l.run && w.mark.GetNumber() == notice.GetWriter().GetNumber() {
		w.leaseEnds, w.heardOf = l.began.Add(time.Duration(moment.GetNanos())+notice.GetLease().AsDuration()), now
		w.hasLost = notice.GetLost()
	}
}

// hearOf takes in what another node knows of a writer. It needs mu.
func (l *Listener) hearOf(w *writer, news *api.WriterMark, now time.Time) {
	if now.Before(w.leaseEnds) || outdated(news, w.mark) {
		return
	}
	next := proto.CloneOf(w.mark)
	next.Run, next.State = news.GetRun(), news.GetState()
	if news.GetState() == open {
		if news.GetRun() > w.mark.GetRun() { // it will call, or be given up
			w.heardOf, next.Log = now, cmp.Or(next.GetLog(), news.GetLog())
			l.keep(w, next)
		}
		return
	}
	sameLog := w.mark.GetLog() == news.GetLog() || w.mark.GetLog() == 0
	accounted := news.GetState() == closed || w.mark.GetState() == abandoned && w.mark.GetRun() == news.GetRun()
	if !sameLog || !accounted || w.mark.GetNumber() < news.GetNumber() {
		l.cfg.forget(w.roots())
		next.Number = news.GetNumber()
	}
	next.Log = news.GetLog()
	l.keep(w, next)
}

// keep replaces a writer's mark. Call it after forgetting what the mark covers, so that the disk never
// has the mark alone. It needs mu.
func (l *Listener) keep(w *writer, mark *api.WriterMark) {
	if proto.Equal(w.mark, mark) {
		return
	}
	if w.mark.GetState() == open && mark.GetState() == closed && len(w.mark.GetRoots()) > 0 {
		w.closedAt = time.Now()
	}
	w.mark = mark
	note, _ := proto.Marshal(mark) // it came in a message
	l.cfg.Cache.SetNote(writerNotes+mark.GetNode(), note)
}

// dropOldest keeps the ended writers within their bound. It needs mu.
func (l *Listener) dropOldest() {
	if len(l.mu.writers) <= maxEnded {
		return
	}
	ended := slices.DeleteFunc(slices.Collect(maps.Values(l.mu.writers)), func(w *writer) bool { return w.mark.GetState() == open })
	slices.SortFunc(ended, func(a, b *writer) int { return cmp.Compare(b.mark.GetRun(), a.mark.GetRun()) })
	for _, w := range ended[min(len(ended), maxEnded):] {
		delete(l.mu.writers, w.mark.GetNode())
		l.cfg.Cache.SetNote(writerNotes+w.mark.GetNode(), nil)
	}
}

// marks returns what this node knows of the writers, without their roots.
func (l *Listener) marks() (marks []*api.WriterMark) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range l.mu.writers {
		m := w.mark
		marks = append(marks, &api.WriterMark{Node: m.GetNode(), Log: m.GetLog(), Run: m.GetRun(), Number: m.GetNumber(), State: m.GetState()})
	}
	return marks
}

// fenceLost returns the writers that this node has lost, for a lease that ends by the given time.
func (l *Listener) fenceLost(until time.Time) (ids []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, w := range l.mu.writers {
		if w.lost {
			if ids = append(ids, id); until.After(w.fencedUntil) {
				w.fencedUntil = until
			}
		}
	}
	return ids
}

// openWriters counts the other nodes that may be writing.
func (l *Listener) openWriters() (n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range l.mu.writers {
		if w.mark.GetState() == open {
			n++
		}
	}
	return n
}

// expect takes roots that this node may write within as ones that the others may too: they get the same
// mounts, perhaps while they can't say so.
func (l *Listener) expect(roots []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mu.expected = union(l.mu.expected, roots)
}
