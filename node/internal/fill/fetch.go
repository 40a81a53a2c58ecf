package fill

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"
)

const (
	// pauseTime is how long a stream stays open for a reader that has fallen behind.
	pauseTime = 2 * time.Second
	// backlogTime is how long a piece waits for the disk. It then goes unwritten if its memory is needed.
	backlogTime = 2 * time.Second
)

var errShort = errors.New("the source stopped short of the range")

// A Fetch is one request for adjacent pieces. A stream may ask for far more than fits in memory: it
// gains pieces as its readers advance, and ends early if they leave or fall behind.
//
// Its exported methods are for its [Source], to call from one goroutine at a time.
type Fetch struct {
	v      *version
	file   File
	writer Writer // nil unless the file is kept
	writes sync.WaitGroup

	ctx    context.Context // ends if the fetch is abandoned
	cancel context.CancelFunc
	grown  chan struct{} // signalled when a stream gains pieces, or is closed

	// Guarded by version.mu.
	body       io.ReadCloser // the answer, if the request was made before the fetch began
	queue      []*piece      // those that have yet to arrive whole
	unpaid     []*piece      // those that its next reader is to count
	start      int64
	next, end  int64 // where the last piece ends, and where the request does
	peerEnd    int64 // the bytes before this offset came from another node
	claims     int
	started    bool    // it has its memory
	early      bool    // it has bytes that are for a read yet to come
	prefetches bool    // it has bytes that no read may ever want
	deposit    int64   // credit that comes back if the stream is read to its end
	driver     *Reader // the last to claim a piece of a stream
}

// start begins a fetch of s. If the file streams, the request goes on to end.
func (v *version) start(file *File, s Span, end int64) *Fetch {
	x := &Fetch{v: v, file: *file, start: s.Off, next: s.Off, grown: make(chan struct{}, 1)}
	x.ctx, x.cancel = context.WithCancel(context.Background())
	if file.Keep {
		x.writer = file.Store.Begin()
	}
	x.add(x.cut(s.End))
	x.open(end)
	v.users.Add(1)
	v.cfg.Go(x.run)
	return x
}

// open sets where the request ends, before it is made.
func (x *Fetch) open(end int64) {
	if x.end = end; x.next < end {
		x.v.streams = append(x.v.streams, x)
	}
}

// cut returns pieces for the bytes between the last piece and end.
func (x *Fetch) cut(end int64) (pieces []*piece) {
	for off := x.next; off < end; off = x.v.pageEnd(off) {
		pieces = append(pieces, &piece{Span: Span{off, min(x.v.pageEnd(off), end)}, fetch: x, arrived: off, written: make(chan struct{})})
	}
	return pieces
}

func (x *Fetch) add(pieces []*piece) {
	for _, p := range pieces {
		x.v.list(p)
		x.queue, x.unpaid, x.next = append(x.queue, p), append(x.unpaid, p), p.End
	}
}

// reach returns how far beyond its last piece a stream goes to meet a read. One that prefetches goes through
// all that the origin may have sent already: a request of the read's own would cut it off from the rest.
func (x *Fetch) reach() int64 {
	cfg := &x.v.cfg
	if x.prefetches {
		return max(min(reachPages*cfg.PageBytes, cfg.MemoryBytes/8), cfg.PageBytes)
	}
	return cfg.PageBytes
}

// extend has an open stream go on into a gap, if one can reach it, and returns what is left of the gap.
func (v *version) extend(file *File, gap Span) Span {
	i := slices.IndexFunc(v.streams, func(x *Fetch) bool {
		return x.started && x.file.Keep == file.Keep && x.next <= gap.Off && gap.Off < min(x.end, x.next+x.reach()) &&
			(x.next == gap.Off || len(v.overlapping(Span{x.next, gap.Off})) == 0)
	})
	if i < 0 {
		return gap
	}
	// A stream never waits for memory, which other fetches may hold while they wait for the origin.
	x := v.streams[i]
	pieces := x.cut(min(gap.End, x.end))
	if !v.memory.tryReserve(x.file.Share, pieces) {
		x.close()
		return gap
	}
	v.memory.allocate(pieces)
	skipped := v.gaps(file.Store, Span{x.next, gap.Off}, 0)
	if x.add(pieces); x.prefetches {
		for _, s := range skipped {
			v.lend(s)
		}
	}
	if x.signal(); x.next == x.end {
		v.credit.bytes.Add(x.deposit)
		x.close()
	}
	return Span{x.next, gap.End}
}

// close ends the fetch after the pieces that it has.
func (x *Fetch) close() {
	x.end = x.next
	x.v.streams = slices.DeleteFunc(x.v.streams, func(other *Fetch) bool { return other == x })
	x.signal()
}

func (x *Fetch) signal() {
	select {
	case x.grown <- struct{}{}:
	default:
	}
}

// unclaim abandons a fetch that has lost its last reader, unless it has begun and its bytes will be kept.
func (x *Fetch) unclaim() {
	if x.claims--; x.claims > 0 || x.early || len(x.queue) == 0 || x.started && x.file.Keep {
		return
	}
	for _, p := range x.queue {
		x.v.unlist(p)
	}
	x.close()
	x.cancel()
}

func (x *Fetch) run(ctx context.Context) {
	defer x.v.leave()
	defer x.cancel()
	defer context.AfterFunc(ctx, x.cancel)()
	err := x.reserve()
	switch {
	case x.body != nil:
		stop := context.AfterFunc(x.ctx, func() { x.body.Close() })
		if err == nil {
			err = x.readAll(x.body)
		}
		if stop() {
			x.body.Close()
		}
	case err == nil:
		err = x.file.Source.Fetch(x.ctx, x)
	}
	x.fail(err)
	x.writes.Wait()
	if x.writer != nil {
		x.writer.Finish()
	}
}

func (x *Fetch) reserve() error {
	v := x.v
	v.mu.Lock()
	pieces := slices.DeleteFunc(slices.Clone(x.queue), func(p *piece) bool { return p.buffer != nil })
	v.mu.Unlock()
	if err := v.memory.reserve(x.ctx, x.file.Share, pieces); err != nil {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.memory.allocate(pieces)
	x.started = true
	return x.ctx.Err()
}

// fail ends the fetch, and tells the readers of any pieces that are left why they won't come.
func (x *Fetch) fail(err error) {
	if err == nil {
		err = errShort
	}
	x.v.mu.Lock()
	defer x.v.mu.Unlock()
	x.close()
	for _, p := range x.queue {
		p.err = err
		close(p.written)
		p.notify()
		x.v.tidy(p)
	}
	x.queue = nil
}

// Due returns the bytes that the fetch has room for now. If a stream has none, Due waits for its
// readers. It returns an empty span once the fetch wants no more.
func (x *Fetch) Due() Span {
	x.v.mu.Lock()
	defer x.v.mu.Unlock()
	for len(x.queue) == 0 && x.next < x.end {
		x.v.mu.Unlock()
		grown := false
		select {
		case <-x.grown:
			grown = true
		case <-time.After(pauseTime):
		case <-x.ctx.Done():
		}
		if x.v.mu.Lock(); !grown && len(x.queue) == 0 {
			x.close()
		}
	}
	if len(x.queue) == 0 {
		return Span{}
	}
	return Span{x.queue[0].arrived, x.next}
}

// rest returns the bytes that one request should ask for.
func (x *Fetch) rest() Span {
	due := x.Due()
	x.v.mu.Lock()
	defer x.v.mu.Unlock()
	if due.Len() > 0 {
		due.End = x.end
	}
	return due
}

// room returns the memory for the bytes that are due. The source may write to it without the lock.
func (x *Fetch) room() (buffers [][]byte) {
	x.v.mu.Lock()
	defer x.v.mu.Unlock()
	for _, p := range x.queue {
		buffers = append(buffers, p.bytes(Span{p.arrived, p.End}))
	}
	return buffers
}

// readDue takes the bytes that are due from a body, and shows them to readers as they come.
func (x *Fetch) readDue(body io.Reader) error {
	for _, buffer := range x.room() {
		for len(buffer) > 0 {
			n, err := body.Read(buffer)
			x.arrive(int64(n), false)
			if buffer = buffer[n:]; err != nil && len(buffer) > 0 {
				return err
			}
		}
	}
	return nil
}

// readAll takes bytes from a body until the fetch wants no more.
func (x *Fetch) readAll(body io.Reader) error {
	for x.Due().Len() > 0 {
		if err := x.readDue(body); err != nil {
			return err
		}
	}
	return nil
}

// WriteCopy takes bytes that are due from another node's cache.
func (x *Fetch) WriteCopy(data []byte) (written int, err error) {
	for _, buffer := range x.room() {
		written += copy(buffer, data[written:])
	}
	if x.arrive(int64(written), true); written < len(data) {
		err = io.ErrShortWrite
	}
	return written, err
}

// arrive says that the next n bytes are in their buffers, and are good.
func (x *Fetch) arrive(n int64, fromPeer bool) {
	v := x.v
	v.mu.Lock()
	defer v.mu.Unlock()
	for n > 0 {
		p := x.queue[0]
		step := min(n, p.End-p.arrived)
		if n, p.arrived = n-step, p.arrived+step; fromPeer {
			x.peerEnd = p.arrived
		}
		if p.notify(); p.arrived < p.End {
			return
		}
		if x.queue = x.queue[1:]; x.writer != nil {
			x.writes.Go(func() { x.write(p) })
		} else {
			close(p.written)
			v.tidy(p)
		}
	}
}

func (x *Fetch) write(p *piece) {
	v := x.v
	if v.awaitTurn() {
		x.writer.Put(p.Off, p.bytes(p.Span))
		<-v.writes
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	for len(p.hits) > 0 {
		hits := p.hits
		p.hits = nil
		v.mu.Unlock()
		for _, hit := range hits {
			x.writer.Hit(hit)
		}
		v.mu.Lock()
	}
	close(p.written)
	v.tidy(p)
}

// awaitTurn reports whether a piece may be written. A disk that can't keep up loses pieces, so that
// it doesn't set the pace of reads.
func (f *Filler) awaitTurn() bool {
	for {
		select {
		case f.writes <- struct{}{}:
			return true
		case <-time.After(backlogTime):
			if f.memory.waiting.Load() > 0 {
				return false
			}
		}
	}
}
