package daemon

import (
	"testing"

	"github.com/lakecache/lakecache/test/cluster"
)

func TestAutomaticWeightsFollowTheCapacities(t *testing.T) {
	s := newSite(t)
	large := s.node("large", "--capacity", "64MiB", "--weight", "auto")
	s.node("small", "--capacity", "8MiB", "--weight", "Auto", "--join", large.Self().Gossip)
	cluster.Eventually(t, "the large node has 8 times the weight", func() bool { return large.Self().Weight == 8 })
}
