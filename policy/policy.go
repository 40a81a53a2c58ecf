// Package policy decides what a node caches. A [Layout] finds a file's scope, a [Policy] holds an
// operator's rules for scopes, and a [Filter] applies them to one node's reads.
//
// The package does no I/O and reads no clock. A decision only ever costs speed: whatever is not
// admitted is still read, from the origin.
package policy

import (
	"time"

	"github.com/lakecache/lakecache/lake"
)

const (
	day        = 24 * time.Hour
	defaultTTL = 7 * day
)

// A field is one thing that a rule can set. Each is inherited on its own.
type field int

const (
	fieldAdmit  field = iota // an admission
	fieldQuota               // bytes
	fieldNewest              // a count of partitions
	fieldMaxAge              // a duration
	fieldTTL                 // a duration
	fieldCount
)

// String returns the field's key in a policy file.
func (f field) String() string {
	return [...]string{"admit", "quota", "newest_partitions", "max_partition_age", "ttl"}[f]
}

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
}

// listsTable reports whether r gives limits for one named table or partition. Where no rule says
// otherwise, that is taken as a wish to cache it.
func (r *rule) listsTable() bool {
	return r.keptWarm || len(r.scope) >= tableLevels && !r.scope.wild() &&
		(r.settings[fieldQuota].given() || r.settings[fieldNewest].given() || r.settings[fieldMaxAge].given())
}

// A Policy is a set of rules. It is immutable.
type Policy struct {
	defaults rule // has no scope
	rules    tree
	warm     []KeepWarm
}

// Default returns the policy of a node with no policy file: admit everything, for seven days.
func Default() *Policy {
	p := &Policy{}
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

func (v verdict) get(f field) setting { return v.from[f].settings[f] }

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
	p.rules.visit(string(scope), func(r *rule, exact bool) {
		for f, s := range r.settings {
			if s.given() && (exact || field(f) != fieldQuota) && compareSpecificity(r.scope, v.from[f].scope) > 0 {
				v.from[f] = r
			}
		}
		if r.listsTable() {
			v.listed = r
		}
		if quota := r.settings[fieldQuota]; quota.given() && quota.value == 0 && !p.overridden(r, scope) {
			v.barred = r
		}
	})
	return v
}

// overridden reports whether a more specific rule than r sets the quota on r's level of scope.
func (p *Policy) overridden(r *rule, scope lake.Scope) (found bool) {
	p.rules.visit(string(scope), func(other *rule, _ bool) {
		found = found || len(other.scope) == len(r.scope) && other.settings[fieldQuota].given() &&
			compareSpecificity(other.scope, r.scope) > 0
	})
	return found
}
