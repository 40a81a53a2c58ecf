package pagestore

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"sync"
	"time"
)

// quickRestore is how long from its start a Put waits for the restore. Until that ends the store
// doesn't know how full it is, so after this long it may go over its limits by what is put.
const quickRestore = 250 * time.Millisecond

// mtimeLag is how far a file's time may be behind the clock's.
const mtimeLag = time.Second

type restoreState struct {
	began time.Time // zero until the store's first use
	// seen has the objects that need no more looking for. It is nil once the restore is over.
	seen map[Object]struct{}
}

// Restored returns a channel that is closed once every page on the working disks is accounted for.
// The restore begins with Run or with the store's first use.
func (s *Store) Restored() <-chan struct{} { return s.restored }

// beginRestore needs mu.
func (s *Store) beginRestore() {
	if s.mu.restore.began.IsZero() && s.life.Err() == nil {
		s.mu.restore.began = time.Now()
		s.workers.Go(s.restoreAll)
	}
}

// isRestored takes no lock, not even the channel's.
func (s *Store) isRestored() bool { return s.restoreOver.Load() }

func (s *Store) awaitQuickRestore() {
	if s.isRestored() {
		return
	}
	s.mu.Lock()
	s.beginRestore()
	left := quickRestore - time.Since(s.mu.restore.began)
	s.unlock()
	select {
	case <-s.restored:
	case <-time.After(left):
	}
}

// lockFor takes mu, having first restored o.
func (s *Store) lockFor(o Object) {
	s.restoreNow(o)
	s.mu.Lock()
}

// lookUp locks o's part of the index, having first restored o.
func (s *Store) lookUp(o Object) *indexPart {
	s.restoreNow(o)
	part := s.partOf(o)
	part.Lock()
	return part
}

// restoreNow restores o, if the restore has yet to reach it.
func (s *Store) restoreNow(o Object) {
	if s.isRestored() {
		return
	}
	s.mu.Lock()
	if !s.unseen(o) {
		s.unlock()
		return
	}
	s.beginRestore()
	s.unlock()
	found := &foundObject{id: o}
	for _, d := range s.disks {
		if !d.inService() {
			continue
		}
		more := &foundObject{id: o}
		err := d.await(func() error { return s.scanObject(d, more) })
		if d.blame(err); !errors.Is(err, errHung) {
			found.merge(more)
		}
	}
	s.adopt(found, false)
}

// unseen needs mu.
func (s *Store) unseen(o Object) bool {
	if s.mu.restore.seen == nil {
		return false
	}
	_, seen := s.mu.restore.seen[o]
	return !seen
}

// restoreAll lists every disk, and only then fills the index, so that it can go by age.
func (s *Store) restoreAll() {
	began := time.Now()
	var all findings
	var scans sync.WaitGroup
	var mu sync.Mutex
	for _, d := range s.disks {
		if !d.inService() {
			continue
		}
		done := make(chan findings, 1)
		s.workers.Go(func() { done <- s.scanDisk(d) })
		scans.Go(func() {
			select {
			case found := <-done:
				mu.Lock()
				defer mu.Unlock()
				all = all.merge(found)
			case <-d.failed: // its scan may never return; revive scans it again
				signal(d.failed)
			}
		})
	}
	scans.Wait()
	if !s.adoptAll(all, false) {
		return
	}
	for _, d := range s.disks {
		// A disk that failed at any point may have been passed over for some objects.
		d.unscanned.Store(!d.inService() || len(d.failed) > 0)
	}
	s.mu.Lock()
	s.mu.restore.seen = nil
	s.unlock()
	u := s.Usage()
	s.cfg.Log.Info("cache restored", "pages", u.Pages, "used_bytes", u.UsedBytes, "took", time.Since(began).Round(time.Millisecond))
	s.restoreOver.Store(true)
	close(s.restored)
}

// adoptAll adopts the newest objects first, so that the oldest are the ones that don't fit. It
// reports false if the store was closed meanwhile.
func (s *Store) adoptAll(all findings, late bool) bool {
	objects := make([]*foundObject, 0, len(all))
	for _, found := range all {
		objects = append(objects, found)
	}
	slices.SortFunc(objects, func(a, b *foundObject) int { return cmp.Compare(b.newest, a.newest) })
	for _, found := range objects {
		if s.life.Err() != nil {
			break
		}
		s.adopt(found, late)
	}
	return s.life.Err() == nil
}

// adopt enters an object's files in the index, unless another caller has got there first. late says
// that they are from a disk that missed the restore, so the index may have some of them.
func (s *Store) adopt(found *foundObject, late bool) {
	account, wanted, since := Account(""), false, int64(math.MinInt64)
	if len(found.pages) > 0 {
		account, wanted = s.cfg.AccountOf(found.id)
	}
	if wanted && s.cfg.AdmittedAt != nil {
		since = s.cfg.AdmittedAt(found.id).Add(-mtimeLag).UnixNano()
	}
	slices.SortFunc(found.pages, func(a, b foundPage) int {
		if order := cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.index, b.index)); order != 0 {
			return order
		}
		return cmp.Compare(b.shape.HeldBytes(), a.shape.HeldBytes()) // of two files for a key, the fuller stays
	})

	s.mu.Lock()
	if !late {
		if !s.unseen(found.id) {
			s.unlock()
			return
		}
		s.mu.restore.seen[found.id] = struct{}{}
	}
	for _, p := range slices.Backward(s.insertFound(found, since)) {
		st := &p.Value
		if wanted {
			s.mu.queues[st.kind].Restore(p, st.key().hash(), string(account), st.shape().DiskBytes())
		}
		s.show(p, st.shape())
		if !wanted {
			s.remove(p, Dropped)
		}
	}
	if wanted {
		s.mu.queues[KindFooter].MakeRoom("", 0)
		s.mu.queues[KindPage].MakeRoom(string(account), 0)
		s.trim()
	}
	s.mu.removed[Damaged] += found.damaged
	s.unlock()

	for _, j := range found.junk {
		if j.disk.inService() {
			_ = j.disk.await(func() error { s.removeJunk(j.disk, found.id.File[0], j.name); return nil }) // the next restore tries again
		}
	}
}

// insertFound inserts the pages that the index lacks, and discards second files for those that it
// has, and files from before a time. The caller holds mu.
func (s *Store) insertFound(found *foundObject, sinceNanos int64) (inserted []*page) {
	for _, f := range found.pages {
		key, d := Key{found.id, f.kind, f.index}, s.disks[f.disk]
		if held := s.find(key); held == nil && f.mtime >= sinceNanos {
			inserted = append(inserted, s.insert(key, f.shape, d))
		} else if held == nil || held.Value.disk != f.disk || held.Value.shape() != f.shape {
			d.discard(trash{key: key, shape: f.shape, bytes: f.shape.DiskBytes()})
		}
	}
	part := s.partOf(found.id)
	part.Lock()
	defer part.Unlock()
	if obj := s.object(found.id); obj != nil {
		obj.pages = slices.Clone(obj.pages) // without the room to grow, which most never use
	}
	return inserted
}
