package hdfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin/internal/tree"
)

// writePatience multiplies the timeout once a write has begun, since it can't start over. A datanode waits
// over a minute for the next in its chain, and only then says which has failed.
const writePatience = 8

var errMountRoot = fmt.Errorf("%w: a mount's root can't be moved, replaced or deleted", lake.ErrDenied)

// write finds the active namenode by a stat of key, which may be retried, and then makes the call
// once. The call gets what the stat found, or nil.
func (o *Origin) write(ctx context.Context, l lane, op, key string, call func(s *session, name string, old fs.FileInfo) error) error {
	if !o.mount.Writable {
		return fmt.Errorf("%s %q: %w", op, o.mount.Path(key), lake.ErrReadOnly)
	}
	return o.run(ctx, l, op, key, func(s *session, name string) error {
		old, err := o.stat(s, name)
		if err != nil && !errors.Is(err, lake.ErrNotFound) {
			return err
		}
		s.timeout.Store(int64(writePatience * s.cfg.Timeout))
		err = translate(guard(func() error { return call(s, name, old) }))
		if isAnswer(err) {
			return err
		}
		s.abort()
		if ctx.Err() != nil {
			return err // the pool reports the context's end
		}
		return unavailable(err)
	})
}

// Mkdirs implements [origin.TreeWriter].
func (o *Origin) Mkdirs(ctx context.Context, key string, perm fs.FileMode) error {
	return o.MkdirsUnmasked(ctx, key, perm, 0)
}

// MkdirsUnmasked is Mkdirs with what [origin.CreateOptions] calls Unmasked.
func (o *Origin) MkdirsUnmasked(ctx context.Context, key string, perm, unmasked fs.FileMode) error {
	return o.write(ctx, o.pool.changes, "make folder", key, func(s *session, name string, _ fs.FileInfo) error {
		return s.mkdirs(name, perm, unmasked)
	})
}

func (s *session) mkdirs(name string, perm, unmasked fs.FileMode) error {
	_, err := s.call("mkdirs", withModes(perm, unmasked, fields{"src": name, "createParent": true}))
	return err
}

// withModes adds a new file's or folder's permissions to a request.
func withModes(perm, unmasked fs.FileMode, args fields) fields {
	args["masked"] = fields{"perm": int64(permissionBits(perm))}
	if unmasked != 0 {
		args["unmasked"] = fields{"perm": int64(permissionBits(unmasked))}
	}
	return args
}

// Rename implements [origin.TreeWriter].
func (o *Origin) Rename(ctx context.Context, from, to string) (renamed bool, err error) {
	err = o.rename(ctx, from, to, func(s *session, name, target string) error {
		response, err := s.call("rename", fields{"src": name, "dst": target})
		renamed = err == nil && response.flag("result")
		return err
	})
	return renamed, err
}

// Move implements [origin.TreeWriter].
func (o *Origin) Move(ctx context.Context, from, to string, overwrite bool) error {
	return o.rename(ctx, from, to, func(s *session, name, target string) error {
		if to == "" {
			return errMountRoot
		}
		return s.move(name, target, overwrite)
	})
}

func (s *session) move(name, target string, overwrite bool) error {
	_, err := s.call("rename2", fields{"src": name, "dst": target, "overwriteDest": overwrite})
	return err
}

// rename is write for a call with two names.
func (o *Origin) rename(ctx context.Context, from, to string, call func(s *session, name, target string) error) error {
	return o.write(ctx, o.pool.changes, "rename", from, func(s *session, name string, _ fs.FileInfo) error {
		if from == "" {
			return errMountRoot
		}
		target, err := tree.HDFSName(o.mount, to)
		if err != nil {
			return err
		}
		if o.mount.PublicOnly {
			if _, err := o.stat(s, target); err != nil && !errors.Is(err, lake.ErrNotFound) {
				return err
			}
		}
		return call(s, name, target)
	})
}

// Delete implements [origin.TreeWriter]. Nothing goes to the trash.
func (o *Origin) Delete(ctx context.Context, key string, recursive bool) (deleted bool, err error) {
	err = o.write(ctx, o.pool.changes, "delete", key, func(s *session, name string, old fs.FileInfo) error {
		if key == "" {
			return errMountRoot
		}
		if old == nil {
			return nil
		}
		response, err := s.call("delete", fields{"src": name, "recursive": recursive})
		deleted = err == nil && response.flag("result")
		return err
	})
	return deleted, err
}

// SetPermission implements [origin.TreeWriter].
func (o *Origin) SetPermission(ctx context.Context, key string, perm fs.FileMode) error {
	return o.write(ctx, o.pool.changes, "set permission of", key, func(s *session, name string, _ fs.FileInfo) error {
		return s.client.Chmod(name, permissionBits(perm))
	})
}

// SetReplication sets how many replicas a file should have. It reports false for anything but a
// replicated file.
func (o *Origin) SetReplication(ctx context.Context, key string, replicas int) (done bool, err error) {
	err = o.write(ctx, o.pool.changes, "set replication of", key, func(s *session, name string, _ fs.FileInfo) error {
		defaults, err := s.client.ServerDefaults()
		if err != nil {
			return err
		}
		response, err := s.call("setReplication", fields{"src": name, "replication": int64(cmp.Or(replicas, defaults.Replication))})
		done = err == nil && response.flag("result")
		return err
	})
	return done, err
}

// permissionBits returns a mode as HDFS counts it; the library sends it as it is.
func permissionBits(mode fs.FileMode) fs.FileMode {
	if mode&fs.ModeSticky != 0 {
		mode |= 0o1000
	}
	return mode & 0o1777
}
