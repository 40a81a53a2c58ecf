package report

import (
	"context"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/ledger"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/pagestore"
	"github.com/lakecache/lakecache/policy"
	"github.com/lakecache/lakecache/policy/shadow"
)

// factors returns the sizes to predict for, as multiples of the present one.
func factors() []float64 { return []float64{0.5, 1, 2, 4} }

// Ledger is a node's Ledger service.
type Ledger struct {
	api.UnimplementedLedgerServer
	Node *node.Node
}

// Read implements [api.LedgerServer].
func (l *Ledger) Read(_ context.Context, request *api.LedgerRequest) (*api.LedgerResponse, error) {
	held := heldByTable(l.Node.Scopes()) // first, since it waits for the fetches under way
	summary, seen := l.Node.Ledger().Since(request.GetFrom().AsTime()), l.Node.Shadow()
	response := &api.LedgerResponse{
		Tables: bookMessage(summary.Tables), Keys: bookMessage(summary.Keys), HeldBytes: held,
		Began: timestamppb.New(summary.Began), Members: map[string]*timestamppb.Timestamp{},
		CapacityBytes: seen.CapacityBytes, ShadowBytes: seen.ReadBytes, ShadowWindow: durationpb.New(seen.Window),
		HitRates: predict(seen, l.Node.Policy()),
	}
	for id, first := range summary.Members {
		response.Members[id] = timestamppb.New(first)
	}
	return response, nil
}

// heldByTable takes out of each scope's usage that of the scopes under it.
func heldByTable(scopes []pagestore.AccountUsage) map[string]int64 {
	own := map[string]int64{}
	for _, s := range scopes {
		name := validText(string(s.Account))
		own[name] += s.UsedBytes
		own[string(policy.Parent(lake.Scope(name)))] -= s.UsedBytes
	}
	for name, bytes := range own {
		if bytes <= 0 {
			delete(own, name)
		}
	}
	return own
}

// predict returns the node's hit rate at each size. Tables that the policy keeps out miss at any.
func predict(seen shadow.Report, rules *policy.Policy) (hitRates []float64) {
	filter, capacityBytes := policy.NewFilter(rules, seen.CapacityBytes, 1), seen.CapacityBytes
	for i, table := range seen.Tables {
		if !filter.Admit(table.Scope, time.Now()) {
			for j, tier := range table.Tiers {
				seen.Tables[i].Tiers[j] = shadow.Tier{Index: tier.Index, ReadBytes: tier.ReadBytes}
			}
		}
	}
	for _, factor := range factors() {
		seen.CapacityBytes = int64(factor * float64(capacityBytes))
		hitRates = append(hitRates, shadow.Advise(seen).AdmitAllHitRate)
	}
	return hitRates
}

// validText makes a name fit for protobuf, which refuses a whole message for one string that isn't UTF-8.
func validText(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

func bookMessage(book ledger.Book) (rows []*api.LedgerRow) {
	traffic := func(t ledger.Traffic) *api.LedgerTraffic {
		return &api.LedgerTraffic{Bytes: t.Bytes, Requests: t.Requests[:]}
	}
	for name, c := range book {
		rows = append(rows, &api.LedgerRow{
			Name: validText(name), HitBytes: c.HitBytes, Served: traffic(c.Served), Charged: traffic(c.Charged), Sent: traffic(c.Sent),
		})
	}
	return rows
}

func addRows(book ledger.Book, rows []*api.LedgerRow) {
	traffic := func(m *api.LedgerTraffic) ledger.Traffic {
		t := ledger.Traffic{Bytes: m.GetBytes()}
		copy(t.Requests[:], m.GetRequests())
		return t
	}
	for _, row := range rows {
		book.Add(row.GetName(), ledger.Counts{
			HitBytes: row.GetHitBytes(), Served: traffic(row.GetServed()), Charged: traffic(row.GetCharged()), Sent: traffic(row.GetSent()),
		})
	}
}
