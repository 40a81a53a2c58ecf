package health

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/api"
)

func TestScopesSumAgainstTheQuotasOfAllNodes(t *testing.T) {
	holding := func(scopes ...*api.ScopeUsage) *api.CheckResponse {
		return &api.CheckResponse{Status: &api.StatusResponse{Scopes: scopes}}
	}
	sums := sumScopes(map[string]*api.CheckResponse{
		"a": holding(&api.ScopeUsage{Scope: "t", UsedBytes: 3, QuotaBytes: new(int64(10))}),
		"b": holding(&api.ScopeUsage{Scope: "t", UsedBytes: 5, QuotaBytes: new(int64(10))}, &api.ScopeUsage{Scope: "u", UsedBytes: 1}),
		"c": holding(&api.ScopeUsage{Scope: "v", QuotaBytes: new(int64(math.MaxInt64))}),
	})
	if s := sums[0]; s.GetUsedBytes() != 8 || s.GetNodes() != 2 || s.GetFullestNodeBytes() != 5 || s.GetQuotaBytes() != 30 {
		t.Errorf("the sum is %v", s)
	}
	if sums[1].QuotaBytes != nil || sums[2].GetQuotaBytes() < math.MaxInt64/2 {
		t.Errorf("no quota and a vast one give %v", sums[1:])
	}
}

func TestDoctorTellsEachFaultOfALargeClusterOnce(t *testing.T) {
	ids := []string{"router"}
	for i := range 200 {
		ids = append(ids, fmt.Sprintf("n%03d", i))
	}
	e := examination{overview: new(api.OverviewResponse), checks: map[string]*api.CheckResponse{}, self: "router"}
	e.routers = map[string]*api.CheckResponse{"router": {Gossip: &api.GossipTrial{Alive: ids}}}
	for _, id := range ids[1:] {
		e.overview.Nodes = append(e.overview.Nodes, &api.NodeOverview{Member: &api.Member{Id: id}, Share: 0.005})
		e.checks[id] = &api.CheckResponse{
			Status:  new(api.StatusResponse),
			Origins: []*api.OriginTrial{{Mount: "lake", RootError: "refused " + id}},
			Gossip:  &api.GossipTrial{Alive: ids},
		}
	}
	e.checks["n001"].Gossip = &api.GossipTrial{Alive: ids[:200]}
	e.checks["n002"].Gossip = &api.GossipTrial{Alive: ids, Unanswered: ids[10:20]}
	e.checks["n003"].Status.Disks = []*api.Disk{{Dir: "/nvme", Fault: "I/O error"}}

	var got []string
	e.judge()
	for _, f := range e.report() {
		if f.GetSeverity() == Problem && f.GetRemedy() != "" {
			got = append(got, fmt.Sprintf("%d from %s: %s", len(f.GetMembers()), f.GetMembers()[0], f.GetText()))
		}
	}
	want := []string{
		"200 from n000: can't reach mount lake: refused n000",
		"1 from n002: gets no answer from n009, n010, n011, n012, n013 and 5 more to a ping over UDP",
		"1 from n001: doesn't see n199, which others do",
		"1 from n003: /nvme is out of service: I/O error",
	}
	if !slices.Equal(got, want) {
		t.Errorf("the problems are %q, want %q", got, want)
	}
}

func TestDoctorFlagsWeightsThatDontFitCapacities(t *testing.T) {
	for bigWeight, want := range map[int32]string{1: "[big small]", 4: "[small]", 8: "[]", 16: "[small]"} {
		e := examination{overview: new(api.OverviewResponse), checks: map[string]*api.CheckResponse{
			"small": {Status: &api.StatusResponse{CapacityBytes: 8 << 20}}, "big": {Status: &api.StatusResponse{CapacityBytes: 64 << 20}},
		}}
		for id, weight := range map[string]int32{"small": 1, "big": bigWeight, "silent": 9} {
			e.overview.Nodes = append(e.overview.Nodes, &api.NodeOverview{Member: &api.Member{Id: id, Weight: weight}, Share: 0.3})
		}
		e.weights()
		var flagged []string
		for _, f := range e.findings {
			flagged = append(flagged, f.GetMembers()...)
		}
		if slices.Sort(flagged); fmt.Sprint(flagged) != want {
			t.Errorf("at weights of 1 and %d, it flags %v, want %s", bigWeight, flagged, want)
		}
	}
}

func TestDoctorSuggestsTrustWhenChecksAreMostOfTheOriginsRequests(t *testing.T) {
	for _, c := range []struct {
		heads, gets   int64
		mount, remedy string
	}{
		{33, 3, "s3://lake", "immutable_for=1h&stale_if_error=1h"},
		{33, 3, "s3://lake?immutable_for=1h0m0s", "immutable=GLOB"},
		{33, 33, "s3://lake", ""},
		{3, 0, "s3://lake", ""},
	} {
		e := examination{checks: map[string]*api.CheckResponse{"a": {
			Status: &api.StatusResponse{Settings: map[string]string{"mount lake": c.mount}},
			Recent: &api.Tally{OriginRequests: map[string]int64{"head": c.heads, "get": c.gets}},
		}}}
		e.versionChecks()
		if got := e.findings[[2]string{"version_checks"}].GetRemedy(); !strings.Contains(got, c.remedy) || (got == "") != (c.remedy == "") {
			t.Errorf("%+v: the remedy is %q", c, got)
		}
	}
}
