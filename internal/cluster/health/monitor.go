package health

import (
	"context"

	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/fleet"
	"github.com/lakecache/lakecache/membership"
)

// A Monitor is a router's Overview service.
type Monitor struct {
	api.UnimplementedOverviewServer
	Fleet *fleet.Fleet
	// Self is the router's own part.
	Self *Checkup

	rounds singleflight.Group // so that many open consoles cost the nodes no more than one
}

// Overview implements [api.OverviewServer].
func (m *Monitor) Overview(ctx context.Context, _ *api.OverviewRequest) (*api.OverviewResponse, error) {
	response, _, _ := m.rounds.Do("overview", func() (any, error) {
		return m.examine(context.WithoutCancel(ctx), false).overview, nil
	})
	return response.(*api.OverviewResponse), nil
}

// Doctor implements [api.OverviewServer].
func (m *Monitor) Doctor(ctx context.Context, _ *api.DoctorRequest) (*api.DoctorResponse, error) {
	e := m.examine(ctx, true)
	return &api.DoctorResponse{Findings: e.report(), Missing: e.overview.GetMissing(), Verdict: e.overview.GetVerdict()}, nil
}

// examine asks every member, and judges their answers.
func (m *Monitor) examine(ctx context.Context, trials bool) *examination {
	request, snapshot := &api.CheckRequest{Trials: trials}, m.Fleet.Snapshot()
	own := make(chan *api.CheckResponse, 1)
	go func() {
		check, _ := m.Self.Check(ctx, request) // only a node's status can fail
		own <- check
	}()
	pinned := &fleet.Fleet{Snapshot: func() *membership.Snapshot { return snapshot }, Conn: m.Fleet.Conn}
	answers, _ := fleet.Ask(ctx, pinned, func(ctx context.Context, conn *grpc.ClientConn) (*api.CheckResponse, error) {
		return api.NewCheckupClient(conn).Check(ctx, request)
	})
	checks := make(map[string]*api.CheckResponse, len(answers))
	for _, answer := range answers {
		checks[answer.Node.ID] = answer.Value
	}
	e := &examination{
		overview: overviewOf(snapshot, checks), checks: checks,
		self: snapshot.Self.ID, routers: map[string]*api.CheckResponse{snapshot.Self.ID: <-own},
	}
	e.judge()
	return e
}
