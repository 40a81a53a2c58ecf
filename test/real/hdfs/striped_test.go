//go:build real

package hdfs_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/hdfs"
	"github.com/lakecache/lakecache/origin/origintest"
	hadoop "github.com/lakecache/lakecache/test/hdfs"
)

// Giving a folder a policy takes a JVM, so the tests share two such folders. The second has many cells
// to a block.
var (
	xorRoot         = sync.OnceValues(func() (hadoop.StripedFolder, error) { return stripe(shared, hadoop.XOR) })
	reedSolomonRoot = sync.OnceValues(func() (hadoop.StripedFolder, error) {
		policy, err := shared.AddPolicy("rs", 2, 1, 64)
		if err != nil {
			return hadoop.StripedFolder{}, err
		}
		return stripe(shared, policy)
	})
	stripedRoots = map[string]func() (hadoop.StripedFolder, error){"XOR": xorRoot, "RS": reedSolomonRoot}
)

func stripe(c *hadoop.Cluster, policy string) (hadoop.StripedFolder, error) {
	client, err := c.Client() // it lasts as long as the tests
	if err != nil {
		return hadoop.StripedFolder{}, err
	}
	return c.Striped(hadoop.Folder{Client: client, Root: "/" + policy}, policy)
}

// newStriped returns an empty folder under root: once to write to, and once to mount.
func newStriped(t *testing.T, c *hadoop.Cluster, root func() (hadoop.StripedFolder, error)) (hadoop.StripedFolder, folder) {
	t.Helper()
	store, err := root()
	must(t, err)
	store.Root += fmt.Sprint("/test", folders.Add(1))
	must(t, store.Mkdir(""))
	return store, folder{store.Folder, t, c}
}

func TestContractOfErasureCodedFiles(t *testing.T) {
	t.Parallel()
	origintest.Run(t, func(t *testing.T) (origin.Origin, origintest.Store) {
		store, f := newStriped(t, shared, xorRoot)
		return f.open("", hdfs.Config{User: "reader"}), store
	})
}

// putEdgeCases writes files that end at the edges of cells, stripes and block groups.
func putEdgeCases(t *testing.T, store hadoop.StripedFolder) map[string][]byte {
	files := map[string][]byte{}
	for i, n := range []int{1, 64<<10 + 1, blockBytes + 100, 2 * blockBytes, 5*blockBytes + 70_001} {
		key := fmt.Sprint(n)
		files[key] = origintest.Bytes(byte(i), n)
		must(t, store.Put(key, files[key]))
	}
	return files
}

// checkRanges reads each file whole, and in seeded parts.
func checkRanges(t *testing.T, o origin.Origin, files map[string][]byte) {
	t.Helper()
	for key, data := range files {
		must(t, check(t, o, key, data))
		v, r := version(t, o, key), rand.New(rand.NewPCG(1, uint64(len(data))))
		for range min(len(data), 4) {
			off := r.IntN(len(data))
			got := make([]byte, 1+r.IntN(min(len(data)-off, 1<<r.IntN(22))))
			cut := r.IntN(len(got))
			must(t, o.Read(t.Context(), key, v, int64(off), [][]byte{got[:cut], got[cut:]}))
			if !bytes.Equal(got, data[off:off+len(got)]) {
				t.Errorf("file %s has wrong bytes in [%d, %d)", key, off, off+len(got))
			}
		}
	}
}

func TestErasureCodedFilesOutlastAnyDatanode(t *testing.T) {
	t.Parallel()
	datanodes, err := shared.Datanodes()
	must(t, err)
	for name, root := range stripedRoots {
		t.Run(name, func(t *testing.T) {
			store, f := newStriped(t, shared, root)
			files := putEdgeCases(t, store)
			checkRanges(t, f.open("", hdfs.Config{}), files)

			// Each datanode has its turn, and its own way to fail.
			for i, fail := range []func(c *link, p []byte) (int, error){
				func(*link, []byte) (int, error) { return 0, io.EOF },
				func(c *link, p []byte) (int, error) { n, _, err := hangUpAt(c, p, 70_000); return n, err },
				func(_ *link, p []byte) (int, error) {
					if len(p) > 1000 {
						p[999] ^= 1
					}
					return len(p), nil
				},
			} {
				var touched atomic.Int64
				n := &network{cluster: shared, received: func(c *link, p []byte) (int, error) {
					if c.address != datanodes[i] {
						return len(p), nil
					}
					touched.Add(int64(len(p)))
					return fail(c, p)
				}}
				o := f.open("", hdfs.Config{Dial: n.dial, RetryFor: time.Nanosecond})
				checkRanges(t, o, files)
				// The namenode may have given it nothing but parity so far.
				for more := 0; touched.Load() == 0; more++ {
					if more == 50 {
						t.Fatalf("datanode %d was never asked", i)
					}
					key, data := fmt.Sprint("more", i, more), origintest.Bytes(byte(more), 2*blockBytes)
					must(t, store.Put(key, data))
					checkRanges(t, o, map[string][]byte{key: data})
				}
			}

			n := &network{cluster: shared, received: func(c *link, p []byte) (int, error) {
				if slices.Contains(datanodes[:2], c.address) {
					return 0, io.EOF
				}
				return len(p), nil
			}}
			key := fmt.Sprint(2 * blockBytes)
			err := check(t, f.open("", hdfs.Config{Dial: n.dial, RetryFor: time.Nanosecond}), key, files[key])
			if wantKind(t, "with two datanodes lost", err, lake.ErrOrigin); !strings.Contains(fmt.Sprint(err), "out of reach") {
				t.Errorf("%q doesn't name the cause", err)
			}
		})
	}
}

func TestASilentDatanodeIsWaitedForOnce(t *testing.T) {
	t.Parallel()
	store, f := newStriped(t, shared, xorRoot)
	data := origintest.Bytes(1, 2*blockBytes)
	must(t, store.Put("file", data))
	var victim atomic.Pointer[string]
	var asked atomic.Int64
	n := &network{cluster: shared, sending: func(c *link, _ []byte) {
		if c.datanode && (victim.CompareAndSwap(nil, &c.address) || *victim.Load() == c.address) {
			c.mute.Store(true)
			asked.Add(1)
		}
	}}
	o := f.open("", hdfs.Config{Dial: n.dial, Timeout: 5 * time.Second, RetryFor: time.Minute})
	for range 3 {
		must(t, check(t, o, "file", data))
	}
	if asked.Load() != 1 {
		t.Errorf("the silent datanode was asked %d times", asked.Load())
	}
}

func TestErasureCodedFilesAreNotWritten(t *testing.T) {
	store, f := newStriped(t, shared, xorRoot)
	must(t, store.Put("file", []byte("x")))
	o := f.open("?writable", hdfs.Config{})
	for what, err := range map[string]error{
		"create":    o.Create(t.Context(), "new", strings.NewReader("x"), origin.CreateOptions{}),
		"overwrite": o.Create(t.Context(), "file", strings.NewReader("y"), overwrite),
		"append":    o.Append(t.Context(), "file", strings.NewReader("x")),
	} {
		if wantKind(t, what, err, lake.ErrUnsupported); !strings.Contains(fmt.Sprint(err), "erasure-coded") {
			t.Errorf("%s: %q doesn't name the cause", what, err)
		}
	}
	f.wantOnly("file")
	must(t, check(t, o, "file", []byte("x")))
}
