//go:build real

// Package hdfs_test checks the HDFS origin against real Hadoop servers.
package hdfs_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/hdfs"
	"github.com/lakecache/lakecache/origin/origintest"
	hadoop "github.com/lakecache/lakecache/test/hdfs"
)

const blockBytes = 1 << 20

// The tests share one plain cluster, each in a folder of its own.
var (
	shared  *hadoop.Cluster
	keys    keyServer
	folders atomic.Int64
)

func TestMain(m *testing.M) { os.Exit(runTests(m)) }

func runTests(m *testing.M) int {
	kms := httptest.NewServer(&keys)
	defer kms.Close()
	var err error
	shared, err = hadoop.Start(hadoop.Options{BlockBytes: blockBytes, Datanodes: 3, Replication: 2, Settings: map[string]string{
		"hadoop.security.key.provider.path": "kms://http@" + kms.Listener.Addr().String() + "/kms",
	}})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer shared.Stop()
	return m.Run()
}

func TestContract(t *testing.T) {
	origintest.Run(t, func(t *testing.T) (origin.Origin, origintest.Store) {
		f := newFolder(t, shared)
		return f.open("", hdfs.Config{User: "reader"}), f
	})
}

// A folder is one test's part of a cluster. Everyone may write to it.
type folder struct {
	hadoop.Folder
	t       *testing.T
	cluster *hadoop.Cluster
}

var _ origintest.FolderStore = folder{}

func newFolder(t *testing.T, c *hadoop.Cluster) folder {
	t.Helper()
	client, err := c.Client()
	must(t, err)
	t.Cleanup(func() { client.Close() })
	root := fmt.Sprintf("/test%d/lake", folders.Add(1))
	must(t, client.MkdirAll(root, 0o777))
	return folder{hadoop.Folder{Client: client, Root: root}, t, c}
}

// open mounts the folder, with options such as "?writable".
func (f folder) open(options string, cfg hdfs.Config) *hdfs.Origin {
	f.t.Helper()
	cfg.ConfDir = f.cluster.ConfDir
	return mount(f.t, f.cluster.URI+f.Root+options, cfg)
}

func mount(t *testing.T, uri string, cfg hdfs.Config) *hdfs.Origin {
	t.Helper()
	m, err := lake.ParseMount("lake=" + uri)
	must(t, err)
	o, err := hdfs.New(&m, cfg)
	must(t, err)
	t.Cleanup(func() { o.Close() })
	return o
}

// put writes n bytes that depend on the seed, and returns them.
func (f folder) put(key string, seed byte, n int) []byte {
	f.t.Helper()
	data := origintest.Bytes(seed, n)
	must(f.t, f.Put(key, data))
	return data
}

func (f folder) chmod(key string, mode os.FileMode) {
	f.t.Helper()
	must(f.t, f.Client.Chmod(strings.TrimSuffix(f.Root+"/"+key, "/"), mode))
}

func version(t *testing.T, o origin.Origin, key string) lake.Version {
	t.Helper()
	info, err := o.Stat(t.Context(), key)
	must(t, err)
	return info.Version
}

// check reads a whole file, and fails unless it holds want.
func check(t *testing.T, o origin.Origin, key string, want []byte) error {
	info, err := o.Stat(t.Context(), key)
	if err != nil {
		return err
	}
	got := make([]byte, info.Length)
	if err := o.Read(t.Context(), key, info.Version, 0, [][]byte{got}); err != nil {
		return err
	}
	if !bytes.Equal(got, want) {
		return fmt.Errorf("%s gave %d wrong bytes, for %d right ones", key, len(got), len(want))
	}
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantKind(t *testing.T, what string, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("%s: got %v, want %v", what, err, kind)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}
