package health

import (
	"fmt"
	"maps"
	"slices"

	"github.com/lakecache/lakecache/api"
)

func (e *examination) gossip() {
	views := map[string]*api.GossipTrial{}
	for id, check := range e.members() {
		if view := check.GetGossip(); view != nil { // the first release gives it only with trials
			views[id] = view
		}
	}
	// Missing nodes have a finding of their own, and members learn of them at different times.
	gone := slices.Clone(e.overview.GetMissing())
	for _, node := range e.overview.GetLeft() {
		gone = append(gone, node.GetMember().GetId())
	}
	present := func(ids []string) []string {
		return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return slices.Contains(gone, id) })
	}
	disagreement := Problem
	if e.settling {
		disagreement = Warning
	}
	known := map[string]bool{}
	for _, view := range views {
		for _, id := range present(view.GetAlive()) {
			known[id] = true
		}
	}
	for _, id := range slices.Sorted(maps.Keys(views)) {
		unseen := maps.Clone(known)
		for _, other := range views[id].GetAlive() {
			delete(unseen, other)
		}
		about := func(others []string, severity api.Severity, kind, format, remedy string) {
			if len(others) > 0 {
				e.note(severity, kind, someIDs(others), fmt.Sprintf(format, someIDs(others)), remedy, id)
			}
		}
		about(slices.Sorted(maps.Keys(unseen)), disagreement, "unseen", "doesn't see %s, which others do",
			"Unless a member has just started or stopped, open the --gossip ports for TCP and UDP both ways, and check --advertise.")
		about(present(views[id].GetUnanswered()), Problem, "udp_blocked", "gets no answer from %s to a ping over UDP",
			"Open the --gossip ports for UDP both ways, and check that --advertise is an address that the others can reach.")
		about(present(views[id].GetAvoided()), Warning, "avoided", "avoids %s, after calls that failed",
			"If this lasts, open the --grpc ports between all members, and compare their --tls-* flags.")
	}
}
