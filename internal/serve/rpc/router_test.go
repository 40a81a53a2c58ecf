package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/serve/rpc"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/membership"
	"github.com/lakecache/lakecache/ring"
	"github.com/lakecache/lakecache/router"
	"github.com/lakecache/lakecache/wire"
)

// routerOver returns a router with a fixed view of that many nodes, and the mount "lake".
func routerOver(t testing.TB, nodes int) *rpc.Router {
	t.Helper()
	snapshot := &membership.Snapshot{Draining: []membership.Member{{ID: "going", Draining: true}}}
	var members []ring.Member
	for i := range nodes {
		id := fmt.Sprintf("n%03d", i)
		members = append(members, ring.Member{ID: id})
		snapshot.Nodes = append(snapshot.Nodes, membership.Member{ID: id, Weight: 1, Host: "host-" + id, HTTP: id + ":7070", GRPC: id + ":7071"})
	}
	var err error
	if snapshot.Ring, err = ring.New(members); err != nil {
		t.Fatal(err)
	}
	mounts, err := lake.NewMounts(lake.Mount{Name: "lake", URI: "s3://bucket/warehouse", ScopePattern: "{schema}/{table}"})
	if err != nil {
		t.Fatal(err)
	}
	return &rpc.Router{
		Snapshot: func() *membership.Snapshot { return snapshot },
		Mounts:   func(context.Context) (lake.Mounts, error) { return mounts, nil },
	}
}

func serveRouter(t testing.TB, r *rpc.Router) api.RouterClient {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	toStatus := func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		response, err := handle(ctx, req)
		return response, wire.Status(err)
	}
	server := grpc.NewServer(append(wire.ServerOptions(), grpc.ChainUnaryInterceptor(toStatus))...)
	api.RegisterRouterServer(server, r)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	conn, err := grpc.NewClient(listener.Addr().String(), append(wire.DialOptions(), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return api.NewRouterClient(conn)
}

func placeRequest(paths ...string) *api.PlaceRequest {
	req := new(api.PlaceRequest)
	for _, path := range paths {
		req.Splits = append(req.Splits, &api.Split{Path: path, Length: 1})
	}
	return req
}

func wantPlaceError(t *testing.T, c api.RouterClient, req *api.PlaceRequest, code codes.Code, text string) {
	t.Helper()
	if _, err := c.Place(t.Context(), req); status.Code(err) != code || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %v with %q", err, code, text)
	}
}

func TestRouterCluster(t *testing.T) {
	got, err := serveRouter(t, routerOver(t, 1)).Cluster(t.Context(), &api.ClusterRequest{})
	want := &api.ClusterResponse{
		Nodes:  []*api.Node{{Id: "n000", Host: "host-n000", Http: "n000:7070", Grpc: "n000:7071", Weight: 1}},
		Mounts: []*api.Mount{{Name: "lake", Uri: "s3://bucket/warehouse", ScopePattern: "{schema}/{table}"}},
	}
	if err != nil || !proto.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestRouterClusterHidesMounts(t *testing.T) {
	r := routerOver(t, 1)
	for visible, want := range map[lake.Path]int{"lake": 1, "pond": 0} {
		r.Listable = func(_ context.Context, root lake.Path) bool { return root == visible }
		if got, err := r.Cluster(t.Context(), &api.ClusterRequest{}); err != nil || len(got.GetMounts()) != want {
			t.Errorf("a caller who may see %s got %v, %v", visible, got, err)
		}
	}
}

func TestRouterPlace(t *testing.T) {
	r := routerOver(t, 3)
	r.Authorize = func(_ context.Context, p lake.Path) error {
		if !p.Within("lake/sales") {
			return fmt.Errorf("%s: %w", p, lake.ErrDenied)
		}
		return nil
	}
	c := serveRouter(t, r)

	order := r.Snapshot().Ring.Preferred(nil, "lake/sales/a", 0)
	req := placeRequest("lake/sales/a", "s3a://bucket/warehouse/sales/a", "/lake/sales/a", "lake/sales/a")
	req.MaxPerNode, req.Load = 2, map[string]int32{order[0]: 1}
	got, err := c.Place(t.Context(), req)
	if err != nil || len(got.GetNodes()) != 3 || len(got.GetPlacements()) != 4 {
		t.Fatalf("got %v, %v", got, err)
	}
	for i, choice := range []int{0, 1, 1, 2} {
		if want := (&api.Placement{Preferred: order[:2], Assigned: order[choice], CacheHere: choice < 2}); !proto.Equal(got.GetPlacements()[i], want) {
			t.Errorf("split %d: got %v, want %v", i, got.GetPlacements()[i], want)
		}
	}

	wantPlaceError(t, c, placeRequest("lake/sales/a", "lake/sales_pii/a"), codes.PermissionDenied, "splits[1]")
	wantPlaceError(t, c, placeRequest("s3://bucket/warehouse/hr/a"), codes.PermissionDenied, "splits[0]: lake/hr/a")
	wantPlaceError(t, c, placeRequest("lake/sales/../hr/a"), codes.InvalidArgument, "splits[0]")
	wantPlaceError(t, c, placeRequest("pond/a"), codes.NotFound, `splits[0]: unknown mount "pond"`)
	wantPlaceError(t, c, &api.PlaceRequest{Splits: []*api.Split{{Path: "lake/sales/a", Offset: -5}}}, codes.InvalidArgument, "offset -5")
	wantPlaceError(t, c, &api.PlaceRequest{Choices: 9}, codes.InvalidArgument, "choices is 9")
	wantPlaceError(t, c, placeRequest(slices.Repeat([]string{"lake/sales/a"}, router.MaxSplits+1)...), codes.InvalidArgument, "limit of 100000")
}

func TestRouterWithoutMounts(t *testing.T) {
	r := routerOver(t, 2)
	r.Mounts = func(context.Context) (lake.Mounts, error) { return lake.Mounts{}, errors.New("no node answered") }
	r.Authorize = func(_ context.Context, p lake.Path) error {
		if p == "lake/secret" {
			return lake.ErrDenied
		}
		return nil
	}
	c := serveRouter(t, r)

	got, err := c.Place(t.Context(), placeRequest("/lake/a"))
	if want := r.Snapshot().Ring.Preferred(nil, "lake/a", 0); err != nil || !slices.Equal(got.GetPlacements()[0].GetPreferred(), want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	wantPlaceError(t, c, placeRequest("lake/secret"), codes.PermissionDenied, "splits[0]")
	for _, uri := range []string{"s3://bucket/warehouse/a", "file:/data/a"} {
		wantPlaceError(t, c, placeRequest("lake/a", uri), codes.Unavailable, "splits[1]: an origin URI can't be placed")
	}
	if cluster, err := c.Cluster(t.Context(), &api.ClusterRequest{}); err != nil || len(cluster.GetNodes()) != 2 {
		t.Errorf("got %v, %v", cluster, err)
	}
}

func TestRouterWithoutNodes(t *testing.T) {
	c := serveRouter(t, routerOver(t, 0))
	wantPlaceError(t, c, placeRequest("lake/a"), codes.Unavailable, "no cache node is live")
	if cluster, err := c.Cluster(t.Context(), &api.ClusterRequest{}); err != nil || len(cluster.GetNodes()) != 0 {
		t.Errorf("got %v, %v", cluster, err)
	}
}

// BenchmarkRouterPlace times one call over loopback, for 10,000 splits of as many files on 200 nodes.
func BenchmarkRouterPlace(b *testing.B) {
	c := serveRouter(b, routerOver(b, 200))
	req := &api.PlaceRequest{MaxPerNode: 50}
	for i := range 10_000 {
		path := fmt.Sprintf("lake/sales.db/orders/day=%d/part-%05d.parquet", i%365, i)
		req.Splits = append(req.Splits, &api.Split{Path: path, Offset: 4, Length: lake.SectionBytes})
	}
	for b.Loop() {
		if _, err := c.Place(b.Context(), req); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N), "ms/call")
}
