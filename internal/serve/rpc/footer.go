package rpc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/digest"
	"github.com/lakecache/lakecache/internal/serve/symlink"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/router"
	"github.com/lakecache/lakecache/wire"
)

const (
	maxPruneFiles = 1000
	// pruneWorkers hide the origin's latency while footers are cold.
	pruneWorkers = 16
	// maxDescribedChunks keeps an answer to tens of megabytes.
	maxDescribedChunks = 250_000

	// A call takes about so many times its digest's size in memory, with its answer as a message and
	// as JSON: with every chunk described, and without.
	describedTimes = 24
	plainTimes     = 5
)

// Footers is a node's Footers service.
type Footers struct {
	api.UnimplementedFootersServer
	Node *node.Node
}

// Register adds the service to a server.
func (f *Footers) Register(s *Server) {
	s.Register(&api.Footers_ServiceDesc, f, Clients, Routes{"Footer": "GET /v1/footer"})
}

// Footer implements [api.FootersServer].
func (f *Footers) Footer(ctx context.Context, call *api.FooterRequest) (_ *api.FooterResponse, err error) {
	defer failFile(&err)
	if _, ok := api.FooterView_name[int32(call.GetView())]; !ok {
		return nil, fmt.Errorf("%w: unknown view %d", lake.ErrInvalid, call.GetView())
	}
	request, err := f.request(ctx, call.GetPath(), call.GetContext(), Authorize)
	if err != nil {
		return nil, err
	}
	times := int64(plainTimes)
	if call.GetView() == api.FooterView_FOOTER_VIEW_FULL {
		times = describedTimes
	}
	info, footer, err := f.read(ctx, request, Authorize, times)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, footer.release) // once the answer has been encoded and sent
	d := &footer.Digest
	response := &api.FooterResponse{
		Path: string(request.Path), Version: wire.Info(request.Path, info).GetVersion(),
		Format: d.Format().String(), Rows: d.Rows(), Writer: d.Writer(), OriginFetchedBytes: footer.FetchedBytes,
	}
	for _, kept := range footer.Kept {
		response.Kept = append(response.Kept, &api.ByteRange{Offset: kept.Offset, Length: kept.Length})
	}
	if call.GetView() == api.FooterView_FOOTER_VIEW_DIGEST {
		response.Digest = d.Bytes()
		return response, nil
	}
	withChunks := call.GetView() == api.FooterView_FOOTER_VIEW_FULL
	if n := d.Groups() * d.Columns(); withChunks && n > maxDescribedChunks {
		return nil, fmt.Errorf("%w: %d column chunks are over the limit of %d for the full view: ask for FOOTER_VIEW_GROUPS or FOOTER_VIEW_DIGEST",
			lake.ErrInvalid, n, maxDescribedChunks)
	}
	response.Columns, response.Groups = describeDigest(d, withChunks)
	return response, nil
}

// failFile turns a panic over one file's digest into that file's failure. Otherwise each node that the
// caller went on to would die in turn.
func failFile(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%w: the footer's digest can't be read: %v", lake.ErrUnsupported, cause)
	}
}

// A heldFooter counts in the node's memory for footers until it is released.
type heldFooter struct {
	node.Footer
	release func()
}

// An authorizer is [Authorize] or [Permit].
type authorizer func(context.Context, lake.Path) error

func (f *Footers) request(ctx context.Context, path string, given *api.ReadContext, authorize authorizer) (request lake.Request, err error) {
	request.CacheHere = given.GetCacheHere()
	if callerOf(ctx).MaySetScope {
		request.Scope = lake.Scope(given.GetScope())
	}
	if request.Path, err = f.Node.Mounts().Resolve(path); err != nil {
		return request, err
	}
	if request.Want, err = wire.ParseVersion(given.GetVersion()); err != nil {
		return request, err
	}
	return request, authorize(ctx, request.Path)
}

// read returns the file's info also if its footer can't be used.
func (f *Footers) read(ctx context.Context, request lake.Request, authorize authorizer, times int64) (*lake.Info, heldFooter, error) {
	const tries = 3 // of a file that keeps changing
	for try := 1; ; try++ {
		file, err := f.Node.Open(ctx, request)
		if err != nil {
			return nil, heldFooter{}, symlink.Conceal(ctx, f.Node, request.Path, err, symlink.Permit(authorize))
		}
		if err := symlink.Check(ctx, request.Path, file.Info(), symlink.Permit(authorize)); err != nil {
			return nil, heldFooter{}, err
		}
		footer, release, err := file.HoldFooter(ctx, times)
		if !errors.Is(err, lake.ErrChanged) || request.Want.Named() || try == tries {
			return file.Info(), heldFooter{footer, release}, err
		}
	}
}

// linkTarget returns the path that symlinks lead to from p, or "" if there are none.
func linkTarget(p lake.Path, info *lake.Info) lake.Path {
	if info.Target == "" {
		return ""
	}
	return lake.Path(p.Mount() + "/" + info.Target)
}

func describeDigest(d *digest.Digest, withChunks bool) (columns []*api.Column, groups []*api.Group) {
	described := make([]digest.Column, d.Columns())
	for i := range described {
		c := d.Column(i)
		described[i] = c
		columns = append(columns, &api.Column{Name: c.Name, Type: c.Type, Repeated: c.Repeated})
	}
	for g := range d.Groups() {
		group := d.Group(g)
		groups = append(groups, &api.Group{Offset: group.Offset, Length: group.Length, Rows: group.Rows})
		for i := 0; withChunks && i < len(described); i++ {
			stats := d.Stats(g, i)
			chunk := &api.Chunk{Doubtful: stats.Doubtful}
			if stats.Bounded {
				chunk.Min, chunk.Max = new(described[i].Text(stats.Min)), new(described[i].Text(stats.Max))
			}
			if stats.Nulls >= 0 {
				chunk.Nulls = new(stats.Nulls)
			}
			for r := range d.Ranges(g, i) {
				chunk.Ranges = append(chunk.Ranges, &api.ByteRange{Offset: r.Offset, Length: r.Length})
			}
			groups[g].Chunks = append(groups[g].Chunks, chunk)
		}
	}
	return columns, groups
}

// Prune implements [api.FootersServer].
func (f *Footers) Prune(ctx context.Context, call *api.PruneRequest) (*api.PruneResponse, error) {
	files := call.GetFiles()
	if len(files) > maxPruneFiles || call.GetTargetBytes() < 0 {
		return nil, fmt.Errorf("%w: a call takes at most %d files, and a target size that is not negative", lake.ErrInvalid, maxPruneFiles)
	}
	filter, err := digest.NewFilter(slices.Concat(call.GetPredicates(), call.GetFieldPredicates()))
	if err != nil {
		return nil, err
	}
	response := &api.PruneResponse{Files: make([]*api.PrunedFile, len(files))}
	var next, splits, fetched atomic.Int64
	workers, ctx := errgroup.WithContext(ctx)
	for range min(pruneWorkers, len(files)) {
		workers.Go(func() error {
			for i := next.Add(1) - 1; i < int64(len(files)) && ctx.Err() == nil; i = next.Add(1) - 1 {
				file, n, err := f.prune(ctx, files[i], filter, call)
				if err == nil {
					err = router.CheckCount(int(splits.Add(int64(len(file.Splits)))))
				}
				if err != nil {
					return err
				}
				response.Files[i] = file
				fetched.Add(n)
			}
			return ctx.Err()
		})
	}
	if err := workers.Wait(); err != nil {
		return nil, err
	}
	response.Warnings, response.OriginFetchedBytes = filter.Warnings(), fetched.Load()
	return response, nil
}

func (f *Footers) prune(ctx context.Context, given *api.FileInfo, filter *digest.Filter, call *api.PruneRequest) (file *api.PrunedFile, fetchedBytes int64, err error) {
	defer failFile(&err)
	request, err := f.request(ctx, given.GetPath(), &api.ReadContext{Version: given.GetVersion()}, Permit)
	if err != nil {
		return nil, 0, err
	}
	request.Immutable = call.GetImmutable()
	info, footer, err := f.read(ctx, request, Permit, 1)
	if errors.Is(err, lake.ErrChanged) && request.Want.Named() {
		request.Want = lake.Want{}
		info, footer, err = f.read(ctx, request, Permit, 1)
	}
	switch {
	case err == nil:
		defer footer.release()
		file = router.Prune(&footer.Digest, filter, call.GetTargetBytes())
	case errors.Is(err, lake.ErrFolder):
		file, err = f.folder(ctx, request)
		return file, 0, err
	case errors.Is(err, lake.ErrUnsupported) && info != nil:
		file = &api.PrunedFile{Unreadable: err.Error(), Splits: []*api.PlannedSplit{{Length: info.Length}}}
	default:
		return nil, 0, err
	}
	file.Version, file.Target = wire.Info(request.Path, info).GetVersion(), string(linkTarget(request.Path, info))
	return file, footer.FetchedBytes, nil
}

func (f *Footers) folder(ctx context.Context, request lake.Request) (*api.PrunedFile, error) {
	info, err := f.Node.Stat(ctx, request)
	target := linkTarget(request.Path, &info)
	if err == nil {
		err = symlink.Check(ctx, request.Path, &info, Permit)
	}
	return &api.PrunedFile{Folder: true, Target: string(target)}, err
}
