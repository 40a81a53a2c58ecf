package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/ring"
	"github.com/lakecache/lakecache/wire"
)

// ErrUnavailable means that a node or router is down, stalled or broken. A [Client] returns it
// only once it has tried them all.
var ErrUnavailable = errors.New("unavailable")

// PeersConfig configures [Peers]. Every field is optional.
type PeersConfig struct {
	// Token is asked for each call's bearer token. An empty one is not sent.
	Token func() string
	// Credentials secure the connections. Nil means plain text.
	Credentials credentials.TransportCredentials
	// Dial connects to a node. The default is TCP.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// StallTimeout is as in [Config].
	StallTimeout time.Duration
	// Log hears when a node is avoided, and when it is back.
	Log *slog.Logger
}

// A Node says where to reach a cache node.
type Node struct {
	ID string
	// GRPC is the address, as host:port.
	GRPC string
}

// Peers is the rest of the cluster as a cache node or a router sees it: a connection to each node,
// and reads from one node at a time. Programs that read files want a [Client].
//
// It is safe for concurrent use.
type Peers struct {
	options      []grpc.DialOption
	stallTimeout time.Duration
	log          *slog.Logger

	set atomic.Pointer[peerSet]

	mu     sync.Mutex // orders changes of set
	closed bool
}

// A peerSet is immutable.
type peerSet struct {
	ring *ring.Ring // may be nil
	all  []*peer    // in the order given to Update
	byID map[string]*peer
}

// NewPeers returns Peers that know no node yet.
func NewPeers(config PeersConfig) *Peers {
	transport := config.Credentials
	if transport == nil {
		transport = insecure.NewCredentials()
	}
	p := &Peers{
		options:      append(wire.DialOptions(), grpc.WithTransportCredentials(transport)),
		stallTimeout: cmp.Or(config.StallTimeout, defaultStallTimeout),
		log:          cmp.Or(config.Log, slog.New(slog.DiscardHandler)),
	}
	if config.Dial != nil {
		p.options = append(p.options, grpc.WithContextDialer(config.Dial))
	}
	if config.Token != nil {
		p.options = append(p.options, grpc.WithPerRPCCredentials(bearer(config.Token)))
	}
	p.set.Store(&peerSet{})
	return p
}

// Update replaces the nodes and the ring. Calls in flight to a node that left or moved fail. It
// waits for no network.
func (p *Peers) Update(nodes []Node, r *ring.Ring) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		p.replace(nodes, r)
	}
}

func (p *Peers) replace(nodes []Node, r *ring.Ring) {
	old, set := p.set.Load(), &peerSet{ring: r, byID: make(map[string]*peer, len(nodes))}
	for _, node := range nodes {
		if set.byID[node.ID] != nil {
			continue
		}
		peer := old.byID[node.ID]
		if peer == nil || peer.Node != node {
			var err error
			if peer, err = newPeer(node, p.options, p.log); err != nil {
				p.log.Warn("leaving out a node", "error", err)
				continue
			}
		}
		set.all, set.byID[node.ID] = append(set.all, peer), peer
	}
	p.set.Store(set)
	for id, peer := range old.byID {
		if set.byID[id] != peer {
			peer.close()
		}
	}
}

// Preferred appends the IDs of the nodes that prefer a section, best first, avoided or not. It
// allocates only if dst lacks the room for [ring.Choices] more.
func (p *Peers) Preferred(dst []string, path lake.Path, section int64) []string {
	if r := p.set.Load().ring; r != nil {
		return r.Preferred(dst, string(path), section)
	}
	return dst
}

// Read copies [off, off+n) of version r.Want of the file at an origin URI from one node to dst,
// with no failover. It fails with [ErrUnavailable] at once if the node is down or avoided, and
// after the stall timeout if it goes silent. Time spent in dst is no stall.
//
// The tally counts exactly the bytes that dst took, also on failure, by their source as that node
// saw it. With the purpose [lake.Upkeep], dst is unused and the tally is of the bytes loaded. With
// [lake.Probe], dst gets only bytes that have been checked on arrival.
//
// r.Watcher hears of each source, and of waiting on either side. Some of those calls come from
// another goroutine, but none overlaps another, a write to dst, or the return.
func (p *Peers) Read(ctx context.Context, id, uri string, r lake.Request, off, n int64, dst io.Writer) (lake.Tally, error) {
	peer, err := p.live(id)
	if err != nil {
		return lake.Tally{}, err
	}
	if !r.Want.Named() {
		return lake.Tally{}, fmt.Errorf("%w: a read between nodes must name its version", lake.ErrInvalid)
	}
	request := &api.ReadRequest{Path: uri, Offset: off, Length: &n, Purpose: api.Purpose(r.Purpose), Context: contextOf(&r)}
	s, err := peer.open(ctx, request, p.stallTimeout, r.Watcher)
	if err != nil {
		return lake.Tally{}, err
	}
	if r.Purpose == lake.Upkeep {
		err = s.finish()
		s.close()
		return s.reported, err
	}
	var vet func([]byte, *uint32) error
	if r.Purpose == lake.Probe {
		vet = p.vetter(ctx, peer, request)
	}
	if err = s.writeTo(dst, vet); err == nil {
		_ = s.finish() // with every byte delivered, a failure costs only the node's figures
	}
	return s.close(), err
}

func contextOf(r *lake.Request) *api.ReadContext {
	return &api.ReadContext{Version: wire.Version(r.Want), Scope: string(r.Scope), QueryId: r.QueryID, CacheHere: r.CacheHere}
}

// Check asks one node for the version of the file at an origin URI, and for how long ago it was checked.
// A node of a release that can't say gives [lake.ErrUnsupported].
func (p *Peers) Check(ctx context.Context, id, uri string, c lake.Check) (lake.Description, error) {
	peer, err := p.live(id)
	if err != nil {
		return lake.Description{}, err
	}
	var answer *api.FileInfo
	err = peer.call(ctx, p.stallTimeout, func(ctx context.Context, conn *grpc.ClientConn) (err error) {
		answer, err = api.NewReaderClient(conn).Stat(ctx, &api.StatRequest{Path: uri, Context: contextOf(&c.Request), Check: wire.Check(&c)})
		return err
	})
	if err != nil {
		return lake.Description{}, err
	}
	d, ok := wire.ParseChecked(answer)
	if !ok {
		err = fmt.Errorf("%w: %s doesn't say when it checked a version", lake.ErrUnsupported, id)
	}
	return d, err
}

// live returns a node that isn't avoided.
func (p *Peers) live(id string) (*peer, error) {
	peer, err := p.peer(id)
	if err == nil && peer.avoided.Load() {
		err = fmt.Errorf("%s at %s: %w: avoided until it answers again", id, peer.GRPC, ErrUnavailable)
	}
	return peer, err
}

// Conn returns the connection to a node, avoided or not, for calls other than reads. The caller
// must not close it.
func (p *Peers) Conn(id string) (*grpc.ClientConn, error) {
	peer, err := p.peer(id)
	if err != nil {
		return nil, err
	}
	return peer.conn, nil
}

func (p *Peers) peer(id string) (*peer, error) {
	if peer := p.set.Load().byID[id]; peer != nil {
		return peer, nil
	}
	return nil, fmt.Errorf("%s: %w: not a live node", id, ErrUnavailable)
}

// Avoided returns the sorted IDs of the nodes that failed, and have passed no health check since.
func (p *Peers) Avoided() []string {
	var ids []string
	for _, peer := range p.set.Load().all {
		if peer.avoided.Load() {
			ids = append(ids, peer.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

// Avoids reports whether [Peers.Avoided] would list a node.
func (p *Peers) Avoids(id string) bool {
	peer := p.set.Load().byID[id]
	return peer != nil && peer.avoided.Load()
}

// Close drops every node for good. It never fails.
func (p *Peers) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.replace(nil, nil)
	return nil
}

// bearer sends a token with each call.
type bearer func() string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	if token := b(); token != "" {
		return map[string]string{"authorization": "Bearer " + token}, nil
	}
	return nil, nil
}

// RequireTransportSecurity is false because TLS is optional on every listener.
func (bearer) RequireTransportSecurity() bool { return false }
