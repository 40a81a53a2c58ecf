package ctl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
)

type statusCommand struct{}

func (statusCommand) Help() string {
	return "A node's counters run from its start. FETCHED is what it really read from the origin." +
		examples("status", "status --json | jq .totals")
}

func (statusCommand) Run(ctx context.Context, g *Globals) error {
	conn, err := g.router(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	overview, err := api.NewOverviewClient(conn).Overview(ctx, &api.OverviewRequest{})
	if err != nil {
		return err
	}
	err = g.show(overview, overview.GetMissing(), func(p page) { drawStatus(p, overview) })
	if len(overview.GetNodes()) == 0 {
		return errNoNodes
	}
	return err
}

func drawStatus(p page, overview *api.OverviewResponse) {
	well := 0
	p.row("NODE", "HEALTH", "GRPC", "SHARE", "USED", "CAPACITY", "SERVED", "HIT RATE", "FETCHED", "WRITTEN IN 24H")
	for _, node := range slices.Concat(overview.GetNodes(), overview.GetLeft()) {
		if node.GetHealth() == api.Health_HEALTH_OK {
			well++
		}
		cells := []any{node.GetMember().GetId(), word(node.GetHealth()), node.GetMember().GetGrpc(), fmt.Sprintf("%.1f%%", 100*node.GetShare())}
		if s := node.GetStatus(); s != nil {
			hits, served := hitsOf(s)
			p.row(append(cells, lake.Size(s.GetUsedBytes()), lake.Size(s.GetCapacityBytes()),
				lake.Size(served), percent(hits, served), lake.Size(s.GetOriginFetchedBytes()), written(node))...)
		} else {
			p.row(append(cells, "-", "-", "-", "-", "-", "-")...)
		}
	}
	totals := overview.GetTotals()
	p.row()
	counts := fmt.Sprintf("%d of %s ok, ", well, english.Plural(len(overview.GetNodes()), "node", ""))
	if left := len(overview.GetLeft()); left > 0 {
		counts += fmt.Sprintf("%d left, ", left)
	}
	counts += english.Plural(len(overview.GetRouters()), "router", "") + "."
	if totals.GetCapacityBytes() > 0 { // or else no node answered
		counts += fmt.Sprintf(" %v of %v used.", lake.Size(totals.GetUsedBytes()), lake.Size(totals.GetCapacityBytes()))
	}
	p.row(counts)
	if hits, served := hitsOf(totals); served > 0 {
		p.linef("Hit rate %s: %v served, %v fetched from the origin.", percent(hits, served), lake.Size(served), lake.Size(totals.GetOriginFetchedBytes()))
	}
	p.row()
	p.linef("Health: %s.", cmp.Or(overview.GetVerdict().GetSummary(), "unknown, since the router runs an earlier release; run cachectl doctor"))
	drawFindings(p, overview.GetVerdict().GetFindings())
}

func written(node *api.NodeOverview) string {
	if node.GetFirstRelease() {
		return "-"
	}
	s := node.GetStatus()
	text := lake.Size(s.GetDayWrittenBytes()).String()
	if budget := s.GetWriteBudgetBytes(); budget > 0 {
		text += " of " + lake.Size(budget).String()
	}
	return text
}

type counters interface {
	GetCacheBytes() int64
	GetPeerBytes() int64
	GetOriginBytes() int64
}

func hitsOf(c counters) (hitBytes, servedBytes int64) {
	hitBytes = c.GetCacheBytes() + c.GetPeerBytes()
	return hitBytes, hitBytes + c.GetOriginBytes()
}

// word turns an enum's value such as HEALTH_DISK_FAULT into "disk fault".
func word(value fmt.Stringer) string {
	_, name, _ := strings.Cut(strings.TrimPrefix(value.String(), "DRAIN_"), "_")
	return strings.ReplaceAll(strings.ToLower(name), "_", " ")
}
