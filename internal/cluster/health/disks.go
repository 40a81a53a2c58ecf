package health

import (
	"fmt"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/ring"
)

const lowFreeBytes = 1 << 30

func (e *examination) disks() {
	for _, id := range e.answered() {
		status := e.checks[id].GetStatus()
		roomBytes, well := status.GetUsedBytes(), true
		for _, disk := range status.GetDisks() {
			roomBytes += disk.GetFreeBytes()
			if disk.GetFault() != "" {
				well = false
				e.note(Problem, "disk_down", disk.GetDir(), fmt.Sprintf("%s is out of service: %s", disk.GetDir(), disk.GetFault()),
					"Repair or replace the disk. The node takes it back once it works, and reads from the origin meanwhile.", id)
			} else if disk.GetFreeBytes() < lowFreeBytes {
				e.note(Warning, "disk_low", disk.GetDir(), fmt.Sprintf("the file system of %s has under %v free", disk.GetDir(), lake.Size(lowFreeBytes)),
					"Free some space there, or lower --capacity. The node evicts pages to keep --min-free.", id)
			}
		}
		if well && roomBytes < status.GetCapacityBytes() {
			text := fmt.Sprintf("has room for only %v of its --capacity of %v", lake.Size(roomBytes), lake.Size(status.GetCapacityBytes()))
			e.note(Warning, "no_room", text, text, "Lower --capacity, free some space, or add a disk with --dir.", id)
		}
	}
}

func (e *examination) damage() {
	for _, id := range e.answered() {
		if e.checks[id].GetRecent().GetMissBytes()[lake.MissDamaged.String()] > 0 {
			e.note(Warning, "damaged", "", fmt.Sprintf("has met damaged pages in the last %v minutes, and fetched them again", recentWindow.Minutes()),
				"Unless it has just lost power, test its disks.", id)
		}
	}
}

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
		e.note(Warning, "weight", text, text, fmt.Sprintf(
			"Start every node with --weight auto, or with weights in proportion to --capacity. They can differ by up to %d times.", ring.MaxWeight), n.id)
	}
}
