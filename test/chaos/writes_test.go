//go:build chaos && linux

package chaos

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakecache/lakecache/test/minio"
	"github.com/lakecache/lakecache/test/pattern"
)

const (
	objects        = 12
	objectBytes    = 70_000 // plus the generation, so that a listing shows which it is
	writers        = 2
	objectReaders  = 2
	writeEvery     = 150 * time.Millisecond
	objectsTrusted = "&immutable_for=1h&immutable=*.orc&list_for=1h&stale_if_error=1h"
)

// A bucket is a second origin, in MinIO, that is changed only through the cache. The nodes are told to
// trust all of it for an hour, so only a write notice can make them see a change. Those of the last release
// have no such options, and promise only to see a write within a second.
type bucket struct {
	uri     string
	objects []*object

	// outages is odd while the way to MinIO is broken, and rises at each change.
	outages, refused atomic.Int64
	busy             sync.Mutex // held by the fault that breaks it
}

// An object has one writer, whose nth write is generation n.
type object struct {
	key string

	mu     sync.Mutex
	writes []write
}

type write struct {
	deletes bool
	acked   time.Time // zero unless it was acknowledged
}

func newBucket(w *world) *bucket {
	server := minio.Start(w.t)
	target, err := url.Parse(server.Endpoint)
	w.check(err)
	l, err := net.Listen("tcp", w.address(1)+":0")
	w.check(err)
	b := &bucket{uri: server.MakeBucket(w.t, "tables").URI("http://"+l.Addr().String()) + "&writable"}
	proxy := &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(target); r.Out.Host = r.In.Host },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	front := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if b.outages.Load()%2 == 0 {
			proxy.ServeHTTP(w, r)
			return
		}
		b.refused.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	})}
	go func() { _ = front.Serve(l) }() // it ends by being closed
	w.t.Cleanup(func() { front.Close() })
	for i := range objects {
		key := fmt.Sprintf("db/t/part-%05d-0c6cbaaf-5e04-4c9d-8959-1088814f58ef-c000.parquet", i)
		if i%3 > 0 {
			key = fmt.Sprint("db/t/", i, []string{".orc", ".csv"}[i%3-1])
		}
		b.objects = append(b.objects, &object{key: key, writes: []write{{deletes: true, acked: time.Unix(0, 0)}}})
	}
	return b
}

// lastAcked returns the last write that a call to m must see, if it begins now.
func (o *object) lastAcked(m *machine) int {
	by := time.Now()
	if m.released.Load() {
		by = by.Add(-revalidateAfter)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	last := len(o.writes) - 1
	for o.writes[last].acked.IsZero() || o.writes[last].acked.After(by) {
		last--
	}
	return last
}

// allows reports whether a generation, or with -1 no object, may be seen by a call that began after a
// write was acknowledged. A write that never was may take effect at any time.
func (o *object) allows(generation, acked int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	for i, w := range o.writes {
		if (i >= acked || w.acked.IsZero()) && (w.deletes && generation < 0 || !w.deletes && generation == i) {
			return true
		}
	}
	return false
}

// A ledger counts the calls on the bucket.
type ledger struct {
	acked, unacked, reads, listings, stale, missed, failed atomic.Int64
}

// useBucket writes, reads and lists through random nodes until ctx ends.
func (l *load) useBucket(ctx context.Context, running *sync.WaitGroup, seed uint64) {
	w := l.world
	for i := range writers + objectReaders {
		running.Go(func() {
			random := rand.New(rand.NewPCG(seed, 100+uint64(i)))
			for ; ctx.Err() == nil; time.Sleep(writeEvery / 4) {
				o := w.bucket.objects[random.IntN(objects/writers)*writers+i%writers]
				if i < writers {
					l.write(o, w.nodes[random.IntN(nodes)], random.IntN(5) == 0)
				}
				// After a write, this is the call that is most likely to miss it.
				if m := w.nodes[random.IntN(nodes)]; random.IntN(3) == 0 {
					l.listObjects(m)
				} else {
					l.readObject(o, m)
				}
				if i < writers {
					time.Sleep(writeEvery)
				}
			}
		})
	}
}

var errSkipped = errors.New("the node or the origin was down")

// send calls a node. A failure while that node or the origin was down is errSkipped.
func (l *load) send(m *machine, method, target string, body []byte) (status int, answer []byte, err error) {
	outages, originOutages := m.outages.Load(), l.world.bucket.outages.Load()
	if outages%2 == 1 {
		return 0, nil, errSkipped
	}
	ctx, cancel := m.whileUp(outages)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://"+m.daemon.Load().HTTP+"/tables"+target, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	response, err := l.world.http.Do(request)
	if err == nil {
		defer response.Body.Close()
		status = response.StatusCode
		if answer, err = io.ReadAll(response.Body); status >= 300 && status != http.StatusNotFound {
			err = fmt.Errorf("%s: %.300s", response.Status, answer)
		}
		if response.Header.Get("X-Cache-Stale") != "" {
			l.ledger.stale.Add(1)
		}
	}
	if err != nil && (m.outages.Load() != outages || originOutages%2 == 1 || l.world.bucket.outages.Load() != originOutages) {
		err = errSkipped
	}
	return status, answer, err
}

func (l *load) write(o *object, m *machine, deletes bool) {
	if m.outages.Load()%2 == 1 {
		return
	}
	o.mu.Lock()
	generation := len(o.writes)
	o.writes = append(o.writes, write{deletes: deletes})
	o.mu.Unlock()
	method, body := http.MethodDelete, []byte(nil)
	if !deletes {
		method, body = http.MethodPut, pattern.Bytes(o.key, generation, 0, int64(objectBytes+generation))
	}
	// A node that is cut off may refuse a write.
	if status, _, err := l.send(m, method, "/"+o.key, body); err != nil || status >= 300 {
		l.ledger.unacked.Add(1)
		return
	}
	l.ledger.acked.Add(1)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writes[generation].acked = time.Now()
}

func (l *load) complain(count *atomic.Int64, m *machine, format string, args ...any) {
	if count.Add(1) <= 10 {
		l.world.t.Errorf("%s: %s: %s", time.Now().Format(time.StampMilli), m.name, fmt.Sprintf(format, args...))
	}
}

func (l *load) readObject(o *object, m *machine) {
	acked := o.lastAcked(m)
	status, data, err := l.send(m, http.MethodGet, "/"+o.key, nil)
	generation := len(data) - objectBytes
	if status == http.StatusNotFound {
		generation = -1
	}
	switch {
	case errors.Is(err, errSkipped):
	case errors.Is(err, io.ErrUnexpectedEOF): // replaced in the middle of the answer
	case err != nil:
		l.complain(&l.ledger.failed, m, "read %s: %v", o.key, err)
	case status == http.StatusOK && (generation < 0 || !pattern.Matches(o.key, generation, 0, data)):
		l.complain(&l.ledger.failed, m, "%s has wrong bytes", o.key)
	case !o.allows(generation, acked):
		l.complain(&l.ledger.missed, m, "read generation %d of %s, after write %d was acknowledged", generation, o.key, acked)
	default:
		l.ledger.reads.Add(1)
	}
}

func (l *load) listObjects(m *machine) {
	acked := map[*object]int{}
	for _, o := range l.world.bucket.objects {
		acked[o] = o.lastAcked(m)
	}
	var listing struct {
		Contents []struct {
			Key  string
			Size int
		}
	}
	_, answer, err := l.send(m, http.MethodGet, "?list-type=2&prefix=db/t/", nil)
	if errors.Is(err, errSkipped) {
		return
	} else if err = errors.Join(err, xml.Unmarshal(answer, &listing)); err != nil {
		l.complain(&l.ledger.failed, m, "list: %v", err)
		return
	}
	l.ledger.listings.Add(1)
	for o, acked := range acked {
		generation := -1
		for _, listed := range listing.Contents {
			if listed.Key == o.key {
				generation = listed.Size - objectBytes
			}
		}
		if !o.allows(generation, acked) {
			l.complain(&l.ledger.missed, m, "listed generation %d of %s, after write %d was acknowledged", generation, o.key, acked)
		}
	}
}

// breakOrigin makes every request to MinIO fail, while the load goes on.
func breakOrigin(f *fault) error {
	b := f.world().bucket
	b.busy.Lock()
	defer b.busy.Unlock()
	before := b.refused.Load()
	b.outages.Add(1)
	defer b.outages.Add(1)
	time.Sleep(f.lasts / 2)
	return f.world().until("a request is refused", func() bool { return b.refused.Load() > before })
}

func (l *ledger) print(w *world) {
	fmt.Printf("Through the cache: %d writes acknowledged and %d not; %d reads and %d listings, of which %d were stale; %d missed a write, and %d failed\n\n",
		l.acked.Load(), l.unacked.Load(), l.reads.Load(), l.listings.Load(), l.stale.Load(), l.missed.Load(), l.failed.Load())
	if l.acked.Load() == 0 || l.reads.Load() == 0 || l.listings.Load() == 0 {
		w.t.Error("the bucket wasn't written, read and listed")
	}
}
