package policy

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/lakecache/lakecache/internal/partition"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/policy/shadow"
)

// An Access is one read of one page.
type Access = shadow.Access

// A Filter makes one node's admission decisions. It is safe for concurrent use, and its memory is
// bounded however many tables it meets.
type Filter struct {
	policy atomic.Pointer[policyInForce]
	newest newest
	shadow *shadow.Cache
	stale  chan struct{}
}

type policyInForce struct {
	*Policy
	matched []atomic.Bool // by target: whether it has covered a scope that the filter was asked about
}

// NewFilter returns a filter for a node with the given capacity and page size.
func NewFilter(p *Policy, capacityBytes, pageBytes int64) *Filter {
	f := &Filter{
		newest: newest{tables: make(map[lake.Scope]*newestOfTable)},
		shadow: shadow.New(capacityBytes, pageBytes),
		stale:  make(chan struct{}, 1),
	}
	f.policy.Store(&policyInForce{p, make([]atomic.Bool, len(p.targets))})
	return f
}

// Policy returns the policy in force.
func (f *Filter) Policy() *Policy { return f.policy.Load().Policy }

// SetPolicy puts p in force, and signals [Filter.Stale].
func (f *Filter) SetPolicy(p *Policy) {
	last, matched := f.policy.Load(), map[string]bool{}
	for i, t := range last.targets {
		matched[t.text] = last.matched[i].Load()
	}
	next := &policyInForce{p, make([]atomic.Bool, len(p.targets))}
	for i, t := range p.targets {
		next.matched[i].Store(matched[t.text])
	}
	f.policy.Store(next)
	f.signalStale()
}

// Unmatched is [Policy.Unmatched] without the rules that have covered a scope that the filter was asked about.
// It calls known only if there are any.
func (f *Filter) Unmatched(known func() []lake.Scope) []UnmatchedRule {
	p := f.policy.Load()
	matched := make([]bool, len(p.matched))
	for i := range matched {
		matched[i] = p.matched[i].Load()
	}
	if !slices.Contains(matched, false) {
		return nil
	}
	return p.unmatched(matched, known(), false)
}

// Stale is signalled when [Filter.Keep] has reason to change its mind: the policy changed, or a partition
// fell out of the newest. It has one receiver, and a signal waits for it. A sweep can itself cause a
// signal, by showing the filter partitions that it didn't know.
func (f *Filter) Stale() <-chan struct{} { return f.stale }

func (f *Filter) signalStale() {
	select {
	case f.stale <- struct{}{}:
	default:
	}
}

// Observe records an access at the node that should hold the page: hit or miss, admitted or not.
// It allocates only while a table's sample grows.
func (f *Filter) Observe(a Access) { f.shadow.Observe(a) }

// Admit reports whether the rules let a missed page be stored. Under "auto" they do, and so leave it to
// eviction. It notes the partition as seen.
func (f *Filter) Admit(scope lake.Scope, now time.Time) bool {
	return f.decide(scope, now) != admitNever
}

// AdmitWarming is [Filter.Admit] for a page that an operator asks to have cached. The same rules apply.
func (f *Filter) AdmitWarming(scope lake.Scope, now time.Time) bool { return f.Admit(scope, now) }

// Keep reports whether pages that are held may stay. It notes the partition as seen.
func (f *Filter) Keep(scope lake.Scope, now time.Time) bool { return f.Admit(scope, now) }

// Shadow returns what the shadow cache has seen lately.
func (f *Filter) Shadow(now time.Time) shadow.Report { return f.shadow.Report(now) }

// Save returns the shadow cache's state, for [Filter.Load] after a restart.
func (f *Filter) Save() []byte { return f.shadow.Save() }

// Load takes in what [Filter.Save] returned. If it fails, it has changed nothing.
func (f *Filter) Load(data []byte) error { return f.shadow.Load(data) }

// decide applies the explicit rules, and returns a value of fieldAdmit.
func (f *Filter) decide(scope lake.Scope, now time.Time) int64 {
	rules := f.policy.Load()
	rules.visit(scope, func(m match) {
		for _, i := range m.targets {
			if !rules.matched[i].Load() && rules.holds(m.rule, scope) {
				rules.matched[i].Store(true)
			}
		}
	})
	v := rules.resolve(scope)
	admit, _ := v.admission()
	count, age := v.get(fieldNewest), v.get(fieldMaxAge)
	if admit.value == admitNever || !count.limits() && !age.limits() {
		return admit.value
	}
	p := partition.Parse(scope.Partition())
	if age.limits() && tooOld(p, time.Duration(age.value), now) {
		return admitNever
	}
	if count.limits() && p.Ordered() {
		among, fellOut := f.newest.see(scope, p, int(count.value))
		if fellOut {
			f.signalStale()
		}
		if !among {
			return admitNever
		}
	}
	return admit.value
}

// tooOld reports whether all of p is older than maxAge. An age in whole days counts UTC days, so
// that a day's hourly partitions go together.
func tooOld(p partition.Partition, maxAge time.Duration, now time.Time) bool {
	if maxAge%day == 0 {
		now = now.Truncate(day)
	}
	return p.Dated() && !p.End.After(now.Add(-maxAge))
}
