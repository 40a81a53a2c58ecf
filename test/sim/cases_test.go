//go:build linux

package sim

import (
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/test/sandbox"
)

// calm runs a case on three nodes that have no load and no faults but the case's own. The model still judges.
func calm(t *testing.T, m mount, flags []string, run func(*fault)) {
	p := &plan{nodes: 3, flags: append([]string{"--capacity=64MiB", "--min-free=0"}, flags...)}
	for i := range p.mounts {
		p.mounts[i], p.mounts[i].bucket = m, buckets()[i]
	}
	simulate(t, p, func(w *world) {
		time.Sleep(recoverWithin + time.Second)
		run(&fault{w, 3 * time.Second, w.nodes[0], w.nodes[1], rand.New(rand.NewPCG(0, 0))})
	})
}

func (f *fault) expect(status int, c call, m *machine) {
	f.t.Helper()
	if got := f.read(c, m); got.status != status {
		f.t.Errorf("want status %d: %v", status, got)
	}
}

func TestNoNodeServesStaleWhatTheOriginHasRefusedAnother(t *testing.T) {
	for _, status := range []int{http.StatusForbidden, http.StatusNotFound} {
		calm(t, mount{revalidateAfter: time.Second, staleIfError: time.Hour}, []string{"--fill=local"}, func(f *fault) {
			refused, spared := call{key: "db/t/a.csv", n: wholeFile}, call{key: "db/t/b.csv", n: wholeFile}
			f.readAtEach(refused)
			f.readAtEach(spared)
			f.model.commit(f.model.files["lake0/"+refused.key], state{status: status}, "")
			time.Sleep(2 * time.Second)

			// One node is out of touch at the time, and hears later.
			mend := f.fabric.impose(&rule{cuts: true, matches: between(f.victim.name, f.other.name)})
			f.expect(status, refused, f.victim)
			time.Sleep(3 * time.Second)
			mend()
			time.Sleep(3 * time.Second)

			defer f.model.trouble(noOrigin)()
			defer f.store.impose(&mishap{matches: anyRequest, spoil: slowDown})()
			for _, m := range f.nodes {
				f.expect(0, refused, m)
				f.expect(http.StatusOK, spared, m)
			}
		})
	}
}

func TestAReadSharesNoRefusalFromBeforeItBegan(t *testing.T) {
	for _, status := range []int{http.StatusForbidden, http.StatusNotFound} {
		calm(t, mount{revalidateAfter: time.Minute}, nil, func(f *fault) {
			head, file := call{key: "db/t/a.csv"}, f.model.files["lake0/db/t/a.csv"]
			f.model.commit(file, state{status: status}, "")
			defer f.store.impose(&mishap{matches: anyRequest, spoil: func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
				size, send := withhold(w, r, serve)
				time.Sleep(500 * time.Millisecond)
				send(size)
			}})()
			var first sync.WaitGroup
			defer first.Wait()
			first.Go(func() { f.expect(status, head, f.victim) })
			time.Sleep(100 * time.Millisecond)
			f.model.commit(file, f.newContent(f.random), "")
			f.expect(http.StatusOK, head, f.victim)
		})
	}
}

func TestANodeThatStartsCutOffNeitherHidesAWriteNorMissesOne(t *testing.T) {
	for _, past := range []string{"new", "stopped", "given up"} {
		calm(t, mount{writable: true, revalidateAfter: lake.Never}, nil, func(f *fault) {
			m, c := f.guest, call{key: "db/t/a.csv", n: wholeFile}
			switch past {
			case "stopped":
				m = f.other
				f.check(m.stop())
			case "given up":
				m = f.other
				f.check(m.kill())
				time.Sleep(11 * time.Minute)
			}
			cut := &rule{cuts: true, matches: func(from, to string) bool {
				return isMember(from) && isMember(to) && (from == m.name || to == m.name)
			}}
			mend := f.fabric.impose(cut)
			f.check(m.start())
			writeEachWay := func() {
				for _, pair := range [][2]*machine{{m, f.victim}, {f.victim, m}} {
					f.read(c, pair[1])
					f.write(c, pair[0], f.random)
					f.read(c, pair[1])
				}
			}
			writeEachWay()
			mend()
			time.Sleep(recoverWithin)
			writeEachWay()
			if acked := f.model.counts["writes acknowledged"]; acked != 3 || cut.touched.Load() == 0 {
				t.Errorf("%s: %d writes were acknowledged after %d drops; want all but the first", past, acked, cut.touched.Load())
			}
		})
	}
}

func TestANodeThatTheOthersLeftMissesNoWriteOnceTheyAreBack(t *testing.T) {
	calm(t, mount{writable: true, revalidateAfter: lake.Never}, nil, func(f *fault) {
		left, others, c := f.nodes[2], f.nodes[:2], call{key: "db/t/a.csv", n: wholeFile}
		f.check(each(others, (*machine).stop))
		time.Sleep(recoverWithin)
		f.read(c, left)
		cut := &rule{cuts: true, matches: func(from, to string) bool {
			return isMember(from) && isMember(to) && (from == left.name || to == left.name)
		}}
		defer f.fabric.impose(cut)()
		f.check(each(others, (*machine).start))
		time.Sleep(recoverWithin)
		f.write(c, others[0], f.random)
		f.read(c, left)
		if acked := f.model.counts["writes acknowledged"]; acked != 1 || cut.touched.Load() == 0 {
			t.Errorf("%d writes were acknowledged after %d drops; want one", acked, cut.touched.Load())
		}
	})
}

// A node that gives up on the shortcut to an owner reads again over gRPC, and the owner counts both reads.
func TestOnASlowNetworkAHitCountsOnceIfTheStallTimeoutAllowsForIt(t *testing.T) {
	calm(t, mount{revalidateAfter: time.Minute}, []string{"--stall-timeout=2s", "--replica-hits=3"}, func(f *fault) {
		c := call{key: "db/t/a.csv", n: wholeFile}
		slow := &rule{delay: 80 * time.Millisecond, matches: func(from, to string) bool { return isMember(from) && isMember(to) }}
		defer f.fabric.impose(slow)()
		for _, m := range f.nodes { // a miss and two hits
			f.expect(http.StatusOK, c, m)
			time.Sleep(3 * time.Second)
		}
		pages := 0
		for _, m := range f.nodes {
			pages += len(sandbox.PageFiles(m.dir()))
		}
		if pages != 1 || slow.touched.Load() == 0 {
			t.Errorf("the nodes hold %d pages after %d delays; want one page, with no replica", pages, slow.touched.Load())
		}
	})
}
