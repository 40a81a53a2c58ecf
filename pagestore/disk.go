package pagestore

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A disk is one cache folder, its health and its share of the accounts.
type disk struct {
	cfg    *Config
	dir    string
	number uint8

	folder      atomic.Pointer[folder] // nil until it has been claimed
	fault       atomic.Pointer[error]  // nil while it is in service
	freeBytes   atomic.Int64
	floorBytes  atomic.Int64 // the free space to leave
	metaBytes   atomic.Int64
	learntBytes atomic.Int64
	kind        atomic.Uint32 // a medium

	// unscanned says that it may hold pages that the index lacks.
	unscanned atomic.Bool
	failed    chan struct{} // signalled when it goes out of service
	hasTrash  chan struct{} // signalled when trash is added

	// Operations under way, counted by the epoch in which they began. That lets watch find a hung
	// one with no clock reading or allocation on the read path.
	epoch atomic.Uint32
	busy  [2]atomic.Int32

	shards [256]shard // by the first byte of a file's ID

	// Guarded by Store.mu.
	pageBytes  int64 // the pages in the index, with their folders
	trash      []trash
	trashBytes int64
}

// A shard stands for the folder pages/<xx>.
type shard struct {
	// Mutex orders changes to the names in it, so that deleting an old page or an empty folder
	// can't undo a Put. It is not held while a page's bytes are written.
	sync.Mutex
	objects int32 // guarded by Store.mu
}

// An op is a kind of operation on a disk.
type op string

const (
	opOpen   op = "open"
	opRead   op = "read"
	opWrite  op = "write"
	opDelete op = "delete"
	opList   op = "list"
	opCheck  op = "check"
)

var errHung = errors.New("an operation has hung")

func (s *Store) openDisks() error {
	var broken []error
	for i, dir := range s.cfg.Dirs {
		dir, err := filepath.Abs(dir)
		if err != nil {
			return err
		}
		d := &disk{cfg: &s.cfg, dir: dir, number: uint8(i), failed: make(chan struct{}, 1), hasTrash: make(chan struct{}, 1)}
		d.unscanned.Store(true)
		s.disks = append(s.disks, d)
		if err := d.claimAtStart(); err != nil {
			err = fmt.Errorf("cache folder %s: %w", dir, err)
			if errors.Is(err, errRefused) {
				return err
			}
			d.fault.Store(&err)
			broken = append(broken, err)
			continue
		}
		// The metadata stays where it is, even if an earlier folder has since been added or mended.
		if s.metaDisk == nil || s.metaDisk.metaBytes.Load() == 0 && d.metaBytes.Load() > 0 {
			s.metaDisk = d
		}
	}
	if s.metaDisk == nil {
		return errors.Join(broken...)
	}
	for _, err := range broken {
		s.cfg.Log.Error("starting without a cache folder; it will be tried again", "error", err)
	}
	return nil
}

// claimAtStart gives up on a disk that hangs, if there are others to start with. The claim goes on,
// and revive waits for it.
func (d *disk) claimAtStart() error {
	done := make(chan error, 1)
	go func() { done <- d.do(opCheck, d.claim) }()
	var timeout <-chan time.Time
	if len(d.cfg.Dirs) > 1 {
		timeout = time.After(d.cfg.DiskTimeout)
	}
	select {
	case err := <-done:
		return err
	case <-timeout:
		return errHung
	}
}

func (s *Store) closeDisks() {
	closed := errors.New("the store is closed")
	for _, d := range s.disks {
		d.fault.Store(&closed)
		if f := d.folder.Load(); f != nil {
			f.close()
		}
	}
}

// claim takes the folder that d.dir now leads to, unless d has it already.
func (d *disk) claim() error {
	if old := d.folder.Load(); old == nil || !old.isAt(d.dir) {
		f, err := claimFolder(d.dir, d.cfg.PageBytes, old != nil, d.cfg.Log)
		if err != nil {
			return err
		}
		d.folder.Store(f)
		d.unscanned.Store(true)
		if old != nil {
			old.close()
		}
	}
	return d.measure()
}

// measure notes the size of the metadata file and the free space.
func (d *disk) measure() error {
	var st unix.Stat_t
	if err := unix.Lstat(filepath.Join(d.dir, metaName), &st); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	d.metaBytes.Store(st.Blocks * 512)
	d.measureLearnt()
	return d.measureFree()
}

func (d *disk) measureFree() error {
	var st unix.Statfs_t
	if err := unix.Statfs(d.dir, &st); err != nil {
		return fmt.Errorf("asking for the free space: %w", err)
	}
	d.freeBytes.Store(int64(st.Bavail * uint64(st.Bsize)))
	if d.cfg.inject == nil { // which may stall any operation
		d.kind.Store(uint32(mediumOf(&st)))
	}
	floor := d.cfg.MinFreeBytes
	if floor < 0 {
		floor = min(int64(st.Blocks*uint64(st.Bsize))/50, 1<<30)
	}
	d.floorBytes.Store(floor)
	return nil
}

// spareBytes returns the free space above the floor, which may be negative.
func (d *disk) spareBytes() int64 { return d.freeBytes.Load() - d.floorBytes.Load() }

// liveBytes needs Store.mu.
func (d *disk) liveBytes() int64 {
	return baseBytes + d.metaBytes.Load() + d.learntBytes.Load() + d.pageBytes
}

func (d *disk) inService() bool { return d.fault.Load() == nil }

func (d *disk) isBusy() bool { return d.busy[0].Load()+d.busy[1].Load() > 0 }

// do runs an operation where watch can see it.
func (d *disk) do(op op, f func() error) error {
	busy := &d.busy[d.epoch.Load()%2]
	busy.Add(1)
	defer busy.Add(-1)
	if d.cfg.inject != nil {
		if err := d.cfg.inject(d.dir, op); err != nil {
			return err
		}
	}
	return f()
}

// fail takes d out of service. Its pages stay in the index, hidden, for when it comes back.
func (d *disk) fail(err error) {
	if d.fault.CompareAndSwap(nil, &err) {
		d.cfg.Log.Error("cache disk is out of service until it works again", "dir", d.dir, "error", err)
		signal(d.failed)
	}
}

// blame takes d out of service, unless err is no fault of the disk's.
func (d *disk) blame(err error) {
	if err != nil && !isFull(err) && !isShortage(err) {
		d.fail(err)
	}
}

// pickDisk chooses where a page goes: the emptiest disk in service that has the free space, or else
// the one that lacks least. The caller holds mu.
func (s *Store) pickDisk(size int64) (best *disk) {
	lacks := func(d *disk) int64 { return max(size-d.spareBytes(), 0) }
	for _, d := range s.disks {
		if d.inService() && (best == nil || cmp.Or(cmp.Compare(lacks(d), lacks(best)), cmp.Compare(d.pageBytes, best.pageBytes)) < 0) {
			best = d
		}
	}
	return best
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func isAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}

func isFull(err error) bool { return isAny(err, unix.ENOSPC, unix.EDQUOT) }

// isShortage reports whether the process or the machine has run out of something.
func isShortage(err error) bool { return isAny(err, unix.EMFILE, unix.ENFILE, unix.ENOMEM) }

// isMisplaced reports whether a name is missing, or has been tampered with, on a disk that works.
func isMisplaced(err error) bool {
	return isAny(err, fs.ErrNotExist, fs.ErrPermission, unix.ENOTDIR, unix.EISDIR, unix.ELOOP, unix.ENOTEMPTY)
}
