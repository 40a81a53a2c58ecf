// Package node is one cache node, with no network of its own: a Go program can embed it, and the
// cachenode server puts listeners and peers around it.
//
// A read has five steps:
//
//  1. Resolve the version ([Node.Open]).
//  2. Serve a hit from the local page, or from a kept Parquet or ORC footer.
//  3. On a miss that this node should hold, ask the other preferred nodes for a copy, then the origin.
//  4. On a miss that another node should hold, read through that node.
//  5. Pin each origin read to the version, and share it among its readers.
//
// Every byte of a [File] is of one version. A failed disk or peer makes a read slower; only the
// origin can make it fail.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakecache/lakecache/internal/ledger"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/meta"
	"github.com/lakecache/lakecache/node/internal/catalog"
	"github.com/lakecache/lakecache/node/internal/fill"
	"github.com/lakecache/lakecache/node/internal/listings"
	"github.com/lakecache/lakecache/node/internal/stats"
	"github.com/lakecache/lakecache/node/internal/tables"
	"github.com/lakecache/lakecache/node/internal/versions"
	"github.com/lakecache/lakecache/pagestore"
	"github.com/lakecache/lakecache/policy"
)

// A Node is safe for concurrent use.
type Node struct {
	cfg    Config
	log    *slog.Logger
	mounts *mountTable

	versions *versions.Table
	listings *listings.Cache
	filter   *policy.Filter
	tables   *tables.Set
	catalog  *catalog.Catalog
	store    *pagestore.Store
	db       *meta.DB
	filler   *fill.Filler
	footers  *fill.Footers
	sought   sought
	habits   habits
	stats    *stats.Recorder
	losses   *stats.Losses
	ledger   *ledger.Ledger

	probes      atomic.Int64 // sent to other nodes
	purges      atomic.Int64
	bypass      atomic.Bool
	rescopesDue atomic.Int32 // how many more sweeps must look at the files' scopes
	sliceSinks  *sync.Pool
	sweepMu     sync.Mutex // one sweep at a time, so that the newest policy has the last word

	// Stats and fetches outlive their callers, but not the node.
	life    context.Context
	end     context.CancelFunc
	workMu  sync.RWMutex // leaf lock: orders the start of work against Close
	working sync.WaitGroup
}

// New locks the cache folders and reads their records. The node can serve at once, from the pages
// of an earlier run too; call [Node.Run] as well, and [Node.Close] at the end.
func New(cfg Config) (*Node, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	mounts, err := newMounts(&cfg)
	if err != nil {
		return nil, err
	}
	n := &Node{
		cfg:     cfg,
		log:     cfg.Log,
		mounts:  mounts,
		filter:  policy.NewFilter(cfg.Policy, cfg.CapacityBytes, cfg.PageBytes),
		catalog: catalog.New(),
		stats:   stats.NewRecorder(cfg.SlowRead, cfg.Log),
		losses:  stats.NewLosses(),

		sliceSinks: newSliceSinks(),
	}
	n.footers = fill.NewFooters(n.background)
	if err := n.openDisk(); err != nil {
		return nil, err
	}
	n.recallTables()
	n.recallTrust()
	n.ledger = ledger.Open(n.db, cfg.CapacityBytes, time.Now(), n.log)
	n.filler = fill.New(fill.Config{PageBytes: cfg.PageBytes, ChunkBytes: n.ChunkBytes(), MemoryBytes: cfg.InFlightBytes, Disks: len(cfg.Dirs), Go: n.background})
	n.life, n.end = context.WithCancel(context.Background())
	n.dropMovedBuckets(cfg.Mounts)

	if n.cfg.ID == "" {
		n.cfg.ID, err = n.store.NodeID()
	}
	if err == nil && cfg.Metrics != nil {
		err = errors.Join(cfg.Metrics.Register(n.stats), cfg.Metrics.Register(collector{n}))
	}
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *Node) openDisk() (err error) {
	n.store, err = pagestore.Open(pagestore.Config{
		Dirs:                n.cfg.Dirs,
		CapacityBytes:       n.cfg.CapacityBytes,
		PageBytes:           n.cfg.PageBytes,
		FooterBytes:         n.cfg.FooterBytes,
		MinFreeBytes:        n.cfg.MinFreeBytes,
		WriteBudgetBytes:    n.cfg.WriteBudgetBytes,
		VerifyAlways:        n.cfg.VerifyAlways,
		ScrubBytesPerSecond: n.cfg.ScrubBytesPerSecond,
		DiskTimeout:         n.cfg.DiskTimeout,
		AccountOf:           n.catalog.AccountOf,
		AdmittedAt:          n.catalog.AdmittedAt,
		Quota:               func(a pagestore.Account) (int64, bool) { return n.Policy().Quota(lake.Scope(a)) },
		Terms:               n.termsOf,
		Allowance:           n.cfg.Allowance,
		PinShare:            func() float64 { return n.Policy().PinShare() },
		Parent:              parentOf,
		Learner:             n.filter,
		Removed:             n.pageRemoved,
		Log:                 n.log,
	})
	if err != nil {
		return err
	}
	now, ttls := time.Now(), map[lake.Scope]time.Duration{}
	n.db = meta.Open(n.store.MetaPath(), n.log, func(r meta.Record) {
		if _, seen := ttls[r.Scope]; !seen {
			ttls[r.Scope] = n.cfg.Policy.TTL(r.Scope)
			n.filter.Admit(r.Scope, now) // so that the filter knows the partitions seen before
		}
		n.catalog.Load(r).SetTTL(ttls[r.Scope])
	})
	n.db.SpareWhile(n.store.MetaHung)
	n.catalog.Attach(n.store, n.db)
	return nil
}

// Run does the node's background work until ctx ends: it restores the index of pages, writes
// records, and removes what has expired, been replaced or rotted.
func (n *Node) Run(ctx context.Context) error {
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return n.store.Run(ctx) })
	g.Go(func() error { return n.db.Run(ctx) })
	g.Go(func() error { n.runSweeper(ctx); return nil })
	g.Go(func() error { n.keepLedger(ctx); return nil })
	return g.Wait()
}

// Close ends the fetches under way, writes the last records and unlocks the cache folders. Call it
// once Run and every read have returned.
func (n *Node) Close() error {
	n.settle()
	n.workMu.Lock()
	n.end()
	n.workMu.Unlock()
	n.filler.ForgetIf(anyObject)
	n.working.Wait()
	n.updateLedger()
	if err := errors.Join(n.db.Close(), n.store.Close()); err != nil {
		return fmt.Errorf("close the cache: %w", err)
	}
	return nil
}

// settle waits briefly until what has been read is on disk, so that the node's figures show it.
func (n *Node) settle() {
	n.filler.SettleAll()
	n.footers.Settle()
}

// background runs work that may outlive its caller. After Close, work gets an ended context.
func (n *Node) background(work func(context.Context)) {
	n.workMu.RLock()
	defer n.workMu.RUnlock()
	if n.life.Err() != nil {
		go work(n.life)
		return
	}
	n.working.Go(func() { work(n.life) })
}

// ID returns the node's name on the ring.
func (n *Node) ID() string { return n.cfg.ID }

// PageBytes returns the size of a page.
func (n *Node) PageBytes() int64 { return n.cfg.PageBytes }

// ChunkBytes returns the size of a chunk, the least part of a page that the node holds.
func (n *Node) ChunkBytes() int64 { return n.store.ChunkBytes() }
