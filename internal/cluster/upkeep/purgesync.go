package upkeep

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/fleet"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/membership"
	"github.com/lakecache/lakecache/node"
)

const (
	// syncEvery is the pause between rounds. A round syncs with a random node, and with up to syncsAtOnce
	// that aren't known to have heard everything.
	syncEvery   = time.Second
	syncsAtOnce = 8

	// startPatience is how long readiness waits for the first sync, and startRetry the pause between tries.
	startPatience = 3 * time.Second
	startRetry    = 50 * time.Millisecond
)

// peerStates is what is known of each other node's log.
type peerStates struct {
	sync.Mutex // leaf lock
	byID       map[string]*peerState
	syncs      sync.WaitGroup
	stopped    bool
}

type peerState struct {
	member     membership.Member
	synced     bool
	generation uint64        // ours, as of which it has heard everything
	bypassing  bool          // as of that sync
	failing    bool          // the last sync failed, or this one is slow
	running    chan struct{} // closed when the sync under way ends; nil if there is none
}

// of needs the lock. A node at a new address may have lost its log, so it starts afresh.
func (s *peerStates) of(m membership.Member) *peerState {
	state := s.byID[m.ID]
	if state == nil || state.member.GRPC != m.GRPC {
		state = &peerState{member: m}
		s.byID[m.ID] = state
	}
	return state
}

// otherNodes returns the nodes to sync with, in random order.
func (p *Purges) otherNodes(s *membership.Snapshot) []membership.Member {
	nodes := slices.DeleteFunc(slices.Concat(s.Nodes, s.Draining), func(m membership.Member) bool { return p.node != nil && m.ID == s.Self.ID })
	rand.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	return nodes
}

// startSync syncs with a node in the background, unless that is under way. It needs the peers' lock.
func (p *Purges) startSync(state *peerState) {
	if state.running != nil || p.peers.stopped {
		return
	}
	state.running = make(chan struct{})
	p.peers.syncs.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), fleet.Timeout)
		defer cancel()
		generation := p.generation.Load()
		conn, err := p.env.Fleet.Conn(state.member.ID)
		var answer *api.SyncPurgesResponse
		if err == nil {
			answer, err = p.exchange(ctx, conn, nil)
		}
		p.peers.Lock()
		defer p.peers.Unlock()
		if state.failing = err != nil; err == nil {
			state.synced, state.generation, state.bypassing = true, generation, answer.GetBypassing()
		}
		close(state.running)
		state.running = nil
	})
}

// Started is closed once the member has joined and, if others are there, has synced with them or has
// tried for a few seconds.
func (p *Purges) Started() <-chan struct{} { return p.started }

// Run keeps the log in step with the nodes', from the time that joined is closed until ctx ends.
func (p *Purges) Run(ctx context.Context, joined <-chan struct{}) error {
	defer func() {
		p.peers.Lock()
		p.peers.stopped = true
		p.peers.Unlock()
		p.peers.syncs.Wait()
	}()
	select {
	case <-ctx.Done():
		return nil
	case <-joined:
	}
	markStarted := sync.OnceFunc(func() { close(p.started) })
	for began, synced := time.Now(), p.node == nil; ; {
		snapshot := p.env.Fleet.Snapshot()
		others := p.otherNodes(snapshot)
		synced = p.round(others) || synced
		if p.bypassing.Load() && (synced || time.Since(began) >= p.aloneFor) {
			if !synced {
				p.env.Log.Warn("using the cache though no member has answered; purges made meanwhile will be applied when one does")
			}
			p.setBypass(false)
		}
		alone := len(others) == 0 && (len(snapshot.Routers) == 0 || !p.bypassing.Load())
		wait := syncEvery
		if synced || alone || time.Since(began) >= startPatience {
			markStarted()
		} else {
			wait = startRetry
		}
		if p.bypassing.Load() {
			wait = startRetry
		}
		select {
		case <-ctx.Done():
			return nil
		case <-snapshot.Changed:
		case <-time.After(wait):
		}
	}
}

// round starts some syncs, and reports whether the earlier ones have shown this log to be current.
// It takes one node that is itself current, or all that there are, as when a whole cluster restarts.
// With no other node, a router's word will do.
func (p *Purges) round(others []membership.Member) (current bool) {
	p.peers.Lock()
	defer p.peers.Unlock()
	generation, started, all := p.generation.Load(), 0, true
	live := map[string]bool{}
	for i, m := range others {
		state := p.peers.of(m)
		live[m.ID], all = true, all && state.synced
		current = current || state.synced && !state.bypassing
		if behind := !state.synced || state.failing || state.generation != generation; i == 0 || behind && started < syncsAtOnce {
			p.startSync(state)
			started++
		}
	}
	maps.DeleteFunc(p.peers.byID, func(id string, _ *peerState) bool { return !live[id] })
	if len(others) == 0 {
		return p.caughtUp.Load()
	}
	return current || all
}

// Guard returns peers that are read from only once they have heard of every purge that this node has,
// so that a purged page can't come back from one. A read waits no longer than patience for that.
func (p *Purges) Guard(peers node.Peers, patience time.Duration) node.Peers {
	return guardedPeers{peers, p, patience}
}

type guardedPeers struct {
	node.Peers
	purges   *Purges
	patience time.Duration
}

func (g guardedPeers) Read(ctx context.Context, id, uri string, r lake.Request, off, n int64, dst io.Writer) (lake.Tally, error) {
	if !g.purges.tell(ctx, id, g.patience) {
		return lake.Tally{}, fmt.Errorf("%s has yet to hear of a purge", id)
	}
	return g.Peers.Read(ctx, id, uri, r, off, n, dst)
}

// tell reports whether a node has heard of every purge in the log, and tries briefly to make it so. It
// doesn't wait for one that is failing.
func (p *Purges) tell(ctx context.Context, id string, patience time.Duration) bool {
	generation := p.generation.Load()
	if generation == 0 {
		return true
	}
	m, ok := p.env.Fleet.Snapshot().Node(id)
	if !ok {
		return false
	}
	p.peers.Lock()
	defer p.peers.Unlock()
	state := p.peers.of(m)
	for state.generation < generation { // twice if a sync was under way before the purge
		if p.startSync(state); state.failing || state.running == nil || ctx.Err() != nil {
			return false
		}
		running, slow := state.running, false
		p.peers.Unlock()
		select {
		case <-running:
		case <-ctx.Done():
		case <-time.After(patience):
			slow = true
		}
		p.peers.Lock()
		state.failing = state.failing || slow && state.running == running
	}
	return true
}
