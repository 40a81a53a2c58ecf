package webhdfs_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/lakecache/lakecache/internal/serve/webhdfs"
	"github.com/lakecache/lakecache/lake"
)

func TestNamesStayText(t *testing.T) {
	f := start(t)
	for i, name := range []string{"a b", "a+b", "day=2024-01-31 00%3A00", "50%", "a;b,c", "q?x#y&op=DELETE", `<i>"\`, "line\nbreak", "表🙂"} {
		folder := fmt.Sprintf("/lake/%d/", i)
		f.put(folder+name, []byte(name))
		expect(t, "listed", f.get(folder+"?op=LISTSTATUS").field("FileStatuses", "FileStatus", "pathSuffix"), "["+name+"]")
		expect(t, "read", string(f.get(folder+url.PathEscape(name)+"?op=OPEN").body), name)
	}
}

func TestStatusesAndListings(t *testing.T) {
	f := start(t)
	for _, name := range []string{"t/b", "t/a/x", "t/a.c"} {
		f.put("lake/"+name, []byte(name))
	}
	f.check(os.Mkdir(filepath.Join(f.dir, "lake/t/empty"), 0o755))
	f.check(os.Symlink("..", filepath.Join(f.dir, "lake/t/a/loop")))
	f.check(os.Chmod(filepath.Join(f.dir, "lake/t/b"), 0o640))
	f.check(os.Chtimes(filepath.Join(f.dir, "lake/t/b"), time.Time{}, time.UnixMilli(1700000000123)))

	status := f.get("/lake/t/b?op=GETFILESTATUS")
	for name, want := range map[string]string{"type": "FILE", "length": "3", "permission": "640", "modificationTime": "1700000000123", "blockSize": "67108864", "pathSuffix": ""} {
		expect(t, name, status.field("FileStatus", name), want)
	}
	expect(t, "a file's listing", f.get("/lake/t/b?op=LISTSTATUS").field("FileStatuses", "FileStatus"), "["+status.field("FileStatus")+"]")
	expect(t, "the root", f.get("?op=GETFILESTATUS").field("FileStatus", "type"), "DIRECTORY")
	expect(t, "types", f.get("/lake/t?op=LISTSTATUS").field("FileStatuses", "FileStatus", "type"), "[DIRECTORY FILE FILE DIRECTORY]")
	expect(t, "an empty folder", f.get("/lake/t/empty?op=LISTSTATUS").field("FileStatuses", "FileStatus"), "[]")
	for after, want := range map[string]string{"": "[a a.c b empty]", "a.c": "[b empty]", "z": "[]"} {
		a := f.get("/lake/t?op=LISTSTATUS_BATCH&startAfter=" + after)
		expect(t, "after "+after, a.field("DirectoryListing", "partialListing", "FileStatuses", "FileStatus", "pathSuffix"), want)
		expect(t, "remaining", a.field("DirectoryListing", "remainingEntries"), "0")
	}
	for path, want := range map[string]string{"/lake/t": "3 3 13", "/lake/t/a/loop": "3 3 13", "/lake/t/b": "0 1 3", "/": "6 5 25"} {
		a := f.get(path + "?op=GETCONTENTSUMMARY")
		got := a.field("ContentSummary", "directoryCount") + " " + a.field("ContentSummary", "fileCount") + " " + a.field("ContentSummary", "length")
		expect(t, "summary of "+path, got, want)
	}
	for _, op := range []string{"GETFILESTATUS", "LISTSTATUS", "LISTSTATUS_BATCH", "GETCONTENTSUMMARY", "GET_BLOCK_LOCATIONS", "CHECKACCESS&fsaction=r--"} {
		expect(t, op, f.get("/lake/none?op="+op).refusal(), "404 FileNotFoundException")
	}
	expect(t, "reading", fmt.Sprint(f.get("/lake/t?op=CHECKACCESS&fsaction=r-x").status), "200")
	expect(t, "writing", f.get("/lake/t?op=CHECKACCESS&fsaction=rw-").refusal(), denied)
	expect(t, "an operation that is lacking", f.get("/lake/t?op=GETACLSTATUS").refusal(), invalid)
}

func TestSectionsAreBlocks(t *testing.T) {
	f := start(t, func(cfg *webhdfs.Config) {
		cfg.Locate = func(p lake.Path, section int64) []webhdfs.Host {
			return []webhdfs.Host{{Name: fmt.Sprint(p.Key(), section), IP: "127.0.0.2", Port: 7}, {IP: "127.0.0.3", Port: 7}}
		}
	})
	f.put("lake/w", nil)
	f.put("lake/empty", nil)
	f.check(os.Truncate(filepath.Join(f.dir, "lake/w"), 2*lake.SectionBytes+5))
	for query, want := range map[string]string{
		"w?":                          "[0 67108864 134217728] [67108864 67108864 5] [[w0 127.0.0.3] [w1 127.0.0.3] [w2 127.0.0.3]]",
		"w?offset=0&length=67108864":  "[0] [67108864] [[w0 127.0.0.3]]",
		"w?offset=134217727&length=2": "[67108864 134217728] [67108864 5] [[w1 127.0.0.3] [w2 127.0.0.3]]",
		"w?offset=134217733":          "[] [] []",
		"empty?length=0":              "[] [] []",
	} {
		a := f.get("/lake/" + query + "&op=GETFILEBLOCKLOCATIONS")
		newer := func(name string) string { return a.field("BlockLocations", "BlockLocation", name) }
		expect(t, query, newer("offset")+" "+newer("length")+" "+newer("hosts"), want)

		b := f.get("/lake/" + query + "&op=GET_BLOCK_LOCATIONS")
		older := func(names ...string) string {
			return b.field(append([]string{"LocatedBlocks", "locatedBlocks"}, names...)...)
		}
		expect(t, query, older("startOffset")+" "+older("block", "numBytes")+" "+older("locations", "hostName"), want)
	}
	expect(t, "a folder", f.get("/lake?op=GET_BLOCK_LOCATIONS").refusal(), "404 FileNotFoundException")
}

func TestAReadIsNoOlderThanTheListingBeforeIt(t *testing.T) {
	f := start(t)
	f.get("/lake/file?op=OPEN")
	f.put("lake/file", []byte("new"))
	expect(t, "trusting the last stat", string(f.get("/lake/file?op=OPEN").body), "in lake")
	expect(t, "listed", f.get("/lake?op=LISTSTATUS").field("FileStatuses", "FileStatus", "length"), "[3]")
	expect(t, "after the listing", string(f.get("/lake/file?op=OPEN").body), "new")
}
