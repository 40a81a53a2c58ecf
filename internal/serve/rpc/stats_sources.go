package rpc

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/fleet"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/wire"
)

// validText makes a name fit for protobuf, which refuses a whole message for one string that isn't
// UTF-8. A query ID from an HTTP header can be any bytes.
func validText(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

// NodeStats returns the figures of one node.
func NodeStats(n *node.Node) StatsSource { return nodeStats{n} }

type nodeStats struct{ node *node.Node }

func (s nodeStats) Query(_ context.Context, id string) ([]lake.Figures, []string) {
	if figures, ok := s.node.Query(id); ok {
		return []lake.Figures{figures}, nil
	}
	return nil, nil
}

func (s nodeStats) Queries(_ context.Context, limit int) ([]lake.Figures, []string) {
	return s.node.Queries(limit), nil
}

func (s nodeStats) Tables(_ context.Context, window time.Duration) ([]lake.Figures, []string) {
	return s.node.Tables(window), nil
}

func (s nodeStats) Clients(_ context.Context, window time.Duration) ([]lake.Figures, []string) {
	return s.node.Clients(window), nil
}

func (s nodeStats) SlowReads(context.Context) (reads []*api.SlowRead, _ []string) {
	for _, r := range s.node.SlowReads() {
		reads = append(reads, &api.SlowRead{
			Node: s.node.ID(), Path: string(r.Path), Offset: r.Offset, Length: r.Length,
			QueryId: validText(r.QueryID), Client: r.Client, Ended: timestamppb.New(r.Ended), Tally: wire.Tally(r.Tally),
		})
	}
	return reads, nil
}

// FleetStats returns the figures of every node.
func FleetStats(f *fleet.Fleet) StatsSource { return fleetStats{f} }

type fleetStats struct{ fleet *fleet.Fleet }

func (s fleetStats) gather(ctx context.Context, call func(context.Context, api.StatsClient) (*api.FiguresResponse, error)) (rows []lake.Figures, _ []string) {
	answers, missing := fleet.Ask(ctx, s.fleet, func(ctx context.Context, conn *grpc.ClientConn) (*api.FiguresResponse, error) {
		return call(ctx, api.NewStatsClient(conn))
	})
	for _, answer := range answers {
		for _, row := range answer.Value.GetRows() {
			rows = append(rows, parseFigures(row))
		}
	}
	return rows, missing
}

func (s fleetStats) Query(ctx context.Context, id string) ([]lake.Figures, []string) {
	return s.gather(ctx, func(ctx context.Context, c api.StatsClient) (*api.FiguresResponse, error) {
		response, err := c.Query(ctx, &api.QueryRequest{Id: id})
		if status.Code(err) == codes.NotFound {
			return nil, nil
		}
		return &api.FiguresResponse{Rows: []*api.Figures{response.GetFigures()}}, err
	})
}

func (s fleetStats) Queries(ctx context.Context, limit int) ([]lake.Figures, []string) {
	return s.gather(ctx, func(ctx context.Context, c api.StatsClient) (*api.FiguresResponse, error) {
		return c.Queries(ctx, &api.QueriesRequest{Limit: int32(limit)})
	})
}

func (s fleetStats) Tables(ctx context.Context, window time.Duration) ([]lake.Figures, []string) {
	return s.gather(ctx, func(ctx context.Context, c api.StatsClient) (*api.FiguresResponse, error) {
		return c.TopTables(ctx, &api.TopRequest{Window: durationpb.New(window)})
	})
}

func (s fleetStats) Clients(ctx context.Context, window time.Duration) ([]lake.Figures, []string) {
	return s.gather(ctx, func(ctx context.Context, c api.StatsClient) (*api.FiguresResponse, error) {
		return c.TopClients(ctx, &api.TopRequest{Window: durationpb.New(window)})
	})
}

func (s fleetStats) SlowReads(ctx context.Context) (reads []*api.SlowRead, _ []string) {
	answers, missing := fleet.Ask(ctx, s.fleet, func(ctx context.Context, conn *grpc.ClientConn) (*api.SlowReadsResponse, error) {
		return api.NewStatsClient(conn).SlowReads(ctx, &api.SlowReadsRequest{})
	})
	for _, answer := range answers {
		reads = append(reads, answer.Value.GetReads()...)
	}
	return reads, missing
}
