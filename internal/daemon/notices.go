package daemon

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/health"
	"github.com/lakecache/lakecache/internal/cluster/notices"
	"github.com/lakecache/lakecache/internal/cluster/upkeep"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/membership"
)

// addNotices has the node tell the others of its writes, and hear of theirs.
func (c *cacheNode) addNotices() {
	c.listener = notices.NewListener(notices.Config{
		Cache: c.node, Snapshot: c.snapshot, Joined: c.gossip.Joined(), Seeded: c.gossip.Seeded,
		Call: c.callForget, Log: c.log, Metrics: c.registry,
	})
	c.writer, c.refusals = notices.NewWriter(c.listener), notices.NewRefusals(c.listener)
	c.writer.AddRoots(writableRoots(c.node.Mounts()))
	c.tasks = append(c.tasks, c.listener.Run, c.writer.Run, c.refusals.Run)
	c.started = append(c.started, c.listener.Started())
	c.report(c.refusedWriteFindings)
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
// node forget what it knew of them. It refuses a write that a crash or a partition could hide for long.
func (c *cacheNode) changing(paths ...lake.Path) (done func(), err error) {
	if c.snapshot().Ignored {
		return nil, fmt.Errorf("%w: another process has this node's ID, and would not hear of the write; use another node", lake.ErrOrigin)
	}
	uris := make([]string, len(paths))
	for i, p := range paths {
		uris[i], _ = upkeep.URIOf(c.node.Mounts(), p) // if its mount has just gone, "" is everything
	}
	done = c.writer.Begin(uris)
	if !slices.ContainsFunc(paths, c.reliesOnOldChecks) {
		return done, nil
	}
	if !c.writer.AwaitKnown() {
		done()
		return nil, c.refuseWrite("has yet to reach most of its cluster", "Check --join, and start the nodes that are down. It waits for them for ten minutes.")
	}
	if err := c.writer.Secure(); err != nil {
		done()
		c.log.Warn("refusing a write that the cache folder can't record", "error", err)
		return nil, c.refuseWrite("can't record writes in its cache folder", "Check that folder's disk.")
	}
	return done, nil
}

// A refusedWrite is a finding for as long as the origin's failures are.
type refusedWrite struct {
	cause, remedy string
	at            time.Time
}

func (c *cacheNode) refuseWrite(cause, remedy string) error {
	c.refusedWrite.Store(&refusedWrite{cause, remedy, time.Now()})
	return fmt.Errorf("%w: this node %s, so other reads could miss the write; use another node", lake.ErrOrigin, cause)
}

func (c *cacheNode) refusedWriteFindings() []*api.Finding {
	last := c.refusedWrite.Load()
	if last == nil || time.Since(last.at) > 5*time.Minute {
		return nil
	}
	return []*api.Finding{{
		Check: "nodes", Severity: health.Problem, Kind: "writes_refused", Subject: last.cause, Remedy: last.remedy,
		Text: "refused a write in the last 5 minutes, because it " + last.cause,
	}}
}

// reliesOnOldChecks reports whether p's mount is set to go by checks or listings that are over a second old.
func (c *cacheNode) reliesOnOldChecks(p lake.Path) bool {
	m, err := c.node.Mounts().Get(p.Mount())
	f := c.flags
	return err != nil || time.Second < max(
		*cmp.Or(m.RevalidateAfter, new(time.Duration(f.RevalidateAfter))), *cmp.Or(m.ImmutableFor, &f.ImmutableFor),
		*cmp.Or(m.ListFor, &f.ListFor), *cmp.Or(m.StaleIfError, &f.StaleIfError),
	)
}
