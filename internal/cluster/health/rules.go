package health

import (
	"sync"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/policy"
)

const (
	// A node names at most maxUnmatchedSent rules, and a verdict maxUnmatchedTold.
	maxUnmatchedSent, maxUnmatchedTold = 1000, 20
	// A list of them serves for this many times as long as it took to make, since that can take a look at
	// every cached file.
	unmatchedKeptFor = 100
)

// unmatchedRules is a node's list of the rules that match nothing there.
type unmatchedRules struct {
	mu      sync.Mutex
	rules   []policy.UnmatchedRule
	of      *policy.Policy
	expires time.Time
}

func (u *unmatchedRules) get(n *node.Node) (rules []*api.UnmatchedRule) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if began := time.Now(); u.of != n.Policy() || !began.Before(u.expires) {
		u.of = n.Policy()
		u.rules = n.UnmatchedRules()
		u.expires = time.Now().Add(min(unmatchedKeptFor*time.Since(began), time.Minute))
	}
	sent := map[string]bool{} // several rules may have one scope
	for _, r := range u.rules[:min(len(u.rules), maxUnmatchedSent)] {
		if sent[r.Scope] {
			continue
		}
		sent[r.Scope] = true
		rules = append(rules, &api.UnmatchedRule{
			Scope: validText(r.Scope), Source: validText(r.Source), Nearest: validText(string(r.Nearest)), Distance: int64(r.Distance),
		})
	}
	return rules
}

// unmatchedRules finds the rules that match nothing on any node. A table may lie on one node alone, and a
// cluster that has read nothing can't tell.
func (e *examination) unmatchedRules() {
	var order []string
	nodes, hasRead, votes, best := 0, false, map[string]int{}, map[string]*api.UnmatchedRule{}
	for _, id := range e.answered() {
		report := e.checks[id].GetReport()
		if report == nil {
			continue // it is of the first release
		}
		nodes++
		for _, r := range report.GetUnmatchedRules() {
			scope := r.GetScope()
			if votes[scope]++; votes[scope] == 1 {
				order, best[scope] = append(order, scope), r
			}
			if last := best[scope]; r.GetNearest() != "" && (last.GetNearest() == "" || r.GetDistance() < last.GetDistance()) {
				best[scope] = r
			}
			hasRead = hasRead || r.GetNearest() != ""
		}
	}
	told := 0
	for _, scope := range order {
		if r := best[scope]; hasRead && votes[scope] >= nodes && told < maxUnmatchedTold {
			told++
			rule := policy.UnmatchedRule{Scope: scope, Source: r.GetSource(), Nearest: lake.Scope(r.GetNearest())}
			e.note(Warning, "rule_unmatched", scope, rule.String(), "Correct the rule's scope, unless its table has yet to be read.")
		}
	}
}
