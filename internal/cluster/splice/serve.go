// Package splice carries hits from one node to another over plain HTTP, where the kernel can move them
// from the owner's page file to the client's socket without a copy. gRPC copies each byte several times.
//
// It is only a shortcut. The owner sends as much of the start of a range as it holds, and never waits
// for anything but its disk. Whatever it doesn't send, or doesn't send promptly, is read over gRPC.
//
// A request is "GET /_held?uri=&tag=&length=&off=&n=&nonce=" on the S3 port, with a peer's bearer
// token. The answer is 200, with the nonce in X-Nonce, and a body of n bytes or fewer.
package splice

import (
	"bytes"
	"errors"
	"net/http"
	"strconv"

	"github.com/valyala/fasthttp"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/internal/serve/http1"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
)

const (
	// target can't be a bucket, since no mount's name starts with an underscore.
	target     = "/_held?"
	nonceField = "X-Nonce"
)

// IsRequest reports whether an exchange is for [Serve].
func IsRequest(x *http1.Exchange) bool {
	return x.Request.IsGet() && bytes.HasPrefix(x.Request.RequestURI(), []byte(target))
}

// Serve answers another node from n's pages.
func Serve(x *http1.Exchange, n *node.Node, guard *auth.Guard) {
	args := fasthttp.AcquireArgs()
	defer fasthttp.ReleaseArgs(args)
	args.ParseBytes(x.Request.RequestURI()[len(target):])
	path, unknown := n.Mounts().Resolve(string(args.Peek("uri")))

	caller, refusal := guard.Bearer(string(x.Request.Peek("Authorization")))
	if refusal == nil {
		refusal = caller.CheckCluster()
	}
	guard.Audit(auth.Event{Caller: caller, From: x.ClientIP(), Protocol: "http", Op: "GET /_held", Path: path, Refusal: refusal})
	if refusal != nil {
		x.Answer(http.StatusForbidden, nil, []byte(refusal.Error()))
		return
	}

	if x.Crowded() { // the other node has gRPC, and clients have only this port
		x.Answer(http.StatusServiceUnavailable, nil, []byte("the remaining connections are kept for clients"))
		return
	}

	var invalid error
	number := func(name string) int64 {
		value, err := strconv.ParseUint(string(args.Peek(name)), 10, 63)
		invalid = errors.Join(invalid, err)
		return int64(value)
	}
	want, off, limit := lake.Want{Tag: string(args.Peek("tag")), Length: number("length")}, number("off"), number("n")
	if invalid != nil || !want.Named() {
		x.Answer(http.StatusBadRequest, nil, []byte("the request needs a tag, and length, off and n as whole numbers"))
		return
	}

	fields := http1.Fields(make([]byte, 0, 64)).Add(nonceField, string(args.Peek("nonce")))
	if unknown != nil || sendHeld(x, fields, n, lake.Request{Path: path, Want: want, Purpose: lake.ForPeerIfHeld}, off, limit) != nil {
		x.Start(http.StatusOK, fields, 0) // unless bytes have left, and then the connection is reset
	}
}

func sendHeld(x *http1.Exchange, fields http1.Fields, n *node.Node, request lake.Request, off, limit int64) error {
	file, err := n.Open(x.Context(), request)
	if err != nil {
		return err
	}
	held := file.Held(off, limit)
	x.Start(http.StatusOK, fields, held)
	_, err = file.Copy(x.Context(), x, off, held)
	return err
}
