package lake

import (
	"fmt"
	"iter"
	"slices"
	"strings"
)

// Mounts is an immutable set of mounts. The zero value is empty.
type Mounts struct {
	sorted    []*Mount // by name
	wildcards []*Mount // those of sorted, the longest name first
}

// NewMounts refuses two mounts of one name, and two S3 endpoints for one bucket name: pages are
// known by their origin URI, which has no endpoint in it.
func NewMounts(mounts ...Mount) (Mounts, error) {
	var set Mounts
	for _, m := range mounts {
		scheme, host, _ := m.Root()
		for _, other := range set.sorted {
			otherScheme, otherHost, _ := other.Root()
			switch {
			case other.Name == m.Name:
				return Mounts{}, fmt.Errorf("mount %s is given twice", m.Name)
			case scheme == otherScheme && host == otherHost && m.Endpoint != other.Endpoint:
				return Mounts{}, fmt.Errorf("mounts %s and %s give different endpoints for bucket %s", other.Name, m.Name, host)
			}
		}
		set.sorted = append(set.sorted, &m)
	}
	slices.SortFunc(set.sorted, func(a, b *Mount) int { return strings.Compare(a.Name, b.Name) })
	set.wildcards = slices.DeleteFunc(slices.Clone(set.sorted), func(m *Mount) bool { return !m.IsWildcard() })
	slices.SortStableFunc(set.wildcards, func(a, b *Mount) int { return len(b.Name) - len(a.Name) })
	return set, nil
}

// All yields the mounts in order of name, and a wildcard as it was given. The caller must not change them.
func (s Mounts) All() iter.Seq[*Mount] { return slices.Values(s.sorted) }

// Get returns the mount of that name, or [ErrUnknownMount]. The caller must not change it. A name that
// no mount has belongs to the longest wildcard that matches it.
func (s Mounts) Get(name string) (*Mount, error) {
	for _, m := range s.sorted {
		if m.Name == name && !m.IsWildcard() {
			return m, nil
		}
	}
	for _, wildcard := range s.wildcards {
		if m := wildcard.expand(wildcard.Name, name); m != nil {
			if first := s.firstFor(m); first.Endpoint != m.Endpoint {
				return nil, fmt.Errorf("%w %q: mount %s has its bucket at another endpoint", ErrUnknownMount, name, first.Name)
			}
			return m, nil
		}
	}
	if isAdminRoute(name) && len(s.wildcards) > 0 {
		return nil, fmt.Errorf("%w %q: wildcards leave that name out, as some stores are administered under it", ErrUnknownMount, name)
	}
	return nil, fmt.Errorf("%w %q", ErrUnknownMount, name)
}

// firstFor returns the mount that decides the endpoint of m's bucket.
func (s Mounts) firstFor(m *Mount) *Mount {
	_, bucket, _ := m.Root()
	for _, other := range s.sorted {
		if !other.IsWildcard() && other.forBucket(bucket) != nil {
			return other
		}
	}
	for _, wildcard := range s.wildcards {
		if other := wildcard.forBucket(bucket); other != nil {
			return other
		}
	}
	return m
}

// OfBucket yields the mounts that reach an S3 bucket, those of wildcards last. They have one endpoint.
func (s Mounts) OfBucket(bucket string) iter.Seq[*Mount] {
	return func(yield func(*Mount) bool) {
		for _, m := range s.sorted {
			if !m.IsWildcard() && m.forBucket(bucket) != nil && !yield(m) {
				return
			}
		}
		for _, wildcard := range s.wildcards {
			if m := wildcard.forBucket(bucket); m != nil {
				if named, err := s.Get(m.Name); err == nil && named.Wildcard == wildcard.Name && !yield(m) {
					return
				}
			}
		}
	}
}

// Resolve turns a path, or an origin URI under a mount, into a canonical path of a known mount.
// Where mounts nest, a URI belongs to the deepest.
func (s Mounts) Resolve(pathOrURI string) (Path, error) {
	if isURI(pathOrURI) && len(pathOrURI) <= 2*MaxPathBytes {
		return s.resolveURI(pathOrURI)
	}
	p, err := ParsePath(pathOrURI)
	if err != nil {
		return "", err
	}
	if _, err := s.Get(p.Mount()); err != nil {
		return "", err
	}
	return p, nil
}

func (s Mounts) resolveURI(given string) (Path, error) {
	scheme, host, folder := splitURI(given)
	uri := scheme + "://" + host + folder
	var deepest *Mount
	candidates := s.All()
	if scheme == "s3" {
		candidates = s.OfBucket(host)
	}
	for m := range candidates {
		if within(uri, m.URI) && (deepest == nil || len(m.URI) > len(deepest.URI)) {
			deepest = m
		}
	}
	if deepest == nil {
		return "", fmt.Errorf("%w: none covers %q", ErrUnknownMount, given)
	}
	return ParsePath(deepest.Name + uri[len(deepest.URI):])
}
