//go:build !linux

package http1

func newSender(c *conn) sender { return streamSender{c} }

func (*conn) watchStalls() (stop func(), ok bool) { return nil, false }
