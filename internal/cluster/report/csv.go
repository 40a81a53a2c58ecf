package report

import (
	"encoding/csv"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cli"
)

// CSV returns a report as one table, whose first column tells the kinds of row apart.
func CSV(r *api.SavingsResponse) string {
	columns := strings.Fields(`kind name from to served_bytes hit_bytes fetched_bytes saved_bytes
		requests origin_requests saved_requests saved_money held_bytes capacity_bytes hit_rate note`)
	records := [][]string{columns}
	add := func(kind, name string, cells map[string]string) {
		cells["kind"], cells["name"] = kind, asText(name)
		cells["from"], cells["to"] = r.GetFrom().AsTime().Format(time.RFC3339), r.GetTo().AsTime().Format(time.RFC3339)
		record := make([]string, len(columns))
		for i, column := range columns {
			record[i] = cells[column]
		}
		records = append(records, record)
	}
	addAll := func(kind string, rows ...*api.SavingsRow) {
		for _, row := range rows {
			add(kind, row.GetName(), cellsOf(row))
		}
	}
	for _, node := range r.GetUnknown() {
		add("unknown", node.GetId(), map[string]string{"note": node.GetReason()})
	}
	addAll("total", r.GetTotal())
	addAll("table", r.GetTables()...)
	addAll("key", r.GetKeys()...)
	addAll("least_earning", r.GetLeastEarning()...)
	for _, size := range r.GetSizes() {
		add("size", strconv.FormatFloat(size.GetFactor(), 'f', -1, 64)+"x",
			map[string]string{"capacity_bytes": whole(size.GetCapacityBytes()), "hit_rate": strconv.FormatFloat(size.GetHitRate(), 'f', 4, 64)})
	}
	var text strings.Builder
	_ = csv.NewWriter(&text).WriteAll(records) // a Builder can't fail
	return text.String()
}

func cellsOf(row *api.SavingsRow) map[string]string {
	cells := map[string]string{
		"served_bytes": whole(row.GetServedBytes()), "hit_bytes": whole(row.GetHitBytes()),
		"fetched_bytes": whole(row.GetFetchedBytes()), "saved_bytes": whole(row.GetSavedBytes()),
		"requests": whole(row.GetRequests()), "origin_requests": whole(row.GetOriginRequests()), "saved_requests": whole(row.GetSavedRequests()),
		"saved_money": strconv.FormatFloat(row.GetSavedMoney(), 'f', 8, 64), "held_bytes": whole(row.GetHeldBytes()),
	}
	if row.GetServedBytes() > 0 {
		cells["hit_rate"] = strconv.FormatFloat(float64(row.GetHitBytes())/float64(row.GetServedBytes()), 'f', 4, 64)
	}
	return cells
}

func whole(n int64) string { return strconv.FormatInt(n, 10) }

var (
	// notText matches what a spreadsheet may take for a formula, a number, a date or a truth value.
	notText = regexp.MustCompile(`(?i)^[^\pL\pN(]|^[\d\s.,:/()e%+-]+$|^(true|false)$|^(\d+[-/ ])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[-/ \d]+$`)
	// laterFormula matches what would start one where semicolons divide the cells.
	laterFormula = regexp.MustCompile(`;([\s"]*[=+@＝＋－＠-])`)
)

// asText puts an apostrophe before a name that a spreadsheet would not take for text.
func asText(name string) string {
	name = laterFormula.ReplaceAllString(cli.Text(name), ";'$1")
	if _, err := netip.ParseAddr(name); err != nil && notText.MatchString(name) {
		return "'" + name
	}
	return name
}
