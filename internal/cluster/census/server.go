package census

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/upkeep"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/membership"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/ring"
)

const (
	// One answer has at most maxFiles, and all that a node is given have at most maxFilesInAll.
	maxFiles, maxFilesInAll = 512 << 10, 8 << 20

	// A list serves for this long for each extent that had to be looked at. So a small cache always
	// answers afresh, and a large one spends about 1% of a core.
	keepPerExtent = 50 * time.Microsecond
)

// A Cache is the part of a [node.Node] that a [Server] needs.
type Cache interface {
	Status() node.Status
	Mounts() lake.Mounts
	Extents() iter.Seq[node.Extent]
}

// A Server is the answering side.
type Server struct {
	api.UnimplementedCensusServer
	cache    Cache
	snapshot func() *membership.Snapshot

	turn chan struct{} // holds a token while someone uses last
	last list
}

// A list is what a node holds of the other nodes' sections.
type list struct {
	snapshot *membership.Snapshot
	expires  time.Time
	byOwner  map[string][]uint32
}

// NewServer returns the Census service of a node.
func NewServer(cache Cache, snapshot func() *membership.Snapshot) *Server {
	return &Server{cache: cache, snapshot: snapshot, turn: make(chan struct{}, 1)}
}

// Take implements [api.CensusServer].
func (s *Server) Take(ctx context.Context, request *api.CensusRequest) (*api.CensusResponse, error) {
	snapshot, status := s.snapshot(), s.cache.Status()
	agreed := snapshot.Ring.Fingerprint() == request.GetRing()
	if status.Files == 0 {
		return &api.CensusResponse{Complete: true, Provisional: !agreed}, nil
	}
	if !agreed || status.Restoring {
		return &api.CensusResponse{Provisional: true}, nil
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s.last.snapshot != snapshot || !time.Now().Before(s.last.expires) {
		s.last = s.list(snapshot)
	}
	files := s.last.byOwner[request.GetOwner()]
	if len(files) > min(maxFiles, maxFilesInAll/max(len(snapshot.Nodes), 1)) {
		return &api.CensusResponse{}, nil
	}
	return &api.CensusResponse{Files: files, Complete: true}, nil
}

func (s *Server) list(snapshot *membership.Snapshot) list {
	l := list{snapshot: snapshot, byOwner: map[string][]uint32{}}
	mounts, ids := s.cache.Mounts(), make([]string, 0, ring.Choices)
	var last node.Extent
	var keep time.Duration
	for x := range s.cache.Extents() {
		keep += keepPerExtent
		if x.Path == last.Path && lake.Section(x.Offset) == lake.Section(last.Offset) {
			continue
		}
		last = x
		ids = snapshot.Ring.Preferred(ids[:0], string(x.Path), lake.Section(x.Offset))
		if len(ids) == 0 || ids[0] == snapshot.Self.ID {
			continue
		}
		if uri, err := upkeep.URIOf(mounts, x.Path); err == nil {
			l.byOwner[ids[0]] = append(l.byOwner[ids[0]], hashOf(uri))
		}
	}
	for owner, files := range l.byOwner {
		slices.Sort(files)
		l.byOwner[owner] = slices.Compact(files)
	}
	l.expires = time.Now().Add(keep)
	return l
}
