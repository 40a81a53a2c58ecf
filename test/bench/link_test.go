//go:build bench

package bench

import (
	"cmp"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var originRate = flag.Float64("origin-rate", 0, "the most MB/s that a distant origin sends, or 0 for no limit")

// On loopback an origin is as near as a cache, so the benchmarks of misses declare its distance.
const originDelay = 20 * time.Millisecond

// A link makes a server distant: it delays each request, and paces all the answers together.
type link struct {
	delay          time.Duration
	bytesPerSecond float64 // 0 is no limit

	sentBytes atomic.Int64 // of bodies
	underWay  atomic.Int64

	mu        sync.Mutex
	busyUntil time.Time
	recording bool
	record    []*exchange
}

func distantLink() *link { return &link{delay: originDelay, bytesPerSecond: *originRate * 1e6} }

func (l *link) String() string {
	if l.bytesPerSecond == 0 {
		return fmt.Sprint(l.delay, " away")
	}
	return fmt.Sprint(l.delay, " away at ", figure(l.bytesPerSecond/1e6), " MB/s")
}

// serve puts the link in front of an S3 handler until the benchmark ends, and returns its address.
func (l *link) serve(b *testing.B, h http.Handler) string {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e := &exchange{kind: kindOf(r), uri: r.RequestURI, span: r.Header.Get("Range"), began: time.Now()}
		l.underWay.Add(1)
		defer l.finish(e, w.Header())
		time.Sleep(l.delay)
		h.ServeHTTP(pacedWriter{w, l, e}, r)
	}))
	b.Cleanup(s.Close)
	return s.Listener.Addr().String()
}

func (l *link) finish(e *exchange, answer http.Header) {
	defer l.underWay.Add(-1)
	_, length, _ := strings.Cut(answer.Get("Content-Range"), "/")
	e.took, e.length = time.Since(e.began), cmp.Or(length, answer.Get("Content-Length"))
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.recording {
		l.record = append(l.record, e)
	}
}

// during returns the exchanges that end while work runs, in the order in which they began.
func (l *link) during(work func()) []*exchange {
	l.mu.Lock()
	l.recording, l.record = true, nil
	l.mu.Unlock()
	work()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.recording = false
	slices.SortFunc(l.record, func(a, b *exchange) int { return a.began.Compare(b.began) })
	return l.record
}

// carry waits for the link to have carried n more bytes.
func (l *link) carry(n int) {
	l.sentBytes.Add(int64(n))
	if l.bytesPerSecond == 0 {
		return
	}
	const slack = 2 * time.Millisecond // makes up for sleeps that end late
	l.mu.Lock()
	if idle := time.Now().Add(-slack); l.busyUntil.Before(idle) {
		l.busyUntil = idle
	}
	l.busyUntil = l.busyUntil.Add(time.Duration(float64(n) / l.bytesPerSecond * float64(time.Second)))
	wait := time.Until(l.busyUntil)
	l.mu.Unlock()
	time.Sleep(wait)
}

type pacedWriter struct {
	http.ResponseWriter
	link     *link
	exchange *exchange
}

func (w pacedWriter) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		n := min(len(p)-written, 256<<10)
		w.link.carry(n)
		n, err = w.ResponseWriter.Write(p[written : written+n])
		written += n
	}
	w.exchange.sentBytes += int64(written)
	return written, err
}

// An exchange is one request to the origin, and its answer.
type exchange struct {
	kind, uri, span string
	length          string // of the whole file or listing
	sentBytes       int64
	began           time.Time
	took            time.Duration
}

// kindOf returns a request's method, or LIST.
func kindOf(r *http.Request) string {
	if r.Method == http.MethodGet && !strings.Contains(strings.Trim(r.URL.Path, "/"), "/") {
		return "LIST"
	}
	return r.Method
}

// saveExchanges writes them as tab-separated values.
func saveExchanges(b *testing.B, file string, exchanges []*exchange) {
	text := []byte("order\tstart_ms\ttook_ms\tkind\turi\trange\tlength\tsent_bytes\n")
	for i, e := range exchanges {
		text = fmt.Appendf(text, "%d\t%.1f\t%.1f\t%s\t%s\t%s\t%s\t%d\n",
			i, milliseconds(e.began.Sub(exchanges[0].began)), milliseconds(e.took), e.kind, e.uri, e.span, e.length, e.sentBytes)
	}
	check(b, os.WriteFile(file, text, 0o644))
}
