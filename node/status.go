package node

import (
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/await"
	"github.com/lakecache/lakecache/node/internal/stats"
	"github.com/lakecache/lakecache/pagestore"
)

// Status is a node's usage now, and its counters since the start.
type Status struct {
	pagestore.Usage
	Files int
	// Restoring is true until every page found at the start has been counted.
	Restoring bool

	// Served sums the reads for this node's clients.
	Served lake.Figures
	// OriginFetchedBytes is what this node really read from origins, for its clients or its peers.
	OriginFetchedBytes int64
}

// Status returns the node's status.
func (n *Node) Status() Status {
	n.settle()
	s := Status{Usage: n.store.Usage(), Files: n.catalog.Len(), Restoring: !await.Closed(n.store.Restored()), Served: n.stats.Total()}
	for m := range n.allMounts() {
		s.OriginFetchedBytes += m.gate.FetchedBytes.Load()
	}
	return s
}

// Scopes returns the space taken by each database, schema and table that has pages here.
func (n *Node) Scopes() []pagestore.AccountUsage {
	n.filler.SettleAll()
	return n.store.Accounts(3)
}

// Query returns the figures of the reads that carried a query ID. The node keeps those of the
// 10,000 most recently active queries.
func (n *Node) Query(id string) (lake.Figures, bool) { return n.stats.Query(id) }

// Queries returns the figures of up to limit queries, the most recently active first.
func (n *Node) Queries(limit int) []lake.Figures { return n.stats.Queries(limit) }

// Tables returns figures by table for about the last window, which reaches back 15 minutes at most.
func (n *Node) Tables(window time.Duration) []lake.Figures { return n.stats.Tables(since(window)) }

// Clients returns figures by client, as Tables does by table.
func (n *Node) Clients(window time.Duration) []lake.Figures { return n.stats.Clients(since(window)) }

func since(window time.Duration) time.Time {
	return time.Now().Add(-min(window, stats.Minutes*time.Minute))
}

// A Failure sums the recent requests of clients for one mount that its origin failed, or else refused.
type Failure = stats.Failure

// Failures returns those of about the last five minutes.
func (n *Node) Failures() []Failure { return n.stats.Failures() }

// SlowReads returns the last 100 slow reads, oldest first.
func (n *Node) SlowReads() []lake.SlowRead { return n.stats.SlowReads() }
