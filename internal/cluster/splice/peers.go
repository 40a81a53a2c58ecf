package splice

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/lakecache/lakecache/internal/network"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
)

const (
	// maxConns bounds the connections to one node, which count among its clients'.
	maxConns = 32
	// idleTime is how long an unused connection is kept, at least; it is closed within twice that.
	idleTime = 2 * time.Second
	// restTime is how long a node that failed to answer is left to gRPC.
	restTime = time.Second
)

// Peers is a [node.Peers] that takes the shortcut where it can. It is safe for concurrent use.
type Peers struct {
	node.Peers
	network network.Network
	// patience is the longest silence before a read goes on over gRPC, which can tell slow from dead. An
	// owner that was only slow then counts the read twice.
	patience time.Duration
	token    func() string
	address  func(id string) string

	mu      sync.Mutex // leaf lock
	pools   map[string]*pool
	stopped bool
}

// A pool holds the connections to one address.
type pool struct {
	idle      []*conn // the most recently used last
	busy      int
	restUntil time.Time
}

// NewPeers puts the shortcut in front of other peers. address gives a node's S3 port, or "" for a node
// that isn't worth trying.
func NewPeers(others node.Peers, over network.Network, stallTimeout time.Duration, token func() string, address func(id string) string) *Peers {
	return &Peers{Peers: others, network: over, patience: stallTimeout / 4, token: token, address: address, pools: map[string]*pool{}}
}

// Read implements [node.Peers].
func (p *Peers) Read(ctx context.Context, id, uri string, r lake.Request, off, n int64, dst io.Writer) (tally lake.Tally, err error) {
	var spliced int64
	if r.Purpose == lake.ForPeer {
		spliced = p.readHeld(ctx, p.address(id), uri, &r, off, n, dst)
	}
	if spliced < n {
		if err = ctx.Err(); err == nil {
			tally, err = p.Peers.Read(ctx, id, uri, r, off+spliced, n-spliced, dst)
		}
	}
	tally.Bytes[lake.FromCache] += spliced
	return tally, err
}

// readHeld returns how many bytes dst took. Why there were no more is for the next way to find out.
func (p *Peers) readHeld(ctx context.Context, address, uri string, r *lake.Request, off, n int64, dst io.Writer) (done int64) {
	from, c := p.acquire(address)
	if from == nil {
		return 0
	}
	var held int64
	var err error
	if c == nil {
		c, err = dial(ctx, p.network, address, p.patience)
	}
	if err == nil {
		held, err = c.ask(p.token(), uri, r.Want, off, n)
	}
	silent := err != nil && ctx.Err() == nil
	if held > 0 {
		if r.Watcher != nil {
			r.Watcher.Serving(lake.FromCache)
		}
		done, err = c.copyTo(ctx, dst, held)
	}
	if c != nil && (err != nil || c.header.ConnectionClose()) {
		c.socket.Close()
		c = nil
	}
	p.release(from, c, silent)
	return done
}

// acquire takes a place in an address's pool, if there is one, and an idle connection if there is one.
func (p *Peers) acquire(address string) (from *pool, c *conn) {
	if address == "" {
		return nil, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if from = p.pools[address]; from == nil {
		from = new(pool)
		p.pools[address] = from
	}
	if from.busy == maxConns || time.Now().Before(from.restUntil) {
		return nil, nil
	}
	from.busy++
	if last := len(from.idle) - 1; last >= 0 {
		c, from.idle = from.idle[last], from.idle[:last]
	}
	return from, c
}

// release gives back a place, and a connection that is fit for reuse or nil.
func (p *Peers) release(to *pool, c *conn, silent bool) {
	now := time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	to.busy--
	if c != nil {
		c.idleSince, to.idle = now, append(to.idle, c)
	}
	if silent {
		to.restUntil = now.Add(restTime)
	}
	if silent || p.stopped {
		to.closeIdle(now)
	}
}

// closeIdle closes the connections that haven't been used after a time.
func (p *pool) closeIdle(since time.Time) {
	for ; len(p.idle) > 0 && !p.idle[0].idleSince.After(since); p.idle = p.idle[1:] {
		p.idle[0].socket.Close()
	}
}

// Run closes unused connections until ctx ends, and from then on keeps none.
func (p *Peers) Run(ctx context.Context) error {
	for stopped := false; !stopped; {
		keep := idleTime
		select {
		case <-ctx.Done():
			stopped, keep = true, 0
		case <-time.After(idleTime):
		}
		p.mu.Lock()
		p.stopped = stopped
		now := time.Now()
		for address, pool := range p.pools {
			if pool.closeIdle(now.Add(-keep)); pool.busy+len(pool.idle) == 0 && now.After(pool.restUntil) {
				delete(p.pools, address)
			}
		}
		p.mu.Unlock()
	}
	return nil
}
