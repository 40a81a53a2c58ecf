package ledger

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/internal/saved"
	"github.com/lakecache/lakecache/lake"
)

// Other is the row for what has none of its own. No mount's or key's name starts with "(".
const Other = "(other)"

const (
	sheetFormat = "lakecache ledger 1"
	// maxRows bounds a book between two trims.
	maxRows = 1 << 16
	// requestBytes is the traffic that a request counts for, in choosing the rows to keep.
	requestBytes = 64 << 10
)

// Traffic is bytes and requests: those that clients asked for, or those that an origin gave.
type Traffic struct {
	Bytes    int64
	Requests lake.Calls
}

// Add adds other to t.
func (t *Traffic) Add(other Traffic) {
	t.Bytes += other.Bytes
	t.Requests.Add(other.Requests)
}

// Minus returns what is left of t without other. It may be negative.
func (t Traffic) Minus(other Traffic) Traffic {
	t.Bytes -= other.Bytes
	for kind, n := range other.Requests {
		t.Requests[kind] -= n
	}
	return t
}

// Counts are one table's or one key's figures.
type Counts struct {
	// Served is what clients got, and so would have asked of the origin with no cache.
	Served   Traffic
	HitBytes int64
	// Charged is what their reads cost the origin, as the node that they called was told.
	Charged Traffic
	// Sent is what a node really took from the origin, for any node's client or for none: also by
	// warming, retries and prefetches that no read wanted. Only tables have it.
	Sent Traffic
}

// Count adds the reads of a client.
func (c *Counts) Count(t *lake.Tally) {
	c.Served.Add(Traffic{t.Delivered(), t.ClientCalls})
	c.HitBytes += t.CacheBytes() + t.PeerBytes()
	c.Charged.Add(Traffic{t.FetchedBytes, t.OriginCalls})
}

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	c.Served.Add(other.Served)
	c.HitBytes += other.HitBytes
	c.Charged.Add(other.Charged)
	c.Sent.Add(other.Sent)
}

// Cost returns what the origin gave, from the sum of the nodes' counts. That is Sent, unless a node is left
// out of the sum: the others' Charged still has what it fetched for them.
func (c Counts) Cost() Traffic {
	cost := Traffic{Bytes: max(c.Sent.Bytes, c.Charged.Bytes)}
	for kind := range cost.Requests {
		cost.Requests[kind] = max(c.Sent.Requests[kind], c.Charged.Requests[kind])
	}
	return cost
}

func (c *Counts) code(codec *saved.Codec) {
	saved.Int(codec, &c.HitBytes)
	for _, t := range []*Traffic{&c.Served, &c.Charged, &c.Sent} {
		saved.Int(codec, &t.Bytes)
		for kind := range t.Requests {
			saved.Int(codec, &t.Requests[kind])
		}
	}
}

// A Book is counts by name. It has a bounded number of rows, and their sum is always exact.
type Book map[string]*Counts

// Add adds to a row. It doesn't keep the caller's string.
func (b Book) Add(name string, c Counts) {
	if c == (Counts{}) {
		return
	}
	if b[name] == nil && len(b) >= maxRows {
		name = Other
	}
	if b[name] == nil {
		b[strings.Clone(name)] = new(Counts)
	}
	b[name].Add(c)
}

// Sum returns the sum of the rows.
func (b Book) Sum() (sum Counts) {
	for _, c := range b {
		sum.Add(*c)
	}
	return sum
}

// trim moves the quietest rows to [Other], until the rest can be saved in about so many bytes.
func (b Book) trim(bytes int) {
	weight := func(name string) int64 {
		t := b[name].Cost()
		t.Add(b[name].Served)
		return t.Bytes + requestBytes*t.Requests.Total()
	}
	for _, name := range slices.SortedFunc(maps.Keys(b), func(x, y string) int {
		return cmp.Or(cmp.Compare(weight(y), weight(x)), strings.Compare(x, y))
	}) {
		c := b[name]
		if bytes -= len(name) + len(saved.Encode("", c.code)); bytes < 0 && name != Other {
			delete(b, name)
			b.Add(Other, *c)
		}
	}
}

// code saves the rows, or adds those that it loads.
func (b Book) code(codec *saved.Codec) {
	n := codec.Len(len(b))
	if !codec.Loading() {
		for name, c := range b {
			saved.Text(codec, &name)
			c.code(codec)
		}
		return
	}
	for range n {
		var name string
		var c Counts
		saved.Text(codec, &name)
		c.code(codec)
		b.Add(name, c)
	}
}

// A Sheet is the same traffic counted twice: by table, and by the key or address of its client.
type Sheet struct{ Tables, Keys Book }

// NewSheet returns an empty sheet.
func NewSheet() Sheet { return Sheet{Book{}, Book{}} }

// Add adds other to s.
func (s Sheet) Add(other Sheet) {
	for name, c := range other.Tables {
		s.Tables.Add(name, *c)
	}
	for name, c := range other.Keys {
		s.Keys.Add(name, *c)
	}
}

func (s Sheet) trim(bytes int) {
	s.Tables.trim(bytes * 3 / 4)
	s.Keys.trim(bytes / 4)
}

func (s Sheet) code(codec *saved.Codec) {
	s.Tables.code(codec)
	s.Keys.code(codec)
}
