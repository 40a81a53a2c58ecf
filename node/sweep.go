package node

import (
	"context"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/catalog"
	"github.com/lakecache/lakecache/pagestore"
	"github.com/lakecache/lakecache/policy"
	"github.com/lakecache/lakecache/policy/shadow"
)

// sweepEvery is how soon the space of an expired version is freed. Reads never wait for it: they
// check the TTL themselves.
const sweepEvery = 10 * time.Second

// Policy returns the policy in force.
func (n *Node) Policy() *policy.Policy { return n.filter.Policy() }

// SetPolicy puts a policy in force. By the time it returns, what the policy excludes has been
// dropped and every scope is within its quota.
func (n *Node) SetPolicy(p *policy.Policy) {
	n.filter.SetPolicy(p)
	n.settle()
	n.rescopesDue.Store(rescopeSweeps)
	n.sweep()
	n.store.ApplyQuotas()
}

// Shadow returns what the shadow cache has seen of each table.
func (n *Node) Shadow() shadow.Report { return n.filter.Shadow(time.Now()) }

func (n *Node) runSweeper(ctx context.Context) {
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	restored := n.store.Restored()
	for {
		n.sweep()
		select {
		case <-ctx.Done():
			return
		case <-restored:
			restored = nil
			for _, e := range n.catalog.Entries() {
				n.catalog.Tidy(e)
			}
		case <-n.filter.Stale():
		case <-ticker.C:
		}
	}
}

// sweep drops the versions that have expired, or that the policy no longer wants.
func (n *Node) sweep() {
	n.sweepMu.Lock()
	defer n.sweepMu.Unlock()
	now, rules := time.Now(), n.Policy()
	byScope := map[lake.Scope][]*catalog.Entry{}
	all := n.catalog.Entries()
	n.tables.Expire()
	n.rescope(all)
	for _, e := range all {
		byScope[e.Scope()] = append(byScope[e.Scope()], e)
	}
	for scope, entries := range byScope {
		ttl, keep := rules.TTL(scope), n.filter.Keep(scope, now)
		for _, e := range entries {
			if e.SetTTL(ttl); e.Expired(now) {
				n.drop(e, lake.MissExpired)
			} else if !keep {
				n.dropPages(e)
			}
		}
	}
}

// drop removes a version, and remembers why for its next miss.
func (n *Node) drop(e *catalog.Entry, reason lake.Source) bool {
	n.losses.File(e.Object.File, reason)
	n.filler.Forget(e.Object)
	return n.catalog.Drop(e)
}

// dropPages removes a version's pages but not its footers, which are kept for filtered tables too.
func (n *Node) dropPages(e *catalog.Entry) {
	for _, key := range n.store.Keys(e.Object) {
		if key.Kind == pagestore.KindPage {
			n.store.Remove(key)
		}
	}
}

// pageRemoved hears of every page that leaves the store.
func (n *Node) pageRemoved(key pagestore.Key, cause pagestore.Cause, last bool) {
	reason := lake.MissCold // which leaves the word to whoever dropped the version
	switch cause {
	case pagestore.Evicted, pagestore.OverQuota:
		reason = lake.MissEvicted
	case pagestore.Damaged:
		reason = lake.MissDamaged
	case pagestore.DiskFailed:
		reason = lake.MissDiskUnavailable
	}
	n.losses.Page(key, reason)
	if e := n.catalog.Find(key.Object); e != nil && last {
		n.catalog.Tidy(e)
	}
}
