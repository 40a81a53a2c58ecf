package node

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/fill"
	"github.com/lakecache/lakecache/node/internal/versions"
	"github.com/lakecache/lakecache/origin"
)

// A lookup finds a file's version for a request, at the cost of no origin request but the one that
// the read needs anyway. It outlives the request.
type lookup struct {
	node    *Node
	mount   *mount
	request lake.Request
	hints
}

func (n *Node) newLookup(m *mount, r *lake.Request, h hints) *lookup {
	l := &lookup{node: n, mount: m, request: *r, hints: h}
	l.request.Path, l.request.Watcher = lake.Path(strings.Clone(string(r.Path))), nil
	return l
}

// find is a [versions.Way].
func (l *lookup) find(ctx context.Context) (*versions.File, time.Duration, error) {
	if l.isMiss() {
		if l.hasOwner() {
			if version, age, err := l.askOwner(ctx); err == nil || errors.Is(err, lake.ErrNotFound) {
				return version, age, err
			}
		} else if len(l.node.mayHold(l.request.Path, l.mount.uri(l.request.Path), l.section())) == 0 {
			version, err := l.read(ctx)
			if mayBeFolder := errors.Is(err, lake.ErrNotFound) && !l.request.FilesOnly; !mayBeFolder && !errors.Is(err, lake.ErrRange) {
				return version, 0, err
			}
		}
	}
	info, err := l.mount.gate.Stat(ctx, l.request.Path.Key(), l.request.FilesOnly)
	if err != nil {
		return nil, 0, err
	}
	return l.file(info), 0, nil
}

// file returns the version that an answer describes. Only some answers have all of its headers.
func (l *lookup) file(info lake.Info) *versions.File {
	if e := l.node.entryOf(l.request.Path); e != nil && e.Version == info.Version {
		info.Headers = info.Headers.Or(e.Info().Headers)
	}
	return l.node.file(l.mount, l.request.Path, info)
}

// isMiss reports whether the read's first bytes will have to be fetched, from an origin that names
// the version as it sends them.
func (l *lookup) isMiss() bool {
	n, r := l.node, &l.request
	if r.Range.Length <= 0 || r.Fresh || r.Path.Key() == "" || !l.mount.gate.Streams() {
		return false
	}
	e := n.entryOf(r.Path)
	if e == nil {
		return true
	}
	cached := File{node: n, mount: l.mount, version: n.file(l.mount, r.Path, e.Info())}
	off, end := r.Range.In(e.Version.Length)
	return off < end && !cached.has(off)
}

// length returns what the file's length probably is, if anything tells.
func (l *lookup) length() (length int64, known bool) {
	if l.request.Want.Named() {
		return l.request.Want.Length, true
	}
	if length, known = l.node.versions.LikelyLength(l.request.Path); known {
		return length, true
	}
	if e := l.node.entryOf(l.request.Path); e != nil {
		return e.Version.Length, true
	}
	return l.likelyLength, l.likelyLength > 0
}

// section returns the section of the read's first byte. A file of unknown length is taken to have one.
func (l *lookup) section() int64 {
	off := l.request.Range.Offset
	if length, _ := l.length(); off < 0 {
		off = max(length+off, 0)
	}
	return lake.Section(off)
}

// hasOwner reports whether another node owns the read's first byte, and its word on the file will do.
func (l *lookup) hasOwner() bool {
	n := l.node
	return n.cfg.Check != nil && l.request.Purpose == lake.ForClient && !l.mount.overlaps && n.owner(l.request.Path, l.section()) != n.cfg.ID
}

// askOwner learns the version from the owner, which starts on the bytes meanwhile if it is to hold them.
func (l *lookup) askOwner(ctx context.Context) (*versions.File, time.Duration, error) {
	n, r, uri := l.node, l.request, l.mount.uri(l.request.Path)
	check := lake.Check{Request: r, MaxAge: n.versions.Allowance(uri, l.maxAge)}
	check.LikelyLength, _ = l.length()
	if n.mustHoldHere(&r) {
		check.Range = lake.Range{}
	}
	info, age, err := n.cfg.Check(ctx, n.owner(r.Path, l.section()), uri, check)
	if err != nil {
		return nil, 0, err
	}
	return l.file(info), age, nil
}

// read learns the version from the read's first request, and hands the answer's body to the filler.
func (l *lookup) read(ctx context.Context) (*versions.File, error) {
	n, r, purges := l.node, &l.request, l.node.purges.Load()
	scope := cmp.Or(r.Scope, l.mount.layout.Scope(r.Path))
	length, known := l.length()
	wanted := r.Range
	if n.wants(scope, r.Purpose) && n.store.Available() && !n.bypass.Load() {
		wanted = n.firstRange(r.Range, scope, length, known)
	}
	if wanted.Offset >= 0 {
		wanted.Length = n.heldUntil(r, wanted.Offset, wanted.Offset+min(wanted.Length, unknownLength)) - wanted.Offset
	}
	stream, err := l.mount.gate.Stream(ctx, r.Path.Key(), origin.StreamRequest{Range: wanted, Checksums: r.Checksums})
	if err != nil {
		return nil, err
	}
	file := File{node: n, mount: l.mount, version: l.file(stream.Info), request: *r}
	if off, end := r.Range.In(stream.Info.Length); !known && end-off < stream.Info.Length {
		n.habits.sawFile(scope, stream.Info.Length <= n.smallBytes())
	}
	if r.Want.Named() && !r.Want.Matches(&stream.Info) || n.purges.Load() != purges || !file.receiveFirst(stream) {
		stream.Body.Close()
	}
	return file.version, nil
}

// receiveFirst has the filler take over the answer to a first request, and reports whether it has.
func (f *File) receiveFirst(stream *origin.Stream) bool {
	var asked fill.Span
	asked.Off, asked.End = f.request.Range.In(f.Info().Length)
	if asked.Len() == 0 || asked.Off < stream.Off || asked.Off >= stream.End {
		return false
	}
	r := f.begin(context.Background(), nil, asked.Off, asked.Len())
	r.newest = true
	reason, refused := r.admit()
	if !refused {
		reason = asLost
	}
	span := fill.Span{Off: stream.Off, End: stream.End}
	if rounded := f.node.filler.Round(asked, f.Info().Length); f.Info().Length > f.node.smallBytes() && !r.seeksFooter() {
		span.End = min(span.End, rounded.End) // it isn't the small file that it was taken for
	}
	if cut := -span.Off & (f.node.ChunkBytes() - 1); !refused && span.Off+cut <= asked.Off {
		if _, err := io.CopyN(io.Discard, stream.Body, cut); err != nil {
			return false
		}
		span.Off += cut
	}
	return f.node.filler.Receive(r.fillFile(reason), asked, span, stream.Body)
}

// Check answers another node. It also says how long before the call the version was checked, which is
// [lake.Never] if it can't tell.
func (n *Node) Check(ctx context.Context, c lake.Check) (lake.Info, time.Duration, error) {
	began, r := time.Now(), c.Request
	r.Purpose = lake.ForPeer
	_, version, err := n.resolve(ctx, &r, hints{c.MaxAge, c.LikelyLength})
	if err != nil {
		return lake.Info{}, 0, n.failed("check", &r, err)
	}
	checked := n.versions.Checked(version)
	if checked.IsZero() {
		return version.Info, lake.Never, nil
	}
	return version.Info, max(began.Sub(checked), 0), nil
}

// hints bound and help the search for a version.
type hints struct {
	maxAge       time.Duration // of a check that will do, if the file's own terms allow
	likelyLength int64         // or 0
}

// noHints suits a request that comes straight from its caller.
var noHints = hints{maxAge: lake.Never}
