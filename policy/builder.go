package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/lake"
)

const (
	maxRules = 100_000
	// maxGlobRules bounds the rules with a partial wildcard such as "tmp_*", which are tried in turn.
	maxGlobRules = 1000
)

// A builder gathers rules into a policy, and refuses those that contradict each other.
type builder struct {
	policy *Policy
	rules  []*rule        // in the file's order, one for each scope
	globs  []*rule        // those with a partial wildcard
	items  int            // list items read
	warmAt map[string]int // the line of the rule that keeps each location warm
}

// add takes in a rule for a scope as the file spells it.
func (b *builder) add(r rule, t target) error {
	if s := r.settings[fieldNewest]; s.limits() && len(t.main) > max(len(t.main.withoutPartition()), tableLevels) {
		return errorAt(s.line, "%s counts a table's partitions, but %q is a partition", fieldNewest, t.main)
	}
	b.policy.targets = append(b.policy.targets, t)
	b.policy.clusterQuotas = b.policy.clusterQuotas || r.settings[fieldClusterQuota].limits()
	for _, scope := range append([]pattern{t.main}, t.main.alternatives()...) {
		r.scope, r.targets = scope, []int{len(b.policy.targets) - 1}
		if err := b.insert(new(r)); err != nil {
			return err
		}
	}
	return nil
}

// insert puts a rule in the tree. Rules for one scope are joined, if they agree.
func (b *builder) insert(r *rule) error {
	leaf := b.policy.rules.grow(r.scope)
	if first := leaf.rule; first != nil {
		if err := checkAgreement(first, r); err != nil {
			return err
		}
		first.keptWarm, first.group = first.keptWarm || r.keptWarm, cmp.Or(first.group, r.group)
		first.targets = append(first.targets, r.targets...)
		for f, s := range r.settings {
			if s.given() {
				first.settings[f] = s
			}
		}
		return nil
	}
	leaf.rule = r
	b.rules = append(b.rules, r)
	if slices.ContainsFunc(r.scope, func(level string) bool { return isWild(level) && level != "*" }) {
		if b.globs = append(b.globs, r); len(b.globs) > maxGlobRules {
			return errorAt(r.line, "over the limit of %d rules with a partial wildcard", maxGlobRules)
		}
	}
	return nil
}

func checkAgreement(first, second *rule) error {
	if a, b := first.settings[fieldClusterQuota], second.settings[fieldClusterQuota]; a.limits() && b.limits() && first.group != second.group {
		return errorAt(b.line, "%q shares the cluster quota at line %d already, and a scope can share only one", second.scope, a.line)
	}
	for f := range fieldCount {
		if a, b := first.settings[f], second.settings[f]; a.given() && b.given() && a.value != b.value {
			return errorAt(b.line, "%s: %s for %q contradicts %s for %q at line %d, which is just as specific",
				f, f.format(b), second.scope, f.format(a), first.scope, a.line)
		}
	}
	return nil
}

// check looks for the contradictions that show only once every rule is in.
func (b *builder) check() error {
	for i, r := range b.globs {
		for _, earlier := range b.globs[:i] {
			if compareSpecificity(r.scope, earlier.scope) == 0 && r.scope.overlaps(earlier.scope) {
				if err := checkAgreement(earlier, r); err != nil {
					return err
				}
			}
		}
	}
	excepted := make(map[*rule]bool) // rules that also cover something that another rule admits
	for _, r := range b.rules {
		if admit := r.settings[fieldAdmit]; admit.given() && admit.value != admitNever {
			b.policy.rules.visit(r.scope.String(), func(above *rule, _ bool) { excepted[above] = true })
		}
	}
	for _, r := range b.rules {
		if err := r.checkItself(excepted[r]); err != nil {
			return err
		}
		if err := cmp.Or(b.checkNesting(r, fieldQuota), b.checkNesting(r, fieldClusterQuota)); err != nil {
			return err
		}
	}
	return b.checkKeepWarm()
}

func (r *rule) checkItself(excepted bool) error {
	admit, quota := r.settings[fieldAdmit], r.settings[fieldQuota]
	if admit.given() && admit.value != admitNever && quota.given() && quota.value == 0 {
		return errorAt(quota.line, "a quota of zero for %q contradicts admitting it at line %d", r.scope, admit.line)
	}
	if admit.given() && admit.value == admitNever && !excepted {
		for _, f := range []field{fieldQuota, fieldNewest, fieldMaxAge, fieldPin, fieldClusterQuota} {
			if s := r.settings[f]; s.limits() && s.value > 0 {
				return errorAt(s.line, "%s for %q contradicts line %d, which admits none of it", f, r.scope, admit.line)
			}
		}
	}
	return nil
}

// checkNesting refuses a quota that is larger than one that always encloses it.
func (b *builder) checkNesting(r *rule, f field) error {
	quota := r.settings[f]
	for depth := 1; quota.limits() && depth < len(r.scope) && !isWild(r.scope[depth-1]); depth++ {
		parent := strings.Join(r.scope[:depth], "/")
		if outer := b.policy.resolve(lake.Scope(parent)).get(f); outer.limits() && outer.value < quota.value {
			return errorAt(quota.line, "the quota of %s for %q contradicts the quota of %s for %q at line %d, which encloses it",
				lake.Size(quota.value), r.scope, lake.Size(outer.value), parent, outer.line)
		}
	}
	return nil
}
