package report

import (
	"encoding/csv"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/pagestore"
	"github.com/lakecache/lakecache/policy"
	"github.com/lakecache/lakecache/policy/shadow"
)

var now = time.Date(2031, 3, 20, 5, 20, 0, 0, time.UTC)

func TestSince(t *testing.T) {
	for text, want := range map[string]string{
		"": "03-13 05:00", "7d": "03-13 05:00", "\t7 Days\n": "03-13 05:00", "1w": "03-13 05:00", "1d12h": "03-18 17:00", "30m": "03-20 04:00",
		"35d": "02-13 00:00", "2031-03-01": "03-01 00:00", "2031-03-19T10:30:00+01:00": "03-19 09:00",
		"36d": "35 days", "9999999999w": "35 days", "0d": "not in the past", "2031-04-01": "not in the past",
		"7": "as in 36h", "1M": "as in 36h", "-1d": "as in 36h", "03/01/2031": "YYYY-MM-DD",
	} {
		q, err := parse(&api.SavingsRequest{Since: text}, now)
		if got := fmt.Sprint(q.from.UTC(), err); !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
	for _, price := range []float64{-1, math.NaN(), math.Inf(1)} {
		if Check(&api.SavingsRequest{PriceGet: &price}) == nil {
			t.Errorf("%v passes for a price", price)
		}
	}
}

func FuzzSince(f *testing.F) {
	f.Add("1d 12.5h")
	f.Add("2031-03-01")
	f.Fuzz(func(t *testing.T, text string) {
		if q, err := parse(&api.SavingsRequest{Since: text}, now); err == nil && (!q.from.Before(now) || now.Sub(q.from) > 36*24*time.Hour) {
			t.Errorf("%q starts at %v", text, q.from)
		}
	})
}

func traffic(bytes int64, requests ...int64) *api.LedgerTraffic {
	return &api.LedgerTraffic{Bytes: bytes, Requests: requests}
}

// Node a's clients read a table that b fetches, and b also warms a table that no one reads.
func twoNodes() ledgers {
	began := timestamppb.New(now.Add(-48 * time.Hour))
	read := &api.LedgerRow{Name: "l/s/read", Served: traffic(10<<30, 3000, 1000, 1000), Charged: traffic(1<<30, 1000)}
	return ledgers{
		"a": {
			Began: began, Members: map[string]*timestamppb.Timestamp{"b": began}, Tables: []*api.LedgerRow{read},
			Keys: []*api.LedgerRow{{Name: "bi", Served: read.GetServed(), Charged: read.GetCharged()}},
		},
		"b": {Began: began, HeldBytes: map[string]int64{"l/s/read": 1 << 30, "l/s/warmed": 2 << 30, "l/s/old": 1}, Tables: []*api.LedgerRow{
			{Name: "l/s/read", Sent: traffic(2<<30, 1000)}, {Name: "l/s/warmed", Sent: traffic(2 << 30)}, {Name: "l/no/such", Sent: traffic(0, 0, 1000)},
		}},
	}
}

func describe(rows ...*api.SavingsRow) (text string) {
	for _, r := range rows {
		text += fmt.Sprintf("[%s %d GiB %d %.0f]", r.GetName(), r.GetSavedBytes()>>30, r.GetSavedRequests(), r.GetSavedMoney())
	}
	return text
}

func TestSavingsArePricedAndAddUp(t *testing.T) {
	r, err := query{now.Add(-7 * 24 * time.Hour), now, prices{gib: 100, get: 10, list: 1}}.report(twoNodes(), nil)
	if err != nil || len(r.GetUnknown()) > 0 || now.Sub(r.GetFrom().AsTime()) != 48*time.Hour {
		t.Fatal(r, err)
	}
	for got, want := range map[string]string{
		describe(r.GetTotal()):           "[ 6 GiB 3000 621]",
		describe(r.GetTables()...):       "[l/s/read 8 GiB 4000 831][(other) 0 GiB -1000 -10][l/s/old 0 GiB 0 0][l/s/warmed -2 GiB 0 -200]",
		describe(r.GetKeys()...):         "[bi 9 GiB 4000 931][(cache) -3 GiB -1000 -310]",
		describe(r.GetLeastEarning()...): "[l/s/warmed -2 GiB 0 -200][l/s/old 0 GiB 0 0][l/s/read 8 GiB 4000 831]",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestANodeWithoutItsLedgerIsUnknown(t *testing.T) {
	q := query{from: now.Add(-24 * time.Hour), to: now}
	for want, lose := range map[string]func(ledgers) (missing []string){
		"didn't answer":         func(all ledgers) []string { delete(all, "b"); return []string{"b"} },
		"has left":              func(all ledgers) []string { delete(all, "b"); return nil },
		"an earlier release":    func(all ledgers) []string { all["b"] = nil; return nil },
		"has no history before": func(all ledgers) []string { all["b"] = &api.LedgerResponse{Began: timestamppb.New(now)}; return nil },
	} {
		all := twoNodes()
		r, err := q.report(all, lose(all))
		if err != nil || len(r.GetUnknown()) != 1 || r.GetUnknown()[0].GetId() != "b" || !strings.Contains(CSV(r), want) {
			t.Errorf("%s: %v, %v", want, r, err)
		}
		if r.GetTotal().GetFetchedBytes() != 1<<30 {
			t.Errorf("%s: what b fetched for a's clients is not counted: %v", want, r.GetTotal())
		}
	}
	if r, err := q.report(ledgers{"old": nil}, []string{"dead"}); err == nil || !strings.Contains(err.Error(), "dead didn't answer") {
		t.Errorf("with no ledger at all: %v, %v", r, err)
	}
}

func TestNamesStayTextInCSV(t *testing.T) {
	for name, want := range map[string]string{
		"lake/s/a,\"b\"": "lake/s/a,\"b\"", "10.0.0.1": "10.0.0.1", "(other)": "(other)", "日本/s/t": "日本/s/t",
		"=1+1": "'=1+1", "+x": "'+x", "-x": "'-x", "@SUM(A1)": "'@SUM(A1)", "  =1": "'  =1", "＝1": "'＝1", "'a": "''a", "\t=1": `'\t=1`,
		"l/s/a\r\n=1": `l/s/a\r\n=1`, "l/s/a;=1": "l/s/a;'=1", "007": "'007", "1e5": "'1e5", "2024/01/02": "'2024/01/02", "TRUE": "'TRUE", "mar-1": "'mar-1",
	} {
		records, err := csv.NewReader(strings.NewReader(CSV(&api.SavingsResponse{Keys: []*api.SavingsRow{{Name: name, SavedBytes: -5}}}))).ReadAll()
		if err != nil || records[2][1] != want || records[2][7] != "-5" {
			t.Errorf("%q gives %q, %v; want %q", name, records, err, want)
		}
	}
}

func TestATableHoldsOnlyItsOwnBytes(t *testing.T) {
	got := heldByTable([]pagestore.AccountUsage{
		{Account: "l", UsedBytes: 10}, {Account: "l/s", UsedBytes: 7}, {Account: "l/s/t", UsedBytes: 5},
		{Account: "l/s/deep", UsedBytes: 2}, {Account: "l/s:deep", UsedBytes: 2}, {Account: "l/s:deep/t", UsedBytes: 2},
	})
	if fmt.Sprint(got) != "map[l:3 l/s/t:5 l/s:deep/t:2]" {
		t.Error(got)
	}
}

// A table of three times the capacity is scanned 20 times, so the best that a cache can do is keep a part of it.
func TestPredictionsFollowTheSizeAndThePolicy(t *testing.T) {
	const pages, pageBytes = 300, 1 << 20
	seen := shadow.New(pages/3*pageBytes, pageBytes)
	for i := range int64(20 * pages) {
		seen.Observe(shadow.Access{Scope: "l/s/t", File: 1, Page: i % pages, PageBytes: pageBytes, ReadBytes: pageBytes, Now: now})
	}
	for text, want := range map[string][]float64{"default: admit": {0.95 / 6, 0.95 / 3, 0.95 * 2 / 3, 0.95}, "default: skip": {0, 0, 0, 0}} {
		rules, err := policy.Parse("policy", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		for i, got := range predict(seen.Report(now), rules) {
			if math.Abs(got-want[i]) > 0.03 {
				t.Errorf("%s: at %v times the size, %.3f would hit, want %.3f", text, factors()[i], got, want[i])
			}
		}
	}
}
