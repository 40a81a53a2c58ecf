package upkeep

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/fleet"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
)

// purgesNote is the log's name among the node's notes. Being one of them, it reaches the disk together
// with the removal of the records, so a crash can't leave a purge logged but not done.
const purgesNote = "purges"

// Purges is a member's log of purges, which it applies to its cache and exchanges with the nodes. A
// router has one too, in memory.
type Purges struct {
	env    Env
	issuer uint64
	node   *node.Node // nil on a router

	// generation counts changes of the log, and is zero while it is empty.
	generation atomic.Uint64
	bypassing  atomic.Bool
	caughtUp   atomic.Bool // with some member that has called
	aloneFor   time.Duration
	started    chan struct{}
	peers      peerStates

	applied, overflows prometheus.Counter

	mu struct {
		sync.Mutex // held while purging, so that no one hears of a purge that isn't done
		log        purgeLog
		files      map[purgeID]int64 // what recent purges removed here
	}
}

type purgeID struct{ issuer, number uint64 }

func idOf(mark *api.PurgeMark) purgeID { return purgeID{mark.GetIssuer(), mark.GetNumber()} }

// NewPurges returns an empty log. On a node, call [Purges.Attach] before [Purges.Run].
func NewPurges(env Env) *Purges {
	p := &Purges{env: env, issuer: rand.Uint64(), started: make(chan struct{})}
	p.peers.byID = map[string]*peerState{}
	p.mu.log.marks, p.mu.files = marks{}, map[purgeID]int64{}
	p.applied = env.counter("lakecache_purges_total", "Purges that this member has learned of.")
	p.overflows = env.counter("lakecache_purge_overflows_total", "Times that this node dropped its cache because it had missed more purges than the log keeps.")
	return p
}

// Attach gives the log its node, and reads what an earlier run kept. Unless aloneFor is zero, a node
// that holds anything bypasses its cache until it has synced with a member, or has tried for that long.
func (p *Purges) Attach(n *node.Node, aloneFor time.Duration) {
	p.node, p.aloneFor = n, aloneFor
	var kept api.PurgeLog
	// Without its log the node applies the cluster's purges again, which costs only hits.
	if proto.Unmarshal(n.TakeNotes(purgesNote)[""], &kept) == nil && len(kept.GetMarks()) > 0 {
		p.mu.log = purgeLog{marks: marksOf(kept.GetMarks()), purges: kept.GetPurges()}
		p.generation.Add(1)
	}
	p.setBypass(aloneFor > 0 && n.Status().Files > 0)
	p.env.gauge("lakecache_purge_bypass", "1 while the node bypasses its cache because it has yet to sync its purges.", func() int64 {
		if p.bypassing.Load() {
			return 1
		}
		return 0
	})
}

func (p *Purges) setBypass(on bool) {
	p.node.SetBypass(on)
	p.bypassing.Store(on)
}

// Purge removes the files that are within both an origin URI and a scope from every node.
func (p *Purges) Purge(ctx context.Context, uri string, scope lake.Scope) *api.PurgeResponse {
	p.mu.Lock()
	if p.mu.log.marks[p.issuer] == nil {
		p.issuer = rand.Uint64() // one that has been forgotten can't go on counting
	}
	mark := &api.PurgeMark{Issuer: p.issuer, Number: p.mu.log.marks[p.issuer].GetNumber() + 1, Time: timestamppb.Now()}
	p.merge(&api.PurgeLog{Purges: []*api.LoggedPurge{{Mark: mark, Uri: uri, Scope: string(scope)}}})
	p.mu.Unlock()

	// The purge is in the log, so it goes on even if the caller has left.
	answers, missing := fleet.Ask(context.WithoutCancel(ctx), p.env.Fleet, func(ctx context.Context, conn *grpc.ClientConn) (*api.SyncPurgesResponse, error) {
		return p.exchange(ctx, conn, mark)
	})
	out := &api.PurgeResponse{Missing: missing}
	for _, answer := range answers {
		if answer.Value.GetConfirmed() {
			out.Confirmed = append(out.Confirmed, &api.PurgedNode{Id: answer.Node.ID, Files: answer.Value.GetFiles()})
		} else {
			out.Missing = append(out.Missing, answer.Node.ID)
		}
	}
	slices.Sort(out.Missing)
	p.env.Log.Info("purged", "uri", uri, "scope", string(scope), "confirmed", len(out.Confirmed), "missing", out.Missing)
	return out
}

// merge applies what is new in an offer. It needs mu.
func (p *Purges) merge(offer *api.PurgeLog) {
	fresh, gap := p.mu.log.merge(offer)
	if len(fresh) == 0 && !gap {
		return
	}
	// This comes first: a fill that begins after the drop must find its peers behind.
	p.generation.Add(1)
	p.applied.Add(float64(len(fresh)))
	if p.node == nil {
		return
	}
	if gap {
		if files := p.node.PurgeURI("", ""); files > 0 {
			p.overflows.Inc()
			p.env.Log.Warn("dropped the whole cache, having missed more purges than the log keeps", "files", files)
		}
	}
	purges := make([]node.Purge, len(fresh))
	for i, purge := range fresh {
		purges[i] = node.Purge{URI: purge.GetUri(), Scope: lake.Scope(purge.GetScope())}
	}
	for i, files := range p.node.PurgeAll(purges) {
		p.mu.files[idOf(fresh[i].GetMark())] = int64(files)
	}
	if len(p.mu.files) > 2*purgesKept {
		kept := marks{}
		for _, purge := range slices.Backward(p.mu.log.purges) {
			kept[purge.GetMark().GetIssuer()] = purge.GetMark() // ends as the issuer's oldest
		}
		maps.DeleteFunc(p.mu.files, func(id purgeID, _ int64) bool {
			return kept[id.issuer] == nil || id.number < kept[id.issuer].GetNumber()
		})
	}
	if note, err := proto.Marshal(p.mu.log.offer(nil)); err != nil {
		p.env.Log.Error("can't keep the log of purges", "error", err)
	} else {
		p.node.SetNote(purgesNote, note)
	}
}

// Answer is a node's side of an exchange.
func (p *Purges) Answer(ctx context.Context, request *api.SyncPurgesRequest) *api.SyncPurgesResponse {
	p.mu.Lock()
	p.merge(request.GetOffer())
	out := &api.SyncPurgesResponse{Offer: p.mu.log.offer(marksOf(request.GetMarks())), Bypassing: p.bypassing.Load()}
	if p.mu.log.marks.coverAll(request.GetMarks()) {
		p.caughtUp.Store(true)
	}
	applied := request.GetConfirm() != nil && p.mu.log.marks.cover(request.GetConfirm())
	out.Files = p.mu.files[idOf(request.GetConfirm())]
	p.mu.Unlock()
	out.Confirmed = applied && p.node.Flush(ctx) == nil // the metadata file logs its own failures
	return out
}

// exchange brings this log and a node's up to each other, and has the node confirm a purge if one is
// given.
func (p *Purges) exchange(ctx context.Context, conn *grpc.ClientConn, confirm *api.PurgeMark) (*api.SyncPurgesResponse, error) {
	p.mu.Lock()
	request := &api.SyncPurgesRequest{Marks: p.mu.log.marks.list(), Confirm: confirm}
	p.mu.Unlock()
	for {
		answer, err := api.NewPeerClient(conn).SyncPurges(ctx, request, grpc.WaitForReady(true))
		if err != nil {
			return nil, err
		}
		theirs := marksOf(answer.GetOffer().GetMarks())
		done := request.GetOffer() != nil || theirs.coverAll(request.GetMarks())
		p.mu.Lock()
		if p.merge(answer.GetOffer()); !done {
			offer := p.mu.log.offer(theirs)
			request = &api.SyncPurgesRequest{Marks: offer.GetMarks(), Offer: offer, Confirm: confirm}
		}
		p.mu.Unlock()
		if done {
			return answer, nil
		}
	}
}
