// Package policy decides what a node caches. A [Layout] finds a file's scope, a [Policy] holds an
// operator's rules for scopes, and a [Filter] applies them to one node's reads.
//
// The package does no I/O and reads no clock. A decision only ever costs speed: whatever is not
// admitted is still read, from the origin.
package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/lakecache/lakecache/lake"
)

const (
	day        = 24 * time.Hour
	defaultTTL = 7 * day
	// Pins may take half of the capacity, unless the file says. The rest must do for all other reads.
	defaultPinPercent, maxPinPercent = 50, 90
)

// A field is one thing that a rule can set. Each is inherited on its own.
type field int

const (
	fieldAdmit        field = iota // an admission
	fieldQuota                     // bytes
	fieldNewest                    // a count of partitions
	fieldMaxAge                    // a duration
	fieldTTL                       // a duration
	fieldPin                       // 1 for true
	fieldClusterQuota              // bytes
	fieldCount
)

// String returns the field's key in a policy file.
func (f field) String() string {
	return [...]string{"admit", "quota", "newest_partitions", "max_partition_age", "ttl", "pin", "cluster_quota"}[f]
}

// isQuota reports whether the field is for its rule's own level, and isn't inherited.
func (f field) isQuota() bool { return f == fieldQuota || f == fieldClusterQuota }

// The values of fieldAdmit.
const (
	admitAlways = iota
	admitNever
	admitAuto
)

// unlimited is the value of a limit that is lifted.
const unlimited = int64(lake.Never)

// A setting is a field's value, and the line that gave it. The line is zero if none did.
type setting struct {
	value int64
	line  int
}

func (s setting) given() bool { return s.line > 0 }

// limits reports whether the setting is a limit in force.
func (s setting) limits() bool { return s.given() && s.value != unlimited }

type rule struct {
	scope    pattern
	line     int
	settings [fieldCount]setting
	keptWarm bool
	targets  []int // indexes of the policy's
	// group names all that shares the rule's cluster quota. It is empty if each match has its own.
	group string
}

func (r *rule) forbids() bool {
	return r.settings[fieldAdmit].given() && r.settings[fieldAdmit].value == admitNever
}

// hasQuota reports whether r gives its own level some room, but not all. A quota of zero is inherited.
func (r *rule) hasQuota() bool {
	quota := r.settings[fieldQuota]
	return quota.limits() && quota.value > 0 || r.settings[fieldClusterQuota].limits()
}

// listsTable reports whether r pins, warms or gives limits for one named table or partition. Where no rule
// says otherwise, that is taken as a wish to cache it.
func (r *rule) listsTable() bool {
	s := &r.settings
	return r.keptWarm || len(r.scope) >= tableLevels && !r.scope.wild() &&
		(s[fieldQuota].given() || s[fieldClusterQuota].given() || s[fieldNewest].given() || s[fieldMaxAge].given() || s[fieldPin].value == 1)
}

// A Policy is a set of rules. It is immutable.
type Policy struct {
	defaults      rule // has no scope
	rules         tree
	warm          []KeepWarm
	targets       []target
	pinPercent    int64
	clusterQuotas bool
	name          string // of its file
	warnings      []string
}

// Default returns the policy of a node with no policy file: admit everything, for seven days.
func Default() *Policy {
	p := &Policy{pinPercent: defaultPinPercent}
	p.defaults.settings[fieldTTL].value = int64(defaultTTL)
	return p
}

// Quota returns the quota on exactly this level, which applies on each node. The quotas of the
// levels above apply as well. It doesn't allocate.
func (p *Policy) Quota(scope lake.Scope) (bytes int64, limited bool) {
	if quota := p.resolve(scope).get(fieldQuota); quota.limits() {
		return quota.value, true
	}
	return 0, false
}

// A ClusterQuota is the most that a group of scopes may hold on all nodes together.
type ClusterQuota struct {
	// Group has the same name on every node that has the same rule.
	Group string
	Bytes int64
}

// ClusterQuota returns the cluster quota on exactly this level. Those of the levels above apply as well.
func (p *Policy) ClusterQuota(scope lake.Scope) (quota ClusterQuota, limited bool) {
	v := p.resolve(scope)
	if !v.get(fieldClusterQuota).limits() {
		return quota, false
	}
	return ClusterQuota{cmp.Or(v.from[fieldClusterQuota].group, string(scope)), v.get(fieldClusterQuota).value}, true
}

// UnderClusterQuota reports whether the scope, or any level above it, has a cluster quota.
func (p *Policy) UnderClusterQuota(scope lake.Scope) (limited bool) {
	for ; p.clusterQuotas && scope != "" && !limited; scope = Parent(scope) {
		_, limited = p.ClusterQuota(scope)
	}
	return limited
}

// HasClusterQuotas reports whether any rule gives one.
func (p *Policy) HasClusterQuotas() bool { return p.clusterQuotas }

// Pinned reports whether the scope's pages are to be kept from eviction.
func (p *Policy) Pinned(scope lake.Scope) bool { return p.resolve(scope).get(fieldPin).value == 1 }

// PinShare returns the part of a node's capacity that pinned pages may take.
func (p *Policy) PinShare() float64 { return float64(p.pinPercent) / 100 }

// Warnings returns the values in the policy's file that may not be what was meant. Each starts with the
// file's name and the line.
func (p *Policy) Warnings() []string { return slices.Clone(p.warnings) }

// TTL returns how long the scope's pages may be kept, or [lake.Never]. It doesn't allocate.
func (p *Policy) TTL(scope lake.Scope) time.Duration {
	return time.Duration(p.resolve(scope).get(fieldTTL).value)
}

// A verdict is what a policy says of one scope.
type verdict struct {
	from   [fieldCount]*rule // the rule that decides each field
	listed *rule             // if set, this rule admits the scope by listing it
	barred *rule             // if set, this rule's quota of zero leaves no room for the scope
}

func (v verdict) get(f field) setting {
	s := v.from[f].settings[f]
	if f == fieldTTL && !s.given() && v.get(fieldPin).value == 1 {
		s.value = unlimited // a pin outlasts the built-in TTL, but not one that someone wrote
	}
	return s
}

// admission returns the value of fieldAdmit that is in force, and the rule that is the reason.
func (v verdict) admission() (setting, *rule) {
	switch {
	case v.barred != nil:
		return setting{admitNever, v.barred.settings[fieldQuota].line}, v.barred
	case v.listed != nil && v.from[fieldAdmit].scope == nil:
		return setting{admitAlways, v.listed.line}, v.listed
	}
	return v.get(fieldAdmit), v.from[fieldAdmit]
}

func (p *Policy) resolve(scope lake.Scope) verdict {
	var v verdict
	for f := range v.from {
		v.from[f] = &p.defaults
	}
	var reaches [fieldCount]int
	forbidden := false
	p.visit(scope, func(m match) {
		r := m.rule
		for f, s := range r.settings {
			if s.given() && (m.exact || !field(f).isQuota()) && m.beats(match{rule: v.from[f], reach: reaches[f]}) {
				v.from[f], reaches[f] = r, m.reach
			}
		}
		forbidden = forbidden || r.forbids()
		if r.listsTable() {
			v.listed = r
		}
		if quota := r.settings[fieldQuota]; quota.given() && quota.value == 0 && !p.overridden(m, scope) {
			v.barred = r
		}
	})
	if forbidden && !v.from[fieldAdmit].forbids() {
		v.from[fieldAdmit] = cmp.Or(p.unanswered(scope), v.from[fieldAdmit])
	}
	return v
}

// overridden reports whether a more specific rule than r sets the quota on r's level of scope.
func (p *Policy) overridden(r match, scope lake.Scope) (found bool) {
	p.visit(scope, func(other match) {
		found = found || other.style == r.style && len(other.scope) == len(r.scope) && other.settings[fieldQuota].given() && other.beats(r)
	})
	return found
}
