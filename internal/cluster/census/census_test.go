package census

import (
	"context"
	"fmt"
	"iter"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/fleet"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/membership"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/ring"
)

const (
	stallTimeout = 400 * time.Millisecond
	files        = 20
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func pathOf(i int) lake.Path { return lake.Path(fmt.Sprint("lake/f", i)) }
func uriOf(i int) string     { return fmt.Sprint("s3://bucket/f", i) }

// A cache holds the files numbered below held.
type cache struct {
	held, walks atomic.Int64
	restoring   atomic.Bool
}

func (c *cache) Status() node.Status {
	return node.Status{Files: int(c.held.Load()), Restoring: c.restoring.Load()}
}

func (c *cache) Mounts() lake.Mounts {
	return must(lake.NewMounts(must(lake.ParseMount("lake=s3://bucket"))))
}

func (c *cache) Extents() iter.Seq[node.Extent] {
	c.walks.Add(1)
	return func(yield func(node.Extent) bool) {
		for i := 0; i < int(c.held.Load()) && yield(node.Extent{Path: pathOf(i), Length: 1}); {
			i++
		}
	}
}

// A view is one node's snapshots.
type view struct {
	atomic.Pointer[membership.Snapshot]
	self    string
	changed chan struct{}
}

func (v *view) see(ids ...string) {
	superseded := v.changed
	v.changed = make(chan struct{})
	next := &membership.Snapshot{Self: membership.Member{ID: v.self}, Changed: v.changed}
	var members []ring.Member
	for _, id := range ids {
		next.Nodes, members = append(next.Nodes, membership.Member{ID: id}), append(members, ring.Member{ID: id, Weight: 1})
	}
	next.Ring = must(ring.New(members))
	if v.Store(next); superseded != nil {
		close(superseded)
	}
}

// A pair is the census of node a, and node b that answers it.
type pair struct {
	*Census
	t       *testing.T
	a, b    view
	cache   cache
	avoided atomic.Bool
}

// newPair takes a synctest's t. Only with serve does b have the service.
func newPair(t *testing.T, held int64, serve bool) *pair {
	p := &pair{t: t, a: view{self: "a"}, b: view{self: "b"}}
	p.cache.held.Store(held)
	p.a.see("a", "b")
	p.b.see("a", "b")
	listener, server := bufconn.Listen(1<<16), grpc.NewServer()
	if serve {
		api.RegisterCensusServer(server, NewServer(&p.cache, p.b.Load))
	}
	conn := must(grpc.NewClient("passthrough:///b", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) })))
	f := &fleet.Fleet{Snapshot: p.a.Load, Conn: func(string) (*grpc.ClientConn, error) { return conn, nil }}
	p.Census = New(f, func(string) bool { return p.avoided.Load() }, stallTimeout)
	p.expectAnything("before the census runs")

	var running sync.WaitGroup
	running.Go(func() { _ = server.Serve(listener) })
	running.Go(func() { _ = p.Run(t.Context()) })
	t.Cleanup(func() { conn.Close(); server.Stop(); running.Wait() })
	synctest.Wait()
	return p
}

func (p *pair) sleep(d time.Duration) { time.Sleep(d); synctest.Wait() }

// expect checks that b may hold just those files, of the first so many, that a owns.
func (p *pair) expect(when string, held int) {
	p.t.Helper()
	for i := range files {
		owned := p.a.Load().Ring.Preferred(nil, string(pathOf(i)), 0)[0] == "a"
		if got := p.MayHold("b", uriOf(i)); got != (owned && i < held) {
			p.t.Fatalf("%s, MayHold is %v for file %d", when, got, i)
		}
	}
}

func (p *pair) expectAnything(when string) {
	p.t.Helper()
	if !p.MayHold("b", "s3://bucket/other") {
		p.t.Fatalf("%s, b is known not to hold a file", when)
	}
}

func TestAnswersFollowWhatAPeerHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 5, true)
		p.expect("at once", 5)
		p.cache.held.Store(12)
		p.sleep(followUpAfter)
		p.expect("once the fills under way have ended", 12)
		p.cache.held.Store(files)
		p.sleep(askEvery)
		p.expect("a minute on", files)
		if walks := p.cache.walks.Load(); walks > 4 || p.Unknown() != 0 || !p.MayHold("stranger", uriOf(0)) {
			t.Errorf("%d walks, and %d peers unknown", walks, p.Unknown())
		}
		if allocs := testing.AllocsPerRun(10, func() { p.MayHold("b", "s3://bucket/f1") }); allocs > 0 {
			t.Errorf("MayHold allocates %v times", allocs)
		}
	})
}

func TestAPeerWithAnotherRingIsBelievedOnlyIfItIsEmpty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 0, true)
		p.a.see("a", "b", "c")
		synctest.Wait()
		p.expect("while b is empty", 0)
		p.cache.held.Store(files)
		p.sleep(minRetry)
		p.expectAnything("while the rings differ")
		p.b.see("a", "b", "c")
		p.sleep(2 * minRetry)
		p.expect("once they agree", files)
	})
}

func TestOnlyAChangeOfNodesVoidsTheAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, files, true)
		p.cache.restoring.Store(true) // so b gives no further answer
		p.a.see("a", "b")
		synctest.Wait()
		p.expect("after a snapshot with the same nodes", files)
		p.a.see("a", "b", "c")
		p.b.see("a", "b", "c")
		p.expectAnything("as the ring changes")
		p.sleep(time.Second)
		p.expectAnything("while b restores")
	})
}

func TestAReleasedPeerMayHoldAnything(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 0, false)
		if p.expectAnything("with no service"); p.Unknown() != 1 {
			t.Errorf("%d peers are unknown", p.Unknown())
		}
	})
}

func TestANodeThatWasOutOfReachAsksAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, 0, true)
		p.sleep(2 * followUpAfter)
		p.cache.held.Store(10)
		p.round.Load().awake.Store(new(time.Now().Add(-2 * stallTimeout)))
		p.expectAnything("on waking from a freeze")
		p.sleep(stallTimeout)
		p.expect("after a freeze", 10)

		p.sleep(2 * followUpAfter)
		p.cache.held.Store(files)
		p.avoided.Store(true)
		p.sleep(stallTimeout)
		p.avoided.Store(false)
		p.expect("after a partition", files)
	})
}

func TestALargeCacheIsWalkedOnceForAllAskersAndItsListIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c cache
		c.held.Store(3 * maxFiles)
		b := view{self: "b"}
		b.see("a", "b")
		s := NewServer(&c, b.Load)
		var complete []bool
		for _, owner := range []string{"a", "draining"} {
			complete = append(complete, must(s.Take(t.Context(), &api.CensusRequest{Owner: owner, Ring: b.Load().Ring.Fingerprint()})).GetComplete())
		}
		if !slices.Equal(complete, []bool{false, true}) || c.walks.Load() != 1 {
			t.Errorf("complete: %v, after %d walks", complete, c.walks.Load())
		}
	})
}
