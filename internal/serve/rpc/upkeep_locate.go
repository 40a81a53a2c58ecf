package rpc

import (
	"context"
	"slices"

	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/fleet"
	"github.com/lakecache/lakecache/internal/serve/symlink"
	"github.com/lakecache/lakecache/lake"
)

// maxLocatedSections bounds an answer, at a file of 6 TiB.
const maxLocatedSections = 100_000

type holdings = []fleet.Answer[*api.HoldingsResponse]

// Locate implements [api.LocatorServer].
func (u *Upkeep) Locate(ctx context.Context, request *api.LocateRequest) (*api.LocateResponse, error) {
	p, uri, err := u.resolve(ctx, request.GetPath())
	if err == nil {
		err = Permit(ctx, p)
	}
	if err != nil {
		return nil, err
	}
	ring := u.Fleet.Snapshot().Ring
	preferred := func(section int64) []string {
		ids := ring.Preferred(nil, string(p), section)
		return ids[:min(len(ids), 2)]
	}
	// Only two nodes ask the origin, so that a look-up doesn't cost it a call from each.
	statters := map[*grpc.ClientConn]bool{}
	for _, id := range preferred(0) {
		if conn, err := u.Fleet.Conn(id); err == nil {
			statters[conn] = true
		}
	}
	answers, missing := fleet.Ask(ctx, u.Fleet, func(ctx context.Context, conn *grpc.ClientConn) (*api.HoldingsResponse, error) {
		return api.NewPeerClient(conn).Holdings(ctx, &api.HoldingsRequest{Uri: uri, Stat: statters[conn]})
	})
	version, err := versionOf(ctx, p, answers)
	if err != nil {
		return nil, err
	}
	if version.GetLength() > maxLocatedSections*lake.SectionBytes {
		return nil, status.Errorf(codes.OutOfRange, "the file has more than the limit of %d sections", maxLocatedSections)
	}

	answers = slices.DeleteFunc(answers, func(a fleet.Answer[*api.HoldingsResponse]) bool {
		return a.Value.GetCached().GetTag() != version.GetTag() || a.Value.GetCached().GetLength() != version.GetLength()
	})
	out := &api.LocateResponse{Path: string(p), Version: version, Missing: missing}
	for off := int64(0); off < version.GetLength(); off += lake.SectionBytes {
		row := &api.SectionLocation{Offset: off, Length: min(lake.SectionBytes, version.GetLength()-off), Preferred: preferred(lake.Section(off))}
		for _, answer := range answers {
			if holder := answer.Value.GetSections()[lake.Section(off)]; holder != nil {
				row.Holders = append(row.Holders, holder)
			}
		}
		out.Sections = append(out.Sections, row)
	}
	return out, nil
}

// versionOf returns the file's current version, if the caller may read where its path leads. If the
// origin can't say, an administrator gets a version that is cached.
func versionOf(ctx context.Context, p lake.Path, answers holdings) (*api.Version, error) {
	failure := status.New(codes.Unavailable, "neither of the file's preferred nodes answered")
	var cached *api.Version
	for _, answer := range answers {
		var said spb.Status
		if err := symlink.Check(ctx, p, &lake.Info{Target: answer.Value.GetTarget()}, Permit); err != nil {
			return nil, err
		}
		switch held := answer.Value; {
		case held.GetCurrent() != nil:
			return held.GetCurrent(), nil
		case len(held.GetFailure()) > 0 && proto.Unmarshal(held.GetFailure(), &said) == nil:
			failure = status.FromProto(&said)
		}
		if cached == nil {
			cached = answer.Value.GetCached()
		}
	}
	if code := failure.Code(); cached != nil && callerOf(ctx).IsCluster && (code == codes.Unavailable || code == codes.DeadlineExceeded) {
		return cached, nil
	}
	return nil, failure.Err()
}
