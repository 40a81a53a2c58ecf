// Package census spares a miss the question whether a peer has a copy. Each node asks the others
// ahead of time which files they hold of the sections that it owns: at its start, when the ring
// changes, when it has been out of reach, and once a minute.
//
// A peer that hasn't answered for the current ring may hold anything. An answer that has gone out of
// date costs a read of the origin, and never a wrong byte.
package census

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/fleet"
	"github.com/lakecache/lakecache/membership"
)

const (
	askEvery = time.Minute
	// followUpAfter is when a first answer is asked for again, to take in the fills that were under way.
	followUpAfter = 2 * time.Second
	// The pause after a failure or a provisional answer doubles from the first of these to the second.
	minRetry, maxRetry = 10 * time.Millisecond, 5 * time.Second
	// askTimeout leaves a peer time to go through millions of files.
	askTimeout = 30 * time.Second

	// Once roundsAtOnce rounds have begun in quick succession, further ones begin a second apart.
	roundsAtOnce = 8
)

func hashOf(uri string) uint32 { return uint32(xxhash.Sum64String(uri)) }

// A Census is the asking side. It is safe for concurrent use.
type Census struct {
	fleet        *fleet.Fleet
	avoids       func(id string) bool
	stallTimeout time.Duration

	round atomic.Pointer[round] // nil between rounds
}

// A round is the answers that hold for one set of nodes, while this one stays within their reach.
type round struct {
	snapshot atomic.Pointer[membership.Snapshot] // the latest that has those nodes
	awake    atomic.Pointer[time.Time]           // when this process last showed that it wasn't frozen
	peers    map[string]*peer
}

type peer struct {
	files atomic.Pointer[[]uint32] // nil if it may hold anything
	lost  chan struct{}            // signalled while it is out of reach
}

// New returns a census in which any peer may hold anything until it runs. avoids says which peers are
// out of reach. Peers go round a node that is silent for stallTimeout, and keep what they fetch.
func New(f *fleet.Fleet, avoids func(id string) bool, stallTimeout time.Duration) *Census {
	return &Census{fleet: f, avoids: avoids, stallTimeout: stallTimeout}
}

// MayHold reports whether a peer may hold any of a file in a section that this node owns. It neither
// waits nor allocates.
func (c *Census) MayHold(id, uri string) bool {
	r := c.round.Load()
	if r == nil || r.snapshot.Load() != c.fleet.Snapshot() || c.wasFrozen(r) || r.peers[id] == nil {
		return true
	}
	files := r.peers[id].files.Load()
	if files == nil {
		return true
	}
	_, listed := slices.BinarySearch(*files, hashOf(uri))
	return listed
}

// Unknown returns the number of peers that may hold anything.
func (c *Census) Unknown() (peers int) {
	snapshot, r := c.fleet.Snapshot(), c.round.Load()
	if r == nil || r.snapshot.Load() != snapshot {
		return len(othersOf(snapshot))
	}
	for _, p := range r.peers {
		if p.files.Load() == nil {
			peers++
		}
	}
	return peers
}

func othersOf(s *membership.Snapshot) []membership.Member {
	return slices.DeleteFunc(slices.Concat(s.Nodes, s.Draining), func(m membership.Member) bool { return m.ID == s.Self.ID })
}

func (c *Census) wasFrozen(r *round) bool { return time.Since(*r.awake.Load()) > c.stallTimeout }

// Run keeps the answers current until ctx ends.
func (c *Census) Run(ctx context.Context) error {
	for pace := rate.NewLimiter(1, roundsAtOnce); pace.Wait(ctx) == nil; {
		c.runRound(ctx)
	}
	return nil
}

// runRound returns once the nodes have changed, or this one has been frozen.
func (c *Census) runRound(ctx context.Context) {
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	first := c.fleet.Snapshot()
	r := &round{peers: map[string]*peer{}}
	r.snapshot.Store(first)
	r.awake.Store(new(time.Now()))
	request := &api.CensusRequest{Owner: first.Self.ID, Ring: first.Ring.Fingerprint()}
	for _, m := range othersOf(first) {
		p := &peer{lost: make(chan struct{}, 1)}
		r.peers[m.ID] = p
		asking.Go(func() { c.keepAsking(ctx, m.ID, p, request) })
	}
	c.round.Store(r)
	defer c.round.Store(nil)

	beat := time.NewTicker(max(c.stallTimeout/4, minRetry))
	defer beat.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.snapshot.Load().Changed:
			next := c.fleet.Snapshot()
			if !slices.Equal(next.Nodes, first.Nodes) || !slices.Equal(next.Draining, first.Draining) {
				return
			}
			r.snapshot.Store(next)
		case <-beat.C:
			if c.wasFrozen(r) {
				return
			}
			r.awake.Store(new(time.Now()))
			c.noteLostPeers(r)
		}
	}
}

// noteLostPeers doubts the peers that this node can't reach, since they may not reach it either.
func (c *Census) noteLostPeers(r *round) {
	for id, p := range r.peers {
		if c.avoids(id) {
			p.files.Store(nil)
			select {
			case p.lost <- struct{}{}:
			default:
			}
		}
	}
}

func (c *Census) keepAsking(ctx context.Context, id string, p *peer, request *api.CensusRequest) {
	for retry, settled := minRetry, false; ; {
		answer, err := c.ask(ctx, id, request)
		if answer.GetComplete() {
			p.files.Store(&answer.Files)
		} else {
			p.files.Store(nil)
		}
		wait := askEvery/2 + rand.N(askEvery/2)
		switch {
		case status.Code(err) == codes.Unimplemented: // an older release
		case err != nil || answer.GetProvisional():
			wait, retry, settled = retry, min(2*retry, maxRetry), false
		case !settled:
			wait, retry, settled = followUpAfter, minRetry, true
		}
		select {
		case <-ctx.Done():
			return
		case <-p.lost:
			settled = false
		case <-time.After(wait):
		}
	}
}

func (c *Census) ask(ctx context.Context, id string, request *api.CensusRequest) (*api.CensusResponse, error) {
	conn, err := c.fleet.Conn(id)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return api.NewCensusClient(conn).Take(ctx, request, grpc.WaitForReady(true))
}
