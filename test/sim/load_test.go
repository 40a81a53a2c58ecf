//go:build linux

package sim

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/internal/network"
	"github.com/lakecache/lakecache/lake"
)

const (
	// callEvery is the mean time between calls, which don't wait for each other.
	callEvery = 100 * time.Millisecond
	// wholeFile is longer than any.
	wholeFile = 1 << 20
)

// errBrokeOff is a failure after the answer had named its version.
var errBrokeOff = errors.New("the answer broke off")

// load reads, lists and writes until ctx ends, and has the model judge every call.
func (w *world) load(ctx context.Context) {
	reader, err := client.Dial(network.With(ctx, w.client), client.Config{Routers: []string{w.router.process.Load().Self().GRPC}})
	if err != nil {
		w.check(err)
		return
	}
	defer reader.Close()
	var calls sync.WaitGroup
	defer calls.Wait()
	for random := rand.New(rand.NewPCG(w.plan.seed, 2)); ctx.Err() == nil; time.Sleep(time.Duration(random.Int64N(int64(2 * callEvery)))) {
		own := rand.New(rand.NewPCG(random.Uint64(), 0))
		calls.Go(func() { w.act(own, reader) })
	}
}

func (w *world) act(random *rand.Rand, reader *client.Client) {
	c, m := call{mount: random.IntN(len(mounts{})), key: pick(random, keys()...), n: wholeFile}, pick(random, w.nodes...)
	if random.IntN(2) == 0 {
		c.off, c.n = pick(random, 0, 50, 99), 1+random.IntN(40_000)
	}
	switch roll, steady := random.IntN(100), isSteady(c.key); {
	case roll < 8 && !steady:
		c.mount %= 2
		w.write(c, m, random)
		// These are the calls that are most likely to miss it.
		w.read(c, pick(random, w.nodes...))
		w.list(c, pick(random, w.nodes...))
	case roll < 12 && !steady:
		w.model.commit(w.model.files[pick(random, buckets()...)+"/"+c.key], w.newState(random), "")
	case roll < 15 && !steady:
		w.race(c, m, random)
	case roll < 22:
		w.list(c, m)
	case roll < 28:
		c.off, c.n = 0, 0
		w.read(c, m)
	case roll < 45:
		w.readWithClient(c, reader)
	default:
		c.vouches = roll < 50
		w.read(c, m)
	}
}

// race changes a file twice among reads of it that come so fast as to share their requests to the origin.
func (w *world) race(c call, m *machine, random *rand.Rand) {
	var calls sync.WaitGroup
	defer calls.Wait()
	pause, writer := pick[time.Duration](random, 3, 8, 50)*time.Millisecond, pick(random, nil, nil, pick(random, w.nodes...))
	for i := range 7 {
		own := rand.New(rand.NewPCG(random.Uint64(), 0))
		switch time.Sleep(pause); {
		case i%3 != 1:
			calls.Go(func() { w.read(c, m) })
		case writer != nil:
			w.write(c, writer, own)
		default:
			w.model.commit(w.model.files[buckets()[c.mount]+"/"+c.key], w.newState(own), "")
		}
	}
}

func (w *world) newState(random *rand.Rand) state {
	if random.IntN(4) == 0 {
		return state{status: http.StatusNotFound}
	}
	return w.newContent(random)
}

// send returns the answer also if its body broke off.
func (w *world) send(timeout time.Duration, method, target string, header http.Header, body []byte) (*answerHead, []byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://"+target, bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	if header != nil {
		request.Header = header
	}
	response, err := w.http.Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return &answerHead{response.StatusCode, response.Header}, data, err
}

type answerHead struct {
	status int
	http.Header
}

// ask makes a call to a node's S3 port.
func (w *world) ask(c *call, m *machine, method, target string, header http.Header, body []byte) (*answerHead, []byte) {
	c.node, c.began = m.name, time.Now()
	head, data, err := w.send(patience, method, fmt.Sprint(m.process.Load().Self().HTTP, "/m", c.mount, target), header, body)
	if c.ended, c.err = time.Now(), err; head == nil {
		return nil, nil
	}
	c.stale = head.Get("X-Cache-Stale") != ""
	if head.status >= 300 && head.status != http.StatusNotFound && head.status != http.StatusForbidden {
		c.err = fmt.Errorf("%d: %s", head.status, data)
		return nil, nil
	}
	return head, data
}

func (w *world) judge(c *call) {
	if *traceFlag {
		w.logf("%v", c)
	}
	w.check(w.model.judge(c))
}

func (w *world) read(c call, m *machine) *call {
	method, header := http.MethodGet, http.Header{}
	if c.n == 0 {
		method = http.MethodHead
	} else if c.n < wholeFile {
		header.Set("Range", fmt.Sprintf("bytes=%d-%d", c.off, c.off+c.n-1))
	}
	if c.vouches {
		header.Set("X-Immutable", "true")
	}
	switch head, data := w.ask(&c, m, method, "/"+c.key, header, nil); {
	case head == nil:
	case head.status >= 300:
		c.status = head.status
	default:
		c.state = state{http.StatusOK, strings.Trim(head.Get("ETag"), `"`), data}
		size := head.Get("Content-Length")
		if head.status == http.StatusPartialContent {
			size = path.Base(head.Get("Content-Range"))
		}
		if c.size, _ = strconv.Atoi(size); c.err != nil {
			c.err = fmt.Errorf("%w: %w", errBrokeOff, c.err)
		}
	}
	w.judge(&c)
	return &c
}

func (w *world) readWithClient(c call, reader *client.Client) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	c.began = time.Now()
	f, err := reader.Open(ctx, fmt.Sprint("m", c.mount, "/", c.key), client.Options{})
	switch {
	case errors.Is(err, lake.ErrNotFound):
		c.status = http.StatusNotFound
	case errors.Is(err, lake.ErrDenied):
		c.status = http.StatusForbidden
	case err != nil:
		c.err = err
	default:
		defer f.Close()
		stat, _ := f.Stat() // of a file that is open
		c.status, c.tag, c.size = http.StatusOK, stat.Sys().(lake.Version).Tag, int(stat.Size())
		data := make([]byte, min(c.n, c.size-c.off))
		n, err := f.ReadAt(data, int64(c.off))
		if c.data = data[:n]; n < len(data) {
			c.err = fmt.Errorf("%w: %w", errBrokeOff, err)
		}
	}
	c.ended = time.Now()
	w.judge(&c)
}

// list lists the folder of c's file, and judges what it says of each that could be there.
func (w *world) list(c call, m *machine) {
	folder, _ := path.Split(c.key)
	c.lists, c.off, c.n = true, 0, 0
	var shown listing
	if head, data := w.ask(&c, m, http.MethodGet, "?list-type=2&delimiter=/&prefix="+folder, nil, nil); head != nil && c.err == nil {
		c.err = xml.Unmarshal(data, &shown)
	}
	if c.err != nil {
		w.judge(&c)
		return
	}
	for _, c.key = range keys() {
		if c.state = (state{status: http.StatusNotFound}); !strings.HasPrefix(c.key, folder) {
			continue
		}
		if i := slices.IndexFunc(shown.Contents, func(e listed) bool { return e.Key == c.key }); i >= 0 {
			c.status, c.tag, c.size = http.StatusOK, strings.Trim(shown.Contents[i].ETag, `"`), shown.Contents[i].Size
		}
		w.judge(&c)
	}
}

// write puts or deletes c's file. It may fail: only what is acknowledged is promised.
func (w *world) write(c call, m *machine, random *rand.Rand) {
	method := http.MethodPut
	if c.state = w.newState(random); c.status == http.StatusNotFound {
		method = http.MethodDelete
	}
	head, _ := w.ask(&c, m, method, "/"+c.key, nil, c.data)
	if *traceFlag {
		w.logf("%s: %v", method, &c)
	}
	if head != nil && head.status < 300 {
		w.check(w.model.acknowledge(&c))
		time.Sleep(time.Microsecond) // so that the model sees the caller's next call as a later one
	}
}
