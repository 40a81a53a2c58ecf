package daemon

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakecache/lakecache/test/cluster"
)

// policySite starts three nodes under one policy, with a second mount, and a router.
func policySite(t *testing.T, policy string) (s *site, nodes []*running, router *running) {
	s = newSite(t)
	s.write("other/empty", "")
	args := []string{"--policy", s.write("policy.yaml", policy), "--mount", "other=" + filepath.Join(s.dir, "other"), "--page-size", "64KiB", "--capacity", "40MB"}
	nodes = append(nodes, s.node("a", args...))
	for _, id := range []string{"b", "c"} {
		nodes = append(nodes, s.node(id, append(args, "--join", nodes[0].Self().Gossip)...))
	}
	router = s.router(nodes[0])
	for _, member := range append(nodes, router) {
		cluster.Eventually(t, "all have met", func() bool { return len(member.snapshot().Nodes) == 3 })
	}
	return s, nodes, router
}

func (s *site) getAll(through *running, paths ...string) {
	s.t.Helper()
	for _, p := range paths {
		s.expect(200, "", through.Self().HTTP, "GET /"+p, "")
	}
}

// heldBy returns the space that each node has under all cluster quotas, and the sum.
func heldBy(nodes []*running) (each []int64, sum int64) {
	for _, n := range nodes {
		var held int64
		n.checkup.Node.Status() // which waits for the writes
		for _, bytes := range n.checkup.Node.ClusterQuotaUsage() {
			held += bytes
		}
		each, sum = append(each, held), sum+held
	}
	return each, sum
}

func fetchedBy(nodes []*running) (bytes int64) {
	for _, n := range nodes {
		bytes += n.checkup.Node.Status().OriginFetchedBytes
	}
	return bytes
}

func TestAClusterQuotaHoldsHoweverTheTableLies(t *testing.T) {
	t.Parallel()
	const quota = 9_000_000
	s, nodes, _ := policySite(t, "rules: [{scope: [lake/team/small, lake/team/large, other/team], cluster_quota: 9MB}]")
	s.write("lake/team/small/f", strings.Repeat("x", 8_000_000))
	var large []string
	for i := range 24 {
		large = append(large, fmt.Sprint([]string{"lake", "other"}[i%2], "/team/large/f", i))
		s.write(large[i], strings.Repeat("y", 1_000_000))
	}
	s.write("lake/db/newest/f", "outside the quota")
	cluster.Eventually(t, "the files have settled, and one is cached", func() bool {
		s.getAll(nodes[0], "lake/db/newest/f")
		return slices.ContainsFunc(nodes, func(n *running) bool { return n.checkup.Node.Status().Pages > 0 })
	})

	s.getAll(nodes[0], "lake/team/small/f")
	fetched := fetchedBy(nodes)
	for range 6 { // through a few rounds, and often enough to be hot
		s.getAll(nodes[1], "lake/team/small/f")
		time.Sleep(400 * time.Millisecond)
	}
	if each, sum := heldBy(nodes); fetchedBy(nodes) != fetched || max(each[0], each[1], each[2]) != sum {
		t.Fatalf("a table that fits on one node lies as %v, and %d bytes were fetched again", each, fetchedBy(nodes)-fetched)
	}

	began, steady := time.Now(), 0
	cluster.Eventually(t, "the larger tables stay within a tenth of the quota", func() bool {
		s.getAll(nodes[2], large...)
		time.Sleep(300 * time.Millisecond)
		each, sum := heldBy(nodes)
		t.Logf("after %v the nodes hold %v, or %d%%", time.Since(began).Round(time.Millisecond), each, sum*100/quota)
		if steady++; sum < quota*9/10 || sum > quota*11/10 {
			steady = 0
		}
		return steady == 5
	})

	nodes[0].stop()
	cluster.Eventually(t, "the others take up the room of a node that has left", func() bool {
		s.getAll(nodes[2], large...)
		_, sum := heldBy(nodes[1:])
		return sum >= quota*9/10 && sum <= quota*11/10
	})
}

func TestTheDoctorKnowsThePolicyAndEveryNodeTheTables(t *testing.T) {
	t.Parallel()
	s, nodes, router := policySite(t, `pin_share: 1%
rules:
  - {scope: lake/mart/*, pin: true}
  - {scope: lake/db/sales, ttl: 1M}
  - {scope: lake/mart/ordres, quota: 1GB}
`)
	s.write("lake/w/mart/orders/_delta_log/0.json", "{}")
	s.write("lake/w/mart/orders/f", strings.Repeat("x", 1_000_000))
	s.getAll(nodes[0], "lake/db/sales/f", "lake/w/mart/orders/_delta_log/0.json")
	for _, n := range nodes {
		cluster.Eventually(t, "every node knows the table", func() bool {
			tables, _ := n.checkup.Node.TablesSince(0, 10)
			return len(tables) == 1
		})
	}
	var verdict string
	defer func() { t.Log(verdict) }()
	for _, want := range []string{
		"outgrown their share of 391 KiB", "policy.yaml:4: ttl: the M in 1M is minutes",
		`policy.yaml:5: the rule for \"lake/mart/ordres\" matches nothing; the nearest scope is \"lake/w:mart/orders\"`,
	} {
		cluster.Eventually(t, "the doctor says: "+want, func() bool {
			s.getAll(nodes[1], "lake/w/mart/orders/f")
			_, verdict = s.call(router.routes(), "GET /v1/doctor", "")
			return strings.Contains(verdict, want)
		})
	}
	if strings.Contains(verdict, `rule for \"lake/db/sales`) {
		t.Error("a rule that matches on one node is said to match nothing")
	}
}
