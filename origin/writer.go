package origin

import (
	"context"
	"io"
	"io/fs"
)

// A TreeWriter is an [Origin] with real folders that takes writes, with the meaning that Hadoop's
// FileSystem gives them. Unless the mount is writable, every method gives lake.ErrReadOnly.
//
// A write is sent once. After lake.ErrOrigin, or if the context ended, it may or may not have
// happened. A refusal wraps its kind (lake.ErrExists, ErrDenied, ErrNotFound, ErrInvalid or
// ErrUnsupported) and, if it is the origin's own, an [*Exception].
type TreeWriter interface {
	// Create writes a file, and any missing folders above it. If body fails, whatever was at key
	// stays. With Overwrite the file appears once it is whole. Without, it takes its name at once.
	Create(ctx context.Context, key string, body io.Reader, opts CreateOptions) error

	// Append adds to a file. If body fails, a first part of it may have been added.
	Append(ctx context.Context, key string, body io.Reader) error

	// Mkdirs makes a folder and any missing ones above it. It is no error if the folder exists.
	Mkdirs(ctx context.Context, key string, perm fs.FileMode) error

	// Rename moves a file or folder, into to if that is a folder. It never replaces anything: it
	// reports false if the new name is taken, or if from or the new parent is missing.
	Rename(ctx context.Context, from, to string) (bool, error)

	// Move gives a file or folder exactly the name to, as Hadoop's FileContext does, and fails where
	// Rename reports false. With overwrite, it replaces a file or an empty folder.
	Move(ctx context.Context, from, to string, overwrite bool) error

	// Delete reports false if nothing is at key. A folder that isn't empty needs recursive.
	Delete(ctx context.Context, key string, recursive bool) (bool, error)

	// SetPermission sets the permission bits and [fs.ModeSticky], which may also be given as 0o1000.
	SetPermission(ctx context.Context, key string, perm fs.FileMode) error
}

// CreateOptions describe a new file. Zero fields take 0644 and the origin's defaults.
type CreateOptions struct {
	// Overwrite lets the file replace another. Without it, of several writers exactly one succeeds.
	Overwrite  bool
	Permission fs.FileMode
	// Unmasked is the permission before the client's umask, which counts instead under a default ACL.
	Unmasked    fs.FileMode
	Replication int
	BlockBytes  int64
}

// An Exception is a refusal in Hadoop's terms, for a server that has to pass it on.
type Exception struct {
	// Class is the Java class, such as "org.apache.hadoop.fs.FileAlreadyExistsException".
	Class   string
	Message string
	// Kind is the error of package lake that the class amounts to.
	Kind error
}

func (e *Exception) Error() string { return e.Kind.Error() + ": " + e.Message }
func (e *Exception) Unwrap() error { return e.Kind }
