package daemon

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// stuckAfter is how long a stop waits for requests that have been cut. One that is in a system call
// on a hung disk never ends.
const stuckAfter = 2 * time.Second

// A server answers on one listener.
type server interface {
	Serve(net.Listener) error
	// Shutdown waits for the requests under way, and cuts them when the context ends.
	Shutdown(context.Context) error
}

// A listener is a bound address, and the server that will answer there.
type listener struct {
	net.Listener
	flag     string
	server   server
	stopping atomic.Bool
	stuck    chan struct{} // closed if the stop has given up on the server
}

// listen binds the address that a flag gives.
func (p *Process) listen(flag, address string) (*listener, error) {
	l, err := p.network.Listen(address)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w; stop what holds the address, or choose another", flag, err)
	}
	p.listeners = append(p.listeners, &listener{Listener: l, flag: flag, stuck: make(chan struct{})})
	return p.listeners[len(p.listeners)-1], nil
}

func (l *listener) run() error {
	served := make(chan error, 1)
	go func() { served <- l.server.Serve(l.Listener) }()
	select {
	case err := <-served:
		if !l.stopping.Load() {
			return fmt.Errorf("--%s stopped serving: %w", l.flag, err)
		}
	case <-l.stuck:
	}
	return nil
}

func (l *listener) stop(ctx context.Context) error {
	l.stopping.Store(true)
	stopped := make(chan error, 1)
	go func() { stopped <- l.server.Shutdown(ctx) }()
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-stopped:
		return err
	case <-time.After(stuckAfter):
		close(l.stuck)
		return fmt.Errorf("some are stuck, and are left behind: %w", ctx.Err())
	}
}

// limit makes a listener close at once the connections that are over its limit.
func (l *listener) limit(connections int) *limited {
	limited := &limited{Listener: l.Listener, slots: make(chan struct{}, connections), makeRoom: func() {}}
	l.Listener = limited
	return limited
}

type limited struct {
	net.Listener
	slots    chan struct{}
	makeRoom func() // may close a connection
}

func (l *limited) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		tcp, ok := conn.(*net.TCPConn)
		if !ok { // an error, or a simulation's connection, which takes no descriptor
			return conn, err
		}
		if len(l.slots) == cap(l.slots) {
			l.makeRoom()
		}
		select {
		case l.slots <- struct{}{}:
			return &limitedConn{tcp, sync.OnceFunc(func() { <-l.slots })}, nil
		default:
			conn.Close()
		}
	}
}

type limitedConn struct {
	*net.TCPConn
	release func()
}

func (c *limitedConn) Close() error {
	defer c.release()
	return c.TCPConn.Close()
}

// NetConn gives a server the socket, as [crypto/tls.Conn.NetConn] does.
func (c *limitedConn) NetConn() net.Conn { return c.TCPConn }

// httpServer is an [http.Server] that cuts its connections when the wait for them is over.
type httpServer struct{ *http.Server }

func (s httpServer) Shutdown(ctx context.Context) error {
	defer s.Close()
	return s.Server.Shutdown(ctx)
}
