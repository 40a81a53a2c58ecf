package tables

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/lakecache/lakecache/lake"
)

func TestNewsIsToldOnceAndOldTablesAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set := New(nil, func(Sighting, bool) {})
		for _, folder := range []lake.Path{"m/a", "m/b", "m/a", "m/\xff"} {
			set.Add(Sighting{folder, time.Now()})
		}
		first, next := set.Since(0, 1)
		rest, next := set.Since(next, 10)
		if len(first) != 1 || len(rest) != 1 || rest[0].Folder != "m/b" {
			t.Fatalf("the news is %v and %v", first, rest)
		}
		time.Sleep(keepFor)
		set.Add(Sighting{"m/b", time.Now()})
		set.Expire()
		set.Add(first[0]) // from a peer that has yet to forget it
		if news, _ := set.Since(next, 10); len(news) != 1 || set.Has("m/a") || !set.Has("m/b") {
			t.Errorf("the news is %v", news)
		}
	})
}
