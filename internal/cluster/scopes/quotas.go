package scopes

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/fleet"
	"github.com/lakecache/lakecache/node"
)

const (
	// askEvery is how often each node asks all others, while its policy has a cluster quota.
	askEvery = time.Second
	// silentRounds is how many times in a row a node must fail to answer before that is worth telling.
	silentRounds = 5
)

// Quotas works out one node's allowance of each cluster quota, from what the others say that they hold.
//
// A node may take all that the others leave, and an equal part however much they hold. So a table that fits
// is kept wherever it lies. One that doesn't is cut from the nodes that hold most of it, which all find the
// same level by themselves.
type Quotas struct {
	fleet *fleet.Fleet

	mu    sync.Mutex // leaf lock
	peers map[string]peer
}

type peer struct {
	usedBytes map[string]int64 // by group, as it last said
	failures  int              // in a row
}

// NewQuotas returns a Quotas that allows each quota whole until it has run.
func NewQuotas(f *fleet.Fleet) *Quotas { return &Quotas{fleet: f} }

// Allowance is for [node.Config].
func (q *Quotas) Allowance(group string, quotaBytes int64) int64 {
	var others []int64
	q.mu.Lock()
	for _, p := range q.peers {
		if used := p.usedBytes[group]; used > 0 {
			others = append(others, used)
		}
	}
	q.mu.Unlock()
	return allowance(quotaBytes, others)
}

// allowance returns the level at which this node and the others, cut down to it, would just fill the quota.
func allowance(quotaBytes int64, others []int64) int64 {
	slices.Sort(others)
	for i, used := range others {
		if level := quotaBytes / int64(len(others)-i+1); used >= level {
			return level
		}
		quotaBytes -= used
	}
	return quotaBytes
}

// Run keeps n within its allowances until ctx ends.
func (q *Quotas) Run(ctx context.Context, n *node.Node) error {
	return every(ctx, askEvery, func() {
		q.update(ctx, n.Policy().HasClusterQuotas())
		n.ApplyAllowances()
	})
}

// update is one round. With no quota to share, it forgets the others.
func (q *Quotas) update(ctx context.Context, hasQuotas bool) {
	var peers map[string]peer
	if hasQuotas {
		peers = q.ask(ctx)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.peers = peers
}

// ask returns what the other nodes on the ring hold. One that doesn't answer counts as it last did, until it
// leaves the ring. A draining node stands apart, so that its heirs have room for its pages.
func (q *Quotas) ask(ctx context.Context) map[string]peer {
	snapshot := q.fleet.Snapshot()
	others := otherNodes(snapshot)
	if len(others) == len(snapshot.Nodes) {
		return nil
	}
	answers, _ := fleet.Ask(ctx, q.fleet, func(ctx context.Context, conn *grpc.ClientConn) (*api.QuotaUsageResponse, error) {
		return api.NewScopesClient(conn).QuotaUsage(ctx, &api.QuotaUsageRequest{})
	})
	q.mu.Lock()
	defer q.mu.Unlock()
	peers := make(map[string]peer, len(others))
	for _, id := range others {
		peers[id] = peer{q.peers[id].usedBytes, q.peers[id].failures + 1}
	}
	for _, answer := range answers {
		if _, counts := peers[answer.Node.ID]; counts {
			peers[answer.Node.ID] = peer{usedBytes: answer.Value.GetUsedBytes()}
		}
	}
	return peers
}

// Silent returns the IDs of the nodes on the ring that have not lately said what they hold, in order.
func (q *Quotas) Silent() (ids []string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for id, p := range q.peers {
		if p.failures >= silentRounds {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}
