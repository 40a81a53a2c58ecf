package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/wire"
)

const (
	// Read asks for firstWindowBytes after a seek, and four times as much each time that is used
	// up. So a scan makes few calls, and a glance at a header pulls little into the cache.
	firstWindowBytes = 256 << 10

	copyBufferBytes = 256 << 10
)

// A File is one version of a file. If the origin replaces it, reads give the old bytes where a node
// still has them, and [lake.ErrChanged] elsewhere.
//
// It is safe for concurrent use. Calls of ReadAt run in parallel; Read, Seek and WriteTo share one
// position, and take turns.
type File struct {
	client  *Client
	name    string // as the caller gave it
	options Options

	ctx    context.Context // ends at Close, with the cause fs.ErrClosed
	cancel context.CancelCauseFunc

	// info is what a node said of the version. If the caller named it, info starts as claimed.
	info    atomic.Pointer[api.FileInfo]
	claimed *api.FileInfo

	mu          sync.Mutex // held during I/O; Close cancels that first
	position    int64
	cursor      *cursor // at position, with more to give; or nil
	windowBytes int64   // of the last cursor; 0 after a seek
}

// Open pins the current version of the file at a path, or at an origin URI under a mount. If the
// options name a version, it calls no node, and the first read finds out whether that exists.
//
// The context bounds every read of the file. The caller must close it.
func (c *Client) Open(ctx context.Context, path string, options Options) (*File, error) {
	info, err := c.resolve(ctx, path, options)
	if err == nil && info.GetFolder() {
		err = lake.ErrFolder
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return c.newFile(ctx, path, info, options), nil
}

// resolve checks the options, and finds the version to read.
func (c *Client) resolve(ctx context.Context, path string, options Options) (*api.FileInfo, error) {
	if _, err := lake.ParseScope(string(options.Scope)); err != nil {
		return nil, err
	}
	if id := options.Query.id(); len(id) > lake.MaxQueryIDBytes || !utf8.ValidString(id) {
		return nil, fmt.Errorf("%w: a query ID is UTF-8 text of at most %d bytes", lake.ErrInvalid, lake.MaxQueryIDBytes)
	}
	want := options.Version
	if want.Length < 0 || want.Length > 0 && !want.Named() || !utf8.ValidString(want.Tag) {
		return nil, fmt.Errorf("%w: a version is a length that is not negative, with a tag or a modification time", lake.ErrInvalid)
	}
	if !want.Named() {
		return c.stat(ctx, path, options.Node)
	}
	path, err := c.canonical(path)
	return &api.FileInfo{Path: path, Version: wire.Version(want)}, err
}

func (c *Client) newFile(ctx context.Context, name string, info *api.FileInfo, options Options) *File {
	f := &File{client: c, name: name, options: options}
	f.ctx, f.cancel = context.WithCancelCause(ctx)
	f.info.Store(info)
	if options.Version.Named() {
		f.claimed = info
	}
	return f
}

// want names the version by its tag, as soon as that is known.
func (f *File) want() lake.Want {
	if version := f.Version(); version.Tag != "" {
		return version.Want()
	}
	return f.options.Version
}

// confirm reports whether a node serves the file's version. Two versions can share a modification
// time and a length, so the first tag heard is the one that counts.
func (f *File) confirm(served *api.FileInfo) bool {
	f.info.CompareAndSwap(f.claimed, served)
	return f.Version().Tag == served.GetVersion().GetTag()
}

// Size returns the length of the version.
func (f *File) Size() int64 { return f.info.Load().GetVersion().GetLength() }

// Version returns the version being read. If that was named by its modification time, the tag is
// empty until the first read.
func (f *File) Version() lake.Version {
	version := f.info.Load().GetVersion()
	return lake.Version{Tag: version.GetTag(), Length: version.GetLength()}
}

// Stat describes the version being read, without calling a node.
func (f *File) Stat() (fs.FileInfo, error) { return fileInfo{f.info.Load()}, nil }

// ReadAt implements [io.ReaderAt], with one call for each section that the range touches.
func (f *File) ReadAt(p []byte, off int64) (n int, err error) {
	if off < 0 {
		return 0, f.fail("read", fmt.Errorf("%w: negative offset %d", lake.ErrInvalid, off))
	}
	if err := f.ctx.Err(); err != nil {
		return 0, f.fail("read", err)
	}
	for n < len(p) {
		if off >= f.Size()-int64(n) {
			return n, io.EOF
		}
		for cursor := f.newCursor(off+int64(n), int64(len(p)-n)); cursor.more(); {
			got, err := cursor.read(p[n:])
			if n += got; err != nil {
				return n, f.fail("read", err)
			}
		}
	}
	return n, nil
}

// Read implements [io.Reader]. It streams ahead, so small reads need no buffering: it asks for 256 KiB after a
// seek, and then for four times as much each time, up to the end of the section. Up to 4 MiB waits in memory.
func (f *File) Read(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.read(p, max(int64(len(p)), firstWindowBytes, 4*f.windowBytes))
}

// read gives the bytes at the position. If it has to ask a node, it asks for windowBytes.
func (f *File) read(p []byte, windowBytes int64) (int, error) {
	switch {
	case f.ctx.Err() != nil:
		return 0, f.fail("read", f.ctx.Err())
	case len(p) == 0:
		return 0, nil
	case f.position >= f.Size():
		return 0, io.EOF
	case f.cursor == nil:
		f.windowBytes = min(windowBytes, lake.SectionBytes)
		f.cursor = f.newCursor(f.position, f.windowBytes)
	}
	n, err := f.cursor.read(p)
	f.position += int64(n)
	if err != nil || !f.cursor.more() {
		f.cursor = nil
	}
	if err != nil {
		return n, f.fail("read", err)
	}
	return n, nil
}

// WriteTo implements [io.WriterTo]: it streams the rest of the file to w, a section at a time.
func (f *File) WriteTo(w io.Writer) (written int64, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	buffer := wire.GetBuffer(copyBufferBytes)
	defer wire.PutBuffer(buffer)
	for f.position < f.Size() {
		got, err := f.read(*buffer, lake.SectionBytes)
		if err != nil {
			return written, err
		}
		n, err := w.Write((*buffer)[:got])
		written += int64(n)
		if err == nil && n < got {
			err = io.ErrShortWrite
		}
		if err != nil {
			f.moveTo(f.position - int64(got-n))
			return written, err
		}
	}
	return written, nil
}

// Seek implements [io.Seeker].
func (f *File) Seek(offset int64, whence int) (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch whence {
	case io.SeekStart:
	case io.SeekCurrent:
		offset += f.position
	case io.SeekEnd:
		offset += f.Size()
	default:
		return 0, f.fail("seek", fmt.Errorf("%w: whence %d", lake.ErrInvalid, whence))
	}
	if offset < 0 {
		return 0, f.fail("seek", fmt.Errorf("%w: negative position %d", lake.ErrInvalid, offset))
	}
	f.moveTo(offset)
	return offset, nil
}

func (f *File) moveTo(position int64) {
	if position != f.position {
		f.dropCursor()
		f.position, f.windowBytes = position, 0
	}
}

func (f *File) dropCursor() {
	if f.cursor != nil {
		f.cursor.close()
		f.cursor = nil
	}
}

// Close ends the reads in flight. They, and later ones, fail with [fs.ErrClosed]. It never fails.
func (f *File) Close() error {
	f.cancel(fs.ErrClosed)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dropCursor()
	return nil
}

func (f *File) fail(op string, err error) error {
	if errors.Is(context.Cause(f.ctx), fs.ErrClosed) {
		err = fs.ErrClosed
	}
	return &fs.PathError{Op: op, Path: f.name, Err: err}
}
