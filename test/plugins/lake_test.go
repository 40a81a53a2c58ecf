//go:build engines

package plugins

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/hdfs"
)

// A lake is a site with two machines, that also mounts the folder "warehouse" of an HDFS, and a local one.
type lake struct {
	*site
	hdfs      *hdfs.Cluster
	warehouse hdfs.Folder
	origins   []origin
	local     string
}

type origin struct {
	name, uri string
	put       func(key string, data []byte) error
}

func newLake(t *testing.T) *lake {
	l := &lake{site: newSite(t), local: t.TempDir()}
	var err error
	l.hdfs, err = hdfs.Start(hdfs.Options{BlockBytes: 128 << 20, Settings: map[string]string{
		"hadoop.proxyuser.root.hosts": "*", "hadoop.proxyuser.root.users": "*",
	}})
	check(t, err)
	t.Cleanup(l.hdfs.Stop)
	client, err := l.hdfs.Client()
	check(t, err)
	t.Cleanup(func() { client.Close() })
	l.warehouse = hdfs.Folder{Client: client, Root: "/warehouse"}
	check(t, l.warehouse.Mkdir(""))

	l.origins = []origin{{"s3", "s3://lake", l.bucket.Put}, {"hdfs", l.hdfs.URI + "/warehouse", l.warehouse.Put}}
	l.NodeFlags = append(l.NodeFlags, "--mount", "warehouse="+l.origins[1].uri, "--mount", "local="+l.local)
	l.start(2)
	return l
}

// A wideTable is Parquet files with eight columns of random integers, in a folder of its name on each origin.
type wideTable struct {
	name string
	sums [][]any
	// lengths has each file's, by its name.
	lengths map[string]int
}

const (
	wideColumns = "(c0 integer, c1 integer, c2 integer, c3 integer, c4 integer, c5 integer, c6 integer, c7 integer)"
	sumOfAll    = "SELECT sum(c0), sum(c1), sum(c2), sum(c3), sum(c4), sum(c5), sum(c6), sum(c7) FROM "
)

// writeWide takes a seed for each file. A row has 32 bytes.
func (l *lake) writeWide(t *testing.T, name string, groups, rowsInGroup int, seeds ...int) wideTable {
	w, local := wideTable{name: name, lengths: map[string]int{}}, filepath.Join(t.TempDir(), "file")
	var sums [8]int64
	for i, seed := range seeds {
		cmd := exec.Command(cluster.Tool(t, "clients", "bin/python"), "../engines/testdata/wide.py", local, fmt.Sprint(seed), fmt.Sprint(groups), fmt.Sprint(rowsInGroup))
		cmd.Stderr = os.Stderr
		out, err := cmd.Output()
		check(t, err)
		var facts struct{ Sums []int64 }
		check(t, json.Unmarshal(out, &facts))
		for c, sum := range facts.Sums {
			sums[c] += sum
		}
		content, err := os.ReadFile(local)
		check(t, err)
		file := fmt.Sprintf("part-%d.parquet", i)
		w.lengths[file] = len(content)
		for _, o := range l.origins {
			check(t, o.put(name+"/"+file, content))
		}
	}
	w.sums = [][]any{nil}
	for _, sum := range sums {
		w.sums[0] = append(w.sums[0], sum)
	}
	return w
}

// smallGroups and largeGroups each span four sections.
func (l *lake) smallGroups(t *testing.T) wideTable {
	return l.writeWide(t, "groups_of_8mb", 12, 250_000, 1, 2)
}

func (l *lake) largeGroups(t *testing.T) wideTable {
	return l.writeWide(t, "groups_of_128mb", 2, 4_000_000, 3)
}

// emptyCache starts the nodes anew, and waits until a query goes through the cache again.
func (l *lake) emptyCache(t *testing.T, query func() figures) {
	for _, node := range l.Nodes {
		node.Kill()
		check(t, os.RemoveAll(node.Dir))
		node.Restart()
	}
	l.Settle()
	l.awaitCache(t, query)
}

// awaitCache takes a query that has a split for each worker.
func (l *lake) awaitCache(t *testing.T, query func() figures) {
	t.Helper()
	cluster.Eventually(t, "each worker reads from its own node", func() bool {
		before := []int64{l.servedBy(0), l.servedBy(1)}
		return query()["directBytes"] == 0 && l.servedBy(0) > before[0] && l.servedBy(1) > before[1]
	})
}

func (l *lake) servedBy(machine int) int64 {
	status := l.Nodes[machine].Status()
	return status.GetCacheBytes() + status.GetPeerBytes() + status.GetOriginBytes()
}
