package console

import (
	"context"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/fleet"
	"github.com/lakecache/lakecache/internal/serve/rpc"
)

// A meter is a node's Meter service. Unlike a status, its answer doesn't grow with the cluster.
type meter struct {
	api.UnimplementedMeterServer
	run     uint64
	started time.Time
	traffic func() *api.Traffic
}

// RegisterMeter lets routers sample a node's traffic, which must count from zero now.
func RegisterMeter(s *rpc.Server, traffic func() *api.Traffic) {
	s.Register(&api.Meter_ServiceDesc, &meter{run: rand.Uint64(), started: time.Now(), traffic: traffic}, rpc.Cluster, nil)
}

func (m *meter) Read(context.Context, *api.MeterRequest) (*api.MeterResponse, error) {
	return &api.MeterResponse{Run: m.run, Uptime: durationpb.New(time.Since(m.started)), Traffic: m.traffic()}, nil
}

// A Source reads every node's meter. It returns the answers by node ID, and how many gave none.
type Source func(context.Context) (meters map[string]*api.MeterResponse, missing int)

// FleetMeters returns the source that asks a cluster's nodes.
func FleetMeters(f *fleet.Fleet) Source {
	return func(ctx context.Context) (map[string]*api.MeterResponse, int) {
		answers, missing := fleet.Ask(ctx, f, func(ctx context.Context, conn *grpc.ClientConn) (*api.MeterResponse, error) {
			return api.NewMeterClient(conn).Read(ctx, &api.MeterRequest{})
		})
		meters := make(map[string]*api.MeterResponse, len(answers))
		for _, answer := range answers {
			meters[answer.Node.ID] = answer.Value
		}
		return meters, len(missing)
	}
}
