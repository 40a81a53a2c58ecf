package daemon

import (
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// idleConns are an HTTP server's connections that have no request under way. They give way to new
// ones, so that a health check is answered however many are left open.
type idleConns struct {
	mu     sync.Mutex // leaf lock
	since  map[net.Conn]uint64
	events uint64
}

// track is an [http.Server]'s ConnState.
func (c *idleConns) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.events++; state == http.StateNew || state == http.StateIdle {
		c.since[conn] = c.events
	} else {
		delete(c.since, conn)
	}
}

// closeOldest closes the one that has been idle for longest, if there is any.
func (c *idleConns) closeOldest() {
	var oldest net.Conn
	c.mu.Lock()
	for conn, since := range c.since {
		if oldest == nil || since < c.since[oldest] {
			oldest = conn
		}
	}
	delete(c.since, oldest)
	c.mu.Unlock()
	if secure, ok := oldest.(*tls.Conn); ok {
		oldest = secure.NetConn() // which closes without waiting to say so
	}
	if oldest != nil {
		oldest.Close()
	}
}
