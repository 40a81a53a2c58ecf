package pagestore

import (
	"time"

	"github.com/lakecache/lakecache/pagestore/evict"
	"github.com/lakecache/lakecache/pagestore/internal/pagefile"
)

// Missed tells eviction of a read of the bytes [off, off+n) of a page that they didn't come from.
// It learns from those as from hits, whether or not they are then put. It reports whether the page is
// one that was read before, and then evicted or not admitted.
func (s *Store) Missed(key Key, account Account, pageLength, off, n int64) (again bool) {
	s.lockFor(key.Object)
	defer s.unlock()
	queue := s.mu.queues[KindPage]
	if p := s.find(key); p != nil {
		queue.MissIn(p, off, n, pageLength)
		return false
	}
	return queue.Miss(key.hash(), string(account), off, n, pageLength)
}

// Admit reports whether n more bytes of a page are worth writing, and if so counts them against the
// write budget. They always are while the cache and the account have room and the budget is ample.
// [Store.Put] and [Store.PutRange] don't ask: they are also for bytes that must be kept.
func (s *Store) Admit(key Key, account Account, pageLength, n int64) (admitted bool) {
	now := time.Now()
	s.lockFor(key.Object)
	defer s.unlock()
	queue, price := s.mu.queues[KindPage], s.mu.wear.Price(n, now)
	if p := s.find(key); p != nil {
		admitted = queue.AdmitsMore(p, price)
	} else {
		// It goes by the whole page, or else the first chunk of each would find room and the rest take it.
		size := pagefile.Empty(pageLength).With(0, pageLength).DiskBytes()
		full := s.lacks(size + pageNameBytes + objectBytes + blockBytes)
		admitted = queue.Admits(evict.Offer{Hash: key.hash(), Account: string(account), Size: size, Full: full || s.atFloor(size), Price: price})
	}
	if admitted {
		s.mu.wear.Promise(n, now)
	} else {
		s.mu.declinedBytes += n
	}
	return admitted
}

// atFloor reports whether no disk has the free space for a page of that size. The caller holds mu.
func (s *Store) atFloor(size int64) bool {
	d := s.pickDisk(size)
	return d != nil && d.spareBytes() < size
}
