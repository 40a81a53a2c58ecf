//go:build real

package release_test

import (
	"testing"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/test/cluster"
)

// A pair is a warm cluster of a released node and a new one.
type pair struct {
	*site
	old, current *cluster.Member
	// partBytes is what the new node holds in pages that it has only part of.
	partBytes int64
}

func (o origin) newPair(t *testing.T, flags ...string) *pair {
	p := &pair{site: o.newSite(t, flags...)}
	p.old, p.current = p.AddReleasedNode("old"), p.AddNode("new")
	p.Settle()
	p.warm(p.old)
	for _, m := range p.Nodes {
		if p.holding(m, wholeKey).bytes == 0 || p.holding(m, sparseKey).bytes == 0 {
			t.Fatalf("%s should own some files of each kind", m.ID)
		}
	}
	sparse := p.holding(p.current, sparseKey)
	p.partBytes = sparse.bytes - sparse.replicaBytes
	return p
}

func (p *pair) drain(m, asked *cluster.Member) *api.DrainResponse {
	progress := new(api.DrainResponse)
	p.free("the drain", func() {
		asked.Call("/v1/drain", &api.DrainRequest{Node: m.ID, Action: api.DrainAction_DRAIN_ACTION_START}, progress)
		cluster.Eventually(p.t, m.ID+" is drained", func() bool {
			asked.Call("/v1/drain", &api.DrainRequest{Node: m.ID}, progress)
			return progress.GetState() == api.DrainState_DRAIN_STATE_DRAINED
		})
	})
	check(p.t, m.Stop())
	p.Settle()
	return progress
}

func TestReleasedAndNewNodesShareACluster(t *testing.T) {
	o := newOrigin(t)
	for name, test := range map[string]func(*pair){
		"reads": (*pair).testReads, "joins": (*pair).testJoins, "purges": (*pair).testPurges,
		"drain the old": (*pair).testDrainOfOld, "drain the new": (*pair).testDrainOfNew,
	} {
		t.Run(name, func(t *testing.T) { test(o.newPair(t, "--replica-percent=0")) })
	}
	t.Run("replicas", func(t *testing.T) { o.newPair(t, "--replica-hits=2", "--replica-rate=1GiB").testReplicas() })
}

func (p *pair) testReads() {
	if p.partBytes >= pageBytes {
		p.t.Errorf("the new node holds %d bytes of the sparse files, so it has whole pages", p.partBytes)
	}
	p.free("reading again", func() {
		p.readAll(p.old)
		p.readAll(p.current)
	})
	// These reads are of both what is held and what isn't, within one page.
	for i := range files {
		p.get(p.Nodes[i%2], sparseKey(i), 4*pageBytes, 600_000)
		p.get(p.Nodes[1-i%2], sparseKey(i), 0, sparseBytes)
	}
}

func (p *pair) testJoins() {
	joiner := p.AddNode("new2")
	p.Settle()
	p.free("a new node's join", func() { p.readAll(p.old) })
	cluster.Eventually(p.t, "the joiner has its share", func() bool {
		return p.holding(joiner, wholeKey).bytes > 0 && p.holding(joiner, sparseKey).bytes > 0
	})
	p.waitForPages(0)

	joiner = p.AddReleasedNode("old2")
	p.Settle()
	p.free("a released node's join", func() { p.readWhole(p.current) })
	if p.holding(joiner, wholeKey).bytes == 0 {
		p.t.Error("the released joiner took no page")
	}
	p.readSparse(p.current) // for which it needs whole pages, from the origin
}

func (p *pair) testPurges() {
	for _, asked := range p.Nodes {
		var answer api.PurgeResponse
		asked.Call("/v1/purge", &api.PurgeRequest{Path: "lake/db"}, &answer)
		if pages := p.Totals().GetPages(); len(answer.GetConfirmed()) != 2 || pages != 0 {
			p.t.Errorf("a purge at %s gives %v, and leaves %d pages", asked.ID, &answer, pages)
		}
		before := p.meter.ObjectBytes()
		if p.warm(asked); p.meter.ObjectBytes()-before < files*wholeBytes {
			p.t.Errorf("only %d bytes were fetched after the purge", p.meter.ObjectBytes()-before)
		}
	}
}

func (p *pair) testDrainOfOld() {
	if progress := p.drain(p.old, p.current); progress.GetSkippedBytes() != 0 {
		p.t.Errorf("the drain ends with %v", progress)
	}
	p.free("reading after the drain", func() { p.readAll(p.current) })
}

func (p *pair) testDrainOfNew() {
	if progress := p.drain(p.current, p.old); progress.GetSkippedBytes() != p.partBytes {
		p.t.Errorf("the drain ends with %v, and should skip just the %d bytes of partial pages", progress, p.partBytes)
	}
	p.free("reading after the drain", func() {
		p.readWhole(p.old)
		p.readFooter(p.old)
	})
	p.readSparse(p.old)
}

func (p *pair) testReplicas() {
	p.free("replication", func() {
		cluster.Eventually(p.t, "each node has every whole page", func() bool {
			p.readAll(p.current)
			return p.holding(p.old, wholeKey).bytes == files*wholeBytes && p.holding(p.current, wholeKey).bytes == files*wholeBytes &&
				p.holding(p.current, sparseKey).replicaBytes == p.holding(p.old, sparseKey).bytes &&
				p.current.Series("lakecache_replica_backlog_sections") == 0
		})
	})
	if failures, parts := p.current.Series("lakecache_replica_failures_total"), p.holding(p.old, sparseKey).replicaBytes; failures != 0 || parts != 0 {
		p.t.Errorf("%d copies failed, and the released node has %d bytes of replicas of partial pages", failures, parts)
	}
}
