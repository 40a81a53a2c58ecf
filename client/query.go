package client

import (
	"sync"

	"github.com/lakecache/lakecache/lake"
)

// A Query sums the figures of the reads made for one query. The caller owns it: the client keeps no
// table of queries, and a Query keeps nothing per read. It is safe for concurrent use, and must not
// be copied once in use.
type Query struct {
	// ID, if not empty, goes with each read, so that the cluster sums the query's figures too.
	ID string

	mu        sync.Mutex // leaf lock
	tally     lake.Tally
	failovers int64
}

// Tally returns the sum of the ranges read so far. Its bytes are exactly those delivered to the
// caller. The range that [File.Read] is part of the way through counts once the file is read to its
// end, moved by Seek or closed. The nodes count what they sent, which is more if streamed bytes were left
// unread or a stream was cut; the times and fetched bytes of such a stream are missing here.
func (q *Query) Tally() lake.Tally {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.tally
}

// Failovers returns how often a read of the query had to be tried again.
func (q *Query) Failovers() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.failovers
}

// The methods below do nothing on a nil Query.

func (q *Query) id() string {
	if q == nil {
		return ""
	}
	return q.ID
}

func (q *Query) add(tally lake.Tally, failovers int64) {
	if q == nil {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.tally.Add(tally)
	q.failovers += failovers
}
