package s3

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/test/minio"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCausesAndTheirKinds(t *testing.T) {
	for _, c := range []struct {
		status   int
		code     string
		kind     error
		requests int64
	}{
		{301, "PermanentRedirect", lake.ErrUnsupported, 1},
		{400, "InvalidRequest", lake.ErrUnsupported, 1},
		{400, "KMS.DisabledException", lake.ErrDenied, 1},
		{400, "ExpiredToken", lake.ErrDenied, 1},
		{403, "InvalidObjectState", lake.ErrUnsupported, 1},
		{404, "NoSuchBucket", lake.ErrNotFound, 1},
		{500, "InternalError", lake.ErrOrigin, maxAttempts},
		{503, "SlowDown", lake.ErrOrigin, maxAttempts},
	} {
		o, requests := faultyStore(t, func(_ int64, w http.ResponseWriter, _ *http.Request) { serveError(w, c.status, c.code) })
		_, err := o.Stream(t.Context(), "file", origin.StreamRequest{Range: lake.Range{Length: 1}})
		if got := refusalIn(err); !errors.Is(err, c.kind) || got.Status != c.status || got.Code != c.code || requests.Load() != c.requests {
			t.Errorf("%s: got %v after %d requests", c.code, err, requests.Load())
		}
	}
}

func TestWeakETagIsRefused(t *testing.T) {
	o, _ := faultyStore(t, func(_ int64, w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("ETag", `W/"v1"`)
		w.Header().Set("Content-Length", "1")
		_, _ = io.WriteString(w, "x")
	})
	_, statErr := o.Stat(t.Context(), "file")
	_, streamErr := o.Stream(t.Context(), "file", origin.StreamRequest{Range: lake.Range{Length: 1}})
	readErr := o.Read(t.Context(), "file", lake.Version{Tag: `W/"v1`, Length: 1}, 0, [][]byte{{0}})
	for _, err := range []error{statErr, streamErr, readErr} {
		if !errors.Is(err, lake.ErrUnsupported) || !strings.Contains(err.Error(), `weak ETag W/"v1"`) {
			t.Errorf("got %v", err)
		}
	}
}

func TestRetriesHaveABudget(t *testing.T) {
	var b retryBudget
	now := time.Now()
	drain := func() (retries int) {
		for b.spend(now) {
			retries++
		}
		return retries
	}
	saved := drain()
	now = now.Add(time.Second)
	timed := drain()
	for range 3*successesPerRetry + 1 {
		b.earn()
	}
	if earned := drain(); saved != savedRetries || timed != retriesPerSecond || earned != 3 {
		t.Errorf("%d retries at first, %d after a second, and %d after successes", saved, timed, earned)
	}

	o, requests := faultyStore(t, func(_ int64, w http.ResponseWriter, _ *http.Request) { serveError(w, 503, "SlowDown") })
	o.retries.spent, o.retries.spentAt = 1e6, time.Now()
	if err := readMiddle(t, o); !errors.Is(err, lake.ErrOrigin) || requests.Load() != 1 {
		t.Errorf("with no budget left, got %v after %d requests", err, requests.Load())
	}
}

func TestListingMayTakeLongerThanARead(t *testing.T) {
	o, requests := faultyStore(t, func(_ int64, w http.ResponseWriter, _ *http.Request) {
		time.Sleep(1200 * time.Millisecond)
		_, _ = io.WriteString(w, "<ListBucketResult><Contents><Key>root/a</Key></Contents></ListBucketResult>")
	})
	if page, err := o.List(t.Context(), origin.Query{Limit: 1}); err != nil || len(page.Entries) != 1 || requests.Load() != 1 {
		t.Errorf("got %v, %v after %d requests", page, err, requests.Load())
	}
}

func TestRegionIsLearned(t *testing.T) {
	put := func(size int, header http.Header) func(*Origin) error {
		return func(o *Origin) error {
			resp, err := o.Forward(&http.Request{
				Method: http.MethodPut, URL: &url.URL{Path: "/root/file"}, Header: header,
				Body: io.NopCloser(strings.NewReader(strings.Repeat("x", size))), ContentLength: int64(size),
			})
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			if got := resp.Header.Get("Got"); got != fmt.Sprint(size) {
				return fmt.Errorf("%s, with %q bytes stored", resp.Status, got)
			}
			return nil
		}
	}
	for name, call := range map[string]func(*Origin) error{
		"stat":      func(o *Origin) error { _, err := o.Stat(t.Context(), "file"); return err },
		"read":      func(o *Origin) error { return readMiddle(t, o) },
		"small put": put(100, http.Header{}),
		"large put": put(1<<20, http.Header{"Expect": {"100-continue"}}),
	} {
		o, requests := faultyStore(t, func(_ int64, w http.ResponseWriter, r *http.Request) {
			if !strings.Contains(r.Header.Get("Authorization"), "/eu-north-1/s3/") {
				w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
				serveError(w, http.StatusMovedPermanently, "PermanentRedirect")
				return
			}
			n, _ := io.Copy(io.Discard, r.Body)
			w.Header().Set("Got", fmt.Sprint(n))
			serveObject(w, r, "v1", content)
		})
		o.transport.ExpectContinueTimeout = time.Minute
		if err := errors.Join(call(o), call(o)); err != nil || requests.Load() != 3 {
			t.Errorf("%s: got %v after %d requests", name, err, requests.Load())
		}
	}
}

func TestProfileIsReadAgainWhenRotated(t *testing.T) {
	minio.Setenv(t)
	file := filepath.Join(t.TempDir(), "credentials")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
	var seen atomic.Pointer[http.Header]
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen.Store(&r.Header)
		serveObject(w, r, "v1", nil)
	}))
	defer store.Close()

	var o *Origin
	for _, step := range []struct{ id, want string }{{id: "FIRST"}, {id: "SECOND"}, {want: "SECOND"}} {
		profile := ""
		if step.id != "" {
			profile = "[team]\naws_access_key_id = " + step.id + "\naws_secret_access_key = secret\n"
		}
		must(t, os.WriteFile(file, []byte(profile), 0o600))
		if o == nil {
			wildcard, err := New(t.Context(), &lake.Mount{URI: "s3://*", Endpoint: store.URL, Profile: "team", RequesterPays: true})
			must(t, err)
			defer wildcard.Close()
			o = wildcard.Bucket(&lake.Mount{URI: "s3://bucket"})
		}
		check := func(err error) {
			must(t, err)
			h := *seen.Load()
			if got := h.Get("Authorization"); !strings.Contains(got, "="+cmp.Or(step.want, step.id)+"/") ||
				!strings.Contains(got, "x-amz-request-payer") || h.Get(requestPayerHeader) != "requester" {
				t.Errorf("with %q in the file, the store got %v", step.id, h)
			}
		}
		_, err := o.Stat(t.Context(), "file")
		check(err)
		resp, err := o.Forward(&http.Request{Method: http.MethodDelete, URL: &url.URL{Path: "/file"}, Header: http.Header{}})
		check(err)
		resp.Body.Close()
	}
}

func TestHostsThatMayBeReplayed(t *testing.T) {
	const amazon, own = "s3.eu-west-1.amazonaws.com", "minio.example.com"
	for _, c := range []struct {
		endpoint, host  string
		inHost, allowed bool
	}{
		{amazon, "s3.amazonaws.com", false, true},
		{amazon, "S3.eu-west-1.amazonaws.com:80", false, true},
		{amazon, "lake.s3.eu-west-1.amazonaws.com", true, true},
		{amazon, "other.s3.amazonaws.com", false, false},
		{amazon, "lake.other.s3.amazonaws.com", true, false},
		{amazon, "s3-website-eu-west-1.amazonaws.com", false, false},
		{amazon, "10.0.0.5:7070", false, false},
		{amazon, "cache.example.com", false, false},
		{own, "10.0.0.5:7070", false, true},
		{own, "[::1]:7070", false, true},
		{own, "minio.example.com", false, true},
		{own, "cache.example.com:7070", false, true},
		{own, "lake.cache.example.com", true, true},
		{own, "other.minio.example.com", false, false},
		{own, "intranet.example.com", false, false},
	} {
		if err := (&Origin{bucket: "lake"}).checkHost(c.host, c.inHost, c.endpoint, []string{"cache.example.com"}); (err == nil) != c.allowed {
			t.Errorf("%s at %s: got %v", c.host, c.endpoint, err)
		}
	}
}
