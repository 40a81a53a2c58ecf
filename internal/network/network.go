// Package network says where a process's connections are made. That is the machine's own network, unless
// a simulation has put another in the context that the process is built with.
package network

import (
	"context"
	"net"
	"time"
)

// A Network makes TCP connections. It is safe for concurrent use.
type Network interface {
	Listen(address string) (net.Listener, error)
	// Dial's context bounds the wait for the connection, and not its life.
	Dial(ctx context.Context, address string) (net.Conn, error)
}

type key struct{}

// With returns a context for which [Of] gives n.
func With(ctx context.Context, n Network) context.Context { return context.WithValue(ctx, key{}, n) }

// Of returns the context's network, which by default is the machine's.
func Of(ctx context.Context) Network {
	if n, ok := ctx.Value(key{}).(Network); ok {
		return n
	}
	return machine{}
}

// Dialer returns n's Dial with a timeout, in the form that an HTTP transport takes.
func Dialer(n Network, timeout time.Duration) func(ctx context.Context, _, address string) (net.Conn, error) {
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return n.Dial(ctx, address)
	}
}

type machine struct{}

func (machine) Listen(address string) (net.Listener, error) { return net.Listen("tcp", address) }

func (machine) Dial(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}
