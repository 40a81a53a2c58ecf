package pagestore

import (
	"math/rand/v2"
	"sync/atomic"
	"time"
)

const (
	// trustFor is how long a page file stays open, and so how long a check of its bytes holds.
	trustFor = time.Minute
	// When files lose their slots within churnTime, most are closed before a second read. Then only
	// one in churnShare takes a slot, which a page that is read often soon does.
	churnTime  = time.Second
	churnShare = 8
)

// openFiles bounds the files that are kept open between reads. Each takes the slot of the one that
// was opened longest ago. Since all expire soon anyway, the order of use isn't worth tracking.
type openFiles struct {
	slots []atomic.Pointer[pageFile]
	next  atomic.Uint64
}

// keepFile holds f open for later reads of its page, unless that has changed since.
func (s *Store) keepFile(f *pageFile) {
	next := s.open.slots[(s.open.next.Load()+1)%uint64(len(s.open.slots))].Load()
	if next != nil && f.openedAt-next.openedAt < churnTime && rand.N(churnShare) > 0 {
		return
	}
	part, st := s.partOf(f.key.Object), &f.page.Value
	part.Lock()
	keep := st.phase != gone && st.shape() == f.shape && part.files[f.page] == nil
	if keep {
		f.refs.Add(1)
		if part.files == nil {
			part.files = map[*page]*pageFile{}
		}
		part.files[f.page] = f
	}
	part.Unlock()
	if !keep {
		return
	}
	s.closeFile(s.open.slots[s.open.next.Add(1)%uint64(len(s.open.slots))].Swap(f))
	if s.closed.Load() { // Close may have passed this slot already
		s.closeFile(f)
	}
}

// closeFile lets go of f, which may be nil. Readers that have it pinned go on.
func (s *Store) closeFile(f *pageFile) {
	if f == nil {
		return
	}
	part := s.partOf(f.key.Object)
	part.Lock()
	kept := part.files[f.page] == f
	if kept {
		delete(part.files, f.page)
	}
	part.Unlock()
	if kept {
		f.release()
	}
}

// closeFiles closes the files that have been open for that long.
func (s *Store) closeFiles(age time.Duration) {
	now := s.now()
	for i := range s.open.slots {
		slot := &s.open.slots[i]
		if f := slot.Load(); f != nil && now-f.openedAt >= age && slot.CompareAndSwap(f, nil) {
			s.closeFile(f)
		}
	}
}
