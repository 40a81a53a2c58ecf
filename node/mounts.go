package node

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/fill"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/policy"
)

// A mount is a [lake.Mount] with what the node needs to read it.
type mount struct {
	*lake.Mount
	origin  origin.Origin
	gate    *fill.Gate  // the way to origin for stats and reads
	share   *fill.Share // that of its server or bucket; nil if the node has only one
	layout  *policy.Layout
	traffic *mountTraffic
	// era grows whenever the name is given another URI or other options.
	era uint64
	// superseded is set once other mounts are coming into force. A read under way then keeps no more
	// pages, since its URI may now mean another store.
	superseded *atomic.Bool

	// The mount's own settings, or else the node's.
	revalidateAfter, immutableFor, listFor, staleIfError time.Duration
	immutable                                            lake.Globs

	// overlaps says that another mount reaches some of the same files. A record may then come from
	// that mount, and says nothing of where this one's symlinks lead.
	overlaps bool
}

// newMount gives a mount its settings. The caller adds its gate, share and era.
func newMount(cfg *Config, spec *lake.Mount, o origin.Origin, layout *policy.Layout) *mount {
	return &mount{
		Mount: spec, origin: o, layout: layout, traffic: newTraffic(cfg.OriginRequests),
		revalidateAfter: *cmp.Or(spec.RevalidateAfter, &cfg.RevalidateAfter),
		immutableFor:    *cmp.Or(spec.ImmutableFor, &cfg.ImmutableFor),
		immutable:       cmp.Or(spec.Immutable, cfg.Immutable),
		listFor:         *cmp.Or(spec.ListFor, &cfg.ListFor),
		staleIfError:    *cmp.Or(spec.StaleIfError, &cfg.StaleIfError),
	}
}

// countWith gives m its gate, and makes it add to another mount's counters.
func (m *mount) countWith(other *mount) {
	m.gate = other.gate.For(m.origin)
}

// mount returns the mount that has a name now. A read keeps the one that it began with.
func (n *Node) mount(name string) (*mount, error) {
	set := n.mounts.inForce.Load()
	if m := set.byName[name]; m != nil && !m.IsWildcard() {
		return m, nil
	}
	return set.expand(&n.cfg, name)
}

// allMounts yields the mounts in force as they were given, in no order. A wildcard has the counters
// of all that it stands for.
func (n *Node) allMounts() iter.Seq[*mount] { return maps.Values(n.mounts.inForce.Load().byName) }

// uri returns the origin URI of a path in m.
func (m *mount) uri(p lake.Path) string {
	if p.Key() == "" {
		return m.URI
	}
	return m.FileURI(p.Key())
}

// Mounts returns the mounts in force.
func (n *Node) Mounts() lake.Mounts { return n.mounts.inForce.Load().specs }

// Endpoints returns where the node seeks each bucket, as an S3 bucket's name or else as SCHEME://BUCKET. An S3
// endpoint may come from the environment or a profile. It is empty for a cloud's own. A bucket has several
// only if its mounts' profiles disagree.
func (n *Node) Endpoints(ctx context.Context) map[string][]string {
	set, endpoints := n.mounts.inForce.Load(), map[string][]string{}
	for m := range set.specs.All() {
		scheme, bucket, _ := m.Root()
		if scheme != "s3" {
			bucket = scheme + "://" + bucket
		}
		endpoint := strings.TrimSuffix(m.Endpoint, "/")
		if o, ok := set.byName[m.Name].origin.(interface{ Endpoint(context.Context) string }); ok {
			endpoint = o.Endpoint(ctx)
		}
		if !slices.Contains(endpoints[bucket], endpoint) {
			endpoints[bucket] = append(endpoints[bucket], endpoint)
		}
	}
	return endpoints
}

// Origin returns a mount and its origin, for calls that the node doesn't make itself, such as writes.
func (n *Node) Origin(name string) (*lake.Mount, origin.Origin, error) {
	m, err := n.mount(name)
	if err != nil {
		return nil, nil, err
	}
	return m.Mount, m.origin, nil
}
