package daemon

import (
	"context"

	"google.golang.org/grpc"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/notices"
	"github.com/lakecache/lakecache/internal/cluster/upkeep"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/membership"
)

// addNotices has the node tell the others of its writes, and hear of theirs.
func (c *cacheNode) addNotices() {
	c.listener = notices.NewListener(notices.Config{
		Cache: c.node, Snapshot: c.snapshot, Joined: c.gossip.Joined(), Call: c.callForget, Log: c.log, Metrics: c.registry,
	})
	c.writer = notices.NewWriter(c.listener)
	c.writer.AddRoots(writableRoots(c.node.Mounts()))
	c.tasks = append(c.tasks, c.listener.Run, c.writer.Run)
	c.started = append(c.started, c.listener.Started())
}

func (c *cacheNode) callForget(ctx context.Context, id string, request *api.ForgetRequest) (*api.ForgetResponse, error) {
	conn, err := c.fleet.Conn(id)
	if err != nil {
		return nil, err
	}
	return api.NewAdminClient(conn).Forget(ctx, request, grpc.WaitForReady(true))
}

func writableRoots(mounts lake.Mounts) (roots []string) {
	for m := range mounts.All() {
		if m.Writable {
			roots = append(roots, m.Reach())
		}
	}
	return roots
}

func writesOf(mounts lake.Mounts) membership.Writes {
	if len(writableRoots(mounts)) > 0 {
		return membership.WritesNumbered
	}
	return membership.WritesNone
}

// changing is called before a write to some paths. What it returns is called after it, and makes every
// node forget what it knew of them.
func (c *cacheNode) changing(paths ...lake.Path) (done func()) {
	uris := make([]string, len(paths))
	for i, p := range paths {
		uris[i], _ = upkeep.URIOf(c.node.Mounts(), p) // if its mount has just gone, "" is everything
	}
	return c.writer.Begin(uris)
}
