package listings

import (
	"fmt"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/versions"
	"github.com/lakecache/lakecache/origin"
)

func TestAChangeDropsWhatCouldShowIt(t *testing.T) {
	for changed, want := range map[string]bool{
		"s3://b/t/d=1/f": false, "s3://b/t/f": false, "s3://b/t": false, "s3://b": false, "": false,
		"s3://b/t2/f": true, "s3://b/f": true,
	} {
		for _, underWay := range []bool{false, true} {
			table := versions.New(versions.Config{SaveDoubt: func(string, time.Time) {}})
			c, key := New(1<<20, table.DoubtedSince), Key{Folder: "s3://b/t"}
			change := func() { table.Doubt(changed); c.Drop(changed) }
			end, kept := c.Begin(key), &Kept{origin.Listing{Entries: make([]lake.Entry, 1)}, table.Now()}
			if underWay {
				change()
			}
			if end(kept); !underWay {
				change()
			}
			if got := c.Get(key, time.Hour) != nil; got != want {
				t.Errorf("after a change of %q, under way %v: kept is %v", changed, underWay, got)
			}
		}
	}
}

func TestMemoryIsBounded(t *testing.T) {
	table := versions.New(versions.Config{})
	c := New(1<<20, table.DoubtedSince)
	for i := range 1000 {
		c.Begin(Key{Folder: fmt.Sprint(i)})(&Kept{origin.Listing{Entries: make([]lake.Entry, 100)}, table.Now()})
		c.Begin(Key{Folder: fmt.Sprint("failed", i)})(nil)
		if c.Get(Key{Folder: "0"}, time.Hour) == nil {
			t.Fatal("the listing in use was dropped")
		}
	}
	if c.usedBytes > 1<<20 || len(c.folders) != c.order.Len() || len(c.folders) > 1<<20/(100*entryBytes) {
		t.Errorf("%d bytes in %d folders", c.usedBytes, len(c.folders))
	}
}
