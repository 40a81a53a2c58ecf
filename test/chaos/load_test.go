//go:build chaos && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/test/pattern"
)

const (
	smallFiles      = 60
	maxReadBytes    = 512 << 10
	revalidateAfter = time.Second
	goReaders       = 4
	httpReaders     = 2
)

// lakeFiles is the origin: small files, which are overwritten, and a last one of two sections, which is
// read only near the boundary.
type lakeFiles struct {
	dir   string
	files []*file
}

type file struct {
	key  string
	size int64 // the same in every generation, so that only the version tells them apart

	mu       sync.Mutex
	replaced []time.Time // when each generation ceased to be the current one
}

func newLake(t *testing.T) *lakeFiles {
	l, random := &lakeFiles{dir: t.TempDir()}, rand.New(rand.NewPCG(0, 0))
	for i := range smallFiles + 1 {
		f := &file{key: fmt.Sprintf("db/t%d/f%d", i%6, i), size: 1 + random.Int64N(2<<20>>(i%3*i%7))}
		if i == smallFiles {
			f.size = lake.SectionBytes + 1<<20
		}
		if err := pattern.Write(l.dir, f.key, 0, f.size); err != nil {
			t.Fatal(err)
		}
		l.files = append(l.files, f)
	}
	return l
}

// overwrite makes the file's next generation, and returns its number.
func (f *file) overwrite(dir string) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	err := pattern.Write(dir, f.key, len(f.replaced)+1, f.size)
	f.replaced = append(f.replaced, time.Now())
	return len(f.replaced), err
}

// generations returns the range of those that a read which began then may have been given.
func (f *file) generations(began time.Time) (oldest, newest int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	oldest, _ = slices.BinarySearchFunc(f.replaced, began.Add(-revalidateAfter), time.Time.Compare)
	return oldest, len(f.replaced)
}

// A read is one range of one file, and what came of it.
type read struct {
	file   *file
	off, n int64
	began  time.Time

	generation int
	data       []byte // what arrived, also before a failure
	err        error
}

func (l *lakeFiles) pick(random *rand.Rand) *read {
	f := l.files[random.IntN(1+random.IntN(smallFiles))] // the first are the hottest
	off := random.Int64N(f.size)
	if random.IntN(20) == 0 {
		f, off = l.files[smallFiles], lake.SectionBytes-random.Int64N(maxReadBytes)
	}
	return &read{file: f, off: off, n: min(1+random.Int64N(maxReadBytes>>random.IntN(6)), f.size-off), began: time.Now()}
}

// A score counts the reads made in one way.
type score struct {
	reads, bytes, wrong, stale, failed, changed, excused atomic.Int64

	mu    sync.Mutex
	times []time.Duration
}

// judge checks a read. A failure is excused if the node that was called was itself down.
func (s *score) judge(t *testing.T, r *read, excused bool) {
	took := time.Since(r.began)
	s.reads.Add(1)
	s.bytes.Add(int64(len(r.data)))
	complain := func(count *atomic.Int64, what any) {
		if count.Add(1) <= 10 {
			t.Errorf("%s: %d bytes at %d of %s, generation %d, after %v: %v", r.began.Format(time.StampMilli), r.n, r.off, r.file.key, r.generation, took, what)
		}
	}
	oldest, newest := r.file.generations(r.began)
	switch {
	case !pattern.Matches(r.file.key, r.generation, r.off, r.data) || r.err == nil && int64(len(r.data)) != r.n:
		complain(&s.wrong, "wrong bytes")
	case len(r.data) > 0 && r.generation < oldest:
		complain(&s.stale, "a version that had been replaced too long before")
	case r.err != nil && excused:
		s.excused.Add(1)
	case errors.Is(r.err, lake.ErrChanged) && oldest < newest:
		s.changed.Add(1)
	case r.err != nil:
		complain(&s.failed, r.err)
	case !excused:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.times = append(s.times, took)
	}
}

// A load reads from a world at a steady pace, and checks every byte.
type load struct {
	world              *world
	client             *client.Client
	query              client.Query
	goScore, httpScore score
	ledger             ledger
	stop               func()
}

func startLoad(w *world, seed uint64, readsPerSecond int) *load {
	c, err := client.Dial(w.t.Context(), client.Config{Routers: []string{w.router.daemon.Load().GRPC}})
	w.check(err)
	l := &load{world: w, client: c}
	ctx, cancel := context.WithCancel(w.t.Context())
	var readers sync.WaitGroup
	for i := range goReaders + httpReaders {
		readers.Go(func() {
			random := rand.New(rand.NewPCG(seed, uint64(i)+1))
			pace := time.NewTicker((goReaders + httpReaders) * time.Second / time.Duration(readsPerSecond))
			defer pace.Stop()
			for ; ctx.Err() == nil; <-pace.C {
				if r := w.lake.pick(random); i < goReaders {
					l.readWithClient(r, random.IntN(2) == 0)
				} else {
					l.readOverHTTP(r, w.nodes[random.IntN(nodes)])
				}
			}
		})
	}
	l.useBucket(ctx, &readers, seed)
	l.stop = sync.OnceFunc(func() {
		cancel()
		readers.Wait()
		c.Close()
	})
	w.t.Cleanup(l.stop)
	return l
}

func (l *load) readWithClient(r *read, streaming bool) {
	defer func() { l.goScore.judge(l.world.t, r, false) }()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var f *client.File
	if f, r.err = l.client.Open(ctx, "lake/"+r.file.key, client.Options{Query: &l.query}); r.err != nil {
		return
	}
	defer f.Close()
	info, err := f.Stat()
	if err == nil {
		_, err = f.Seek(r.off, io.SeekStart)
	}
	if r.err = err; err != nil {
		return
	}
	var from io.Reader = io.NewSectionReader(f, r.off, r.n)
	if streaming {
		from = f
	}
	data := make([]byte, r.n)
	n, err := io.ReadFull(from, data)
	r.generation, r.data, r.err = pattern.Generation(info.ModTime()), data[:n], err
}

// readOverHTTP skips a node that is down, as a balancer would.
func (l *load) readOverHTTP(r *read, m *machine) {
	outages := m.outages.Load()
	if outages%2 == 1 {
		return
	}
	ctx, cancel := m.whileUp(outages)
	defer cancel()
	r.err = l.get(ctx, r, m)
	l.httpScore.judge(l.world.t, r, m.outages.Load() != outages)
}

func (l *load) get(ctx context.Context, r *read, m *machine) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+m.daemon.Load().HTTP+"/lake/"+r.file.key, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", r.off, r.off+r.n-1))
	response, err := l.world.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	modified, timeErr := http.ParseTime(response.Header.Get("Last-Modified"))
	if response.StatusCode != http.StatusPartialContent || timeErr != nil {
		return fmt.Errorf("%s: %s: %.300s", m.name, response.Status, data)
	}
	if r.generation, r.data = pattern.Generation(modified), data; err != nil {
		return fmt.Errorf("%s: %w, unless %w", m.name, lake.ErrChanged, err) // HTTP can say so only by cutting the answer short
	}
	return nil
}
