package policy

import (
	"slices"
	"strings"
	"sync"

	"github.com/lakecache/lakecache/internal/partition"
	"github.com/lakecache/lakecache/lake"
)

const (
	// maxNewestBytes bounds what is remembered of partitions. Past it, tables are forgotten at random,
	// which only admits more until their newest partitions are seen again.
	maxNewestBytes = 16 << 20
	// entryBytes is about what a table or a partition costs to remember, besides its name.
	entryBytes = 128
)

// newest remembers the newest partitions seen of each table that has a newest_partitions rule.
type newest struct {
	mu     sync.Mutex // leaf lock
	tables map[lake.Scope]*newestOfTable
	bytes  int
}

type newestOfTable struct {
	partitions []seenPartition // newest first
}

type seenPartition struct {
	partition.Partition
	bytes int
}

// see notes the scope's partition. It reports whether that is among the table's newest n, and whether
// another has just fallen out.
func (w *newest) see(scope lake.Scope, p partition.Partition, n int) (among, fellOut bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.tables[scope.Table()]
	if t == nil {
		t = &newestOfTable{}
		w.tables[lake.Scope(strings.Clone(string(scope.Table())))] = t
		w.bytes += entryBytes + len(scope.Table())
	}
	rank, known := slices.BinarySearchFunc(t.partitions, p, func(seen seenPartition, p partition.Partition) int {
		return partition.Compare(p, seen.Partition)
	})
	if !known && rank < n {
		// The copy keeps a short name from pinning the request that it came in.
		seen := seenPartition{partition.Parse(strings.Clone(scope.Partition())), entryBytes + len(scope.Partition())}
		t.partitions = slices.Insert(t.partitions, rank, seen)
		w.bytes += seen.bytes
	}
	if fellOut = len(t.partitions) > n; fellOut {
		w.trim(t, n)
	}
	if w.bytes > maxNewestBytes {
		w.forgetOthers(t)
	}
	return rank < n, fellOut
}

func (w *newest) trim(t *newestOfTable, n int) {
	for _, seen := range t.partitions[n:] {
		w.bytes -= seen.bytes
	}
	t.partitions = slices.Delete(t.partitions, n, len(t.partitions))
}

func (w *newest) forgetOthers(keep *newestOfTable) {
	for name, t := range w.tables {
		if w.bytes <= maxNewestBytes*7/8 {
			return
		}
		if t != keep {
			w.trim(t, 0)
			w.bytes -= entryBytes + len(name)
			delete(w.tables, name)
		}
	}
}
