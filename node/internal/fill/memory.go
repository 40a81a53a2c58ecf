package fill

import (
	"context"
	"math/bits"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// A Share limits one origin to three quarters of a filler's memory, so that if it hangs, the others
// can still be read.
type Share struct {
	budget   *semaphore.Weighted
	maxBytes int64
}

// NewShare returns a share of a filler that has memoryBytes.
func NewShare(memoryBytes int64) *Share {
	maxBytes := memoryBytes - memoryBytes/4
	return &Share{semaphore.NewWeighted(maxBytes), maxBytes}
}

// memory hands out the buffers of pieces. Their sizes are powers of two, and count in full.
type memory struct {
	maxBytes   int64
	budget     *semaphore.Weighted
	spareBytes atomic.Int64 // how much more of the budget may wait for clients
	usedBytes  atomic.Int64
	waiting    atomic.Int32 // fetches
	pools      [bits.UintSize]sync.Pool
}

// newMemory lets a quarter of the budget wait for clients. That leaves half of it within any share, which
// is the most that one fetch reserves: a window and a lead of an eighth each, rounded up.
func newMemory(maxBytes int64) *memory {
	m := &memory{maxBytes: maxBytes, budget: semaphore.NewWeighted(maxBytes)}
	m.spareBytes.Store(maxBytes / 4)
	return m
}

func (s Span) sizeClass() int { return bits.Len64(uint64(s.Len() - 1)) }

// bufferBytes returns the memory that a piece of that span takes.
func (s Span) bufferBytes() int64 { return 1 << s.sizeClass() }

// cost returns what pieces take of the budget, and of their origin's share if they have one.
func cost(share *Share, pieces ...*piece) (bytes, shareBytes int64) {
	for _, p := range pieces {
		size := p.bufferBytes()
		if bytes += size; share != nil {
			shareBytes += min(size, share.maxBytes) // or a share of less than a chunk could fetch nothing
		}
	}
	return bytes, shareBytes
}

// reserve waits until the budget has room for all the pieces at once.
func (m *memory) reserve(ctx context.Context, share *Share, pieces []*piece) error {
	if m.tryReserve(share, pieces) {
		return nil
	}
	m.waiting.Add(1)
	defer m.waiting.Add(-1)
	bytes, shareBytes := cost(share, pieces...)
	if share != nil {
		if err := share.budget.Acquire(ctx, shareBytes); err != nil {
			return err
		}
	}
	if err := m.budget.Acquire(ctx, bytes); err != nil {
		share.release(shareBytes)
		return err
	}
	m.usedBytes.Add(bytes)
	return nil
}

func (m *memory) tryReserve(share *Share, pieces []*piece) bool {
	bytes, shareBytes := cost(share, pieces...)
	if share != nil && !share.budget.TryAcquire(shareBytes) {
		return false
	}
	if !m.budget.TryAcquire(bytes) {
		share.release(shareBytes)
		return false
	}
	m.usedBytes.Add(bytes)
	return true
}

func (s *Share) release(bytes int64) {
	if s != nil {
		s.budget.Release(bytes)
	}
}

// allocate gives a buffer, with any content, to each piece that has been reserved for.
func (m *memory) allocate(pieces []*piece) {
	for _, p := range pieces {
		var ok bool
		if p.buffer, ok = m.pools[p.sizeClass()].Get().(*[]byte); !ok {
			p.buffer = new(make([]byte, p.bufferBytes()))
		}
	}
}

func (m *memory) free(p *piece) {
	m.returnSpare(p)
	m.pools[p.sizeClass()].Put(p.buffer)
	p.buffer = nil
	bytes, shareBytes := cost(p.fetch.file.Share, p)
	m.usedBytes.Add(-bytes)
	m.budget.Release(bytes)
	p.fetch.file.Share.release(shareBytes)
}

// takeSpare reports whether the piece's memory may wait for a client.
func (m *memory) takeSpare(p *piece) bool {
	for left := m.spareBytes.Load(); !p.spare && left >= p.bufferBytes(); left = m.spareBytes.Load() {
		p.spare = m.spareBytes.CompareAndSwap(left, left-p.bufferBytes())
	}
	return p.spare
}

func (m *memory) returnSpare(p *piece) {
	if p.spare {
		p.spare = false
		m.spareBytes.Add(p.bufferBytes())
	}
}

// isPlentiful reports whether there is memory for bytes that no read has asked for.
func (m *memory) isPlentiful() bool { return m.usedBytes.Load() < m.maxBytes/2 }
