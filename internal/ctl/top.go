package ctl

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/wire"
)

// window is the flag of the commands that show recent traffic.
type window struct {
	Window time.Duration `env:"-" default:"5m" help:"How far to look back, from 1m to 15m."`
}

func (w window) Validate() error {
	if w.Window < time.Minute || w.Window > 15*time.Minute {
		return errors.New("--window must be from 1m to 15m")
	}
	return nil
}

func (w window) request() *api.TopRequest { return &api.TopRequest{Window: durationpb.New(w.Window)} }

type topCommand struct {
	By    string `env:"-" default:"table" enum:"table,client" help:"What to sum by: table or client."`
	Slow  bool   `env:"-" help:"List the latest reads that took longer than their node's --slow-read instead."`
	Limit uint   `env:"-" default:"20" help:"Most rows; 0 shows all."`
	window
}

func (topCommand) Help() string {
	return "A client is a key's ID, or an address if there are no keys. MISSES gives each reason's share of the bytes served." +
		examples("top", "top --by client --window 15m", "top --slow")
}

func (c *topCommand) Run(ctx context.Context, g *Globals) error {
	conn, err := g.view(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	stats := api.NewStatsClient(conn)
	if c.Slow {
		slow, err := stats.SlowReads(ctx, &api.SlowReadsRequest{})
		if err != nil {
			return err
		}
		slow.Reads = firstRows(g, slow.GetReads(), c.Limit)
		return g.show(slow, slow.GetMissing(), func(p page) { drawSlowReads(p, slow.GetReads()) })
	}

	heading, call := "TABLE", stats.TopTables
	if c.By == "client" {
		heading, call = "CLIENT", stats.TopClients
	}
	top, err := call(ctx, c.request())
	if err != nil {
		return err
	}
	top.Rows = firstRows(g, top.GetRows(), c.Limit)
	return g.show(top, top.GetMissing(), func(p page) { drawFigures(p, heading, top.GetRows()) })
}

func firstRows[Row any](g *Globals, rows []Row, limit uint) []Row {
	if limit == 0 || uint(len(rows)) <= limit {
		return rows
	}
	g.notef("showing %d of %d rows; --limit 0 shows all", limit, len(rows))
	return rows[:limit]
}

func drawFigures(p page, heading string, rows []*api.Figures) {
	if len(rows) == 0 {
		p.row("No recent reads.")
		return
	}
	p.row(heading, "LAST READ", "READS", "ERRORS", "SERVED", "HIT RATE", "FETCHED", "MISSES", "REQUESTS", "TO ORIGIN")
	for _, row := range rows {
		t := wire.ParseTally(row.GetTally())
		fromClients, toOrigin := requestsOf(t.Delivered(), t.ClientCalls, t.OriginCalls)
		p.row(row.GetName(), moment(row.GetLast().AsTime()), t.Reads, row.GetErrors(),
			lake.Size(t.Delivered()), hitRate(t), lake.Size(t.FetchedBytes), misses(t), fromClients, toOrigin)
	}
}

func drawSlowReads(p page, reads []*api.SlowRead) {
	if len(reads) == 0 {
		p.row("No slow reads.")
		return
	}
	p.row("ENDED", "NODE", "TOOK", "ORIGIN", "PEERS", "OFFSET", "LENGTH", "CLIENT", "QUERY", "PATH", "MISSES", "VERSION CHECK")
	for _, r := range reads {
		t := wire.ParseTally(r.GetTally())
		p.row(moment(r.GetEnded().AsTime()), r.GetNode(), rounded(t.Elapsed), rounded(t.OriginTime), rounded(t.PeerTime),
			r.GetOffset(), lake.Size(r.GetLength()), r.GetClient(), cmp.Or(r.GetQueryId(), "-"), r.GetPath(), misses(t), rounded(t.CheckTime))
	}
}

// misses lists the reasons for a tally's misses, the largest first.
func misses(t lake.Tally) string {
	var reasons []string
	for _, source := range sourcesOf(t) {
		if source.IsMiss() {
			reasons = append(reasons, source.String()+" "+percent(t.Bytes[source], t.Delivered()))
		}
	}
	return cmp.Or(strings.Join(reasons, ", "), "-")
}

// sourcesOf returns the sources that gave any bytes, the largest first.
func sourcesOf(t lake.Tally) (sources []lake.Source) {
	for source := range lake.Sources {
		if t.Bytes[source] > 0 {
			sources = append(sources, source)
		}
	}
	slices.SortStableFunc(sources, func(a, b lake.Source) int { return cmp.Compare(t.Bytes[b], t.Bytes[a]) })
	return sources
}
