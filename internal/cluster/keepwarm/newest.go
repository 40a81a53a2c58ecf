package keepwarm

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/warm"
	"github.com/lakecache/lakecache/internal/partition"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/policy"
)

// maxEntries bounds the files and folders that are listed in one look at a Hive table.
const maxEntries = 1_000_000

// A window picks the partitions that a rule admits, as the nodes do.
type window struct {
	count  int       // 0 for all
	since  time.Time // zero for all
	newest []partition.Partition
	depth  int // in folders, of the last partition seen
}

func newWindow(rule policy.KeepWarm) *window {
	const day = 24 * time.Hour
	w := &window{count: rule.NewestPartitions}
	if age := rule.MaxPartitionAge; age > 0 && age%day == 0 {
		w.since = time.Now().Truncate(day).Add(-age)
	} else if age > 0 {
		w.since = time.Now().Add(-age)
	}
	return w
}

// see notes a partition that has files.
func (w *window) see(name string) {
	p := partition.Parse(name)
	if w.count == 0 || !p.Ordered() {
		return
	}
	w.depth = strings.Count(name, "/")
	if i, known := slices.BinarySearchFunc(w.newest, p, func(seen, p partition.Partition) int { return partition.Compare(p, seen) }); !known {
		w.newest = slices.Insert(w.newest, i, p)
		w.newest = w.newest[:min(len(w.newest), w.count)]
	}
}

// admits reports whether a partition is in the window, as far as it has seen.
func (w *window) admits(name string) bool {
	p := partition.Parse(name)
	if p.Dated() && !p.End.After(w.since) {
		return false
	}
	return w.count == 0 || len(w.newest) < w.count || !p.Ordered() || partition.Compare(p, w.newest[w.count-1]) >= 0
}

// mayAdmit is admits for a folder that may have partitions further down.
func (w *window) mayAdmit(name string) bool {
	switch p := partition.Parse(name); {
	case p.Dated():
		return p.End.After(w.since) && (w.count == 0 || len(w.newest) < w.count || p.End.After(w.newest[w.count-1].Start))
	case strings.Count(name, "/") == w.depth:
		return w.admits(name)
	}
	return true
}

// partitionOf returns the folders under the root that name a partition: those with an equals sign or, if
// there are none and plain is set, all.
func partitionOf(root, folder string, plain bool) string {
	rest := strings.TrimPrefix(strings.TrimPrefix(folder, root), "/")
	if plain && !strings.Contains(rest, "=") {
		return rest
	}
	return strings.Join(slices.DeleteFunc(strings.Split(rest, "/"), func(s string) bool { return !strings.Contains(s, "=") }), "/")
}

// newestOfTable leaves out the files of a snapshot that lie in partitions outside the rule's window.
func newestOfTable(all []warm.File, root string, rule policy.KeepWarm) []warm.File {
	w := newWindow(rule)
	for _, f := range all {
		w.see(partitionOf(root, path.Dir(f.Path), false))
	}
	return slices.DeleteFunc(all, func(f warm.File) bool { return !w.admits(partitionOf(root, path.Dir(f.Path), false)) })
}

type lister interface {
	List(ctx context.Context, folder string) ([]*api.FileInfo, error)
}

// newestOfFolder returns the files of a Hive table in the rule's window. It goes from the newest folder
// back, and so needn't list the old ones.
func newestOfFolder(ctx context.Context, storage lister, root string, rule policy.KeepWarm) (all []warm.File, err error) {
	w, listed := newWindow(rule), 0
	nameOf := func(folder string) string { return partitionOf(root, folder, true) }
	for stack := []string{root}; len(stack) > 0; {
		folder := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; folder != root && !w.mayAdmit(nameOf(folder)) {
			continue
		}
		entries, err := storage.List(ctx, folder)
		if err != nil && (folder == root || !errors.Is(err, lake.ErrNotFound)) {
			return nil, err
		}
		if listed += len(entries); listed > maxEntries {
			return nil, fmt.Errorf("it is over the limit of %d files and folders; set newest_partitions", maxEntries)
		}
		first := len(stack)
		for _, e := range entries {
			// Engines skip these names, which is why writers stage their files under them.
			name, v := path.Base(e.GetPath()), e.GetVersion()
			switch hidden := name[0] == '.' || name[0] == '_' && (!e.GetFolder() || !strings.Contains(name, "=")); {
			case hidden:
			case e.GetFolder():
				stack = append(stack, e.GetPath())
			case v.GetLength() > 0:
				w.see(nameOf(folder))
				all = append(all, warm.File{Path: e.GetPath(), Version: lake.Version{Tag: v.GetTag(), Length: v.GetLength()}, ModTime: v.GetModTime().AsTime()})
			}
		}
		slices.SortFunc(stack[first:], func(a, b string) int {
			return partition.Compare(partition.Parse(nameOf(a)), partition.Parse(nameOf(b)))
		})
	}
	return slices.DeleteFunc(all, func(f warm.File) bool { return !w.admits(nameOf(path.Dir(f.Path))) }), nil
}
