package s3api

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin/origintest"
)

func TestRanges(t *testing.T) {
	f := newFixture(t)
	f.put("ten", []byte("0123456789"))
	f.put("empty", nil)
	for header, want := range map[string]struct{ body, contentRange string }{
		"bytes=2-4": {"234", "2-4"}, "bytes=0-0": {"0", "0-0"}, "bytes=7-": {"789", "7-9"}, "bytes=-2": {"89", "8-9"},
		"bytes=8-99": {"89", "8-9"}, "bytes=-99": {"0123456789", "0-9"}, "Bytes= 09-99999999999999999999": {"9", "9-9"},
	} {
		f.do("GET /lake/ten", "Range: "+header).want(206, want.body).wantHeader("Content-Range", "bytes "+want.contentRange+"/10")
		f.do("HEAD /lake/ten", "Range: "+header).want(206, "").wantHeader("Content-Length", fmt.Sprint(len(want.body)))
	}
	for _, header := range []string{"bytes=10-", "bytes=10-20", "bytes=5-2", "bytes=-0", "bytes=99999999999999999999-"} {
		f.do("GET /lake/ten", "Range: "+header).wantError(416, "InvalidRange", "10 bytes").wantHeader("Content-Range", "bytes */10")
	}
	for _, header := range []string{"", "bytes=", "bytes=-", "bytes=a-b", "bytes=0-1,3-4", "rows=0-1", "bytes=+1-2"} {
		f.do("GET /lake/ten", "Range: "+header).want(200, "0123456789")
	}
	f.do("GET /lake/empty").want(200, "").wantHeader("Content-Length", "0")
	f.do("GET /lake/empty", "Range: bytes=-5").want(200, "")
	f.do("GET /lake/empty", "Range: bytes=0-").wantError(416, "InvalidRange", "")
}

func TestRandomRangesMixHitsAndMisses(t *testing.T) {
	f := newFixture(t)
	content := origintest.Bytes(1, 40*pageBytes+123)
	f.put("file", content)
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		off := random.IntN(len(content))
		end := min(off+1+random.IntN(1<<random.IntN(19)), len(content))
		f.do("GET /lake/file", fmt.Sprintf("Range: bytes=%d-%d", off, end-1)).want(206, string(content[off:end]))
	}
	f.do("GET /lake/file").want(200, string(content))
}

func TestAwkwardNames(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"a b", "100%", "%2e%2e", "a+b", "day=1/x", "a?b#c&d", "日本語", "<b>\"'", "line\nbreak", `back\slash`, "...", "..x"} {
		f.put(name, []byte(name))
		f.do("GET /lake/"+escapeKey(name)).want(200, name)
	}
	f.do("GET /lake/a+b").want(200, "a+b")
	f.do("GET /lake/day=1%2Fx?x-id=GetObject").want(200, "day=1/x")
	f.do("GET /lake/a+b?nocache=1766699162").want(200, "a+b")
	f.do("GET /lake/日本語").want(200, "日本語")
	f.do("GET /lake/%3Cb%3E%0D%0A").wantError(404, "NoSuchKey", "").wantParts(404, "<Key>&lt;b&gt;&#xD;&#xA;</Key>")
}

func TestReadErrors(t *testing.T) {
	f := newFixture(t)
	f.put("folder/file", []byte("content"))
	outside := filepath.Join(t.TempDir(), "outside")
	must(t, os.WriteFile(outside, []byte("content"), 0o644))
	must(t, os.Symlink(outside, filepath.Join(f.dir, "out")))

	for _, c := range []struct {
		target        string
		status        int
		code, message string
	}{
		{"/lake/missing", 404, "NoSuchKey", "missing"},
		{"/lake/folder", 404, "NoSuchKey", "is a folder"},
		{"/lake/folder/", 404, "NoSuchKey", "folder"},
		{"/lake/folder/file/", 404, "NoSuchKey", "slash"},
		{"/lake/folder/file%2F", 404, "NoSuchKey", "slash"},
		{"/nowhere/file", 404, "NoSuchBucket", "nowhere"},
		{"/nowhere", 404, "NoSuchBucket", "nowhere"},
		{"/lake/out", 403, "AccessDenied", ""},
		{"/lake/folder/../folder/file", 400, "InvalidArgument", `".."`},
		{"/lake/folder/%2e%2E/folder/file", 400, "InvalidArgument", `".."`},
		{"/lake/folder%2f.%2e%2ffolder/file", 400, "InvalidArgument", `".."`},
		{"/lake/./folder/file", 400, "InvalidArgument", `"."`},
		{"/lake//folder/file", 400, "InvalidArgument", "empty"},
		{"/lake/folder/file%00", 400, "InvalidArgument", "UTF-8"},
		{"/lake/%c0%ae%c0%ae/file", 400, "InvalidArgument", "UTF-8"},
		{"/lake/100%", 400, "InvalidURI", "%25"},
		{"/lake/" + strings.Repeat("x/", lake.MaxPathBytes/2), 400, "InvalidArgument", "limit of 4096"},
		{"/lake/folder/file?acl", 501, "NotImplemented", "GetObjectAcl"},
		{"/lake/folder/file?torrent", 501, "NotImplemented", "torrent"},
		{"/lake/folder/file?versionId=1", 404, "NoSuchVersion", "versionId"},
		{"/lake/folder/file?partNumber=2", 416, "InvalidPartNumber", "partNumber"},
		{"/lake?versions", 501, "NotImplemented", "ListObjectVersions"},
		{"/lake?policy", 501, "NotImplemented", "policy"},
	} {
		f.do("GET "+c.target).wantError(c.status, c.code, c.message)
		f.do("HEAD "+c.target).wantError(c.status, c.code, c.message)
	}
	f.do("PATCH /lake/folder/file").wantError(405, "MethodNotAllowed", "PATCH")
	f.do("GET /lake/folder/file", "X-Pad: "+strings.Repeat("x", 32<<10)).wantError(431, "RequestHeaderSectionTooLarge", "32 KiB")
	f.do("GET /lake/folder/file").want(200, "content")
}

func TestConditions(t *testing.T) {
	f := newFixture(t)
	f.put("file", []byte("content"))
	modified := time.Unix(1e9, 5e8)
	must(t, os.Chtimes(filepath.Join(f.dir, "file"), modified, modified))
	then, before := modified.UTC().Format(http.TimeFormat), modified.Add(-time.Second).UTC().Format(http.TimeFormat)
	tag := f.do("HEAD /lake/file").wantHeader("Last-Modified", then).header.Get("ETag")

	for headers, status := range map[string]int{
		"If-Match: " + tag: 200, `If-Match: "x", ` + tag: 200, "If-Match: " + strings.Trim(tag, `"`): 200, "If-Match: *": 200,
		`If-Match: "x"`: 412, "If-Match: W/" + tag: 412,
		"If-None-Match: " + tag: 304, "If-None-Match: W/" + tag: 304, "If-None-Match: *": 304, `If-None-Match: "x"`: 200,
		"If-Modified-Since: " + then: 304, "If-Modified-Since: " + before: 200, "If-Modified-Since: soon": 200,
		"If-Unmodified-Since: " + then: 200, "If-Unmodified-Since: " + before: 412,
		"If-Match: " + tag + "\nIf-Unmodified-Since: " + before: 200,
		"If-None-Match: \"x\"\nIf-Modified-Since: " + then:      200,
		"Range: bytes=1-2\nIf-Range: " + tag:                    206,
		"Range: bytes=1-2\nIf-Range: \"x\"":                     200,
		"Range: bytes=99-\nIf-Match: \"x\"":                     412,
	} {
		if a := f.do("GET /lake/file", strings.Split(headers, "\n")...); a.status != status || a.err != nil {
			t.Errorf("%q: got %d, %v; want %d", headers, a.status, a.err, status)
		}
	}
}

// The fixture trusts a stat for an hour, so each of these is the only reason to ask again.
func TestWhatForcesAStat(t *testing.T) {
	f := newFixture(t)
	stale := func(key string) (newTag string) {
		f.put(key, []byte("old"))
		f.warm(lake.Path("lake/" + key))
		f.put(key, []byte("newer"))
		f.do("GET /lake/"+key).want(200, "old")
		info, err := f.origin.Stat(t.Context(), key)
		must(t, err)
		return info.Tag
	}
	f.do("GET /lake/a", "If-Match: "+stale("a")).want(200, "newer")
	f.do("GET /lake/b", "Range: bytes=0-0", "If-Range: "+stale("b")).want(206, "n")
	stale("c")
	f.do("GET /lake/c", "Range: bytes=3-").want(206, "er")
	stale("d")
	f.do("GET /lake/d", "Range: bytes=1-3").want(206, "ewe")
	tag := stale("e")
	f.do("GET /lake?prefix=e").wantParts(200, tag)
	f.do("HEAD /lake/e").wantHeader("ETag", `"`+tag+`"`)
}

func TestChangeBeforeTheFirstByte(t *testing.T) {
	f := newFixture(t)
	f.put("file", []byte("old"))
	oldTag := f.do("HEAD /lake/file").header.Get("ETag")
	f.put("file", []byte("newer"))
	if a := f.do("GET /lake/file").want(200, "newer"); a.header.Get("ETag") == oldTag {
		t.Error("new bytes came under the old ETag")
	}

	f.put("restless", []byte("content"))
	var reads atomic.Int64
	f.origin.onRead(func(context.Context, int64) error { reads.Add(1); return lake.ErrChanged })
	f.do("GET /lake/restless").wantError(503, "ServiceUnavailable", "file changed")
	if reads.Load() != maxOpens {
		t.Errorf("%d reads, want %d", reads.Load(), maxOpens)
	}
}

func TestOriginFailure(t *testing.T) {
	f := newFixture(t)
	content := origintest.Bytes(1, 2*pageBytes)
	f.put("file", content)
	eventually(t, "the first page to be cached", func() bool {
		f.do("GET /lake/file", fmt.Sprint("Range: bytes=0-", pageBytes-1)).want(206, string(content[:pageBytes]))
		return len(f.node.ExtentsOf("lake/file")) > 0
	})

	f.origin.onRead(func(context.Context, int64) error { return fmt.Errorf("%w: as staged", lake.ErrOrigin) })
	f.do("GET /lake/file", "Range: bytes=-9").wantError(503, "ServiceUnavailable", "as staged")
	if a := f.do("GET /lake/file"); a.err == nil {
		t.Errorf("a failure after the first page gave a clean %d with %d bytes", a.status, len(a.body))
	}

	var reads atomic.Int64
	f.origin.onRead(func(context.Context, int64) error { reads.Add(1); return lake.ErrChanged })
	if a := f.do("GET /lake/file"); a.err == nil || reads.Load() != 1 {
		t.Errorf("a change after the first page gave %d, %v, after %d reads", a.status, a.err, reads.Load())
	}
}

func TestClientLeavesDuringAMiss(t *testing.T) {
	f := newFixture(t)
	f.put("file", []byte("content"))
	ctx, leave := context.WithCancel(t.Context())
	f.origin.onRead(func(context.Context, int64) error {
		leave()
		<-t.Context().Done()
		return lake.ErrOrigin
	})
	f.send(f.request("GET /lake/file", "").WithContext(ctx))
	eventually(t, "the request to end while the origin hangs", func() bool { return len(f.audit.take()) > 0 })
}

func TestReadContext(t *testing.T) {
	f := newFixture(t).requireKeys()
	for _, key := range []string{"sales/t/a", "sales/t/b", "sales/t/c"} {
		f.put(key, []byte("content"))
	}
	f.doAs("sales", "GET /lake/sales/t/a", "X-Query-Id: q1", "X-Cache-Here: True").want(200, "content")
	f.doAs("sales", "GET /lake/sales/t/a", "X-Query-Id: q2", "Range: bytes=-2").want(206, "nt")
	f.doAs("sales", "GET /lake/sales/t/a").want(200, "content")
	for id, want := range map[string]int64{"q1": 7, "q2": 2} {
		if figures, _ := f.node.Query(id); figures.Delivered() != want {
			t.Errorf("query %s read %d bytes, want %d", id, figures.Delivered(), want)
		}
	}

	for id, c := range map[string]struct {
		path lake.Path
		want lake.Scope
	}{"admin": {"lake/sales/t/b", "db/s/t"}, "sales": {"lake/sales/t/c", "lake/sales/t"}} {
		f.doAs(id, "GET /"+string(c.path), "X-Scope: DB/s/t").want(200, "content")
		eventually(t, "the file to be cached", func() bool { return len(f.node.ExtentsOf(c.path)) > 0 })
		if got := f.node.ExtentsOf(c.path)[0].Scope; got != c.want {
			t.Errorf("key %s cached under %q, want %q", id, got, c.want)
		}
	}

	for header, message := range map[string]string{
		"X-Query-Id: " + strings.Repeat("q", 257): "256 bytes", "X-Query-Id: \xff": "UTF-8", "X-Cache-Here: maybe": "true or false",
		"X-Scope: a//b": "scope", "X-Version-Length: 7": "X-Version-ETag", "X-Version-Mtime: 1": "X-Version-Length",
	} {
		f.doAs("admin", "GET /lake/sales/t/a", header).wantError(400, "InvalidArgument", message)
	}
}

func TestNamedVersion(t *testing.T) {
	f := newFixture(t)
	f.put("file", []byte("old"))
	f.warm("lake/file")
	info, err := f.origin.Stat(t.Context(), "file")
	must(t, err)
	f.put("file", []byte("newer"))

	calls := f.origin.calls.Load()
	f.do("GET /lake/file", `X-Version-ETag: "`+info.Tag+`"`, "X-Version-Length: 3").want(200, "old")
	f.do("GET /lake/file", fmt.Sprint("X-Version-Mtime: ", info.ModTime.UnixMilli()), "X-Version-Length: 3").want(200, "old")
	if f.origin.calls.Load() != calls {
		t.Error("a hit that named its version called the origin")
	}
	f.do("GET /lake/file", "X-Version-ETag: other", "X-Version-Length: 3").wantError(412, "PreconditionFailed", "file changed")
}
