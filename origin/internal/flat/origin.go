package flat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/internal/remote"
)

// A Store makes single requests of one bucket, on whole names in it. Its errors have the kinds of package
// lake, and [lake.ErrOrigin] has the request sent again.
type Store interface {
	Head(ctx context.Context, name string) (Object, error)
	// Get asks for a range, of the revision if that isn't empty. The caller checks the answer.
	Get(ctx context.Context, name, revision string, r lake.Range) (Object, Extent, io.ReadCloser, error)
	// Page is given no delimiter but the slash, since a store with real folders takes no other.
	Page(context.Context, PageRequest) (Page, error)
	Close() error
}

// An Object is what a store says of one name.
type Object struct {
	// Revision is the store's own word for the content, by which it can pin a read.
	Revision              string
	Length                int64
	ModTime               time.Time
	ContentType, Encoding string
	// Folder says that the object only stands for a folder.
	Folder bool
}

// Entry is the object's line in a listing. Its tag has a dash, which keeps S3 clients from taking it for an MD5.
func (o Object) Entry(name string) lake.Entry {
	return lake.Entry{Key: name, Info: FileInfo(fmt.Sprintf("%s-%x", o.Revision, o.Length), o.Length, o.ModTime)}
}

func revisionOf(v lake.Version) string {
	return strings.TrimSuffix(v.Tag, fmt.Sprintf("-%x", v.Length))
}

func (o Object) info() (lake.Info, error) {
	switch {
	case o.Folder:
		return FolderInfo(), nil
	case o.Revision == "" || strings.HasPrefix(o.Revision, "W/") || o.Length < 0:
		return lake.Info{}, fmt.Errorf("%w: the store gave no length, or nothing that tells one content from another", lake.ErrUnsupported)
	}
	lines := cmp.Or(headerLine("Content-Type", o.ContentType), "Content-Type: application/octet-stream\r\n") + headerLine("Content-Encoding", o.Encoding)
	info := o.Entry("").Info
	info.Headers = lake.Headers(lines).WithChecksums("")
	return info, nil
}

func headerLine(name, value string) string {
	if value == "" || strings.ContainsFunc(value, unicode.IsControl) {
		return ""
	}
	return name + ": " + value + "\r\n"
}

// An Origin reads one mount of a [Store].
type Origin struct {
	mount  *lake.Mount
	store  Store
	lister *Lister
}

var (
	_ origin.Origin   = (*Origin)(nil)
	_ origin.Streamer = (*Origin)(nil)
)

// New returns the origin of a store that lists up to pageKeys names at a time.
func New(m *lake.Mount, store Store, pageKeys int) (*Origin, error) {
	scheme, _, folder := m.Root()
	switch {
	case m.PublicOnly:
		return nil, errors.New("public_only needs permission bits, which objects don't have")
	case m.Writable:
		return nil, fmt.Errorf("%s:// origins can't be writable; engines write to them directly through the plug-ins", scheme)
	}
	o := &Origin{mount: m, store: store}
	o.lister = &Lister{Root: strings.TrimPrefix(folder+"/", "/"), PageKeys: pageKeys, Fetch: o.page}
	return o, nil
}

// Close implements [origin.Origin].
func (o *Origin) Close() error { return o.store.Close() }

// Stat implements [origin.Origin].
func (o *Origin) Stat(ctx context.Context, key string) (lake.Info, error) {
	return o.lister.Stat(ctx, key, o.StatFile)
}

// StatFile is Stat in one request, for a caller to whom a folder is as good as nothing.
func (o *Origin) StatFile(ctx context.Context, key string) (lake.Info, error) {
	if key == "" {
		return lake.Info{}, o.failure("stat", key, lake.ErrFolder)
	}
	info, err := remote.Try(ctx, lake.CallHead, func(ctx context.Context) (lake.Info, error) {
		object, err := o.store.Head(ctx, o.lister.Root+key)
		if err != nil {
			return lake.Info{}, err
		}
		return object.info()
	})
	return info, o.failure("stat", key, err)
}

// ReadDir implements [origin.Origin].
func (o *Origin) ReadDir(ctx context.Context, key string) ([]lake.Entry, error) {
	return o.lister.ReadDir(ctx, key, o.StatFile)
}

// List implements [origin.Origin].
func (o *Origin) List(ctx context.Context, q origin.Query) (origin.Listing, error) {
	return o.lister.List(ctx, q)
}

func (o *Origin) page(ctx context.Context, r PageRequest) (Page, error) {
	var own string // the delimiter that the store can't apply
	if r.Delimiter != "/" {
		own, r.Delimiter = r.Delimiter, ""
	}
	page, err := remote.Try(ctx, lake.CallList, func(ctx context.Context) (Page, error) { return o.store.Page(ctx, r) })
	if own != "" {
		page.rollUp(r.Prefix, own)
	}
	return page, o.failure("list", strings.TrimPrefix(r.Prefix, o.lister.Root), err)
}

// Read implements [origin.Origin].
func (o *Origin) Read(ctx context.Context, key string, v lake.Version, off int64, buffers [][]byte) error {
	return Read(ctx, o, key, v, off, buffers)
}

// Stream implements [origin.Streamer]. A body that breaks off or trickles is taken up again where it stopped.
func (o *Origin) Stream(ctx context.Context, key string, r origin.StreamRequest) (*origin.Stream, error) {
	switch {
	case key == "":
		return nil, o.failure("read", key, lake.ErrFolder)
	case r.Range.Length <= 0 || r.Range.Offset >= MaxObjectBytes:
		return nil, o.failure("read", key, lake.ErrRange)
	}
	return Resumer{
		Get: func(r origin.StreamRequest) (*origin.Stream, error) {
			stream, err := remote.Try(ctx, lake.CallGet, func(ctx context.Context) (*origin.Stream, error) { return o.get(ctx, key, r) })
			if r.Version != (lake.Version{}) && (errors.Is(err, lake.ErrNotFound) || errors.Is(err, lake.ErrRange)) {
				err = lake.ErrChanged
			}
			return stream, o.failure("read", key, err)
		},
		Broke: func(breaks int, cause error) error {
			if remote.BackOff(ctx, breaks) {
				return nil
			}
			return o.failure("read", key, cmp.Or(ctx.Err(), remote.Unreachable(cause)))
		},
	}.Stream(r)
}

func (o *Origin) get(ctx context.Context, key string, r origin.StreamRequest) (stream *origin.Stream, err error) {
	object, sent, body, err := o.store.Get(ctx, o.lister.Root+key, revisionOf(r.Version), r.Range)
	if err != nil {
		return nil, err
	}
	info, err := object.info()
	if object.Folder {
		err = lake.ErrNotFound
	}
	if err == nil {
		stream, err = Check(r, info, sent, body)
	}
	if err != nil {
		body.Close()
	}
	return stream, err
}

func (o *Origin) failure(op, key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %q: %w", op, o.mount.FileURI(key), err)
}
