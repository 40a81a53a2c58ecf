// Package report says what the cluster has saved its origins. Each node keeps its own ledger, and a router
// adds them up and prices them. A node whose ledger it lacks is named, and never counted as zero.
package report

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/fleet"
	"github.com/lakecache/lakecache/internal/ledger"
)

const (
	// ownWork is the row among the keys for what no client's read was charged for.
	ownWork = "(cache)"
	// leastEarning is how many such tables a report lists.
	leastEarning = 10
	// clockSlack is how far the nodes' clocks may differ before a history seems to begin late.
	clockSlack = time.Minute
)

// Savings is a router's Savings service.
type Savings struct {
	api.UnimplementedSavingsServer
	Fleet *fleet.Fleet
}

// ledgers has each node's answer by its ID. That of a node which keeps no ledger is nil.
type ledgers map[string]*api.LedgerResponse

// Report implements [api.SavingsServer]. It fails if no node gives its ledger.
func (s *Savings) Report(ctx context.Context, request *api.SavingsRequest) (*api.SavingsResponse, error) {
	q, err := parse(request, time.Now())
	if err != nil {
		return nil, err
	}
	answers, missing := fleet.Ask(ctx, s.Fleet, func(ctx context.Context, conn *grpc.ClientConn) (*api.LedgerResponse, error) {
		response, err := api.NewLedgerClient(conn).Read(ctx, &api.LedgerRequest{From: timestamppb.New(q.from)})
		if status.Code(err) == codes.Unimplemented {
			return nil, nil
		}
		return response, err
	})
	all := ledgers{}
	for _, answer := range answers {
		all[answer.Node.ID] = answer.Value
	}
	return q.report(all, missing)
}

// Export implements [api.SavingsServer].
func (s *Savings) Export(ctx context.Context, request *api.SavingsRequest) (*api.SavingsExport, error) {
	response, err := s.Report(ctx, request)
	if err != nil {
		return nil, err
	}
	return &api.SavingsExport{Csv: CSV(response)}, nil
}

func (q query) report(all ledgers, missing []string) (*api.SavingsResponse, error) {
	out := &api.SavingsResponse{To: timestamppb.New(q.to), PriceGib: q.gib, PriceGet: q.get, PriceList: q.list, Unknown: all.unknown(missing, q.from)}
	maps.DeleteFunc(all, func(_ string, l *api.LedgerResponse) bool { return l == nil })
	if len(all) == 0 {
		why := []string{"no node gave its history, so nothing is known"}
		for _, node := range out.GetUnknown() {
			why = append(why, node.GetId()+" "+node.GetReason())
		}
		return nil, status.Error(codes.Unavailable, strings.Join(why, "; "))
	}

	sheet, heldBytes, began := ledger.NewSheet(), map[string]int64{}, q.to
	for _, l := range all {
		addRows(sheet.Tables, l.GetTables())
		addRows(sheet.Keys, l.GetKeys())
		for table, bytes := range l.GetHeldBytes() {
			heldBytes[table] += bytes
		}
		if t := l.GetBegan().AsTime(); t.Before(began) {
			began = t
		}
	}
	out.From = timestamppb.New(slices.MaxFunc([]time.Time{q.from, began}, time.Time.Compare))

	total, keys := sheet.Tables.Sum(), sheet.Keys.Sum()
	sheet.Keys.Add(ownWork, ledger.Counts{
		Served: total.Served.Minus(keys.Served), HitBytes: total.HitBytes - keys.HitBytes, Charged: total.Cost().Minus(keys.Cost()),
	})
	out.Total, out.Tables, out.Keys = q.row("", total), q.rows(onlyTables(sheet.Tables, heldBytes)), q.rows(sheet.Keys)
	for _, row := range out.GetTables() {
		row.HeldBytes = heldBytes[row.GetName()]
		out.Total.HeldBytes += row.GetHeldBytes()
	}
	out.LeastEarning = earningLeast(out.GetTables())
	out.Sizes, out.SizesWindow = all.sizes()
	return out, nil
}

// unknown returns the nodes that may have served in the period, but whose ledgers are not all here.
func (all ledgers) unknown(missing []string, from time.Time) (nodes []*api.UnknownNode) {
	reasons := map[string]string{}
	for id, l := range all {
		if l == nil {
			reasons[id] = "runs an earlier release, which keeps no history"
		}
		for member, firstSeen := range l.GetMembers() {
			theirs, answered := all[member]
			began := theirs.GetBegan().AsTime()
			if !answered {
				reasons[member] = "has left the cluster, with its history"
			} else if began.After(from) && began.Sub(firstSeen.AsTime()) > clockSlack {
				reasons[member] = "has no history before " + began.Format(time.RFC3339)
			}
		}
	}
	for _, id := range missing {
		reasons[id] = "didn't answer"
	}
	for _, id := range slices.Sorted(maps.Keys(reasons)) {
		nodes = append(nodes, &api.UnknownNode{Id: id, Reason: reasons[id]})
	}
	return nodes
}

// onlyTables returns a row for each table that was read, fetched or is held. The origin is also asked about
// folders above the tables, and about paths that don't exist.
func onlyTables(book ledger.Book, heldBytes map[string]int64) ledger.Book {
	tables := ledger.Book{}
	for name := range heldBytes {
		tables[name] = new(ledger.Counts)
	}
	for name, c := range book {
		if c.Served == (ledger.Traffic{}) && c.Sent.Bytes == 0 && heldBytes[name] == 0 {
			name = ledger.Other
		}
		tables.Add(name, *c)
	}
	return tables
}

func (q query) rows(book ledger.Book) (rows []*api.SavingsRow) {
	for name, c := range book {
		rows = append(rows, q.row(name, *c))
	}
	slices.SortFunc(rows, func(a, b *api.SavingsRow) int {
		return cmp.Or(cmp.Compare(b.GetServedBytes(), a.GetServedBytes()), strings.Compare(a.GetName(), b.GetName()))
	})
	return rows
}

func (q query) row(name string, c ledger.Counts) *api.SavingsRow {
	cost := c.Cost()
	saved := c.Served.Minus(cost)
	return &api.SavingsRow{
		Name: name, ServedBytes: c.Served.Bytes, HitBytes: c.HitBytes, FetchedBytes: cost.Bytes, SavedBytes: saved.Bytes,
		Requests: c.Served.Requests.Total(), OriginRequests: cost.Requests.Total(), SavedRequests: saved.Requests.Total(),
		SavedMoney: q.of(saved),
	}
}

// earningLeast ranks tables by the money that they saved for each byte that they hold, and then by the bytes.
func earningLeast(tables []*api.SavingsRow) []*api.SavingsRow {
	held := slices.DeleteFunc(slices.Clone(tables), func(row *api.SavingsRow) bool { return row.GetHeldBytes() == 0 })
	slices.SortStableFunc(held, func(a, b *api.SavingsRow) int {
		roomA, roomB := float64(a.GetHeldBytes()), float64(b.GetHeldBytes())
		return cmp.Or(cmp.Compare(a.GetSavedMoney()/roomA, b.GetSavedMoney()/roomB),
			cmp.Compare(float64(a.GetSavedBytes())/roomA, float64(b.GetSavedBytes())/roomB), cmp.Compare(roomB, roomA))
	})
	return held[:min(len(held), leastEarning)]
}

// sizes weighs each node's predictions by its traffic.
func (all ledgers) sizes() (sizes []*api.SizePrediction, window *durationpb.Duration) {
	var readBytes, capacityBytes int64
	var longest time.Duration
	hitBytes := make([]float64, len(factors()))
	for _, l := range all {
		readBytes, capacityBytes = readBytes+l.GetShadowBytes(), capacityBytes+l.GetCapacityBytes()
		longest = max(longest, l.GetShadowWindow().AsDuration())
		for i := range min(len(hitBytes), len(l.GetHitRates())) {
			hitBytes[i] += l.GetHitRates()[i] * float64(l.GetShadowBytes())
		}
	}
	if readBytes == 0 {
		return nil, nil
	}
	for i, factor := range factors() {
		sizes = append(sizes, &api.SizePrediction{
			Factor: factor, CapacityBytes: int64(factor * float64(capacityBytes)), HitRate: hitBytes[i] / float64(readBytes),
		})
	}
	return sizes, durationpb.New(longest)
}
