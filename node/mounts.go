package node

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/fetch"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/policy"
)

// A mount is a [lake.Mount] with what the node needs to read it.
type mount struct {
	*lake.Mount
	origin  origin.Origin
	gate    *fetch.Gate  // the way to origin for stats and reads
	share   *fetch.Share // that of its server or bucket; nil if the node has only one
	layout  *policy.Layout
	traffic *mountTraffic
	// era grows whenever the name is given another URI or other options.
	era uint64

	// The mount's own settings, or else the node's.
	revalidateAfter, immutableFor, listFor, staleIfError time.Duration
	immutable                                            lake.Globs

	// overlaps says that another mount reaches some of the same files. A record may then come from
	// that mount, and says nothing of where this one's symlinks lead.
	overlaps bool
}

// A mountTable holds the mounts in force.
type mountTable struct {
	byName map[string]*mount
}

func newMounts(cfg *Config) (*mountTable, error) {
	mounts := map[string]*mount{}
	for spec := range cfg.Mounts.All() {
		o := cfg.Origins[spec.Name]
		if o == nil {
			return nil, fmt.Errorf("mount %s has no origin", spec.Name)
		}
		layout, err := policy.NewLayout(spec.ScopePattern)
		if err != nil {
			return nil, fmt.Errorf("mount %s: %w", spec.Name, err)
		}
		m := &mount{Mount: spec, origin: o, gate: fetch.NewGate(o, cfg.OriginRequests), layout: layout, traffic: newTraffic(cfg.OriginRequests)}
		m.revalidateAfter = *cmp.Or(spec.RevalidateAfter, &cfg.RevalidateAfter)
		m.immutableFor = *cmp.Or(spec.ImmutableFor, &cfg.ImmutableFor)
		m.immutable = cmp.Or(spec.Immutable, cfg.Immutable)
		m.listFor = *cmp.Or(spec.ListFor, &cfg.ListFor)
		m.staleIfError = *cmp.Or(spec.StaleIfError, &cfg.StaleIfError)
		if m.immutable != (lake.Globs{}) && m.immutableFor == 0 && spec.ImmutableFor == nil {
			return nil, fmt.Errorf("mount %s: immutable needs immutable_for, which says how long those files are trusted", spec.Name)
		}
		for _, other := range mounts {
			if a, b := lake.Path(m.URI), lake.Path(other.URI); a.Within(b) || b.Within(a) {
				m.overlaps, other.overlaps = true, true
			}
		}
		mounts[spec.Name] = m
	}
	shareMemory(mounts, cfg.InFlightBytes)
	return &mountTable{byName: mounts}, nil
}

// shareMemory keeps any one server or bucket, if there are several, from taking all that is in flight.
func shareMemory(mounts map[string]*mount, inFlightBytes int64) {
	byHost := map[string][]*mount{}
	for _, m := range mounts {
		_, host, _ := m.Root()
		byHost[host] = append(byHost[host], m)
	}
	if len(byHost) < 2 {
		return
	}
	for _, alike := range byHost {
		share := fetch.NewShare(inFlightBytes)
		for _, m := range alike {
			m.share = share
		}
	}
}

func (n *Node) mount(name string) (*mount, error) {
	if m := n.mounts.byName[name]; m != nil {
		return m, nil
	}
	return nil, fmt.Errorf("%w %q", lake.ErrUnknownMount, name)
}

// allMounts yields the mounts in force, in no order.
func (n *Node) allMounts() iter.Seq[*mount] { return maps.Values(n.mounts.byName) }

// uri returns the origin URI of a path in m.
func (m *mount) uri(p lake.Path) string {
	if p.Key() == "" {
		return m.URI
	}
	return m.FileURI(p.Key())
}

// Mounts returns the node's mounts.
func (n *Node) Mounts() lake.Mounts { return n.cfg.Mounts }

// Origin returns a mount and its origin, for calls that the node doesn't make itself, such as writes.
func (n *Node) Origin(name string) (*lake.Mount, origin.Origin, error) {
	m, err := n.mount(name)
	if err != nil {
		return nil, nil, err
	}
	return m.Mount, m.origin, nil
}
