package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"google.golang.org/grpc"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/serve/symlink"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/wire"
)

const (
	defaultIdleTimeout = time.Minute

	// maxOpens bounds how often a read starts again because its file keeps changing.
	maxOpens = 3
)

// Reader serves [api.ReaderServer] from a node, on a server that has [wire.ServerOptions]. Its
// errors are gRPC statuses.
type Reader struct {
	api.UnimplementedReaderServer

	Node *node.Node
	// IdleTimeout is how long a client may take nothing before its stream is cut; a minute by
	// default. Until then the stream holds two messages and pins one page.
	IdleTimeout time.Duration

	// Authorize refuses a path that the caller may not read. Nil allows all.
	Authorize func(context.Context, lake.Path) error
	// AuthorizeWarming refuses a path that the caller may not warm. If it is nil, only peers may warm.
	AuthorizeWarming func(context.Context, lake.Path) error
	// Listable reports whether the caller may know of a path: it may read it, or something under
	// it. Nil allows all.
	Listable func(context.Context, lake.Path) bool
	// Audit hears of the listings that are allowed, which Authorize doesn't. It may be nil.
	Audit func(ctx context.Context, folder lake.Path, refusal error)
	// Caller says in whose figures a read counts, whether it comes from the cluster, and whether
	// its scope is honoured. Nil trusts everyone.
	Caller func(context.Context) (name string, peer, maySetScope bool)
}

// Stat describes a file or a folder.
func (r *Reader) Stat(ctx context.Context, call *api.StatRequest) (*api.FileInfo, error) {
	info, err := r.stat(ctx, call)
	return info, wire.Status(err)
}

func (r *Reader) stat(ctx context.Context, call *api.StatRequest) (*api.FileInfo, error) {
	if call.GetCheck() != nil {
		return r.check(ctx, call)
	}
	request, err := r.request(ctx, call.GetPath(), call.GetContext(), api.Purpose_PURPOSE_CLIENT)
	if err != nil {
		return nil, err
	}
	if err := r.authorize(ctx, request.Path); err != nil {
		if r.Listable != nil && r.Listable(ctx, request.Path) {
			// A folder on the way to the caller's own, of which it learns nothing new.
			return bareFolder(request.Path), nil
		}
		return nil, err
	}
	info, err := r.Node.Describe(ctx, request)
	if err != nil {
		return nil, symlink.Conceal(ctx, r.Node, request.Path, err, r.authorize)
	}
	if err := symlink.Check(ctx, request.Path, &info.Info, r.authorize); err != nil {
		return nil, err
	}
	return wire.Described(request.Path, &info), nil
}

// check answers another node that is about to read through this one.
func (r *Reader) check(ctx context.Context, call *api.StatRequest) (*api.FileInfo, error) {
	request, err := r.request(ctx, call.GetPath(), call.GetContext(), api.Purpose_PURPOSE_PEER)
	if err == nil {
		err = r.authorize(ctx, request.Path)
	}
	if err != nil {
		return nil, err
	}
	described, err := r.Node.Check(ctx, wire.ParseCheck(call.GetCheck(), request))
	if err != nil {
		return nil, err
	}
	return wire.Checked(request.Path, &described), nil
}

// Read streams a range of one version.
func (r *Reader) Read(call *api.ReadRequest, stream grpc.ServerStreamingServer[api.ReadResponse]) error {
	return wire.Status(r.read(stream.Context(), call, r.sender(stream)))
}

func (r *Reader) read(ctx context.Context, call *api.ReadRequest, sender *wire.Sender) error {
	request, err := r.request(ctx, call.GetPath(), call.GetContext(), call.GetPurpose())
	if err != nil {
		return err
	}
	if err := r.authorizeRead(ctx, request.Path, request.Purpose); err != nil {
		return err
	}
	off, length := call.GetOffset(), call.GetLength()
	if off < 0 || length < 0 {
		return fmt.Errorf("%w: offset %d and length %d must not be negative", lake.ErrInvalid, off, length)
	}
	request.End = off + min(length, math.MaxInt64-off)
	if call.Length == nil {
		length = math.MaxInt64
	}
	request.Range = lake.Range{Offset: off, Length: length}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	out := &readStream{sender: sender, abort: cancel, discard: request.Purpose == lake.Upkeep, checksums: request.Purpose == lake.Probe}
	request.Watcher = out
	for opens := 1; ; opens++ {
		tally, err := r.copy(ctx, request, out, off, length)
		if !errors.Is(err, lake.ErrChanged) || request.Want.Named() || out.committed || opens == maxOpens {
			return out.finish(tally, err)
		}
		out.restart()
	}
}

// copy opens the file, and gives out as much of the range as it has.
func (r *Reader) copy(ctx context.Context, request lake.Request, out *readStream, off, length int64) (lake.Tally, error) {
	file, err := r.Node.Open(ctx, request)
	if err != nil {
		return lake.Tally{}, symlink.Conceal(ctx, r.Node, request.Path, err, r.permitRead(request.Purpose))
	}
	info := file.Info()
	if info.Target != "" {
		if err := symlink.Check(ctx, request.Path, info, r.permitRead(request.Purpose)); err != nil {
			return lake.Tally{}, err
		}
	}
	if off > info.Length {
		return lake.Tally{}, fmt.Errorf("read %q: %w: offset %d of %d bytes", request.Path, lake.ErrRange, off, info.Length)
	}
	length = min(length, info.Length-off)
	described := lake.Description{Info: *info}
	described.Age, described.Stale = file.Stale()
	out.begin(wire.Described(request.Path, &described), off, length)
	return file.Copy(ctx, out, off, length)
}

// request makes a node's request of a call, with no more than its caller is trusted to say.
func (r *Reader) request(ctx context.Context, path string, given *api.ReadContext, purpose api.Purpose) (request lake.Request, err error) {
	name, peer, maySetScope := "", true, true
	if r.Caller != nil {
		name, peer, maySetScope = r.Caller(ctx)
	}
	switch {
	case purpose < api.Purpose_PURPOSE_CLIENT || purpose > api.Purpose_PURPOSE_UPKEEP:
		return request, fmt.Errorf("%w: unknown purpose %d", lake.ErrInvalid, purpose)
	case purpose == api.Purpose_PURPOSE_UPKEEP && r.AuthorizeWarming != nil:
	case purpose != api.Purpose_PURPOSE_CLIENT && !peer:
		return request, fmt.Errorf("%w: %v needs the cluster secret", lake.ErrDenied, purpose)
	}
	request = lake.Request{QueryID: given.GetQueryId(), Client: name, CacheHere: given.GetCacheHere(), Purpose: lake.Purpose(purpose)}
	if maySetScope {
		request.Scope = lake.Scope(given.GetScope()) // the node checks it
	}
	if request.Path, err = r.Node.Mounts().Resolve(path); err != nil {
		return request, err
	}
	request.Want, err = wire.ParseVersion(given.GetVersion())
	return request, err
}

func (r *Reader) authorize(ctx context.Context, p lake.Path) error {
	if r.Authorize == nil {
		return nil
	}
	return r.Authorize(ctx, p)
}

func (r *Reader) authorizeRead(ctx context.Context, p lake.Path, purpose lake.Purpose) error {
	if purpose == lake.Upkeep && r.AuthorizeWarming != nil {
		if err := r.AuthorizeWarming(ctx, p); err != nil {
			return err
		}
	}
	return r.authorize(ctx, p)
}

func (r *Reader) permitRead(purpose lake.Purpose) symlink.Permit {
	return func(ctx context.Context, p lake.Path) error { return r.authorizeRead(ctx, p, purpose) }
}

func (r *Reader) sender(stream grpc.ServerStream) *wire.Sender {
	return wire.NewSender(stream, cmp.Or(r.IdleTimeout, defaultIdleTimeout))
}

// targetOf returns the path that p leads to, which is p itself if it passes no symlink.
func targetOf(p lake.Path, info *lake.Info) lake.Path {
	if info.Target == "" {
		return p
	}
	return lake.Path(p.Mount() + "/" + info.Target)
}

func bareFolder(p lake.Path) *api.FileInfo {
	return &api.FileInfo{Path: string(p), Folder: true, Permissions: 0o555}
}
