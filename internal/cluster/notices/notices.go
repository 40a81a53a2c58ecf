// Package notices tells every node of each write through the cache, so that no node trusts a version
// that an acknowledged write has replaced.
//
// A node with a writable mount is a [Writer]. It numbers its writes in a log, and calls every other node
// with the part that the node lacks: at once after a write, and otherwise several times a lease. Each call
// renews the node's lease, which is the writer's promise to acknowledge no write that the node hasn't
// confirmed. So a node that is frozen, dead or cut off holds up writes only until its lease ends.
//
// Every node is a [Listener]. It trusts its versions while it has a lease from each writer, and
// otherwise asks the origin. Where it can't learn what was written, because a writer died during a write
// or its log has moved on, it forgets all that the writer could reach.
//
// One exception keeps a dead writer from costing a stat for each read: a node trusts a version for
// lostTrust while most nodes tell it that they too have lost the writer. A writer that isn't confirmed by
// half of the nodes, not counting those that have lately said so, waits that long before it acknowledges.
// After abandonAfter, a lost writer is taken to be gone for good.
//
// Leases bind only the writers that a node knows to be running. So a writer that has just started must first
// be heard by most nodes, and a node trusts nothing if it has reached no seed, or if most have lately stopped.
//
// [Refusals] spreads word of the files that the origin has refused, with no such promise.
package notices

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/membership"
)

const (
	minLease = 1500 * time.Millisecond
	// leasePerNode lengthens the leases of a large cluster, so that a writer makes about 200 calls a
	// second at most to renew them.
	leasePerNode = 15 * time.Millisecond
	// leaseSlack is how late a renewal may be before the lease lapses.
	leaseSlack = time.Second

	lostTrust    = time.Second
	abandonAfter = 10 * time.Minute

	// tick is the pause between looks at what only time changes.
	tick = 250 * time.Millisecond

	// everything is the origin URI that all others are within.
	everything = ""
)

func leaseAmong(nodes int) time.Duration { return max(minLease, time.Duration(nodes)*leasePerNode) }

// A Cache is what notices need of their node.
type Cache interface {
	ID() string
	ForgetURI(uri string)
	LimitTrust(roots []string, limit time.Duration, until time.Time)

	SetNote(name string, value []byte)
	TakeNotes(prefix string) map[string][]byte
	Flush(context.Context) error
}

// Config is what a listener and a writer need. All its fields are required.
type Config struct {
	Cache    Cache
	Snapshot func() *membership.Snapshot
	// Joined is closed once the node has tried to join its cluster.
	Joined <-chan struct{}
	// Seeded reports whether it has reached a seed or another member since, or has none to reach.
	Seeded func() bool
	// Call calls Forget on the node with that ID.
	Call    func(ctx context.Context, id string, request *api.ForgetRequest) (*api.ForgetResponse, error)
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

func (c *Config) forget(uris []string) {
	for _, uri := range uris {
		c.Cache.ForgetURI(uri)
	}
}

// maxRoots bounds a list of roots, which every call carries.
const maxRoots = 64

// union returns roots that hold all of a and b. It changes neither.
func union(a, b []string) []string {
	for _, root := range b {
		if !slices.Contains(a, root) {
			a = append(slices.Clip(a), root)
		}
	}
	if len(a) > maxRoots {
		return []string{everything}
	}
	return a
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
