//go:build real

// Package webhdfs_test checks a node's WebHDFS against that of a real HDFS, and with Hadoop's client.
package webhdfs_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/user"
	"sync"
	"testing"

	"github.com/lakecache/lakecache/internal/serve/webhdfs"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/hdfs"
	hadoop "github.com/lakecache/lakecache/test/hdfs"
)

var cluster *hadoop.Cluster

func TestMain(m *testing.M) {
	var err error
	if cluster, err = hadoop.Start(hadoop.Options{}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer cluster.Stop()
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A side is a WebHDFS server, and an empty folder on it.
type side struct{ address, root, user string }

// sides gives a test a folder on the namenode, and another through a node. The node never
// revalidates, so it serves new bytes only if a write has told it to.
func sides(t *testing.T) (namenode, cache side) {
	t.Helper()
	me, err := user.Current()
	must(t, err)
	client, err := cluster.Client()
	must(t, err)
	defer client.Close()
	root := "/" + t.Name()
	must(t, client.MkdirAll(root+"/direct", 0o755))
	must(t, client.MkdirAll(root+"/cached", 0o755))

	mount, err := lake.ParseMount("lake=" + cluster.URI + root + "/cached?writable")
	must(t, err)
	mounts, err := lake.NewMounts(mount)
	must(t, err)
	source, err := hdfs.New(&mount, hdfs.Config{User: me.Username})
	must(t, err)
	n, err := node.New(node.Config{
		Dirs: []string{t.TempDir()}, CapacityBytes: 64 << 20, Mounts: mounts, Origins: map[string]origin.Origin{"lake": source}, RevalidateAfter: lake.Never,
	})
	must(t, err)
	server, err := webhdfs.New(webhdfs.Config{Node: n, Mounts: []string{"lake"}, Locate: func(lake.Path, int64) []webhdfs.Host {
		return []webhdfs.Host{{Name: "first", IP: "127.0.0.2", Port: 1}, {Name: "second", IP: "127.0.0.3", Port: 1}}
	}})
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)

	var running sync.WaitGroup
	running.Go(func() { _ = n.Run(t.Context()) })
	running.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() {
		must(t, server.Shutdown(context.Background()))
		running.Wait()
		must(t, n.Close())
		must(t, source.Close())
	})
	return side{cluster.WebHDFS[0], root + "/direct", me.Username}, side{listener.Addr().String(), "/lake", me.Username}
}
