package notices

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/membership"
)

// maxHurried bounds the calls that follow each other with no pause. A node needs three to catch up.
const maxHurried = 5

// A link is a writer's calls to one node, one at a time, so that writes which come together share one.
// The writer's lock guards it.
type link struct {
	id   string
	wake chan struct{}

	has     uint64       // the number that the node has reached, or until it answers, is taken to have
	receipt *api.Receipt // its latest
	heardAt time.Time    // when that came, which is after the moment in it
	// leaseEnds is a time by which every lease that the node has been sent has ended.
	leaseEnds time.Time
	// confirmed is closed once the node has all that was in the log when it was made. Nil if nobody waits.
	confirmed chan struct{}
	failing   bool
}

// newLink counts a lease as given: the node has that long to learn of this writer from the gossip.
func newLink(id string, has uint64, lease time.Duration) *link {
	return &link{id: id, wake: make(chan struct{}, 1), has: has, leaseEnds: time.Now().Add(lease)}
}

// A wait ends when a node has confirmed a write, or can no longer be trusting a version from before it.
type wait struct {
	link      *link
	confirmed <-chan struct{}
	leaseEnds time.Time
}

// tell has every link send what is in the log now. It needs mu.
func (w *Writer) tell() []wait {
	waits := make([]wait, 0, len(w.mu.links))
	for _, l := range w.mu.links {
		if l.confirmed == nil {
			l.confirmed = make(chan struct{})
		}
		// Later leases come with this write, so they don't matter.
		waits = append(waits, wait{l, l.confirmed, l.leaseEnds})
		select {
		case l.wake <- struct{}{}:
		default:
		}
	}
	return waits
}

// await returns how many of the nodes have confirmed and are not fenced, once every wait has ended.
func (w *Writer) await(waits []wait) (confirmed int) {
	for _, each := range waits {
		select {
		case <-each.confirmed:
		case <-time.After(time.Until(each.leaseEnds)):
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, each := range waits {
		if isClosed(each.confirmed) && !each.link.receipt.GetFenced() {
			confirmed++
		}
	}
	return confirmed
}

// keepCalling runs a link until the writer stops, or the node is gone and so is its lease.
func (w *Writer) keepCalling(l *link) {
	var owed []chan struct{} // what the next call that is confirmed closes
	for hurried := 0; ; {
		snapshot := w.cfg.Snapshot()
		lease := leaseAmong(len(snapshot.Nodes))
		w.mu.Lock()
		if !knows(snapshot, l.id) && time.Now().After(l.leaseEnds) {
			delete(w.mu.links, l.id)
			w.mu.followed = nil // the node may be back in a newer snapshot
			w.mu.Unlock()
			return
		}
		request := w.nextRequest(l, lease)
		if l.confirmed != nil {
			owed, l.confirmed = append(owed, l.confirmed), nil
		}
		w.mu.Unlock()

		answer, err := w.call(l.id, request, lease)
		confirmed, again := w.hear(l, request, answer, err)
		if confirmed {
			for _, c := range owed {
				close(c)
			}
		}
		if confirmed || err != nil && time.Now().After(l.leaseEnds) { // then nobody waits any more
			owed = nil
		}
		if hurried++; again && hurried <= maxHurried {
			continue
		}
		hurried = 0
		select {
		case <-w.calling.Done():
			return
		case <-l.wake:
		case <-time.After((lease - leaseSlack) / 2):
		}
	}
}

// knows reports whether a node is live or lately lost.
func knows(s *membership.Snapshot, id string) bool {
	_, live := s.Node(id)
	return live || slices.ContainsFunc(s.Lost, func(m membership.Member) bool { return m.ID == id })
}

// nextRequest needs mu.
func (w *Writer) nextRequest(l *link, lease time.Duration) *api.ForgetRequest {
	notice := &api.Notice{Writer: proto.CloneOf(w.mu.mark), After: l.has, Moment: l.receipt.GetMoment(), Lease: durationpb.New(lease)}
	if l.receipt != nil && !l.receipt.GetLeased() {
		notice.Others = &api.WriterMarks{Marks: w.listener.marks()}
	}
	// A hundredth more allows for clocks that run at different speeds.
	if ends := l.heardAt.Add(lease + lease/100); ends.After(l.leaseEnds) {
		l.leaseEnds = ends
	}
	notice.Lost = w.listener.fenceLost(l.leaseEnds)
	select {
	case <-l.wake: // this request has what that was for
	default:
	}
	return &api.ForgetRequest{Paths: w.mu.after(l.has), Notice: notice}
}

func (w *Writer) call(id string, request *api.ForgetRequest, timeout time.Duration) (*api.ForgetResponse, error) {
	kind := "lease"
	if len(request.GetPaths()) > 0 {
		kind = "write"
	}
	w.calls.WithLabelValues(kind).Inc()
	ctx, cancel := context.WithTimeout(w.calling, timeout)
	defer cancel()
	return w.cfg.Call(ctx, id, request)
}

// hear takes in the end of a call. It reports whether the node now has all that the request told of, and
// whether it needs another call at once.
func (w *Writer) hear(l *link, request *api.ForgetRequest, answer *api.ForgetResponse, err error) (confirmed, again bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		if !l.failing && w.calling.Err() == nil {
			w.cfg.Log.Debug("a node misses notices of writes, and will catch up", "node", l.id, "error", err)
		}
		l.failing = true
		return false, false
	}
	sent := request.GetNotice().GetWriter()
	l.failing, l.receipt, l.heardAt = false, answer.GetReceipt(), time.Now()
	switch {
	case sent.GetLog() != w.mu.mark.GetLog():
		return false, true
	case l.receipt == nil: // from a node that only forgets what it is told
		l.has = sent.GetNumber()
		return true, false
	case l.receipt.GetNumber() > sent.GetNumber():
		w.cfg.Log.Warn("a node knows of writes that this one's cache folder doesn't, so every node checks its versions again", "node", l.id)
		w.cfg.forget(w.mu.mark.GetRoots())
		w.restartLog()
		return false, true
	}
	l.has = l.receipt.GetNumber()
	confirmed = l.has == sent.GetNumber()
	return confirmed, !confirmed || !l.receipt.GetLeased() && sent.GetState() == open
}
