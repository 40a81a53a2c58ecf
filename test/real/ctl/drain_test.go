//go:build real

package ctl_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/pattern"
)

// fill has a node keep twelve files of 1 MiB.
func (s *site) fill(m *cluster.Member) {
	for i := range 12 {
		s.write(fmt.Sprint("lake/hr.db/pay/part-", i), s.data)
	}
	time.Sleep(pattern.Settle)
	for i := range 12 {
		s.Do("GET", s.URL(m.HTTP, fmt.Sprint("/lake/hr.db/pay/part-", i)), nil, "X-Cache-Here", "true")
	}
	if pages := m.Status().GetPages(); pages != 12 {
		s.t.Fatalf("%s holds %d pages", m.ID, pages)
	}
}

func TestADrainThatLosesPagesFails(t *testing.T) {
	for name, c := range map[string]struct {
		released     bool
		flags        []string
		policy, want string
	}{
		"a small heir":          {flags: []string{"--capacity", "6MiB"}, want: `heir is full: it lacked room for \d`},
		"a small released heir": {flags: []string{"--capacity", "6MiB"}, want: `heir is full`, released: true},
		"a full file system":    {flags: []string{"--min-free", "900TB"}, want: `heir is full`},
		"a quota":               {policy: "rules: [{scope: lake/hr, quota: 4MiB}]", want: `no longer hold \d|heir is full`},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t).open()
			s.fill(s.AddNode("a"))
			if c.policy != "" {
				c.flags = []string{"--policy", s.write("heir.yaml", c.policy)}
			}
			if c.released {
				s.AddReleasedNode("heir", c.flags...)
			} else {
				s.AddNode("heir", c.flags...)
			}
			s.start().expect(1, `(?s)a: failed.*(`+c.want+`).*--force`, "drain", "a")
			s.expect(0, `\na +\w+ +\S+ +[1-9]`, "status")
		})
	}
}

func TestADrainWithADiskOutOfServiceFails(t *testing.T) {
	s := newSite(t).open()
	a := s.AddNode("a", "--dir", s.path("disk1"), "--dir", s.path("mnt/disk2"))
	s.fill(a)
	s.start("b")
	cluster.Eventually(t, "a file has taken the place of the disk", func() bool { // the node may be writing there
		return os.RemoveAll(s.path("mnt")) == nil && os.WriteFile(s.path("mnt"), nil, 0o600) == nil
	})
	cluster.Eventually(t, "the disk is out of service", func() bool {
		for i := range 12 {
			s.Do("GET", s.URL(a.HTTP, fmt.Sprint("/lake/hr.db/pay/part-", i)), nil, "X-Cache-Here", "true")
		}
		return slices.ContainsFunc(a.Status().GetDisks(), func(d *api.Disk) bool { return d.GetFault() != "" })
	})
	s.expect(1, `disk2 is out of service, so its pages weren't handed over`, "drain", "a")
	s.expect(0, `a: drained.*forced, although \S+disk2 is out of service`, "drain", "a", "--force")
}

func TestOfAllNodesDrainedAtOnceOneStays(t *testing.T) {
	s := newSite(t).start("a", "b", "c")
	s.cache(orders)
	var wg sync.WaitGroup
	refused := make(chan string, len(s.Nodes))
	for _, m := range s.Nodes {
		wg.Go(func() {
			if status, _, stderr := s.run("drain", m.ID); status == 1 && strings.Contains(stderr, "no other node") {
				refused <- m.ID
			} else if status != 0 {
				t.Errorf("the drain of %s exits with %d", m.ID, status)
			}
		})
	}
	if wg.Wait(); len(refused) != 1 {
		t.Fatalf("%d drains were refused", len(refused))
	}
	last := <-refused
	s.expect(0, `\n`+last+` +\w+ +\S+ +100.0%`, "status")
	s.expect(0, last+` 100.0%`, "locate", orders)
}
