package s3

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/origintest"
	"github.com/lakecache/lakecache/test/minio"
)

// These tests make a store misbehave. The contract suite runs against MinIO, in test/real/s3.

var (
	content = origintest.Bytes(1, 100_000)
	version = lake.Version{Tag: "v1", Length: int64(len(content))}
)

// faultyStore returns an origin whose store numbers its requests from 1, and the count so far.
func faultyStore(t *testing.T, serve func(n int64, w http.ResponseWriter, r *http.Request)) (*Origin, *atomic.Int64) {
	t.Helper()
	minio.Setenv(t)
	requests := new(atomic.Int64)
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serve(requests.Add(1), w, r) }))
	t.Cleanup(store.Close)
	m := lake.Mount{Name: "lake", URI: "s3://bucket/root", Endpoint: store.URL}
	o, err := newOrigin(t.Context(), &m, pace{stall: time.Second, firstBackoff: time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { o.Close() })
	return o, requests
}

func serveObject(w http.ResponseWriter, r *http.Request, tag string, data []byte) {
	w.Header().Set("ETag", `"`+tag+`"`)
	http.ServeContent(w, r, "", time.Unix(1e9, 0), bytes.NewReader(data))
}

func serveError(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>as staged</Message></Error>", code)
}

// readMiddle reads content[10:90010] into three buffers.
func readMiddle(t *testing.T, o *Origin) error {
	t.Helper()
	got := make([]byte, 90_000)
	err := o.Read(t.Context(), "file", version, 10, [][]byte{got[:1000], got[1000:50_000], got[50_000:]})
	if err == nil && !bytes.Equal(got, content[10:90_010]) {
		t.Error("the read gave wrong bytes and no error")
	}
	return err
}

// A cutWriter ends an answer's body early.
type cutWriter struct {
	http.ResponseWriter
	left  int
	atCut func()
}

func (w *cutWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p[:min(len(p), w.left)])
	if w.left -= n; w.left == 0 {
		w.ResponseWriter.(http.Flusher).Flush()
		w.atCut()
		panic(http.ErrAbortHandler)
	}
	return n, err
}

// trickle sends a byte at a time, too often to pass for silence, until the reader gives up.
func trickle(t *testing.T, w http.ResponseWriter, r *http.Request, data []byte) {
	for i := range 300 {
		select {
		case <-r.Context().Done():
			return
		case <-time.After(100 * time.Millisecond):
			_, _ = w.Write(data[i : i+1])
			w.(http.Flusher).Flush()
		}
	}
	t.Error("the reader put up with a trickle")
}

func TestReadSurvivesFaults(t *testing.T) {
	for name, fault := range map[string]http.HandlerFunc{
		"throttled": func(w http.ResponseWriter, _ *http.Request) { serveError(w, http.StatusServiceUnavailable, "SlowDown") },
		"bare 429":  func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) },
		"dropped":   func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"no answer": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"body breaks off": func(w http.ResponseWriter, r *http.Request) {
			serveObject(&cutWriter{w, 20_000, func() {}}, r, "v1", content)
		},
		"body trickles": func(w http.ResponseWriter, r *http.Request) {
			serveObject(&cutWriter{w, 20_000, func() { trickle(t, w, r, content[20_010:]) }}, r, "v1", content)
		},
		"body stalls": func(w http.ResponseWriter, r *http.Request) {
			serveObject(&cutWriter{w, 20_000, func() { <-r.Context().Done() }}, r, "v1", content)
		},
	} {
		t.Run(name, func(t *testing.T) {
			o, requests := faultyStore(t, func(n int64, w http.ResponseWriter, r *http.Request) {
				if n == 1 {
					fault(w, r)
				} else {
					serveObject(w, r, "v1", content)
				}
			})
			if err := readMiddle(t, o); err != nil || requests.Load() < 2 {
				t.Errorf("got %v after %d requests", err, requests.Load())
			}
		})
	}
}

func TestReadGivesNoWrongBytes(t *testing.T) {
	other := origintest.Bytes(2, len(content))
	for name, c := range map[string]struct {
		serve func(n int64, w http.ResponseWriter, r *http.Request)
		want  error
	}{
		"If-Match ignored": {func(_ int64, w http.ResponseWriter, r *http.Request) {
			r.Header.Del("If-Match")
			serveObject(w, r, "v2", other)
		}, lake.ErrChanged},
		"same tag, other length": {func(_ int64, w http.ResponseWriter, r *http.Request) {
			serveObject(w, r, "v1", other[1:])
		}, lake.ErrChanged},
		"Range ignored": {func(_ int64, w http.ResponseWriter, r *http.Request) {
			r.Header.Del("Range")
			serveObject(w, r, "v1", content)
		}, lake.ErrOrigin},
		"replaced before the read resumes": {func(n int64, w http.ResponseWriter, r *http.Request) {
			if n == 1 {
				serveObject(&cutWriter{w, 20_000, func() {}}, r, "v1", content)
			}
			serveObject(w, r, "v2", other)
		}, lake.ErrChanged},
		"always cut": {func(_ int64, w http.ResponseWriter, r *http.Request) {
			serveObject(&cutWriter{w, 10, func() {}}, r, "v1", content)
		}, lake.ErrOrigin},
	} {
		t.Run(name, func(t *testing.T) {
			o, _ := faultyStore(t, c.serve)
			if err := readMiddle(t, o); !errors.Is(err, c.want) {
				t.Errorf("got %v, want %v", err, c.want)
			}
		})
	}
}

func TestCompressedObjectIsReadAsStored(t *testing.T) {
	var stored bytes.Buffer
	gzip.NewWriter(&stored).Close()
	o, _ := faultyStore(t, func(_ int64, w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		serveObject(w, r, "v1", stored.Bytes())
	})
	got := make([]byte, stored.Len())
	err := o.Read(t.Context(), "file", lake.Version{Tag: "v1", Length: int64(len(got))}, 0, [][]byte{got})
	if err != nil || !bytes.Equal(got, stored.Bytes()) {
		t.Errorf("got %x, %v", got, err)
	}
}

func TestListFillsItsPage(t *testing.T) {
	pages := []string{
		`<CommonPrefixes><Prefix>root/a/</Prefix></CommonPrefixes><IsTruncated>true</IsTruncated><NextContinuationToken>1</NextContinuationToken>`,
		`<IsTruncated>true</IsTruncated><NextContinuationToken>2</NextContinuationToken>`,
		`<EncodingType>url</EncodingType><Contents><Key>root/c+%2B</Key></Contents><Contents><Key>root/d</Key></Contents>
		<CommonPrefixes><Prefix>root/b/</Prefix></CommonPrefixes>`,
	}
	o, _ := faultyStore(t, func(n int64, w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "<ListBucketResult>%s</ListBucketResult>", pages[n-1])
	})
	page, err := o.List(t.Context(), origin.Query{Delimiter: "/", After: "a/", Limit: 2})
	if got := origintest.Keys(page.Entries); err != nil || !page.Truncated || !slices.Equal(got, []string{"b/", "c +"}) {
		t.Errorf("got %q, truncated %v, %v", got, page.Truncated, err)
	}
}

func TestListThatNeverEnds(t *testing.T) {
	o, _ := faultyStore(t, func(_ int64, w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>1</NextContinuationToken></ListBucketResult>`)
	})
	if _, err := o.List(t.Context(), origin.Query{Limit: 1}); !errors.Is(err, lake.ErrOrigin) {
		t.Errorf("got %v", err)
	}
}

func TestForwardWaitsForContinue(t *testing.T) {
	o, _ := faultyStore(t, func(_ int64, w http.ResponseWriter, _ *http.Request) {
		serveError(w, http.StatusPreconditionFailed, "PreconditionFailed")
	})
	o.transport.ExpectContinueTimeout = time.Minute
	resp, err := o.Forward(&http.Request{
		Method: http.MethodPut, URL: &url.URL{Path: "/root/file"}, Header: http.Header{"Expect": {"100-continue"}},
		Body: io.NopCloser(iotest.ErrReader(errors.New("the body was read"))), ContentLength: 1,
	})
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusPreconditionFailed {
		t.Errorf("got %s", resp.Status)
	}
}

func TestBadSettings(t *testing.T) {
	minio.Setenv(t)
	for options, want := range map[string]string{
		"endpoint=127.0.0.1:9000":                      "must be a URL",
		"endpoint=http://me:hunter2@127.0.0.1":         "without credentials",
		"endpoint=http://127.0.0.1:9&public_only=":     "permission bits",
		"endpoint=http://127.0.0.1:9&authorize=origin": "bucket=s3://bucket",
		"endpoint=http://127.0.0.1:9&profile=absent":   "absent",
	} {
		m, err := lake.ParseMount("lake=s3://bucket?" + options)
		if err == nil {
			_, err = New(t.Context(), &m)
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", options, err, want)
		}
	}
}
