package ctl

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/internal/cluster/files"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/wire"
)

// A warmer is the cluster as package warm needs it.
type warmer struct {
	*client.Client
	router *grpc.ClientConn
}

func dialWarmer(ctx context.Context, g *Globals) (w warmer, err error) {
	if w.router, err = g.router(ctx); err != nil {
		return w, err
	}
	if w.Client, err = g.client(ctx); err != nil {
		w.router.Close()
	}
	return w, err
}

func (w warmer) close() {
	w.router.Close()
	w.Close()
}

func (w warmer) Stat(ctx context.Context, path string) (*api.FileInfo, error) {
	info, err := w.Client.Stat(ctx, path)
	if err != nil {
		return nil, err
	}
	version := &api.Version{Tag: info.Sys().(lake.Version).Tag, Length: info.Size(), ModTime: timestamppb.New(info.ModTime())}
	return &api.FileInfo{Path: path, Version: version}, nil
}

func (w warmer) Kept(ctx context.Context, parts []*api.FilePart) ([]int64, error) {
	return files.KeptOn(ctx, w.router, parts)
}

// table has the router read a table, and passes on its warnings.
func (w warmer) table(ctx context.Context, g *Globals, request *api.TableRequest) (*api.TableResponse, error) {
	config, err := g.clientConfig()
	if err != nil {
		return nil, err
	}
	table := new(api.TableResponse)
	stream, err := api.NewTablesClient(w.router).Table(withToken(ctx, config.Token), request)
	for err == nil {
		var part *api.TableResponse
		if part, err = stream.Recv(); err == nil {
			proto.Merge(table, part)
		}
	}
	switch err = wire.Error(err); {
	case status.Code(err) == codes.Unimplemented && !errors.Is(err, lake.ErrUnsupported):
		return nil, errors.New("--table: this router is of a release that can't read tables")
	case !errors.Is(err, io.EOF):
		return nil, err
	}
	for _, warning := range table.GetWarnings() {
		g.notef("%s", warning)
	}
	for _, column := range table.GetUnpartitioned() {
		g.notef("--where: no file is partitioned by %s, so that filter leaves none out", column)
	}
	return table, nil
}
