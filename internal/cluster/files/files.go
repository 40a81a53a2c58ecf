// Package files lets a member list, read and load the lake's files through the nodes that prefer them,
// with no router. If a node is down, its calls go to the next choice. They carry the cluster's
// credentials, and the bytes that they read don't count as served.
package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"google.golang.org/grpc"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/lake"
)

// A Lake is safe for concurrent use.
type Lake struct {
	Peers *client.Peers
	// Resolver turns a path or an origin URI into a path, or refuses it. It is asked about wherever a
	// symlink leads, from several goroutines.
	Resolver func(pathOrURI string) (lake.Path, error)

	// FetchedBytes is what the origin has sent for ReadFile.
	FetchedBytes atomic.Int64
}

// Resolve calls the Resolver.
func (l *Lake) Resolve(pathOrURI string) (lake.Path, error) { return l.Resolver(pathOrURI) }

// each tries the nodes that prefer the byte at off, until one answers.
func (l *Lake) each(path string, off int64, try func(id string) error) error {
	err := fmt.Errorf("%w: no cache node is live", client.ErrUnavailable)
	for _, id := range l.Peers.Preferred(nil, lake.Path(path), lake.Section(off)) {
		if err = try(id); !errors.Is(err, client.ErrUnavailable) {
			break
		}
	}
	return err
}

func (l *Lake) call(ctx context.Context, path string, off int64, do func(context.Context, *grpc.ClientConn) error) error {
	return l.each(path, off, func(id string) error { return l.Peers.Call(ctx, id, do) })
}

// List returns what is directly in a folder, as [ListOn] does.
func (l *Lake) List(ctx context.Context, folder string) (entries []*api.FileInfo, err error) {
	err = l.call(ctx, folder, 0, func(ctx context.Context, conn *grpc.ClientConn) error {
		entries, err = ListOn(ctx, conn, folder)
		return err
	})
	return entries, err
}

// ListOn has one node list a folder. It fails if the folder has a key that no path can spell.
func ListOn(ctx context.Context, conn *grpc.ClientConn, folder string) (entries []*api.FileInfo, err error) {
	stream, err := api.NewReaderClient(conn).List(ctx, &api.ListRequest{Path: folder, Strict: true})
	for err == nil {
		var batch *api.ListResponse
		batch, err = stream.Recv()
		entries = append(entries, batch.GetEntries()...)
	}
	if errors.Is(err, io.EOF) {
		return entries, nil
	}
	return nil, err
}

// Stat describes the current version of a file.
func (l *Lake) Stat(ctx context.Context, path string) (info *api.FileInfo, err error) {
	err = l.call(ctx, path, 0, func(ctx context.Context, conn *grpc.ClientConn) error {
		info, err = api.NewReaderClient(conn).Stat(ctx, &api.StatRequest{Path: path})
		return err
	})
	return info, err
}

// ReadFile returns the whole of a file that has at most limit bytes: that version, if it has a tag.
func (l *Lake) ReadFile(ctx context.Context, file *api.FileInfo, limit int64) (data []byte, err error) {
	request := &api.ReadRequest{Path: file.GetPath(), Length: new(int64(lake.SectionBytes)), Purpose: api.Purpose_PURPOSE_PEER}
	for {
		if file.GetVersion().GetTag() != "" {
			request.Context = &api.ReadContext{Version: file.GetVersion()}
		}
		err := l.call(ctx, request.Path, request.Offset, func(ctx context.Context, conn *grpc.ClientConn) error {
			data = data[:request.Offset]
			stream, err := api.NewReaderClient(conn).Read(ctx, request)
			for err == nil {
				var part *api.ReadResponse
				if part, err = stream.Recv(); part.GetInfo() != nil {
					if file = part.GetInfo(); file.GetVersion().GetLength() > limit {
						return nil
					}
					data = slices.Grow(data, max(int(file.GetVersion().GetLength())-len(data), 0))
				}
				data = append(data, part.GetData()...)
				l.FetchedBytes.Add(part.GetTally().GetOriginFetchedBytes())
			}
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		if target := file.GetTarget(); target != "" {
			if _, err := l.Resolver(target); err != nil {
				return nil, fmt.Errorf("%w: %q leads to a path that the caller may not read", lake.ErrDenied, request.Path)
			}
		}
		switch length := file.GetVersion().GetLength(); {
		case length > limit:
			return nil, fmt.Errorf("%w: %q is over the limit of %v", lake.ErrUnsupported, request.Path, lake.Size(limit))
		case request.Offset+lake.SectionBytes >= length:
			return data, nil
		}
		request.Offset += lake.SectionBytes
	}
}

// Warm is [client.Client.Warm].
func (l *Lake) Warm(ctx context.Context, path string, version lake.Version, off, n int64) (tally lake.Tally, err error) {
	err = l.each(path, off, func(id string) error {
		tally, err = l.Peers.Read(ctx, id, path, lake.Request{Want: version.Want(), Purpose: lake.Upkeep}, off, n, nil)
		return err
	})
	return tally, err
}

// WarmFooter is [client.Client.WarmFooter].
func (l *Lake) WarmFooter(ctx context.Context, request *api.FooterRequest, off int64) (response *api.FooterResponse, err error) {
	here := &api.FooterRequest{
		Path: request.GetPath(), View: request.GetView(), Context: &api.ReadContext{Version: request.GetContext().GetVersion(), CacheHere: true},
	}
	err = l.call(ctx, here.Path, off, func(ctx context.Context, conn *grpc.ClientConn) error {
		response, err = api.NewFootersClient(conn).Footer(ctx, here)
		return err
	})
	return response, err
}
