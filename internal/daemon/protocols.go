package daemon

import (
	"cmp"
	"net"
	"strconv"

	"github.com/lakecache/lakecache/internal/cli"
	"github.com/lakecache/lakecache/internal/serve/halfclose"
	"github.com/lakecache/lakecache/internal/serve/s3api"
	"github.com/lakecache/lakecache/internal/serve/webhdfs"
	"github.com/lakecache/lakecache/lake"
)

// clientConnections is the limit of the S3 API's listener, and of WebHDFS's.
func (c *cacheNode) clientConnections() int {
	if c.flags.WebHDFS != "" {
		return c.connections(clientsShare / 2)
	}
	return c.connections(clientsShare)
}

// listenS3 binds the S3 API, and returns its address.
func (c *cacheNode) listenS3() (string, error) {
	l, err := c.listen("http", c.flags.HTTP)
	if err != nil {
		return "", err
	}
	c.secure(l)
	l.server = s3api.New(s3api.Config{
		Node: c.node, Guard: c.guard, Changing: c.changing, Domains: c.flags.s3Domains(), Log: c.log,
		MaxConnections: c.clientConnections(), StallTimeout: c.flags.IdleTimeout,
	})
	return l.Addr().String(), nil
}

// listenWebHDFS binds WebHDFS if it is on, and returns its address.
func (c *cacheNode) listenWebHDFS() (string, error) {
	if c.flags.WebHDFS == "" {
		return "", nil
	}
	l, err := c.listen("webhdfs", c.flags.WebHDFS)
	if err != nil {
		return "", err
	}
	l.Listener = halfclose.Listener(l.limit(c.clientConnections()))
	c.secure(l)
	l.server, err = webhdfs.New(webhdfs.Config{
		Node: c.node, Guard: c.guard, Mounts: c.flags.WebHDFSMount, Allow: c.flags.WebHDFSAllow,
		Locate: c.locate, Changing: c.changing, Log: c.log,
	})
	if err != nil {
		return "", cli.Usagef("%w", err)
	}
	return l.Addr().String(), nil
}

// locate returns the machines of a section's first preferred nodes.
func (c *cacheNode) locate(p lake.Path, section int64) (hosts []webhdfs.Host) {
	snapshot := c.snapshot()
	ids := snapshot.Ring.Preferred(nil, string(p), section)
	for _, id := range ids[:min(len(ids), c.flags.WebHDFSHosts)] {
		m, _ := snapshot.Node(id)
		ip, port, _ := net.SplitHostPort(cmp.Or(m.WebHDFS, m.HTTP))
		number, _ := strconv.Atoi(port)
		hosts = append(hosts, webhdfs.Host{Name: m.Host, IP: ip, Port: number})
	}
	return hosts
}
