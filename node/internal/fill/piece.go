package fill

import (
	"context"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/await"
	"github.com/lakecache/lakecache/pagestore"
)

// slotsPerPage is how finely a piece knows which of its bytes are unread.
const slotsPerPage = 64

// A version is what is under way for one version of a file.
type version struct {
	*Filler
	object pagestore.Object
	users  atomic.Int32 // readers, holds and fetches
	idle   *time.Timer  // guarded by shard.mu

	// mu guards the rest, and the version's pieces and fetches. A [Store] is called under it, and
	// neither a Source nor a Writer is.
	mu      sync.Mutex
	pieces  []*piece // those that a reader can join: in order, with no overlap
	streams []*Fetch // those that can take more pieces
	pattern pattern
}

// A piece goes through these states, and [version.tidy] moves it on from the last two:
//
//	queued    listed, with no buffer; its fetch waits for memory
//	arriving  listed; readers take the bytes before arrived
//	whole     listed; it waits for the disk
//	written   its buffer stays only while it is pinned, or is wanted and has spare memory;
//	          it stays listed only while it is held or unread
//
// It is wanted while it has claims, holds or unread slots. A piece that fails is unlisted at once.
type piece struct {
	Span
	fetch *Fetch
	// written is closed once the piece is on disk, or won't be.
	written chan struct{}

	buffer  *[]byte // nil until the piece has its memory, and again once that is freed
	arrived int64   // the bytes before this offset are in the buffer
	err     error   // why the rest won't arrive

	claims int  // readers that have yet to pass it
	pins   int  // readers that are using the buffer
	holds  int  // see [Hold]
	spare  bool // its memory may wait for a client

	prefetched bool   // no read had asked for it
	paid       bool   // a reader has counted what it cost
	unread     uint64 // a bit for each slot of the page that awaits its first read
	hits       []Span // the first few reads that found it in memory

	wake   chan struct{} // closed when arrived reaches wakeAt, or err is set
	wakeAt int64
}

func (p *piece) bytes(s Span) []byte { return (*p.buffer)[s.Off-p.Off : s.End-p.Off] }

// watch returns a channel that is closed by the time that the bytes before off have arrived, or failed to.
func (p *piece) watch(off int64) <-chan struct{} {
	if p.wake == nil {
		p.wake, p.wakeAt = make(chan struct{}), off
	}
	p.wakeAt = min(p.wakeAt, off)
	return p.wake
}

func (p *piece) notify() {
	if p.wake != nil && (p.arrived >= p.wakeAt || p.err != nil) {
		close(p.wake)
		p.wake = nil
	}
}

// awaitArrival waits until p's bytes before off have arrived, or failed to.
func (v *version) awaitArrival(ctx context.Context, p *piece, off int64, watcher lake.Watcher) (err error) {
	for p.arrived < off && p.err == nil && err == nil {
		err = v.awaitUnlocked(ctx, p.watch(off), watcher, lake.Never)
	}
	return err
}

// awaitUnlocked lets go of the lock while it waits.
func (v *version) awaitUnlocked(ctx context.Context, done <-chan struct{}, watcher lake.Watcher, patience time.Duration) error {
	v.mu.Unlock()
	defer v.mu.Lock()
	return await.Within(ctx, done, watcher, patience)
}

// overlapping returns the pieces that have bytes in s. The slice is v's own.
func (v *version) overlapping(s Span) []*piece {
	if s.Len() <= 0 {
		return nil
	}
	rest := v.pieces[sort.Search(len(v.pieces), func(i int) bool { return v.pieces[i].End > s.Off }):]
	return rest[:sort.Search(len(rest), func(i int) bool { return rest[i].Off >= s.End })]
}

func (v *version) list(p *piece) {
	v.pieces = slices.Insert(v.pieces, sort.Search(len(v.pieces), func(i int) bool { return v.pieces[i].Off > p.Off }), p)
}

func (v *version) unlist(p *piece) {
	if i := slices.Index(v.pieces, p); i >= 0 {
		v.pieces = slices.Delete(v.pieces, i, i+1)
	}
}

func (v *version) slotBytes() int64 { return v.cfg.PageBytes / slotsPerPage }

// slots returns a bit for each slot in which p and s overlap.
func (v *version) slots(p *piece, s Span) uint64 {
	off, end := max(p.Off, s.Off), min(p.End, s.End)
	if off >= end {
		return 0
	}
	first, last := off%v.cfg.PageBytes/v.slotBytes(), (end-1)%v.cfg.PageBytes/v.slotBytes()
	return (2<<last - 1) &^ (1<<first - 1)
}

// missing returns the parts of s that are neither in a piece nor in the store. Parts with less than a
// page of stored bytes between them are one: fetching those again costs less than another request.
func (v *version) missing(store Store, s Span) []Span { return v.gaps(store, s, v.cfg.PageBytes) }

// gaps is missing, for parts that are one if less than bridgeBytes lie between them.
func (v *version) gaps(store Store, s Span, bridgeBytes int64) (gaps []Span) {
	bridgeable := false
	for off, pieces := s.Off, v.overlapping(s); off < s.End; {
		end := min(s.End, v.pageEnd(off))
		if len(pieces) > 0 {
			if pieces[0].Off <= off {
				off, pieces, bridgeable = pieces[0].End, pieces[1:], false
				continue
			}
			end = min(end, pieces[0].Off)
		}
		if held := store.Held(off); held.Len() > 0 && held.Off <= off {
			off = min(held.End, end)
			continue
		} else if held.Len() > 0 {
			end = min(end, held.Off)
		}
		if last := len(gaps) - 1; bridgeable && off-gaps[last].End < max(bridgeBytes, 1) {
			gaps[last].End = end
		} else {
			gaps = append(gaps, Span{off, end})
		}
		off, bridgeable = end, true
	}
	return gaps
}

// missingUntil returns how far a gap goes on beyond its end, up to limit.
func (v *version) missingUntil(store Store, gap Span, limit, bridgeBytes int64) int64 {
	if gaps := v.gaps(store, Span{gap.Off, limit}, bridgeBytes); len(gaps) > 0 && gaps[0].Off < gap.End {
		return max(gaps[0].End, gap.End)
	}
	return gap.End // which another writer has just stored
}

// tidy frees what a piece no longer needs. Call it after any change that may leave it less wanted.
func (v *version) tidy(p *piece) {
	written := await.Closed(p.written)
	wanted := p.err == nil && (p.claims > 0 || p.holds > 0 || p.unread != 0)
	if p.pins == 0 && !wanted {
		v.memory.returnSpare(p)
	}
	// Wanted bytes stay in memory if there is room: the disk may have refused them, or may soon evict them.
	if p.pins == 0 && written && p.buffer != nil && (!wanted || !v.memory.takeSpare(p)) {
		v.memory.free(p)
	}
	// It is listed until it is on disk, so no byte is fetched twice.
	if p.err != nil || written && p.unread == 0 && p.holds == 0 {
		v.unlist(p)
	}
}

// unwritten appends the channels of the pieces in s that have begun to arrive, and are going to disk.
func (v *version) unwritten(writes []<-chan struct{}, s Span) []<-chan struct{} {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, p := range v.overlapping(s) {
		if p.arrived > p.Off && p.fetch.file.Keep && !await.Closed(p.written) {
			writes = append(writes, p.written)
		}
	}
	return writes
}

// isBlank reports whether a later reader would learn nothing from v.
func (v *version) isBlank() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.pieces) == 0 && len(v.pattern) == 0
}

func (v *version) giveUpUnread() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, p := range slices.Clone(v.pieces) {
		p.unread = 0
		v.tidy(p)
	}
}
