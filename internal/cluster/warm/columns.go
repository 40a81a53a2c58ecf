package warm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/digest"
)

// columns loads the columns asked for, and returns where they lie.
func (r *run) columns(ctx context.Context, f File) (ranges []digest.Range, err error) {
	response, err := r.footer(ctx, f, api.FooterView_FOOTER_VIEW_DIGEST)
	if err != nil {
		return nil, err
	}
	d, err := digest.Open(response.GetDigest())
	if err != nil {
		return nil, fmt.Errorf("footer of %q: %w", f.Path, err)
	}
	for c := range d.Columns() {
		column := d.Column(c)
		wanted := slices.Contains(r.FieldIDs, column.FieldID)
		if column.FieldID == 0 || len(r.FieldIDs) == 0 {
			wanted = r.wants(column.Name)
		}
		for g := 0; wanted && g < d.Groups(); g++ {
			ranges = slices.AppendSeq(ranges, d.Ranges(g, c))
		}
	}
	ranges = merge(ranges)
	return ranges, r.load(ctx, f, ranges, func(int64) {})
}

// wants reports whether a column is one of those asked for, or nested in one. In ORC the columns
// around one are needed too, for their nulls and lengths.
func (r *run) wants(name string) (wanted bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	name = strings.ToLower(name) + "."
	for _, column := range r.Columns {
		asked := strings.ToLower(strings.TrimSpace(column)) + "."
		if strings.HasPrefix(name, asked) {
			r.found[column] = true
		}
		wanted = wanted || strings.HasPrefix(name, asked) || strings.HasPrefix(asked, name)
	}
	return wanted
}

// merge joins the ranges that have no whole chunk between them. That saves a request, and stores no more.
func merge(ranges []digest.Range) (merged []digest.Range) {
	const chunkBytes = 16 << 10
	slices.SortFunc(ranges, func(a, b digest.Range) int { return cmp.Compare(a.Offset, b.Offset) })
	for _, next := range ranges {
		if last := len(merged) - 1; last >= 0 && next.Offset < merged[last].End()+chunkBytes {
			merged[last].Length = max(merged[last].Length, next.End()-merged[last].Offset)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}
