//go:build bench

package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
)

// A madeOrigin is the bucket "lake" of an S3 store in which every key is a file, so that misses never
// run out. The files have one length, and each is another window on the same random bytes.
type madeOrigin struct {
	*link
	address   string
	fileBytes int64
	random    []byte
}

const (
	madeWindows = 1 << 20
	madeTag     = "0123456789abcdef0123456789abcdef" // as long as an ETag of S3, since nodes keep one for each file
)

func newMadeOrigin(b *testing.B, fileBytes int64, l *link) *madeOrigin {
	o := &madeOrigin{link: l, fileBytes: fileBytes, random: make([]byte, fileBytes+madeWindows)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(o.random) // it never fails
	o.address = l.serve(b, o)
	return o
}

// madeKey names a file of the table that the policy covers.
func madeKey(i int) string {
	return fmt.Sprintf("sales.db/orders/day=2024-01-0%d/part-%08d.data", 1+i%7, i)
}

func (o *madeOrigin) uri() string { return lakeURI(o.address) }

func (o *madeOrigin) content(key string) []byte {
	return o.random[xxhash.Sum64String(key)%madeWindows:][:o.fileBytes]
}

// dataSet returns some of the files.
func (o *madeOrigin) dataSet(files int) dataSet {
	d := dataSet{fileBytes: o.fileBytes}
	for i := range files {
		d.keys = append(d.keys, madeKey(i))
	}
	return d
}

// fillWith has a server cache the whole of some files.
func (o *madeOrigin) fillWith(b *testing.B, s server, d dataSet) {
	o.fill(b, s.dirs, func() {
		readAll(b, s.address, 4, len(d.keys), func(r *reader, i int) error { return r.read(d.keys[i], 0, o.content(d.keys[i])) })
	})
}

// ServeHTTP answers HeadObject and GetObject. Unlike [http.ServeContent] it makes no copy, and so takes
// little CPU from the contenders.
func (o *madeOrigin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("ETag", strconv.Quote(madeTag))
	w.Header().Set("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT")
	w.Header().Set("Content-Type", "application/octet-stream")
	body, status := o.content(strings.TrimPrefix(r.URL.Path, "/lake/")), http.StatusOK
	if span := r.Header.Get("Range"); span != "" {
		first, last := int64(0), o.fileBytes-1
		_, _ = fmt.Sscanf(span, "bytes=%d-%d", &first, &last) // an open range has no second number
		if first < 0 {
			first = max(o.fileBytes+first, 0)
		}
		if last = min(last, o.fileBytes-1); first > last {
			w.WriteHeader(http.StatusRequestedRangeNotSatisfiable)
			return
		}
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", first, last, o.fileBytes))
		body, status = body[first:last+1], http.StatusPartialContent
	}
	w.Header().Set("Content-Length", fmt.Sprint(len(body)))
	w.WriteHeader(status)
	if r.Method == http.MethodGet {
		_, _ = w.Write(body) // the client may have left
	}
}

// inProcess gives an embedded node the same files at the cost of a copy. It can't list.
type inProcess struct {
	origin.Origin
	files *madeOrigin
}

func (o inProcess) Stat(context.Context, string) (lake.Info, error) {
	return lake.Info{Version: lake.Version{Tag: madeTag, Length: o.files.fileBytes}, ModTime: time.Unix(1704067200, 0), CoarseTime: true, Mode: 0o644}, nil
}

func (o inProcess) Read(_ context.Context, key string, _ lake.Version, off int64, buffers [][]byte) error {
	for _, buffer := range buffers {
		off += int64(copy(buffer, o.files.content(key)[off:]))
		o.files.sentBytes.Add(int64(len(buffer)))
	}
	return nil
}
