//go:build chaos && linux

// Package chaos runs real processes under a steady load, checks every byte, and puts them through a
// seeded schedule of faults that overlap. The seed fixes the schedule and the reads, but not how they
// interleave.
package chaos

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/lakecache/lakecache/test/sandbox"
)

var (
	seedFlag   = flag.Uint64("seed", 0, "the schedule's seed (default: a random one)")
	faultsFlag = flag.Int("faults", 0, "how many faults to make (default: 500, or two of each kind with -short)")
	mixedFlag  = flag.Bool("mixed", true, "run some nodes of the last release")
	rateFlag   = flag.Int("rate", 100, "reads a second")
)

// faultEvery is the mean time between the starts of faults.
const faultEvery = 1100 * time.Millisecond

func TestMain(m *testing.M) {
	sandbox.Enter()
	// Named network namespaces live under /run, which in here needn't be the machine's.
	if err := run("mount -t tmpfs tmpfs /run"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// schedule deals the kinds of fault like a pack of cards, so that even a short run has each.
func schedule(l *load, seed uint64, count int) (faults []*fault) {
	random := rand.New(rand.NewPCG(seed, 0))
	var pack []int
	freeAt := map[*machine]time.Duration{}
	for slot := time.Duration(0); len(faults) < count; slot += faultEvery {
		if len(pack) == 0 {
			pack = random.Perm(len(kinds))
		}
		f := &fault{kind: &kinds[pack[0]], at: slot + time.Duration(random.Int64N(int64(faultEvery))), load: l}
		// Some end before the cluster notices, and some after.
		longest := []time.Duration{2 * time.Second, 2 * time.Second, 2 * time.Second, 12 * time.Second}[random.IntN(4)]
		f.lasts, f.random = time.Second/2+time.Duration(random.Int64N(int64(longest))), rand.New(rand.NewPCG(seed, random.Uint64()))
		candidates := slices.Clone(l.world.nodes)
		random.Shuffle(nodes, func(i, j int) { candidates[i], candidates[j] = candidates[j], candidates[i] })
		slices.SortStableFunc(candidates, func(a, b *machine) int { return cmp.Compare(max(freeAt[a], f.at), max(freeAt[b], f.at)) })
		f.victims = candidates[:f.kind.victims]
		slices.SortFunc(f.victims, func(a, b *machine) int { return cmp.Compare(a.name, b.name) }) // the order of their locks
		for _, m := range f.victims {
			freeAt[m] = f.at + f.lasts
		}
		faults, pack = append(faults, f), pack[1:]
	}
	return faults
}

func TestChaos(t *testing.T) {
	t.Parallel()
	seed, count := cmp.Or(*seedFlag, rand.Uint64N(1e9)), cmp.Or(*faultsFlag, 500)
	if testing.Short() {
		count = cmp.Or(*faultsFlag, 2*len(kinds))
	}
	fmt.Printf("seed %d; to repeat: make chaos CHAOS='-seed %[1]d -faults %d'\n", seed, count)
	w := newWorld(t, 1, *mixedFlag)
	l := startLoad(w, seed, *rateFlag)

	faults := schedule(l, seed, count)
	errs := make([]error, len(faults))
	var running sync.WaitGroup
	var underWay, overlapping atomic.Int64
	began := time.Now()
	for i, f := range faults {
		time.Sleep(f.at - time.Since(began))
		running.Go(func() {
			var names []string
			for _, m := range f.victims {
				m.busy.Lock()
				defer m.busy.Unlock()
				names = append(names, m.id)
			}
			if underWay.Add(1) > 1 {
				overlapping.Add(1)
			}
			defer underWay.Add(-1)
			t.Logf("%s: %s %v for %v", time.Now().Format(time.StampMilli), f.name, names, f.lasts.Round(time.Second))
			if errs[i] = f.apply(f); errs[i] != nil {
				t.Errorf("%s %v: %v", f.name, names, errs[i])
			}
		})
	}
	running.Wait()
	mended := time.Now()
	if err := w.settle(); err != nil {
		t.Error(err)
	}
	settled := time.Since(mended)
	l.stop()

	fmt.Printf("\nseed %d: %d faults in %v on %d nodes, %d begun during another; one ring %v after the last\n\n",
		seed, len(faults), mended.Sub(began).Round(time.Second), nodes, overlapping.Load(), settled.Round(time.Millisecond))
	printFaults(faults, errs)
	l.print()
}

func printFaults(faults []*fault, errs []error) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "fault\tmade\tproved\tproof")
	for i := range kinds {
		made, proved := 0, 0
		for j, f := range faults {
			if f.kind == &kinds[i] {
				if made++; errs[j] == nil {
					proved++
				}
			}
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%s\n", kinds[i].name, made, proved, kinds[i].proof)
	}
	table.Flush()
}

// print needs the load to have stopped.
func (l *load) print() {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nreader\treads\tMiB\twrong\tstale\tfailed\tfile changed\town node down\tmedian\t99%\tslowest")
	for i, s := range []*score{&l.goScore, &l.httpScore} {
		name := []string{"Go client", "HTTP"}[i]
		if slices.Sort(s.times); len(s.times) == 0 {
			l.world.t.Fatalf("%s: no read succeeded", name)
		}
		at := func(percent int) time.Duration {
			return s.times[(len(s.times)-1)*percent/100].Round(100 * time.Microsecond)
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%v\t%v\t%v\n", name, s.reads.Load(), s.bytes.Load()>>20,
			s.wrong.Load(), s.stale.Load(), s.failed.Load(), s.changed.Load(), s.excused.Load(), at(50), at(99), at(100))
	}
	table.Flush()
	tally := l.query.Tally()
	fmt.Printf("\nGo client: %.1f%% hits, %d failovers\n\n", 100-100*float64(tally.OriginBytes())/float64(tally.Delivered()), l.query.Failovers())
	l.ledger.print(l.world)
}

func TestAHealedPartition(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 2, false)
	l := startLoad(w, 1, 20)
	heal, err := w.cut(false, w.nodes[3:]...)
	w.check(err)
	began := time.Now()
	w.check(w.until("each side has a ring of its own", func() bool { return len(w.nodes[0].ring()) == 3 && len(w.nodes[4].ring()) == 2 }))
	split := time.Since(began)
	if !testing.Short() {
		time.Sleep(2*time.Minute - split)
	}
	w.check(heal())
	lasted := time.Since(began)
	w.check(w.settle())
	fmt.Printf("\na partition of %v: two rings after %v, and one again %v after it healed\n",
		lasted.Round(time.Second), split.Round(time.Millisecond), (time.Since(began) - lasted).Round(time.Millisecond))
	l.stop()
	l.print()
}
