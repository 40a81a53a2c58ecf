//go:build linux

package sim

import (
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"time"
)

// retransmitAfter is what a lost packet costs a stream.
const retransmitAfter = 200 * time.Millisecond

// A conn is one end of a connection. A write never waits. The fabric's lock guards it.
type conn struct {
	host    *host
	address net.Addr
	peer    *conn

	inbox    []segment
	deadline time.Time // of reads
	err      error     // set once this end is closed
	refused  bool      // word has come that the other end is closed
	wake     chan struct{}
}

// A segment is bytes on their way, or the end of them.
type segment struct {
	data []byte
	err  error
	due  time.Time
}

func newConn(h *host, address net.Addr) *conn {
	return &conn{host: h, address: address, wake: make(chan struct{}, 1)}
}

func (c *conn) signal() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// send needs the lock.
func (c *conn) send(s segment) {
	delay, lost := c.host.fabric.transit(c.host.name, c.peer.host.name)
	if lost {
		delay += retransmitAfter
	}
	if s.due = time.Now().Add(delay); c.peer.err == nil {
		if c.peer.inbox = append(c.peer.inbox, s); len(c.peer.inbox) == 1 {
			c.peer.signal()
		}
	}
}

func (c *conn) Write(p []byte) (int, error) {
	c.host.fabric.mu.Lock()
	defer c.host.fabric.mu.Unlock()
	switch {
	case c.err != nil:
		return 0, c.failure("write", c.err)
	case c.refused:
		return 0, c.failure("write", syscall.EPIPE)
	case len(p) > 0:
		c.send(segment{data: slices.Clone(p)})
	}
	return len(p), nil
}

func (c *conn) Read(p []byte) (int, error) {
	for len(p) > 0 {
		n, until, mended, err := c.take(p)
		if n > 0 || err != nil {
			return n, err
		}
		var due <-chan time.Time
		if !until.IsZero() {
			due = time.After(time.Until(until))
		}
		select {
		case <-c.wake:
		case <-mended:
		case <-due:
		}
	}
	return 0, nil
}

// take reads what has arrived, or says what to wait for.
func (c *conn) take(p []byte) (n int, until time.Time, mended <-chan struct{}, err error) {
	f, now := c.host.fabric, time.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	// A server looks for a client that has left with a read of a millisecond, and with a mutex held. The virtual
	// clock stands still while anyone waits for a mutex, so such a read takes no time.
	polls := !c.deadline.IsZero() && c.deadline.Sub(now) <= time.Millisecond
	cut := len(c.inbox) > 0 && f.isCut(c.peer.host.name, c.host.name)
	switch until = c.deadline; {
	case c.err != nil:
		return 0, until, nil, c.failure("read", c.err)
	case !until.IsZero() && !now.Before(until), polls && (len(c.inbox) == 0 || cut || now.Before(c.inbox[0].due)):
		return 0, until, nil, c.failure("read", os.ErrDeadlineExceeded)
	case len(c.inbox) == 0:
		return 0, until, nil, nil
	case cut:
		return 0, until, f.mended, nil
	}
	next := &c.inbox[0]
	switch {
	case now.Before(next.due):
		if until.IsZero() || next.due.Before(until) {
			until = next.due
		}
	case next.err != nil:
		c.refused, err = true, next.err
	default:
		n = copy(p, next.data)
		if next.data = next.data[n:]; len(next.data) == 0 {
			*next, c.inbox = segment{}, c.inbox[1:]
		}
	}
	return n, until, nil, err
}

func (c *conn) failure(op string, err error) error {
	return &net.OpError{Op: op, Net: "tcp", Addr: c.peer.address, Err: err}
}

// close needs the lock.
func (c *conn) close(err error) {
	if c.err != nil {
		return
	}
	c.err, c.inbox = err, nil
	c.send(segment{err: io.EOF})
	c.signal()
	delete(c.host.fabric.conns, c)
}

func (c *conn) Close() error {
	c.host.fabric.mu.Lock()
	defer c.host.fabric.mu.Unlock()
	c.close(net.ErrClosed)
	return nil
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.host.fabric.mu.Lock()
	defer c.host.fabric.mu.Unlock()
	c.deadline = t
	c.signal()
	return nil
}

func (c *conn) SetDeadline(t time.Time) error    { return c.SetReadDeadline(t) }
func (c *conn) SetWriteDeadline(time.Time) error { return nil }
func (c *conn) LocalAddr() net.Addr              { return c.address }
func (c *conn) RemoteAddr() net.Addr             { return c.peer.address }
