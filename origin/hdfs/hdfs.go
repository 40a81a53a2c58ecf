// Package hdfs is the origin for HDFS, with HA failover, Kerberos and erasure coding.
//
// github.com/colinmarc/hdfs makes and authenticates its connections. This package adds contexts,
// timeouts, retries, and the certainty that bytes belong to the version asked for. It moves the blocks
// itself, since that library can neither read a striped one nor outlast a datanode while writing.
package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync/atomic"

	"github.com/colinmarc/hdfs/v2"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/internal/tree"
)

// An Origin reads and writes one folder of HDFS.
type Origin struct {
	mount *lake.Mount
	pool  *pool

	uploads atomic.Int64 // under way
}

var (
	_ origin.Origin     = (*Origin)(nil)
	_ origin.TreeWriter = (*Origin)(nil)
)

// New returns the origin of an hdfs:// mount. It checks the configuration but connects to nothing,
// so a node can start while HDFS is down.
func New(m *lake.Mount, cfg Config) (*Origin, error) {
	scheme, host, _ := m.Root()
	if scheme != "hdfs" {
		return nil, fmt.Errorf("mount %s: %s is not in HDFS", m.Name, m.URI)
	}
	p, err := newPool(host, cfg)
	if err != nil {
		return nil, fmt.Errorf("mount %s: %w", m.Name, err)
	}
	return &Origin{mount: m, pool: p}, nil
}

// Close implements [origin.Origin]. Calls in flight fail.
func (o *Origin) Close() error {
	o.pool.close()
	return nil
}

// Stat implements [origin.Origin]. A file that is being written has the length that its writer has
// flushed, which can be more than a listing shows.
func (o *Origin) Stat(ctx context.Context, key string) (lake.Info, error) {
	var info lake.Info
	err := o.run(ctx, o.pool.lookups, "stat", key, func(s *session, name string) error {
		file, err := o.stat(s, name)
		if err != nil {
			return err
		}
		info = o.describe(file)
		if err := supported(file); err != nil || file.IsDir() {
			return err
		}
		if err := s.measureIfOpen(name, file, &info); err != nil || !info.SettlesAt.IsZero() {
			return err
		}
		// Of an open file the namenode counts only whole blocks, and its writer may have closed it since the first look.
		if info.Length%max(int64(status(file).GetBlocksize()), 1) != 0 {
			return nil
		}
		if file, err = o.stat(s, name); err != nil {
			return err
		}
		info = o.describe(file)
		return supported(file)
	})
	return info, err
}

// ReadDir implements [origin.Origin].
func (o *Origin) ReadDir(ctx context.Context, key string) ([]lake.Entry, error) {
	return tree.Tree{Mount: o.mount, Children: o.children}.ReadDir(ctx, key)
}

// List implements [origin.Origin].
func (o *Origin) List(ctx context.Context, q origin.Query) (origin.Listing, error) {
	return tree.Tree{Mount: o.mount, Children: o.children}.List(ctx, q)
}

// ListingsLag tells a node that the namenode lists an appender's file unchanged until it is closed.
func (*Origin) ListingsLag() {}

// children is the Children function of a [tree.Tree]. It gives its session back before the visit,
// so that walks can't use up the lane while they wait for more of it.
func (o *Origin) children(ctx context.Context, key string, visit func([]tree.Child) error) error {
	var files []fs.FileInfo
	err := o.run(ctx, o.pool.lookups, "list", key, func(s *session, name string) error {
		folder, err := o.stat(s, name)
		switch {
		case err != nil:
			return err
		case !folder.IsDir():
			return tree.ErrNotFolder
		case o.mount.PublicOnly && !tree.Listable(folder.Mode()):
			return tree.ErrNotPublic
		}
		files, err = s.client.ReadDir(name)
		return err
	})
	if err != nil {
		return err
	}
	children := make([]tree.Child, 0, len(files))
	for _, f := range files {
		if f.Mode()&fs.ModeSymlink == 0 && !strings.HasPrefix(f.Name(), tree.UploadPrefix) {
			children = append(children, tree.Child{Name: f.Name(), Folder: f.IsDir(), Stat: func() (lake.Info, error) {
				return o.describe(f), nil
			}})
		}
	}
	return visit(children)
}

// run makes a call, with retries, on the HDFS name of a key.
func (o *Origin) run(ctx context.Context, l lane, op, key string, call func(s *session, name string) error) error {
	name, err := tree.HDFSName(o.mount, key)
	if err == nil {
		err = o.pool.run(ctx, l, func(s *session) error { return call(s, name) })
	}
	if err != nil {
		return fmt.Errorf("%s %q: %w", op, o.mount.Path(key), err)
	}
	return nil
}

// stat looks a name up, within what the mount may show.
func (o *Origin) stat(s *session, name string) (fs.FileInfo, error) {
	if o.mount.PublicOnly && name != "/" {
		parent, err := o.stat(s, path.Dir(name))
		if err != nil {
			return nil, err
		}
		if !parent.IsDir() {
			return nil, refusal(classNotFound, "a file is in place of a folder")
		}
	}
	file, err := s.client.Stat(name)
	switch err = translate(err); {
	case hasClass(err, classBadPath):
		return nil, refusal(classNotFound, "HDFS allows no such name")
	case hasClass(err, classDenied):
		// That is also how the namenode says that a file is in place of a folder.
		if above, _ := nearestAbove(s, name); above != nil && !above.IsDir() {
			return nil, refusal(classNotFound, "a file is in place of a folder")
		}
	case err == nil && o.mount.PublicOnly && !tree.Public(file.Mode()):
		return nil, tree.ErrNotPublic
	}
	return file, err
}

// nearestAbove returns the closest ancestor of name that the namenode will describe.
func nearestAbove(s *session, name string) (fs.FileInfo, error) {
	for {
		name = path.Dir(name)
		file, err := s.client.Stat(name)
		if err = translate(err); name == "/" || !errors.Is(err, lake.ErrNotFound) && !errors.Is(err, lake.ErrDenied) {
			return file, err
		}
	}
}

func status(file fs.FileInfo) *hdfs.FileStatus { return file.Sys().(*hdfs.FileStatus) }

func supported(file fs.FileInfo) error {
	if file.Mode()&fs.ModeSymlink != 0 {
		return errSymlink
	}
	return nil
}

func (o *Origin) describe(file fs.FileInfo) lake.Info {
	st := status(file)
	return lake.Info{
		Version:     version(file),
		ModTime:     file.ModTime(),
		Mode:        file.Mode() & (fs.ModePerm | fs.ModeSticky | fs.ModeDir),
		Owner:       st.GetOwner(),
		Group:       st.GetGroup(),
		Uncacheable: st.GetFileEncryptionInfo() != nil && !o.mount.CacheEncrypted,
	}
}
