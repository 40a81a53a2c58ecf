package splice_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/internal/cluster/splice"
	"github.com/lakecache/lakecache/internal/network"
	"github.com/lakecache/lakecache/internal/serve/http1"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/local"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	pageBytes = 64 << 10
	fileBytes = 12 << 20
	heldBytes = 10 << 20
	name      = "a file & 100% of +its=name"
)

// A pair is a node that holds the start of a file, and another's way to it. It stands in for gRPC itself.
type pair struct {
	node.Peers
	t     *testing.T
	data  []byte
	owner *node.Node
	uri   string
	want  lake.Want

	address   string // the owner's, or that of something in its place
	restBytes atomic.Int64
}

// settled makes a new file cacheable at once.
type settled struct{ origin.Origin }

func (o settled) Stat(ctx context.Context, key string) (lake.Info, error) {
	info, err := o.Origin.Stat(ctx, key)
	info.SettlesAt = time.Time{}
	return info, err
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newPair(t *testing.T) *pair {
	p, root := &pair{t: t, data: make([]byte, fileBytes)}, t.TempDir()
	_, _ = rand.NewChaCha8([32]byte{}).Read(p.data)
	if err := os.WriteFile(filepath.Join(root, name), p.data, 0o644); err != nil {
		t.Fatal(err)
	}
	mount := must(lake.ParseMount("lake=" + root))
	folder := must(local.New(&mount))
	p.owner = must(node.New(node.Config{
		Dirs: []string{t.TempDir()}, CapacityBytes: 1 << 30, PageBytes: pageBytes,
		Mounts: must(lake.NewMounts(mount)), Origins: map[string]origin.Origin{"lake": settled{folder}},
	}))
	t.Cleanup(func() { p.owner.Close(); folder.Close() })
	file := must(p.owner.Open(t.Context(), lake.Request{Path: "lake/" + name}))
	must(file.Copy(t.Context(), node.WriterSink(io.Discard), 0, heldBytes))
	p.uri, p.want = mount.FileURI(name), file.Info().Want()
	p.address = p.serve(time.Minute, func(x *http1.Exchange) { splice.Serve(x, p.owner, auth.NewGuard(nil)) })
	return p
}

func (p *pair) serve(stall time.Duration, handle func(*http1.Exchange)) (address string) {
	server := http1.New(http1.Config{
		Handle: handle, Refuse: func(x *http1.Exchange, status int, _ string) { x.Answer(status, nil, nil) }, Log: slog.New(slog.DiscardHandler),
		MaxConnections: 100, HeaderTimeout: time.Minute, IdleTimeout: time.Minute, StallTimeout: stall,
	})
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	served := make(chan error)
	go func() { served <- server.Serve(l) }()
	p.t.Cleanup(func() {
		if err := errors.Join(server.Shutdown(context.Background()), <-served); err != nil {
			p.t.Error(err)
		}
	})
	return l.Addr().String()
}

func (p *pair) Read(_ context.Context, _, _ string, _ lake.Request, off, n int64, dst io.Writer) (tally lake.Tally, err error) {
	p.restBytes.Add(n)
	written, err := dst.Write(p.data[off : off+n])
	tally.Bytes[lake.MissCold] = int64(written)
	return tally, err
}

// read reads a range into dst through peers that have no history.
func (p *pair) read(ctx context.Context, off, n int64, dst io.Writer) (lake.Tally, error) {
	peers := splice.NewPeers(p, network.Of(context.Background()), 400*time.Millisecond, func() string { return "" }, func(string) string { return p.address })
	running, stop := context.WithCancel(context.Background())
	var ran sync.WaitGroup
	ran.Go(func() { _ = peers.Run(running) })
	defer ran.Wait()
	defer stop()
	return peers.Read(ctx, "owner", p.uri, lake.Request{Want: p.want, Purpose: lake.ForPeer}, off, n, dst)
}

// front relays a range to an HTTP client, as a node's S3 port does, and reports how each read went.
func (p *pair) front(stall time.Duration, off, n int64) (url string, tallies chan lake.Tally) {
	tallies = make(chan lake.Tally, 1)
	return "http://" + p.serve(stall, func(x *http1.Exchange) {
		x.Start(http.StatusOK, nil, n)
		tally, _ := p.read(x.Context(), off, n, x)
		tallies <- tally
	}), tallies
}

func get(url string) *http.Response {
	return must((&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(url))
}

// spliced reads a range both into a plain writer and into a socket, checks every byte, and returns
// how many came by the shortcut each time.
func (p *pair) spliced(off, n int64) [2]int64 {
	p.t.Helper()
	var plain bytes.Buffer
	first, err := p.read(p.t.Context(), off, n, struct{ io.Writer }{&plain})
	url, tallies := p.front(time.Minute, off, n)
	response := get(url)
	defer response.Body.Close()
	relayed, relayErr := io.ReadAll(response.Body)
	second, want := <-tallies, p.data[off:off+n]
	if !bytes.Equal(plain.Bytes(), want) || !bytes.Equal(relayed, want) || first.Delivered() != n || second.Delivered() != n {
		p.t.Fatalf("%d bytes at %d came wrong: %v, %v", n, off, err, relayErr)
	}
	return [2]int64{first.CacheBytes(), second.CacheBytes()}
}

// expect tries again after a shortfall, since a busy machine can use up the shortcut's patience.
func (p *pair) expect(off, n, spliced int64) {
	p.t.Helper()
	var got [2]int64
	for range 20 {
		if got = p.spliced(off, n); got == [2]int64{spliced, spliced} {
			return
		}
	}
	p.t.Errorf("of %d bytes at %d, %v came by the shortcut, want %d", n, off, got, spliced)
}

func TestTheOwnerSendsWhatItHoldsAndFetchesNothing(t *testing.T) {
	p := newPair(t)
	before := p.owner.Status()
	p.expect(5, 1, 1)
	p.expect(pageBytes-100, 4096, 4096)
	p.expect(3, 3<<20, 3<<20)
	p.expect(heldBytes-100_000, 300_000, 100_000)
	p.expect(heldBytes, 1000, 0)

	p.owner.SetBypass(true)
	p.expect(0, 1000, 0)
	p.owner.SetBypass(false)
	p.want.Tag = "another"
	p.expect(0, 1000, 0)
	p.uri = "file:///not/mounted"
	p.expect(0, 1000, 0)
	if after := p.owner.Status(); after.OriginFetchedBytes != before.OriginFetchedBytes || after.Served.Reads != before.Served.Reads {
		t.Errorf("the owner fetched bytes, or counted them as served: %+v", after)
	}
}

func TestACrowdedOwnerKeepsItsConnectionsForClients(t *testing.T) {
	p := newPair(t)
	p.expect(0, 1000, 1000)
	for range 50 {
		conn := must(net.Dial("tcp", p.address))
		t.Cleanup(func() { conn.Close() })
	}
	if got := p.spliced(0, 1000); got != [2]int64{} {
		t.Errorf("%v bytes came by the shortcut", got)
	}
}

func TestABrokenAnswerCostsOnlyTheShortcut(t *testing.T) {
	p := newPair(t)
	const off, n, part = 11, 1 << 20, 300_000
	answer := func(x *http1.Exchange, length, sent int64) {
		_, nonce, _ := bytes.Cut(x.Request.RequestURI(), []byte("nonce="))
		x.Start(http.StatusOK, http1.Fields(nil).Add("X-Nonce", string(nonce)), length)
		_, _ = x.Write(p.data[off:][:sent])
	}
	for fault, c := range map[string]struct {
		handle  func(*http1.Exchange)
		spliced int64
	}{
		"a refusal":          {func(x *http1.Exchange) { x.Answer(http.StatusForbidden, nil, []byte("no")) }, 0},
		"another service":    {func(x *http1.Exchange) { x.Answer(http.StatusOK, nil, make([]byte, n)) }, 0},
		"too many bytes":     {func(x *http1.Exchange) { answer(x, n+1, n+1) }, 0},
		"a reset":            {func(*http1.Exchange) {}, 0},
		"silence":            {func(*http1.Exchange) { <-t.Context().Done() }, 0},
		"silence in mid-air": {func(x *http1.Exchange) { answer(x, n, part); <-t.Context().Done() }, part},
	} {
		var fired atomic.Bool
		p.address = p.serve(time.Minute, func(x *http1.Exchange) { fired.Store(true); c.handle(x) })
		if p.expect(off, n, c.spliced); !fired.Load() {
			t.Errorf("%s: the shortcut wasn't tried", fault)
		}
	}
	p.address = p.serve(time.Minute, func(x *http1.Exchange) { answer(x, n, part) })
	if got := p.spliced(off, n); max(got[0], got[1]) > part {
		t.Errorf("an answer that broke off after %d bytes gave %v", part, got)
	}
}

func TestASlowClientGetsEveryByte(t *testing.T) {
	p := newPair(t)
	url, tallies := p.front(time.Minute, 0, heldBytes)
	response := get(url)
	defer response.Body.Close()
	var got bytes.Buffer
	for range 3 {
		time.Sleep(150 * time.Millisecond)
		must(io.CopyN(&got, response.Body, 2<<20))
	}
	must(io.Copy(&got, response.Body))
	if tally := <-tallies; !bytes.Equal(got.Bytes(), p.data[:heldBytes]) || tally.Delivered() != heldBytes {
		t.Errorf("got %d bytes, or wrong ones; the tally is %v", got.Len(), tally.Bytes)
	}
}

func TestAClientThatFailsEndsTheRead(t *testing.T) {
	for _, leaves := range []bool{true, false} {
		t.Run(fmt.Sprint("leaves=", leaves), func(t *testing.T) {
			p := newPair(t)
			url, tallies := p.front(300*time.Millisecond, 0, heldBytes)
			response := get(url)
			defer response.Body.Close()
			if leaves {
				response.Body.Close()
			}
			if tally := <-tallies; tally.Delivered() >= heldBytes {
				t.Fatalf("the socket took all %d bytes", tally.Delivered())
			}
			if got, err := io.ReadAll(response.Body); err == nil || !bytes.HasPrefix(p.data, got) {
				t.Errorf("the client got %d bytes, which are wrong or look whole: %v", len(got), err)
			}
		})
	}
}

func TestConnectionsAreReusedAndNeverMixAnswers(t *testing.T) {
	p := newPair(t)
	var mu sync.Mutex
	requests := map[*http1.Exchange]int{} // an exchange lasts as long as its connection
	p.address = p.serve(time.Minute, func(x *http1.Exchange) {
		mu.Lock()
		requests[x]++
		mu.Unlock()
		splice.Serve(x, p.owner, auth.NewGuard(nil))
	})
	peers := splice.NewPeers(p, network.Of(t.Context()), 400*time.Millisecond, func() string { return "" }, func(string) string { return p.address })
	var wg sync.WaitGroup
	wg.Go(func() { _ = peers.Run(t.Context()) })
	t.Cleanup(wg.Wait)
	reused := func() bool {
		mu.Lock()
		defer mu.Unlock()
		for _, n := range requests {
			if n >= 10 {
				return true
			}
		}
		return false
	}
	var readers sync.WaitGroup
	deadline := time.Now().Add(time.Minute)
	for seed := range uint64(4) {
		readers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 1))
			for i := 0; i < 100 || !reused() && time.Now().Before(deadline); i++ {
				n := 1 + random.Int64N(1<<random.IntN(20))
				off := random.Int64N(fileBytes - n)
				var got bytes.Buffer
				_, err := peers.Read(t.Context(), "owner", p.uri, lake.Request{Want: p.want, Purpose: lake.ForPeer}, off, n, &got)
				if err != nil || !bytes.Equal(got.Bytes(), p.data[off:off+n]) {
					t.Errorf("seed %d: %d bytes at %d came wrong: %v", seed, n, off, err)
				}
			}
		})
	}
	if readers.Wait(); !reused() {
		t.Error("no connection was used ten times")
	}
}
