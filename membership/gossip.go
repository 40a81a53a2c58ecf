// Package membership finds the members of a cluster by gossip, and hands out immutable snapshots of
// them together with their ring.
//
// A member is known by its ID, wherever it runs: one that restarts at a new address is back in its
// place as soon as the news has spread. Partitions heal, and seeds that restart are found, without
// help. Members that see the same nodes have the same ring, but a crash takes seconds to notice, so
// readers must fail over without waiting for a snapshot.
package membership

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/lakecache/lakecache/ring"
)

// A Gossip is one process's part in a cluster. Its methods are safe for concurrent use.
type Gossip struct {
	config  Config
	seeds   []seed
	log     *logger
	list    *memberlist.Memberlist
	keyring *memberlist.Keyring
	roster  *roster

	snapshot   atomic.Pointer[Snapshot]
	seeded     atomic.Bool
	joined     chan struct{}
	markJoined func()
	disagrees  chan string // the address of a member whose roster differs from ours
	joins      sync.WaitGroup

	open     context.Context // ends at Close
	shutDown context.CancelFunc

	// Only New, and then follow, use these.
	base    *ring.Ring    // the last ring built; a snapshot's ring is this less the absent nodes
	changed chan struct{} // the current snapshot's Changed

	// turn is held around announcements and the shutdown, which memberlist can't have overlap. It is
	// taken before mu, and is a channel so that waiting for it can end with a context.
	turn chan struct{}
	mu   struct {
		sync.Mutex
		self     process
		stopping bool // no more joins may start
	}
}

// New binds the gossip address and starts answering there. [Gossip.Run] joins the cluster, and
// [Gossip.Close] frees the address.
func New(config Config) (*Gossip, error) {
	g := &Gossip{
		joined: make(chan struct{}), changed: make(chan struct{}),
		disagrees: make(chan string, 1), turn: make(chan struct{}, 1),
		keyring: new(memberlist.Keyring),
	}
	g.markJoined = sync.OnceFunc(func() { close(g.joined) })
	if err := g.configure(config); err != nil {
		return nil, fmt.Errorf("gossip: %w", err)
	}
	if err := g.start(); err != nil {
		return nil, fmt.Errorf("gossip: %w", err)
	}
	g.open, g.shutDown = context.WithCancel(context.Background())
	g.snapshot.Store(new(Snapshot))
	g.publish()
	return g, nil
}

func (g *Gossip) configure(config Config) (err error) {
	if err := config.complete(); err != nil {
		return err
	}
	g.config = config
	g.log = &logger{Logger: config.Log, cluster: config.Cluster, warned: map[string]time.Time{}}
	if g.seeds, err = parseSeeds(config.Join); err != nil {
		return err
	}
	if err := installKeys(g.keyring, config.Keys); err != nil {
		return err
	}
	var alone []ring.Member
	if config.Self.Role == Node {
		alone = []ring.Member{{ID: config.Self.ID, Weight: config.Self.Weight}}
	}
	g.base, err = config.NewRing(alone)
	return err
}

func (g *Gossip) start() (err error) {
	config := g.config.forMemberlist()
	config.Logger = log.New(g.log, "", 0)
	if config.Transport = g.config.Transport; config.Transport == nil {
		if config.Transport, err = listen(g.config.Bind, config.Logger); err != nil {
			return err
		}
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, config.Transport.Shutdown())
		}
	}()

	ip, port, err := advertised(config.Transport, g.config.Advertise)
	if err != nil {
		return err
	}
	config.AdvertiseAddr, config.AdvertisePort = ip.String(), port
	self, err := g.config.Self.at(ip, port)
	if err != nil {
		return err
	}
	g.mu.self = process{Member: self, StartedMillis: time.Now().UnixMilli()}
	if err := g.mu.self.checkSize(); err != nil {
		return err
	}

	// memberlist refuses a known name at a new address for over a minute, so each run has its own.
	config.Name = self.ID + "@" + rand.Text()[:10]
	g.roster = newRoster(config.Name, g.config.Log)
	config.Events, config.Delegate, config.Ping = g.roster, delegate{g}, delegate{g}
	config.Keyring = g.keyring
	g.list, err = memberlist.Create(config)
	return err
}

// Run joins the cluster, keeps it whole and keeps the snapshot current, until ctx ends or g is
// closed. It then returns nil: a seed that is down is no error. Call it once.
func (g *Gossip) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(g.open, cancel)()

	attempted := make(chan struct{})
	var joiner sync.WaitGroup
	joiner.Go(func() { g.keepJoining(ctx, sync.OnceFunc(func() { close(attempted) })) })
	g.follow(ctx, attempted)
	joiner.Wait()
	return nil
}

// Joined is closed once the first attempt to join has ended, well or not, and the snapshot has the
// ring of the nodes that it found.
func (g *Gossip) Joined() <-chan struct{} { return g.joined }

// Seeded reports whether this member has reached a seed, which may be itself, or has met another member, or
// has no seeds. Until then there may be a cluster that it knows nothing of.
func (g *Gossip) Seeded() bool {
	if !g.seeded.Load() && (len(g.seeds) == 0 || len(g.roster.addresses()) > 1) {
		g.seeded.Store(true)
	}
	return g.seeded.Load()
}

// Snapshot returns the current view of the cluster. It takes no lock.
func (g *Gossip) Snapshot() *Snapshot { return g.snapshot.Load() }

func (g *Gossip) process() process {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.mu.self
}

// SetDraining takes this node off the ring, or puts it back. Snapshots follow as the news spreads.
func (g *Gossip) SetDraining(draining bool) { g.amend(func(m *Member) { m.Draining = draining }) }

// SetSettings replaces this member's Settings and Writes. Snapshots follow as the news spreads.
func (g *Gossip) SetSettings(hash uint64, writes Writes) {
	g.amend(func(m *Member) { m.Settings, m.Writes = hash, writes })
}

func (g *Gossip) amend(change func(*Member)) {
	g.turn <- struct{}{}
	defer func() { <-g.turn }()
	g.mu.Lock()
	stopping := g.mu.stopping
	if !stopping {
		change(&g.mu.self.Member)
	}
	g.mu.Unlock()
	if !stopping {
		g.announce(0)
	}
}

// announce gossips our metadata, and waits a while for that to be sent. It needs the turn.
func (g *Gossip) announce(wait time.Duration) {
	// memberlist drops an update that coincides with its answer to a rumour of our death.
	for !g.roster.announces(g.process()) {
		// Its only error is that the wait is over, and zero would wait for ever.
		_ = g.list.UpdateNode(max(wait, 1))
	}
}

// Leave tells the others that this member is going, so that they drop it at once and don't count it
// as lost. It takes about a second, and ends by ctx's deadline. There is no way back in.
func (g *Gossip) Leave(ctx context.Context) error {
	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
	case <-ctx.Done():
		return fmt.Errorf("gossip: leave: %w", ctx.Err())
	}
	g.mu.Lock()
	stopping := g.mu.stopping
	g.mu.stopping, g.mu.self.Leaving = true, true
	g.mu.Unlock()
	if stopping {
		return nil // memberlist would panic after a shutdown
	}

	g.tellAll(farewell + g.roster.self)
	wait := max(2*g.config.probeInterval, time.Second)
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/2)
	}
	// The flag must be out first, since the leave replaces it in the queue of news.
	g.announce(wait)
	if err := g.list.Leave(max(wait, 1)); err != nil {
		// As when the whole cluster stops at once. Any member that is left finds out by probing.
		g.log.Debug("the news of our leaving was not all sent", "error", err)
	}
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("gossip: leave: %w", err)
	}
	return nil
}

// tellAll sends every live member a packet. If one is lost, the same news follows by gossip.
func (g *Gossip) tellAll(message string) {
	for address := range g.roster.addresses() {
		_ = g.list.SendToAddress(memberlist.Address{Addr: address}, []byte(message))
	}
}

// Close stops the gossip and frees its address. Without [Gossip.Leave] first, the others take it
// for a crash. The last snapshot stays available.
func (g *Gossip) Close() error {
	g.turn <- struct{}{}
	defer func() { <-g.turn }()
	g.mu.Lock()
	g.mu.stopping = true
	g.mu.Unlock()

	g.shutDown()
	err := g.list.Shutdown()
	g.joins.Wait()
	return err
}
