package lake

import (
	"io"
	"os"
	"time"
)

// MaxQueryIDBytes bounds the length of a query ID.
const MaxQueryIDBytes = 256

// A Request opens a file on a node. Only Path is required.
type Request struct {
	Path Path

	// Want names the version to read. The read then gives exactly those bytes, or [ErrChanged].
	Want Want
	// Fresh asks the origin for the current version, whatever the node last heard.
	Fresh bool
	// Head says that the caller wants the file's description, and none of its bytes.
	Head bool
	// Immutable says that the caller's table format never rewrites the file, so that its version may be
	// trusted for the mount's immutable_for, or else an hour.
	Immutable bool
	// End is where the caller means to stop reading, if it knows. A file last seen shorter than
	// that may have grown, so the node asks the origin.
	End int64
	// Range is what the caller is about to copy, if it knows. A node that must ask the origin for the
	// version can then get those bytes in the same request.
	Range Range
	// Guessing says that the caller can't tell where its own client will stop. The node then prefetches
	// no more than each copy's length.
	Guessing bool
	// Checksums says that the caller reads the whole file, and wants the checksums that the origin stores.
	Checksums bool
	// FilesOnly lets a folder pass for [ErrNotFound], which can save the origin a request.
	FilesOnly bool

	// Scope replaces the scope that the path implies.
	Scope Scope
	// QueryID and Client say whose figures the read counts in.
	QueryID, Client string

	// CacheHere makes this node hold the pages, whether or not the ring prefers it.
	CacheHere bool
	Purpose   Purpose

	// Watcher, if set, hears how the read is going.
	Watcher Watcher
}

// A Check asks the owner of a read's first byte for the file's version. If the owner must ask the
// origin, it does so by fetching the request's Range, which the asker goes on to read through it.
type Check struct {
	Request
	// MaxAge is how long ago the owner may have checked the version, unless the request names one.
	MaxAge time.Duration
	// LikelyLength is the file's length in a recent listing, or 0.
	LikelyLength int64
	// Endpoint is that of the asker's mount. An owner with another may have another store under the same
	// URI, as during a move, and declines with [ErrUnsupported].
	Endpoint string
	// Trial says that the asker wants to know only whether the owner gets an answer, from any endpoint.
	Trial bool
}

// A Description is a node's word on a file.
type Description struct {
	Info
	// Stale says that the origin is failing, and the version couldn't be checked.
	Stale bool
	// Age is how long before the call the version was checked, or [Never] if the node can't tell. It is
	// given for a stale version, and in the answer to a [Check].
	Age time.Duration
	// OriginCalls are the requests that a Check cost, but for one that fetches the read's bytes.
	OriginCalls Calls
}

// A Range is bytes of a file whose length may not be known yet. It may reach past either end.
type Range struct {
	// Offset counts back from the end of the file if it is negative.
	Offset, Length int64
}

// In returns the bytes [off, end) that r selects from a file of that length.
func (r Range) In(length int64) (off, end int64) {
	if off = min(r.Offset, length); off < 0 {
		off = max(length+off, 0)
	}
	return off, off + min(r.Length, length-off)
}

// A Purpose says on whose behalf a read runs. Only reads for a client count as bytes served.
type Purpose uint8

const (
	// ForClient is an ordinary read.
	ForClient Purpose = iota
	// ForPeer is a read that another node forwards. It is never forwarded again.
	ForPeer
	// Probe takes only bytes that the node already holds, and then stops with [ErrNotCached].
	Probe
	// Upkeep loads pages into the node that is asked, for warming, replicas and hand-over.
	Upkeep
	// ForPeerIfHeld is a forwarded read that stops at its first miss, as a probe does.
	ForPeerIfHeld
)

// OnlyHits reports whether a read with this purpose leaves the origin and other nodes alone.
func (p Purpose) OnlyHits() bool { return p == Probe || p == ForPeerIfHeld }

// A Watcher follows a read. Its calls never overlap each other or a write to the [Sink].
type Watcher interface {
	// Waiting is called several times a second while the node waits for the origin or a peer, so
	// that a remote caller can tell a slow origin from a stalled node.
	Waiting()
	// Serving says where the bytes that follow come from.
	Serving(Source)
}

// A Sink receives the bytes of a read, in order. One range can mix hits and misses, so the way out
// is chosen piece by piece. A Sink that is also an [io.ReaderFrom] may be given another node's
// connection to read from; it must return exactly how many bytes it delivered, even on failure.
type Sink interface {
	// Write takes bytes from memory, and must not keep the slice.
	io.Writer
	// WriteFile takes the bytes [off, off+n) of a page file, and returns how many it delivered.
	// The file is shared: use positional reads or sendfile, and don't keep or close it. A sink may
	// answer 0 and [errors.ErrUnsupported] to get the bytes by Write, safe from a disk that hangs.
	WriteFile(f *os.File, off, n int64) (int64, error)
}
