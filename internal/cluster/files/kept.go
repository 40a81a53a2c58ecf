package files

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/lake"
)

const (
	// MaxParts bounds the parts of one [api.KeptRequest].
	MaxParts = 1000
	// maxPieces bounds their sections, at 6 TiB.
	maxPieces = 100_000
)

// A piece is what one section has of a part.
type piece struct {
	*api.FilePart
	part    int
	choices []string // the nodes yet to be asked
	kept    int64    // the most that any has, or -1 until one answers
}

// Kept returns how many bytes of each part are on the nodes that reads of them would go to.
func (l *Lake) Kept(ctx context.Context, parts []*api.FilePart) ([]int64, error) {
	return l.kept(ctx, parts, func(p *piece) bool { return p.kept >= 0 })
}

// KeptAnywhere also counts what later choices have, which may have stood in while the first was slow.
func (l *Lake) KeptAnywhere(ctx context.Context, parts []*api.FilePart) ([]int64, error) {
	return l.kept(ctx, parts, func(p *piece) bool { return p.kept >= Size(p.FilePart) })
}

// kept asks each piece's choices in turn, until it is settled.
func (l *Lake) kept(ctx context.Context, parts []*api.FilePart, settled func(*piece) bool) ([]int64, error) {
	pieces, err := l.cut(parts)
	for err == nil {
		byNode := map[string][]*piece{}
		for _, p := range pieces {
			if len(p.choices) > 0 && !settled(p) {
				id := p.choices[0]
				byNode[id], p.choices = append(byNode[id], p), p.choices[1:]
			}
		}
		if len(byNode) == 0 {
			break
		}
		var calls errgroup.Group
		for id, pieces := range byNode {
			calls.Go(func() error { return l.ask(ctx, id, pieces) })
		}
		err = calls.Wait()
	}
	if err != nil {
		return nil, err
	}
	kept := make([]int64, len(parts))
	for _, p := range pieces {
		if p.kept < 0 {
			return nil, fmt.Errorf("%w: no node for %q answers", client.ErrUnavailable, p.GetPath())
		}
		kept[p.part] += p.kept
	}
	return kept, nil
}

// cut divides the parts by section.
func (l *Lake) cut(parts []*api.FilePart) (pieces []*piece, err error) {
	for i, part := range parts {
		section := int64(-1)
		begin := func(off int64) {
			section = lake.Section(off)
			pieces = append(pieces, &piece{
				&api.FilePart{Path: part.GetPath(), Version: part.GetVersion(), Footer: part.GetFooter()},
				i, l.Peers.Preferred(nil, lake.Path(part.GetPath()), section), -1,
			})
		}
		if part.GetFooter() {
			begin(max(part.GetVersion().GetLength()-1, 0))
			continue
		}
		for _, r := range part.GetRanges() {
			for off, end := r.GetOffset(), r.GetOffset()+r.GetLength(); off < end; {
				if off < 0 || len(pieces) > maxPieces {
					return nil, fmt.Errorf("%w: ranges must not be negative, nor span more than %d sections", lake.ErrInvalid, maxPieces)
				} else if lake.Section(off) != section {
					begin(off)
				}
				n, last := min(end-off, lake.SectionBytes-off%lake.SectionBytes), pieces[len(pieces)-1]
				last.Ranges = append(last.Ranges, &api.ByteRange{Offset: off, Length: n})
				off += n
			}
		}
	}
	return pieces, nil
}

// ask leaves the pieces as they are if the node is down.
func (l *Lake) ask(ctx context.Context, id string, pieces []*piece) error {
	for batch := range slices.Chunk(pieces, MaxParts) {
		var parts []*api.FilePart
		for _, p := range batch {
			parts = append(parts, p.FilePart)
		}
		err := l.Peers.Call(ctx, id, func(ctx context.Context, conn *grpc.ClientConn) error {
			bytes, err := KeptOn(ctx, conn, parts)
			for i, n := range bytes {
				batch[i].kept = max(batch[i].kept, n)
			}
			return err
		})
		if errors.Is(err, client.ErrUnavailable) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// KeptOn asks one member about at most [MaxParts] parts. If it is of a release that can't say, the answer
// is all of each.
func KeptOn(ctx context.Context, conn *grpc.ClientConn, parts []*api.FilePart) (bytes []int64, err error) {
	response, err := api.NewStockClient(conn).Kept(ctx, &api.KeptRequest{Parts: parts})
	switch {
	case status.Code(err) == codes.Unimplemented:
		for _, part := range parts {
			bytes = append(bytes, Size(part))
		}
		return bytes, nil
	case err == nil && len(response.GetBytes()) != len(parts):
		return nil, fmt.Errorf("%d answers for %d files", len(response.GetBytes()), len(parts))
	}
	return response.GetBytes(), err
}

// Size returns what a part counts as if all of it is kept.
func Size(part *api.FilePart) (bytes int64) {
	if part.GetFooter() {
		return 1
	}
	for _, r := range part.GetRanges() {
		bytes += r.GetLength()
	}
	return bytes
}
