package http1

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// looksPerStall is how often a connection's progress is looked at within the stall timeout.
const looksPerStall = 4

// watchStalls fails the connection's writes once its client has taken no byte for the stall timeout, and
// reports whether it can. A write's deadline can't tell that: Linux wakes a writer only when a third of
// the socket's megabytes is free, which takes a slow but steady client minutes.
func (c *conn) watchStalls() (stop func(), ok bool) {
	tcp, ok := c.socket().(*net.TCPConn)
	if !ok {
		return nil, false
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil, false
	}
	pause := c.server.cfg.StallTimeout / looksPerStall
	var ackedBytes uint64
	var fruitless int
	var timer *time.Timer
	timer = time.AfterFunc(time.Hour, func() {
		var info *unix.TCPInfo
		var err error
		if raw.Control(func(fd uintptr) { info, err = unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO) }) != nil || err != nil {
			return // it is closed
		}
		if fruitless++; info.Bytes_acked != ackedBytes || info.Unacked+info.Notsent_bytes == 0 || c.idle.Load() {
			ackedBytes, fruitless = info.Bytes_acked, 0
		}
		if fruitless <= looksPerStall {
			timer.Reset(pause)
			return
		}
		c.cancel()
		c.allowWrite(0)
	})
	timer.Reset(pause)
	return func() { timer.Stop() }, true
}
