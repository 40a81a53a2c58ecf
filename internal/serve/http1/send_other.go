//go:build !linux

package http1

import (
	"net"
	"time"
)

func newSender(nc net.Conn, stall time.Duration) sender { return streamSender{nc, stall} }
