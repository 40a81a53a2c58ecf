// Package warm loads files onto the nodes that prefer them. It keeps no state: nodes fetch only what
// they lack, so a run that was interrupted is finished by running it again.
package warm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/lakecache/lakecache/api"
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

	// settleTime is how long after its writing a node won't keep a local file, and a little more.
	settleTime = 1100 * time.Millisecond
)

// A Cluster is the nodes. Each call goes to those that prefer the bytes.
type Cluster interface {
	Stat(ctx context.Context, path string) (*api.FileInfo, error)
	Warm(ctx context.Context, path string, version lake.Version, off, n int64) (lake.Tally, error)
	WarmFooter(ctx context.Context, request *api.FooterRequest, off int64) (*api.FooterResponse, error)
	// Kept is [api.StockServer.Kept].
	Kept(ctx context.Context, parts []*api.FilePart) ([]int64, error)
}

// Options say what to load of each file, and how fast. The zero value loads everything.
type Options struct {
	FootersOnly bool
	// Columns limits the data to these columns, and those nested in them.
	Columns []string
	// FieldIDs, if there are any, take the place of Columns in the files that have field IDs.
	FieldIDs []int32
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
	// WantedBytes of data were to be loaded, of which the nodes still had KeptBytes at the end.
	WantedBytes int64 `json:"wantedBytes,string"`
	KeptBytes   int64 `json:"keptBytes,string"`
	// Skipped is the number of files that have gone or changed, or lack a footer that was needed.
	Skipped int `json:"skipped"`
	// Notes has the reasons for the first few of those.
	Notes []string `json:"notes"`
}

type run struct {
	Options
	cluster      Cluster
	requests     *semaphore.Weighted
	requestBytes int64
	pace         *rate.Limiter // nil for no cap

	mu      sync.Mutex // leaf lock
	report  Report
	found   map[string]bool // of Columns
	loaded  []*api.FilePart
	missing error // about the first live file that has gone
	// filteredBytes is the part of RefusedBytes that the policy refused.
	filteredBytes int64
}

// Run loads the files, and fails with [ErrNotKept] unless the nodes have all of it in the end. The report
// is good also if it fails. It fills in the versions that the files lack.
func Run(ctx context.Context, c Cluster, files []File, options Options) (Report, error) {
	r := &run{Options: options, cluster: c, requestBytes: maxRequestBytes, report: Report{Notes: []string{}}, found: map[string]bool{}}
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
		group.Go(func() error { return r.file(groupCtx, &files[i]) })
	}
	if err := cmp.Or(group.Wait(), ctx.Err()); err != nil {
		return r.report, err
	}
	err := r.checkKept(ctx)
	// A table's columns have been checked against its schema, and may be in none of its files.
	for _, column := range r.Columns {
		if !r.found[column] && !slices.ContainsFunc(files, func(f File) bool { return f.Live || f.Whole }) {
			err = fmt.Errorf("no file has a column %q; cachectl footer shows a file's columns", column)
		}
	}
	return r.report, cmp.Or(r.missing, err)
}

func (r *run) file(ctx context.Context, f *File) error {
	var ranges []digest.Range
	err := r.settle(ctx, f)
	if err == nil {
		ranges, err = r.loadFile(ctx, *f)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case err == nil:
		r.report.Files++
		r.loaded = append(r.loaded, f.part(ranges, r.FootersOnly && ranges == nil))
	case errors.Is(err, lake.ErrUnsupported) || errors.Is(err, lake.ErrChanged) || errors.Is(err, lake.ErrNotFound):
		if r.report.Skipped++; len(r.report.Notes) < maxNotes {
			r.report.Notes = append(r.report.Notes, err.Error())
		}
		if f.Live && r.missing == nil && !errors.Is(err, lake.ErrUnsupported) {
			r.missing = fmt.Errorf("a file of the table has gone or changed: %w", err)
		}
	default:
		return err
	}
	return nil
}

// settle finds the file's version, and waits until a node would keep it.
func (r *run) settle(ctx context.Context, f *File) error {
	if f.Tag == "" {
		info, err := r.cluster.Stat(ctx, f.Path)
		if err != nil {
			return err
		}
		v := info.GetVersion()
		if f.Live && f.Length != 0 && f.Length != v.GetLength() {
			return fmt.Errorf("%w: %q has %d bytes, not %d", lake.ErrChanged, f.Path, v.GetLength(), f.Length)
		}
		f.Version, f.ModTime = lake.Version{Tag: v.GetTag(), Length: v.GetLength()}, v.GetModTime().AsTime()
	}
	if age := time.Since(f.ModTime); 0 <= age && age < settleTime {
		select {
		case <-time.After(settleTime - age):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// loadFile returns the ranges of data that it has loaded.
func (r *run) loadFile(ctx context.Context, f File) (ranges []digest.Range, err error) {
	switch {
	case f.Whole:
	case r.FootersOnly:
		_, err = r.footer(ctx, f, api.FooterView_FOOTER_VIEW_GROUPS)
		r.progress(f.Length)
		return nil, err
	case len(r.Columns) > 0:
		// A table's file of rows, such as Avro, has every column everywhere.
		if ranges, err = r.columns(ctx, f); !f.Live || !errors.Is(err, lake.ErrUnsupported) {
			r.progress(f.Length)
			return ranges, err
		}
	}
	ranges = []digest.Range{{Length: f.Length}}
	if err := r.load(ctx, f, ranges, r.progress); err != nil || f.Whole {
		return ranges, err
	}
	// With the pages in, the footer costs the origin nothing. A file that has none is no fault.
	if _, err = r.footer(ctx, f, api.FooterView_FOOTER_VIEW_GROUPS); errors.Is(err, lake.ErrUnsupported) {
		err = nil
	}
	return ranges, err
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
		if response, err = r.cluster.WarmFooter(ctx, request, off); err != nil {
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

func (r *run) load(ctx context.Context, f File, ranges []digest.Range, progress func(int64)) error {
	group, groupCtx := errgroup.WithContext(ctx)
	for _, whole := range ranges {
		for next := whole.Offset; next < whole.End() && r.requests.Acquire(groupCtx, 1) == nil; {
			off := next
			next = min((off/r.requestBytes+1)*r.requestBytes, whole.End())
			n := next - off
			group.Go(func() error {
				defer r.requests.Release(1)
				tally, err := r.cluster.Warm(groupCtx, f.Path, f.Version, off, n)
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
	r.filteredBytes += tally.Bytes[lake.MissFiltered]
	r.mu.Unlock()
	for owed := tally.FetchedBytes; owed > 0 && r.pace != nil; owed -= int64(r.pace.Burst()) {
		if err := r.pace.WaitN(ctx, int(min(owed, int64(r.pace.Burst())))); err != nil {
			return err
		}
	}
	return nil
}
