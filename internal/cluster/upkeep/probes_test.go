package upkeep_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/lakecache/lakecache/test/cluster"
)

const probes = "lakecache_peer_probes_total"

func (s *site) awaitCensus() {
	s.t.Helper()
	cluster.Eventually(s.t, "every node knows what the others hold", func() bool { return s.total("lakecache_census_unknown_nodes") == 0 })
}

func TestPeersAreAskedOnlyForWhatTheyMayHold(t *testing.T) {
	s := newSite(t, "--replica-percent=0")
	a, _, _ := s.node("a"), s.node("b"), s.node("c")
	s.awaitCensus()
	a.warm()
	s.equal("probes on a stable ring", s.total(probes), 0)

	d := s.node("d")
	s.awaitCensus()
	s.equal("fetched after a join", a.pass(), 0)
	cluster.Eventually(t, "d has stored its share", func() bool { return d.status().GetPages() == 3*d.status().GetFiles() })
	moved := d.status().GetFiles()
	if moved == 0 || s.total(probes) != moved {
		t.Errorf("%d probes for the %d files that moved", s.total(probes), moved)
	}

	d.stop()
	s.check(os.RemoveAll(filepath.Join(s.dir, "d")))
	s.node("d")
	s.equal("fetched after a restart with an empty folder", a.pass(), 0)
}
