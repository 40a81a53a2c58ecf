// Package warm loads files onto the nodes that prefer them. It keeps no state: nodes fetch only what
// they lack, so a run that was interrupted is finished by running it again.
package warm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/digest"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/wire"
)

const (
	defaultParallel = 16
	// A request is for a power of two between these, so that it neither cuts a page of the usual
	// size nor crosses a section.
	minRequestBytes = 1 << 20
	maxRequestBytes = 16 << 20

	maxNotes = 10
)

// Options say what to load of each file, and how fast. The zero value loads everything.
type Options struct {
	FootersOnly bool
	// Columns limits the data to these columns, and those nested in them.
	Columns []string
	// BytesPerSecond caps what the nodes fetch from the origin, all together. Zero sets no cap.
	BytesPerSecond int64
	// Parallel is the most requests at once; 16 by default.
	Parallel int
	// Progress, if set, hears of each step in bytes of the files, loaded or not. It may be called
	// from several goroutines.
	Progress func(bytes int64)
}

// A Report says what a run did.
type Report struct {
	Files int `json:"files"`
	// Footers is the number of files whose footer is now kept.
	Footers int `json:"footers"`
	// CachedBytes of data were on some node already.
	CachedBytes int64 `json:"cachedBytes,string"`
	// FetchedBytes were read from the origin, footers included.
	FetchedBytes int64 `json:"fetchedBytes,string"`
	// RefusedBytes of data weren't loaded, because of the policy or a disk out of service.
	RefusedBytes int64 `json:"refusedBytes,string"`
	// Skipped is the number of files that have gone or changed, or lack a footer that was needed.
	Skipped int `json:"skipped"`
	// Notes has the reasons for the first few of those.
	Notes []string `json:"notes"`
}

type run struct {
	Options
	client       *client.Client
	requests     *semaphore.Weighted
	requestBytes int64
	pace         *rate.Limiter // nil for no cap

	mu     sync.Mutex // leaf lock
	report Report
	found  map[string]bool // of Columns
}

// Run loads the files. The report is good also if it fails.
func Run(ctx context.Context, c *client.Client, files []File, options Options) (Report, error) {
	r := &run{Options: options, client: c, requestBytes: maxRequestBytes, report: Report{Notes: []string{}}, found: map[string]bool{}}
	r.Parallel = cmp.Or(r.Parallel, defaultParallel)
	if r.BytesPerSecond > 0 {
		// Bytes are paid for once they are known to have been fetched, so what is under way at once
		// is the most by which the cap can be passed. Keep that to half a second's worth.
		for r.requestBytes > minRequestBytes && r.requestBytes*int64(r.Parallel) > r.BytesPerSecond/2 {
			r.requestBytes /= 2
		}
		r.Parallel = int(max(min(int64(r.Parallel), r.BytesPerSecond/2/r.requestBytes), 1))
		r.pace = rate.NewLimiter(rate.Limit(r.BytesPerSecond), int(max(r.BytesPerSecond/10, 1)))
	}
	r.requests = semaphore.NewWeighted(int64(r.Parallel))

	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(r.Parallel)
	for i := 0; i < len(files) && groupCtx.Err() == nil; i++ {
		group.Go(func() error { return r.file(groupCtx, files[i]) })
	}
	if err := cmp.Or(group.Wait(), ctx.Err()); err != nil {
		return r.report, err
	}
	for _, column := range r.Columns {
		if !r.found[column] {
			return r.report, fmt.Errorf("no file has a column %q; cachectl footer shows a file's columns", column)
		}
	}
	return r.report, nil
}

func (r *run) file(ctx context.Context, f File) error {
	var err error
	switch {
	case r.FootersOnly:
		_, err = r.footer(ctx, f, api.FooterView_FOOTER_VIEW_GROUPS)
		r.progress(f.Length)
	case len(r.Columns) > 0:
		err = r.columns(ctx, f)
		r.progress(f.Length)
	default:
		// With the pages in, the footer costs the origin nothing. A file that has none is no fault.
		if err = r.load(ctx, f, []digest.Range{{Length: f.Length}}, r.progress); err == nil {
			if _, err = r.footer(ctx, f, api.FooterView_FOOTER_VIEW_GROUPS); errors.Is(err, lake.ErrUnsupported) {
				err = nil
			}
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case err == nil:
		r.report.Files++
	case errors.Is(err, lake.ErrUnsupported) || errors.Is(err, lake.ErrChanged) || errors.Is(err, lake.ErrNotFound):
		if r.report.Skipped++; len(r.report.Notes) < maxNotes {
			r.report.Notes = append(r.report.Notes, err.Error())
		}
	default:
		return err
	}
	return nil
}

func (r *run) progress(bytes int64) {
	if r.Progress != nil {
		r.Progress(bytes)
	}
}

// footer loads a file's footer where its readers will look for it.
func (r *run) footer(ctx context.Context, f File, view api.FooterView) (*api.FooterResponse, error) {
	request := &api.FooterRequest{Path: f.Path, Context: &api.ReadContext{Version: wire.Version(f.Want())}, View: view}
	at := func(off int64) (response *api.FooterResponse, err error) {
		if err := r.requests.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer r.requests.Release(1)
		if response, err = r.client.WarmFooter(ctx, request, off); err != nil {
			return nil, err
		}
		return response, r.pay(ctx, lake.Tally{FetchedBytes: response.GetOriginFetchedBytes()})
	}
	response, err := at(f.Length - 1)
	if err != nil || len(response.GetKept()) == 0 {
		return response, err
	}
	request.View = api.FooterView_FOOTER_VIEW_GROUPS
	for _, section := range otherSections(response.GetKept(), f.Length) {
		if _, err := at(section * lake.SectionBytes); err != nil {
			return nil, err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Footers++
	return response, nil
}

// otherSections returns the sections but the last whose nodes should have a copy of a footer, since
// a read goes to the node of its own section. Those of the file's start and tail always should. Those
// between hold ORC stripe footers, and get copies if all of them come to under 1% of the file.
func otherSections(kept []*api.ByteRange, length int64) []int64 {
	var sections []int64
	var bytes int64
	for _, r := range kept {
		bytes += r.GetLength()
		for s := lake.Section(r.GetOffset()); s <= lake.Section(r.GetOffset()+r.GetLength()-1); s++ {
			sections = append(sections, s)
		}
	}
	sections = slices.Compact(sections)
	tail, tooMany := lake.Section(kept[len(kept)-1].GetOffset()), bytes*int64(len(sections)) > length/100
	return slices.DeleteFunc(sections, func(s int64) bool { return s == lake.Section(length-1) || tooMany && 0 < s && s < tail })
}

func (r *run) columns(ctx context.Context, f File) error {
	response, err := r.footer(ctx, f, api.FooterView_FOOTER_VIEW_DIGEST)
	if err != nil {
		return err
	}
	d, err := digest.Open(response.GetDigest())
	if err != nil {
		return fmt.Errorf("footer of %q: %w", f.Path, err)
	}
	var ranges []digest.Range
	for c := range d.Columns() {
		if r.wants(d.Column(c).Name) {
			for g := range d.Groups() {
				ranges = slices.AppendSeq(ranges, d.Ranges(g, c))
			}
		}
	}
	return r.load(ctx, f, merge(ranges), func(int64) {})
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

func (r *run) load(ctx context.Context, f File, ranges []digest.Range, progress func(int64)) error {
	group, groupCtx := errgroup.WithContext(ctx)
	for _, whole := range ranges {
		for next := whole.Offset; next < whole.End() && r.requests.Acquire(groupCtx, 1) == nil; {
			off := next
			next = min((off/r.requestBytes+1)*r.requestBytes, whole.End())
			n := next - off
			group.Go(func() error {
				defer r.requests.Release(1)
				tally, err := r.client.Warm(groupCtx, f.Path, f.Version, off, n)
				progress(n)
				return cmp.Or(err, r.pay(groupCtx, tally))
			})
		}
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// pay counts what a request did, and waits for as long as its fetches should have taken.
func (r *run) pay(ctx context.Context, tally lake.Tally) error {
	r.mu.Lock()
	r.report.CachedBytes += tally.CacheBytes() + tally.PeerBytes()
	r.report.FetchedBytes += tally.FetchedBytes
	r.report.RefusedBytes += tally.Bytes[lake.MissFiltered] + tally.Bytes[lake.MissDiskUnavailable]
	r.mu.Unlock()
	for owed := tally.FetchedBytes; owed > 0 && r.pace != nil; owed -= int64(r.pace.Burst()) {
		if err := r.pace.WaitN(ctx, int(min(owed, int64(r.pace.Burst())))); err != nil {
			return err
		}
	}
	return nil
}
