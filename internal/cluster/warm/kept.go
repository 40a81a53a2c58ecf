package warm

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/digest"
	"github.com/lakecache/lakecache/internal/cluster/files"
	"github.com/lakecache/lakecache/lake"
)

// ErrNotKept means that the nodes don't have all that was loaded.
var ErrNotKept = errors.New("not all of it is kept")

// NoRoom is the cause of an [ErrNotKept] where no node refused anything.
const NoRoom = "the rest didn't fit a node's capacity, the table's quota or the disk's free space"

func (f *File) part(ranges []digest.Range, footer bool) *api.FilePart {
	part := &api.FilePart{Path: f.Path, Version: &api.Version{Tag: f.Tag, Length: f.Length}, Footer: footer}
	for _, r := range ranges {
		part.Ranges = append(part.Ranges, &api.ByteRange{Offset: r.Offset, Length: r.Length})
	}
	return part
}

func keptOf(ctx context.Context, c Cluster, parts []*api.FilePart) (kept []int64, err error) {
	for batch := range slices.Chunk(parts, files.MaxParts) {
		bytes, err := c.Kept(ctx, batch)
		if err != nil {
			return nil, fmt.Errorf("asking the nodes what they keep: %w", err)
		}
		kept = append(kept, bytes...)
	}
	return kept, nil
}

// Kept returns how many bytes of each file the nodes have.
func Kept(ctx context.Context, c Cluster, all []File) ([]int64, error) {
	parts := make([]*api.FilePart, len(all))
	for i := range all {
		parts[i] = all[i].part([]digest.Range{{Length: all[i].Length}}, false)
	}
	return keptOf(ctx, c, parts)
}

// checkKept asks the nodes what they still have, since a later load may have evicted an earlier one.
func (r *run) checkKept(ctx context.Context) error {
	kept, err := keptOf(ctx, r.cluster, r.loaded)
	if err != nil {
		return err
	}
	var footers, keptFooters int64
	for i, part := range r.loaded {
		if part.GetFooter() {
			footers, keptFooters = footers+1, keptFooters+kept[i]
		} else {
			r.report.WantedBytes += files.Size(part)
			r.report.KeptBytes += kept[i]
		}
	}
	var cause string
	switch report := &r.report; {
	case keptFooters < footers:
		report.Footers = int(keptFooters)
		return fmt.Errorf("%w: the nodes have %d of %d footers; the rest didn't fit --footer-space, or a disk is full or out of service",
			ErrNotKept, keptFooters, footers)
	case report.KeptBytes == report.WantedBytes:
		return nil
	case r.filteredBytes > 0:
		cause = fmt.Sprintf("the policy doesn't admit %v, or the origin forbids caching them", lake.Size(r.filteredBytes))
	case report.RefusedBytes > 0:
		cause = fmt.Sprintf("%v were for a disk that is out of service, or a node that is still starting", lake.Size(report.RefusedBytes))
	default:
		cause = NoRoom
	}
	return fmt.Errorf("%w: the nodes have %v of %v; %s", ErrNotKept, lake.Size(r.report.KeptBytes), lake.Size(r.report.WantedBytes), cause)
}
