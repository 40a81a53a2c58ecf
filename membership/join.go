package membership

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// searchers is about how many members of a cluster look for missing ones in each round, so that
	// the load on a seed doesn't grow with the cluster.
	searchers = 8

	// A round tries this many seed addresses at once if we are alone. Otherwise it tries a few of the
	// seeds, and a few of the lost members.
	triesAlone = 8
	triesEach  = 2
)

// keepJoining runs rounds of joins until ctx ends, since memberlist never looks for a member that it
// has given up on. It calls attempted once we have company, or the first round is over.
func (g *Gossip) keepJoining(ctx context.Context, attempted func()) {
	// The first rounds come quickly, for a seed that was started at the same time as we were.
	longest := 2 * g.config.probeInterval
	for pause := longest / 16; ; pause = min(2*pause, longest) {
		g.joinAll(ctx, g.targets(ctx), attempted)
		attempted()
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause/2 + rand.N(pause)):
		}
	}
}

type target struct {
	address string
	isSeed  bool
}

// targets picks the addresses for one round. In a whole cluster that agrees there are none.
func (g *Gossip) targets(ctx context.Context) []target {
	var targets []target
	select {
	case address := <-g.disagrees:
		targets = append(targets, target{address: address})
	default:
	}

	live := g.roster.addresses()
	if len(live) > searchers && rand.N(len(live)) >= searchers {
		return targets
	}
	pick := func(addresses []string, tries int, isSeed bool) {
		rand.Shuffle(len(addresses), func(i, j int) { addresses[i], addresses[j] = addresses[j], addresses[i] })
		for _, address := range addresses {
			if tries > 0 && !live[address] {
				targets = append(targets, target{address, isSeed})
				live[address] = true // so that it is tried once
				tries--
			}
		}
	}

	seedTries := triesEach
	if len(live) == 1 {
		seedTries = triesAlone
	}
	seeds := g.resolveSeeds(ctx)
	if slices.ContainsFunc(seeds, func(address string) bool { return live[address] }) {
		g.seeded.Store(true)
	}
	pick(seeds, seedTries, true)

	var addresses []string
	_, lost := g.roster.members()
	for _, m := range lost {
		addresses = append(addresses, m.Gossip)
	}
	pick(addresses, triesEach, false)
	return targets
}

// resolveSeeds looks the seeds up itself, since memberlist would try every address of a name in turn.
func (g *Gossip) resolveSeeds(ctx context.Context) []string {
	bounded, cancel := context.WithTimeout(ctx, streamTimeout)
	defer cancel()
	addresses := make([][]string, len(g.seeds))
	var lookups sync.WaitGroup
	for i, s := range g.seeds {
		lookups.Go(func() {
			ips, err := g.config.lookup(bounded, "ip", s.host)
			if err != nil && ctx.Err() == nil {
				g.log.warn("can't look up a seed, and will keep trying", "seed", s.host, "error", err)
			}
			for _, ip := range ips {
				addresses[i] = append(addresses[i], netip.AddrPortFrom(ip.Unmap(), s.port).String())
			}
		})
	}
	lookups.Wait()
	return slices.Concat(addresses...)
}

// joinAll exchanges state with the targets, all at once, and calls found whenever we have company.
// Joins that are under way when ctx ends are left for Close to cut short.
func (g *Gossip) joinAll(ctx context.Context, targets []target, found func()) {
	done := make(chan struct{}, len(targets))
	g.mu.Lock()
	if g.mu.stopping {
		targets = nil
	}
	for _, t := range targets {
		g.joins.Go(func() {
			if _, err := g.list.Join([]string{t.address}); err == nil {
				g.seeded.Store(true)
			} else if t.isSeed && ctx.Err() == nil {
				g.log.joinFailed(t.address, err)
			}
			done <- struct{}{}
		})
	}
	g.mu.Unlock()

	for range targets {
		select {
		case <-ctx.Done():
			return
		case <-done:
			// A join that succeeds proves nothing, since the seed may be ourselves.
			if len(g.roster.addresses()) > 1 {
				found()
			}
		}
	}
}
