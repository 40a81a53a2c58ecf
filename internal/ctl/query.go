package ctl

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/wire"
)

// slowestShown is how many of a query's slow reads are listed.
const slowestShown = 10

type queryCommand struct {
	ID string `arg:"" optional:"" help:"The ID that the reads carried, as in the header X-Query-Id."`
}

func (queryCommand) Help() string {
	return "Without an ID it lists the 50 most recently active queries. A client key sees only its own." +
		examples("query", "query 20250101_093000_00042_abcde")
}

func (c *queryCommand) Run(ctx context.Context, g *Globals) error {
	conn, err := g.view(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	stats := api.NewStatsClient(conn)
	if c.ID == "" {
		recent, err := stats.Queries(ctx, &api.QueriesRequest{})
		if err != nil {
			return err
		}
		return g.show(recent, recent.GetMissing(), func(p page) { drawFigures(p, "QUERY", recent.GetRows()) })
	}

	var query *api.QueryResponse
	var slow *api.SlowReadsResponse
	var calls errgroup.Group // side by side, since each may wait for a node that is down
	calls.Go(func() (err error) {
		query, err = stats.Query(ctx, &api.QueryRequest{Id: c.ID})
		return err
	})
	calls.Go(func() (err error) {
		slow, err = stats.SlowReads(ctx, &api.SlowReadsRequest{})
		return err
	})
	if err := calls.Wait(); status.Code(err) == codes.NotFound {
		return fmt.Errorf("%w; cachectl query lists those that you may see", err)
	} else if err != nil {
		return err
	}
	return g.show(query, union(query.GetMissing(), slow.GetMissing()), func(p page) {
		drawQuery(p, query.GetFigures())
		reads := slices.DeleteFunc(slow.GetReads(), func(r *api.SlowRead) bool { return r.GetQueryId() != c.ID })
		slices.SortFunc(reads, func(a, b *api.SlowRead) int {
			return cmp.Compare(b.GetTally().GetElapsed().AsDuration(), a.GetTally().GetElapsed().AsDuration())
		})
		if len(reads) > 0 {
			p.row()
			p.row("Its slowest reads:")
			drawSlowReads(p, reads[:min(len(reads), slowestShown)])
		}
	})
}

func drawQuery(p page, f *api.Figures) {
	t := wire.ParseTally(f.GetTally())
	if t == (lake.Tally{}) {
		p.linef("No node that answered has a read of query %s.", f.GetName())
		return
	}
	p.row("query", f.GetName())
	p.row("client", cmp.Or(f.GetClient(), "several"))
	p.row("reads", fmt.Sprintf("%d, from %s to %s", t.Reads, moment(f.GetFirst().AsTime()), moment(f.GetLast().AsTime())))
	p.row("errors", f.GetErrors())
	p.row("served", fmt.Sprintf("%v at a hit rate of %s, with %v fetched from the origin", lake.Size(t.Delivered()), hitRate(t), lake.Size(t.FetchedBytes)))
	p.row("time", fmt.Sprintf("%v over all reads, with %v on the origin and %v on other nodes", rounded(t.Elapsed), rounded(t.OriginTime), rounded(t.PeerTime)))
	if t.CheckTime > 0 {
		p.row("", fmt.Sprintf("%v of the time on the origin went on version checks", rounded(t.CheckTime)))
	}
	if t.ClientCalls.Total() > 0 { // the first release doesn't count them
		p.row("requests", fmt.Sprintf("%s from the client; %s to the origin", byKind(t.ClientCalls), byKind(t.OriginCalls)))
	}
	if t.Stale > 0 {
		p.row("stale", fmt.Sprintf("%d of the answers, because the origin was failing", t.Stale))
	}
	p.row()
	p.row("SOURCE", "BYTES", "SHARE", "MEANING")
	for _, source := range sourcesOf(t) {
		p.row(source, lake.Size(t.Bytes[source]), percent(t.Bytes[source], t.Delivered()), meaning(source))
	}
}

func meaning(source lake.Source) string {
	return [lake.Sources]string{
		lake.FromCache:           "hit on the node that was asked",
		lake.FromPeer:            "hit on another node",
		lake.MissCold:            "miss: not cached before; cachectl warm loads ahead",
		lake.MissEvicted:         "miss: pushed out by the capacity or a quota; see cachectl advise",
		lake.MissNewVersion:      "miss: the file was rewritten",
		lake.MissFiltered:        "miss: not admitted; see cachectl policy check",
		lake.MissExpired:         "miss: older than the policy's ttl",
		lake.MissDamaged:         "miss: failed its checksum on disk; check that disk",
		lake.MissDiskUnavailable: "miss: a disk or node was out of service; see cachectl doctor",
	}[source]
}
