package webhdfs

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lakecache/lakecache/lake"
)

// These tests stage gateways and faults. The contract suite runs against Hadoop, in test/real/hdfs.

var version = lake.Version{Tag: "1-2-5", Length: 5}

func serve(t *testing.T, handle http.HandlerFunc) string {
	s := httptest.NewServer(handle)
	t.Cleanup(s.Close)
	return s.URL
}

// namenode describes a file of that version, and leaves its reads to open.
func namenode(open http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		http.SetCookie(w, &http.Cookie{Name: "hadoop.auth", Value: "session", Path: "/"})
		if r.FormValue("op") == "OPEN" {
			open(w, r)
			return
		}
		fmt.Fprint(w, `{"FileStatus":{"type":"FILE","fileId":1,"modificationTime":2,"length":5}}`)
	}
}

func redirect(to string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, to, http.StatusTemporaryRedirect) }
}

func hello(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }

func open(t *testing.T, uri string) *Origin {
	t.Helper()
	m, err := lake.ParseMount("lake=" + uri)
	if err != nil {
		t.Fatal(err)
	}
	o, err := New(&m, Config{User: "reader"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { o.Close() })
	return o
}

func read(t *testing.T, o *Origin) error {
	t.Helper()
	got := make([]byte, 5)
	err := o.Read(t.Context(), "file", version, 0, [][]byte{got})
	if err == nil && string(got) != "hello" {
		t.Errorf("read %q with no error", got)
	}
	return err
}

func writePassword(t *testing.T, file, password string) {
	if err := os.WriteFile(file, []byte("\ufeffme:"+password+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestCredentialsGoOnlyToTheMountsServer(t *testing.T) {
	var datanodeReads atomic.Int64
	datanode := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if datanodeReads.Add(1); r.Header.Get("Authorization")+r.Header.Get("Cookie") != "" {
			t.Errorf("the datanode got %v", r.Header)
		}
		hello(w, r)
	})
	for _, target := range []string{datanode, "/gateway/data"} {
		var password atomic.Value
		gateway := serve(t, func(w http.ResponseWriter, r *http.Request) {
			switch name, given, _ := r.BasicAuth(); {
			case name != "me" || given != password.Load():
				w.WriteHeader(http.StatusUnauthorized)
			case r.URL.Path == "/gateway/data":
				hello(w, r)
			case r.URL.Path == "/gateway/webhdfs/v1/root/file":
				namenode(redirect(target))(w, r)
			}
		})
		file := filepath.Join(t.TempDir(), "password")
		writePassword(t, file, "old:one")
		password.Store("old:one")
		o := open(t, "webhdfs://knox/root?endpoint="+gateway+"/gateway/&credentials="+file)
		if err := read(t, o); err != nil {
			t.Errorf("through %s: %v", target, err)
		}
		password.Store("new")
		if err := read(t, o); !errors.Is(err, lake.ErrDenied) {
			t.Errorf("with an old password: %v", err)
		}
		writePassword(t, file, "new")
		_ = read(t, o) // may meet the old one once more
		if err := read(t, o); err != nil {
			t.Errorf("with the new password: %v", err)
		}
	}
	if datanodeReads.Load() < 2 {
		t.Error("the datanode wasn't asked")
	}
}

func TestAnswersThatAreNotTheFileAreRefused(t *testing.T) {
	page := serve(t, hello)
	for cause, server := range map[string]http.HandlerFunc{
		"isn't a read's":       namenode(func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, page, http.StatusFound) }),
		"to its datanode":      namenode(redirect(serve(t, redirect(page)))),
		"when asked for":       namenode(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Log in</html>") }),
		"no WebHDFS":           http.NotFound,
		"not a file or a fold": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"a":1}`) },
	} {
		err := read(t, open(t, "webhdfs://nn?endpoint="+serve(t, server)))
		if !errors.Is(err, lake.ErrUnsupported) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestOnlyAServerThatLacksTheCallIsNotAskedAgainAboutWriters(t *testing.T) {
	for status, wantAsked := range map[int]int64{http.StatusNotFound: 2, http.StatusBadRequest: 1} {
		var asked atomic.Int64
		o := open(t, "webhdfs://nn?endpoint="+serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.FormValue("op") == "GET_BLOCK_LOCATIONS" && asked.Add(1) == 1 {
				w.WriteHeader(status)
				return
			}
			namenode(hello)(w, r)
		}))
		_, first := o.Stat(t.Context(), "file")
		_, second := o.Stat(t.Context(), "file")
		if (first != nil) != (status == http.StatusNotFound) || second != nil || asked.Load() != wantAsked {
			t.Errorf("after a %d the stats gave %v and %v, and the server was asked %d times", status, first, second, asked.Load())
		}
	}
}

func TestTLSIsNotLeftForADatanode(t *testing.T) {
	plain := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the token was sent in the clear") })
	for target, want := range map[string]error{plain + "?delegation=hunter2": lake.ErrUnsupported, "/data": nil} {
		secure := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/data" {
				hello(w, r)
				return
			}
			namenode(redirect(target))(w, r)
		}))
		defer secure.Close()
		o := open(t, "swebhdfs://"+secure.Listener.Addr().String())
		o.servers.client.TLSClientConfig = secure.Client().Transport.(*http.Transport).TLSClientConfig
		if err := read(t, o); !errors.Is(err, want) || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("a redirect to %s gives %v", target, err)
		}
	}
}

func TestAStandbyIsAskedOnceAndABrokenReadAgain(t *testing.T) {
	var standbyCalls, reads atomic.Int64
	standby := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		standbyCalls.Add(1)
		http.Error(w, `{"RemoteException":{"exception":"StandbyException"}}`, http.StatusForbidden)
	})
	active := serve(t, namenode(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "hello"[:min(3*reads.Add(1), 5)])
	}))
	if err := read(t, open(t, "webhdfs://prod?endpoint="+standby+","+active)); err != nil || standbyCalls.Load() != 1 || reads.Load() != 2 {
		t.Errorf("%v, after %d calls of the standby and %d reads", err, standbyCalls.Load(), reads.Load())
	}
}
