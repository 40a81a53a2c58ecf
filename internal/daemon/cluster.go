package daemon

import (
	"context"
	"net"
	"slices"

	"github.com/hashicorp/memberlist"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/internal/cluster/fleet"
	"github.com/lakecache/lakecache/internal/cluster/splice"
	"github.com/lakecache/lakecache/membership"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/ring"
)

// connect prepares the way to the cache nodes, which has none to reach until the gossip runs.
func (p *Process) connect() {
	p.peers = p.newPeers()
	p.fleet = &fleet.Fleet{Snapshot: p.snapshot, Conn: p.peers.Conn}
}

func (p *Process) newPeers() *client.Peers {
	config := client.PeersConfig{Token: p.guard.PeerToken, Dial: p.network.Dial, StallTimeout: p.flags.StallTimeout, Log: p.log}
	if p.tls != nil {
		config.Credentials = p.tls.PeerCredentials(p.flags.TLSServerName)
	}
	peers := client.NewPeers(config)
	p.closers = append(p.closers, peers.Close)
	return peers
}

// otherNodes returns a node's way to the others. Under TLS every byte is copied anyway, so it is gRPC alone.
func (c *cacheNode) otherNodes() node.Peers {
	if c.tls != nil {
		return c.peers
	}
	peers := splice.NewPeers(c.peers, c.network, c.flags.StallTimeout, c.guard.PeerToken, func(id string) string {
		if m, ok := c.snapshot().Node(id); ok && !c.peers.Avoids(id) && sameHost(m.HTTP, m.GRPC) {
			return m.HTTP
		}
		return ""
	})
	c.tasks = append(c.tasks, peers.Run)
	return peers
}

// sameHost tells an S3 port that peers can reach from one that is kept to loopback or a clients' network.
func sameHost(a, b string) bool {
	hostA, _, _ := net.SplitHostPort(a)
	hostB, _, _ := net.SplitHostPort(b)
	return hostA == hostB
}

// snapshot returns the newest view of the cluster. It first points the connections at that view's
// nodes, so whoever sees a node can call it.
func (p *Process) snapshot() *membership.Snapshot {
	if snapshot := p.gossip.Snapshot(); snapshot == p.connected.Load() {
		return snapshot
	}
	p.peersMu.Lock()
	defer p.peersMu.Unlock()
	snapshot := p.gossip.Snapshot()
	if snapshot != p.connected.Load() {
		var nodes []client.Node
		for _, m := range slices.Concat(snapshot.Nodes, snapshot.Draining) {
			nodes = append(nodes, client.Node{ID: m.ID, GRPC: m.GRPC})
		}
		p.peers.Update(nodes, snapshot.Ring)
		p.connected.Store(snapshot)
	}
	return snapshot
}

// A simulation is a network that also carries the gossip, and builds each ring once for all its members.
type simulation interface {
	Gossip(address string) memberlist.NodeAwareTransport
	NewRing([]ring.Member) (*ring.Ring, error)
}

// bindGossip makes the process a member, which joins the others when it runs.
func (p *Process) bindGossip(address string, self membership.Member) (err error) {
	config := membership.Config{
		Self: self, Cluster: p.flags.Cluster, Bind: address, Advertise: p.flags.Advertise, Join: p.flags.Join, Log: p.log,
	}
	if simulated, ok := p.network.(simulation); ok {
		config.Transport, config.NewRing = simulated.Gossip(address), simulated.NewRing
	}
	if p.secrets != nil {
		config.Keys = p.secrets.GossipKeys()
	}
	if p.gossip, err = membership.New(config); err != nil {
		return err
	}
	p.closers = append(p.closers, p.gossip.Close)

	gauge := func(name, help string, count func(*membership.Snapshot) int) {
		promauto.With(p.registry).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(count(p.snapshot())) })
	}
	gauge("lakecache_ring_nodes", "Cache nodes on this member's ring.", func(s *membership.Snapshot) int { return len(s.Nodes) })
	gauge("lakecache_lost_nodes", "Cache nodes that crashed, and aren't back or dismissed.", lostNodes)
	gauge("lakecache_avoided_nodes", "Cache nodes that this member avoids until they answer.", func(*membership.Snapshot) int { return len(p.peers.Avoided()) })
	gauge("lakecache_distinct_settings", "Different sets of settings among the cache nodes.", distinctSettings)
	return nil
}

func lostNodes(s *membership.Snapshot) (n int) {
	for _, a := range s.Absent {
		if !a.Left {
			n++
		}
	}
	return n
}

func distinctSettings(s *membership.Snapshot) int {
	hashes := map[uint64]bool{}
	for _, m := range s.Nodes {
		hashes[m.Settings] = true
	}
	return len(hashes)
}

// followRing keeps the connections in step with the gossip, and reports what changes.
func (p *Process) followRing(ctx context.Context) error {
	changes := promauto.With(p.registry).NewCounter(prometheus.CounterOpts{
		Name: "lakecache_ring_changes_total", Help: "Times that this member's ring has changed.",
	})
	for last := p.snapshot(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-last.Changed:
		}
		next := p.snapshot()
		if next.Ring.Fingerprint() != last.Ring.Fingerprint() {
			changes.Inc()
		}
		if n := distinctSettings(next); n > max(distinctSettings(last), 1) {
			p.log.Warn("nodes differ in their settings; each one's /v1/status lists its own", "distinct", n)
		}
		last = next
	}
}
