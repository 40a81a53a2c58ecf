//go:build real

package hdfs_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"slices"
	"sync/atomic"

	hadoop "github.com/lakecache/lakecache/test/hdfs"
)

// A network stands between an origin and real servers, and injects faults.
type network struct {
	cluster *hadoop.Cluster
	// sending is called before each write, with the connection and the bytes.
	sending func(c *link, p []byte)
	// received may change or cut what a read returns.
	received func(c *link, p []byte) (int, error)

	namenodeDials, datanodeDials, open atomic.Int64
}

// A link is one connection of a network.
type link struct {
	net.Conn
	network  *network
	address  string
	datanode bool
	offset   int // bytes received so far
	// mute drops all that the server sends from now on, as a black hole does.
	mute   atomic.Bool
	closed atomic.Bool
}

func (n *network) dial(ctx context.Context, kind, address string) (net.Conn, error) {
	c := &link{network: n, address: address, datanode: !slices.Contains(n.cluster.Namenodes, address)}
	if c.datanode {
		n.datanodeDials.Add(1)
	} else {
		n.namenodeDials.Add(1)
	}
	var err error
	if c.Conn, err = new(net.Dialer).DialContext(ctx, kind, address); err != nil {
		return nil, err
	}
	n.open.Add(1)
	return c, nil
}

func (c *link) Write(p []byte) (int, error) {
	if c.network.sending != nil {
		c.network.sending(c, p)
	}
	return c.Conn.Write(p)
}

func (c *link) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	for err == nil && c.mute.Load() {
		n, err = c.Conn.Read(p)
	}
	if err != nil {
		return 0, err
	}
	if c.network.received != nil {
		n, err = c.network.received(c, p[:n])
	}
	c.offset += n
	return n, err
}

func (c *link) Close() error {
	if c.closed.CompareAndSwap(false, true) {
		c.network.open.Add(-1)
	}
	return c.Conn.Close()
}

// calls reports whether p is a request to the namenode for the method.
func calls(p []byte, method string) bool {
	return bytes.Contains(p, append([]byte{0x0a, byte(len(method))}, method...))
}

// hangUpAt ends a datanode's stream cleanly at an offset, and reports whether this read did.
func hangUpAt(c *link, p []byte, offset int) (n int, fired bool, err error) {
	switch {
	case !c.datanode || c.offset+len(p) < offset:
		return len(p), false, nil
	case c.offset >= offset:
		return 0, false, io.EOF
	}
	return offset - c.offset, true, nil
}
