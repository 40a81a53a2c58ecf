package upkeep

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"google.golang.org/grpc"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
)

const kib = 1 << 10

func runOf(path lake.Path, off, n int64) node.Extent {
	return node.Extent{Path: path, Version: lake.Version{Tag: "1", Length: 2*lake.SectionBytes + 100}, Offset: off, Length: n}
}

func TestAParcelIsOneSectionsRuns(t *testing.T) {
	var extents []node.Extent
	for i := range int64(MaxRuns + 2) {
		extents = append(extents, runOf("l/a", i*32*kib, 16*kib))
	}
	footer := runOf("l/a", 2*lake.SectionBytes+99, 500)
	footer.Footer = true
	extents = append(extents, runOf("l/a", 2*lake.SectionBytes, 100), footer, runOf("l/b", 0, 5<<20), runOf("l/b", 6<<20, 4<<20))
	var runs []int
	for p := range parcelsOf(slices.Values(extents), 8<<20) {
		runs = append(runs, len(p.runs))
	}
	if want := []int{MaxRuns, 2, 1, 1, 1, 1}; !slices.Equal(runs, want) {
		t.Errorf("the parcels have %v runs, want %v", runs, want)
	}
}

func TestPiecesAreCutOnlyBetweenPages(t *testing.T) {
	x := runOf("l/a", lake.SectionBytes+48*kib, 400*kib)
	s := section{sectionID: sectionOf(x), version: x.Version, unitBytes: 16 * kib}
	var lengths []int64
	for piece := range s.pieces(s.setOf(x), 192*kib) {
		lengths = append(lengths, piece.Length/kib)
	}
	if want := []int64{144, 192, 64}; !slices.Equal(lengths, want) {
		t.Errorf("the pieces have %v KiB, want %v", lengths, want)
	}
}

// releasedPeer notes what it is offered.
type releasedPeer struct {
	api.PeerClient
	offers []run
}

func (p *releasedPeer) Adopt(_ context.Context, request *api.AdoptRequest, _ ...grpc.CallOption) (*api.AdoptResponse, error) {
	p.offers = append(p.offers, run{request.GetExtent().GetOffset(), request.GetExtent().GetLength()})
	return &api.AdoptResponse{CopiedBytes: request.GetExtent().GetLength()}, nil
}

func TestAReleasedNodeIsOfferedOnlyWholePages(t *testing.T) {
	const page = 64 * kib
	p := parcel{
		first: node.Extent{Version: lake.Version{Length: 9*page + 100}},
		runs:  []run{{0, 16 * kib}, {48 * kib, 2*page + 32*kib}, {5*page - 16*kib, 32 * kib}, {9 * page, 100}},
	}
	for _, r := range p.runs {
		p.bytes += r.length
	}
	var peer releasedPeer
	answer, err := sendWholePages(t.Context(), &peer, &api.AdoptRequest{Extent: &api.Extent{}}, p, page)
	got := fmt.Sprint(peer.offers, answer.GetCopiedBytes(), answer.GetDeclinedBytes(), err)
	if want := fmt.Sprint([]run{{page, 2 * page}, {9 * page, 100}}, 2*page+100, 80*kib, nil); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
