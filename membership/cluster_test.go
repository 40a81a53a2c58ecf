package membership

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lakecache/lakecache/ring"
)

// A cluster is members on a network in memory, with the default timing.
type cluster struct {
	testing.TB
	network
	members []*testMember // the running ones
	started int
	// uncompressed saves most of the CPU under the race detector: a compressor is 64 KiB a packet.
	uncompressed bool

	names sync.Map // of DNS name to []netip.Addr
	// newRing builds the members' rings; by default from one that has every ID.
	newRing func([]ring.Member) (*ring.Ring, error)
}

type testMember struct {
	*Gossip
	book *logBook
	ran  chan error
}

// everyNode is built once, since a build under the race detector takes a second.
var everyNode = sync.OnceValues(func() (*ring.Ring, error) {
	var members []ring.Member
	for id := 'a'; id <= 't'; id++ {
		members = append(members, ring.Member{ID: string(id)})
	}
	return ring.New(members)
})

// deriveRing returns a function that is ring.New, but instant for subsets of all.
func deriveRing(all *ring.Ring) func([]ring.Member) (*ring.Ring, error) {
	return func(members []ring.Member) (*ring.Ring, error) {
		var absent []string
		for _, m := range all.Members() {
			if !slices.Contains(members, m) {
				absent = append(absent, m.ID)
			}
		}
		if r := all.Without(absent...); len(r.Members()) == len(members) {
			return r, nil
		}
		return ring.New(members)
	}
}

func newCluster(t testing.TB, all *ring.Ring) *cluster {
	return &cluster{TB: t, network: network{ports: map[string]*port{}}, newRing: deriveRing(all)}
}

// simulate runs a test on synctest's clock, which also fails it if a goroutine is left behind.
func simulate(t *testing.T, test func(*cluster)) {
	all, err := everyNode()
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, all)
		c.uncompressed = true
		defer time.Sleep(time.Minute) // for memberlist's timers to run out
		defer c.stop()
		test(c)
	})
}

func address(n int) string { return fmt.Sprintf("10.0.%d.%d:7072", n/250, n%250) }

// start runs a member at config.Bind, or else at the next new address, from address(1) up.
func (c *cluster) start(config Config) *testMember {
	c.Helper()
	if config.Bind == "" {
		c.started++
		config.Bind = address(c.started)
	}
	m := &testMember{book: new(logBook), ran: make(chan error, 1)}
	config.Log, config.Transport, config.NewRing, config.lookup = m.book.logger(), c.listen(config.Bind), c.newRing, c.lookup
	config.uncompressed = c.uncompressed
	var err error
	if m.Gossip, err = New(config); err != nil {
		c.Fatal(err)
	}
	go func() { m.ran <- m.Run(context.Background()) }()
	c.members = append(c.members, m)
	return m
}

func (c *cluster) lookup(_ context.Context, _, host string) ([]netip.Addr, error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip}, nil
	}
	if ips, ok := c.names.Load(host); ok {
		return ips.([]netip.Addr), nil
	}
	return nil, fmt.Errorf("no such host %s", host)
}

// startNodes runs nodes that join the seeds, and waits until the whole cluster agrees.
func (c *cluster) startNodes(ids string, seeds ...string) []*testMember {
	c.Helper()
	var started []*testMember
	for id := range strings.FieldsSeq(ids) {
		started = append(started, c.start(Config{Self: Member{ID: id}, Join: seeds}))
	}
	c.await(10*time.Second, "the first ring", c.agrees)
	return started
}

// kill stops members as kill -9 would.
func (c *cluster) kill(members ...*testMember) {
	for _, m := range members {
		if err := m.Close(); err != nil {
			c.Error(err)
		}
		if err := <-m.ran; err != nil {
			c.Error(err)
		}
		c.members = slices.DeleteFunc(c.members, func(other *testMember) bool { return other == m })
	}
}

func (c *cluster) stop() { c.kill(slices.Clone(c.members)...) }

// agrees reports whether every member has one ring: that of the running nodes, at their addresses.
func (c *cluster) agrees() bool {
	var want []Member
	for _, m := range c.members {
		if self := m.process().Member; self.Role == Node && !self.Draining {
			want = append(want, self)
		}
	}
	slices.SortFunc(want, func(a, b Member) int { return strings.Compare(a.ID, b.ID) })
	return c.all(func(s *Snapshot) bool { return slices.Equal(s.Nodes, want) }) &&
		c.all(func(s *Snapshot) bool {
			return slices.EqualFunc(s.Ring.Members(), want, func(r ring.Member, m Member) bool { return r.ID == m.ID && r.Weight == m.Weight })
		})
}

func (c *cluster) all(holds func(*Snapshot) bool) bool {
	return !slices.ContainsFunc(c.members, func(m *testMember) bool { return !holds(m.Snapshot()) })
}

// await fails the test unless the condition comes to hold within the limit, and says how long it took.
func (c *cluster) await(limit time.Duration, what string, holds func() bool) time.Duration {
	c.Helper()
	start := time.Now()
	for !holds() {
		if time.Since(start) >= limit {
			for _, m := range c.members {
				s := m.Snapshot()
				c.Logf("%s sees nodes %q, draining %q, lost %q", s.Self.ID, ids(s.Nodes), ids(s.Draining), ids(s.Lost))
			}
			c.Fatalf("no sign of %s after %v", what, limit)
		}
		time.Sleep(50 * time.Millisecond)
	}
	return time.Since(start)
}

// steady fails the test if any member's snapshot changes while f runs.
func (c *cluster) steady(f func()) {
	c.Helper()
	before := map[*testMember]*Snapshot{}
	for _, m := range c.members {
		before[m] = m.Snapshot()
	}
	f()
	for m, s := range before {
		if m.Snapshot() != s {
			c.Errorf("the snapshot of %s changed:\n%s", s.Self.ID, m.book)
		}
	}
}

func key(n byte) []byte { return bytes.Repeat([]byte{n}, keyBytes) }

// A logBook keeps a member's log, from level Info up.
type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBook) logger() *slog.Logger { return slog.New(slog.NewTextHandler(b, nil)) }

func (b *logBook) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(line)
}

func (b *logBook) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *logBook) count(text string) int { return strings.Count(b.String(), text) }
