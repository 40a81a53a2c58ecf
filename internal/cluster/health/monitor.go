package health

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/fleet"
	"github.com/lakecache/lakecache/membership"
)

// settleTime is how long members may disagree after one has come or gone.
const settleTime = 5 * time.Second

// A Monitor is a router's Overview and Roster services.
type Monitor struct {
	api.UnimplementedOverviewServer
	api.UnimplementedRosterServer
	Fleet *fleet.Fleet
	// RouterConn is the fleet's Conn for the other routers.
	RouterConn func(id string) (*grpc.ClientConn, error)
	Gossip     *membership.Gossip
	// Self is the router's own part.
	Self *Checkup

	rounds singleflight.Group // so that many open consoles cost the nodes no more than one
	latest atomic.Pointer[api.Verdict]
}

// Overview implements [api.OverviewServer].
func (m *Monitor) Overview(ctx context.Context, _ *api.OverviewRequest) (*api.OverviewResponse, error) {
	return m.overview(ctx), nil
}

func (m *Monitor) overview(ctx context.Context) *api.OverviewResponse {
	response, _, _ := m.rounds.Do("overview", func() (any, error) { return m.examine(ctx, false).overview, nil })
	return response.(*api.OverviewResponse)
}

// Doctor implements [api.OverviewServer].
func (m *Monitor) Doctor(ctx context.Context, _ *api.DoctorRequest) (*api.DoctorResponse, error) {
	e := m.examine(ctx, true)
	return &api.DoctorResponse{Findings: e.report(), Missing: e.overview.GetMissing(), Verdict: e.overview.GetVerdict()}, nil
}

// Dismiss implements [api.RosterServer]. The next overview leaves the node out.
func (m *Monitor) Dismiss(ctx context.Context, request *api.DismissRequest) (*api.DismissResponse, error) {
	id, snapshot := request.GetNode(), m.Fleet.Snapshot()
	if _, live := snapshot.Node(id); live {
		return nil, status.Errorf(codes.FailedPrecondition, "node %s is alive by the gossip; stop it first, or wait until it shows as lost", id)
	}
	if !m.Gossip.Dismiss(id) {
		return nil, status.Errorf(codes.NotFound, "no node that is lost or has left has the ID %.200q", id)
	}
	for slices.ContainsFunc(snapshot.Absent, func(a membership.Absence) bool { return a.ID == id }) {
		select {
		case <-snapshot.Changed:
			snapshot = m.Fleet.Snapshot()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return &api.DismissResponse{Node: id}, nil
}

// examine asks every member, and judges their answers.
func (m *Monitor) examine(ctx context.Context, trials bool) *examination {
	ctx = context.WithoutCancel(ctx) // a caller who leaves must not make the members seem silent
	request, snapshot := &api.CheckRequest{Trials: trials}, m.Fleet.Snapshot()
	e := &examination{self: snapshot.Self.ID, settling: time.Since(snapshot.Since) < settleTime}
	for _, a := range snapshot.Absent {
		if a.Left && !a.Draining {
			e.undrained = append(e.undrained, a.ID)
		}
	}
	otherRouters := slices.DeleteFunc(slices.Clone(snapshot.Routers), func(r membership.Member) bool { return r.ID == e.self })

	var own *api.CheckResponse
	var wg sync.WaitGroup
	wg.Go(func() { own, _ = m.Self.Check(ctx, request) }) // only a node's status can fail
	wg.Go(func() { e.twins = m.Gossip.Twins() })
	wg.Go(func() { e.routers = checkAll(ctx, otherRouters, m.RouterConn, request) })
	e.checks = checkAll(ctx, slices.Concat(snapshot.Nodes, snapshot.Draining), m.Fleet.Conn, request)
	wg.Wait()

	e.routers[e.self], e.overview = own, overviewOf(snapshot, e.checks)
	e.judge()
	m.latest.Store(e.overview.GetVerdict())
	return e
}

// checkAll returns the answers of some members, by ID.
func checkAll(ctx context.Context, members []membership.Member, conn func(string) (*grpc.ClientConn, error), request *api.CheckRequest) map[string]*api.CheckResponse {
	some := &fleet.Fleet{Snapshot: func() *membership.Snapshot { return &membership.Snapshot{Nodes: members} }, Conn: conn}
	answers, _ := fleet.Ask(ctx, some, func(ctx context.Context, conn *grpc.ClientConn) (*api.CheckResponse, error) {
		return api.NewCheckupClient(conn).Check(ctx, request)
	})
	checks := make(map[string]*api.CheckResponse, len(answers))
	for _, answer := range answers {
		checks[answer.Node.ID] = answer.Value
	}
	return checks
}
