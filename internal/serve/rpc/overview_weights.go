package rpc

import (
	"fmt"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/ring"
)

// A node is flagged if its weight is this many times what its part of the capacity would give it, or as
// many times less.
const (
	overWeight  = 1.25
	underWeight = 1.5
)

// weights finds nodes that fill up while others have room, or that can't be filled.
func (e *examination) weights() {
	type node struct {
		id               string
		weight, capacity float64
	}
	var nodes []node
	var all node
	for _, n := range e.overview.GetNodes() {
		id := n.GetMember().GetId()
		if capacity := e.checks[id].GetStatus().GetCapacityBytes(); capacity > 0 && n.GetShare() > 0 {
			next := node{id, float64(max(n.GetMember().GetWeight(), 1)), float64(capacity)}
			nodes, all.weight, all.capacity = append(nodes, next), all.weight+next.weight, all.capacity+next.capacity
		}
	}
	for _, n := range nodes {
		ofRing, ofCapacity := n.weight/all.weight, n.capacity/all.capacity
		var outcome string
		switch {
		case ofRing > overWeight*ofCapacity:
			outcome = "evicts while others have room"
		case ofCapacity > underWeight*ofRing:
			outcome = "has room that the others can't use"
		default:
			continue
		}
		text := fmt.Sprintf("has %.3g%% of the ring at weight %g, but %.3g%% of the capacity with %v, so it %s",
			100*ofRing, n.weight, 100*ofCapacity, lake.Size(n.capacity), outcome)
		e.note(text, warning, text, fmt.Sprintf(
			"Start every node with --weight auto, or with weights in proportion to --capacity. They can differ by up to %d times.", ring.MaxWeight), n.id)
	}
}
