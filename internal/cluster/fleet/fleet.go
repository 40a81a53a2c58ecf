// Package fleet asks every cache node the same question. An answer never waits long for a node
// that is down, and always says which nodes it lacks.
package fleet

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/lakecache/lakecache/membership"
)

// Timeout is how long [Ask] waits for a node, so that a view of the cluster takes under 2 s.
const Timeout = 1500 * time.Millisecond

// missedFor is how long a node that has crashed counts as missing from an answer.
const missedFor = 10 * time.Minute

// A Fleet is the cache nodes as one member sees them.
type Fleet struct {
	// Snapshot never names a node that Conn has yet to learn of.
	Snapshot func() *membership.Snapshot
	// Conn returns the connection to a node, which carries the cluster's credentials.
	Conn func(id string) (*grpc.ClientConn, error)
}

// An Answer is one node's reply.
type Answer[T any] struct {
	Node  membership.Member
	Value T
}

// A Call puts a question to one node.
type Call[T any] func(context.Context, *grpc.ClientConn) (T, error)

// Ask calls every node at once, draining ones included. It returns the answers, and the IDs of the
// nodes that failed, took longer than [Timeout] or have recently crashed, both in order of ID.
func Ask[T any](ctx context.Context, f *Fleet, call Call[T]) (answers []Answer[T], missing []string) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	snapshot := f.Snapshot()
	answers, missing = askEach(ctx, f, slices.Concat(snapshot.Nodes, snapshot.Draining), call)
	for _, a := range snapshot.Absent {
		if !a.Left && time.Since(a.Since) < missedFor {
			missing = append(missing, a.ID)
		}
	}
	slices.Sort(missing)
	return answers, slices.Compact(missing)
}

// askEach calls the given nodes at once, and waits for them as long as ctx allows.
func askEach[T any](ctx context.Context, f *Fleet, nodes []membership.Member, call Call[T]) (answers []Answer[T], missing []string) {
	nodes = slices.SortedFunc(slices.Values(nodes), func(a, b membership.Member) int { return strings.Compare(a.ID, b.ID) })
	values, errs := make([]T, len(nodes)), make([]error, len(nodes))
	var wg sync.WaitGroup
	for i, node := range nodes {
		wg.Go(func() {
			var conn *grpc.ClientConn
			if conn, errs[i] = f.Conn(node.ID); errs[i] == nil {
				values[i], errs[i] = call(ctx, conn)
			}
		})
	}
	wg.Wait()
	for i, node := range nodes {
		if errs[i] != nil {
			missing = append(missing, node.ID)
		} else {
			answers = append(answers, Answer[T]{node, values[i]})
		}
	}
	return answers, missing
}
