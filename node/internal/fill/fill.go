// Package fill gets the bytes that a node lacks. It thinks in byte ranges, and has three words:
//
//   - A reader wants a range of one version. It subtracts what is on disk or already on its way, and
//     starts fetches for the rest.
//   - A fetch is one request to a [Source]. Readers share it, and it outlives them.
//   - A piece is the part of a fetch that lies in one page. Readers get its bytes as they arrive. It is
//     then written to the [Store], and is served from memory until that is done.
//
// All pieces together stay within one budget. A quarter of it at most waits for slow clients, so they
// can't hold up a fetch. Beyond that each holds only a buffer, as it would on a hit.
//
// If less than a page in the middle of a range is cached, it is fetched again, which is cheaper than a
// second request.
package fill

import (
	"context"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakecache/lakecache/pagestore"
)

const (
	shardCount = 64
	// A version that nobody reads is remembered for idleTime, so that its next read finds what was
	// prefetched, unless its shard has idlePerShard versions already.
	idleTime     = 5 * time.Second
	idlePerShard = 256
	// settleTime bounds a wait for the disk to catch up with the reads.
	settleTime = time.Second
)

// A Span is the bytes [Off, End) of a file.
type Span struct{ Off, End int64 }

var wholeFile = Span{End: math.MaxInt64}

// Len returns the number of bytes.
func (s Span) Len() int64 { return s.End - s.Off }

// A File is one version of a file, with the places that its bytes come from and go to.
type File struct {
	Object pagestore.Object
	Length int64
	Source Source
	Store  Store
	// Share is that of the file's origin. It is nil if the node has no other origin.
	Share *Share

	// Keep says that fetched bytes go to the store. Fetches are then rounded out to whole chunks.
	Keep bool
	// Always says that the store writes them even if it would sooner keep what it has.
	Always bool
	// Streams says that the source passes bytes on as they arrive, so one fetch can be of any length.
	Streams bool
}

// A Source has the bytes of one version.
type Source interface {
	// Fetch gives x its bytes, in order, until it wants no more.
	Fetch(ctx context.Context, x *Fetch) error
}

// A Store is the disk's share of one version.
type Store interface {
	// Held returns the first run of bytes on disk from off on, within off's page. It may be empty.
	Held(off int64) Span
	// Begin is called before a fetch asks for any byte that is to be kept.
	Begin() Writer
}

// A Writer stores the pieces of one fetch, several at a time.
type Writer interface {
	// Put stores bytes of one page, if it can. It doesn't keep data.
	Put(off int64, data []byte)
	// Hit counts a read that found bytes in memory, once they have been put.
	Hit(Span)
	// Finish is called last, even if the fetch has failed.
	Finish()
}

// Config sets up a [Filler]. Every field is required.
type Config struct {
	PageBytes, ChunkBytes int64
	// MemoryBytes bounds the memory of all pieces. It is at least a page.
	MemoryBytes int64
	// Disks is how many the store has.
	Disks int
	// Go starts work that may outlive its caller.
	Go func(func(context.Context))
}

// A Filler is safe for concurrent use.
type Filler struct {
	cfg    Config
	memory *memory
	credit credit
	writes chan struct{} // holds a token for each write under way
	shards [shardCount]shard
}

type shard struct {
	size atomic.Int32 // spares a hit the lock while the shard is empty

	mu       sync.Mutex // taken before version.mu
	versions map[pagestore.Object]*version
}

// New returns a filler with nothing under way.
func New(cfg Config) *Filler {
	// More writers would only take the processors from the reads.
	writers := min(max(runtime.GOMAXPROCS(0)/2, cfg.Disks, 1), 16)
	f := &Filler{cfg: cfg, memory: newMemory(cfg.MemoryBytes), writes: make(chan struct{}, writers)}
	f.credit.start(cfg)
	for i := range f.shards {
		f.shards[i].versions = map[pagestore.Object]*version{}
	}
	return f
}

// InFlightBytes returns the memory that pieces have reserved.
func (f *Filler) InFlightBytes() int64 { return f.memory.usedBytes.Load() }

// Round returns s rounded out to whole chunks of a file of that length.
func (f *Filler) Round(s Span, length int64) Span {
	mask := f.cfg.ChunkBytes - 1
	return Span{s.Off &^ mask, s.End + min(-s.End&mask, length-s.End)}
}

func (f *Filler) pageEnd(off int64) int64 { return off&^(f.cfg.PageBytes-1) + f.cfg.PageBytes }

func (f *Filler) shard(object *pagestore.Object) *shard { return &f.shards[object.File[0]%shardCount] }

// use returns a version's state, which lasts at least until the matching call of leave.
func (f *Filler) use(object pagestore.Object) *version {
	s := f.shard(&object)
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.versions[object]
	if v == nil {
		v = &version{Filler: f, object: object}
		s.versions[object] = v
		s.size.Add(1)
	}
	v.users.Add(1)
	return v
}

func (v *version) leave() {
	s := v.shard(&v.object)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case v.users.Add(-1) > 0:
	case s.versions[v.object] != v || len(s.versions) > idlePerShard || v.isBlank():
		s.forget(v)
	case v.idle != nil:
		v.idle.Reset(idleTime)
	default:
		v.idle = time.AfterFunc(idleTime, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if v.users.Load() == 0 {
				s.forget(v)
			}
		})
	}
}

// forget hides v from later readers. Those that have it go on. The caller holds mu.
func (s *shard) forget(v *version) {
	if s.versions[v.object] == v {
		delete(s.versions, v.object)
		s.size.Add(-1)
	}
	if v.idle != nil {
		v.idle.Stop()
	}
	if v.users.Load() == 0 {
		v.giveUpUnread()
	}
}

func (f *Filler) find(object *pagestore.Object) *version {
	s := f.shard(object)
	if s.size.Load() == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.versions[*object]
}

// Forget keeps later readers from joining a version's fetches so far.
func (f *Filler) Forget(object pagestore.Object) {
	s := f.shard(&object)
	s.mu.Lock()
	defer s.mu.Unlock()
	if v := s.versions[object]; v != nil {
		s.forget(v)
	}
}

// ForgetIf is [Filler.Forget] for every version that matches.
func (f *Filler) ForgetIf(matches func(pagestore.Object) bool) {
	for i := range f.shards {
		s := &f.shards[i]
		s.mu.Lock()
		for object, v := range s.versions {
			if matches(object) {
				s.forget(v)
			}
		}
		s.mu.Unlock()
	}
}

// Has reports whether the byte at off is in a piece.
func (f *Filler) Has(object *pagestore.Object, off int64) bool {
	v := f.find(object)
	if v == nil {
		return false
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.overlapping(Span{off, off + 1})) > 0
}

// Unread returns the first piece in a span that has bytes there which were fetched before any read
// wanted them. Those are a miss for the first read that comes, even if they are on disk by then.
func (f *Filler) Unread(object *pagestore.Object, s Span) (Span, bool) {
	v := f.find(object)
	if v == nil {
		return Span{}, false
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, p := range v.overlapping(s) {
		if p.unread&v.slots(p, s) != 0 {
			return p.Span, true
		}
	}
	return Span{}, false
}

// Settle waits briefly until what readers have had of a version's page, from off on, is on disk.
func (f *Filler) Settle(object *pagestore.Object, off int64) {
	if v := f.find(object); v != nil {
		settle(v.unwritten(nil, Span{off, f.pageEnd(off)}))
	}
}

// SettleVersion is [Filler.Settle] for every page of a version.
func (f *Filler) SettleVersion(object *pagestore.Object) {
	if v := f.find(object); v != nil {
		settle(v.unwritten(nil, wholeFile))
	}
}

// SettleAll is [Filler.Settle] for every page of every version.
func (f *Filler) SettleAll() {
	var writes []<-chan struct{}
	for i := range f.shards {
		s := &f.shards[i]
		s.mu.Lock()
		for _, v := range s.versions {
			writes = v.unwritten(writes, wholeFile)
		}
		s.mu.Unlock()
	}
	settle(writes)
}

func settle(writes []<-chan struct{}) {
	if len(writes) == 0 {
		return
	}
	patience := time.NewTimer(settleTime)
	defer patience.Stop()
	for _, done := range writes {
		select {
		case <-done:
		case <-patience.C:
			return
		}
	}
}
