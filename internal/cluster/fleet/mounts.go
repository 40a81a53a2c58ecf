package fleet

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/membership"
)

const (
	// mountAskers is how many nodes with the same settings are asked, in case some are down.
	mountAskers = 3
	// mountRetry is the pause between questions about the same settings.
	mountRetry = 5 * time.Second
)

// Mounts learns the cluster's mounts from its nodes. Nodes that gossip the same hash of their
// settings have the same mounts, so it asks only when it meets a new hash.
type Mounts struct {
	Fleet *Fleet

	mu    sync.Mutex // held while asking, so that callers share the question
	known map[uint64]learned
}

type learned struct {
	mounts []*api.Mount // nil if no node answered
	at     time.Time
	// settled says that a second answer has come. The first may be from a node whose mounts had just
	// changed, ahead of the hash in its gossip.
	settled bool
}

// Get returns the mounts of the live nodes, with only their names, URIs and scope patterns. If
// nodes disagree on a name, the first in order of ID has the say.
func (m *Mounts) Get(ctx context.Context) (lake.Mounts, error) {
	var hashes []uint64
	alike := map[uint64][]membership.Member{}
	for _, node := range m.Fleet.Snapshot().Nodes {
		if alike[node.Settings] == nil {
			hashes = append(hashes, node.Settings)
		}
		alike[node.Settings] = append(alike[node.Settings], node)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.known == nil {
		m.known = map[uint64]learned{}
	}
	maps.DeleteFunc(m.known, func(hash uint64, _ learned) bool { return alike[hash] == nil })
	var mounts []lake.Mount
	for _, hash := range hashes {
		if l := m.known[hash]; !l.settled && time.Since(l.at) >= mountRetry {
			if told := m.ask(ctx, alike[hash]); told != nil {
				l.mounts, l.settled = told, l.mounts != nil
			}
			l.at = time.Now()
			m.known[hash] = l
		}
		for _, mount := range m.known[hash].mounts {
			if !slices.ContainsFunc(mounts, func(other lake.Mount) bool { return other.Name == mount.GetName() }) {
				mounts = append(mounts, lake.Mount{Name: mount.GetName(), URI: mount.GetUri(), ScopePattern: mount.GetScopePattern()})
			}
		}
	}
	if len(mounts) == 0 {
		return lake.Mounts{}, errors.New("no cache node has told its mounts")
	}
	return lake.NewMounts(mounts...)
}

func (m *Mounts) ask(ctx context.Context, nodes []membership.Member) []*api.Mount {
	// Other callers wait for this answer, so it mustn't end with the one who happened to ask.
	ctx, answered := context.WithTimeout(context.WithoutCancel(ctx), Timeout)
	defer answered()
	answers, _ := askEach(ctx, m.Fleet, nodes[:min(len(nodes), mountAskers)],
		func(ctx context.Context, conn *grpc.ClientConn) ([]*api.Mount, error) {
			status, err := api.NewAdminClient(conn).Status(ctx, &api.StatusRequest{}, grpc.WaitForReady(true))
			if err == nil {
				answered()
			}
			return status.GetMounts(), err
		})
	if len(answers) == 0 {
		return nil
	}
	return answers[0].Value
}
