package keepwarm

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/lakecache/lakecache/api"
)

const (
	// lingerFor is how long a replaced file stays, for the queries that began before the commit.
	lingerFor = 20 * time.Second
	// releaseBatch keeps a request of the longest paths within a node's limit.
	releaseBatch = 5000
)

// replace notes that those of the paths which aren't live are to go.
func (t *table) replace(paths []string) {
	for _, p := range paths {
		if _, live := t.live[p]; !live {
			t.replaced[p] = time.Now().Add(lingerFor)
		}
	}
}

// held returns what the nodes have under the table's folder, which an earlier leader may have left.
func (t *table) held(ctx context.Context) (paths []string) {
	t.onEachNode(ctx, func(ctx context.Context, node api.KeeperClient) error {
		answer, err := node.Held(ctx, &api.Folder{Path: t.root})
		paths = append(paths, answer.GetPaths()...)
		return err
	})
	return paths
}

// release evicts the replaced files whose time has come, from every node, since any may have a copy.
func (t *table) release(ctx context.Context) {
	var due []string
	for p, at := range t.replaced {
		if _, live := t.live[p]; live { // again, after a rollback
			delete(t.replaced, p)
		} else if !time.Now().Before(at) {
			due = append(due, p)
			delete(t.replaced, p)
		}
	}
	for batch := range slices.Chunk(due, releaseBatch) {
		t.onEachNode(ctx, func(ctx context.Context, node api.KeeperClient) error {
			_, err := node.Release(ctx, &api.Paths{Paths: batch})
			return err
		})
	}
}

// onEachNode passes over a node that fails: eviction will get to its files.
func (t *table) onEachNode(ctx context.Context, call func(context.Context, api.KeeperClient) error) {
	for _, m := range t.Snapshot().Nodes {
		err := t.Peers.Call(ctx, m.ID, func(ctx context.Context, conn *grpc.ClientConn) error { return call(ctx, api.NewKeeperClient(conn)) })
		if err != nil {
			t.Log.Debug("a node may keep a table's replaced files", "node", m.ID, "location", t.rule.Location, "error", err)
		}
	}
}
