package pagestore

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/lakecache/lakecache/pagestore/internal/pagefile"
)

// Usage is the state of a store. Its sizes are disk space, but for those of writes.
type Usage struct {
	// UsedBytes is all that counts against the capacity: pages and footers, their folders, the
	// metadata file, and files being written or awaiting deletion.
	UsedBytes     int64
	CapacityBytes int64
	FooterBytes   int64 // used by footers
	Pages         int64 // of both kinds

	WrittenBytes     int64 // put since Open
	DayWrittenBytes  int64 // put in the last 24 hours, also before Open
	WriteBudgetBytes int64
	DeclinedBytes    int64         // not admitted since Open
	Removed          [causes]int64 // pages removed since Open, by cause

	Disks []Disk
}

// Disk is the state of one cache folder.
type Disk struct {
	Dir       string
	UsedBytes int64
	FreeBytes int64  // on its file system, when last asked
	Fault     string // why it is out of service, or empty
}

// Usage returns the store's state. During the restore it covers the pages found so far.
func (s *Store) Usage() Usage {
	s.mu.Lock()
	defer s.unlock()
	u := Usage{
		UsedBytes:        s.liveBytes() + s.trashBytes(),
		CapacityBytes:    s.cfg.CapacityBytes,
		FooterBytes:      s.mu.queues[KindFooter].UsedBytes(),
		Pages:            int64(s.mu.queues[KindPage].Len() + s.mu.queues[KindFooter].Len()),
		WrittenBytes:     s.writtenBytes.Load(),
		DayWrittenBytes:  s.mu.wear.DayBytes(time.Now()),
		WriteBudgetBytes: s.cfg.WriteBudgetBytes,
		DeclinedBytes:    s.mu.declinedBytes,
		Removed:          s.mu.removed,
	}
	for _, d := range s.disks {
		disk := Disk{Dir: d.dir, UsedBytes: d.liveBytes() + d.trashBytes, FreeBytes: d.freeBytes.Load()}
		if fault := d.fault.Load(); fault != nil {
			disk.Fault = (*fault).Error()
		}
		u.Disks = append(u.Disks, disk)
	}
	return u
}

// AccountUsage is the state of one account.
type AccountUsage struct {
	Account    Account
	UsedBytes  int64 // the disk space of its page files, and those of the accounts inside it
	QuotaBytes int64
	Limited    bool
}

// Accounts returns the accounts of up to maxDepth levels that hold any page, in order of name.
func (s *Store) Accounts(maxDepth int) []AccountUsage {
	var all []AccountUsage
	s.mu.Lock()
	for a := range s.mu.queues[KindPage].Accounts() {
		if strings.Count(a.Account, "/") < maxDepth {
			all = append(all, AccountUsage{Account(a.Account), a.UsedBytes, a.LimitBytes, a.Limited})
		}
	}
	s.unlock()
	slices.SortFunc(all, func(a, b AccountUsage) int { return cmp.Compare(a.Account, b.Account) })
	return all
}

// Disk space is reckoned, not measured, so that it is known before a write and after a crash.
const (
	blockBytes = pagefile.BlockBytes
	// The room that a name takes in its folder, given that large folders are kept half empty.
	pageNameBytes = 64
	fileNameBytes = 96

	objectBytes = 2*blockBytes + fileNameBytes // the folders of a file and of its version
	baseBytes   = 4 * blockBytes               // a cache folder itself, pages/, FORMAT and node-id
)

// liveBytes returns the space in use once the trash is gone. The caller holds mu.
func (s *Store) liveBytes() (n int64) {
	for _, d := range s.disks {
		n += d.liveBytes()
	}
	return n
}

// metaGrowthBytes returns the room to leave for the metadata file, if there is one, to grow before it
// is next measured. The caller holds mu.
func (s *Store) metaGrowthBytes() int64 {
	const recordBytes, maxGrowthBytes = 1 << 10, 1 << 20
	measured := s.metaDisk.metaBytes.Load()
	if measured == 0 {
		return 0
	}
	return min(max(int64(s.mu.objects)*recordBytes-measured, 0), maxGrowthBytes)
}

// trashBytes returns the space that deleting files could free now. The caller holds mu.
func (s *Store) trashBytes() (n int64) {
	for _, d := range s.disks {
		if d.inService() {
			n += d.trashBytes
		}
	}
	return n
}
