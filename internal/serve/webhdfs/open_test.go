package webhdfs_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"syscall"
	"testing"
)

// opened returns the URL that Hadoop's client keeps for an open file, and adds offsets to.
func (f *fixture) opened(path string) string {
	return f.get(path + "?op=OPEN&noredirect=true&user.name=ann&buffersize=4096").field("Location")
}

func TestRandomRanges(t *testing.T) {
	f, content := start(t), randomBytes(1, 9*pageBytes+123)
	f.put("lake/big", content)
	opened := f.opened("/lake/big")
	if !strings.HasPrefix(opened, f.url("/lake/big?")) || f.origin.reads.Load() > 0 {
		t.Fatalf("step one leads to %s, after %d origin reads", opened, f.origin.reads.Load())
	}
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		off, n := random.IntN(len(content)), random.IntN(3*pageBytes)
		target, want := fmt.Sprintf("%s&offset=%d", opened, off), content[off:]
		switch seed % 3 {
		case 0:
			target, want = fmt.Sprintf("/lake/big?op=OPEN&offset=%d&length=%d", off, n), want[:min(n, len(want))]
		case 1:
			target = fmt.Sprintf("/lake/big?OP=open&Offset=%d", off)
		}
		if a := f.get(target); a.err != nil || !bytes.Equal(a.body, want) || a.header.Get("Content-Length") != fmt.Sprint(len(want)) {
			t.Fatalf("seed %d: %s gave %d bytes, want %d: %v", seed, target, len(a.body), len(want), a.err)
		}
	}
}

func TestOpenAtTheEdges(t *testing.T) {
	f := start(t)
	f.put("lake/empty", nil)
	for target, want := range map[string]string{
		"/lake/empty?op=OPEN":                                    "",
		"/lake/file?op=OPEN&length=0":                            "",
		"/lake/file?op=OPEN&offset=3&length=9223372036854775807": "lake",
		f.opened("/lake/file") + "&offset=7":                     "",
	} {
		a := f.get(target)
		expect(t, target, fmt.Sprint(a.status, string(a.body), a.err), "200"+want+"<nil>")
	}
	for target, want := range map[string]string{
		"/lake/file?op=OPEN&offset=7":                     "403 IOException",
		"/lake/file?op=OPEN&offset=-1":                    invalid,
		"/lake/file?op=OPEN&length=many":                  invalid,
		"/lake/file?op=OPEN&noredirect=perhaps":           invalid,
		"/lake/file?op=OPEN&data=true&version=x&offset=1": invalid,
		"/lake/none?op=OPEN":                              "404 FileNotFoundException",
		"/lake?op=OPEN":                                   "404 FileNotFoundException",
		"/?op=OPEN":                                       "404 FileNotFoundException",
	} {
		expect(t, target, f.get(target).refusal(), want)
	}
}

func TestAChangeBeforeTheFirstByteIsNoError(t *testing.T) {
	f := start(t)
	opened := f.opened("/lake/file")
	f.put("lake/file", []byte("a longer version"))
	expect(t, "step two", string(f.get(opened).body), "a longer version")
}

func TestAnOpenFileKeepsItsVersion(t *testing.T) {
	f, old := start(t), randomBytes(1, 4*pageBytes)
	f.put("lake/big", old)
	opened := f.opened("/lake/big")
	f.put("lake/big", randomBytes(2, len(old)))
	for range 2 { // before and after the node has heard of the change
		if a := f.get(opened + "&offset=1"); a.status != http.StatusOK || len(a.body) > 0 || !errors.Is(a.err, io.ErrUnexpectedEOF) {
			t.Errorf("a seek got %d, %d bytes, %v", a.status, len(a.body), a.err)
		}
		if a := f.get("/lake/big?op=OPEN"); !bytes.Equal(a.body, randomBytes(2, len(old))) {
			t.Errorf("opening again gave other bytes, %v", a.err)
		}
	}
}

func TestOriginFailure(t *testing.T) {
	f, content := start(t), randomBytes(1, 4*pageBytes)
	f.put("lake/big", content)
	f.origin.failFrom.Store(new(int64(0)))
	expect(t, "before the first byte", f.get("/lake/big?op=OPEN").refusal(), "503 IOException")

	f.origin.failFrom.Store(new(int64(2 * pageBytes)))
	faults := f.origin.faults.Load()
	got, err := io.ReadAll(f.raw("GET /webhdfs/v1/lake/big?op=OPEN&data=true HTTP/1.1\r\nHost: x\r\n\r\n"))
	_, body, _ := bytes.Cut(got, []byte("\r\n\r\n"))
	if !errors.Is(err, syscall.ECONNRESET) || !bytes.HasPrefix(content[:2*pageBytes], body) || f.origin.faults.Load() == faults {
		t.Errorf("midway: got %d bytes, %v", len(body), err)
	}
}

func TestFetchingFollowsTheClient(t *testing.T) {
	content := randomBytes(1, 24<<20)
	for _, needed := range []int64{2 << 20, 6 << 20, 24 << 20} {
		f := start(t)
		f.put("lake/big", content)
		conn := f.raw("GET /webhdfs/v1/lake/big?op=OPEN&data=true HTTP/1.1\r\nHost: x\r\n\r\n")
		f.check(conn.SetReadBuffer(256 << 10)) // or the kernel's tuning decides the outcome
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		f.check(err)
		_, err = io.CopyN(io.Discard, response.Body, needed)
		f.check(err)
		conn.Close()
		response.Body.Close()
		f.drain()
		fetched, reads := f.origin.fetched.Load(), f.origin.reads.Load()
		t.Logf("needed %d, fetched %d (%.2f times) in %d reads", needed, fetched, float64(fetched)/float64(needed), reads)
		if fetched < needed || fetched > 2*needed || reads > int64(len(content)/pageBytes/2) {
			t.Error("too many bytes or reads")
		}
	}
}

func BenchmarkWarmScan(b *testing.B) {
	f, content := start(b), randomBytes(1, 32<<20)
	f.put("lake/big", content)
	f.get("/lake/big?op=OPEN")
	b.SetBytes(int64(len(content)))
	for b.Loop() {
		response, err := f.client.Get(f.url("/lake/big?op=OPEN"))
		f.check(err)
		_, err = io.CopyN(io.Discard, response.Body, int64(len(content)))
		f.check(errors.Join(err, response.Body.Close()))
	}
}
