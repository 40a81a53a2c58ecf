package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
)

// FS returns the cluster as a file system, whose top folders are the mounts. It also implements
// [fs.StatFS] and [fs.ReadDirFS], and its files are of type [*File].
//
// The context and the options apply to all that is read through it. The options' Version is
// ignored, since it could fit only one file.
func (c *Client) FS(ctx context.Context, options Options) fs.FS {
	options.Version = lake.Want{}
	return &fileSystem{client: c, ctx: ctx, options: options}
}

type fileSystem struct {
	client  *Client
	ctx     context.Context
	options Options
}

func (s *fileSystem) Open(name string) (fs.File, error) {
	info, err := s.stat("open", name)
	if err != nil {
		return nil, err
	}
	if info.GetFolder() {
		return &folder{fs: s, name: name, info: fileInfo{info}}, nil
	}
	return s.client.newFile(s.ctx, name, info, s.options), nil
}

func (s *fileSystem) Stat(name string) (fs.FileInfo, error) {
	info, err := s.stat("stat", name)
	if err != nil {
		return nil, err
	}
	return fileInfo{info}, nil
}

func (s *fileSystem) stat(op, name string) (*api.FileInfo, error) {
	if name == "." {
		return &api.FileInfo{Path: name, Folder: true, Permissions: 0o555}, nil
	}
	if !fs.ValidPath(name) {
		return nil, pathError(op, name, fs.ErrInvalid)
	}
	info, err := s.client.resolve(s.ctx, name, s.options)
	if err != nil {
		return nil, pathError(op, name, err)
	}
	return info, nil
}

func (s *fileSystem) ReadDir(name string) ([]fs.DirEntry, error) {
	if !fs.ValidPath(name) {
		return nil, pathError("readdir", name, fs.ErrInvalid)
	}
	request := &api.ListRequest{Path: name, Strict: s.options.Strict}
	if name == "." {
		request.Path = ""
	}
	var infos []*api.FileInfo
	err := s.client.call(s.ctx, name, s.options.Node, func(ctx context.Context, conn *grpc.ClientConn) (err error) {
		infos, err = list(ctx, conn, request)
		return err
	})
	if err != nil {
		return nil, pathError("readdir", name, err)
	}
	entries := make([]fs.DirEntry, len(infos))
	for i, info := range infos {
		entries[i] = fs.FileInfoToDirEntry(fileInfo{info})
		if !strings.Contains(info.GetPath(), "/") {
			entries[i] = mountEntry{entries[i], s}
		}
	}
	return entries, nil
}

func list(ctx context.Context, conn *grpc.ClientConn, request *api.ListRequest) ([]*api.FileInfo, error) {
	stream, err := api.NewReaderClient(conn).List(ctx, request)
	if err != nil {
		return nil, err
	}
	var infos []*api.FileInfo
	for {
		batch, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return infos, nil
		} else if err != nil {
			return nil, err
		}
		infos = append(infos, batch.GetEntries()...)
	}
}

// pathError also makes an unknown mount a folder that doesn't exist.
func pathError(op, name string, err error) error {
	if errors.Is(err, lake.ErrUnknownMount) {
		err = fmt.Errorf("%w: %w", fs.ErrNotExist, err)
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

// A mountEntry asks for its details when they are wanted: listing the mounts calls no origin.
type mountEntry struct {
	fs.DirEntry
	fs *fileSystem
}

func (e mountEntry) Info() (fs.FileInfo, error) { return e.fs.Stat(e.Name()) }

// A folder is listed at the first call of ReadDir.
type folder struct {
	fs     *fileSystem
	name   string
	info   fileInfo
	listed bool
	unread []fs.DirEntry
}

func (f *folder) Stat() (fs.FileInfo, error) { return f.info, nil }
func (f *folder) Read([]byte) (int, error)   { return 0, pathError("read", f.name, lake.ErrFolder) }
func (f *folder) Close() error               { return nil }

func (f *folder) ReadDir(n int) (entries []fs.DirEntry, err error) {
	if !f.listed {
		if f.unread, err = f.fs.ReadDir(f.name); err != nil {
			return nil, err
		}
		f.listed = true
	}
	if n > 0 && len(f.unread) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(f.unread) {
		n = len(f.unread)
	}
	entries, f.unread = f.unread[:n:n], f.unread[n:]
	return entries, nil
}

// fileInfo implements [fs.FileInfo].
type fileInfo struct{ info *api.FileInfo }

func (i fileInfo) Name() string { return path.Base(i.info.GetPath()) }
func (i fileInfo) Size() int64  { return i.info.GetVersion().GetLength() }
func (i fileInfo) IsDir() bool  { return i.info.GetFolder() }
func (i fileInfo) Sys() any     { return lake.Version{Tag: i.info.GetVersion().GetTag(), Length: i.Size()} }

func (i fileInfo) Mode() fs.FileMode {
	mode := fs.FileMode(i.info.GetPermissions()).Perm()
	if i.IsDir() {
		mode |= fs.ModeDir
	}
	return mode
}

func (i fileInfo) ModTime() time.Time {
	if t := i.info.GetVersion().GetModTime(); t != nil {
		return t.AsTime()
	}
	return time.Time{}
}
