//go:build real

package hdfs_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	library "github.com/colinmarc/hdfs/v2"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/hdfs"
)

func TestListingsDoNotHideAnAppender(t *testing.T) {
	const trusted = 500 * time.Millisecond
	f := newFolder(t, shared)
	for name, o := range map[string]origin.Origin{"native": f.open("", hdfs.Config{}), "web": f.openWeb("")} {
		m, err := lake.ParseMount("lake=" + shared.URI + f.Root)
		must(t, err)
		mounts, err := lake.NewMounts(m)
		must(t, err)
		n, err := node.New(node.Config{
			Dirs: []string{t.TempDir()}, CapacityBytes: 64 << 20, Mounts: mounts, Origins: map[string]origin.Origin{"lake": o}, RevalidateAfter: trusted,
		})
		must(t, err)
		var running sync.WaitGroup
		running.Go(func() { _ = n.Run(t.Context()) })
		t.Cleanup(func() { running.Wait(); must(t, n.Close()) })

		f.put(name, 1, 1000)
		request := lake.Request{Path: lake.Path("lake/" + name)}
		_, err = n.Stat(t.Context(), request)
		must(t, err)
		w, err := f.Client.Append(f.Root + "/" + name)
		must(t, err)
		defer w.Close()
		_, err = w.Write(make([]byte, 4000))
		must(t, errors.Join(err, w.Sync()))

		time.Sleep(trusted) // so that only the listing could vouch for the old length
		listing, err := n.ReadDir(t.Context(), lake.Request{Path: "lake"})
		must(t, err)
		for _, e := range listing.Entries {
			if e.Key == name && e.Length != 1000 {
				t.Fatalf("%s: the listing has %d bytes, and so hides nothing", name, e.Length)
			}
		}
		if info, err := n.Stat(t.Context(), request); err != nil || info.Length != 5000 {
			t.Errorf("%s: the file has %d bytes, not 5000; %v", name, info.Length, err)
		}
	}
}

// The namenode gives an open file's last block no length, so one look finds it short and the next closed.
func TestAFileThatIsClosedDuringAStatIsWhole(t *testing.T) {
	f := newFolder(t, shared)
	var writer atomic.Pointer[library.FileWriter]
	closeFile := func() {
		if w := writer.Swap(nil); w != nil {
			eventually(t, "the file to close", func() bool { return w.Close() == nil })
		}
	}
	n := &network{cluster: shared, sending: func(_ *link, p []byte) {
		if calls(p, "isFileClosed") {
			closeFile()
		}
	}}
	namenode := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: shared.WebHDFS[0]})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("op") == "GET_BLOCK_LOCATIONS" {
			closeFile()
		}
		namenode.ServeHTTP(w, r)
	}))
	defer proxy.Close()

	for name, o := range map[string]origin.Origin{"native": f.open("", hdfs.Config{Dial: n.dial}), "web": f.openWeb("?endpoint=" + proxy.URL)} {
		for _, counted := range []int64{0, blockBytes} {
			key := fmt.Sprint(name, counted)
			w, err := f.Client.CreateFile(f.Root+"/"+key, 1, blockBytes, 0o644)
			must(t, err)
			_, err = w.Write(make([]byte, counted+5000))
			must(t, errors.Join(err, w.Flush()))
			if file, err := f.Client.Stat(f.Root + "/" + key); err != nil || file.Size() != counted {
				t.Fatalf("%s: the namenode doesn't count only its whole blocks; %v", key, err)
			}
			writer.Store(w)
			if length := version(t, o, key).Length; length != counted+5000 || writer.Load() != nil {
				t.Errorf("%s: the file has %d bytes, not %d, or was not closed", key, length, counted+5000)
			}
		}
	}
}
