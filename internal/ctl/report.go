package ctl

import (
	"context"
	"fmt"
	"io"
	"math"
	"strconv"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cli"
	"github.com/lakecache/lakecache/internal/cluster/report"
	"github.com/lakecache/lakecache/lake"
)

type reportCommand struct {
	Since     string   `env:"-" default:"7d" help:"Start of the period: a duration such as 36h or 7d, or a UTC date. At most 35 days."`
	PriceGiB  *float64 `name:"price-gib" placeholder:"PRICE" help:"Price of a GiB read from the origin (default: 0)."`
	PriceGet  *float64 `placeholder:"PRICE" help:"Price of 1,000 GETs or HEADs (default: 0.0004)."`
	PriceList *float64 `placeholder:"PRICE" help:"Price of 1,000 LISTs or writes (default: 0.005)."`
	CSV       bool     `name:"csv" env:"-" help:"Print CSV."`
	Limit     uint     `env:"-" default:"20" help:"Most tables and keys in the text; 0 shows all."`
}

func (reportCommand) Help() string {
	return "Saved is what clients were served, less what the cache took from the origin, warming and prefetches included. " +
		"The default prices are S3 Standard's in dollars, within one region." +
		examples("report --since 7d", "report --since 30d --price-gib 0.02 --csv > savings.csv")
}

func (c *reportCommand) Run(ctx context.Context, g *Globals) error {
	request := &api.SavingsRequest{Since: c.Since, PriceGib: c.PriceGiB, PriceGet: c.PriceGet, PriceList: c.PriceList}
	if err := report.Check(request); err != nil {
		return cli.Usagef("%w", err)
	}
	if c.CSV && g.JSON {
		return cli.Usagef("give --csv or --json, not both")
	}
	conn, err := g.dial(ctx, &api.Savings_ServiceDesc)
	if err != nil {
		return err
	}
	defer conn.Close()
	r, err := api.NewSavingsClient(conn).Report(ctx, request)
	if err != nil {
		return err
	}
	if c.CSV {
		_, err = io.WriteString(g.stdout, report.CSV(r))
	} else {
		err = g.show(r, nil, func(p page) { c.draw(g, p, r) })
	}
	var unknown []string
	for _, node := range r.GetUnknown() {
		unknown = append(unknown, node.GetId())
	}
	if err == nil && len(unknown) > 0 {
		return partialError("the figures are incomplete: the part of " + nodeList(unknown) + " is unknown")
	}
	return err
}

func (c *reportCommand) draw(g *Globals, p page, r *api.SavingsResponse) {
	total := r.GetTotal()
	p.linef("From %s to %s", moment(r.GetFrom().AsTime()), moment(r.GetTo().AsTime()))
	for _, node := range r.GetUnknown() {
		p.linef("Unknown, and left out: %s %s.", node.GetId(), node.GetReason())
	}
	p.linef("Saved %s of %v, and %d of %d requests.", signedSize(total.GetSavedBytes()), lake.Size(total.GetServedBytes()), total.GetSavedRequests(), total.GetRequests())
	p.linef("That is worth %s, at %s a GiB, %s for 1,000 GETs and %s for 1,000 LISTs.",
		money(total.GetSavedMoney()), decimal(r.GetPriceGib()), decimal(r.GetPriceGet()), decimal(r.GetPriceList()))

	drawSavings(p, "TABLE", firstRows(g, r.GetTables(), c.Limit))
	drawSavings(p, "KEY", firstRows(g, r.GetKeys(), c.Limit))
	if len(r.GetSizes()) > 0 {
		p.row()
		p.row("SIZE", "CAPACITY", fmt.Sprintf("HIT RATE, PREDICTED FROM THE LAST %v", r.GetSizesWindow().AsDuration().Round(time.Second)))
	}
	for _, size := range r.GetSizes() {
		p.row(decimal(size.GetFactor())+"x", lake.Size(size.GetCapacityBytes()), fmt.Sprintf("%.1f%%", 100*size.GetHitRate()))
	}
	if len(r.GetLeastEarning()) > 0 {
		p.row()
		p.row("EARNS THE LEAST", "HELD", "SAVED", "MONEY", "MONEY A GiB HELD")
	}
	for _, row := range r.GetLeastEarning() {
		p.row(row.GetName(), lake.Size(row.GetHeldBytes()), signedSize(row.GetSavedBytes()), money(row.GetSavedMoney()),
			money(row.GetSavedMoney()*(1<<30)/float64(row.GetHeldBytes())))
	}
}

func drawSavings(p page, title string, rows []*api.SavingsRow) {
	if len(rows) > 0 {
		p.row()
		p.row(title, "SERVED", "HIT RATE", "FETCHED", "SAVED", "REQUESTS", "TO ORIGIN", "SAVED", "MONEY")
	}
	for _, r := range rows {
		p.row(r.GetName(), lake.Size(r.GetServedBytes()), percent(r.GetHitBytes(), r.GetServedBytes()), lake.Size(r.GetFetchedBytes()),
			signedSize(r.GetSavedBytes()), r.GetRequests(), r.GetOriginRequests(), r.GetSavedRequests(), money(r.GetSavedMoney()))
	}
}

func signedSize(bytes int64) string {
	if bytes < 0 {
		return "-" + lake.Size(-bytes).String()
	}
	return lake.Size(bytes).String()
}

func decimal(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }

// money has two decimals, or as many as show two digits of a small amount.
func money(amount float64) string {
	decimals := 2
	if amount != 0 {
		decimals = min(max(decimals, 1-int(math.Floor(math.Log10(math.Abs(amount))))), 8)
	}
	return strconv.FormatFloat(amount, 'f', decimals, 64)
}
