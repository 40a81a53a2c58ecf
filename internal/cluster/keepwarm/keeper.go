// Package keepwarm follows the tables that the policy says to keep warm. It loads their new files within
// a bandwidth limit, loads again what the nodes have lost, and evicts the files that were replaced.
//
// One node leads each table: the first, in an order that all agree on, that answers and has the rule.
// Nothing is handed over, since a new leader asks the nodes what they hold. Two leaders at once, as in a
// partition, cost only bandwidth.
package keepwarm

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/grpc"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/membership"
	"github.com/lakecache/lakecache/policy"
)

const (
	// policyEvery is how soon a change of the rules takes effect.
	policyEvery = time.Second
	// lookEvery is the pause between looks for a commit, each of which costs the origin a listing or two.
	lookEvery = 5 * time.Second
)

// Config is what a [Keeper] needs of its node.
type Config struct {
	Policy   func() *policy.Policy
	Mounts   func() lake.Mounts
	Snapshot func() *membership.Snapshot
	// Ready is false while the node has yet to join the others, or is leaving them.
	Ready func() bool
	Peers *client.Peers
	Log   *slog.Logger
}

// A Keeper is one node's part in keeping tables warm.
type Keeper struct {
	Config

	mu       sync.Mutex // leaf lock
	failures map[string]error
}

// New returns a Keeper that follows no table until it runs.
func New(config Config) *Keeper { return &Keeper{Config: config, failures: map[string]error{}} }

// Failures returns why the tables that this node leads aren't warm, by their locations.
func (k *Keeper) Failures() map[string]error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return maps.Clone(k.failures)
}

func (k *Keeper) setFailure(location string, err error) {
	k.mu.Lock()
	was := k.failures[location]
	if delete(k.failures, location); err != nil {
		k.failures[location] = err
	}
	k.mu.Unlock()
	if err != nil && was == nil {
		k.Log.Warn("can't keep a table warm", "location", location, "error", err)
	}
}

// Run follows the policy's tables until ctx ends.
func (k *Keeper) Run(ctx context.Context) error {
	running := map[policy.KeepWarm]func(){}
	for {
		rules := map[policy.KeepWarm]bool{}
		for _, rule := range k.Policy().KeepWarm() {
			rule.Line = 0 // a rule that has only moved is the same
			rules[rule] = ctx.Err() == nil && k.Ready()
		}
		for rule, stop := range running {
			if !rules[rule] {
				stop()
				delete(running, rule)
			}
		}
		if ctx.Err() != nil && len(running) == 0 {
			return nil
		}
		for rule, wanted := range rules {
			if wanted && running[rule] == nil {
				running[rule] = k.start(ctx, rule)
			}
		}
		sleep(ctx, policyEvery)
	}
}

// start follows a table until stop is called, which waits for that to end.
func (k *Keeper) start(ctx context.Context, rule policy.KeepWarm) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var done sync.WaitGroup
	done.Go(func() { k.follow(ctx, rule) })
	return func() {
		cancel()
		done.Wait()
		k.setFailure(rule.Location, nil)
	}
}

func (k *Keeper) follow(ctx context.Context, rule policy.KeepWarm) {
	var t *table // nil while another node leads
	for ctx.Err() == nil {
		root, err := k.Mounts().Resolve(rule.Location)
		switch {
		case err != nil || !k.leads(ctx, root):
			t = nil
		case t == nil || t.root != string(root):
			k.Log.Info("keeping a table warm", "location", rule.Location)
			t = newTable(k, rule, root)
		}
		if t != nil {
			err = t.step(ctx)
		}
		if ctx.Err() == nil {
			k.setFailure(rule.Location, err)
		}
		if t == nil || len(t.queue) == 0 {
			sleep(ctx, lookEvery)
		}
	}
}

// leads reports whether this node is on the ring, and none that comes before it for the table will keep it.
func (k *Keeper) leads(ctx context.Context, root lake.Path) bool {
	snapshot := k.Snapshot()
	rank := func(m membership.Member) uint64 { return xxhash.Sum64String(m.ID + "\x00" + string(root)) }
	for _, m := range slices.SortedFunc(slices.Values(snapshot.Nodes), func(a, b membership.Member) int { return cmp.Compare(rank(a), rank(b)) }) {
		if m.ID == snapshot.Self.ID {
			return ctx.Err() == nil
		}
		var answer *api.KeepsResponse
		if k.Peers.Call(ctx, m.ID, func(ctx context.Context, conn *grpc.ClientConn) (err error) {
			answer, err = api.NewKeeperClient(conn).Keeps(ctx, &api.Folder{Path: string(root)})
			return err
		}) == nil && answer.GetKeeps() {
			break
		}
	}
	return false
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
