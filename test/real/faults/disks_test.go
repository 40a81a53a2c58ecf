//go:build real && linux

package faults

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/sandbox"
)

const (
	damaged = `lakecache_evictions_total{cause="damaged"}`
	evicted = `lakecache_evictions_total{cause="evicted"}`
)

func TestDamagedPageFiles(t *testing.T) {
	s := newSite(t, 4, 3*pageBytes)
	m := s.AddNode("a")
	for _, stopped := range []bool{false, true} {
		for _, damage := range sandbox.Damages() {
			s.cacheAt(m)
			var pages []string
			cluster.Eventually(t, "every page is on disk", func() bool { pages = sandbox.PageFiles(m.Dir); return len(pages) == 12 })
			counted, spoiled := m.Series(damaged), int64(1)
			if damage.Name == "swapped" {
				spoiled = 2
			}
			if stopped {
				check(t, m.Stop())
				counted = 0
			}
			check(t, damage.Apply(pages[1], pages[7]))
			if stopped {
				m.Restart()
			}

			// A swapped file that is open is still the right one, so the swap shows only at the read after.
			before := m.Status().GetOriginFetchedBytes()
			s.passThrough(m)
			s.passThrough(m)
			fetched := m.Status().GetOriginFetchedBytes() - before
			counted = m.Series(damaged) - counted
			again, _ := s.passThrough(m)
			t.Logf("%s, stopped %v: %d pages fetched, %d counted as damaged, then %d bytes fetched", damage.Name, stopped, fetched/pageBytes, counted, again)
			// A page that is gone at the start can't be told from one that was evicted before the stop.
			if fetched != spoiled*pageBytes || again != 0 || counted != spoiled && (!stopped || damage.Name != "deleted") {
				t.Errorf("want %d pages fetched and counted, and then none", spoiled)
			}
		}
	}
}

func TestADamagedMetadataFile(t *testing.T) {
	s := newSite(t, 50, 16<<10)
	m := s.AddNode("a")
	name := filepath.Join(m.Dir, "meta.db")
	for kind, spoil := range map[string]func([]byte) []byte{
		"cut short": func(b []byte) []byte { return b[:len(b)/8] },
		"noise":     func(b []byte) []byte { _, _ = rand.NewChaCha8([32]byte{}).Read(b); return b },
		"one record": func(b []byte) []byte {
			return []byte(strings.ReplaceAll(string(b), key(49), key(47)))
		},
	} {
		s.cacheAt(m)
		check(t, m.Stop())
		content, err := os.ReadFile(name)
		check(t, err)
		check(t, os.WriteFile(name, spoil(content), 0o600))
		m.Restart()
		fetched, _ := s.passThrough(m)
		if t.Logf("%s: %d of %d files fetched again", kind, fetched/s.fileBytes, s.files); !strings.Contains(m.Log(), "damaged metadata") {
			t.Errorf("%s: the node didn't notice", kind)
		}
	}
	s.cacheAt(m)
}

func TestAFullDisk(t *testing.T) {
	for name, floor := range map[string]int64{"0": 0, "2MiB": 2 << 20} {
		t.Run("with a floor of "+name, func(t *testing.T) {
			s := newSite(t, 16, 1<<20)
			disk := sandbox.Tmpfs(t, 24<<20)
			filler := filepath.Join(disk, "filler")
			m := s.AddNode("a", "--dir", filepath.Join(disk, "cache"), "--min-free", name)

			check(t, sandbox.Fill(filler))
			if fetched, _ := s.passThrough(m); fetched < s.setBytes() || m.Status().GetPages() > 0 {
				t.Errorf("with no room at all: %d bytes fetched, %d pages kept", fetched, m.Status().GetPages())
			}
			check(t, os.Truncate(filler, 16<<20))
			cluster.Eventually(t, "the node evicts to go on caching", func() bool {
				s.passThrough(m)
				status := m.Status()
				return m.Series(evicted) > 0 && status.GetPages() > 0 && status.GetDisks()[0].GetFreeBytes() >= floor
			})
			t.Logf("with room for 8 MiB: %d pages kept", m.Status().GetPages())
			check(t, os.Remove(filler))
			s.cacheAt(m)
		})
	}
}

func outOfService(m *cluster.Member) bool { return m.Status().GetDisks()[0].GetFault() != "" }

func TestASickDisk(t *testing.T) {
	for name, state := range map[string]int32{"EIO": failing, "hang": hanging} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 60, 64<<10)
			disk := newSickDisk(t)
			m := s.AddNode("a", "--dir", disk.dir)
			s.Start("b", "c")
			s.heat()

			heal := disk.sicken(t, state)
			began := time.Now()
			noticed := make(chan time.Duration, 1)
			go func() {
				for !strings.Contains(m.Log(), "out of service") && t.Context().Err() == nil {
					time.Sleep(20 * time.Millisecond)
				}
				noticed <- since(began)
			}()
			first := s.pass()
			if t.Log("the first pass:", first); first.hitPercent() < 95 || disk.fired.Load() == 0 {
				t.Errorf("want 95%% hits, and the fault to have fired: it did %d times", disk.fired.Load())
			}
			cluster.Eventually(t, "the disk is out of service", func() bool { return outOfService(m) })
			t.Logf("out of service after %v", <-noticed)
			fetched, slowest := s.passThrough(m)
			t.Logf("over HTTP at that node: %d bytes from the origin, slowest read %v", fetched, slowest)

			heal()
			began = time.Now()
			cluster.Eventually(t, "the disk is back", func() bool { return !outOfService(m) })
			t.Logf("back in service %v after it healed", since(began))
			served := m.Status().GetCacheBytes()
			if s.passThrough(m); m.Status().GetCacheBytes()-served < s.setBytes()/3 {
				t.Error("its pages weren't used again")
			}
		})
	}
}

func TestOneOfTwoFoldersFails(t *testing.T) {
	s := newSite(t, 40, 64<<10)
	disk := newSickDisk(t)
	m := s.AddNode("a", "--dir", disk.dir, "--dir", t.TempDir())
	s.cacheAt(m)
	disk.sicken(t, failing)
	fetched, _ := s.passThrough(m)
	if t.Logf("%d of %d files fetched again", fetched/s.fileBytes, s.files); fetched == 0 || fetched > s.setBytes()*3/4 || !outOfService(m) {
		t.Error("want about half, and the folder out of service")
	}
	s.cacheAt(m)
}
