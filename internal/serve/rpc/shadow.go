package rpc

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/policy/shadow"
)

// NodeShadow is a node's Shadow service.
type NodeShadow struct {
	api.UnimplementedShadowServer
	// Current returns the node's report as of now.
	Current func() shadow.Report
}

// Report implements [api.ShadowServer].
func (s *NodeShadow) Report(context.Context, *api.ShadowRequest) (*api.ShadowResponse, error) {
	return shadowToAPI(s.Current(), nil), nil
}

// Advise implements [api.ShadowServer].
func (s *NodeShadow) Advise(context.Context, *api.AdviseRequest) (*api.AdviseResponse, error) {
	return adviceToAPI(s.Current(), nil), nil
}

// RouterShadow is a router's Shadow service, which merges the nodes' reports.
type RouterShadow struct {
	api.UnimplementedShadowServer
	// AskNodes calls Report on every node. It returns the answers, and the IDs of those that gave none.
	AskNodes func(context.Context) (answers []*api.ShadowResponse, missing []string)
}

// Report implements [api.ShadowServer].
func (s *RouterShadow) Report(ctx context.Context, _ *api.ShadowRequest) (*api.ShadowResponse, error) {
	return shadowToAPI(s.merged(ctx)), nil
}

// Advise implements [api.ShadowServer]. It fails if no node answers.
func (s *RouterShadow) Advise(ctx context.Context, _ *api.AdviseRequest) (*api.AdviseResponse, error) {
	report, missing := s.merged(ctx)
	if report.Nodes == 0 {
		return nil, status.Errorf(codes.Unavailable, "no cache node answered, of %d asked, so there is nothing to advise from", len(missing))
	}
	return adviceToAPI(report, missing), nil
}

func (s *RouterShadow) merged(ctx context.Context) (shadow.Report, []string) {
	answers, missing := s.AskNodes(ctx)
	reports := make([]shadow.Report, len(answers))
	for i, answer := range answers {
		reports[i] = shadowFromAPI(answer)
	}
	return shadow.Merge(reports...), missing
}

func adviceToAPI(r shadow.Report, missing []string) *api.AdviseResponse {
	a := shadow.Advise(r)
	return &api.AdviseResponse{Policy: a.Policy, HitRate: a.HitRate, AdmitAllHitRate: a.AdmitAllHitRate, Missing: missing}
}

// shadowToAPI shares r's slices.
func shadowToAPI(r shadow.Report, missing []string) *api.ShadowResponse {
	out := &api.ShadowResponse{
		Nodes: int32(r.Nodes), CapacityBytes: r.CapacityBytes, WindowSeconds: int64(r.Window / time.Second),
		ReadBytes: r.ReadBytes, Missing: missing,
	}
	for _, t := range r.Tables {
		table := &api.ShadowTable{
			Scope: string(t.Scope), ReadBytes: t.ReadBytes, WorkingSetBytes: t.WorkingSetBytes,
			Changes: t.Changes, HitBytes: t.HitBytes,
		}
		for i := range t.Tiers {
			tier := &t.Tiers[i]
			table.Tiers = append(table.Tiers, &api.ShadowTier{
				Index: int32(tier.Index), ReadBytes: tier.ReadBytes, PassBytes: tier.PassBytes,
				HitBytes: tier.HitBytes[:], WrittenBytes: tier.WrittenBytes[:], HeldBytes: tier.HeldBytes[:],
			})
		}
		for i := len(out.CurveSizeBytes); i < len(t.HitBytes); i++ {
			out.CurveSizeBytes = append(out.CurveSizeBytes, shadow.CurveSize(i))
		}
		out.Tables = append(out.Tables, table)
	}
	return out
}

// shadowFromAPI drops tiers that this release doesn't know.
func shadowFromAPI(in *api.ShadowResponse) shadow.Report {
	r := shadow.Report{
		Nodes: int(in.GetNodes()), CapacityBytes: in.GetCapacityBytes(),
		Window: time.Duration(in.GetWindowSeconds()) * time.Second, ReadBytes: in.GetReadBytes(),
	}
	for _, t := range in.GetTables() {
		table := shadow.Table{
			Scope: lake.Scope(t.GetScope()), ReadBytes: t.GetReadBytes(), WorkingSetBytes: t.GetWorkingSetBytes(),
			Changes: t.GetChanges(), HitBytes: t.GetHitBytes(),
		}
		for _, from := range t.GetTiers() {
			tier := shadow.Tier{Index: int(from.GetIndex()), ReadBytes: from.GetReadBytes(), PassBytes: from.GetPassBytes()}
			copy(tier.HitBytes[:], from.GetHitBytes())
			copy(tier.WrittenBytes[:], from.GetWrittenBytes())
			copy(tier.HeldBytes[:], from.GetHeldBytes())
			if tier.Index >= 0 && tier.Index < shadow.Tiers {
				table.Tiers = append(table.Tiers, tier)
			}
		}
		r.Tables = append(r.Tables, table)
	}
	return r
}
