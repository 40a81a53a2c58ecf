// Package origin says what a node needs from the storage behind a mount. The packages beneath it
// implement that for each kind of storage, and all pass one contract suite.
//
// Keys are relative to the mount's root, in the canonical form of [lake.Path]; "" is the root.
// Errors wrap the kinds in package lake: ErrNotFound, ErrDenied, ErrChanged, ErrUnsupported, and
// ErrOrigin once retries are spent. Every call returns soon after its context ends.
package origin

import (
	"context"
	"io"

	"github.com/lakecache/lakecache/lake"
)

// An Origin reads one mount. It is safe for concurrent use, and caches nothing about files.
type Origin interface {
	// Stat describes the file or folder at key as it is now.
	Stat(ctx context.Context, key string) (lake.Info, error)

	// Read fills the buffers, one after another, with the bytes of version v from off on, in one
	// request. The range lies within v.Length. It returns nil only if every byte is known to be of
	// that version, and lake.ErrChanged if the file has been changed or deleted. It doesn't touch
	// the buffers after it returns.
	Read(ctx context.Context, key string, v lake.Version, off int64, buffers [][]byte) error

	// ReadDir returns the files and folders directly in a folder, sorted by key. Their versions
	// agree with Stat's. A key that is a file gives lake.ErrInvalid.
	ReadDir(ctx context.Context, key string) ([]lake.Entry, error)

	// List returns one page of keys as S3 would. A prefix that matches nothing is no error.
	List(ctx context.Context, q Query) (Listing, error)

	// Close releases the origin's connections.
	Close() error
}

// A Query selects keys as S3's ListObjects does.
type Query struct {
	// Prefix is plain text, and may end in the middle of a name.
	Prefix string
	// Delimiter, if set, rolls up keys that hold it after the prefix into common prefixes.
	Delimiter string
	// After leaves out the keys and common prefixes up to and including itself.
	After string
	// Limit is the most entries to return, and is at least 1.
	Limit int
}

// A Listing is one page of an answer to a [Query].
type Listing struct {
	// Entries are in byte order of their keys. A common prefix has [io/fs.ModeDir], and its key
	// ends in the delimiter.
	Entries []lake.Entry
	// Truncated says that more entries follow the last one.
	Truncated bool
}

// A Streamer is an [Origin] that names a file's version before it sends the bytes. They can be passed
// on as they arrive, and a read can stand in for a stat.
type Streamer interface {
	// Stream requests as much of a range as the file has. The context governs the body too.
	Stream(ctx context.Context, key string, r StreamRequest) (*Stream, error)
}

// A StreamRequest says which bytes of a file to send.
type StreamRequest struct {
	// Version gives lake.ErrChanged if the file has been changed or deleted. The zero value asks for
	// the current one, and gives lake.ErrNotFound if there is no such file, though there may be a
	// folder, and lake.ErrRange if the file has none of the range.
	Version lake.Version
	Range   lake.Range
	// Checksums asks for the whole file's checksums among the headers. The range then starts at 0.
	Checksums bool
}

// A Stream is the answer to one request.
type Stream struct {
	Info lake.Info
	// Body gives the bytes [Off, End) of that version, or fails. The caller must close it.
	Body     io.ReadCloser
	Off, End int64
}
