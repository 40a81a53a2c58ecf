package node

import (
	"strings"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/stats"
	"github.com/lakecache/lakecache/node/internal/traffic"
)

// mountTraffic is the state of a mount's calls to its origin, besides its gate's.
type mountTraffic struct {
	lists              *traffic.Slots
	statPace, listPace traffic.Pace
	links              links
}

func newTraffic(maxRequests int) *mountTraffic {
	return &mountTraffic{lists: traffic.NewSlots(maxRequests)}
}

// CountPassed counts a client's request that the caller has passed on to the origin itself, such as a
// write. Of r it uses Path, Scope, QueryID and Client.
func (n *Node) CountPassed(r lake.Request, kind lake.Call) {
	m, err := n.mount(r.Path.Mount())
	if err != nil {
		return
	}
	m.gate.Sent.Add(kind)
	var tally lake.Tally
	tally.ClientCalls[kind], tally.OriginCalls[kind] = 1, 1
	call := stats.Read{Path: r.Path, Tally: tally}
	n.recordCall(m, &r, &call)
	n.spendRequest(call.Table, kind)
}

// CountPassedFailure counts that the origin has failed or refused such a request, as err's kind says.
func (n *Node) CountPassedFailure(r lake.Request, err error) {
	if m, unknown := n.mount(r.Path.Mount()); unknown == nil {
		n.recordCall(m, &r, &stats.Read{Path: r.Path, Failed: true, Errored: true})
		n.stats.CountFailure(m.Name, err)
	}
}

// recordCall counts a request that reads no bytes. The call's Table may be any scope that its path implies,
// or empty.
func (n *Node) recordCall(m *mount, r *lake.Request, call *stats.Read) {
	if r.Scope != "" {
		if scope, err := lake.ParseScope(string(r.Scope)); err == nil {
			call.Table = scope
		}
	}
	if call.Table == "" {
		call.Table = n.scopeOf(m, call.Path, "")
	}
	call.Table = call.Table.Table()
	// A folder above the tables is none itself.
	call.Failed = call.Failed || call.Tally.ClientCalls[lake.CallList] > 0 && strings.Count(string(call.Table), "/") < 2
	call.QueryID, call.Client, call.Ended = r.QueryID[:min(len(r.QueryID), lake.MaxQueryIDBytes)], r.Client, time.Now()
	n.stats.Record(call)
}
