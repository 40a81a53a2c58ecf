package fill

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/await"
	"github.com/lakecache/lakecache/node/internal/footer"
	"github.com/lakecache/lakecache/pagestore"
)

const (
	// loadsPerMount bounds the loads at once on a mount, so that a hung origin holds up no other.
	loadsPerMount = 64
	// largeLoads bounds those of all mounts that hold more than a few MiB.
	largeLoads = 1
	// FooterUseBytes bounds the memory of the calls that are using digests.
	FooterUseBytes = 256 << 20
	// maxVerdicts is the size of each of the two generations of verdicts.
	maxVerdicts = 8 << 10
)

var (
	// ErrUnmarked is the outcome of a job that only glanced at a file, and saw no magic.
	ErrUnmarked = errors.New("no Parquet or ORC magic at the end of the file")
	// ErrNotKept is what a job says if its footer is for another node to keep, or for none.
	ErrNotKept = errors.New("the footer is not kept here")
)

// A FooterJob is a range with a parser after it.
type FooterJob interface {
	// Read reads and parses the footer. It calls large before it holds more than a few MiB.
	Read(ctx context.Context, large func(context.Context) error) (*footer.Footer, error)
	// Settled reports whether the version's bytes can no longer change, so that its faults will last.
	Settled() bool
	// Keep stores the footer's entry.
	Keep(entry []byte) error
	// Finish is called last, also if the job never runs.
	Finish()
}

// A FooterLoad is a job under way. Its other fields are set once Done is closed.
type FooterLoad struct {
	Done   <-chan struct{}
	Footer *footer.Footer
	Stored bool
	Err    error

	behind bool // no one is waiting for it
}

// Footers runs the loads of footers: one at a time for each version, in bounded memory. It remembers
// which versions had none to keep. It is safe for concurrent use.
type Footers struct {
	background func(func(context.Context))
	large, use *semaphore.Weighted

	mu struct {
		sync.Mutex // leaf lock
		loads      map[pagestore.Object]*FooterLoad
		running    map[string]int // by mount
		vacancy    chan struct{}  // closed when a load ends
		// Why loads left no footer in the store. When recent is full it replaces older.
		recent, older map[pagestore.Object]error
	}
}

// NewFooters returns Footers whose loads run on goroutines that background starts.
func NewFooters(background func(func(context.Context))) *Footers {
	f := &Footers{background: background, large: semaphore.NewWeighted(largeLoads), use: semaphore.NewWeighted(FooterUseBytes)}
	f.mu.running, f.mu.vacancy = map[string]int{}, make(chan struct{})
	f.Forget()
	return f
}

// Forget drops every verdict. The loads under way leave none, and are joined by no later call.
func (f *Footers) Forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.mu.loads, f.mu.recent, f.mu.older = map[pagestore.Object]*FooterLoad{}, map[pagestore.Object]error{}, nil
}

// Verdict returns why a recent load of the version left no footer in the store, or nil.
func (f *Footers) Verdict(object pagestore.Object) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.verdict(object)
}

func (f *Footers) verdict(object pagestore.Object) error {
	if err := f.mu.recent[object]; err != nil {
		return err
	}
	return f.mu.older[object]
}

// Knows reports whether the version has a load under way, or a verdict.
func (f *Footers) Knows(object pagestore.Object) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.mu.loads[object] != nil || f.verdict(object) != nil
}

// Start joins the version's load, or waits for a turn and starts one, which outlives the caller.
func (f *Footers) Start(ctx context.Context, watcher lake.Watcher, object pagestore.Object, mount string, job FooterJob) (*FooterLoad, error) {
	for {
		load, started, vacancy := f.start(object, mount, job, false)
		var err error
		if load == nil {
			if err = await.Done(ctx, vacancy, watcher); err == nil {
				continue
			}
		}
		if !started {
			job.Finish()
		}
		return load, err
	}
}

// TryStart starts a load, unless the version has one or the mount has no turn free.
func (f *Footers) TryStart(object pagestore.Object, mount string, job FooterJob) {
	if _, started, _ := f.start(object, mount, job, true); !started {
		job.Finish()
	}
}

func (f *Footers) start(object pagestore.Object, mount string, job FooterJob, behind bool) (load *FooterLoad, started bool, vacancy <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if load = f.mu.loads[object]; load != nil || f.mu.running[mount] == loadsPerMount {
		return load, false, f.mu.vacancy
	}
	done := make(chan struct{})
	load = &FooterLoad{Done: done, behind: behind}
	f.mu.loads[object] = load
	f.mu.running[mount]++
	f.background(func(ctx context.Context) {
		defer close(done)
		verdict := f.run(ctx, job, load)
		job.Finish()
		f.end(object, mount, load, verdict)
	})
	return load, true, nil
}

// run returns the load's verdict, if it has one that will last.
func (f *Footers) run(ctx context.Context, job FooterJob, load *FooterLoad) (verdict error) {
	settled, large := job.Settled(), false
	load.Footer, load.Err = job.Read(ctx, func(ctx context.Context) error {
		err := f.large.Acquire(ctx, 1)
		large = err == nil
		return err
	})
	if large {
		defer f.large.Release(1)
	}
	if verdict = load.Err; verdict == nil {
		verdict = job.Keep(load.Footer.Entry())
		load.Stored = verdict == nil
	}
	for _, lasting := range [...]error{ErrUnmarked, lake.ErrUnsupported, lake.ErrInvalid, pagestore.ErrNoRoom} {
		if settled && errors.Is(verdict, lasting) {
			return verdict
		}
	}
	return nil
}

func (f *Footers) end(object pagestore.Object, mount string, load *FooterLoad, verdict error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.mu.running[mount]--; f.mu.running[mount] == 0 {
		delete(f.mu.running, mount)
	}
	close(f.mu.vacancy)
	f.mu.vacancy = make(chan struct{})
	if f.mu.loads[object] != load {
		return
	}
	if delete(f.mu.loads, object); verdict == nil {
		return
	}
	if len(f.mu.recent) == maxVerdicts {
		f.mu.recent, f.mu.older = map[pagestore.Object]error{}, f.mu.recent
	}
	f.mu.recent[object] = verdict
}

// Settle waits briefly for the loads that run behind reads.
func (f *Footers) Settle() {
	var loads []<-chan struct{}
	f.mu.Lock()
	for _, load := range f.mu.loads {
		if load.behind {
			loads = append(loads, load.Done)
		}
	}
	f.mu.Unlock()
	settle(loads)
}

// Reserve waits until a call may take so much memory for a digest and what it makes of it. A call that
// needs more than [FooterUseBytes] runs alone.
func (f *Footers) Reserve(ctx context.Context, bytes int64) (release func(), err error) {
	bytes = min(bytes, FooterUseBytes)
	if err := f.use.Acquire(ctx, bytes); err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() { f.use.Release(bytes) }), nil
}
