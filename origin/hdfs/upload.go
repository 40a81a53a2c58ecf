package hdfs

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/internal/tree"
)

// maxUploads bounds the files that are open for writing. Each holds two connections, and up to 600 KiB.
const maxUploads = 2048

// errBodyFailed stops a write whose real error is in its source.
var errBodyFailed = fmt.Errorf("%w: the body broke off", lake.ErrInvalid)

// Create implements [origin.TreeWriter].
func (o *Origin) Create(ctx context.Context, key string, body io.Reader, opts origin.CreateOptions) error {
	source := &source{Reader: body}
	var undo func(*session) error
	err := o.upload(ctx, "create", key, func(s *session, name string, old fs.FileInfo) error {
		switch {
		case opts.Replication < 0 || opts.BlockBytes < 0:
			return fmt.Errorf("%w: negative replication or block size", lake.ErrInvalid)
		case old != nil && old.IsDir():
			return refusal(classExists, "a folder has that name")
		case key == "":
			return refusal(classExists, "a mount's root is a folder")
		}
		// A new file takes its name at once, for the namenode to refuse any other. An old one stays until
		// its replacement is whole.
		first := name
		if opts.Overwrite && old != nil {
			// The rename will ask only for rights on the folder.
			if _, err := s.call("checkAccess", fields{"path": name, "mode": "WRITE"}); err != nil {
				return err
			}
			first = path.Join(path.Dir(name), tree.UploadPrefix+rand.Text())
			undo = func(s *session) error { return s.client.RemoveAll(first) }
		}
		file, err := s.create(first, opts)
		if err != nil {
			return err
		}
		undo = func(s *session) error { return s.deleteIfStill(first, file.number("fileId")) }
		w, err := s.newFileWriter(first, file)
		if err != nil {
			return err
		}
		defer w.release()
		if err := w.fill(source); err != nil {
			return err
		}
		if source.err != nil {
			return errBodyFailed
		}
		if err := w.complete(); err != nil || first == name {
			return err
		}
		return s.replace(name, old, first)
	})
	if err != nil && undo != nil {
		o.tidy(ctx, key, undo)
	}
	return source.blame(o.mount.Path(key), err)
}

// create makes an empty file and any folders above it, and returns its HdfsFileStatusProto.
func (s *session) create(name string, opts origin.CreateOptions) (message, error) {
	const create, overwrite = 1, 2 // of Hadoop's CreateFlag
	flags := int64(create)
	if opts.Overwrite {
		flags |= overwrite
	}
	defaults, err := s.client.ServerDefaults()
	if err != nil {
		return message{}, err
	}
	response, err := s.call("create", withModes(cmp.Or(opts.Permission, 0o644), opts.Unmasked, fields{
		"src": name, "clientName": s.client.Name(), "createFlag": flags, "createParent": true,
		"replication": int64(cmp.Or(opts.Replication, defaults.Replication)), "blockSize": cmp.Or(opts.BlockBytes, defaults.BlockSize),
		"cryptoProtocolVersion": list{"ENCRYPTION_ZONES"},
	}))
	if err != nil {
		return message{}, err
	}
	return response.child("fs"), nil
}

// replace puts a staged file in the place of old. As in HDFS, a writer fails if another has meanwhile
// replaced or deleted its file.
func (s *session) replace(name string, old fs.FileInfo, staged string) error {
	file, err := s.client.Stat(name)
	if err != nil {
		return err
	}
	if status(file).GetFileId() != status(old).GetFileId() {
		return refusal(classNotFound, "another writer has replaced the file")
	}
	return s.move(staged, name, true)
}

// deleteIfStill spares a file that another writer has put at the name since.
func (s *session) deleteIfStill(name string, id int64) error {
	file, err := s.client.Stat(name)
	if err == nil && int64(status(file).GetFileId()) == id {
		_, err = s.call("delete", fields{"src": name, "recursive": false})
	}
	return err
}

// Append implements [origin.TreeWriter].
func (o *Origin) Append(ctx context.Context, key string, body io.Reader) error {
	source := &source{Reader: body}
	var leased string
	err := o.upload(ctx, "append to", key, func(s *session, name string, old fs.FileInfo) error {
		switch {
		case old == nil || old.IsDir():
			return refusal(classNotFound, "no such file")
		case status(old).GetEcPolicy() != nil:
			return errErasureCoded
		}
		response, err := s.call("append", fields{"src": name, "clientName": s.client.Name()})
		if err != nil {
			return err
		}
		leased = name
		w, err := s.newFileWriter(name, response.child("stat"))
		if err != nil {
			return err
		}
		defer w.release()
		if response.has("block") { // the last one isn't full
			if err := w.resume(response.child("block")); err != nil {
				return err
			}
		}
		if err := w.fill(source); err != nil {
			return err
		}
		return w.complete()
	})
	if err != nil && leased != "" {
		// Otherwise the file would stay closed to other writers until the lease runs out.
		o.tidy(ctx, key, func(s *session) error { _, err := s.client.RecoverLease(leased); return err })
	}
	return source.blame(o.mount.Path(key), err)
}

// upload is write for a call that lasts as long as its client likes. It never waits for another to end:
// one client may have them all open, and close none until it has opened the next.
func (o *Origin) upload(ctx context.Context, op, key string, call func(s *session, name string, old fs.FileInfo) error) error {
	defer o.uploads.Add(-1)
	if o.uploads.Add(1) > maxUploads {
		return fmt.Errorf("%s %q: %w: a node keeps at most %d files of a mount open for writing", op, o.mount.Path(key), lake.ErrUnsupported, maxUploads)
	}
	return o.write(ctx, o.pool.uploads, op, key, call)
}

// tidy clears up after a failed upload, even if the failure was the end of ctx. If HDFS is slow,
// it goes on in the background.
func (o *Origin) tidy(ctx context.Context, key string, call func(*session) error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		err := o.pool.run(context.WithoutCancel(ctx), o.pool.changes, call)
		if err != nil && !errors.Is(err, lake.ErrNotFound) && !errors.Is(err, lake.ErrDenied) && !errors.Is(err, lake.ErrInvalid) {
			o.pool.cfg.Log.Warn("could not clear up after a failed write", "file", o.mount.Path(key), "error", err)
		}
	}()
	select {
	case <-done:
	case <-time.After(time.Second):
	}
}

// A source remembers its own failure, which is the caller's and not the origin's.
type source struct {
	io.Reader
	err error
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if err != nil && err != io.EOF { // a wrapped io.EOF is a failure, as it is to io.Copy
		s.err = err
	}
	return n, err
}

func (s *source) blame(p lake.Path, err error) error {
	if s.err != nil {
		return fmt.Errorf("receiving the bytes for %q: %w", p, s.err)
	}
	return err
}
