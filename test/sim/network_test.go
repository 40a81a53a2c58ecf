//go:build linux

package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/lakecache/lakecache/ring"
)

// A fabric is a network in memory, which gives every wait to the virtual clock.
type fabric struct {
	mu        sync.Mutex // guards all of the fabric's hosts and connections too
	listeners map[string]*listener
	gossips   map[string]*transport
	conns     map[*conn]bool
	rules     []*rule
	mended    chan struct{} // closed and replaced when a rule is lifted
}

func newFabric() *fabric {
	return &fabric{listeners: map[string]*listener{}, gossips: map[string]*transport{}, conns: map[*conn]bool{}, mended: make(chan struct{})}
}

// A rule is a fault of the links that it matches, each of which goes one way between two machines.
type rule struct {
	matches func(from, to string) bool
	// A link that is cut drops packets, and holds up streams until it is mended, as TCP would.
	cuts    bool
	delay   time.Duration
	loss    float64 // of packets; a stream is delayed by a retransmission instead
	touched atomic.Int64
}

func (f *fabric) impose(r *rule) (lift func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rules = append(f.rules, r)
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.rules = slices.DeleteFunc(f.rules, func(other *rule) bool { return other == r })
		close(f.mended)
		f.mended = make(chan struct{})
	}
}

// isCut needs mu.
func (f *fabric) isCut(from, to string) (cut bool) {
	for _, r := range f.rules {
		if r.cuts && from != to && r.matches(from, to) {
			r.touched.Add(1)
			cut = true
		}
	}
	return cut
}

// transit returns how long a packet takes, and whether it is lost. It needs mu.
func (f *fabric) transit(from, to string) (delay time.Duration, lost bool) {
	for _, r := range f.rules {
		if drops := rand.Float64() < r.loss; (drops || r.delay > 0) && from != to && r.matches(from, to) {
			r.touched.Add(1)
			delay, lost = max(delay, r.delay), lost || drops
		}
	}
	return delay + 100*time.Microsecond + rand.N(400*time.Microsecond), lost
}

// reset breaks the connections that match, and returns how many there were.
func (f *fabric) reset(matches func(from, to string) bool) (n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for c := range f.conns {
		if matches(c.host.name, c.peer.host.name) {
			c.close(syscall.ECONNRESET)
			n++
		}
	}
	return n
}

// A host is one run of a process, as the network sees it. It is a network.Network.
type host struct {
	fabric *fabric
	name   string // of its machine
	ip     string
	dead   bool
}

// kill closes the host's sockets as the kernel would, and refuses it new ones.
func (h *host) kill() {
	f := h.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	h.dead = true
	for c := range f.conns {
		if c.host == h {
			c.close(syscall.ECONNRESET)
		}
	}
}

type listener struct {
	host    *host
	address net.Addr
	backlog chan net.Conn
	closed  chan struct{}
	close   func()
}

func tcpAddr(address string) net.Addr {
	return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(address))
}

func (h *host) Listen(address string) (net.Listener, error) { return h.listen(address), nil }

func (h *host) listen(address string) *listener {
	l := &listener{host: h, address: tcpAddr(address), backlog: make(chan net.Conn, 256), closed: make(chan struct{})}
	l.close = sync.OnceFunc(func() { close(l.closed) })
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	h.fabric.listeners[address] = l
	return l
}

func (l *listener) Addr() net.Addr { return l.address }
func (l *listener) Close() error   { l.close(); return nil }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.backlog:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (h *host) Dial(ctx context.Context, address string) (net.Conn, error) {
	for {
		c, mended, err := h.connect(address)
		if c != nil {
			return c, nil
		}
		if err == nil {
			select {
			case <-mended:
				continue
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: tcpAddr(address), Err: err}
	}
}

// connect returns a connection, a refusal, or else when to try again.
func (h *host) connect(address string) (_ *conn, mended <-chan struct{}, _ error) {
	f := h.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	l := f.listeners[address]
	switch {
	case h.dead:
		return nil, nil, syscall.ENETDOWN
	case l == nil || f.isCut(h.name, l.host.name) || f.isCut(l.host.name, h.name):
		return nil, f.mended, nil
	case l.host.dead || isClosed(l.closed) || len(l.backlog) == cap(l.backlog):
		return nil, nil, syscall.ECONNREFUSED
	}
	near, far := newConn(h, tcpAddr(h.ip+":50000")), newConn(l.host, l.address)
	near.peer, far.peer = far, near
	f.conns[near], f.conns[far] = true, true
	l.backlog <- far
	return near, nil, nil
}

// vacate makes an IP one at which nothing answers, not even with a refusal.
func (f *fabric) vacate(ip string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for address, l := range f.listeners {
		if l.host.ip == ip {
			delete(f.listeners, address)
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// A transport carries a host's gossip.
type transport struct {
	*listener
	packets  chan *memberlist.Packet
	open     context.Context
	shutDown context.CancelFunc
}

func (h *host) Gossip(address string) memberlist.NodeAwareTransport {
	t := &transport{listener: h.listen(address), packets: make(chan *memberlist.Packet, 256)}
	t.open, t.shutDown = context.WithCancel(context.Background())
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	h.fabric.gossips[address] = t
	return t
}

// rings holds each ring that has been built, by its members. Building them would take most of a run's time.
var rings sync.Map

func (h *host) NewRing(members []ring.Member) (*ring.Ring, error) {
	build, _ := rings.LoadOrStore(fmt.Sprint(members), sync.OnceValues(func() (*ring.Ring, error) { return ring.New(members) }))
	return build.(func() (*ring.Ring, error))()
}

func (t *transport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	address := t.address.(*net.TCPAddr)
	return address.IP, address.Port, nil
}

func (t *transport) WriteTo(packet []byte, address string) (time.Time, error) {
	f := t.host.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	if to := f.gossips[address]; to != nil && !t.host.dead && !to.host.dead && !f.isCut(t.host.name, to.host.name) {
		if delay, lost := f.transit(t.host.name, to.host.name); !lost {
			packet := &memberlist.Packet{Buf: slices.Clone(packet), From: t.address, Timestamp: time.Now().Add(delay)}
			time.AfterFunc(delay, func() {
				select {
				case to.packets <- packet:
				default:
				}
			})
		}
	}
	return time.Now(), nil
}

func (t *transport) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(t.open, timeout)
	defer cancel()
	return t.host.Dial(ctx, address)
}

func (t *transport) WriteToAddress(packet []byte, to memberlist.Address) (time.Time, error) {
	return t.WriteTo(packet, to.Addr)
}

func (t *transport) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	return t.DialTimeout(to.Addr, timeout)
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }
func (t *transport) StreamCh() <-chan net.Conn           { return t.backlog }
func (t *transport) Shutdown() error                     { t.shutDown(); return t.Close() }
