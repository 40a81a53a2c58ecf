package membership

import (
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
)

// Ping sends every other live member a probe over UDP, and returns the IDs of those whose answer
// didn't come back, in order. It tries twice, and takes at most one probe interval. The gossip
// falls back on TCP and on go-betweens, so this finds blocked paths that no snapshot shows.
func (g *Gossip) Ping() (unanswered []string) {
	g.roster.mu.Lock()
	entries := slices.Collect(maps.Values(g.roster.winners()))
	g.roster.mu.Unlock()

	for i, answered := range g.pingAll(entries) {
		if !answered {
			unanswered = append(unanswered, entries[i].ID)
		}
	}
	slices.Sort(unanswered)
	return unanswered
}

// Twins returns the running processes that are ignored, because one that started later has their ID.
// It pings them, since a node that has crashed and restarted seems for a while to have a twin.
func (g *Gossip) Twins() (twins []Member) {
	entries := slices.Collect(maps.Values(g.roster.outranked()))
	for i, answered := range g.pingAll(entries) {
		if answered {
			twins = append(twins, entries[i].Member)
		}
	}
	return twins
}

func (g *Gossip) pingAll(entries []*entry) (answered []bool) {
	answered = make([]bool, len(entries))
	var wg sync.WaitGroup
	for i, e := range entries {
		wg.Go(func() { answered[i] = e.name == g.roster.self || g.ping(e) || g.ping(e) })
	}
	wg.Wait()
	return answered
}

func (g *Gossip) ping(e *entry) bool {
	address, err := netip.ParseAddrPort(e.Gossip)
	if err == nil {
		_, err = g.list.Ping(e.name, net.UDPAddrFromAddrPort(address))
	}
	return err == nil
}
