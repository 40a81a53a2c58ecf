package node

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/fill"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/policy"
)

// A mountTable holds the mounts in force.
type mountTable struct {
	inForce atomic.Pointer[mountSet]

	mu        sync.Mutex // one change at a time
	endpoints endpoints
}

// A mountSet is the mounts of one configuration. Only its last two fields change.
type mountSet struct {
	specs  lake.Mounts
	byName map[string]*mount // wildcards too
	era    uint64            // of the mounts that are new in it

	expanded   expandedMounts
	superseded atomic.Bool
}

func newMounts(cfg *Config) (*mountTable, error) {
	set, err := new(mountSet).next(cfg, cfg.Mounts, cfg.Origins)
	if err != nil {
		return nil, err
	}
	table := new(mountTable)
	table.inForce.Store(set)
	return table, nil
}

// SetMounts replaces the node's mounts and their origins, or fails and changes nothing. Reads under
// way go on with the origins that they began with, so leave those open for a while. Pages stay,
// except those of a bucket that has moved to another endpoint.
func (n *Node) SetMounts(mounts lake.Mounts, origins map[string]origin.Origin) error {
	n.mounts.mu.Lock()
	defer n.mounts.mu.Unlock()
	old := n.mounts.inForce.Load()
	set, err := old.next(&n.cfg, mounts, origins)
	if err != nil {
		return err
	}
	old.superseded.Store(true)
	n.dropMovedBuckets(mounts)
	n.mounts.inForce.Store(set)
	for name, m := range old.byName {
		if now := set.byName[name]; now == nil || now.gate != m.gate {
			n.ForgetURI(m.Reach())
		}
	}
	n.saveStores()
	return nil
}

// next returns the set that follows s. It takes over what has not changed.
func (s *mountSet) next(cfg *Config, specs lake.Mounts, origins map[string]origin.Origin) (*mountSet, error) {
	set := &mountSet{specs: specs, byName: map[string]*mount{}, era: s.era + 1}
	shares := s.sharesFor(specs, cfg.InFlightBytes)
	// A name that is freed may fall to a wildcard, whose era must then be the later.
	freed := slices.ContainsFunc(slices.Collect(s.specs.All()), func(old *lake.Mount) bool {
		now, err := specs.Get(old.Name)
		return old.IsWildcard() && origins[old.Name] == nil || err == nil && now.Wildcard != ""
	})
	for spec := range specs.All() {
		m, err := checkedMount(cfg, spec, origins[spec.Name])
		if err != nil {
			return nil, fmt.Errorf("mount %s: %w", spec.Name, err)
		}
		m.era, m.share, m.overlaps = set.era, shares[hostOf(spec)], overlaps(specs, spec)
		m.superseded = &set.superseded
		switch old := s.byName[spec.Name]; {
		case old == nil:
			m.gate = fill.NewGate(m.origin, cfg.OriginRequests)
		case reflect.DeepEqual(old.Mount, spec) && sameOrigin(old.origin, m.origin):
			m.gate, m.traffic = old.gate, old.traffic
			if !spec.IsWildcard() || !freed {
				m.era = old.era
			}
		default:
			m.countWith(old)
		}
		set.byName[spec.Name] = m
	}
	return set, nil
}

func checkedMount(cfg *Config, spec *lake.Mount, o origin.Origin) (*mount, error) {
	layout, err := policy.NewLayout(spec.ScopePattern)
	if err != nil {
		return nil, err
	}
	m := newMount(cfg, spec, o, layout)
	switch _, hasBuckets := o.(BucketOrigin); {
	case o == nil:
		return nil, errors.New("it has no origin")
	case spec.IsWildcard() && !hasBuckets:
		return nil, errors.New("a wildcard's origin must be a node.BucketOrigin")
	case m.immutable != lake.Globs{} && m.immutableFor == 0 && spec.ImmutableFor == nil:
		return nil, errors.New("immutable needs immutable_for, which says how long those files are trusted")
	}
	return m, nil
}

func sameOrigin(a, b origin.Origin) bool { return reflect.ValueOf(a).Comparable() && a == b }

func hostOf(m *lake.Mount) string {
	_, host, _ := m.Root()
	return host
}

// sharesFor keeps any one server or bucket, if there are several, from taking all that is in flight.
func (s *mountSet) sharesFor(specs lake.Mounts, inFlightBytes int64) map[string]*fill.Share {
	shares, wildcard := map[string]*fill.Share{}, false
	for spec := range specs.All() {
		shares[hostOf(spec)], wildcard = fill.NewShare(inFlightBytes), wildcard || spec.IsWildcard()
	}
	if len(shares) < 2 && !wildcard {
		return nil
	}
	for _, m := range s.byName {
		if m.share != nil {
			shares[hostOf(m.Mount)] = m.share
		}
	}
	return shares
}

// overlaps reports whether another of the mounts reaches some of m's files.
func overlaps(specs lake.Mounts, m *lake.Mount) bool {
	others := specs.All()
	if scheme, bucket, _ := m.Root(); scheme == "s3" {
		others = specs.OfBucket(bucket)
	}
	for other := range others {
		if a, b := lake.Path(m.URI), lake.Path(other.URI); other.Name != m.Name && (a.Within(b) || b.Within(a)) {
			return true
		}
	}
	return false
}
