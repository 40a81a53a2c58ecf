package gcs

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin/origintest"
)

// These tests stage faults and logins. The contract suite runs against an emulator, in test/clouds.

var (
	content = origintest.Bytes(1, 0x10000)
	version = lake.Version{Tag: "7-10000", Length: 0x10000}
)

func serveObject(w http.ResponseWriter, r *http.Request, generation string) {
	w.Header().Set("X-Goog-Generation", generation)
	http.ServeContent(w, r, "", time.Unix(1e9, 0), bytes.NewReader(content))
}

// read reads most of the content from a store that numbers its requests from 1, and returns their count.
func read(t *testing.T, credentials string, serve func(n int64, w http.ResponseWriter, r *http.Request)) (int64, error) {
	t.Helper()
	var requests atomic.Int64
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serve(requests.Add(1), w, r) }))
	defer store.Close()
	o, err := New(&lake.Mount{Name: "lake", URI: "gs://bucket/root", Endpoint: store.URL, Credentials: credentials})
	if err != nil {
		t.Fatal(err)
	}
	defer o.Close()
	got := make([]byte, 60_000)
	if err = o.Read(t.Context(), "file", version, 10, [][]byte{got}); err == nil && !bytes.Equal(got, content[10:60_010]) {
		t.Error("the read gave wrong bytes and no error")
	}
	return requests.Load(), err
}

func breakOff(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("X-Goog-Generation", "7")
	w.Header().Set("Content-Range", "bytes 10-60009/65536")
	w.WriteHeader(http.StatusPartialContent)
	_, _ = w.Write(content[10:20_000])
	w.(http.Flusher).Flush()
	panic(http.ErrAbortHandler)
}

func TestReadSurvivesFaults(t *testing.T) {
	for name, fault := range map[string]http.HandlerFunc{
		"throttled":       func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) },
		"dropped":         func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"range ignored":   func(w http.ResponseWriter, r *http.Request) { r.Header.Del("Range"); serveObject(w, r, "7") },
		"body breaks off": breakOff,
	} {
		requests, err := read(t, "none", func(n int64, w http.ResponseWriter, r *http.Request) {
			if r.FormValue("ifGenerationMatch") != "7" || r.Header.Get("Accept-Encoding") != "gzip" {
				t.Errorf("%s isn't pinned to the stored bytes", r.URL)
			}
			if n == 1 {
				fault(w, r)
				return
			}
			serveObject(w, r, "7")
		})
		if err != nil || requests != 2 {
			t.Errorf("%s: %v after %d requests", name, err, requests)
		}
	}
}

func TestOtherBytesAreRefused(t *testing.T) {
	for want, serve := range map[error]func(int64, http.ResponseWriter, *http.Request){
		lake.ErrChanged: func(n int64, w http.ResponseWriter, r *http.Request) {
			if n == 1 {
				breakOff(w, r)
			}
			serveObject(w, r, "8")
		},
		lake.ErrUnsupported: func(_ int64, w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Goog-Stored-Content-Encoding", "gzip")
			serveObject(w, r, "7")
		},
	} {
		if _, err := read(t, "none", serve); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestWorkloadIdentityFederation(t *testing.T) {
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"access_token":"for-%s","token_type":"Bearer","expires_in":3600}`, r.FormValue("subject_token"))
	}))
	defer tokens.Close()
	subject, file := filepath.Join(t.TempDir(), "token"), filepath.Join(t.TempDir(), "credentials.json")
	config := fmt.Sprintf(`{"type":"external_account","audience":"pool","subject_token_type":"urn:ietf:params:oauth:token-type:jwt",`+
		`"token_url":%q,"credential_source":{"file":%q}}`, tokens.URL, subject)
	if err := errors.Join(os.WriteFile(subject, []byte("pod"), 0o600), os.WriteFile(file, []byte(config), 0o600)); err != nil {
		t.Fatal(err)
	}
	// With this set, the search for default credentials ends before it comes to a metadata server.
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", file)
	for _, option := range []string{"", file} {
		_, err := read(t, option, func(_ int64, w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "Bearer for-pod" {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			serveObject(w, r, "7")
		})
		if err != nil {
			t.Errorf("credentials=%s: %v", option, err)
		}
	}
}

func TestMountsThatCannotWorkAreRefused(t *testing.T) {
	for spec, want := range map[string]string{
		"gs:///x?credentials=none":                     "one bucket",
		"gs://b?credentials=none&writable":             "can't be writable",
		"gs://b?credentials=none&public_only":          "permission bits",
		"gs://b?credentials=none&endpoint=127.0.0.1:1": "must be a URL",
		"gs://b?credentials=" + os.DevNull:             "not one of Google's",
	} {
		m, err := lake.ParseMount("lake=" + spec)
		if err == nil {
			_, err = New(&m)
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gives %v, want %q", spec, err, want)
		}
	}
}
