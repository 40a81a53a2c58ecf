package upkeep_test

import (
	"slices"
	"testing"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/test/cluster"
)

func TestHotPagesFollowTheRing(t *testing.T) {
	s := newSite(t)
	a, b, c := s.node("a"), s.node("b"), s.node("c")
	a.warm()
	s.equal("fetched by two more passes", b.pass()+c.pass(), 0)
	time.Sleep(300 * time.Millisecond) // in which a replica would be made
	s.equal("pages after them", s.pages(), 3*files)
	s.equal("hot bytes after them", s.total("lakecache_hot_bytes"), 0)

	a.pass()
	s.waitForPages(2 * 3 * files)
	s.equal("fetched in all", s.fetched(), setBytes)
	for i := range files {
		section := b.locate(key(i)).GetSections()[0]
		for _, h := range section.GetHolders() {
			if rank := slices.Index(section.GetPreferred(), h.GetId()); h.GetBytes() != fileBytes || h.GetReplicaBytes() != int64(rank)*fileBytes {
				t.Errorf("%s is at %v", key(i), section)
			}
		}
	}

	// With no read in between, so the second copies come from the ring's change alone.
	c.stop()
	s.waitForPages(2 * 3 * files)
	b.stop()
	s.equal("fetched by the last node", a.pass(), 0)
	cluster.Eventually(t, "the replicas are the node's own", func() bool { return a.series("lakecache_replica_bytes") == 0 })
}

func TestReplicasKeepToTheirShareAlsoAfterARestart(t *testing.T) {
	s := newSite(t, "--capacity=4000KiB", "--replica-hits=1")
	a, b := s.node("a", "--replica-percent=50"), s.node("b", "--replica-percent=4")
	replicas := func() (bytes int64) {
		for i := range files {
			for _, h := range a.locate(key(i)).GetSections()[0].GetHolders() {
				if h.GetId() == "b" && a.locate(key(i)).GetSections()[0].GetPreferred()[0] == "a" {
					bytes += h.GetBytes()
				}
			}
		}
		return bytes
	}
	within := func(limit int64) {
		t.Helper()
		cluster.Eventually(t, "replicas are declined, and none waits", func() bool {
			return b.series("lakecache_replica_declined_bytes_total") > 0 && a.series("lakecache_replica_backlog_sections") == 0
		})
		if held, charged := replicas(), b.series("lakecache_replica_bytes"); held == 0 || held > charged || charged > limit {
			t.Errorf("b holds %d bytes of replicas and counts %d; the limit is %d", held, charged, limit)
		}
	}
	a.warm()
	a.pass()
	within(160 << 10)
	b.stop()
	b = s.node("b", "--replica-percent=2")
	within(80 << 10)
}

func TestReplicasKeepToTheirRate(t *testing.T) {
	const rate = 128 << 10
	s := newSite(t, "--replica-hits=1", "--replica-rate=128KiB")
	a, _ := s.node("a"), s.node("b")
	a.warm()
	began := time.Now()
	a.pass()
	s.waitForPages(2 * 3 * files)
	// The busier node sends at least half, less the burst and a page for each copier.
	if took, least := time.Since(began), (setBytes/2-5*pageBytes)*time.Second/rate; took < least {
		t.Errorf("the copies took %v, which at that rate should be at least %v", took, least)
	}
}

func TestANodeWithNoShareTakesNoReplicas(t *testing.T) {
	s := newSite(t, "--replica-hits=1")
	a, b := s.node("a"), s.node("b", "--replica-percent=0")
	a.warm()
	a.pass()
	cluster.Eventually(t, "b declines", func() bool { return b.series("lakecache_replica_declined_bytes_total") > 0 })
	s.equal("pages", s.pages(), 3*files)
	var answer api.LocateResponse
	if a.call("/v1/locate?path=file://"+s.dir+"/lake/"+key(0), nil, &answer); len(answer.GetSections()[0].GetHolders()) != 1 {
		t.Errorf("by its URI, the file is at %v", &answer)
	}
}
