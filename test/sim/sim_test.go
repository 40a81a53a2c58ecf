//go:build linux

// Package sim runs whole clusters in one process and in virtual time, and puts them through faults that
// overlap. The daemons are the real ones, flags and all; the network and the S3 origin are simulated, and the
// cache folders are in /dev/shm. A model judges every read and listing. docs/faults.md has its rules.
//
// A seed fixes the cluster, its faults and its calls, but not how goroutines interleave.
package sim

import (
	"context"
	"flag"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"text/tabwriter"
	"time"
)

var (
	seedFlag   = flag.Uint64("seed", 1, "the first cluster's seed; each of the others has the next")
	faultsFlag = flag.Int("faults", 200, "how many faults must be seen to fire")
	allFlag    = flag.Bool("all", false, "go on after a cluster has failed")
	traceFlag  = flag.Bool("trace", false, "log every call, and keep the log of a cluster that passes")
)

// faultsFor is how long one cluster is put through faults.
const faultsFor = 50 * time.Second

func TestMain(m *testing.M) {
	// The first use of signals starts a goroutine, which must not be in a bubble.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	signal.Stop(hangups)
	// Each start of a node leaves megabytes of garbage.
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(768 << 20)
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "simulated", "AWS_SECRET_ACCESS_KEY": "simulated", "AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_PROFILE": "", "AWS_CA_BUNDLE": "", "HTTP_PROXY": "", "http_proxy": "",
	} {
		if err := os.Setenv(name, value); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}

// A plan is all that follows from a seed.
type plan struct {
	seed   uint64
	nodes  int
	flags  []string
	mounts mounts
	faults []planned
}

type planned struct {
	kind, victim, other int
	at, lasts           time.Duration
	seed                uint64
}

// newPlan gives each cluster only some groups of faults, and a pace of its own. Faults of every kind at once
// would keep the nodes from ever trusting a check, and so hide the bugs in that trust.
func newPlan(seed uint64) *plan {
	random := rand.New(rand.NewPCG(seed, 0))
	p := &plan{seed: seed, nodes: pick(random, 2, 3, 3, 4, 5), flags: []string{
		"--capacity=64MiB", "--min-free=0", "--in-flight=16MiB", "--page-size=" + pick(random, "16KiB", "64KiB"),
		"--replica-hits=" + pick(random, "1", "3"), "--fill=" + pick(random, "owner", "owner", "owner", "local"),
		"--verify=always", // a page's times can't show damage that comes within a tick of the real clock
	}}
	for i := range p.mounts {
		p.mounts[i] = drawMount(random, i)
	}
	var deck []int
	for groups := map[string]bool{}; len(deck) == 0; clear(groups) {
		for i, k := range kinds() {
			if _, drawn := groups[k.group]; !drawn {
				groups[k.group] = random.IntN(2) == 0
			}
			if groups[k.group] {
				deck = append(deck, i)
			}
		}
	}
	every, at := pick[time.Duration](random, 150, 300, 1500)*time.Millisecond, 3*time.Second
	for i := range int(faultsFor / every) {
		if i%len(deck) == 0 {
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		at += time.Duration(random.Int64N(int64(2 * every)))
		if random.IntN(int(faultsFor/every)) == 0 {
			at += 15 * time.Second // for the cluster to recover in
		}
		// Some end before the cluster notices, and some after.
		lasts, nodes := time.Duration(1+random.Int64N(int64(pick[time.Duration](random, 2, 4, 12)*every))), random.Perm(p.nodes)
		p.faults = append(p.faults, planned{deck[i%len(deck)], nodes[0], nodes[1], at, lasts, random.Uint64()})
	}
	return p
}

func (w *world) run() {
	ctx, stop := context.WithCancel(context.Background())
	var load, faults sync.WaitGroup
	load.Go(func() { w.load(ctx) })
	began := time.Now()
	var underWay atomic.Int64
	for _, p := range w.plan.faults {
		if time.Sleep(p.at - time.Since(began)); w.complaints.Load() > 0 {
			break
		}
		faults.Go(func() {
			k, f := kinds()[p.kind], &fault{w, p.lasts, w.nodes[p.victim], w.nodes[p.other], rand.New(rand.NewPCG(p.seed, 0))}
			w.logf("FAULT %s: %s, %s, for %v", k.name, f.victim.name, f.other.name, f.lasts.Round(time.Millisecond))
			overlaps := underWay.Add(1) > 1
			err := k.apply(f)
			underWay.Add(-1)
			w.logf("OVER %s: %s: %v", k.name, f.victim.name, err)
			switch {
			case err == nil:
				w.model.count("faults")
				if w.model.count("faults of " + k.group + ": " + k.name); overlaps {
					w.model.count("faults begun during another")
				}
			case err.Error() == errUnfelt.Error(): // and nothing else
				w.model.count("unfelt faults, which aren't counted")
			default:
				w.check(fmt.Errorf("%s: %w", k.name, err))
			}
		})
	}
	faults.Wait()
	w.check(w.settle())
	time.Sleep(3 * time.Second)
	stop()
	load.Wait()
}

// simulate runs one cluster, and returns what it did.
func simulate(t *testing.T, p *plan, run func(*world)) (done counts) {
	dir, err := os.MkdirTemp("/dev/shm", "lakecache-sim") // where a commit waits for no disk
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	var w *world
	defer func() {
		if w != nil && (t.Failed() || *traceFlag) {
			name := filepath.Join(os.TempDir(), fmt.Sprintf("lakecache-sim-%d.log", p.seed))
			t.Logf("the log is in %s; to repeat: make sim SIM='-seed %d -faults 1 -trace'", name, p.seed)
			if err := os.WriteFile(name, []byte(w.log.String()), 0o600); err != nil {
				t.Error(err)
			}
		}
	}()
	synctest.Test(t, func(t *testing.T) {
		if w = newWorld(t, p, dir); !t.Failed() {
			run(w)
		}
	})
	return w.model.counts
}

func TestSimulation(t *testing.T) {
	var mu sync.Mutex
	var workers sync.WaitGroup
	total, seed := counts{}, *seedFlag
	// next adds what a cluster did, and returns the next seed if one is needed.
	next := func(done counts) (uint64, bool) {
		mu.Lock()
		defer mu.Unlock()
		for what, n := range done {
			total[what] += n
		}
		if total["faults"] >= *faultsFlag || t.Failed() && !*allFlag {
			return 0, false
		}
		seed++
		return seed - 1, true
	}
	// One cluster keeps about one core busy.
	for range min(runtime.GOMAXPROCS(0), 1+*faultsFlag/500) {
		workers.Go(func() {
			var done counts
			for seed, more := next(nil); more; seed, more = next(done) {
				t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
					done = nil
					done = simulate(t, newPlan(seed), (*world).run)
					t.Logf("%d faults", done["faults"])
				})
			}
		})
	}
	workers.Wait()
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "seeds\t%d to %d\n", *seedFlag, seed-1)
	for _, what := range slices.Sorted(maps.Keys(total)) {
		fmt.Fprintf(table, "%s\t%d\n", what, total[what])
	}
	table.Flush()
	if total["reads answered"] == 0 || total["writes acknowledged"] == 0 || total["files checked in listings"] == 0 {
		t.Error("the clusters weren't read, written and listed")
	}
}

func TestASeedGivesOnePlan(t *testing.T) {
	if !reflect.DeepEqual(newPlan(7), newPlan(7)) || reflect.DeepEqual(newPlan(7).faults, newPlan(8).faults) {
		t.Error("plans don't follow from their seeds")
	}
}
