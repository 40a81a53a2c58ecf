package ctl

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cli"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/policy"
	"github.com/lakecache/lakecache/wire"
)

type tablesCommand struct {
	Scope string `arg:"" optional:"" help:"Only tables in this database or database/schema."`
	window
}

func (tablesCommand) Help() string {
	return "A quota applies on each node: QUOTA is the sum over the nodes, and FULLEST is how much of its own the fullest node uses. " +
		"A database or schema has a row if it has a quota. The columns from SERVED on cover the window." +
		examples("tables", "tables lake/sales --window 15m")
}

// A tableRow is what the cluster holds of a scope, and what it has lately served of it.
type tableRow struct {
	Scope              string   `json:"scope"`
	UsedBytes          int64    `json:"usedBytes,string"`
	QuotaBytes         *int64   `json:"quotaBytes,string,omitempty"`
	NodeQuotaBytes     *int64   `json:"nodeQuotaBytes,string,omitempty"`
	FullestNodeBytes   int64    `json:"fullestNodeBytes,string"`
	Nodes              int32    `json:"nodes"`
	ServedBytes        int64    `json:"servedBytes,string"`
	HitBytes           int64    `json:"hitBytes,string"`
	OriginFetchedBytes int64    `json:"originFetchedBytes,string"`
	ClientRequests     requests `json:"clientRequests"`
	OriginRequests     requests `json:"originRequests"`
}

// requests are counts by kind, which print as the JSON routes print them.
type requests struct{ lake.Calls }

func (r requests) MarshalJSON() ([]byte, error) {
	counts := map[string]string{}
	for kind, n := range r.Calls {
		counts[lake.Call(kind).String()] = strconv.FormatInt(n, 10)
	}
	return json.Marshal(counts)
}

func (c *tablesCommand) Run(ctx context.Context, g *Globals) error {
	within, err := lake.ParseScope(c.Scope)
	if err != nil {
		return cli.Usagef("%w", err)
	}
	conn, err := g.view(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	var overview *api.OverviewResponse
	var top *api.FiguresResponse
	var calls errgroup.Group // side by side, since each may wait for a node that is down
	calls.Go(func() (err error) {
		overview, err = api.NewOverviewClient(conn).Overview(ctx, &api.OverviewRequest{})
		return err
	})
	calls.Go(func() (err error) {
		top, err = api.NewStatsClient(conn).TopTables(ctx, c.request())
		return err
	})
	if err := calls.Wait(); err != nil {
		return err
	}

	rows, missing := tableRows(overview.GetScopes(), top.GetRows(), within), union(overview.GetMissing(), top.GetMissing())
	return g.show(map[string]any{"tables": rows, "missing": missing}, missing, func(p page) {
		if len(rows) == 0 {
			p.row("No such table is cached, or has been read lately.")
			return
		}
		p.row("TABLE", "USED", "QUOTA", "FULLEST", "NODES", "SERVED", "HIT RATE", "FETCHED", "REQUESTS", "TO ORIGIN")
		for _, r := range rows {
			quota, fullest := "-", "-"
			if r.QuotaBytes != nil && r.NodeQuotaBytes != nil {
				quota, fullest = lake.Size(*r.QuotaBytes).String(), percent(r.FullestNodeBytes, *r.NodeQuotaBytes)
			}
			fromClients, toOrigin := requestsOf(r.ServedBytes, r.ClientRequests.Calls, r.OriginRequests.Calls)
			p.row(r.Scope, lake.Size(r.UsedBytes), quota, fullest, r.Nodes,
				lake.Size(r.ServedBytes), percent(r.HitBytes, r.ServedBytes), lake.Size(r.OriginFetchedBytes),
				fromClients, toOrigin)
		}
	})
}

// tableRows joins usage and traffic, the largest first. A row includes the rows under it.
func tableRows(scopes []*api.ScopeOverview, traffic []*api.Figures, within lake.Scope) []*tableRow {
	rows, parents := map[string]*tableRow{}, map[string]bool{}
	for _, f := range traffic {
		rows[f.GetName()] = &tableRow{Scope: f.GetName()}
	}
	for _, s := range scopes {
		parents[string(policy.Parent(lake.Scope(s.GetScope())))] = true
	}
	for _, s := range scopes {
		if name := s.GetScope(); !parents[name] || s.QuotaBytes != nil || rows[name] != nil {
			rows[name] = &tableRow{
				Scope: name, UsedBytes: s.GetUsedBytes(), QuotaBytes: s.QuotaBytes, NodeQuotaBytes: s.NodeQuotaBytes,
				FullestNodeBytes: s.GetFullestNodeBytes(), Nodes: s.GetNodes(),
			}
		}
	}
	for _, f := range traffic {
		tally := wire.ParseTally(f.GetTally())
		for level := lake.Scope(f.GetName()); level != ""; level = policy.Parent(level) {
			if row := rows[string(level)]; row != nil {
				row.ServedBytes += tally.Delivered()
				row.HitBytes += tally.CacheBytes() + tally.PeerBytes()
				row.OriginFetchedBytes += tally.FetchedBytes
				row.ClientRequests.Add(tally.ClientCalls)
				row.OriginRequests.Add(tally.OriginCalls)
			}
		}
	}
	maps.DeleteFunc(rows, func(name string, _ *tableRow) bool {
		return !slices.ContainsFunc(policy.Spellings(lake.Scope(name)), func(s lake.Scope) bool { return s.Within(within) })
	})
	sorted := slices.AppendSeq([]*tableRow{}, maps.Values(rows))
	slices.SortFunc(sorted, func(a, b *tableRow) int {
		return cmp.Or(cmp.Compare(b.UsedBytes, a.UsedBytes), cmp.Compare(a.Scope, b.Scope))
	})
	return sorted
}
