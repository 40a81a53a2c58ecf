package auth

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/lake"
)

// A Right is something that a key may do under a prefix. None implies another.
type Right uint8

// The rights.
const (
	Read Right = iota
	Write
	// Warm is loading files without reading them. It takes Read as well.
	Warm

	rights
)

func (r Right) String() string { return [...]string{Read: "read", Write: "write", Warm: "warm"}[r] }

// A Caller is an authenticated party and its rights. It is shared, and must not be changed.
type Caller struct {
	// Name is the key's ID, "cluster" for a holder of the cluster secret, and empty for anyone else.
	Name string
	// IsCluster allows the calls that are kept for peers and administrators.
	IsCluster bool
	// MaySetScope lets the caller say which scope its reads are charged to.
	MaySetScope bool

	prefixes [rights][]lake.Path // by Right; the empty path is everything
}

const clusterName = "cluster"

var (
	everything = [rights][]lake.Path{Read: {""}, Write: {""}, Warm: {""}}

	cluster = &Caller{Name: clusterName, IsCluster: true, MaySetScope: true, prefixes: everything}
	// anonymous is any caller while there are no keys, and trusted while there is no secret either.
	anonymous = &Caller{MaySetScope: true, prefixes: [rights][]lake.Path{Read: {""}, Write: {""}}}
	trusted   = &Caller{IsCluster: true, MaySetScope: true, prefixes: everything}
)

// May reports whether c has the right on p. Only a key for everything has it on the empty path.
func (c *Caller) May(right Right, p lake.Path) bool {
	return slices.ContainsFunc(c.prefixes[right], p.Within)
}

// Check is [Caller.May] with an error that wraps [lake.ErrDenied].
func (c *Caller) Check(right Right, p lake.Path) error {
	if c.May(right, p) {
		return nil
	}
	return fmt.Errorf("%w: key %s may not %s %q", lake.ErrDenied, c.Name, right, p)
}

// CheckCluster refuses a caller that is neither a peer nor an administrator.
func (c *Caller) CheckCluster() error {
	switch {
	case c.IsCluster:
		return nil
	case c.Name == "":
		return fmt.Errorf("%w: this call needs the cluster secret as its bearer token", lake.ErrUnauthenticated)
	default:
		return fmt.Errorf("%w: this call needs the cluster secret, and %s is a client key", lake.ErrDenied, c.Name)
	}
}

// MaySee reports whether a listing may show p to c: either c may read it, or it is on the way to
// one of c's prefixes, whose names c knows already.
func (c *Caller) MaySee(p lake.Path) bool {
	leadsTo := func(prefix lake.Path) bool { return prefix.Within(p) }
	return c.May(Read, p) || slices.ContainsFunc(c.prefixes[Read], leadsTo) || slices.ContainsFunc(c.prefixes[Write], leadsTo)
}

// MaySeeScope reports whether c may see the figures of s: whether it may read the whole folder
// that s stands for in the usual layout, "mount/schema[.db]/table/partition".
func (c *Caller) MaySeeScope(s lake.Scope) bool {
	return slices.ContainsFunc(c.prefixes[Read], func(prefix lake.Path) bool {
		scope, err := lake.ParseScope(string(prefix))
		if err != nil {
			return false
		}
		levels := strings.SplitN(string(scope), "/", 3)
		if len(levels) > 1 {
			levels[1] = strings.TrimSuffix(levels[1], ".db")
		}
		folder := lake.Scope(strings.Join(levels, "/"))
		// A table that lies deeper has the folders above it as its schema, joined by colons.
		return s.Within(folder) || lake.Scope(strings.ReplaceAll(string(s.Table()), ":", "/")).Within(folder)
	})
}

// Prefixes returns the folders under which c has the right; the empty path is everything. They
// may overlap. The caller must not change them.
func (c *Caller) Prefixes(right Right) []lake.Path { return c.prefixes[right] }
