package node

import (
	"strings"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/stats"
	"github.com/lakecache/lakecache/node/internal/traffic"
)

// mountTraffic is the state of a mount's calls to its origin.
type mountTraffic struct {
	// sent counts them. Mounts that are reported as one share it.
	sent               *traffic.Meter
	lists              *traffic.Slots
	statPace, listPace traffic.Pace
}

func newTraffic(maxRequests int) *mountTraffic {
	return &mountTraffic{sent: new(traffic.Meter), lists: traffic.NewSlots(maxRequests)}
}

// CountPassed counts a client's request that the caller has passed on to the origin itself, such as a
// write. Of r it uses Path, Scope, QueryID and Client.
func (n *Node) CountPassed(r lake.Request, kind lake.Call) {
	m, err := n.mount(r.Path.Mount())
	if err != nil {
		return
	}
	m.traffic.sent.Add(kind)
	var tally lake.Tally
	tally.ClientCalls[kind], tally.OriginCalls[kind] = 1, 1
	n.recordCall(m, &r, r.Path, tally, false)
}

// recordCall counts a request that reads no bytes. One that found nothing doesn't show that its table
// exists, and nor does a listing of a folder above the tables.
func (n *Node) recordCall(m *mount, r *lake.Request, p lake.Path, tally lake.Tally, foundNothing bool) {
	scope, err := lake.ParseScope(string(r.Scope))
	if r.Scope == "" || err != nil {
		scope = m.layout.Scope(p)
	}
	n.stats.Record(&stats.Read{
		Path: p, Table: scope.Table(), QueryID: r.QueryID[:min(len(r.QueryID), lake.MaxQueryIDBytes)], Client: r.Client,
		Ended: time.Now(), Tally: tally, Failed: foundNothing || tally.ClientCalls[lake.CallList] > 0 && strings.Count(string(scope.Table()), "/") < 2,
	})
}
