package health

import (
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
				"Restart it with its cache folder, or check its network. A node that is gone for good is forgotten in ten minutes.", id)
		case health == api.Health_HEALTH_SILENT && slices.Contains(e.routers[e.self].GetGossip().GetUnanswered(), id):
			e.note(Problem, "silent", "", "answers neither calls nor gossip, but is not yet off the ring",
				"Check that its process is running and not stopped or swapping, and read its log.", id)
		case health == api.Health_HEALTH_SILENT:
			e.note(Problem, "deaf", "", "gossips, but doesn't answer this router's calls in time",
				"Open its --grpc port to the other members, compare its --tls-* flags with theirs, and check its load.", id)
		case health == api.Health_HEALTH_DRAINING:
			e.note(Warning, "draining", "", "is off the ring for a drain", "Stop it once drained, or put it back: cachectl drain NODE --cancel", id)
		case health == api.Health_HEALTH_UNREADY:
			e.note(Warning, "unready", "", "is starting or stopping", "If this lasts, read its log.", id)
		}
	}
	if !onRing {
		e.note(Problem, "no_nodes", "", "no cache node is on this router's ring",
			"Start a node, and give the router --join with that node's gossip address, and the same --cluster and --secret-file.")
	}
}
