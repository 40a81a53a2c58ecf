//go:build real

package hdfs_test

import (
	"bytes"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/hdfs"
	"github.com/lakecache/lakecache/origin/origintest"
	"github.com/lakecache/lakecache/origin/webhdfs"
)

func mountWeb(t *testing.T, uri string, cfg webhdfs.Config) *webhdfs.Origin {
	t.Helper()
	m, err := lake.ParseMount("lake=" + uri)
	must(t, err)
	o, err := webhdfs.New(&m, cfg)
	must(t, err)
	t.Cleanup(func() { o.Close() })
	return o
}

func (f folder) openWeb(options string) *webhdfs.Origin {
	must(f.t, f.cluster.AwaitWebHDFS())
	return mountWeb(f.t, "webhdfs://"+f.cluster.WebHDFS[0]+f.Root+options, webhdfs.Config{User: "reader"})
}

func TestContractOverWebHDFS(t *testing.T) {
	origintest.Run(t, func(t *testing.T) (origin.Origin, origintest.Store) {
		f := newFolder(t, shared)
		return f.openWeb(""), f
	})
}

func TestWebHDFSSeesWhatTheNativeOriginDoes(t *testing.T) {
	f := newFolder(t, shared)
	// Servers respell names, which would turn each of the first into one of the last.
	keys := []string{"%41", "a+b", "%2541", "x;y=1", "e\u0301", "\u00e9", "A", "a b", "x", "closed/file", "secret"}
	for i, key := range keys {
		f.put(key, byte(i), 100)
	}
	f.chmod("closed", 0o754)
	f.chmod("secret", 0o600)
	for _, options := range []string{"", "?public_only"} {
		native, web := f.open(options, hdfs.Config{User: "reader"}), f.openWeb(options)
		for i, key := range keys[:len(keys)-2] {
			want, err := native.Stat(t.Context(), key)
			must(t, err)
			if got, err := web.Stat(t.Context(), key); err != nil || got != want {
				t.Errorf("%q is %+v, %v; want %+v", key, got, err, want)
			}
			wantKind(t, key, check(t, web, key, origintest.Bytes(byte(i), 100)), nil)
		}
		wantKind(t, "a closed folder", check(t, web, "closed/file", nil), lake.ErrDenied)
		wantKind(t, "a secret", check(t, web, "secret", nil), lake.ErrDenied)
		want, err := native.ReadDir(t.Context(), "")
		must(t, err)
		if got, err := web.ReadDir(t.Context(), ""); err != nil || !slices.Equal(got, want) {
			t.Errorf("the root holds %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestWebHDFSReadsAFileBeingWritten(t *testing.T) {
	f := newFolder(t, shared)
	data, o := origintest.Bytes(1, 5000), f.openWeb("")
	w, err := f.Client.Create(f.Root + "/log")
	must(t, err)
	defer w.Close()
	for _, span := range [][2]int{{0, 1000}, {1000, 5000}} {
		_, err = w.Write(data[span[0]:span[1]])
		must(t, err)
		must(t, w.Flush())
		eventually(t, "the flush", func() bool { return version(t, o, "log").Length == int64(span[1]) })
		must(t, check(t, o, "log", data[:span[1]]))
	}
	if info, err := o.Stat(t.Context(), "log"); err != nil || info.SettlesAt.IsZero() {
		t.Errorf("an open file may be cached, or trusted as if it were immutable: %v", err)
	}
	tail := make([]byte, 100)
	if err := o.Read(t.Context(), "log", version(t, o, "log"), 4900, [][]byte{tail}); err != nil || !bytes.Equal(tail, data[4900:]) {
		t.Errorf("the tail is wrong: %v", err)
	}

	namenode := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: shared.WebHDFS[0]})
	likeHTTPFS := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.URL.RawQuery = strings.Replace(r.URL.RawQuery, "GET_BLOCK_LOCATIONS", "UNKNOWN", 1)
		namenode.ServeHTTP(w, r)
	}))
	defer likeHTTPFS.Close()
	blind := f.openWeb("?endpoint=" + likeHTTPFS.URL)
	must(t, check(t, blind, "closed", f.put("closed", 2, 100)))
	must(t, check(t, blind, "log", data)) // which the namenode takes for empty
	_, err = w.Write(make([]byte, blockBytes))
	must(t, errors.Join(err, w.Flush()))
	wantKind(t, "through a server that hides writers", check(t, blind, "log", nil), lake.ErrUnsupported)
}
