package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/fill"
	"github.com/lakecache/lakecache/origin"
)

// A BucketOrigin is the origin of a wildcard mount. Only these two methods of it are called.
type BucketOrigin interface {
	// Bucket returns the origin of one mount that the wildcard stands for. It does no I/O, and what it
	// returns is never closed.
	Bucket(*lake.Mount) origin.Origin
	// Buckets lists the store's buckets, with their names as keys.
	Buckets(context.Context) ([]lake.Entry, error)
}

// maxExpanded bounds the mounts that wildcards have stood for. One that is dropped is made again
// when it is next used, and loses no pages and no versions.
const maxExpanded = 1024

// expandedMounts holds the mounts that wildcards have lately stood for.
type expandedMounts struct {
	mu     sync.RWMutex // leaf lock
	byName map[string]*expandedMount
	added  uint64 // the clock by which use is told
}

type expandedMount struct {
	*mount
	usedAt atomic.Uint64
}

// expand returns the mount that a wildcard has for a name.
func (s *mountSet) expand(cfg *Config, name string) (*mount, error) {
	if m := s.expanded.get(name); m != nil {
		return m, nil
	}
	spec, err := s.specs.Get(name)
	if err != nil {
		return nil, err
	}
	wildcard := s.byName[spec.Wildcard]
	m := newMount(cfg, spec, wildcard.origin.(BucketOrigin).Bucket(spec), wildcard.layout)
	m.countWith(wildcard)
	m.share = fill.NewShare(cfg.InFlightBytes)
	m.era, m.overlaps = wildcard.era, overlaps(s.specs, spec)
	m.superseded = &s.superseded
	return s.expanded.add(m), nil
}

func (e *expandedMounts) get(name string) *mount {
	e.mu.RLock()
	defer e.mu.RUnlock()
	m := e.byName[name]
	if m == nil {
		return nil
	}
	if m.usedAt.Load() != e.added {
		m.usedAt.Store(e.added)
	}
	return m.mount
}

// add returns m, or the mount of that name that was added meanwhile. Mounts in use outlast a flood
// of names that are each tried briefly.
func (e *expandedMounts) add(m *mount) *mount {
	e.mu.Lock()
	defer e.mu.Unlock()
	if first := e.byName[m.Name]; first != nil {
		return first.mount
	}
	if len(e.byName) >= maxExpanded {
		byUse := slices.SortedFunc(maps.Values(e.byName), func(a, b *expandedMount) int { return cmp.Compare(a.usedAt.Load(), b.usedAt.Load()) })
		for _, idle := range byUse[:maxExpanded/4] {
			delete(e.byName, idle.Name)
		}
	}
	if e.byName == nil {
		e.byName = map[string]*expandedMount{}
	}
	e.added++
	e.byName[m.Name] = &expandedMount{mount: m}
	e.byName[m.Name].usedAt.Store(e.added)
	return m
}

// ListMounts returns the mounts in order of name, with each wildcard replaced by those of the buckets
// that its store lists. A store that won't list its buckets to the node adds none. If one fails, the
// rest come with the error.
func (n *Node) ListMounts(ctx context.Context) (mounts []*lake.Mount, failures error) {
	set := n.mounts.inForce.Load()
	for spec := range set.specs.All() {
		if !spec.IsWildcard() {
			mounts = append(mounts, spec)
			continue
		}
		buckets, err := set.byName[spec.Name].origin.(BucketOrigin).Buckets(ctx)
		if err != nil && !errors.Is(err, lake.ErrDenied) {
			failures = errors.Join(failures, fmt.Errorf("list the buckets of mount %s: %w", spec.Name, err))
		}
		for _, bucket := range buckets {
			for m := range set.specs.OfBucket(bucket.Key) {
				if m.Wildcard == spec.Name {
					mounts = append(mounts, m)
				}
			}
		}
	}
	slices.SortFunc(mounts, func(a, b *lake.Mount) int { return strings.Compare(a.Name, b.Name) })
	return mounts, failures
}
