// Package webhdfs is the origin for HDFS behind its HTTP API: a namenode's own, HttpFS or Knox. It reads
// and lists.
//
// A version is the file's ID, modification time and length, spelt as package hdfs does. The API can't
// pin a read, so the version is checked after the bytes have arrived. Credentials go only to the
// mount's own servers, wherever those redirect.
package webhdfs

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/internal/tree"
)

// Config says who the origin is to its servers, unless the mount names a file of credentials.
type Config struct {
	// User is who to be without Kerberos. The default is $HADOOP_USER_NAME, or else the process's user.
	User string
	// Keytab and Principal are as in package hdfs, for a server that asks for Kerberos.
	Keytab, Principal string
	// Log hears of logins. The default discards them.
	Log *slog.Logger
}

// An Origin reads one mount. It is safe for concurrent use.
type Origin struct {
	mount   *lake.Mount
	servers *servers
	// hidesWriters is set once the server has refused to say whether a file is being written, as HttpFS does.
	hidesWriters atomic.Bool
}

var _ origin.Origin = (*Origin)(nil)

// New returns the origin of a webhdfs:// or swebhdfs:// mount. It connects to nothing, so a node can start
// while the servers are down.
func New(m *lake.Mount, cfg Config) (*Origin, error) {
	if m.Writable {
		return nil, fmt.Errorf("mount %s: a WebHDFS origin can't be writable; mount it as hdfs://, or write through the plug-ins", m.Name)
	}
	s, err := newServers(m, cfg)
	if err != nil {
		return nil, fmt.Errorf("mount %s: %w", m.Name, err)
	}
	return &Origin{mount: m, servers: s}, nil
}

// Close implements [origin.Origin].
func (o *Origin) Close() error {
	o.servers.client.CloseIdleConnections()
	if o.servers.tickets != nil {
		o.servers.tickets.close()
	}
	return nil
}

// A status is Hadoop's FileStatus.
type status struct {
	PathSuffix, Type, Owner, Group, Permission string
	FileID, ModificationTime, Length           int64
	EncBit                                     bool
}

func (s *status) isFolder() bool { return s.Type == "DIRECTORY" }

func (s *status) mode() fs.FileMode {
	bits, _ := strconv.ParseUint(s.Permission, 8, 16) // what can't be read allows nothing
	mode := fs.FileMode(bits) & fs.ModePerm
	if bits&0o1000 != 0 {
		mode |= fs.ModeSticky
	}
	if s.isFolder() {
		mode |= fs.ModeDir
	}
	return mode
}

func (s *status) versionAt(length int64) lake.Version {
	if s.isFolder() {
		return lake.Version{}
	}
	return lake.Version{Tag: fmt.Sprintf("%x-%x-%x", s.FileID, s.ModificationTime, length), Length: length}
}

func (o *Origin) describe(s *status) lake.Info {
	return lake.Info{
		Version: s.versionAt(s.Length), ModTime: time.UnixMilli(s.ModificationTime), Mode: s.mode(), Owner: s.Owner, Group: s.Group,
		Uncacheable: s.EncBit && !s.isFolder() && !o.mount.CacheEncrypted,
	}
}

// Stat implements [origin.Origin]. A file that is being written has all the bytes that can be read.
func (o *Origin) Stat(ctx context.Context, key string) (info lake.Info, err error) {
	err = o.on("stat", key, func(name string) error {
		file, err := o.stat(ctx, name)
		var open, justClosed bool
		if err == nil && !file.isFolder() {
			open, justClosed, err = o.mayBeOpen(ctx, name, file.Length)
		}
		switch {
		case open:
			file.Length, err = o.readableLength(ctx, name, file.Length)
		case justClosed:
			file, err = o.stat(ctx, name)
		}
		if err != nil {
			return err
		}
		if info = o.describe(file); open {
			info.SettlesAt = time.Now().Add(tree.OpenFileSettling)
		}
		return nil
	})
	return info, err
}

// stat looks a name up, within what the mount may show.
func (o *Origin) stat(ctx context.Context, name string) (*status, error) {
	if o.mount.PublicOnly && name != "/" {
		if _, err := o.stat(ctx, path.Dir(name)); err != nil {
			return nil, err
		}
	}
	var answer struct{ FileStatus status }
	err := o.servers.ask(ctx, lake.CallHead, name, url.Values{"op": {"GETFILESTATUS"}}, &answer)
	switch file := &answer.FileStatus; {
	case err != nil:
		return nil, err
	case file.Type != "FILE" && !file.isFolder():
		return nil, fmt.Errorf("%w: the server gave the type %q, and not a file or a folder", lake.ErrUnsupported, file.Type)
	case o.mount.PublicOnly && !tree.Public(file.mode()):
		return nil, tree.ErrNotPublic
	default:
		return file, nil
	}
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

// children is the Children function of a [tree.Tree].
func (o *Origin) children(ctx context.Context, key string, visit func([]tree.Child) error) error {
	var answer struct {
		FileStatuses *struct{ FileStatus []status }
	}
	err := o.on("list", key, func(name string) error {
		if o.mount.PublicOnly {
			if folder, err := o.stat(ctx, name); err != nil || !tree.Listable(folder.mode()) {
				return cmp.Or(err, tree.ErrNotPublic)
			}
		}
		err := o.servers.ask(ctx, lake.CallList, name, url.Values{"op": {"LISTSTATUS"}}, &answer)
		if err == nil && answer.FileStatuses == nil {
			err = fmt.Errorf("%w: the server's answer is not a listing", lake.ErrUnsupported)
		}
		return err
	})
	if err != nil {
		return err
	}
	var children []tree.Child
	for _, file := range answer.FileStatuses.FileStatus {
		if file.PathSuffix == "" {
			return tree.ErrNotFolder
		}
		if file.Type != "SYMLINK" && !strings.HasPrefix(file.PathSuffix, tree.UploadPrefix) {
			children = append(children, tree.Child{Name: file.PathSuffix, Folder: file.isFolder(), Stat: func() (lake.Info, error) {
				return o.describe(&file), nil
			}})
		}
	}
	return visit(children)
}

// on makes a call on the HDFS name of a key.
func (o *Origin) on(op, key string, call func(name string) error) error {
	name, err := tree.HDFSName(o.mount, key)
	if err == nil {
		err = call(name)
	}
	if err != nil {
		return fmt.Errorf("%s %q: %w", op, o.mount.Path(key), err)
	}
	return nil
}
