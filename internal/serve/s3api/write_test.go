package s3api

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/test/minio"
)

func (f *fixture) wantChanged(paths ...lake.Path) {
	f.t.Helper()
	if got := f.changed.take(); !slices.Equal(got, paths) {
		f.t.Errorf("changed %q, want %q", got, paths)
	}
}

func TestPutIsRewrittenAndSignedAgain(t *testing.T) {
	f := newFixture(t).requireKeys()
	f.store.answer(200, "")
	passed := []string{"If-None-Match: *", "Content-Md5: sum", "X-Amz-Checksum-Crc32: crc", "X-Amz-Meta-Colour: blue", "Content-Type: text/csv", "X-Amz-Acl: private"}
	req := f.request("PUT /store/sales/a+b%20c?x-id=PutObject", "content", append(passed, "Cookie: c", "X-Amz-Security-Token: mine")...)
	f.send(f.sign(req, "sales")).want(200, "").wantHeader("ETag", `"staged"`).wantHeader("X-Amz-Version-Id", "7")
	f.wantChanged("store/sales/a+b c")

	call := f.lastCall()
	if call.line != "PUT /bucket/the%20root/sales/a%2Bb%20c" || call.body != "content" || !strings.Contains(call.header.Get("Authorization"), minio.AccessKey) {
		t.Errorf("the store got %+v", call)
	}
	for _, header := range append(passed, "Cookie: ", "X-Amz-Security-Token: ") {
		if name, value, _ := strings.Cut(header, ": "); call.header.Get(name) != value {
			t.Errorf("the store got %s: %q, want %q", name, call.header.Get(name), value)
		}
	}
}

func TestCallsAtTheStore(t *testing.T) {
	f := newFixture(t)
	for line, want := range map[string]string{
		"PUT /store/folder/":                                     "PUT /bucket/the%20root/folder/",
		"DELETE /store/folder/":                                  "DELETE /bucket/the%20root/folder/",
		"DELETE /store/k?versionId=1":                            "DELETE /bucket/the%20root/k?versionId=1",
		"GET /frozen/k?tagging&versionId=1":                      "GET /ice/k?tagging=&versionId=1",
		"GET /frozen/k?partNumber=2&response-expires=a+b&policy": "GET /ice/k?partNumber=2&response-expires=a%20b",
		"HEAD /frozen/folder/":                                   "HEAD /ice/folder/",
		"POST /store/k?uploads":                                  "POST /bucket/the%20root/k?uploads=",
		"PUT /store/k?uploadId=a%2Bb&partNumber=2":               "PUT /bucket/the%20root/k?partNumber=2&uploadId=a%2Bb",
		"GET /store/k?uploadId=u&max-parts=1&x-id=L":             "GET /bucket/the%20root/k?max-parts=1&uploadId=u",
	} {
		f.do(line).want(200, "")
		if got := f.lastCall().line; got != want {
			t.Errorf("%s became %s, want %s", line, got, want)
		}
	}
	for source, want := range map[string]string{"store/a%20b+c": "/bucket/the%20root/a%20b%2Bc", "/frozen/d/": "/ice/d/", "frozen/k?versionId=1%262": "/ice/k?versionId=1%262"} {
		f.do("PUT /store/copy", copySourceHeader+": "+source).want(200, "")
		if got := f.lastCall().header.Values(copySourceHeader); !slices.Equal(got, []string{want}) {
			t.Errorf("source %s became %q, want %s", source, got, want)
		}
	}
}

func TestWritesThatAreRefused(t *testing.T) {
	f := newFixture(t)
	for _, op := range operations {
		if op.effect != reads || op.method != http.MethodGet && op.method != http.MethodHead && op.name != "CreateBucket" {
			f.send(f.requestFor(&op, "frozen", "t")).wantError(403, "AccessDenied", "read-only")
			f.send(f.requestFor(&op, "lake", "t")).wantError(403, "AccessDenied", "read-only")
		}
	}
	for _, target := range []string{"k?acl", "k?retention", "?tagging", "?acl", "?policy", "?versioning", "?lifecycle", "k?partNumber=1", "k?x-amz-acl=public-read", "k?x-amz-copy-source=store/a"} {
		f.do("PUT /store/"+target).wantError(501, "NotImplemented", "")
	}
	for _, header := range []string{
		"X-Amz-Acl: public-read", "X-Amz-Grant-Read: id=me", "X-Amz-Object-Lock-Mode: COMPLIANCE", "X-Amz-Write-Offset-Bytes: 1",
		"X-Amz-Meta-Snowball-Auto-Extract: true", "X-Minio-Source-Mtime: 2001-01-01T00:00:00Z",
		copySourceHeader + ": lake/file", copySourceHeader + ": far/file",
	} {
		f.do("PUT /store/k", header).wantError(501, "NotImplemented", "")
	}
	f.do("DELETE /store/k?versionId=1", "X-Amz-Bypass-Governance-Retention: true").wantError(501, "NotImplemented", "bypass")
	f.do("PUT /store/k?X-Amz-Meta-Snowball-Auto-Extract=true").wantError(501, "NotImplemented", "keys other than")
	f.do("PUT /east/k", copySourceHeader+": west/k").wantError(501, "NotImplemented", "one S3 endpoint") // as their profiles say
	f.do("PUT /store/k", copySourceHeader+": store/k?acl").wantError(400, "InvalidArgument", "versionId")
	f.do("DELETE /store").wantError(405, "MethodNotAllowed", "")
	f.do("DELETE /store/k?uploadId=").wantError(400, "InvalidArgument", "uploadId")
	f.do("PUT /store/k", copySourceHeader+": store").wantError(400, "InvalidArgument", "MOUNT/KEY")
	f.do("PUT /store/k", copySourceHeader+": ").wantError(400, "InvalidArgument", "MOUNT/KEY")
	f.do("PUT /store/k?x-amz-meta-a=%0d%0a").wantError(400, "InvalidArgument", "control character")
	f.send(f.request("POST /store/k?uploadId=u", strings.Repeat(" ", maxDocumentBytes+1))).wantError(400, "MaxMessageLengthExceeded", "4.0 MiB")

	unsized := f.request("PUT /store/k", "content")
	unsized.ContentLength = -1
	f.send(unsized).wantError(411, "MissingContentLength", "")
	if n := f.store.begun.Load(); n > 0 {
		t.Errorf("the store got %d calls", n)
	}
}

func TestTheOriginsAnswerIsTheAnswer(t *testing.T) {
	f := newFixture(t)
	complete := func(status int, body string) answer {
		f.store.answer(status, body)
		a := f.send(f.request("POST /store/a%20b?uploadId=u", "<CompleteMultipartUpload/>"))
		f.wantChanged("store/a b")
		if strings.Contains(a.body, "the root") || strings.Contains(a.body, "token") {
			t.Errorf("the answer gives the origin away: %s", a.body)
		}
		return a
	}
	complete(200, ` <?xml version="1.0"?> <Result xmlns="ns"><Location>http://s3/bucket/the root/a b</Location><Bucket>bucket</Bucket>`+
		`<Key>the root/a b</Key><New><Field>1</Field></New></Result>`).
		wantParts(200, `<Result xmlns="ns"><Location>/store/a%20b</Location><Bucket>store</Bucket><Key>a b</Key><New><Field>1</Field></New>`)
	complete(412, "<Error><Code>PreconditionFailed</Code><Message>taken</Message><Key>the root/a b</Key><CanonicalRequest>token</CanonicalRequest></Error>").
		wantError(412, "PreconditionFailed", "taken")
	complete(200, "  <Error><Code>InternalError</Code><Message>late</Message></Error>").wantError(200, "InternalError", "late")
	complete(502, "Bad Gateway").wantError(502, "InternalError", "502")
	complete(307, "").wantError(400, "Redirect", "region")
	if a := complete(200, "<Result><Buck"); a.err == nil {
		t.Errorf("half an answer became %d %s", a.status, a.body)
	}
}

// Any status would make the client send its conditional write again, and be refused for its own commit.
func TestLostAnswerBreaksTheConnection(t *testing.T) {
	f := newFixture(t)
	f.store.serve(func(_ http.ResponseWriter, r *http.Request) {
		f.store.note(r)
		panic(http.ErrAbortHandler)
	})
	for line, body := range map[string]string{"PUT /store/k": "content", "DELETE /store/k": "", "POST /store/k?uploadId=u": "<Complete/>"} {
		if a := f.send(f.request(line, body, "If-None-Match: *")); a.err == nil {
			t.Errorf("%s got %d %s", line, a.status, a.body)
		}
		if call := f.lastCall(); !call.whole || call.body != body {
			t.Errorf("the store got %+v", call)
		}
		f.wantChanged("store/k")
	}
	f.do("GET /store/k?tagging").wantError(503, "ServiceUnavailable", "")

	f.store.server.Close()
	f.do("DELETE /store/k").wantError(503, "ServiceUnavailable", "refused")
}

func TestOriginRefusesBeforeTheBody(t *testing.T) {
	f := newFixture(t)
	f.store.serve(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusPreconditionFailed)
		_, _ = io.WriteString(w, "<Error><Code>PreconditionFailed</Code></Error>")
	})
	f.send(f.request("PUT /store/k", strings.Repeat("x", 8<<20))).wantError(412, "PreconditionFailed", "")
}

// The CRC32 of "content".
const contentTrailer = "x-amz-checksum-crc32:/sUwqQ==\r\n\r\n"

func (f *fixture) chunkedPut(payload, wire string, headers ...string) *http.Request {
	return f.request("PUT /store/sales/k", wire, append(headers,
		"Content-Encoding: aws-chunked,gzip", "X-Amz-Content-Sha256: "+payload, "X-Amz-Decoded-Content-Length: 7")...)
}

func TestChunkedBodiesAreDecoded(t *testing.T) {
	f := newFixture(t)
	signature := ";chunk-signature=" + strings.Repeat("0", 64) + "\r\n"
	f.send(f.chunkedPut("STREAMING-AWS4-HMAC-SHA256-PAYLOAD", "3"+signature+"con\r\n4"+signature+"tent\r\n0"+signature+"\r\n")).want(200, "")
	if call := f.lastCall(); call.body != "content" || call.header.Get("Content-Encoding") != "gzip" {
		t.Errorf("the store got %+v", call)
	}

	f.send(f.chunkedPut("STREAMING-UNSIGNED-PAYLOAD-TRAILER", "3\r\ncon\r\n4\r\ntent\r\n0\r\n"+contentTrailer, "X-Amz-Trailer: x-amz-checksum-crc32")).want(200, "")
	if call := f.lastCall(); call.body != "7\r\ncontent\r\n0\r\n"+contentTrailer || call.header.Get("Content-Encoding") != "aws-chunked,gzip" {
		t.Errorf("the store got %+v", call)
	}
}

// wantBrokenOff checks that the store never saw the last upload end, if it saw it begin.
func (f *fixture) wantBrokenOff(lengthBytes int) {
	f.t.Helper()
	f.wantChanged("store/sales/k")
	if call := f.lastCall(); call.whole || len(call.body) >= lengthBytes {
		f.t.Errorf("the store got %d of %d bytes, whole: %v", len(call.body), lengthBytes, call.whole)
	}
}

func TestBadBodyNeverCompletes(t *testing.T) {
	f := newFixture(t).requireKeys()
	// Long enough that the store is sure to see the upload begin.
	data := strings.Repeat("x", 5*chunkBytes)
	sized := func(req *http.Request) *http.Request {
		req.Header.Set("X-Amz-Decoded-Content-Length", fmt.Sprint(len(data)))
		return f.sign(req, "sales")
	}
	otherHash := fmt.Sprintf("X-Amz-Content-Sha256: %x", sha256.Sum256([]byte("other")))
	f.send(f.sign(f.request("PUT /store/sales/k", data, otherHash), "sales")).wantError(400, "XAmzContentSHA256Mismatch", "")
	f.wantBrokenOff(len(data))

	signature := ";chunk-signature=" + strings.Repeat("0", 64) + "\r\n"
	f.send(sized(f.chunkedPut("STREAMING-AWS4-HMAC-SHA256-PAYLOAD", fmt.Sprintf("%x%s%s\r\n0%s\r\n", len(data), signature, data, signature)))).
		wantError(403, "SignatureDoesNotMatch", "body")
	f.wantBrokenOff(len(data))

	f.send(sized(f.chunkedPut("STREAMING-UNSIGNED-PAYLOAD-TRAILER", fmt.Sprintf("%x\r\n%s\r\n0\r\n%s", len(data), data, contentTrailer),
		"X-Amz-Trailer: x-amz-checksum-crc32"))).wantError(400, "BadDigest", "")
	f.wantBrokenOff(len(data))

	begun := f.store.begun.Load()
	f.doAs("sales", "PUT /store/sales/k", otherHash).wantError(400, "XAmzContentSHA256Mismatch", "")
	if f.store.begun.Load() != begun {
		t.Error("an emptied body reached the store")
	}
}

func TestBodyThatStopsNeverCompletes(t *testing.T) {
	f := newFixture(t, func(c *Config) { c.StallTimeout = time.Second })
	const length = 5 * chunkBytes
	for _, code := range []string{"IncompleteBody", "RequestTimeout"} {
		conn, err := net.Dial("tcp", f.address)
		must(t, err)
		_, err = fmt.Fprintf(conn, "PUT /store/sales/k HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n%s", length, make([]byte, length-1))
		must(t, err)
		if code == "IncompleteBody" {
			must(t, conn.(*net.TCPConn).CloseWrite())
		}
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		must(t, err)
		resp.Body.Close()
		conn.Close()
		if got := resp.Header.Get("X-Amz-Error-Code"); got != code {
			t.Errorf("got %s, want %s", got, code)
		}
		f.wantBrokenOff(length)
	}
}

func TestOriginThatStopsReading(t *testing.T) {
	f := newFixture(t, func(c *Config) { c.StallTimeout = 500 * time.Millisecond })
	f.store.serve(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = r.Body.Read(make([]byte, 1))
		<-t.Context().Done()
	})
	f.send(f.request("PUT /store/k", strings.Repeat("x", 32<<20))).wantError(503, "ServiceUnavailable", "stopped answering")
}

func TestDeleteObjects(t *testing.T) {
	f := newFixture(t).requireKeys()
	del := func(objects string, headers ...string) answer {
		return f.send(f.sign(f.request("POST /store?delete", "<Delete>"+objects+"</Delete>", headers...), "sales"))
	}
	f.store.answer(200, "<DeleteResult><Deleted><Key>the root/sales/a&amp;b</Key></Deleted></DeleteResult>")
	del(`<Object><Key>sales/a&amp;b</Key><ETag>e</ETag></Object><Object><Key>sales_pii/c</Key></Object><Object><Key>sales/d/</Key></Object>`+
		`<Object><Key>sales/e</Key><VersionId>1</VersionId></Object><Object><Key></Key></Object>`, expectedOwnerHeader+": 42", "X-Amz-Checksum-Crc32: AAAAAA==").
		wantParts(200, "<Deleted><Key>sales/a&amp;b</Key>", "<Key>sales_pii/c</Key><Code>AccessDenied", "<Key></Key><Code>InvalidArgument")
	f.wantChanged("store/sales/a&b", "store/sales/d", "store/sales/e")

	call := f.lastCall()
	want := "<Object><Key>the root/sales/a&amp;b</Key><ETag>e</ETag></Object><Object><Key>the root/sales/d/</Key></Object>" +
		"<Object><Key>the root/sales/e</Key><VersionId>1</VersionId></Object></Delete>"
	if call.line != "POST /bucket/?delete=" || !strings.HasSuffix(call.body, "</Quiet>"+want) || call.header.Get("Content-Md5") != contentMD5([]byte(call.body)) ||
		call.header.Get(expectedOwnerHeader) != "42" || call.header.Get("X-Amz-Checksum-Crc32") != "" {
		t.Errorf("the store got %+v", call)
	}

	const one = "<Object><Key>sales/a</Key></Object>"
	del(one, "Content-MD5: "+contentMD5(nil)).wantError(400, "BadDigest", "")
	for _, objects := range []string{"", "<Object>", strings.Repeat(one, maxKeys+1)} {
		del(objects).wantError(400, "MalformedXML", "1000")
	}
	f.wantChanged()
}

func TestContentEncodingIsStoredAsItWasSpelt(t *testing.T) {
	f := newFixture(t)
	for sent, want := range map[string]string{"gzip, br": "gzip, br", "aws-chunked, gzip,br": "gzip,br", "gzip, aws-chunked": "gzip"} {
		f.do("PUT /store/k", "Content-Encoding: "+sent).want(200, "")
		if got := f.lastCall().header.Get("Content-Encoding"); got != want {
			t.Errorf("%q reaches the store as %q", sent, got)
		}
	}
}

func TestASlowRefusalOfAConditionalWriteIsHeard(t *testing.T) {
	f := newFixture(t)
	// Like a busy MinIO, the store takes its time, and hangs up on a body that it didn't ask for.
	f.store.serve(func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_ = conn.SetReadDeadline(time.Now().Add(1500 * time.Millisecond)) // past the usual wait for "100 Continue"
		if _, err := buffered.Peek(1); err != nil {
			_, _ = io.WriteString(conn, "HTTP/1.1 412 Precondition Failed\r\nContent-Length: 0\r\n\r\n")
		}
	})
	f.send(f.request("PUT /store/k", "late", "If-None-Match: *")).wantError(412, "PreconditionFailed", "")
}

func TestRelayedFailuresCountAsErrors(t *testing.T) {
	f := newFixture(t)
	check := func(line, id string, want int64) {
		t.Helper()
		f.do(line, "X-Query-Id: "+id)
		if figures, _ := f.node.Query(id); figures.Errors != want {
			t.Errorf("%s, %s: %d errors, want %d", line, id, figures.Errors, want)
		}
	}
	for _, c := range []struct {
		status     int
		body, line string
		want       int64
	}{
		{204, "", "DELETE /store/k", 0},
		{404, "", "GET /store/k?tagging", 0},
		{412, "", "DELETE /store/k", 0},
		{403, "", "DELETE /own/k", 0},
		{403, "", "DELETE /store/k", 1},
		{503, "", "DELETE /store/k", 1},
		{503, "", "DELETE /own/k", 1},
		{200, "<Error><Code>InternalError</Code></Error>", "PUT /store/k", 1},
		{200, "<Tagg", "GET /store/k?tagging", 1},
	} {
		f.store.answer(c.status, c.body)
		check(c.line, c.line+" "+http.StatusText(c.status), c.want)
	}
	f.store.server.Close()
	check("DELETE /store/k", "down", 1)

	var failed, denied int64
	for _, failure := range f.node.Failures() {
		if failure.Denied {
			denied += failure.Count
		} else {
			failed += failure.Count
		}
	}
	if failed != 5 || denied != 1 {
		t.Errorf("the node's health has %d failures and %d refusals", failed, denied)
	}
}
