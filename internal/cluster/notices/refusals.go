package notices

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/membership"
)

// maxOwed bounds the files that one node has yet to hear of. Past it, the node is told of their mounts.
const maxOwed = 4096

// Refusals tells the other nodes of files that the origin has refused this one or no longer has, so that none
// of them serves its copy stale. No one waits for that, and a node that is away is told when it returns. It is
// safe for concurrent use.
type Refusals struct {
	cfg Config

	mu      sync.Mutex                     // leaf lock
	owed    map[string]map[string]struct{} // origin URIs, by node ID
	sending map[string]map[string]struct{} // likewise, in calls under way
}

// NewRefusals returns Refusals that call through the listener's configuration.
func NewRefusals(l *Listener) *Refusals {
	return &Refusals{cfg: l.cfg, owed: map[string]map[string]struct{}{}, sending: map[string]map[string]struct{}{}}
}

// Add queues word of an origin URI, which is within the root of a mount. It doesn't block.
func (r *Refusals) Add(uri, root string) {
	s := r.cfg.Snapshot()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range slices.Concat(s.Nodes, s.Draining, s.Lost) {
		switch {
		case m.ID == r.cfg.Cache.ID() || m.Role != membership.Node:
		case len(r.owed[m.ID])+len(r.sending[m.ID]) < maxOwed:
			r.owe(m.ID, uri)
		default:
			r.owe(m.ID, root)
		}
	}
}

// owe needs mu.
func (r *Refusals) owe(id, uri string) {
	if r.owed[id] == nil {
		r.owed[id] = map[string]struct{}{}
	}
	r.owed[id][uri] = struct{}{}
}

// Run sends what is queued until ctx ends, in one call to each node at a time.
func (r *Refusals) Run(ctx context.Context) error {
	var calls sync.WaitGroup
	defer calls.Wait()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(tick):
		}
		s := r.cfg.Snapshot()
		r.mu.Lock()
		for id, uris := range r.owed {
			if _, live := s.Node(id); live && r.sending[id] == nil {
				r.sending[id] = uris
				delete(r.owed, id)
				calls.Go(func() { r.send(ctx, id, uris) })
			} else if !knows(s, id) {
				delete(r.owed, id)
			}
		}
		r.mu.Unlock()
	}
}

func (r *Refusals) send(ctx context.Context, id string, uris map[string]struct{}) {
	ctx, cancel := context.WithTimeout(ctx, minLease)
	defer cancel()
	_, err := r.cfg.Call(ctx, id, &api.ForgetRequest{Paths: slices.Collect(maps.Keys(uris))})
	r.mu.Lock()
	defer r.mu.Unlock()
	if delete(r.sending, id); err != nil {
		for uri := range uris {
			r.owe(id, uri)
		}
	}
}
