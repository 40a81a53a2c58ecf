package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/lakecache/lakecache/origin/internal/kerberos"
)

// errHungUp replaces io.EOF on connections, which must not pass for the end of a file or a body.
var errHungUp = errors.New("the server closed the connection")

// A session is one library client, talking to one namenode, for one call at a time. The library
// knows no contexts and no deadlines, so the session owns its connections: they time out when
// silent, and abort closes them all.
type session struct {
	cfg        *Config
	suspects   *suspects
	byHostname bool // datanodes are dialled by name
	namenode   int  // index into pool.addresses
	born       time.Time
	client     *hdfs.Client    // nil until connected
	login      *kerberos.Login // nil without Kerberos

	aborted context.Context
	abort   context.CancelFunc
	strays  sync.WaitGroup // library calls that await gave up on

	timeout atomic.Int64 // a time.Duration
	dialled atomic.Bool  // some server has taken a connection

	securing sync.Mutex // held while the library prepares a datanode's handshake

	mu        sync.Mutex
	datanodes []net.Conn // of the call in hand; the library forgets to close those that fail
}

func (p *pool) newSession(namenode int) *session {
	s := &session{cfg: &p.cfg, suspects: &p.suspects, byHostname: p.options.UseDatanodeHostname, namenode: namenode, born: time.Now()}
	s.aborted, s.abort = context.WithCancel(p.closed)
	return s
}

func (s *session) dial(network, address string) (*conn, error) {
	ctx, cancel := context.WithTimeout(s.aborted, s.cfg.Timeout)
	defer cancel()
	raw, err := s.cfg.Dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	s.dialled.Store(true)
	return &conn{Conn: raw, session: s, unwatch: context.AfterFunc(s.aborted, func() { raw.Close() })}, nil
}

func (s *session) dialNamenode(_ context.Context, network, address string) (net.Conn, error) {
	c, err := s.dial(network, address)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (s *session) dialDatanode(_ context.Context, network, address string) (net.Conn, error) {
	c, err := s.dial(network, address)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.datanodes = append(s.datanodes, c)
	return c, nil
}

func (s *session) closeDatanodes() {
	s.mu.Lock()
	conns := s.datanodes
	s.datanodes = nil
	s.mu.Unlock()
	for _, c := range conns {
		c.Close()
	}
}

// await runs a library call that may wait on the KDC or the key server, whose connections the
// session doesn't own. If it takes too long the session is aborted, and the call left to end by
// itself: so after an error the caller must not look at anything that the call writes.
func (s *session) await(call func() error) error {
	done := make(chan error, 1)
	s.strays.Go(func() { done <- guard(call) })
	// Later than a connection's own timeout, whose error says more.
	limit := time.NewTimer(2 * time.Duration(s.timeout.Load()))
	defer limit.Stop()
	select {
	case err := <-done:
		return err
	case <-s.aborted.Done():
		return net.ErrClosed
	case <-limit.C:
		s.abort()
		return errors.New("timed out waiting for the namenode, the KDC or the key server")
	}
}

// guard turns a panic into an error: the libraries trust lengths that they read from the network.
func guard(call func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("malformed data: %v", p)
		}
	}()
	return call()
}

// A conn fails when its peer has been silent for the session's timeout.
type conn struct {
	net.Conn
	session *session
	unwatch func() bool
}

func (c *conn) deadline() time.Time { return time.Now().Add(time.Duration(c.session.timeout.Load())) }

func (c *conn) Read(p []byte) (n int, err error) {
	if err = c.SetReadDeadline(c.deadline()); err == nil {
		n, err = c.Conn.Read(p)
	}
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%s: %w", c.RemoteAddr(), errHungUp)
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	if err := c.SetWriteDeadline(c.deadline()); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

func (c *conn) Close() error {
	c.unwatch()
	return c.Conn.Close()
}
