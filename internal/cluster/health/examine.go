package health

import (
	"cmp"
	"maps"
	"slices"

	"github.com/dustin/go-humanize/english"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/membership"
)

// An examination turns what the members reported into a verdict.
type examination struct {
	overview *api.OverviewResponse
	checks   map[string]*api.CheckResponse // by ID, of the nodes that answered
	routers  map[string]*api.CheckResponse // and of the routers
	self     string                        // the router that is asking

	settling  bool                // a member has just come or gone
	twins     []membership.Member // the processes that are ignored
	undrained []string            // the nodes that left without a drain

	heading  string                     // of the check under way
	findings map[[2]string]*api.Finding // by kind and subject
}

// A check is one heading of a doctor's report.
type check struct {
	name  string
	steps []func()
	well  string
}

// plan lists the checks. One that compares members is a step here; one that a member can make
// alone is a [Source].
func (e *examination) plan() []check {
	nodes := english.Plural(len(e.checks), "node", "")
	return []check{
		{"nodes", []func(){e.nodes, e.unknowns, e.duplicates}, nodes + " up and ready"},
		{"origins", []func(){e.origins, e.failedReads, e.staleAnswers}, "every mount is within reach of " + nodes},
		{"gossip", []func(){e.gossip}, "this router and " + nodes + " see and reach each other"},
		{"settings", []func(){e.settings, e.endpoints, e.versionChecks}, "alike on " + nodes},
		{"disks", []func(){e.disks, e.damage, e.weights}, "in service, with room for the capacity, on " + nodes},
		{"policy", []func(){e.unmatchedRules}, "no rule is in doubt, and any pins fit, on " + nodes},
	}
}

// judge sets the overview's verdict, and marks the nodes that have a problem.
func (e *examination) judge() {
	for _, c := range e.plan() {
		e.heading = c.name
		for _, step := range c.steps {
			step()
		}
	}
	e.selfReports()
	e.overview.Verdict = verdictOf(slices.Collect(maps.Values(e.findings)))

	ailing := map[string]bool{}
	for _, f := range e.findings {
		for _, id := range f.GetMembers() {
			ailing[id] = ailing[id] || f.GetSeverity() == Problem
		}
	}
	for _, node := range e.overview.GetNodes() {
		if node.GetHealth() <= api.Health_HEALTH_DRAINING && ailing[node.GetMember().GetId()] {
			node.Health = api.Health_HEALTH_PROBLEM
		}
	}
}

func verdictOf(findings []*api.Finding) *api.Verdict {
	slices.SortFunc(findings, func(a, b *api.Finding) int {
		return cmp.Or(cmp.Compare(b.GetSeverity(), a.GetSeverity()), cmp.Compare(a.GetCheck(), b.GetCheck()),
			cmp.Compare(a.GetKind(), b.GetKind()), cmp.Compare(a.GetSubject(), b.GetSubject()))
	})
	verdict, counts := &api.Verdict{Findings: findings, Time: timestamppb.Now()}, map[api.Severity]int{}
	for _, f := range findings {
		verdict.Severity = max(verdict.GetSeverity(), f.GetSeverity())
		counts[f.GetSeverity()]++
	}
	var parts []string
	if n := counts[Problem]; n > 0 {
		parts = append(parts, english.Plural(n, "problem", ""))
	}
	if n := counts[Warning]; n > 0 {
		parts = append(parts, english.Plural(n, "warning", ""))
	}
	verdict.Summary = cmp.Or(english.WordSeries(parts, "and"), "no problem found")
	return verdict
}

// report returns the verdict's findings by check, with a row for each check that has none.
func (e *examination) report() (rows []*api.Finding) {
	byCheck := map[string][]*api.Finding{}
	for _, f := range e.overview.GetVerdict().GetFindings() {
		byCheck[f.GetCheck()] = append(byCheck[f.GetCheck()], f)
	}
	for _, c := range e.plan() {
		switch {
		case len(byCheck[c.name]) > 0:
			rows = append(rows, byCheck[c.name]...)
			delete(byCheck, c.name)
		case len(e.checks) == 0:
			rows = append(rows, &api.Finding{Check: c.name, Severity: Warning, Text: "not checked, since no node answered", Remedy: "Bring a node up, and run this again."})
		default:
			rows = append(rows, &api.Finding{Check: c.name, Text: c.well})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byCheck)) {
		rows = append(rows, byCheck[name]...)
	}
	return rows
}

// note records a finding of the check under way.
func (e *examination) note(severity api.Severity, kind, subject, text, remedy string, members ...string) {
	e.add(&api.Finding{Check: e.heading, Severity: severity, Kind: kind, Subject: subject, Text: text, Remedy: remedy}, members...)
}

// add merges a finding with those of its kind and subject, so that a fault of 200 nodes is told once.
func (e *examination) add(f *api.Finding, members ...string) {
	if e.findings == nil {
		e.findings = map[[2]string]*api.Finding{}
	}
	key := [2]string{f.GetKind(), f.GetSubject()}
	first := e.findings[key]
	if first != nil && first.GetSeverity() >= f.GetSeverity() {
		f = first
	}
	f.Members = append(first.GetMembers(), members...)
	e.findings[key] = f
}

// answered returns the IDs of the nodes that answered, in order.
func (e *examination) answered() []string { return slices.Sorted(maps.Keys(e.checks)) }

// members returns the answers of the nodes and of the routers, by ID.
func (e *examination) members() map[string]*api.CheckResponse {
	all := map[string]*api.CheckResponse{}
	maps.Copy(all, e.routers)
	maps.Copy(all, e.checks)
	return all
}

// selfReports adds what each member found for itself.
func (e *examination) selfReports() {
	members := e.members()
	for _, id := range slices.Sorted(maps.Keys(members)) {
		for _, f := range members[id].GetReport().GetFindings() {
			e.add(f, id)
		}
	}
}
