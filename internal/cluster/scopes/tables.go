package scopes

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/fleet"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/membership"
	"github.com/lakecache/lakecache/node"
)

// spreadEvery is how often a node asks one other. News reaches 200 nodes in about ten rounds.
const spreadEvery = time.Second

// SpreadTables has n learn of the tables that other nodes know, until ctx ends. The node that reads a
// table's metadata is seldom the one that holds its data.
func SpreadTables(ctx context.Context, f *fleet.Fleet, n *node.Node) error {
	next := map[string]*api.KnownTablesRequest{} // by node
	return every(ctx, spreadEvery, func() {
		others := otherNodes(f.Snapshot())
		maps.DeleteFunc(next, func(id string, _ *api.KnownTablesRequest) bool { return !slices.Contains(others, id) })
		if len(others) == 0 {
			return
		}
		id := others[rand.IntN(len(others))]
		conn, err := f.Conn(id)
		if err != nil {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, fleet.Timeout)
		defer cancel()
		answer, err := api.NewScopesClient(conn).KnownTables(ctx, next[id])
		if err != nil {
			return // it is down, or of the first release
		}
		next[id] = &api.KnownTablesRequest{Run: answer.GetRun(), Serial: answer.GetSerial()}
		for folder, seconds := range answer.GetSeenAt() {
			n.LearnTable(node.TableSighting{Folder: lake.Path(folder), At: time.Unix(min(seconds, time.Now().Unix()), 0)})
		}
	})
}

// otherNodes returns the IDs of the other nodes on the ring.
func otherNodes(snapshot *membership.Snapshot) (ids []string) {
	for _, m := range snapshot.Nodes {
		if m.ID != snapshot.Self.ID {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

func every(ctx context.Context, period time.Duration, round func()) error {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
			round()
		}
	}
}
