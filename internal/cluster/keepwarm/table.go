package keepwarm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/files"
	"github.com/lakecache/lakecache/internal/cluster/warm"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/policy"
	"github.com/lakecache/lakecache/router"
)

const (
	defaultBytesPerSecond = 50e6
	// maxBatchFiles and the rate bound one step's loading, so that a long first load holds up no commit.
	maxBatchFiles = 1000

	// A large table is looked at less often: each listing, and each file to be checked, adds to the pause.
	pausePerListing = 100 * time.Millisecond
	pausePerFile    = time.Millisecond
	// A table that the nodes don't keep is loaded again after longer and longer pauses, up to this.
	maxRetryAfter = time.Hour
)

// A table is what its leader knows of it.
type table struct {
	*Keeper
	rule policy.KeepWarm
	root string
	lake *files.Lake

	tag   string
	live  map[string]warm.File // by path; nil until the first look
	queue []string             // the paths to load, the newest first
	// replaced has the files that are live no more, and when they are to go.
	replaced map[string]time.Time

	lookAt, checkAt time.Time
	retryAfter      time.Duration
	// checked is what the last check was made under. A change of it calls for another.
	checked conditions

	lookErr, loadErr, keptErr error
}

type conditions struct {
	ring   uint64
	policy *policy.Policy
}

func newTable(k *Keeper, rule policy.KeepWarm, root lake.Path) *table {
	rule.BytesPerSecond = cmp.Or(rule.BytesPerSecond, defaultBytesPerSecond)
	resolve := func(name string) (lake.Path, error) { return k.Mounts().Resolve(name) }
	return &table{Keeper: k, rule: rule, root: string(root), lake: &files.Lake{Peers: k.Peers, Resolver: resolve}, replaced: map[string]time.Time{}}
}

// step does a few seconds' work, and returns why the table isn't warm, as far as is known.
func (t *table) step(ctx context.Context) error {
	if !time.Now().Before(t.lookAt) {
		t.lookErr = t.look(ctx)
	}
	if t.live == nil {
		return t.lookErr
	}
	t.release(ctx)
	now := conditions{t.Snapshot().Ring.Fingerprint(), t.Policy()}
	if now != t.checked || len(t.queue) == 0 && !time.Now().Before(t.checkAt) {
		if t.retryAfter = min(max(2*t.retryAfter, lookEvery), maxRetryAfter); now != t.checked {
			t.checked, t.retryAfter = now, lookEvery
		}
		lacking, _ := t.check(ctx)
		t.enqueue(nil, lacking)
	}
	if len(t.queue) > 0 {
		if t.load(ctx); len(t.queue) == 0 {
			_, t.keptErr = t.check(ctx)
		}
	}
	return cmp.Or(t.lookErr, t.keptErr)
}

// look learns the live files, and queues the new ones.
func (t *table) look(ctx context.Context) error {
	storage := &countedLake{Lake: t.lake}
	began := time.Now()
	defer func() { t.lookAt = began.Add(max(lookEvery, time.Duration(storage.listings)*pausePerListing)) }()

	var all []warm.File
	snapshot, err := router.ReadTable(ctx, storage, &api.TableRequest{Table: t.root, Guess: true, KnownTag: t.tag})
	switch {
	case errors.Is(err, router.ErrNoTable):
		all, err = newestOfFolder(ctx, storage, t.root, t.rule)
	case err != nil:
	case snapshot.GetTag() != t.tag:
		all = newestOfTable(warm.FilesOf(snapshot), t.root, t.rule)
	case t.rule.MaxPartitionAge > 0: // which partitions pass with no commit
		all = newestOfTable(slices.Collect(maps.Values(t.live)), t.root, t.rule)
	default:
		return nil
	}
	if err != nil {
		return err
	}
	t.tag = snapshot.GetTag()
	t.adopt(ctx, all)
	return nil
}

// adopt makes these the live files.
func (t *table) adopt(ctx context.Context, all []warm.File) {
	was := t.live
	t.live = make(map[string]warm.File, len(all))
	var fresh []string
	for _, f := range all {
		old, known := was[f.Path]
		// Of a snapshot's files, only metadata other than manifests can change under its name.
		mayChange := f.Tag == "" && !f.Live && path.Ext(f.Path) != ".avro"
		switch {
		case known && !mayChange && (f.Tag == "" || f.Tag == old.Tag):
			f = old
		case was != nil || f.Length == 0: // a new leader leaves the rest to its first check
			fresh = append(fresh, f.Path)
		}
		t.live[f.Path] = f
	}
	t.enqueue(fresh, nil)
	if was == nil {
		t.replace(t.held(ctx))
	} else {
		t.replace(slices.Collect(maps.Keys(was)))
	}
}

func (t *table) enqueue(first, last []string) {
	queued := map[string]bool{}
	t.queue = slices.DeleteFunc(slices.Concat(first, t.queue, last), func(p string) bool {
		_, live := t.live[p]
		again := queued[p]
		queued[p] = true
		return again || !live
	})
}

// load loads the front of the queue. What fails is left to the next check.
func (t *table) load(ctx context.Context) {
	var batch []warm.File
	for bytes := 0.0; len(t.queue) > 0 && len(batch) < maxBatchFiles && bytes < float64(t.rule.BytesPerSecond)*lookEvery.Seconds(); {
		f := t.live[t.queue[0]]
		batch, bytes, t.queue = append(batch, f), bytes+float64(f.Length), t.queue[1:]
	}
	if _, err := warm.Run(ctx, t.lake, batch, warm.Options{BytesPerSecond: t.rule.BytesPerSecond}); err != nil {
		t.loadErr = err
	}
	for _, f := range batch {
		t.live[f.Path] = f // with its version
	}
}

// check asks the nodes for the files that they lack, newest first, and sets the time of the next check.
// The error says how much that is, and why.
func (t *table) check(ctx context.Context) (lacking []string, err error) {
	all := slices.SortedFunc(maps.Values(t.live), func(a, b warm.File) int { return cmp.Compare(b.Path, a.Path) })
	kept, err := warm.Kept(ctx, t.lake, all)
	if err != nil {
		t.checkAt = time.Now()
		return nil, err
	}
	var keptBytes, wantedBytes int64
	for i, f := range all {
		if keptBytes, wantedBytes = keptBytes+kept[i], wantedBytes+f.Length; kept[i] < f.Length {
			lacking = append(lacking, f.Path)
		}
	}
	if len(lacking) == 0 {
		t.retryAfter, t.loadErr, t.keptErr = 0, nil, nil
	} else if err = fmt.Errorf("the nodes have %v of %v; %s", lake.Size(keptBytes), lake.Size(wantedBytes), warm.NoRoom); t.loadErr != nil {
		err = fmt.Errorf("the nodes have %v of %v; the last load: %w", lake.Size(keptBytes), lake.Size(wantedBytes), t.loadErr)
	}
	t.checkAt = time.Now().Add(max(t.retryAfter, time.Duration(len(all))*pausePerFile))
	return lacking, err
}

// A countedLake counts the requests that its listings cost an object store.
type countedLake struct {
	*files.Lake
	listings int
}

func (l *countedLake) List(ctx context.Context, folder string) ([]*api.FileInfo, error) {
	const pageEntries = 1000
	entries, err := l.Lake.List(ctx, folder)
	l.listings += 1 + len(entries)/pageEntries
	return entries, err
}
