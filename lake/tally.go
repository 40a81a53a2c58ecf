package lake

import "time"

// A Source is where delivered bytes came from in the end: a cache, or the origin for some reason.
type Source uint8

// The values are part of the wire format.
const (
	// FromCache is a hit on the node that was called.
	FromCache Source = iota
	// FromPeer is a hit on another node.
	FromPeer
	// MissCold is a page that the node doesn't remember holding.
	MissCold
	// MissEvicted is a page that made way for others.
	MissEvicted
	// MissNewVersion is a page of a file that replaced a cached version.
	MissNewVersion
	// MissFiltered is a page that the policy or the origin says not to keep.
	MissFiltered
	// MissExpired is a page that outlived its TTL.
	MissExpired
	// MissDamaged is a page that failed its check on disk.
	MissDamaged
	// MissDiskUnavailable is a page that couldn't be looked for or kept, because a disk or the
	// nodes that should hold it are out of service.
	MissDiskUnavailable

	// Sources is the number of sources.
	Sources
)

// IsMiss reports whether the bytes came from the origin.
func (s Source) IsMiss() bool { return s >= MissCold }

// String returns the name used in metrics and logs.
func (s Source) String() string {
	if s >= Sources {
		return "unknown"
	}
	return [Sources]string{
		"cache", "peer", "cold", "evicted", "new_version", "filtered", "expired", "damaged", "disk_unavailable",
	}[s]
}

// A Call is a kind of request, as an object store bills them.
type Call uint8

// A version check is a HEAD on every kind of origin.
const (
	CallGet Call = iota
	CallHead
	CallList
	CallWrite

	callKinds
)

// String returns the name used in metrics and messages.
func (c Call) String() string {
	if c >= callKinds {
		return "unknown"
	}
	return [callKinds]string{"get", "head", "list", "write"}[c]
}

// Calls counts requests by their [Call].
type Calls [callKinds]int64

// Add adds other to c.
func (c *Calls) Add(other Calls) {
	for kind, n := range other {
		c[kind] += n
	}
}

// Total returns the requests of every kind.
func (c Calls) Total() (n int64) {
	for _, ofKind := range c {
		n += ofKind
	}
	return n
}

// A Tally counts what one or more reads did. It is flat, so summing reads retains nothing.
type Tally struct {
	Reads int64
	// Bytes holds the delivered bytes by source.
	Bytes [Sources]int64
	// FetchedBytes were really read from the origin on these reads' behalf. Fetches are
	// rounded out, and readers share them, so it can be above or below OriginBytes.
	FetchedBytes int64

	// Elapsed is the time that the reads took. PeerTime and OriginTime are the parts of it spent on
	// other nodes and waiting for the origin, here or at another node. CheckTime is the part of
	// OriginTime spent on version checks.
	Elapsed, PeerTime, OriginTime, CheckTime time.Duration

	// ClientCalls are the requests that clients made, and OriginCalls those sent to the origin for them.
	ClientCalls, OriginCalls Calls
	// Stale counts the answers given without a version check, because the origin was failing.
	Stale int64
}

// CacheBytes were hits on the node that was called.
func (t Tally) CacheBytes() int64 { return t.Bytes[FromCache] }

// PeerBytes were hits on another node.
func (t Tally) PeerBytes() int64 { return t.Bytes[FromPeer] }

// OriginBytes were misses, for any reason.
func (t Tally) OriginBytes() int64 {
	var n int64
	for _, bytes := range t.Bytes[MissCold:] {
		n += bytes
	}
	return n
}

// Delivered returns the bytes from every source.
func (t Tally) Delivered() int64 { return t.CacheBytes() + t.PeerBytes() + t.OriginBytes() }

// HitRate returns the share of delivered bytes that some node already held, or 0 if there were none.
func (t Tally) HitRate() float64 {
	return float64(t.CacheBytes()+t.PeerBytes()) / float64(max(t.Delivered(), 1))
}

// Add adds other to t.
func (t *Tally) Add(other Tally) {
	t.Reads += other.Reads
	for source, bytes := range other.Bytes {
		t.Bytes[source] += bytes
	}
	t.FetchedBytes += other.FetchedBytes
	t.Elapsed += other.Elapsed
	t.PeerTime += other.PeerTime
	t.OriginTime += other.OriginTime
	t.CheckTime += other.CheckTime
	t.ClientCalls.Add(other.ClientCalls)
	t.OriginCalls.Add(other.OriginCalls)
	t.Stale += other.Stale
}

// Figures are the sum of the reads of one query, table or client.
type Figures struct {
	Name string
	// Client is the one client behind all of a query's reads, or empty if there were several.
	Client string
	Tally
	// Errors counts the reads, opens and listings that failed. A missing file is no error.
	Errors      int64
	First, Last time.Time
}

// Add adds other, which has the same name, to f.
func (f *Figures) Add(other Figures) {
	if f.Tally == (Tally{}) {
		f.Client = other.Client
	} else if other.Tally != (Tally{}) && f.Client != other.Client {
		f.Client = ""
	}
	f.Tally.Add(other.Tally)
	f.Errors += other.Errors
	if f.First.IsZero() || !other.First.IsZero() && other.First.Before(f.First) {
		f.First = other.First
	}
	if other.Last.After(f.Last) {
		f.Last = other.Last
	}
}

// A SlowRead is one read that took longer than a node's threshold.
type SlowRead struct {
	Path            Path
	Offset, Length  int64
	QueryID, Client string
	Ended           time.Time
	Tally
}
