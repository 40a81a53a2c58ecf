package rpc

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/grpc"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/serve/symlink"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/wire"
)

// listBatch keeps a message of the longest paths under the 4 MiB that stock clients accept.
const listBatch = 500

// List streams the entries of a folder that the caller may know of.
func (r *Reader) List(call *api.ListRequest, stream grpc.ServerStreamingServer[api.ListResponse]) error {
	entries, err := r.list(stream.Context(), call.GetPath(), call.GetStrict())
	if err != nil {
		return wire.Status(err)
	}
	sender := r.sender(stream)
	for batch := range slices.Chunk(entries, listBatch) {
		if err := sender.Send(&api.ListResponse{Entries: batch}, nil); err != nil {
			return wire.Status(err)
		}
	}
	return nil
}

func (r *Reader) list(ctx context.Context, given string, strict bool) (visible []*api.FileInfo, err error) {
	if given == "" || given == "/" {
		mounts, err := r.Node.ListMounts(ctx)
		if err != nil {
			return nil, err
		}
		for _, m := range mounts {
			if r.listable(ctx, m.Path("")) {
				visible = append(visible, bareFolder(m.Path("")))
			}
		}
		return visible, nil
	}

	folder, target, err := r.openFolder(ctx, given)
	if err != nil {
		return nil, err
	}
	if r.Audit != nil {
		r.Audit(ctx, folder, nil)
	}
	request := lake.Request{Path: folder}
	if r.Caller != nil {
		request.Client, _, _ = r.Caller(ctx)
	}
	readDir := r.Node.ReadDir
	if strict {
		readDir = r.readDirStrictly
	}
	listing, err := readDir(ctx, request)
	if err != nil {
		return nil, fmt.Errorf("list %q: %w", folder, err)
	}
	for _, entry := range listing.Entries {
		p := lake.Path(folder.Mount() + "/" + entry.Key)
		leadsTo := targetOf(target+"/"+lake.Path(path.Base(entry.Key)), &entry.Info)
		// A name that is not text can be neither sent nor opened.
		if utf8.ValidString(entry.Key) && r.listable(ctx, p) && r.listable(ctx, leadsTo) {
			visible = append(visible, wire.Info(p, &entry.Info))
		}
	}
	return visible, nil
}

// openFolder returns a folder's canonical path and the one it leads to, if the caller may list both.
func (r *Reader) openFolder(ctx context.Context, given string) (folder, target lake.Path, err error) {
	if folder, err = r.Node.Mounts().Resolve(given); err != nil {
		return "", "", err
	}
	if err := r.checkListable(ctx, folder); err != nil {
		return "", "", err
	}
	// S3 has no symlinks, and a stat of a folder would cost it two more requests.
	if m, err := r.Node.Mounts().Get(folder.Mount()); err == nil && strings.HasPrefix(m.URI, "s3:") {
		return folder, folder, nil
	}
	info, err := r.Node.Stat(ctx, lake.Request{Path: folder, Fresh: true})
	if err != nil {
		return "", "", symlink.Conceal(ctx, r.Node, folder, err, r.checkListable)
	}
	return folder, targetOf(folder, &info), symlink.Check(ctx, folder, &info, r.checkListable)
}

// checkListable leaves the refusal to Authorize where it can, since that keeps the audit log.
func (r *Reader) checkListable(ctx context.Context, p lake.Path) error {
	if r.listable(ctx, p) {
		return nil
	}
	return cmp.Or(r.authorize(ctx, p), lake.ErrDenied)
}

func (r *Reader) listable(ctx context.Context, p lake.Path) bool {
	return r.Listable == nil || r.Listable(ctx, p)
}
