package scopes

import (
	"context"
	"errors"
	"slices"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"pgregory.net/rapid"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/fleet"
	"github.com/lakecache/lakecache/membership"
)

// Nodes that all act at once, on figures that are a round old, settle in three rounds from any start.
func TestAllowancesSettle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const quota = 1_000_000
		wanted := rapid.SliceOfN(rapid.Int64Range(0, 2*quota), 1, 20).Draw(t, "wanted")
		held, all := make([]int64, len(wanted)), int64(0)
		for i, bytes := range wanted {
			held[i], all = rapid.Int64Range(0, bytes).Draw(t, "held"), all+bytes
		}
		for round := 1; round <= 6; round++ {
			said, sum := slices.Clone(held), int64(0)
			for i := range held {
				held[i] = min(wanted[i], allowance(quota, slices.Concat(said[:i], said[i+1:])))
				sum += held[i]
			}
			if round >= 3 && max(sum-min(all, quota), min(all, quota)-sum) > quota/1000 {
				t.Fatalf("in round %d the nodes hold %v", round, held)
			}
		}
	})
}

// Five nodes each want the whole quota, while the network parts two of them from the other three.
func TestAPartitionDoublesAQuota(t *testing.T) {
	const quota, group = 60_000, "team"
	ids := []string{"a1", "a2", "b1", "b2", "b3"} // the letter is the side
	held, nodes, cut, givenUp := map[string]int64{}, map[string]*Quotas{}, false, false
	conns := map[string]*grpc.ClientConn{}
	for _, id := range ids {
		answer := func(_ context.Context, _ string, _, reply any, _ *grpc.ClientConn, _ grpc.UnaryInvoker, _ ...grpc.CallOption) error {
			reply.(*api.QuotaUsageResponse).UsedBytes = map[string]int64{group: held[id]}
			return nil
		}
		conn, err := grpc.NewClient("passthrough:///never-dialled", grpc.WithUnaryInterceptor(answer), grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		conns[id] = conn
		nodes[id] = NewQuotas(&fleet.Fleet{
			Snapshot: func() *membership.Snapshot {
				s := &membership.Snapshot{Self: membership.Member{ID: id}}
				for _, other := range ids {
					if !givenUp || other[0] == id[0] {
						s.Nodes = append(s.Nodes, membership.Member{ID: other})
					}
				}
				return s
			},
			Conn: func(other string) (*grpc.ClientConn, error) {
				if cut && other[0] != id[0] {
					return nil, errors.New("no route")
				}
				return conns[other], nil
			},
		})
	}
	// after runs so many rounds, and returns the most that the nodes held together, and the last such sum.
	after := func(rounds int) (most, last int64) {
		for range rounds {
			for _, q := range nodes {
				q.update(t.Context(), true)
			}
			last = 0
			for id, q := range nodes {
				held[id] = q.Allowance(group, quota)
				last += held[id]
			}
			most = max(most, last)
		}
		return most, last
	}
	if _, last := after(2); last != quota {
		t.Fatalf("together they hold %v", held)
	}
	cut = true
	if most, _ := after(silentRounds); most != quota || !slices.Equal(nodes["b1"].Silent(), ids[:2]) {
		t.Errorf("while each side waits for the other they held up to %d, and b1 misses %v", most, nodes["b1"].Silent())
	}
	givenUp = true
	sudden, _ := after(1) // in which each node may take all the room that its side has gained
	t.Logf("they held %d%% of the quota for one round", sudden*100/quota)
	if most, last := after(10); most != 2*quota || last != most {
		t.Errorf("apart they held up to %d, and now %v", most, held)
	}
	cut, givenUp = false, false
	if _, last := after(1); last != quota {
		t.Errorf("a round after they meet again, they hold %v", held)
	}
}
