package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/network"
	"github.com/lakecache/lakecache/lake"
)

// Config configures a [Client]. Only Routers is required.
type Config struct {
	// Routers are gRPC addresses, as host:port. One is used at a time, and the next when it fails.
	Routers []string
	// Token is a client key, as "ID:SECRET", if the cluster has keys.
	Token string
	// TLS secures the connections to routers and nodes. Nil means plain text. A certificate must
	// bear its ServerName or, if that is empty, the host that was dialled.
	TLS *tls.Config

	// StallTimeout is how long a node may answer nothing before its reads move to the next choice;
	// 400 ms by default. Waiting for the origin is no stall. Raising it lengthens the pause that a
	// frozen node causes; keep it above four round trips, which a new TLS connection takes.
	StallTimeout time.Duration
	// RetryFor is how long a call goes on trying, from its first failure since the last byte it
	// delivered; 30 s by default. The call's context can end it sooner.
	RetryFor time.Duration
	// RefreshEvery is how often a router is asked for the nodes; 1 s by default. With a stale view
	// reads still succeed, but some take an extra hop.
	RefreshEvery time.Duration

	// Log hears when a node or router is avoided, and when it is back. Nil logs nothing.
	Log *slog.Logger
}

// Options are the read context of a file. The zero value reads the current version.
type Options struct {
	// Version names the version to read, by tag or by modification time, with its length.
	Version lake.Want
	// Scope replaces the scope that the path implies, if the key may set one.
	Scope lake.Scope
	// Query, if set, gives the reads its ID and sums their figures.
	Query *Query

	// Node and CacheHere are a placement's assigned node and cache_here. Reads go to that node for
	// as long as it serves them. Without a Node, each section is read from the node that prefers it.
	Node      string
	CacheHere bool

	// Strict makes [Client.FS] fail to list a folder that has files whose keys no path can spell, such as
	// "a//b" on S3. Otherwise they are left out.
	Strict bool
}

// A Client reads from a cluster. It is safe for concurrent use; one is enough for a process.
type Client struct {
	retryFor time.Duration
	log      *slog.Logger
	nodes    *Peers
	routers  []*peer

	view   atomic.Pointer[view]
	router atomic.Int64  // the index of the router to ask first
	stale  chan struct{} // asks for a refresh from another router

	ctx       context.Context // ends at Close
	cancel    context.CancelFunc
	refresher sync.WaitGroup
}

// Dial learns the cluster from the first router that answers, and fails if none does. The context
// bounds only that. The client then keeps its view fresh until it is closed.
func Dial(ctx context.Context, config Config) (*Client, error) {
	if len(config.Routers) == 0 {
		return nil, fmt.Errorf("%w: no router address is given", lake.ErrInvalid)
	}
	if config.StallTimeout < 0 || config.RetryFor < 0 || config.RefreshEvery < 0 {
		return nil, fmt.Errorf("%w: StallTimeout, RetryFor and RefreshEvery can't be negative", lake.ErrInvalid)
	}
	peers := PeersConfig{Dial: network.Of(ctx).Dial, StallTimeout: config.StallTimeout, Log: config.Log}
	if token := strings.TrimSpace(config.Token); token != "" {
		peers.Token = func() string { return token }
	}
	if config.TLS != nil {
		peers.Credentials = credentials.NewTLS(config.TLS)
	}
	c := &Client{retryFor: cmp.Or(config.RetryFor, 30*time.Second), nodes: NewPeers(peers), stale: make(chan struct{}, 1)}
	c.log = c.nodes.log
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.view.Store(&view{})

	if err := c.connect(ctx, config.Routers); err != nil {
		c.Close()
		return nil, err
	}
	c.refresher.Go(func() { c.keepFresh(cmp.Or(config.RefreshEvery, time.Second)) })
	return c, nil
}

func (c *Client) connect(ctx context.Context, routers []string) error {
	for _, address := range routers {
		address = strings.TrimSpace(address)
		if _, _, err := net.SplitHostPort(address); err != nil || strings.Contains(address, "/") {
			return fmt.Errorf("%w: router address %q is not host:port, such as 127.0.0.1:7081", lake.ErrInvalid, address)
		}
		router, err := newPeer(Node{ID: "router", GRPC: address}, c.nodes.options, c.log)
		if err != nil {
			return err
		}
		c.routers = append(c.routers, router)
	}
	err := c.refresh(ctx, c.nodes.stallTimeout)
	if errors.Is(err, errStalled) { // there is no view to fall back on, so a slow router is worth a wait
		err = c.refresh(ctx, maxPatience*c.nodes.stallTimeout)
	}
	if err != nil {
		return fmt.Errorf("learning the cluster: %w", err)
	}
	return nil
}

// Close drops every connection. Calls in flight, and later ones, fail with [fs.ErrClosed].
func (c *Client) Close() error {
	c.cancel()
	c.refresher.Wait()
	for _, router := range c.routers {
		router.close()
	}
	return c.nodes.Close()
}

// Stat describes the file or folder at a path, or at an origin URI under a mount. The result's Sys
// method gives a file's [lake.Version].
func (c *Client) Stat(ctx context.Context, path string) (fs.FileInfo, error) {
	info, err := c.stat(ctx, path, "")
	if err != nil {
		return nil, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return fileInfo{info}, nil
}

func (c *Client) stat(ctx context.Context, path, assigned string) (info *api.FileInfo, err error) {
	if path, err = c.canonical(path); err != nil {
		return nil, err
	}
	request := &api.StatRequest{Path: path}
	err = c.call(ctx, path, assigned, func(ctx context.Context, conn *grpc.ClientConn) error {
		info, err = api.NewReaderClient(conn).Stat(ctx, request)
		return err
	})
	return info, err
}

// canonical returns the name under which the ring knows a path. One under a mount that the view
// lacks is left as it is, for a node to judge.
func (c *Client) canonical(path string) (string, error) {
	resolved, err := c.view.Load().mounts.Resolve(path)
	if errors.Is(err, lake.ErrUnknownMount) {
		if !utf8.ValidString(path) {
			return "", fmt.Errorf("%w: path %q is not UTF-8 text", lake.ErrInvalid, path)
		}
		return path, nil
	}
	return string(resolved), err
}

// call runs do on one node after another, until one gives an answer.
func (c *Client) call(ctx context.Context, path, assigned string, do func(context.Context, *grpc.ClientConn) error) error {
	route := c.newRoute(path, 0, assigned)
	for {
		node, _, err := route.next(ctx)
		if err != nil {
			return err
		}
		if err = node.call(ctx, route.stallTimeout, do); err == nil || final(err) {
			return err
		}
		route.failed(err)
	}
}
