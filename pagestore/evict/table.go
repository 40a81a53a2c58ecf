package evict

import (
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/lakecache/lakecache/internal/partition"
)

const (
	tableLevels = 3
	// idleTables is how many tables that hold no entry are remembered.
	idleTables = 1024
	// rankedPartitions is how many of a table's newest partitions are told apart from the rest.
	rankedPartitions = 32
)

// A scope is what an account's name says of its entries.
type scope struct {
	table   *table
	ordinal int64 // its partition's date or number
	ordered bool
}

type table struct {
	hash     uint32
	accounts int                     // those that point to it
	newest   atomic.Pointer[[]int64] // the ordinals of its newest partitions, ascending; replaced whole
}

type tables struct {
	byName map[string]*table
	limit  int // at this many, the idle ones are forgotten
}

// scope reads an account's name, and notes its partition as seen.
func (ts *tables) scope(account string) scope {
	rest := account
	for range tableLevels {
		_, rest, _ = strings.Cut(rest, "/")
	}
	s := scope{table: ts.get(strings.TrimSuffix(account[:len(account)-len(rest)], "/"))}
	if s.ordinal, s.ordered = partition.Parse(rest).Ordinal(); s.ordered {
		s.table.see(s.ordinal)
	}
	return s
}

func (ts *tables) get(name string) *table {
	if t := ts.byName[name]; t != nil {
		return t
	}
	if ts.byName == nil {
		ts.byName = map[string]*table{}
	}
	if len(ts.byName) >= ts.limit {
		maps.DeleteFunc(ts.byName, func(_ string, t *table) bool { return t.accounts == 0 })
		ts.limit = 2*len(ts.byName) + idleTables
	}
	t := &table{hash: uint32(xxhash.Sum64String(name))}
	t.newest.Store(new([]int64))
	ts.byName[strings.Clone(name)] = t
	return t
}

func (t *table) see(ordinal int64) {
	newest := *t.newest.Load()
	if i, known := slices.BinarySearch(newest, ordinal); !known && (i > 0 || len(newest) < rankedPartitions) {
		newest = slices.Concat(newest[:i], []int64{ordinal}, newest[i:])
		t.newest.Store(new(newest[max(len(newest)-rankedPartitions, 0):]))
	}
}

// lag grades how many newer partitions the table has, from 1 for none. It is 0 if they have no order, or
// there is only one.
func (s scope) lag() uint32 {
	if !s.ordered {
		return 0
	}
	newest := *s.table.newest.Load()
	if len(newest) < 2 {
		return 0
	}
	i, known := slices.BinarySearch(newest, s.ordinal)
	if known {
		i++
	}
	behind := len(newest) - i
	switch {
	case behind < 8:
		return uint32(1 + behind)
	case behind < 14:
		return 9
	case behind < 31:
		return 10
	}
	return 11
}
