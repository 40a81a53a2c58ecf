package webhdfs_test

import (
	"bufio"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/internal/serve/webhdfs"
)

const denied, invalid = "403 AccessControlException", "400 IllegalArgumentException"

// bothSteps calls an operation with all the parameters that any needs, as step one and as step two.
func bothSteps(f *fixture, op webhdfs.Operation, path, destination, want string) {
	f.Helper()
	for _, step := range []string{"", "&data=true", "&data=true&version=6:x&offset=1"} {
		target := path + "?op=" + op.Name + "&fsaction=r--&destination=" + destination + step
		expect(f, target, f.do(op.Method, target, "").refusal(), want)
	}
}

func TestEveryOperationRefusesOutsideNetworks(t *testing.T) {
	f := start(t, func(cfg *webhdfs.Config) { cfg.Allow = []netip.Prefix{netip.MustParsePrefix("127.9.0.0/16")} })
	for _, op := range webhdfs.Operations() {
		bothSteps(f, op, "/rw/file", "/rw/new", denied)
		bothSteps(f, op, "/", "/rw/new", denied)
	}
	request, err := http.NewRequest(http.MethodGet, f.url("/lake/file?op=OPEN"), nil)
	f.check(err)
	request.Header.Set("X-Forwarded-For", "127.9.0.1")
	expect(t, "with a forwarding header", f.send(request).refusal(), denied)
	expect(t, "writes", f.events.take(), "")
}

func TestEveryOperationKeepsToTheNamedMounts(t *testing.T) {
	f := start(t)
	f.check(os.Symlink("../pii/file", filepath.Join(f.dir, "lake/link")))
	f.check(os.Symlink(filepath.Join(f.dir, "pii"), filepath.Join(f.dir, "lake/folder")))
	for _, op := range webhdfs.Operations() {
		if !op.UsesPath {
			if a := f.do(op.Method, "/pii/file?op="+op.Name, ""); a.status != http.StatusOK || string(a.body) != string(f.do(op.Method, "/?op="+op.Name, "").body) {
				t.Errorf("%s depends on its path: %d %s", op.Name, a.status, a.body)
			}
			continue
		}
		for _, path := range []string{"/pii/file", "/pii", "/rw_pii/file", "/RW/file", "/lake/link", "/lake/folder/file"} {
			bothSteps(f, op, path, "/rw/new", denied)
		}
		for _, path := range []string{"/rw/../pii/file", "/rw/%2e%2E/pii/file", "/rw/..%2Fpii/file", "/rw//file", "/rw/%00", "/rw/" + strings.Repeat("x", 5000)} {
			bothSteps(f, op, path, "/rw/new", invalid)
		}
		if op.Changes {
			bothSteps(f, op, "/lake/file", "/rw/new", denied)
			bothSteps(f, op, "/", "/rw/new", denied)
			expect(t, op.Name+" by GET", f.get("/rw/file?destination=/rw/new&op="+op.Name).refusal(), invalid)
		}
	}
	rename := webhdfs.Operation{Name: "RENAME", Method: http.MethodPut}
	for destination, want := range map[string]string{"/pii/new": denied, "/lake/new": denied, "/": denied, "/rw/../pii/new": invalid, "new": invalid, "": invalid} {
		bothSteps(f, rename, "/rw/file", destination, want)
	}
	expect(t, "writes", f.events.take(), "")
	expect(t, "the root", f.get("/?op=LISTSTATUS").field("FileStatuses", "FileStatus", "pathSuffix"), "[lake rw]")
	expect(t, "a folder with links", f.get("/lake?op=LISTSTATUS").field("FileStatuses", "FileStatus", "pathSuffix"), "[file]")
	if message := f.do(http.MethodPut, "/lake/new?op=MKDIRS", "").field("RemoteException", "message"); !strings.Contains(message, "read-only") {
		t.Errorf("a write to a read-only mount says: %s", message)
	}
}

func TestAWebPageCannotWrite(t *testing.T) {
	f := start(t)
	request, err := http.NewRequest(http.MethodPost, f.url("/rw/file?op=APPEND&data=true"), strings.NewReader("x"))
	f.check(err)
	request.Header.Set("Sec-Fetch-Site", "cross-site")
	expect(t, "the answer", f.send(request).refusal(), denied)
}

func TestMountsMustBeNamed(t *testing.T) {
	start(t, func(cfg *webhdfs.Config) {
		for _, mounts := range [][]string{nil, {"lake", "typo"}} {
			if _, err := webhdfs.New(webhdfs.Config{Node: cfg.Node, Mounts: mounts}); err == nil || !strings.Contains(err.Error(), "--webhdfs-mount") {
				t.Errorf("%v: got %v", mounts, err)
			}
		}
	})
}

func TestAudit(t *testing.T) {
	var log lockedBuffer
	f := start(t, func(cfg *webhdfs.Config) { cfg.Guard = auth.NewGuard(slog.New(slog.NewTextHandler(&log, nil))) })
	f.get("/lake/file?op=GETFILESTATUS&user.name=ann&delegation=hush")
	f.do(http.MethodPut, "/rw/file?op=RENAME&destination=/pii/a%0Ab", "")
	text := log.take()
	for _, want := range []string{
		"msg=allowed who=unverified:ann from=127.0.0.1 protocol=webhdfs op=GETFILESTATUS path=lake/file\n",
		`msg=refused who="" from=127.0.0.1 protocol=webhdfs op=RENAME path=rw/file why=`,
		`op="RENAME to" path="pii/a\nb" why=`,
	} {
		if !strings.Contains(text, want) || strings.Contains(text, "hush") {
			t.Errorf("want %s in:\n%s", want, text)
		}
	}
}

func TestSlowAndGreedyClientsAreDropped(t *testing.T) {
	f := start(t, func(cfg *webhdfs.Config) { cfg.IdleTimeout = 100 * time.Millisecond })
	for _, sent := range []string{"GET /webhdfs/v1/?op=LISTSTATUS HTTP/1.1\r\nHost:", "PUT /webhdfs/v1/rw/a?op=MKDIRS HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n"} {
		if _, err := io.ReadAll(f.raw(sent)); os.IsTimeout(err) {
			t.Errorf("still open after %q", sent)
		}
	}

	f = start(t, func(cfg *webhdfs.Config) { cfg.StallTimeout = 200 * time.Millisecond })
	status, _ := bufio.NewReader(f.raw("GET / HTTP/1.1\r\nHost: x\r\nX: " + strings.Repeat("x", 32<<10) + "\r\n\r\n")).ReadString('\n')
	expect(t, "huge headers", status, "HTTP/1.1 431 Request Header Fields Too Large\r\n")

	_, _ = io.ReadAll(f.raw("PUT /webhdfs/v1/rw/a?op=CREATE&data=true HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n123"))
	expect(t, "a stalled upload", f.events.take(), "broken a [];changed [rw/a];")

	content := randomBytes(1, 16<<20)
	f.put("lake/big", content)
	stalled := f.raw("GET /webhdfs/v1/lake/big?op=OPEN&data=true HTTP/1.1\r\nHost: x\r\n\r\n")
	_, _ = stalled.Read(make([]byte, 1))
	f.drain()
	if n, _ := io.Copy(io.Discard, stalled); n >= int64(len(content)) {
		t.Errorf("the stalled reader still got %d bytes", n)
	}
}

// FuzzRequest holds that any target gets an answer in Hadoop's form, and nothing of the hidden mount.
func FuzzRequest(f *testing.F) {
	server := start(f)
	f.Add("/lake/file?op=OPEN&offset=1&length=9223372036854775807")
	f.Add("/lake/%2e%2e/pii/file?Op=open&noredirect=true")
	f.Add("/lake/file?op=GET_BLOCK_LOCATIONS&offset=9223372036854775807&length=9223372036854775807")
	f.Fuzz(func(t *testing.T, target string) {
		request, err := http.NewRequest(http.MethodGet, server.url(target), nil)
		if err != nil || strings.Contains(target, " ") || len(target) > 8<<10 {
			return
		}
		a := server.send(request)
		brokenOff := a.status == http.StatusOK && strings.Contains(strings.ToLower(target), "version=")
		if a.err != nil && !brokenOff || string(a.body) == "in pii" || a.status >= 400 && !strings.HasSuffix(a.refusal(), "Exception") {
			t.Fatalf("got %d %q, %v", a.status, a.body, a.err)
		}
	})
}
