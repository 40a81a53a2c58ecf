// Package pagestore keeps pages of files on local disks, within a capacity and nested quotas. It
// knows no network, origin or policy.
//
// A read gives the bytes that were put, or an error: every page file carries its identity and
// checksums, and one that fails them is removed. Pages survive a restart, even after kill -9, and
// are served while the rest are still being found. A disk that fails or hangs is left alone until
// it works again. No lock is held during I/O on a page's bytes, so a slow reader holds up no one.
//
// docs/disk-format.md describes the files.
package pagestore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/lakecache/lakecache/pagestore/evict"
)

var (
	// ErrNoRoom means that a page can't fit its quota, the capacity or the disk, whatever is evicted.
	ErrNoRoom = errors.New("no room in the cache")
	// ErrUnavailable means that the disk is out of service, or that the store is closed.
	ErrUnavailable = errors.New("cache disk unavailable")
	// ErrDamaged means that a page's file is not as it was written. The page has been removed.
	ErrDamaged = errors.New("damaged page")
)

// Config sets up a [Store].
type Config struct {
	// Dirs are the cache folders, one for each disk. Each must be new, empty or a cache folder.
	Dirs []string
	// CapacityBytes bounds the disk space used in all the folders together.
	CapacityBytes int64
	// PageBytes is the length of a full page: a power of two from 4 KiB to 16 MiB.
	PageBytes int64
	// FooterBytes is the footers' budget inside the capacity. Past it footers evict footers; pages
	// never do, but may use what footers leave. Footers count in no quota. At 0 none is kept.
	FooterBytes int64
	// MinFreeBytes is the free space to leave on each file system, by evicting if need be. If it is
	// negative, that is 2% of the file system, up to 1 GiB.
	MinFreeBytes int64

	// WriteBudgetBytes is the most that [Store.Admit] lets be written in any 24 hours. 0 is no limit.
	WriteBudgetBytes int64
	// Learner may be nil.
	Learner Learner

	// VerifyAlways checks every byte on every read, and sends only the buffer that it checked. It
	// costs a copy, and a checksum of at least a chunk a read.
	VerifyAlways bool
	// openFiles bounds the page files kept open between reads. The default is a quarter of the
	// process's limit, up to 32,768. Each costs about 700 bytes.
	openFiles int
	// ScrubBytesPerSecond is the pace at which Run reads all pages in search of rot. 0 is never.
	ScrubBytesPerSecond int64
	// DiskTimeout is how long one operation may take before its disk goes out of service, and
	// its caller goes on without it. The default is 5 s.
	DiskTimeout time.Duration

	// AccountOf gives the account of an object found on disk, or false to have it deleted. It is
	// called with no lock held, from any look-up during the restore and from the background, but
	// never before the store's first use. Nil keeps every object, in no account.
	AccountOf func(Object) (Account, bool)
	// AdmittedAt, if set, says since when an object has been wanted, and is called as AccountOf is. Files
	// that are older are deleted: they were dropped, but a crash or a failed disk had kept them.
	AdmittedAt func(Object) time.Time
	// Quota gives an account's quota. It is asked for each level when that comes into use, and again
	// by ApplyQuotas. It runs under the store's lock: it must be quick, and not call the store.
	Quota func(Account) (bytes int64, limited bool)
	// Terms, Allowance, PinShare and Parent are as in [evict.Config], and run as Quota does. Footers are
	// pinned with their accounts, within the same share of their own budget. Each may be nil.
	Terms     func(account string) evict.Terms
	Allowance func(group string, quotaBytes int64) int64
	PinShare  func() float64
	Parent    func(account string) string
	// Removed hears of each page that leaves, including one whose Put fails after taking room. last
	// says that its object has no page left of any kind. It is called with no lock held, often from
	// within the call that caused it, and may call Holds.
	Removed func(key Key, cause Cause, last bool)

	// Log defaults to none.
	Log *slog.Logger

	// inject lets a test fail or stall an operation on a folder.
	inject func(dir string, op op) error
}

func (c *Config) setDefaults() error {
	switch {
	case len(c.Dirs) == 0 || len(c.Dirs) > math.MaxUint8 || slices.Contains(c.Dirs, ""):
		return fmt.Errorf("name from 1 to %d cache folders, none of them blank", math.MaxUint8)
	case c.PageBytes < 4<<10 || c.PageBytes > 16<<20 || c.PageBytes&(c.PageBytes-1) != 0:
		return fmt.Errorf("a page size of %d bytes is not a power of two from 4 KiB to 16 MiB", c.PageBytes)
	case c.CapacityBytes <= 0:
		return errors.New("the cache's capacity must be more than 0")
	case c.WriteBudgetBytes < 0:
		return errors.New("the write budget is negative")
	case c.FooterBytes < 0 || c.FooterBytes > c.CapacityBytes:
		return fmt.Errorf("the footers' budget of %d bytes is not within the capacity of %d", c.FooterBytes, c.CapacityBytes)
	}
	if c.openFiles <= 0 {
		var limit unix.Rlimit
		if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
			return fmt.Errorf("reading the limit on open files: %w", err)
		}
		c.openFiles = int(min(limit.Cur/4, 32<<10))
	}
	if c.DiskTimeout <= 0 {
		c.DiskTimeout = 5 * time.Second
	}
	if c.AccountOf == nil {
		c.AccountOf = func(Object) (Account, bool) { return "", true }
	}
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	return nil
}

// A Store is safe for concurrent use.
//
// Locks are taken in this order: a disk's shard, mu, a part of the index. No I/O is done under the
// last two, and once the restore is over a hit takes only the last.
type Store struct {
	cfg      Config
	opened   time.Time
	disks    []*disk
	metaDisk *disk
	nodeIDMu sync.Mutex
	nodeID   atomic.Pointer[string] // nil until NodeID has been called

	index       [256]indexPart
	open        openFiles
	direct      *directBuffers
	sendWatches sync.Pool // of *sendWatch

	life    context.Context // ends at Close
	end     context.CancelFunc
	closed  atomic.Bool
	workers sync.WaitGroup // added to under mu, while life lasts

	restored     chan struct{}
	restoreOver  atomic.Bool
	writtenBytes atomic.Int64
	learntSums   sync.Map       // by subject: the hash of what this run last saved
	damageLog    rate.Sometimes // a folder that is wiped loses every page

	mu struct {
		sync.Mutex
		ledger
		restore restoreState
	}
}

// Open locks and checks the folders. It reads no page and starts nothing. A broken folder is left
// for [Store.Run] to retry, unless all are; one that is locked or someone else's is an error.
func Open(cfg Config) (*Store, error) {
	if err := cfg.setDefaults(); err != nil {
		return nil, err
	}
	s := &Store{cfg: cfg, opened: time.Now(), restored: make(chan struct{}), damageLog: rate.Sometimes{First: 10, Interval: time.Second}}
	s.life, s.end = context.WithCancel(context.Background())
	s.direct = new(directBuffers)
	s.open.slots = make([]atomic.Pointer[pageFile], cfg.openFiles)
	s.mu.writes = map[*page]chan struct{}{}
	s.mu.restore.seen = map[Object]struct{}{}
	s.mu.queues[KindPage] = evict.New(evict.Config[pageState]{
		CapacityBytes: cfg.CapacityBytes, Limit: s.quota, Terms: cfg.Terms, Allowance: cfg.Allowance, PinShare: cfg.PinShare,
		Parent: cfg.Parent, Evicted: s.evicted,
	})
	s.mu.queues[KindFooter] = evict.New(evict.Config[pageState]{
		CapacityBytes: cfg.FooterBytes, Terms: s.footerTerms, PinShare: cfg.PinShare, Evicted: s.evicted,
	})
	if err := s.openDisks(); err != nil {
		s.end()
		s.closeDisks()
		return nil, err
	}
	s.mu.wear.BudgetBytes = cfg.WriteBudgetBytes
	s.loadLearnt()
	return s, nil
}

func (s *Store) now() time.Duration { return time.Since(s.opened) }

// Close saves what has been learnt, finishes pending deletions and unlocks the folders, waiting for a
// disk no longer than DiskTimeout.
// Call it once Run has returned. Pages still pinned must be released as usual.
func (s *Store) Close() error {
	s.mu.Lock()
	if s.life.Err() != nil {
		s.unlock()
		return nil
	}
	for _, d := range s.disks {
		s.workers.Go(func() {
			if d == s.metaDisk {
				s.saveLearnt()
			}
			s.emptyTrash(context.Background(), d)
			s.keepNodeID(d)
		})
	}
	s.end()
	s.closed.Store(true)
	s.unlock()
	s.closeFiles(0)
	s.await(&s.workers)
	s.closeDisks()
	return nil
}

// await waits for goroutines that have been told to stop. One stuck in the kernel on a hung disk
// can't be stopped, and is left behind.
func (s *Store) await(wg *sync.WaitGroup) {
	done := make(chan struct{})
	go func() {
		wg.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(s.cfg.DiskTimeout):
		s.cfg.Log.Warn("stopping without waiting any longer for a cache disk")
	}
}

// MetaPath returns where the caller should keep its metadata. That file counts in the capacity.
func (s *Store) MetaPath() string { return filepath.Join(s.metaDisk.dir, metaName) }

// MetaHung reports whether that file's disk is out of service because it hangs. It takes no lock.
func (s *Store) MetaHung() bool {
	fault := s.metaDisk.fault.Load()
	return fault != nil && errors.Is(*fault, errHung)
}

// Available reports whether any disk is in service. It takes no lock.
func (s *Store) Available() bool { return slices.ContainsFunc(s.disks, (*disk).inService) }

// Has reports whether the whole page is readable.
func (s *Store) Has(key Key) bool {
	defer s.lookUp(key.Object).Unlock()
	p := s.find(key)
	return s.readable(p) && p.Value.shape().Whole()
}

// Held returns the first run of the page's readable bytes from off on, or from == to if there is
// none. It counts no hit, and once the restore has reached the object it does no I/O.
func (s *Store) Held(key Key, off int64) (from, to int64) {
	defer s.lookUp(key.Object).Unlock()
	if p := s.find(key); s.readable(p) {
		if from, to = p.Value.shape().Run(off); from < to {
			return from, to
		}
	}
	return off, off
}

// Holds reports whether o has any page, counting those being put and those on a disk that is out
// of service. If so, [Config.Removed] will hear of its last.
func (s *Store) Holds(o Object) bool {
	defer s.lookUp(o).Unlock()
	return s.object(o) != nil
}

// Keys returns the pages of o that Peek would find, in order of kind and index.
func (s *Store) Keys(o Object) []Key {
	defer s.lookUp(o).Unlock()
	var keys []Key
	if obj := s.object(o); obj != nil {
		for _, p := range obj.pages {
			if s.readable(p) {
				keys = append(keys, p.Value.key())
			}
		}
	}
	return keys
}

// Remove takes a page out of the store at once, and off the disk in the background.
func (s *Store) Remove(key Key) {
	s.lockFor(key.Object)
	defer s.unlock()
	if p := s.find(key); p != nil {
		s.remove(p, Dropped)
	}
}

// Drop removes every page of o.
func (s *Store) Drop(o Object) {
	s.lockFor(o)
	defer s.unlock()
	for obj := s.object(o); obj != nil && len(obj.pages) > 0; {
		s.remove(obj.pages[0], Dropped)
	}
}
