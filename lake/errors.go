package lake

import (
	"errors"
	"fmt"
	"io/fs"
)

// The kinds of failure that a caller can act on. Test for them with [errors.Is]; they survive the
// trip from a node to the Go client.
var (
	// ErrNotFound means that the origin has no such file. It is [fs.ErrNotExist].
	ErrNotFound = fs.ErrNotExist
	// ErrNoBucket is the [ErrNotFound] of an S3 origin that lacks the whole bucket.
	ErrNoBucket = fmt.Errorf("%w", ErrNotFound)
	// ErrExists means that a write found a file in its way. It is [fs.ErrExist].
	ErrExists = fs.ErrExist
	// ErrDenied means that the caller's key or the origin forbids the call, or that a symlink
	// leaves its mount. It is [fs.ErrPermission].
	ErrDenied = fs.ErrPermission

	// ErrUnauthenticated means that the caller's credentials are missing or wrong.
	ErrUnauthenticated = errors.New("not authenticated")
	// ErrUnknownMount means that no mount covers the path or URI.
	ErrUnknownMount = errors.New("unknown mount")
	// ErrInvalid means that the request is malformed or past a limit.
	ErrInvalid = errors.New("invalid request")
	// ErrFolder means that the path names a folder where a file is needed.
	ErrFolder = errors.New("is a folder")
	// ErrRange means that the byte range lies outside the file.
	ErrRange = errors.New("range outside the file")
	// ErrChanged means that the origin no longer has the version being read.
	ErrChanged = errors.New("file changed")
	// ErrNotCached means that a [Probe] reached bytes that the node doesn't hold.
	ErrNotCached = errors.New("not cached")
	// ErrReadOnly means that the mount doesn't allow writes.
	ErrReadOnly = errors.New("read-only mount")
	// ErrUnsupported means that lakecache can't handle this kind of file or call.
	ErrUnsupported = errors.New("unsupported")
	// ErrOrigin means that the origin failed or couldn't be reached; trying later may work.
	ErrOrigin = errors.New("origin unavailable")
)
