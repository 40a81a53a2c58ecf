package daemon

import (
	"context"
	"strconv"
	"strings"

	"github.com/lakecache/lakecache/internal/cli"
	"github.com/lakecache/lakecache/membership"
	"github.com/lakecache/lakecache/ring"
)

// weighed returns a member with the capacity and the weight that the flags give. An automatic weight
// starts at 1, which is right for a node alone.
func (f *NodeFlags) weighed() (membership.Member, error) {
	m := membership.Member{Weight: 1, CapacityKiB: max(int64(f.Capacity)>>10, 1)}
	text := strings.TrimSpace(f.Weight)
	if strings.EqualFold(text, "auto") {
		m.UnitKiB = m.CapacityKiB
		return m, nil
	}
	var err error
	if m.Weight, err = strconv.Atoi(text); err != nil || m.Weight < 1 || m.Weight > ring.MaxWeight {
		return m, cli.Usagef("--weight must be at least 1 and at most %d, or auto", ring.MaxWeight)
	}
	return m, nil
}

// followCapacities keeps an automatic weight in step with the other nodes.
func (c *cacheNode) followCapacities(ctx context.Context) error {
	for {
		snapshot := c.gossip.Snapshot()
		c.gossip.FitWeight(snapshot)
		select {
		case <-ctx.Done():
			return nil
		case <-snapshot.Changed:
		}
	}
}
