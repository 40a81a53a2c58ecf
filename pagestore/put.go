package pagestore

import (
	"errors"
	"fmt"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/pagestore/internal/pagefile"
)

// errOvertaken is the result of a write whose page was removed meanwhile.
var errOvertaken = fmt.Errorf("%w: the page was removed while it was being written", ErrNoRoom)

// ChunkBytes returns the unit in which [Store.PutRange] fills a page.
func (s *Store) ChunkBytes() int64 { return min(pagefile.ChunkBytes, s.cfg.PageBytes) }

// Put stores a whole page, evicting others to make room, and doesn't keep data. If the key is
// already held, or being put, it adds only what that lacks. It fails with [ErrNoRoom] or
// [ErrUnavailable], and takes no longer than DiskTimeout over the disk.
func (s *Store) Put(key Key, account Account, data []byte) error {
	return s.put(&addition{key: key, account: account, pageLength: int64(len(data)), data: data})
}

// PutRange adds the bytes [off, off+len(data)) to a page that is pageLength long when whole. The
// range starts at a multiple of [Store.ChunkBytes], and ends at one or at pageLength. A footer must
// come whole. Chunks that are held already are skipped, and stay readable throughout. Calls for one
// page take turns. Once one has returned nil its chunks are readable. It is otherwise like
// [Store.Put].
func (s *Store) PutRange(key Key, account Account, pageLength, off int64, data []byte) error {
	return s.put(&addition{key: key, account: account, pageLength: pageLength, off: off, data: data, ranged: true})
}

// An addition is the arguments of a Put or a PutRange.
type addition struct {
	key             Key
	account         Account
	pageLength, off int64
	data            []byte
	ranged          bool // it may come ahead of its first reader
}

func (a *addition) end() int64 { return a.off + int64(len(a.data)) }

func (a *addition) invalid() error {
	return fmt.Errorf("%w: %d bytes at %d of page %d of kind %d, which has %d",
		lake.ErrInvalid, len(a.data), a.off, a.key.Index, a.key.Kind, a.pageLength)
}

func (s *Store) accepts(a *addition) bool {
	whole := int64(len(a.data)) == a.pageLength
	return a.key.Index >= 0 && (a.key.Kind == KindPage || a.key.Kind == KindFooter && whole) &&
		a.pageLength <= s.maxLength(a.key.Kind) && len(a.data) > 0 &&
		a.off >= 0 && a.off < a.pageLength && a.end() <= a.pageLength &&
		a.off%s.ChunkBytes() == 0 && (a.end()%s.ChunkBytes() == 0 || a.end() == a.pageLength)
}

func (s *Store) maxLength(kind Kind) int64 {
	if kind == KindFooter {
		return maxFooterBytes
	}
	return s.cfg.PageBytes
}

func (s *Store) put(a *addition) error {
	if !s.accepts(a) {
		return a.invalid()
	}
	s.awaitQuickRestore()
	// The checksums are taken before the write, which may outlast the call. Whatever becomes of data
	// by then can't pass for the page.
	whole := pagefile.Shape{Format: pagefile.Format2, Length: a.pageLength}
	trailer := pagefile.NewTrailer(s.identity(a.key, whole), a.off, a.data)
	err := s.tryPut(a, trailer)
	if errors.Is(err, ErrDamaged) { // the page that it was to join has been removed
		err = s.tryPut(a, trailer)
	}
	if errors.Is(err, ErrDamaged) {
		return errOvertaken
	}
	return err
}

func (s *Store) tryPut(a *addition, trailer pagefile.Trailer) error {
	s.lockFor(a.key.Object)
	for turn := s.mu.writes[s.find(a.key)]; turn != nil; turn = s.mu.writes[s.find(a.key)] {
		s.unlock()
		<-turn
		s.mu.Lock()
	}
	w, err := s.reserve(a)
	if w == nil {
		s.unlock()
		return err
	}
	w.trailer = trailer
	// The write has a goroutine of its own, so that a hung disk can't hold the caller and its memory.
	done := make(chan error, 1)
	s.workers.Go(func() { done <- w.finish(w.run()) })
	s.unlock()

	timeout := time.NewTimer(s.cfg.DiskTimeout)
	defer timeout.Stop()
	select {
	case err := <-done:
		return err
	case <-timeout.C:
		w.waitingOn.Load().fail(errHung)
		s.mu.Lock()
		s.remove(w.page, DiskFailed) // so the chunks are never published, whatever becomes of data
		s.unlock()
		return fmt.Errorf("%w: %w", ErrUnavailable, errHung)
	}
}

// reserve charges for the new chunks, so that they count while they are written, and takes the
// page's turn. It returns nil if there is nothing to write. The caller holds mu.
func (s *Store) reserve(a *addition) (w *write, err error) {
	if !s.Available() || s.life.Err() != nil {
		return nil, ErrUnavailable
	}
	switch p := s.find(a.key); {
	case p == nil:
		w, err = s.reserveNew(a)
	case s.disks[p.Value.disk].inService():
		w, err = s.reserveMore(a, p)
	default:
		s.remove(p, DiskFailed)
		w, err = s.reserveNew(a)
	}
	if w == nil {
		return nil, err
	}
	s.mu.writes[w.page] = make(chan struct{})
	w.waitingOn.Store(w.disk)
	// It deletes no more than its own share of a backlog, such as a smaller capacity leaves.
	owed := min(s.liveBytes()+s.trashBytes()-s.cfg.CapacityBytes, w.addedBytes+pageNameBytes+objectBytes+blockBytes)
	w.victims = make([][]trash, len(s.disks))
	for i, d := range s.disks {
		if d.inService() {
			before := d.trashBytes
			w.victims[i] = d.takeTrash(owed)
			owed -= before - d.trashBytes
		}
	}
	return w, nil
}

func (s *Store) reserveNew(a *addition) (*write, error) {
	empty := pagefile.Empty(a.pageLength)
	shape := empty.With(a.off, a.end())
	size, queue := shape.DiskBytes(), s.mu.queues[a.key.Kind]
	d := s.pickDisk(size)
	if d == nil {
		return nil, ErrUnavailable
	}
	needed := func() int64 { return size + pageNameBytes + s.folderBytes(a.key.Object, d) }
	if !s.canEverHold(a.key.Kind, size) || !queue.MakeRoom(string(a.account), size) || !s.makeRoom(a.key.Kind, needed, nil) {
		return nil, ErrNoRoom
	}
	p := s.insert(a.key, shape, d)
	add := queue.Add
	if a.ranged {
		add = queue.AddAhead
	}
	if !add(p, a.key.hash(), string(a.account), size, s.now()) {
		s.remove(p, OverQuota) // the quota has only just shrunk
		return nil, ErrNoRoom
	}
	return &write{s: s, addition: a, page: p, disk: d, before: empty, after: shape, addedBytes: size, creates: true}, nil
}

func (s *Store) reserveMore(a *addition, p *page) (*write, error) {
	before := p.Value.shape()
	if !before.Whole() && before.Length != a.pageLength {
		return nil, a.invalid()
	}
	after := before.With(a.off, a.end())
	if after == before {
		return nil, nil
	}
	w := &write{s: s, addition: a, page: p, disk: s.disks[p.Value.disk], before: before, after: after}
	w.addedBytes = after.DiskBytes() - before.DiskBytes()
	if !s.canEverHold(KindPage, after.DiskBytes()) || !s.resize(p, after.DiskBytes()) {
		return nil, ErrNoRoom
	}
	if !s.makeRoom(KindPage, func() int64 { return 0 }, p) {
		s.resize(p, before.DiskBytes())
		return nil, ErrNoRoom
	}
	return w, nil
}

// canEverHold reports whether a page of that size fits beside what no eviction can free for it. The
// caller holds mu.
func (s *Store) canEverHold(kind Kind, size int64) bool {
	for _, d := range s.disks {
		size += d.liveBytes() - d.pageBytes
	}
	if kind == KindPage {
		size += s.mu.queues[KindFooter].UsedBytes()
	}
	return size+pageNameBytes+objectBytes+blockBytes+s.learntGrowthBytes() <= s.cfg.CapacityBytes
}

// lacks reports whether so many more bytes would leave too little of the capacity. The caller holds mu.
func (s *Store) lacks(bytes int64) bool {
	return s.liveBytes()+s.metaGrowthBytes()+s.learntGrowthBytes()+bytes > s.cfg.CapacityBytes
}

// makeRoom evicts pages other than spared until the needed bytes fit the capacity. They may change
// meanwhile, as folders go with their last page. The caller holds mu.
func (s *Store) makeRoom(kind Kind, needed func() int64, spared *page) bool {
	pages, footers := s.mu.queues[KindPage], s.mu.queues[KindFooter]
	for s.lacks(needed()) {
		if !pages.EvictOther(spared) && (kind == KindPage || !footers.Evict()) {
			return false
		}
	}
	return true
}
