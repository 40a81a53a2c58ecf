package daemon

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/lakecache/lakecache/lake"
)

// settings are those that should be alike on every node. Nodes that differ still serve right
// bytes, but may hold a page twice or notice a change at different times.
type settings struct {
	fixed  map[string]string // by flag name
	mounts atomic.Pointer[lake.Mounts]
	policy atomic.Uint64 // a hash of the policy file, or 0 for none
}

func newSettings(flags *NodeFlags, mounts lake.Mounts) *settings {
	s := &settings{fixed: map[string]string{
		"page-size":        flags.PageSize.String(),
		"revalidate-after": flags.RevalidateAfter.String(),
		"fill":             flags.Fill,
	}}
	// One that is off is left out, so that the hash agrees with that of a node which lacks it.
	for name, d := range map[string]time.Duration{"immutable-for": flags.ImmutableFor, "list-for": flags.ListFor, "stale-if-error": flags.StaleIfError} {
		if d != 0 {
			s.fixed[name] = d.String()
		}
	}
	if len(flags.Immutable) > 0 {
		s.fixed["immutable"] = strings.Join(flags.Immutable, " ")
	}
	s.setMounts(mounts)
	return s
}

func (s *settings) setMounts(mounts lake.Mounts) { s.mounts.Store(&mounts) }

// gossiped returns the flags and the mounts.
func (s *settings) gossiped() map[string]string {
	byName := maps.Clone(s.fixed)
	for m := range s.mounts.Load().All() {
		byName["mount "+m.Name] = describeMount(m)
	}
	return byName
}

func (s *settings) hash() uint64 {
	sorted, _ := json.Marshal(s.gossiped()) // a map of strings always encodes
	return xxhash.Sum64(sorted)
}

// describeMount leaves out the endpoint and the credentials, which each node may have its own of.
func describeMount(m *lake.Mount) string {
	var options []string
	add := func(set bool, option string) {
		if set {
			options = append(options, option)
		}
	}
	addTime := func(option string, d *time.Duration) {
		if d != nil {
			options = append(options, option+"="+revalidateAfter(*d).String())
		}
	}
	addTime("revalidate_after", m.RevalidateAfter)
	addTime("immutable_for", m.ImmutableFor)
	addTime("list_for", m.ListFor)
	addTime("stale_if_error", m.StaleIfError)
	add(m.Immutable != lake.Globs{}, "immutable="+m.Immutable.String())
	add(m.AuthorizeAtOrigin, "authorize=origin")
	add(m.ScopePattern != "", "scope_pattern="+m.ScopePattern)
	add(m.Writable, "writable")
	add(m.PublicOnly, "public_only")
	add(m.CacheEncrypted, "cache_encrypted")
	return strings.TrimSuffix(m.URI+"?"+strings.Join(options, "&"), "?")
}

func (s *settings) setPolicy(file []byte) { s.policy.Store(xxhash.Sum64(file)) }

func (s *settings) all() map[string]string {
	all := s.gossiped()
	all["policy"] = "none"
	if hash := s.policy.Load(); hash != 0 {
		all["policy"] = fmt.Sprintf("file with hash %016x", hash)
	}
	return all
}
