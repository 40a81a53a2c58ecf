package rpc

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/wire"
)

const (
	defaultQueries, maxQueries = 50, 1000
	defaultWindow, maxWindow   = 5 * time.Minute, 15 * time.Minute
)

// A StatsSource has the figures of one node, or of all. Each call also returns the IDs of the nodes
// that are left out. Rows may share a name, and come in any order.
type StatsSource interface {
	Query(ctx context.Context, id string) ([]lake.Figures, []string)
	Queries(ctx context.Context, limit int) ([]lake.Figures, []string)
	Tables(ctx context.Context, window time.Duration) ([]lake.Figures, []string)
	Clients(ctx context.Context, window time.Duration) ([]lake.Figures, []string)
	SlowReads(ctx context.Context) ([]*api.SlowRead, []string)
}

// Stats is the Stats service. It sums its source's rows, and shows each caller its own.
type Stats struct {
	api.UnimplementedStatsServer
	Source StatsSource
}

// Register adds the service to a server.
func (s *Stats) Register(server *Server) {
	server.Register(&api.Stats_ServiceDesc, s, Clients, Routes{
		"Query": "GET /v1/queries/{id...}", "Queries": "GET /v1/queries",
		"TopTables": "GET /v1/top/tables", "TopClients": "GET /v1/top/clients", "SlowReads": "GET /v1/slow-reads",
	})
}

// owns reports whether the caller may see the reads of a client: its own, or anyone's if it may
// read everything.
func owns(ctx context.Context, client string) bool {
	caller := callerOf(ctx)
	return caller.May(auth.Read, "") || client != "" && client == caller.Name
}

// Query implements [api.StatsServer].
func (s *Stats) Query(ctx context.Context, request *api.QueryRequest) (*api.QueryResponse, error) {
	id := request.GetId()
	if id == "" || len(id) > lake.MaxQueryIDBytes {
		return nil, fmt.Errorf("%w: a query ID has 1 to %d bytes", lake.ErrInvalid, lake.MaxQueryIDBytes)
	}
	rows, missing := s.Source.Query(ctx, id)
	sum := lake.Figures{Name: id}
	for _, row := range rows {
		if owns(ctx, row.Client) {
			sum.Add(row)
		}
	}
	if sum.Tally == (lake.Tally{}) && len(missing) == 0 {
		return nil, status.Errorf(codes.NotFound, "no recent read had the query ID %q", id)
	}
	return &api.QueryResponse{
		Id: id, CacheBytes: sum.CacheBytes(), PeerBytes: sum.PeerBytes(), OriginBytes: sum.OriginBytes(),
		Figures: figuresMessage(sum), Missing: missing,
	}, nil
}

// Queries implements [api.StatsServer].
func (s *Stats) Queries(ctx context.Context, request *api.QueriesRequest) (*api.FiguresResponse, error) {
	limit := cmp.Or(int(request.GetLimit()), defaultQueries)
	if limit < 0 || limit > maxQueries {
		return nil, fmt.Errorf("%w: the limit is from 1 to %d", lake.ErrInvalid, maxQueries)
	}
	// A query that is recent on one node may be further down another's list.
	rows, missing := s.Source.Queries(ctx, maxQueries)
	rows = sumByName(rows, func(f lake.Figures) bool { return owns(ctx, f.Client) })
	slices.SortStableFunc(rows, func(a, b lake.Figures) int { return b.Last.Compare(a.Last) })
	return figuresResponse(rows[:min(len(rows), limit)], missing), nil
}

// TopTables implements [api.StatsServer].
func (s *Stats) TopTables(ctx context.Context, request *api.TopRequest) (*api.FiguresResponse, error) {
	return top(ctx, request, s.Source.Tables, func(f lake.Figures) bool { return callerOf(ctx).MaySeeScope(lake.Scope(f.Name)) })
}

// TopClients implements [api.StatsServer].
func (s *Stats) TopClients(ctx context.Context, request *api.TopRequest) (*api.FiguresResponse, error) {
	return top(ctx, request, s.Source.Clients, func(f lake.Figures) bool { return owns(ctx, f.Name) })
}

func top(ctx context.Context, request *api.TopRequest, source func(context.Context, time.Duration) ([]lake.Figures, []string),
	visible func(lake.Figures) bool,
) (*api.FiguresResponse, error) {
	window := cmp.Or(request.GetWindow().AsDuration(), defaultWindow)
	if window < 0 || window > maxWindow {
		return nil, fmt.Errorf("%w: the window is at most %v", lake.ErrInvalid, maxWindow)
	}
	rows, missing := source(ctx, window)
	rows = sumByName(rows, visible)
	slices.SortStableFunc(rows, func(a, b lake.Figures) int { return cmp.Compare(b.Delivered(), a.Delivered()) })
	return figuresResponse(rows, missing), nil
}

// SlowReads implements [api.StatsServer].
func (s *Stats) SlowReads(ctx context.Context, _ *api.SlowReadsRequest) (*api.SlowReadsResponse, error) {
	reads, missing := s.Source.SlowReads(ctx)
	reads = slices.DeleteFunc(reads, func(r *api.SlowRead) bool { return !owns(ctx, r.GetClient()) })
	slices.SortFunc(reads, func(a, b *api.SlowRead) int { return b.GetEnded().AsTime().Compare(a.GetEnded().AsTime()) })
	return &api.SlowReadsResponse{Reads: reads[:min(len(reads), maxQueries)], Missing: missing}, nil
}

// sumByName adds up the visible rows that share a name, and sorts them by it.
func sumByName(rows []lake.Figures, visible func(lake.Figures) bool) []lake.Figures {
	slices.SortFunc(rows, func(a, b lake.Figures) int { return cmp.Compare(a.Name, b.Name) })
	var sums []lake.Figures
	for _, row := range rows {
		switch {
		case !visible(row):
		case len(sums) > 0 && sums[len(sums)-1].Name == row.Name:
			sums[len(sums)-1].Add(row)
		default:
			sums = append(sums, row)
		}
	}
	return sums
}

func figuresResponse(rows []lake.Figures, missing []string) *api.FiguresResponse {
	out := &api.FiguresResponse{Missing: missing}
	for _, row := range rows {
		out.Rows = append(out.Rows, figuresMessage(row))
	}
	return out
}

func figuresMessage(f lake.Figures) *api.Figures {
	m := &api.Figures{Name: validText(f.Name), Client: f.Client, Tally: wire.Tally(f.Tally), Errors: f.Errors}
	if f.Tally != (lake.Tally{}) {
		m.First, m.Last = timestamppb.New(f.First), timestamppb.New(f.Last)
	}
	return m
}

func parseFigures(m *api.Figures) lake.Figures {
	return lake.Figures{
		Name: m.GetName(), Client: m.GetClient(), Tally: wire.ParseTally(m.GetTally()), Errors: m.GetErrors(),
		First: m.GetFirst().AsTime(), Last: m.GetLast().AsTime(),
	}
}
