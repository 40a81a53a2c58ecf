package upkeep

import (
	"context"
	"errors"
	"iter"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/pagestore"
	"github.com/lakecache/lakecache/wire"
)

const (
	// adoptTimeout bounds the copy of one parcel.
	adoptTimeout = 30 * time.Second
	// MaxRuns keeps a parcel of small runs within that time, as each takes a round trip.
	MaxRuns = 256
)

// A parcel is what one call has another node adopt: a footer, or runs of one section, in order.
type parcel struct {
	first node.Extent
	runs  []run // with the first
	bytes int64
}

type run struct{ offset, length int64 }

// parcelsOf packs extents into parcels of at most maxBytes, or of one extent.
func parcelsOf(extents iter.Seq[node.Extent], maxBytes int64) iter.Seq[parcel] {
	return func(yield func(parcel) bool) {
		var p parcel
		for x := range extents {
			if len(p.runs) > 0 && (!p.suits(x) || p.bytes+x.Length > maxBytes) {
				if !yield(p) {
					return
				}
				p = parcel{}
			}
			if len(p.runs) == 0 {
				p.first = x
			}
			p.runs, p.bytes = append(p.runs, run{x.Offset, x.Length}), p.bytes+x.Length
		}
		if len(p.runs) > 0 {
			yield(p)
		}
	}
}

func (p *parcel) suits(x node.Extent) bool {
	return sectionOf(x) == sectionOf(p.first) && x.Version == p.first.Version && !x.Footer && !p.first.Footer && len(p.runs) < MaxRuns
}

// send asks the node with that ID to adopt a parcel from n.
func (e Env) send(ctx context.Context, n *node.Node, id string, p parcel, replica bool) (*api.AdoptRunsResponse, error) {
	x := p.first
	uri, err := URIOf(n.Mounts(), x.Path)
	if err != nil {
		return nil, err
	}
	conn, err := e.Fleet.Conn(id)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, adoptTimeout)
	defer cancel()
	request := &api.AdoptRunsRequest{File: &api.AdoptRequest{From: n.ID(), Replica: replica, Extent: &api.Extent{
		Uri: uri, Version: wire.Version(x.Version.Want()), Scope: string(n.PositionalScope(x.Path, x.Scope)), Footer: x.Footer, Age: durationpb.New(n.Age(x.Path)),
	}}}
	for _, r := range p.runs {
		request.Runs = append(request.Runs, &api.ByteRange{Offset: r.offset, Length: r.length})
	}
	answer, err := api.NewCopierClient(conn).AdoptRuns(ctx, request)
	if status.Code(err) == codes.Unimplemented {
		answer, err = sendWholePages(ctx, api.NewPeerClient(conn), request.GetFile(), p, n.PageBytes())
	}
	return answer, wire.Error(err)
}

// sendWholePages is send to a node of an older release, which has no use for part of a page.
func sendWholePages(ctx context.Context, peer api.PeerClient, request *api.AdoptRequest, p parcel, pageBytes int64) (*api.AdoptRunsResponse, error) {
	out := &api.AdoptRunsResponse{DeclinedBytes: p.bytes}
	for _, r := range p.runs {
		start, end := r.offset, r.offset+r.length
		if !p.first.Footer {
			if start = (start + pageBytes - 1) &^ (pageBytes - 1); end < p.first.Version.Length {
				end &^= pageBytes - 1
			}
		}
		if start >= end {
			continue
		}
		request.Extent.Offset, request.Extent.Length = start, end-start
		answer, err := peer.Adopt(ctx, request)
		if err != nil {
			return nil, err
		}
		if out.CopiedBytes += answer.GetCopiedBytes(); answer.GetDeclined() {
			out.DeclinedBytes -= min(answer.GetCopiedBytes(), end-start)
		} else {
			out.DeclinedBytes -= end - start
		}
	}
	return out, nil
}

// Adopted is what became of the runs that a node was offered. Those that it had are in neither sum.
type Adopted struct {
	CopiedBytes, DeclinedBytes int64
	NoRoomBytes                int64 // of those declined
}

func (a *Adopted) decline(bytes int64, full bool) {
	if a.DeclinedBytes += bytes; full {
		a.NoRoomBytes += bytes
	}
}

// Adopt copies what n lacks of some runs of one file from the cache of the node with that ID.
func Adopt(ctx context.Context, n *node.Node, from string, runs []node.Extent) (out Adopted, err error) {
	unwanted, full := false, false
	for _, x := range runs {
		if unwanted {
			out.decline(x.Length, full)
			continue
		}
		copiedBytes, err := n.Adopt(ctx, from, x)
		out.CopiedBytes += copiedBytes
		if errors.Is(err, node.ErrDeclined) {
			full = errors.Is(err, pagestore.ErrNoRoom)
			out.decline(max(x.Length-copiedBytes, 1), full)
			unwanted = !errors.Is(err, lake.ErrNotCached) // the sender may have lost only this one
		} else if err != nil {
			return out, err
		}
	}
	return out, nil
}
