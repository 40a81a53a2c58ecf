package catalog

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/meta"
)

func TestRefreshOutlastsARestart(t *testing.T) {
	const ann, bob lake.Headers = "Content-Type: a/b\r\nx-amz-meta-owner: ann\r\n", "Content-Type: a/b\r\nx-amz-meta-owner: bob\r\n"
	version, summed := lake.Version{Tag: "v1", Length: 1}, ann.WithChecksums("x-amz-checksum-crc32: 1\r\n")
	path, record := filepath.Join(t.TempDir(), "meta.db"), meta.Record{URI: "s3://b/k", Scope: "b", Info: lake.Info{Version: version}}
	for i, step := range []struct {
		version    lake.Version
		said, want lake.Headers
	}{
		{version, ann, ann},
		{version, summed, summed},
		{version, ann, summed}, // a range's answer has no checksums
		{version, "", summed},  // nor has an earlier release any headers
		{lake.Version{Tag: "v2"}, bob, summed},
		{version, bob, bob},
	} {
		c, db := New(), meta.Open(path, nil, func(meta.Record) {})
		e := c.Load(record)
		c.Attach(nil, db)
		c.Refresh(e, lake.Info{Version: step.version, ModTime: time.Unix(1e9, 0), Headers: step.said})
		if err := db.Close(); err != nil {
			t.Fatal(err)
		}
		if err := meta.Open(path, nil, func(r meta.Record) { record = r }).Close(); err != nil {
			t.Fatal(err)
		}
		if e.Info().Headers != step.want || record.Info.Headers != step.want || record.Scope != "b" || record.Info.ModTime.Unix() != 1e9 {
			t.Errorf("step %d: the entry has %q, and the record is %+v", i, e.Info().Headers, record)
		}
	}
}
