package files

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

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
}

// Kept returns how many bytes of each part are on the nodes that reads of them would go to. A node of a
// release that can't say is taken to have all of its share.
func (l *Lake) Kept(ctx context.Context, parts []*api.FilePart) ([]int64, error) {
	pending, err := l.cut(parts)
	kept := make([]int64, len(parts))
	for len(pending) > 0 && err == nil {
		byNode := map[string][]piece{}
		for _, p := range pending {
			if len(p.choices) == 0 {
				return nil, fmt.Errorf("%w: no node for %q answers", client.ErrUnavailable, p.GetPath())
			}
			id := p.choices[0]
			p.choices = p.choices[1:]
			byNode[id] = append(byNode[id], p)
		}
		pending = nil
		var mu sync.Mutex
		var calls sync.WaitGroup
		for id, pieces := range byNode {
			calls.Go(func() {
				for batch := range slices.Chunk(pieces, MaxParts) {
					bytes, failure := l.keptOn(ctx, id, batch)
					mu.Lock()
					if errors.Is(failure, client.ErrUnavailable) {
						pending = append(pending, batch...)
					} else if failure != nil {
						err = failure
					}
					for i, n := range bytes {
						kept[batch[i].part] += n
					}
					mu.Unlock()
				}
			})
		}
		calls.Wait()
	}
	return kept, err
}

// cut divides the parts by section.
func (l *Lake) cut(parts []*api.FilePart) (pieces []piece, err error) {
	for i, part := range parts {
		section := int64(-1)
		begin := func(off int64) {
			section = lake.Section(off)
			pieces = append(pieces, piece{
				&api.FilePart{Path: part.GetPath(), Version: part.GetVersion(), Footer: part.GetFooter()},
				i, l.Peers.Preferred(nil, lake.Path(part.GetPath()), section),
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

func (l *Lake) keptOn(ctx context.Context, id string, pieces []piece) (bytes []int64, err error) {
	request := new(api.KeptRequest)
	for _, p := range pieces {
		request.Parts = append(request.Parts, p.FilePart)
	}
	err = l.Peers.Call(ctx, id, func(ctx context.Context, conn *grpc.ClientConn) error {
		bytes, err = KeptOn(ctx, conn, request.Parts)
		return err
	})
	return bytes, err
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
