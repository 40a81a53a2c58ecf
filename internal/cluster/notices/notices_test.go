package notices_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/lakecache/lakecache/membership"
)

const (
	written   = root + "/written"
	untouched = root + "/untouched"
	readOnly  = "hdfs://elsewhere/file"
)

func three() []string { return []string{"a", "b", "c"} }

func TestWritesWaitOneLeaseInAllForANodeThatIsCutOff(t *testing.T) {
	for _, ids := range [][]string{{"a", "b"}, three()} {
		inWorld(t, ids, func(w *world) {
			w.warm(written, untouched, readOnly)
			w.setCut("b", true)
			var took time.Duration
			for i := range 20 {
				if took += w.node("a").write(written); took > 1600*time.Millisecond {
					t.Errorf("among %v, %d writes took %v", ids, i+1, took)
				}
				w.expect("b", written, true)
			}
			w.expect("b", readOnly, false)

			w.setCut("b", false)
			time.Sleep(time.Second)
			w.expect("b", untouched, false)
			w.expect("b", written, true)
			w.expect("b", written, false)
		})
	}
}

func TestAWriterKilledAfterTheCommit(t *testing.T) {
	for name, returns := range map[string]bool{"returns": true, "stays away": false} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, three(), func(w *world) {
				w.warm(written, readOnly)
				w.node("a").commit(written)
				w.kill("a")
				if returns {
					w.start("a", membership.WritesNumbered)
					time.Sleep(time.Second)
					w.expect("a", written, true)
				} else {
					time.Sleep(6 * time.Second)
					w.gossip()
					time.Sleep(time.Second)
					w.expect("c", written, true)
					w.expect("c", written, false) // for a second
					time.Sleep(time.Second)
					w.expect("c", written, true)
					time.Sleep(10 * time.Minute)
				}
				w.expect("b", written, true)
				time.Sleep(time.Minute)
				w.expect("b", written, false)
				w.expect("b", readOnly, false)
			})
		})
	}
}

func TestTrustOutlastsRestartsThatHideNoWrite(t *testing.T) {
	for name, stop := range map[string]func(*world, string){"stop": (*world).leave, "kill": (*world).kill} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, three(), func(w *world) {
				w.node("b").write(untouched)
				time.Sleep(2 * time.Second)
				w.warm(written, untouched)
				stop(w, "b")
				for i := range 1000 {
					w.node("a").write(fmt.Sprint(root, "/", i))
				}
				w.node("a").write(written)
				w.leave("a")
				w.start("a", membership.WritesNumbered)
				w.start("b", membership.WritesNumbered)
				w.gossip()
				time.Sleep(2 * time.Second)
				for _, id := range three() {
					w.expect(id, written, true)
					w.expect(id, untouched, false)
				}
			})
		})
	}
}

func TestWhatCannotBeLearnedIsForgotten(t *testing.T) {
	for name, whileAway := range map[string]func(*world){
		"the log moves on": func(w *world) {
			w.node("a").write(written)
			many := make([]string, 20_000)
			for i := range many {
				many[i] = fmt.Sprint(root, "/", i)
			}
			w.node("a").writer.Begin(many)()
		},
		"a writer comes and goes": func(w *world) {
			w.start("d", membership.WritesNumbered)
			w.gossip()
			w.node("d").write(written)
			w.leave("d")
		},
		"a writer loses its disk": func(w *world) {
			w.node("a").write(written)
			w.kill("a")
			w.locked(func() { clear(w.machines["a"].disk) })
			w.start("a", membership.WritesNumbered)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, three(), func(w *world) {
				w.warm(written)
				w.leave("b")
				whileAway(w)
				w.start("b", membership.WritesNumbered)
				w.gossip()
				time.Sleep(2 * time.Second)
				w.expect("b", written, true)
				w.expect("b", written, false)
			})
		})
	}
}

func TestAWriterKilledWhileItsDiskIsFull(t *testing.T) {
	inWorld(t, three(), func(w *world) {
		w.warm(written)
		w.locked(func() { w.machines["a"].diskFull = true })
		w.node("a").writer.Begin(nil)
		w.expect("b", written, true)
		w.node("a").commit(written)
		w.kill("a")
		w.start("a", membership.WritesNumbered)
		time.Sleep(2 * time.Second)
		w.expect("b", written, true)
	})
}

func TestAWriteIsSecureOnlyOnceACrashCannotHideIt(t *testing.T) {
	inWorld(t, three(), func(w *world) {
		w.warm(written)
		w.leave("b")
		a := w.node("a")
		w.locked(func() { a.diskFull = true })
		for range 2 {
			end := a.writer.Begin([]string{written})
			if a.writer.Secure() == nil {
				t.Error("a write is secure on a full disk")
			}
			end()
		}

		w.locked(func() { a.diskFull = false })
		a.commit(written)
		if err := a.writer.Secure(); err != nil {
			t.Error(err)
		}
		w.kill("a")
		w.start("a", membership.WritesNumbered)
		w.start("b", membership.WritesNumbered)
		w.gossip()
		time.Sleep(2 * time.Second)
		for _, id := range three() {
			w.expect(id, written, true)
		}
	})
}

func TestAWriterInTheMinorityOutwaitsTheOthersTrust(t *testing.T) {
	inWorld(t, three(), func(w *world) {
		w.setCut("a", true)
		time.Sleep(6 * time.Second)
		w.gossip()
		time.Sleep(time.Second)
		w.expect("b", written, true)
		w.expect("b", written, false)
		w.node("a").write(written)
		w.expect("b", written, true)
	})
}

func TestAPartitionThatHealsUnevenly(t *testing.T) {
	inWorld(t, []string{"a", "b", "c", "d", "e"}, func(w *world) {
		w.setCut("a", true)
		time.Sleep(6 * time.Second)
		w.gossip()
		time.Sleep(time.Second)
		// Now a finds all but b, and b goes on taking it for lost.
		w.setCut("a", false)
		w.setCut("b", true)
		w.gossip("a")
		w.setCut("b", false)
		for _, id := range []string{"c", "d", "e"} {
			w.gossip(id)
		}
		for range 20 {
			w.node("b").read(written)
			w.node("a").write(written)
			w.expect("b", written, true)
			time.Sleep(200 * time.Millisecond)
		}
	})
}

func TestANodeThatOnlyForgetsIsToldWhatItMissed(t *testing.T) {
	inWorld(t, three(), func(w *world) {
		old := w.start("old", membership.WritesUnsaid)
		w.gossip()
		time.Sleep(time.Second)
		w.setCut("old", true)
		time.Sleep(6 * time.Second)
		w.gossip()
		w.node("a").write(written)
		w.setCut("old", false)
		w.gossip()
		time.Sleep(time.Second)
		w.locked(func() {
			if last := old.forgotten[len(old.forgotten)-1]; last != written {
				t.Errorf("it last forgot %q", last)
			}
		})
	})
}

func TestAWriteThroughANodeThatGrantsNoLeasesIsNotMissed(t *testing.T) {
	inWorld(t, three(), func(w *world) {
		// Its one notice is lost, in a cut too short for the gossip to notice, and in a long one.
		writeUnheard := func(id string) {
			w.node(id).read(written)
			w.locked(func() { w.origin[written]++ })
			w.expect(id, written, true)
		}
		w.start("old", membership.WritesUnsaid)
		w.gossip()
		time.Sleep(time.Second)
		writeUnheard("a")
		w.setCut("old", true)
		w.gossip()
		time.Sleep(10 * time.Second)
		writeUnheard("a")

		w.leave("b")
		w.start("b", membership.WritesNumbered)
		w.gossip()
		time.Sleep(10 * time.Second)
		writeUnheard("b")

		// Once it is upgraded, checks are trusted again, but not those made before.
		w.locked(func() { w.origin[written]++ })
		w.kill("old")
		w.setCut("old", false)
		w.start("old", membership.WritesNumbered)
		w.gossip()
		time.Sleep(10 * time.Second)
		w.expect("b", written, true)
		w.expect("b", written, false)
	})
}

func TestNodesThatLetNoWritesThroughSendNothing(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		for _, id := range three() {
			w.start(id, membership.WritesNone)
		}
		w.gossip()
		time.Sleep(time.Second)
		w.warm(untouched)
		w.kill("a")
		time.Sleep(time.Minute)
		if w.expect("b", untouched, false); w.calls > 0 {
			t.Errorf("they made %d calls", w.calls)
		}
	})
}

func TestNoAcknowledgedWriteIsMissed(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			ids := []string{"a", "b", "c", "d", "e"}[:2+seed%4]
			inWorld(t, ids, func(w *world) { w.shake(rand.New(rand.NewPCG(seed, 0)), ids) })
		})
	}
}

// shake reads and writes at random among faults, one at a time, that last until the gossip has seen them
// or less.
func (w *world) shake(random *rand.Rand, ids []string) {
	var writes sync.WaitGroup
	acknowledged, trusted, reads := map[string]int{}, 0, 0
	traffic := func(d time.Duration) {
		for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond) {
			p, uri := w.node(ids[random.IntN(len(ids))]), fmt.Sprint(root, "/", random.IntN(4))
			switch choice := random.IntN(30); {
			case p == nil:
			case choice == 0:
				writes.Go(func() {
					version, end := p.commit(uri)
					end()
					w.locked(func() {
						if !p.dead {
							acknowledged[uri] = max(acknowledged[uri], version)
						}
					})
				})
			case choice == 1:
				_ = p.Flush(context.Background())
			default:
				var want int
				w.locked(func() { want = acknowledged[uri] })
				version, asked := p.read(uri)
				if reads++; version < want {
					w.t.Errorf("%s gives version %d of %s after %d was acknowledged", p.id, version, uri, want)
				} else if !asked {
					trusted++
				}
			}
		}
	}
	for range 15 {
		id, fault := ids[random.IntN(len(ids))], random.IntN(3)
		[]func(string){w.kill, w.leave, func(id string) { w.setCut(id, true) }}[fault](id)
		if traffic(time.Duration(random.IntN(6000)) * time.Millisecond); random.IntN(2) == 0 {
			traffic(5 * time.Second)
			w.gossip()
			traffic(3 * time.Second)
		}
		if w.setCut(id, false); w.node(id) == nil {
			w.start(id, membership.WritesNumbered)
		}
		for _, i := range random.Perm(len(ids)) {
			traffic(time.Duration(random.IntN(1500)) * time.Millisecond)
			w.gossip(ids[i])
		}
		traffic(3 * time.Second)
	}
	writes.Wait()
	if trusted < reads/10 || len(acknowledged) == 0 {
		w.t.Errorf("only %d of %d reads were trusted, with writes to %d files", trusted, reads, len(acknowledged))
	}
}

// The figures of docs/freshness.md come from here.
func TestWhatAWriteCostsAmong200Nodes(t *testing.T) {
	inWorld(t, []string{"a"}, func(w *world) {
		for i := range 199 {
			w.start(fmt.Sprint(i), membership.WritesNone)
		}
		w.gossip()
		time.Sleep(3*time.Second + 100*time.Millisecond)
		cost := func(what string, most int, work func()) {
			w.locked(func() { w.calls, w.bytes = 0, 0 })
			work()
			w.locked(func() {
				if t.Logf("%s: %d calls, %d bytes", what, w.calls, w.bytes); w.calls > most {
					t.Errorf("%s takes over %d calls", what, most)
				}
			})
		}
		cost("one write", 199, func() { w.node("a").write(written) })
		cost("100 writes at once", 10*199, func() {
			var writes sync.WaitGroup
			for i := range 100 {
				writes.Go(func() { w.node("a").write(fmt.Sprint(written, i)) })
			}
			writes.Wait()
		})
		cost("ten idle seconds", 10*199, func() { time.Sleep(10 * time.Second) })
	})
}
