package catalog

import (
	"testing"
	"time"
	"unsafe"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/meta"
)

func TestAnEntryIsSmall(t *testing.T) {
	if entry, described := unsafe.Sizeof(Entry{}), unsafe.Sizeof(description{}); entry > 112 || described > 32 {
		t.Errorf("an entry takes %d bytes, and its description %d", entry, described)
	}
	locked := func(until string) description {
		return describe("b", lake.Info{Headers: lake.Headers("Content-Type: a/b\r\nx-amz-object-lock-retain-until-date: " + until + "\r\n")})
	}
	if locked("2030-01-01T00:00:01Z").traits != locked("2030-01-01T00:00:02Z").traits {
		t.Error("objects that differ only in their retention share nothing")
	}
}

func TestAnEntryKeepsAnyTime(t *testing.T) {
	for _, at := range []time.Time{{}, time.Unix(0, 0), time.Unix(-1, 5), time.Unix(1e9, 999), time.Date(9999, 1, 1, 0, 0, 0, 7, time.UTC)} {
		if got := New().Load(meta.Record{URI: "file:///k", Info: lake.Info{ModTime: at}}).Info().ModTime; !got.Equal(at) {
			t.Errorf("%v comes back as %v", at, got)
		}
	}
}
