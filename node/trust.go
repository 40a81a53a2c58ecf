package node

import (
	"cmp"
	"encoding/binary"
	"strings"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/listings"
	"github.com/lakecache/lakecache/node/internal/names"
	"github.com/lakecache/lakecache/node/internal/versions"
	"github.com/lakecache/lakecache/pagestore"
)

const (
	// logTrust is the most that a check of a table's log is trusted, whatever the mount says.
	logTrust = time.Second
	// vouchedTrust stands in for immutable_for when only the caller says that a file is immutable.
	vouchedTrust = time.Hour
	// A check is saved once it is later than the saved one by this part of the time that it is good for.
	savesPerTerm = 16

	// The prefixes of the notes that say when a URI last changed, and where a mount's store is.
	changedNote, storeNote = "changed ", "store "
)

// terms returns how far a check of p is relied on.
func (m *mount) terms(p lake.Path, uri string) versions.Terms {
	t := versions.Terms{MaxAge: m.revalidateAfter}
	// Where the origin decides who may read, its word is needed.
	if !m.PublicOnly && !m.AuthorizeAtOrigin {
		t.StaleFor = m.staleIfError
	}
	switch kind := names.KindOf(uri); {
	case kind == names.Pointer:
		return versions.Terms{}
	case kind == names.Log && t.MaxAge == lake.Never: // which says that no name is used twice
		t.MaxAge = 0
	case kind == names.Log:
		t.MaxAge = min(t.MaxAge, logTrust)
	case m.immutableFor > 0 && !m.PublicOnly && (kind == names.Unique || m.immutable.Match(p.Key())):
		t.MaxAge, t.Immutable = max(t.MaxAge, m.immutableFor), true
	case m.immutableFor > 0 && !m.PublicOnly:
		t.VouchedFor = m.immutableFor
	case m.ImmutableFor == nil && m.revalidateAfter > 0 && !m.PublicOnly:
		t.VouchedFor = vouchedTrust
	}
	return t
}

// file derives what reads need from the origin's word on p.
func (n *Node) file(m *mount, p lake.Path, info lake.Info) *versions.File {
	n.sawPath(p, info.Mode.IsDir())
	f := &versions.File{Path: p, Era: m.era, URI: m.uri(p), Info: info, Scope: n.scopeOf(m, p, "")}
	f.Terms = m.terms(p, f.URI)
	// A folder's name promises nothing, a link can be pointed elsewhere, and a new file may still grow.
	if info.Mode.IsDir() || info.Target != "" || time.Now().Before(info.SettlesAt) {
		f.MaxAge, f.Immutable, f.VouchedFor = min(f.MaxAge, m.revalidateAfter), false, 0
	}
	f.Object = pagestore.ObjectOf(pagestore.FileIDOf(f.URI), info.Version)
	if e := n.catalog.Find(f.Object); e != nil && e.URI == f.URI && e.Version == info.Version && e.Scope() == f.Scope {
		f.URI, f.Info.Version, f.Scope = e.URI, e.Version, e.Scope() // one copy of each string
	}
	return f
}

// Stale reports whether f is served without a version check, because the origin is failing, and if so
// how long ago it was last known to be current.
func (f *File) Stale() (age time.Duration, stale bool) {
	if f.version.StaleSince.IsZero() {
		return 0, false
	}
	return time.Since(f.version.StaleSince), true
}

// Forget makes the next read of p, or of anything under it, ask the origin for the version. Call
// it after a write.
func (n *Node) Forget(p lake.Path) {
	if m, err := n.mount(p.Mount()); err == nil {
		n.ForgetURI(m.uri(p))
	}
}

// ForgetURI is Forget for an origin URI, which needn't be under any mount; "" is everything. It also
// drops the listings that could show the URI. It is saved before any later [Node.SetNote].
func (n *Node) ForgetURI(uri string) {
	n.versions.Doubt(uri)
	n.listings.Drop(uri)
}

// refused passes on the origin's refusal of a version, if other nodes might serve that stale.
func (n *Node) refused(version *versions.File) {
	if m, err := n.mount(version.Path.Mount()); err == nil && version.StaleFor > 0 && n.cfg.Refused != nil {
		n.cfg.Refused(version.URI, m.URI)
	}
}

// LimitTrust is for a node that may be missing writes to some origin URIs, where "" is everything.
// Until the given time, checks and listings within them are trusted for limit at most. From then on,
// or if limit is 0, they are neither trusted nor served stale. Each call replaces the last.
func (n *Node) LimitTrust(roots []string, limit time.Duration, until time.Time) {
	n.versions.Limit(roots, limit, until)
}

// recallTrust makes the version table and the cache of listings, once the records have been read.
func (n *Node) recallTrust() {
	n.versions = versions.New(versions.Config{
		Go: n.background, Refresh: n.refresh, Learned: n.learned, Refused: n.refused, Saved: n.saved, SaveDoubt: n.saveChange,
	})
	n.listings = listings.New(keptListingBytes, n.versions.DoubtedSince)
	for uri, note := range n.db.TakeNotes(changedNote) {
		if nanos, size := binary.Varint(note); size > 0 {
			n.versions.RecallDoubt(uri, time.Unix(0, nanos))
		}
	}
	// A URI names neither the server that has the bucket, nor whose rights a check was made with.
	stores := n.db.TakeNotes(storeNote)
	for m := range n.Mounts().All() {
		if before, known := stores[m.Name]; known && string(before) != storeOf(m) {
			n.ForgetURI(m.Reach())
		}
	}
	n.saveStores()
}

// saveStores notes what the mounts' saved checks are checks of.
func (n *Node) saveStores() {
	for m := range n.Mounts().All() {
		n.db.PutNote(storeNote+m.Name, []byte(storeOf(m)))
	}
}

func storeOf(m *lake.Mount) string {
	return m.Endpoint + "\n" + cmp.Or(m.Profile, m.Credentials) + "\n" + m.RoleARN
}

func (n *Node) saveChange(uri string, at time.Time) {
	var note []byte
	if !at.IsZero() {
		note = binary.AppendVarint(nil, at.UnixNano())
	}
	n.db.PutNote(changedNote+uri, note)
}

// saveCheck puts the time of a version's last check in its record, if that could be of use after a
// restart.
func (n *Node) saveCheck(version *versions.File) {
	term := version.StaleFor
	if version.Immutable && (term == 0 || version.MaxAge < term) {
		term = version.MaxAge
	}
	if e := n.catalog.Find(version.Object); e != nil && term > 0 {
		if checked := n.versions.Checked(version); checked.Sub(e.CheckedAt()) > term/savesPerTerm {
			n.catalog.Checked(e, version.Info, checked)
		}
	}
}

// saved returns the cached version of p and the time of its last check, if the record has one.
func (n *Node) saved(p lake.Path) (*versions.File, time.Time) {
	m, err := n.mount(p.Mount())
	if err != nil || m.immutableFor == 0 && m.staleIfError == 0 {
		return nil, time.Time{}
	}
	e := n.entryOf(p)
	if e == nil || e.CheckedAt().IsZero() || !n.ownsRecords(m) {
		return nil, time.Time{}
	}
	checked := e.CheckedAt() // read first, so that it is no newer than the Info
	return n.file(m, lake.Path(strings.Clone(string(p))), e.Info()), checked
}

// ownsRecords reports whether a record under m says what m's origin would have said.
func (n *Node) ownsRecords(m *mount) bool {
	if scheme, _, _ := m.Root(); !m.overlaps || scheme != "s3" { // which has no symlinks
		return !m.overlaps
	}
	for other := range n.Mounts().All() {
		if storeOf(other) != storeOf(m.Mount) {
			return false
		}
	}
	return true
}
