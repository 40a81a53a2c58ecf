package node

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/stats"
)

// readThroughOwner serves the missing bytes from pos on through the section's first live choice,
// and keeps no copy. It is step 4. When a node fails, the next goes on from the last byte delivered.
func (r *read) readThroughOwner(end int64) error {
	n := r.node
	reason := lake.MissDiskUnavailable
	for _, id := range n.cfg.Peers.Preferred(nil, r.version.Path, r.section()) {
		if id == n.cfg.ID { // every better choice has failed
			return r.fill(end)
		}
		peerErr, err := r.forward(id, r.missingUntil(end))
		if peerErr == nil || err != nil || r.pos >= end {
			return err
		}
		if errors.Is(peerErr, lake.ErrChanged) || errors.Is(peerErr, lake.ErrOrigin) {
			// Other nodes would only hear the same. Ask the origin, whose word is final.
			reason = lake.MissCold
			break
		}
		n.stats.CountError(stats.CausePeer)
		n.log.Debug("peer read failed", "peer", id, "error", peerErr)
		if r.request.Watcher != nil {
			r.request.Watcher.Waiting()
		}
	}
	return r.receive(r.missingUntil(end), admission{reason: reason})
}

// forward reads [pos, end) through one node. It tells that node's failure, which the read can go
// round, from one that ends the read.
func (r *read) forward(id string, end int64) (peerErr, err error) {
	ctx, cancel := context.WithCancelCause(r.ctx)
	defer cancel(nil)
	began := time.Now()
	link := linkWatch{node: r.node, mount: r.mount, path: r.version.Path, id: id, heard: began, cancel: cancel}
	relay := &relay{dst: r.dst, watcher: r.request.Watcher, link: link}
	request := lake.Request{
		Path: r.version.Path, Want: r.Info().Want(), Scope: r.request.Scope,
		CacheHere: true, Purpose: lake.ForPeer, Watcher: relay,
	}
	theirs, peerErr := r.node.cfg.Peers.Read(ctx, id, r.version.URI, request, r.pos, end-r.pos, relay.sink())
	took := time.Since(began)
	if peerErr != nil && errors.Is(context.Cause(ctx), errSickLink) {
		peerErr = context.Cause(ctx)
	}
	if errors.Is(peerErr, errSickLink) || errors.Is(peerErr, lake.ErrOrigin) {
		theirs.OriginTime = max(theirs.OriginTime, time.Since(relay.link.heard)) // it may have sent no tally
	}
	waited := min(theirs.OriginTime, took)
	r.tally.OriginTime += waited
	r.tally.PeerTime += took - waited
	r.tally.CheckTime += min(theirs.CheckTime, waited)
	r.tally.OriginCalls.Add(theirs.OriginCalls)
	r.tally.FetchedBytes += theirs.FetchedBytes
	for source, bytes := range theirs.Bytes {
		r.tally.Bytes[relayed(lake.Source(source))] += bytes
	}
	r.pos += theirs.Delivered()
	if err = relay.err; err == nil && peerErr != nil {
		err = r.ctx.Err()
	}
	return peerErr, err
}

// relayed turns a source as a peer saw it into the source as this node's client sees it.
func relayed(source lake.Source) lake.Source {
	if source == lake.FromCache {
		return lake.FromPeer
	}
	return source
}

// A relay passes a peer's stream on to a read's sink and watcher.
type relay struct {
	dst     io.Writer
	watcher lake.Watcher
	link    linkWatch
	err     error // dst's failure
}

func (r *relay) Write(p []byte) (n int, err error) {
	if r.err == nil {
		n, r.err = r.dst.Write(p)
	}
	return n, r.err
}

// sink returns the relay, with dst's own way to take a stream if it has one.
func (r *relay) sink() io.Writer {
	if direct, ok := r.dst.(io.ReaderFrom); ok {
		return struct {
			io.Writer
			io.ReaderFrom
		}{r, direct}
	}
	return r
}

func (r *relay) Waiting() {
	r.link.Waiting()
	if r.watcher != nil {
		r.watcher.Waiting()
	}
}

func (r *relay) Serving(source lake.Source) {
	r.link.Serving(source)
	if r.watcher != nil {
		r.watcher.Serving(relayed(source))
	}
}
