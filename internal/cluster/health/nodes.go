package health

import (
	"fmt"
	"slices"

	"github.com/lakecache/lakecache/api"
)

func (e *examination) nodes() {
	var onRing bool
	for _, node := range e.overview.GetNodes() {
		id := node.GetMember().GetId()
		onRing = onRing || node.GetShare() > 0
		switch health := node.GetHealth(); {
		case health == api.Health_HEALTH_LOST:
			e.note(Problem, "lost", "", "stopped gossiping without leaving; other nodes have taken over its share",
				"Restart it with its cache folder, or check its network. If it is gone for good: cachectl dismiss NODE", id)
		case health == api.Health_HEALTH_SILENT && slices.Contains(e.routers[e.self].GetGossip().GetUnanswered(), id):
			e.note(Problem, "silent", "", "answers neither calls nor gossip, but is not yet off the ring",
				"Check that its process is running and not stopped or swapping, and read its log.", id)
		case health == api.Health_HEALTH_SILENT:
			e.note(Problem, "silent", "calls", "doesn't answer this router's calls in time",
				"Check that it runs, and its load. Open its --grpc port to the other members, and compare its --tls-* flags with theirs.", id)
		case health == api.Health_HEALTH_DRAINING:
			e.note(Warning, "draining", "", "is off the ring for a drain", "Stop it once drained, or put it back: cachectl drain NODE --cancel", id)
		case health == api.Health_HEALTH_UNREADY:
			e.note(Warning, "unready", "", "is starting or stopping", "If this lasts, read its log.", id)
		}
	}
	for _, id := range e.undrained {
		e.note(Warning, "left", "", "has left without a drain; other nodes have taken over its share",
			"Start it again with its cache folder. If it is gone for good: cachectl dismiss NODE", id)
	}
	if !onRing {
		e.note(Problem, "no_nodes", "", "no cache node is on this router's ring",
			"Start a node, and give the router --join with that node's gossip address, and the same --cluster and --secret-file.")
	}
}

// unknowns names the members whose silence about themselves proves nothing.
func (e *examination) unknowns() {
	for _, id := range e.answered() {
		if e.checks[id].GetReport() == nil {
			e.note(Warning, "unknown", "release", "runs a release that doesn't report refused files, failed reads or endpoints",
				"Upgrade it. Until then its log and its metrics have the first two.", id)
		}
	}
	for _, router := range e.overview.GetRouters() {
		if id := router.GetId(); e.routers[id] == nil {
			e.note(Warning, "unknown", "router", "is a router that didn't say how it is",
				"Unless it has just stopped, upgrade it, or open its --grpc port to the other routers.", id)
		}
	}
}

func (e *examination) duplicates() {
	for _, twin := range e.twins {
		e.note(Problem, "twin", twin.GRPC, fmt.Sprintf("is the ID of two processes; the earlier one, whose --grpc is %s, is ignored", twin.GRPC),
			"Stop one, or give each its own --id. A copied cache folder brings its ID along.", twin.ID)
	}
}
