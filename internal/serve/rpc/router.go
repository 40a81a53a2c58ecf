package rpc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/membership"
	"github.com/lakecache/lakecache/ring"
	"github.com/lakecache/lakecache/router"
)

var errNoMounts = errors.New("an origin URI can't be placed until a node has told the router its mounts")

// Router serves [api.RouterServer]. Its errors are gRPC statuses or wrap one of lake's.
type Router struct {
	api.UnimplementedRouterServer

	// Snapshot returns the current view of the cluster.
	Snapshot func() *membership.Snapshot
	// Mounts returns the cluster's mounts, and is called once a request. While it fails, paths of the
	// form mount/key are placed unchecked.
	Mounts func(context.Context) (lake.Mounts, error)
	// Authorize refuses a path that the caller may not read. Nil allows all.
	Authorize func(context.Context, lake.Path) error
	// Listable reports whether the caller may see a mount, given its root. Nil shows all.
	Listable func(context.Context, lake.Path) bool
}

// Cluster lists the nodes on the ring, and the mounts that the caller may see, if they are known.
func (r *Router) Cluster(ctx context.Context, _ *api.ClusterRequest) (*api.ClusterResponse, error) {
	response := &api.ClusterResponse{Nodes: ringNodes(r.Snapshot())}
	if len(response.Nodes) == 0 {
		return response, nil
	}
	if mounts, err := r.Mounts(ctx); err == nil {
		for _, m := range r.withOwnBuckets(ctx, mounts) {
			if r.Listable == nil || r.Listable(ctx, m.Path("")) {
				response.Mounts = append(response.Mounts, &api.Mount{Name: m.Name, Uri: m.URI, ScopePattern: m.ScopePattern})
			}
		}
	}
	return response, nil
}

// withOwnBuckets returns the mounts, and those that wildcards have for the caller's prefixes: a key for a
// few buckets doesn't see the wildcard.
func (r *Router) withOwnBuckets(ctx context.Context, mounts lake.Mounts) []*lake.Mount {
	all := slices.Collect(mounts.All())
	if r.Listable == nil || !slices.ContainsFunc(all, (*lake.Mount).IsWildcard) {
		return all
	}
	caller := callerOf(ctx)
	for _, prefix := range slices.Concat(caller.Prefixes(auth.Read), caller.Prefixes(auth.Write)) {
		m, err := mounts.Get(prefix.Mount())
		if err == nil && !slices.ContainsFunc(all, func(other *lake.Mount) bool { return other.Name == m.Name }) {
			all = append(all, m)
		}
	}
	return all
}

// Place assigns splits to nodes by soft affinity. One bad split fails the request.
func (r *Router) Place(ctx context.Context, req *api.PlaceRequest) (*api.PlaceResponse, error) {
	if err := router.CheckCount(len(req.GetSplits())); err != nil {
		return nil, err
	}
	splits := make([]router.Split, len(req.GetSplits()))
	for i, split := range req.GetSplits() {
		splits[i] = router.Split{Path: split.GetPath(), Offset: split.GetOffset(), Length: split.GetLength()}
	}
	affinity := ring.Affinity{Load: map[string]int{}, MaxPerNode: int(req.GetMaxPerNode()), Choices: int(req.GetChoices())}
	for id, n := range req.GetLoad() {
		affinity.Load[id] = int(n)
	}

	resolve := r.resolver(ctx) // first, since it may wait and the snapshot should be fresh
	snapshot := r.Snapshot()
	placements, err := router.Place(snapshot.Ring, resolve, splits, affinity)
	if errors.Is(err, ring.ErrEmpty) || errors.Is(err, errNoMounts) {
		return nil, status.Error(codes.Unavailable, err.Error())
	} else if err != nil {
		return nil, err
	}

	response := &api.PlaceResponse{Placements: make([]*api.Placement, len(placements)), Nodes: ringNodes(snapshot)}
	messages := make([]api.Placement, len(placements))
	for i, p := range placements {
		m := &messages[i]
		m.Preferred, m.Assigned, m.CacheHere = p.Preferred, p.Assigned, p.CacheHere
		response.Placements[i] = m
	}
	return response, nil
}

// resolver returns the way to a canonical path that the caller may read, for one request.
func (r *Router) resolver(ctx context.Context) router.Resolver {
	mounts, unknown := r.Mounts(ctx)
	return func(pathOrURI string) (path lake.Path, err error) {
		if unknown == nil {
			path, err = mounts.Resolve(pathOrURI)
		} else {
			path, err = resolveWithoutMounts(pathOrURI, unknown)
		}
		if err == nil && r.Authorize != nil {
			err = r.Authorize(ctx, path)
		}
		return path, err
	}
}

func resolveWithoutMounts(pathOrURI string, cause error) (lake.Path, error) {
	// A mount's name has no colon, and a URI's scheme ends in one.
	if first, _, _ := strings.Cut(pathOrURI, "/"); strings.HasSuffix(first, ":") {
		return "", fmt.Errorf("%w: %w", errNoMounts, cause)
	}
	return lake.ParsePath(pathOrURI)
}

func ringNodes(snapshot *membership.Snapshot) []*api.Node {
	nodes := make([]*api.Node, len(snapshot.Nodes))
	for i, m := range snapshot.Nodes {
		nodes[i] = &api.Node{Id: m.ID, Host: m.Host, Http: m.HTTP, Grpc: m.GRPC, Weight: int32(m.Weight)}
	}
	return nodes
}
