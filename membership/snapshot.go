package membership

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lakecache/lakecache/ring"
)

// A Snapshot is the cluster as one member saw it at one time. Nothing in it may be changed. Its
// lists are in order of ID, and include this member.
type Snapshot struct {
	Self Member
	// Nodes are the live cache nodes on Ring. One that has just joined appears once its ring is built.
	Nodes []Member
	// Draining are the cache nodes that are off the ring but still answer.
	Draining []Member
	Routers  []Member
	// Lost are the cache nodes that stopped answering in the last ten minutes, without leaving, and
	// are not back.
	Lost []Member
	// Absent are the cache nodes that crashed or left, at any time and in any member's sight.
	Absent []Absence
	// Ignored says that a process which started later has this one's ID, and takes its place in the lists.
	Ignored bool
	// Since is when this member came by this view.
	Since time.Time

	// Ring is never nil, but it is empty if no node is live or all are draining.
	Ring *ring.Ring
	// Changed is closed when there is a newer snapshot.
	Changed <-chan struct{}
}

// Node returns the cache node with that ID, if it is on the ring or draining.
func (s *Snapshot) Node(id string) (Member, bool) {
	if m, ok := find(s.Nodes, id); ok {
		return m, true
	}
	return find(s.Draining, id)
}

func find(sorted []Member, id string) (Member, bool) {
	i, ok := slices.BinarySearchFunc(sorted, id, func(m Member, id string) int { return strings.Compare(m.ID, id) })
	if !ok {
		return Member{}, false
	}
	return sorted[i], true
}

func (s *Snapshot) sameMembers(other *Snapshot) bool {
	return s.Self == other.Self && slices.Equal(s.Nodes, other.Nodes) && slices.Equal(s.Draining, other.Draining) &&
		slices.Equal(s.Routers, other.Routers) && slices.Equal(s.Lost, other.Lost) &&
		slices.Equal(s.Absent, other.Absent) && s.Ignored == other.Ignored
}

// reviewEvery is how often the roster is looked at for what only time changes.
const reviewEvery = 10 * time.Second

// follow turns changes of the roster into snapshots until ctx ends. It builds one ring at a time, to
// one side, so a node that goes is off the ring at once even during a build.
func (g *Gossip) follow(ctx context.Context, attempted <-chan struct{}) {
	var builder sync.WaitGroup
	defer builder.Wait()
	review := time.NewTicker(reviewEvery)
	defer review.Stop()

	var building chan *ring.Ring // nil between builds
	var buildFollowsJoin bool
	for {
		var ready bool
		select {
		case <-ctx.Done():
			return
		case <-g.roster.changed:
		case <-review.C:
		case <-attempted:
			attempted = nil
		case built := <-building:
			if building = nil; built == nil {
				continue // to try again at the next change or review
			}
			g.base, ready = built, buildFollowsJoin
		}

		g.roster.reportDuplicates()
		wanted, complete := g.publish()
		if ready || complete && attempted == nil {
			g.markJoined()
		}
		if !complete && building == nil {
			result := make(chan *ring.Ring, 1)
			building, buildFollowsJoin = result, attempted == nil
			builder.Go(func() { result <- g.build(wanted) })
		}
	}
}

func (g *Gossip) build(members []ring.Member) *ring.Ring {
	built, err := g.config.NewRing(members)
	if err != nil {
		g.log.Error("keeping the previous ring", "error", err)
	}
	return built
}

// publish makes a snapshot of the roster, if it differs from the last. Its ring comes from g.base,
// which is complete unless a node has joined or changed its weight since that was built.
func (g *Gossip) publish() (wanted []ring.Member, complete bool) {
	live, lost := g.roster.members()
	next := &Snapshot{
		Self: g.process().Member,
		Lost: slices.DeleteFunc(lost, func(m Member) bool { return m.Role != Node }),
		// One that is among the live ones has gone only since they were listed.
		Absent:  slices.DeleteFunc(g.roster.absences(), func(a Absence) bool { return slices.Contains(live, a.Member) }),
		Ignored: g.roster.outranked()[g.roster.self] != nil,
		Since:   time.Now(),
	}
	var nodes []Member
	for _, m := range live {
		switch {
		case m.Role == Router:
			next.Routers = append(next.Routers, m)
		case m.Draining:
			next.Draining = append(next.Draining, m)
		default:
			nodes = append(nodes, m)
			wanted = append(wanted, ring.Member{ID: m.ID, Weight: m.Weight})
		}
	}

	var absent []string
	for _, built := range g.base.Members() {
		if m, ok := find(nodes, built.ID); ok {
			m.Weight = built.Weight // so that Nodes always describes Ring
			next.Nodes = append(next.Nodes, m)
		} else {
			absent = append(absent, built.ID)
		}
	}
	next.Ring = g.base.Without(absent...)

	if last := g.snapshot.Load(); !last.sameMembers(next) {
		superseded := g.changed
		g.changed = make(chan struct{})
		next.Changed = g.changed
		g.snapshot.Store(next)
		close(superseded)
	}
	return wanted, slices.Equal(next.Nodes, nodes)
}
