//go:build real

package hdfs_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/hdfs"
	"github.com/lakecache/lakecache/origin/origintest"
)

type countedOrigin struct {
	origin.Origin
	reads atomic.Int64
}

func (o *countedOrigin) Read(ctx context.Context, key string, v lake.Version, off int64, buffers [][]byte) error {
	o.reads.Add(1)
	return o.Origin.Read(ctx, key, v, off, buffers)
}

type sink struct{ bytes.Buffer }

func (*sink) WriteFile(*os.File, int64, int64) (int64, error) { return 0, errors.ErrUnsupported }

// A cold read costs no more requests than it would with no cache, and few more bytes. The bytes are
// counted on the datanodes' connections.
func TestColdReadsOfErasureCodedFiles(t *testing.T) {
	t.Parallel()
	store, f := newStriped(t, shared, xorRoot)
	data := origintest.Bytes(1, 8*blockBytes)
	files := map[string][]byte{"small": data[:100_000], "sparse": data, "scanned": data}
	for key, content := range files {
		must(t, store.Put(key, content))
	}
	var received atomic.Int64
	wires := &network{cluster: shared, received: func(c *link, p []byte) (int, error) {
		if c.datanode {
			received.Add(int64(len(p)))
		}
		return len(p), nil
	}}
	source := &countedOrigin{Origin: f.open("", hdfs.Config{Dial: wires.dial})}
	mount, err := lake.ParseMount("lake=" + shared.URI + f.Root)
	must(t, err)
	mounts, err := lake.NewMounts(mount)
	must(t, err)
	n, err := node.New(node.Config{Dirs: []string{t.TempDir()}, CapacityBytes: 256 << 20, Mounts: mounts, Origins: map[string]origin.Origin{"lake": source}})
	must(t, err)
	var running sync.WaitGroup
	running.Go(func() { _ = n.Run(t.Context()) })
	t.Cleanup(func() { running.Wait(); must(t, n.Close()) })

	read := func(key string, off, length int64) {
		var got sink
		file, err := n.Open(t.Context(), lake.Request{Path: lake.Path("lake/" + key)})
		if err == nil {
			_, err = file.Copy(t.Context(), &got, off, length)
		}
		if err != nil || !bytes.Equal(got.Bytes(), files[key][off:off+length]) {
			t.Errorf("%s at %d: wrong bytes; %v", key, off, err)
		}
	}
	for _, c := range []struct {
		name            string
		requests, bytes int64
		run             func()
	}{
		{"two parts of a small file", 1, 100_000, func() { read("small", 90_000, 10); read("small", 0, 10) }},
		{"40 KiB across two cells", 1, 64 << 10, func() { read("sparse", blockBytes-20<<10, 40<<10) }},
		{"the same again", 0, 0, func() { read("sparse", blockBytes-20<<10, 40<<10) }},
		{"16 readers of one range", 1, 256 << 10, func() {
			var readers sync.WaitGroup
			for range 16 {
				readers.Go(func() { read("sparse", 5*blockBytes, 256<<10) })
			}
			readers.Wait()
		}},
		{"a scan in 32 reads", 32, 8 * blockBytes, func() {
			for i := range int64(32) {
				read("scanned", i<<18, 1<<18)
			}
		}},
	} {
		c.run()
		requests, got := source.reads.Swap(0), received.Swap(0)
		t.Logf("%s: %d requests, %d bytes", c.name, requests, got)
		if requests > c.requests || got < c.bytes || got > c.bytes*102/100 { // checksums add 0.8%
			t.Errorf("%s: want at most %d requests, and %d bytes", c.name, c.requests, c.bytes)
		}
	}
}
