package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/await"
	"github.com/lakecache/lakecache/node/internal/fill"
	"github.com/lakecache/lakecache/node/internal/stats"
	"github.com/lakecache/lakecache/node/internal/traffic"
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
	uri   string
	terms versions.Terms
	// isMiss says that the read's first bytes will have to be fetched, and asksOwner that another node's
	// word on the file comes first.
	isMiss, asksOwner bool

	sent traffic.Meter // to the origin, here or by the owner
	// fetched says that the version came with the read's bytes, and recalled that the owner knew it.
	fetched, recalled atomic.Bool
}

func (n *Node) newLookup(m *mount, r *lake.Request, h hints) *lookup {
	l := &lookup{node: n, mount: m, request: *r, hints: h}
	// The request's strings may be parts of a buffer that its caller uses again.
	l.request.Path, l.request.Scope = lake.Path(strings.Clone(string(r.Path))), lake.Scope(strings.Clone(string(r.Scope)))
	l.request.Want.Tag, l.request.QueryID, l.request.Client, l.request.Watcher = strings.Clone(r.Want.Tag), strings.Clone(r.QueryID), "", nil
	l.uri = m.uri(l.request.Path)
	l.terms = m.terms(l.request.Path, l.uri).For(&versions.Need{Within: lake.Never, Vouched: r.Immutable})
	l.isMiss = l.missesFirstByte()
	// A check that is good for only a moment isn't worth the hop, unless the owner is to fetch anyway.
	lasts := l.terms.Immutable || l.terms.StaleFor > 0 && n.entryOf(r.Path) == nil
	l.asksOwner = (l.isMiss || lasts && !r.Fresh) && l.hasOwner()
	return l
}

// check puts the question to the version table.
func (l *lookup) check(ctx context.Context, need versions.Need, watcher lake.Watcher) (*versions.File, error) {
	q := versions.Question{Path: l.request.Path, URI: l.uri, Need: need, Watcher: watcher, Pace: &l.mount.traffic.statPace}
	q.Within = min(q.Within, l.terms.MaxAge)
	switch {
	case l.asksOwner:
		q.Ways = []versions.Way{{Find: l.askOwner, Fetches: l.isMiss}, {Find: l.stat}}
	case l.isMiss && len(l.node.mayHold(l.request.Path, l.uri, l.section())) == 0:
		q.Ways = []versions.Way{{Find: l.readOrStat, Fetches: true}}
	default:
		q.Ways = []versions.Way{{Find: l.stat}}
	}
	return l.node.versions.Check(ctx, &q)
}

// refresh renews the check of a file in use. It is a [versions.Find].
func (n *Node) refresh(ctx context.Context, old *versions.File, maxAge time.Duration) (*versions.File, time.Duration, error) {
	m, err := n.mount(old.Path.Mount())
	if err != nil {
		return nil, 0, err
	}
	l := n.newLookup(m, &lake.Request{Path: old.Path, Immutable: true, FilesOnly: true}, noHints)
	defer func() {
		if sent := l.sent.Calls(); sent.Total() > 0 {
			n.recordCall(m, &l.request, &stats.Read{Path: old.Path, Table: old.Scope, Tally: lake.Tally{OriginCalls: sent}})
		}
	}()
	if l.asksOwner {
		if version, age, err := l.askOwner(ctx, maxAge); err == nil && age < max(maxAge, 1) || errors.Is(err, lake.ErrNotFound) {
			return version, age, err
		}
	}
	return l.stat(ctx, 0)
}

// learnCheck takes over the owner's check of an immutable file, so that a copy of it costs the origin nothing.
func (n *Node) learnCheck(ctx context.Context, p lake.Path) {
	if m, err := n.mount(p.Mount()); err == nil && m.terms(p, m.uri(p)).Immutable {
		f := File{node: n, request: lake.Request{Path: p, Purpose: lake.Upkeep, FilesOnly: true}}
		_ = f.resolve(ctx, hints{maxAge: lake.Never, forCopy: true}) // opening the version will meet the same error
	}
}

// cost returns the tally of a lookup that has been waited for so long.
func (l *lookup) cost(waited time.Duration) lake.Tally {
	t := lake.Tally{Elapsed: waited, OriginCalls: l.sent.Calls()}
	switch sent := t.OriginCalls.Total() > 0; {
	case l.recalled.Load() && !sent:
		t.PeerTime = waited
	case l.fetched.Load() && !sent:
		t.OriginTime = waited
	default:
		t.OriginTime, t.CheckTime = waited, waited
	}
	return t
}

// stat is a [versions.Find].
func (l *lookup) stat(ctx context.Context, _ time.Duration) (*versions.File, time.Duration, error) {
	began := time.Now()
	info, err := l.mount.gate.Stat(origin.WithCounter(l.node.billed(ctx, l.scope()), l.sent.Add), l.request.Path.Key(), l.request.FilesOnly)
	if l.mount.traffic.statPace.Ended(time.Since(began), err); err != nil {
		return nil, 0, err
	}
	return l.file(info), 0, nil
}

// readOrStat is a [versions.Find].
func (l *lookup) readOrStat(ctx context.Context, _ time.Duration) (*versions.File, time.Duration, error) {
	version, err := l.read(ctx)
	if !l.fetched.Load() { // or else the read will count it
		l.sent.Add(lake.CallGet)
	}
	if errors.Is(err, lake.ErrNotFound) && !l.request.FilesOnly || errors.Is(err, lake.ErrRange) { // a folder, or an empty file
		return l.stat(ctx, 0)
	}
	return version, 0, err
}

// file returns the version that an answer describes. Only some answers have all of its headers.
func (l *lookup) file(info lake.Info) *versions.File {
	if e := l.node.entryOf(l.request.Path); e != nil && e.Version == info.Version {
		info.Headers = info.Headers.Or(e.Info().Headers)
	}
	return l.node.file(l.mount, l.request.Path, info)
}

// missesFirstByte reports whether the read's first bytes will have to be fetched, from an origin that names
// the version as it sends them.
func (l *lookup) missesFirstByte() bool {
	n, r := l.node, &l.request
	if r.Range.Length <= 0 || r.Fresh || r.Path.Key() == "" || !l.mount.gate.Streams() {
		return false
	}
	e := n.entryOf(r.Path)
	if e == nil {
		length, known := n.versions.LikelyLength(r.Path)
		return !known || length > 0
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
	return n.cfg.Check != nil && (l.request.Purpose == lake.ForClient || l.forCopy) && !l.mount.PublicOnly &&
		n.owner(l.request.Path, l.section()) != n.cfg.ID && n.ownsRecords(l.mount)
}

// askOwner learns the version from the owner, which starts on the bytes meanwhile if it is to hold them.
// If the owner can't be reached, the next choice stands in, as it will for the bytes. It is a [versions.Find].
func (l *lookup) askOwner(ctx context.Context, maxAge time.Duration) (*versions.File, time.Duration, error) {
	n := l.node
	theirs, err := lake.Description{}, versions.ErrNoWay
	for _, id := range n.cfg.Peers.Preferred(nil, l.request.Path, l.section()) {
		if id == n.cfg.ID || ctx.Err() != nil {
			break
		}
		if theirs, err = l.ask(ctx, id, maxAge); err == nil || isAnswer(err) {
			break
		}
	}
	switch {
	case errors.Is(err, lake.ErrNotFound):
		l.sent.Add(l.firstCall())
		return nil, 0, err
	case err != nil:
		if errors.Is(err, lake.ErrChanged) && !l.request.Want.Named() {
			n.versions.Doubt(l.uri)
		}
		return nil, 0, versions.ErrNoWay
	case theirs.Stale:
		l.mount.traffic.statPace.Failed()
	case theirs.Age > 0:
		l.recalled.Store(true)
	default:
		l.fetched.Store(l.isMiss)
	}
	l.sent.AddAll(theirs.OriginCalls)
	return l.file(theirs.Info), theirs.Age, nil
}

// ask puts the lookup to one node.
func (l *lookup) ask(ctx context.Context, id string, maxAge time.Duration) (lake.Description, error) {
	n := l.node
	check := lake.Check{Request: l.request, MaxAge: maxAge, Endpoint: l.mount.Endpoint}
	check.LikelyLength, _ = l.length()
	if n.mustHoldHere(&l.request) {
		check.Range, check.End = lake.Range{}, 0
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watch := &linkWatch{node: n, mount: l.mount, path: l.request.Path, id: id, heard: time.Now(), cancel: cancel}
	var theirs lake.Description
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		theirs, err = n.cfg.Check(ctx, id, l.uri, check)
	}()
	_ = await.Done(context.WithoutCancel(ctx), done, watch) // the call ends with ctx
	return theirs, err
}

// isAnswer reports whether an error is what another node said, and not a failure to reach it.
func isAnswer(err error) bool {
	kinds := []error{lake.ErrNotFound, lake.ErrDenied, lake.ErrChanged, lake.ErrOrigin, lake.ErrUnsupported, lake.ErrUnknownMount, lake.ErrInvalid}
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// firstCall returns the kind of request that the lookup begins with.
func (l *lookup) firstCall() lake.Call {
	if l.isMiss {
		return lake.CallGet
	}
	return lake.CallHead
}

// read learns the version from the read's first request, and hands the answer's body to the filler.
func (l *lookup) read(ctx context.Context) (*versions.File, error) {
	n, r, purges := l.node, &l.request, l.node.purges.Load()
	scope := l.scope()
	length, known := l.length()
	wanted := r.Range
	if n.filter.Admit(scope, time.Now()) && n.store.Available() && !n.bypass.Load() {
		wanted = n.firstRange(r.Range, scope, length, known)
	}
	if wanted.Offset >= 0 {
		wanted.Length = n.heldUntil(r, wanted.Offset, wanted.Offset+min(wanted.Length, unknownLength)) - wanted.Offset
	}
	stream, err := l.mount.gate.Stream(n.billed(ctx, scope), r.Path.Key(), origin.StreamRequest{Range: wanted, Checksums: r.Checksums})
	if err != nil {
		return nil, err
	}
	file := File{node: n, mount: l.mount, version: l.file(stream.Info), request: *r}
	if off, end := r.Range.In(stream.Info.Length); !known && end-off < stream.Info.Length {
		n.habits.sawFile(scope, stream.Info.Length <= n.smallBytes())
	}
	if r.Want.Named() && !r.Want.Matches(&stream.Info) || n.purges.Load() != purges || !file.receiveFirst(stream) {
		stream.Body.Close()
	} else {
		l.fetched.Store(true)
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
	verdict := r.admit()
	span := fill.Span{Off: stream.Off, End: stream.End}
	if rounded := f.node.filler.Round(asked, f.Info().Length); f.Info().Length > f.node.smallBytes() && !r.seeksFooter() {
		span.End = min(span.End, rounded.End) // it isn't the small file that it was taken for
	}
	if cut := -span.Off & (f.node.ChunkBytes() - 1); verdict.keep && span.Off+cut <= asked.Off {
		if _, err := io.CopyN(io.Discard, stream.Body, cut); err != nil {
			return false
		}
		span.Off += cut
	}
	return f.node.filler.Receive(r.fillFile(verdict), asked, span, stream.Body)
}

// Check answers another node. If the origin fails, and this node has lately had cause to doubt the file,
// the error is also [lake.ErrChanged]: the asker must not serve it stale either.
func (n *Node) Check(ctx context.Context, c lake.Check) (lake.Description, error) {
	if m, err := n.mount(c.Path.Mount()); err == nil && !c.Trial && strings.TrimSuffix(m.Endpoint, "/") != strings.TrimSuffix(c.Endpoint, "/") {
		return lake.Description{}, fmt.Errorf("%w: mount %s has another endpoint here", lake.ErrUnsupported, m.Name)
	}
	began, f := time.Now(), File{node: n, request: c.Request}
	f.request.Purpose, f.request.Head = lake.ForPeer, true // as the asker takes the metadata too
	if err := f.resolve(ctx, hints{maxAge: c.MaxAge, likelyLength: c.LikelyLength}); err != nil {
		if m := f.mount; errors.Is(err, lake.ErrOrigin) && n.versions.Allowance(m.uri(c.Path), m.staleIfError) < m.staleIfError {
			err = fmt.Errorf("%w, or may have: %w", lake.ErrChanged, err)
		}
		return lake.Description{}, n.failed("check", &f.request, err)
	}
	d := lake.Description{Info: *f.Info(), Age: lake.Never}
	if checked := n.versions.Checked(f.version); !checked.IsZero() {
		d.Age = max(began.Sub(checked), 0)
	}
	if _, d.Stale = f.Stale(); f.opening != nil {
		d.OriginCalls = f.opening.OriginCalls
	}
	return d, nil
}

// hints bound and help the search for a version.
type hints struct {
	maxAge       time.Duration // of a check that will do, if the file's own terms allow
	likelyLength int64         // or 0
	forCopy      bool          // the node is about to copy the file from another
}

// noHints suits a request that comes straight from its caller.
var noHints = hints{maxAge: lake.Never}
