// Package table finds the live files of Iceberg and Delta tables. It reads their metadata alone, and
// asks no catalog.
//
// It never leaves out a file that may hold a matching row. Metadata that is damaged, or that needs a
// feature which it doesn't know, gives [lake.ErrUnsupported] with the file's name and the cause.
package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/digest"
	"github.com/lakecache/lakecache/lake"
)

const (
	// MaxFiles bounds the files that are held while a table is read.
	MaxFiles = 1_000_000
	// maxBytes bounds one file of metadata, as stored and after decompression.
	maxBytes = 256 << 20
	// parallelReads hide the origin's latency over a table's small files.
	parallelReads = 8
	// parallelBytes bounds what they hold together, unless one file is longer.
	parallelBytes = 64 << 20
)

// ErrNone means that a folder holds neither an Iceberg nor a Delta table.
var ErrNone = fmt.Errorf("%w: not an Iceberg or Delta table", lake.ErrUnsupported)

// Storage is the lake as the caller may see it.
type Storage interface {
	// Resolve turns a path or an origin URI into a path.
	Resolve(pathOrURI string) (lake.Path, error)
	// List returns what is directly in a folder.
	List(ctx context.Context, folder string) ([]*api.FileInfo, error)
	// ReadFile returns a file of up to limit bytes: that version, if it has a tag.
	ReadFile(ctx context.Context, file *api.FileInfo, limit int64) ([]byte, error)
}

// A reading is one call of Read.
type reading struct {
	storage  Storage
	request  *api.TableRequest
	root     string // the table's folder
	response *api.TableResponse
}

// Read returns the table's files.
func Read(ctx context.Context, storage Storage, request *api.TableRequest) (*api.TableResponse, error) {
	if _, err := digest.NewFilter(request.GetPredicates()); err != nil {
		return nil, err
	}
	root, err := storage.Resolve(request.GetTable())
	if err != nil {
		return nil, err
	}
	r := &reading{storage: storage, request: request, root: string(root), response: new(api.TableResponse)}
	if err := r.read(ctx); err != nil {
		return nil, fmt.Errorf("table %q: %w", root, err)
	}
	files := r.response.Files
	slices.SortFunc(files, func(a, b *api.TableFile) int {
		return cmp.Or(cmp.Compare(a.Role, b.Role), strings.Compare(a.Path, b.Path))
	})
	// Several deletion vectors may lie in one file.
	r.response.Files = slices.CompactFunc(files, func(a, b *api.TableFile) bool { return a.Path == b.Path })
	return r.response, nil
}

func (r *reading) read(ctx context.Context) error {
	if IsIcebergMetadata(r.root) {
		file := &api.FileInfo{Path: r.root}
		r.root = path.Dir(path.Dir(r.root))
		return r.readIceberg(ctx, file)
	}
	// A Delta table may have Iceberg metadata as well, which lags behind its log.
	log, err := r.list(ctx, "_delta_log", deltaLogName.MatchString)
	if err != nil {
		return err
	} else if slices.ContainsFunc(log, func(e *api.FileInfo) bool { return deltaLogName.MatchString(path.Base(e.GetPath())) }) {
		if r.isKnown() {
			return nil
		}
		return r.readDelta(ctx, log)
	}
	metadata, err := r.list(ctx, "metadata", IsIcebergMetadata)
	if err != nil {
		return err
	} else if slices.ContainsFunc(metadata, func(e *api.FileInfo) bool { return IsIcebergMetadata(e.GetPath()) }) {
		if r.isKnown() {
			return nil
		}
		return r.readCurrentIceberg(ctx, metadata)
	}
	entries, err := r.storage.List(ctx, r.root)
	if err != nil {
		return err
	}
	return cmp.Or(Refuse(r.root, entries), fmt.Errorf("%w: it has no _delta_log/ and no metadata/*.metadata.json; name a plain folder as a path", ErrNone))
}

// list returns the entries of one of the table's folders, if it is there, and sets the response's tag
// by those that a commit writes.
func (r *reading) list(ctx context.Context, folder string, commits func(name string) bool) ([]*api.FileInfo, error) {
	entries, err := r.storage.List(ctx, r.root+"/"+folder)
	if err != nil && !errors.Is(err, lake.ErrNotFound) {
		return nil, err
	}
	var sum uint64
	for _, e := range entries {
		if commits(path.Base(e.GetPath())) {
			sum += xxhash.Sum64String(e.GetPath() + "\x00" + e.GetVersion().GetTag())
		}
	}
	r.response.Tag = strconv.FormatUint(sum, 36)
	return entries, nil
}

func (r *reading) isKnown() bool { return r.response.Tag == r.request.GetKnownTag() }

func (r *reading) add(file *api.TableFile) error {
	r.response.Files = append(r.response.Files, file)
	return checkCount(len(r.response.Files))
}

func checkCount(files int) error {
	if files > MaxFiles {
		return fmt.Errorf("%w: it is over the limit of %d files", lake.ErrInvalid, MaxFiles)
	}
	return nil
}

func (r *reading) addMetadata(file *api.FileInfo) {
	r.response.Files = append(r.response.Files, &api.TableFile{
		Path: file.GetPath(), Length: file.GetVersion().GetLength(), Role: api.FileRole_FILE_ROLE_METADATA,
	})
}

func (r *reading) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(r.response.Warnings, warning) {
		r.response.Warnings = append(r.response.Warnings, warning)
	}
}

// parseEach reads files of metadata, a few at a time, and parses them in order. They count among the
// table's files.
func (r *reading) parseEach(ctx context.Context, files []*api.FileInfo, parse func(i int, data []byte) error) error {
	for first := 0; first < len(files); {
		end, bytes := first+1, files[first].GetVersion().GetLength()
		for ; end < min(first+parallelReads, len(files)); end++ {
			if bytes += files[end].GetVersion().GetLength(); bytes > parallelBytes {
				break
			}
		}
		contents := make([][]byte, end-first)
		reads, ctx := errgroup.WithContext(ctx)
		for i, file := range files[first:end] {
			reads.Go(func() (err error) {
				contents[i], err = r.storage.ReadFile(ctx, file, maxBytes)
				return err
			})
		}
		if err := reads.Wait(); err != nil {
			return err
		}
		for i, data := range contents {
			name := files[first+i].GetPath()
			if err := parse(first+i, data); err != nil {
				return inFile(name, err)
			}
			r.addMetadata(&api.FileInfo{Path: name, Version: &api.Version{Length: int64(len(data))}})
		}
		first = end
	}
	return nil
}

func (r *reading) parse(ctx context.Context, file *api.FileInfo, parse func(data []byte) error) error {
	return r.parseEach(ctx, []*api.FileInfo{file}, func(_ int, data []byte) error { return parse(data) })
}

// inFile names the file in a parser's error. One of no known kind is damage.
func inFile(name string, err error) error {
	for _, kind := range [...]error{lake.ErrUnsupported, lake.ErrInvalid, lake.ErrDenied, lake.ErrUnknownMount} {
		if errors.Is(err, kind) {
			return fmt.Errorf("in %q: %w", name, err)
		}
	}
	return fmt.Errorf("%w: %q is damaged: %.300s", lake.ErrUnsupported, name, err.Error())
}

var errTooLong = fmt.Errorf("%w: it is over the limit of %v after decompression", lake.ErrUnsupported, lake.Size(maxBytes))

func readAll(r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(data) > limit {
		return nil, errTooLong
	}
	return data, err
}
