package fill

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/pagestore"
)

const (
	chunk = 1 << 10
	page  = 16 * chunk
)

// A rig is a filler, and one file's origin and disk. It notes the requests, and can inject faults.
type rig struct {
	origin.Origin
	*Filler
	t       *testing.T
	data    []byte
	streams bool
	keep    bool

	// These may block or fail. Set them while nothing runs.
	beforeBytes func(ctx context.Context, s Span) error
	beforePut   func() (store bool)

	mu       sync.Mutex
	held     []bool // by chunk
	requests []Span
	hits     []Span
	sent     atomic.Int64
	peak     atomic.Int64 // of the memory in flight
}

// newRig must be called in a synctest bubble. At the test's end it checks that all memory has come back.
func newRig(t *testing.T, length, memoryBytes int64, streams bool) *rig {
	g := &rig{t: t, data: make([]byte, length), streams: streams, keep: true, held: make([]bool, length/chunk+1)}
	_, _ = rand.NewChaCha8([32]byte{1}).Read(g.data)
	life, end := context.WithCancel(context.Background())
	var working sync.WaitGroup
	g.Filler = New(Config{PageBytes: page, ChunkBytes: chunk, MemoryBytes: memoryBytes, Go: func(work func(context.Context)) {
		working.Go(func() { work(life) })
	}})
	t.Cleanup(func() {
		time.Sleep(time.Minute)
		synctest.Wait()
		if used := g.InFlightBytes(); used != 0 || g.find(&pagestore.Object{}) != nil || g.memory.spareBytes.Load() != memoryBytes/4 {
			t.Errorf("a minute after the last read, %d bytes are in flight, or something else is left", used)
		}
		if g.peak.Load() > memoryBytes {
			t.Errorf("%d bytes were in flight, of %d", g.peak.Load(), memoryBytes)
		}
		end()
		working.Wait()
	})
	return g
}

// eachOrigin runs a test in a bubble against an origin that streams, and one that doesn't.
func eachOrigin(t *testing.T, test func(t *testing.T, streams bool)) {
	for _, streams := range []bool{true, false} {
		t.Run(fmt.Sprint("streams=", streams), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, streams) }) })
	}
}

func (g *rig) request(s Span) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.requests = append(g.requests, s)
}

func (g *rig) send(ctx context.Context, p []byte, off int64) error {
	if g.beforeBytes != nil {
		if err := g.beforeBytes(ctx, Span{off, off + int64(len(p))}); err != nil {
			return err
		}
	}
	if used := g.InFlightBytes(); used > g.peak.Load() {
		g.peak.Store(used)
	}
	g.sent.Add(int64(copy(p, g.data[off:])))
	return nil
}

func (g *rig) Read(ctx context.Context, _ string, _ lake.Version, off int64, buffers [][]byte) error {
	g.request(Span{off, off + int64(len(bytes.Join(buffers, nil)))})
	for _, buffer := range buffers {
		if err := g.send(ctx, buffer, off); err != nil {
			return err
		}
		off += int64(len(buffer))
	}
	return nil
}

type streamer struct{ *rig }

func (g streamer) Stream(ctx context.Context, _ string, r origin.StreamRequest) (*origin.Stream, error) {
	off, end := r.Range.In(int64(len(g.data)))
	g.request(Span{off, end})
	return &origin.Stream{Off: off, End: end, Body: io.NopCloser(&rigBody{g.rig, ctx, Span{off, end}})}, nil
}

type rigBody struct {
	*rig
	ctx  context.Context
	rest Span
}

func (b *rigBody) Read(p []byte) (int, error) {
	p = p[:min(int64(len(p)), b.rest.Len(), 3*chunk+1)]
	if err := b.send(b.ctx, p, b.rest.Off); err != nil {
		return 0, err
	}
	b.rest.Off += int64(len(p))
	return len(p), nil
}

func (g *rig) Fetch(ctx context.Context, x *Fetch) error {
	if g.streams {
		return NewGate(streamer{g}, 1).Fetch(ctx, "", lake.Version{}, x)
	}
	return NewGate(g, 1).Fetch(ctx, "", lake.Version{}, x)
}

func (g *rig) Held(off int64) Span {
	g.mu.Lock()
	defer g.mu.Unlock()
	end := min(g.pageEnd(off), int64(len(g.data)))
	for off < end && !g.held[off/chunk] {
		off = (off/chunk + 1) * chunk
	}
	to := off
	for to < end && g.held[to/chunk] {
		to = min((to/chunk+1)*chunk, end)
	}
	return Span{off, to}
}

func (g *rig) Begin() Writer { return g }
func (g *rig) Finish()       {}

func (g *rig) Put(off int64, data []byte) {
	if g.beforePut != nil && !g.beforePut() {
		return
	}
	end := off + int64(len(data))
	if !bytes.Equal(data, g.data[off:end]) || off/page != (end-1)/page {
		g.t.Errorf("wrong bytes were put at [%d, %d)", off, end)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for i := (off + chunk - 1) / chunk; i*chunk < end && min((i+1)*chunk, int64(len(g.data))) <= end; i++ {
		g.held[i] = true
	}
}

func (g *rig) Hit(s Span) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.hits = append(g.hits, s)
}

func (g *rig) file() File {
	return File{Length: int64(len(g.data)), Source: g, Store: g, Keep: g.keep, Streams: g.streams}
}

// An outcome is how a read went.
type outcome struct {
	Cost
	missed int64
	err    error
}

// try reads a span as a node would, checks its bytes, and calls each after every part.
func (g *rig) try(ctx context.Context, file File, s Span, each func(pos int64)) (o outcome) {
	r := g.Open(file, Read{Span: s, PrefetchTo: file.Length})
	defer func() { o.Cost = r.Close() }()
	for pos := s.Off; pos < s.End; {
		part, err := r.Next(ctx, pos, nil)
		if err != nil {
			return outcome{err: err}
		}
		if part.Data == nil {
			held := g.Held(pos)
			if held.Off > pos || held.Len() == 0 {
				r.Lost(pos)
				continue
			}
			part.End = min(part.End, held.End)
		}
		if each != nil {
			each(pos)
		}
		if part.End <= pos || part.End > s.End || part.Data != nil && !bytes.Equal(part.Data, g.data[pos:part.End]) {
			return outcome{err: fmt.Errorf("wrong bytes in [%d, %d) of %v", pos, part.End, s)}
		}
		if part.Fetched {
			o.missed += part.End - pos
		}
		pos = part.End
	}
	return o
}

func (g *rig) read(off, end int64) outcome {
	g.t.Helper()
	o := g.try(g.t.Context(), g.file(), Span{off, end}, nil)
	if o.err != nil {
		g.t.Errorf("[%d, %d): %v", off, end, o.err)
	}
	return o
}

// wantRequests checks the requests since its last call, once all is still.
func (g *rig) wantRequests(want ...Span) {
	g.t.Helper()
	synctest.Wait()
	g.mu.Lock()
	defer g.mu.Unlock()
	slices.SortFunc(g.requests, func(a, b Span) int { return int(a.Off - b.Off) })
	if !slices.Equal(g.requests, want) {
		g.t.Errorf("the requests were %v, want %v", g.requests, want)
	}
	g.requests = nil
}

func TestAReadFetchesWhatIsMissingInWholeChunks(t *testing.T) {
	eachOrigin(t, func(t *testing.T, streams bool) {
		g := newRig(t, 10*page+5, 256*page, streams)
		if o := g.read(page+100, page+2*chunk+1); o != (outcome{Cost{3 * chunk, 1}, 2*chunk - 99, nil}) {
			t.Errorf("the first read went %+v", o)
		}
		g.wantRequests(Span{page, page + 3*chunk})
		g.read(page+2*chunk, page+4*chunk)
		g.wantRequests(Span{page + 3*chunk, page + 4*chunk})

		// A few held chunks are fetched again to save a request, and a whole page is not.
		g.read(5*page, 6*page)
		g.wantRequests(Span{5 * page, 6 * page})
		g.read(0, 10*page+5)
		g.wantRequests(Span{0, 5 * page}, Span{6 * page, 10*page + 5})
	})
}

func TestWhatIsNotKeptIsFetchedExactlyAndAgain(t *testing.T) {
	eachOrigin(t, func(t *testing.T, streams bool) {
		g := newRig(t, 10*page, 64*page, streams)
		g.keep = false
		for range 2 {
			g.read(7, 3*page+9)
			g.wantRequests(Span{7, 3*page + 9})
		}
	})
}

// Together the reads are four times the memory that may wait for clients, and the origin outruns them.
func TestManyReadsOfWhatIsNotKeptFetchNothingTwice(t *testing.T) {
	eachOrigin(t, func(t *testing.T, streams bool) {
		const readers, length = 32, 8 * page
		g := newRig(t, readers*2*length, 256*page, streams)
		g.keep = false
		g.beforeBytes = func(ctx context.Context, _ Span) error {
			select {
			case <-ctx.Done():
			case <-time.After(time.Millisecond):
			}
			return ctx.Err()
		}
		var wg sync.WaitGroup
		for i := range int64(readers) {
			wg.Go(func() {
				time.Sleep(time.Duration(i))
				s := Span{2*i*length + 7, (2*i+1)*length + 7}
				if o := g.try(t.Context(), g.file(), s, func(int64) { time.Sleep(20 * time.Millisecond) }); o.err != nil {
					t.Error(o.err)
				}
			})
		}
		if wg.Wait(); g.sent.Load() != readers*length || streams && len(g.requests) != readers {
			t.Errorf("%d reads of %d bytes cost %d requests for %d", readers, length, len(g.requests), g.sent.Load())
		}
	})
}

func TestOverlappingReadsShareTheirFetches(t *testing.T) {
	eachOrigin(t, func(t *testing.T, streams bool) {
		g := newRig(t, 10*page, 64*page, streams)
		g.beforeBytes = func(context.Context, Span) error { time.Sleep(time.Second); return nil }
		var wg sync.WaitGroup
		var paid atomic.Int64
		for _, s := range []Span{{page, 3 * page}, {2 * page, 2*page + 1}, {0, 4 * page}} {
			wg.Go(func() { paid.Add(g.read(s.Off, s.End).Bytes) })
			synctest.Wait()
		}
		wg.Wait()
		if g.wantRequests(Span{0, page}, Span{page, 3 * page}, Span{3 * page, 4 * page}); paid.Load() != 4*page {
			t.Errorf("the readers counted %d bytes", paid.Load())
		}
	})
}

func TestBytesReachTheReaderAsTheyArrive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, first := newRig(t, page, 64*page, true), make(chan struct{})
		g.beforeBytes = func(_ context.Context, s Span) error {
			if s.Off > 0 {
				<-first // the rest comes only once the reader has had the start
			}
			return nil
		}
		had := sync.OnceFunc(func() { close(first) })
		if o := g.try(t.Context(), g.file(), Span{0, page}, func(int64) { had() }); o.err != nil {
			t.Error(o.err)
		}
	})
}

func TestAReadThatFollowsAtOnceIsAHitFromMemory(t *testing.T) {
	eachOrigin(t, func(t *testing.T, streams bool) {
		g, disk := newRig(t, 2*page, 64*page, streams), make(chan struct{})
		g.beforePut = func() bool { <-disk; return true }
		g.read(0, page)
		if o := g.read(10, 20); o != (outcome{}) || g.Held(0).Len() > 0 {
			t.Errorf("before the write, the second read went %+v", o)
		}
		close(disk)
		g.Settle(&pagestore.Object{}, 0)
		if g.wantRequests(Span{0, page}); g.Held(0).Len() != page || !slices.Equal(g.hits, []Span{{10, 20}}) {
			t.Errorf("the disk holds %v, and has heard of the hits %v", g.Held(0), g.hits)
		}
	})
}

// A peer that is copying a page takes a wait for a stall.
func TestSettlingAPageDoesNotWaitForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, origin := newRig(t, 10*page, 64*page, true), make(chan struct{})
		defer close(origin)
		g.beforeBytes = func(_ context.Context, s Span) error {
			if s.Off > 5*page {
				<-origin
			}
			return nil
		}
		g.read(0, page)
		go g.try(t.Context(), g.file(), Span{5 * page, 6 * page}, nil)
		synctest.Wait()
		began := time.Now()
		if g.Settle(&pagestore.Object{}, 0); time.Since(began) != 0 {
			t.Errorf("the first page took %v", time.Since(began))
		}
		if g.SettleVersion(&pagestore.Object{}); time.Since(began) != settleTime {
			t.Errorf("the version took %v", time.Since(began))
		}
	})
}

func TestAReadLongerThanMemoryIsOneRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newRig(t, 200*page+3, 32*page, true)
		o := g.try(t.Context(), g.file(), Span{5, 200 * page}, func(int64) { time.Sleep(time.Millisecond) })
		if g.wantRequests(Span{0, 200 * page}); o.err != nil || o.Cost != (Cost{200 * page, 1}) {
			t.Errorf("the read went %+v", o)
		}
	})
}

func TestAClientThatLeavesOrStallsStopsItsStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newRig(t, 200*page, 32*page, true)
		r := g.Open(g.file(), Read{Span: Span{0, 200 * page}})
		if _, err := r.Next(t.Context(), 0, nil); err != nil {
			t.Fatal(err)
		}
		r.Close()
		if g.wantRequests(Span{0, 200 * page}); g.sent.Load() != 4*page || g.InFlightBytes() != 0 {
			t.Errorf("a read that left cost %d bytes, and %d are in flight", g.sent.Load(), g.InFlightBytes())
		}

		stall := sync.OnceFunc(func() { time.Sleep(time.Hour) })
		o := g.try(t.Context(), g.file(), Span{100 * page, 200 * page}, func(int64) { stall(); time.Sleep(time.Millisecond) })
		if g.wantRequests(Span{100 * page, 200 * page}, Span{104 * page, 200 * page}); o.err != nil || o.Bytes != 100*page {
			t.Errorf("a read that stalled went %+v", o)
		}
	})
}

func TestAHungDiskHoldsUpReadsOnlyBriefly(t *testing.T) {
	eachOrigin(t, func(t *testing.T, streams bool) {
		g, disk := newRig(t, 1000*page, 128*page, streams), make(chan struct{})
		defer close(disk)
		var hung atomic.Int64
		g.beforePut = func() bool { hung.Add(1); <-disk; return true }
		if g.read(0, 1000*page); hung.Load() == 0 || g.sent.Load() != 1000*page {
			t.Errorf("with %d writes hung, %d bytes were fetched", hung.Load(), g.sent.Load())
		}
	})
}

func TestAScanIsPrefetchedAndStillMisses(t *testing.T) {
	eachOrigin(t, func(t *testing.T, streams bool) {
		const length, step = 300 * page, page / 2
		g := newRig(t, length, 256*page, streams)
		var sum outcome
		for off := int64(0); off < length; off += step {
			o := g.read(off, off+step)
			sum.Bytes, sum.Requests, sum.missed = sum.Bytes+o.Bytes, sum.Requests+o.Requests, sum.missed+o.missed
			synctest.Wait()
		}
		requests, most := int64(len(g.requests)), int64(50)
		if streams {
			most = denseReads + length/(streamPages*page)
		}
		if sum != (outcome{Cost{length, requests}, length, nil}) || requests > most || g.sent.Load() != length {
			t.Errorf("%d requests for %d bytes were counted as %+v", requests, g.sent.Load(), sum)
		}
		if o := g.read(0, length); o != (outcome{}) {
			t.Errorf("the next pass went %+v", o)
		}
	})
}

// readColumns reads some of each group's 16 columns, in the order given.
func (g *rig) readColumns(columns ...int64) (asked, reads int64) {
	const width = 5000
	for group := int64(0); (group+1)*16*width <= int64(len(g.data)); group++ {
		for _, column := range columns {
			off := (group*16 + column) * width
			g.read(off, off+width)
			asked, reads = asked+width, reads+1
		}
	}
	synctest.Wait()
	return asked, reads
}

func TestOnlyAReaderOfMostColumnsIsPrefetchedFor(t *testing.T) {
	eachOrigin(t, func(t *testing.T, streams bool) {
		narrow := newRig(t, 200*page, 256*page, streams)
		if asked, reads := narrow.readColumns(3, 4, 5); narrow.sent.Load() > asked*11/10 || int64(len(narrow.requests)) > reads {
			t.Errorf("three columns: %d requests for %d bytes, where %d reads asked for %d", len(narrow.requests), narrow.sent.Load(), reads, asked)
		}
		wide := newRig(t, 200*page, 256*page, streams)
		if _, reads := wide.readColumns(9, 2, 14, 0, 7, 11, 4, 15, 1, 8, 12, 5, 10, 3); int64(len(wide.requests)) > reads/4 {
			t.Errorf("fourteen columns: %d requests for %d reads", len(wide.requests), reads)
		}
	})
}

// pyarrow reads a file column by column, with a thread for each. An origin sends all that a request asks
// for, whether or not the node reads on.
func TestAReaderThatJumpsBetweenRowGroupsIsFetchedForOnce(t *testing.T) {
	const groups, columns, width = 5, 12, 3 * chunk
	for inOrder := range int64(groups) {
		t.Run(fmt.Sprint("groups read in order=", inOrder), func(t *testing.T) {
			eachOrigin(t, func(t *testing.T, streams bool) {
				const length = groups * columns * width
				g := newRig(t, length, 256*page, streams)
				var missed, requested int64
				read := func(i int64) { missed += g.read(i*width, (i+1)*width).missed; synctest.Wait() }
				for i := range inOrder * columns {
					read(i)
				}
				for column := range int64(columns) {
					for group := inOrder; group < groups; group++ {
						read(group*columns + column)
					}
				}
				for _, s := range g.requests {
					requested += s.Len()
				}
				if requested > length*21/20 || missed != length || len(g.requests) >= groups*columns {
					t.Errorf("%d bytes were requested and %d missed, of %d: %v", requested, missed, length, g.requests)
				}
			})
		})
	}
}

func TestWrongGuessesWasteNoMoreThanTheCredit(t *testing.T) {
	eachOrigin(t, func(t *testing.T, streams bool) {
		g := newRig(t, 4000*page, 256*page, streams)
		var asked int64
		for start := int64(0); start < 4000*page; start += 40 * page {
			for off := start; off < start+6*page; off += page {
				g.read(off, off+page)
				asked += page
			}
		}
		synctest.Wait()
		if waste := g.sent.Load() - asked; waste <= 0 || waste > startPages*page+asked/wasteDivisor+asked/9 { // a third of the two pages in six that were right
			t.Errorf("%d bytes were wasted on %d", waste, asked)
		}
	})
}

func TestAFaultAheadFailsOnlyTheReadThatWantsThoseBytes(t *testing.T) {
	eachOrigin(t, func(t *testing.T, streams bool) {
		for good := int64(40 * page); good < 44*page; good += page / 2 {
			g := newRig(t, 100*page, 256*page, streams)
			var faults atomic.Int64
			g.beforeBytes = func(_ context.Context, s Span) error {
				if time.Sleep(time.Millisecond); s.End > good {
					faults.Add(1)
					return lake.ErrOrigin
				}
				return nil
			}
			for off := int64(0); off < good; off += page / 2 {
				g.read(off, off+page/2)
			}
			time.Sleep(time.Second)
			if faults.Load() == 0 || !errors.Is(g.try(t.Context(), g.file(), Span{good, good + 1}, nil).err, lake.ErrOrigin) {
				t.Errorf("with %d faults ahead, the bad byte at %d could be read", faults.Load(), good)
			}
		}
	})
}

// Readers overlap, stall and leave, while the origin fails and the disk dawdles, refuses and evicts.
func TestRandomReadsGetTheirBytesWithinTheBudget(t *testing.T) {
	for seed := range uint64(24) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const length = 40*page + 77
				g := newRig(t, length, []int64{2, 8, 64}[seed%3]*page, seed%2 == 0)
				var mu sync.Mutex
				random := rand.New(rand.NewPCG(seed, 0))
				upTo := func(n int64) int64 { mu.Lock(); defer mu.Unlock(); return random.Int64N(n) }
				dawdle := func() { time.Sleep(time.Duration([]int64{0, 1e5, 1e6, 1e7, 1e7, 3e9}[min(upTo(6), upTo(6))])) }
				g.beforeBytes = func(ctx context.Context, _ Span) error {
					select {
					case <-ctx.Done():
					case <-time.After(time.Duration(upTo(1e6))):
					}
					if upTo(200) == 0 {
						return lake.ErrOrigin
					}
					return ctx.Err()
				}
				g.beforePut = func() bool {
					dawdle()
					g.mu.Lock()
					defer g.mu.Unlock()
					clear(g.held[upTo(40)*page/chunk:][:page/chunk])
					return upTo(4) > 0
				}
				var wg sync.WaitGroup
				var whole atomic.Int64
				for range 8 {
					wg.Go(func() {
						s := Span{}
						for range 25 {
							if s.Off = s.End % length; upTo(5) == 0 {
								s.Off = upTo(length)
							}
							s.End = s.Off + 1 + upTo(min(length-s.Off, []int64{chunk, page, length}[upTo(3)]))
							file := g.file()
							file.Keep = upTo(6) > 0
							patience := []time.Duration{time.Millisecond, time.Hour, time.Hour, time.Hour}[upTo(4)]
							ctx, cancel := context.WithTimeout(t.Context(), patience)
							o := g.try(ctx, file, s, func(int64) { dawdle() })
							if cancel(); o.err == nil {
								whole.Add(1)
							} else if !errors.Is(o.err, lake.ErrOrigin) && (!errors.Is(o.err, context.DeadlineExceeded) || patience == time.Hour) {
								t.Error(o.err)
							}
						}
					})
				}
				if wg.Wait(); whole.Load() < 100 {
					t.Errorf("only %d reads of 200 were whole", whole.Load())
				}
				time.Sleep(time.Hour)
			})
		})
	}
}
