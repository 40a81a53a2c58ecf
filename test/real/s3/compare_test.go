//go:build real

package s3_test

import (
	"crypto/sha256"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"
	"golang.org/x/sync/errgroup"

	"github.com/lakecache/lakecache/origin/origintest"
	"github.com/lakecache/lakecache/test/minio"
)

// A side is the bucket "lake", at MinIO or at a node.
type side struct {
	t                    *testing.T
	endpoint, id, secret string
}

type response struct {
	status int
	header http.Header
	body   []byte
}

func (s side) do(line, body string, headers ...string) response {
	s.t.Helper()
	method, target, _ := strings.Cut(line, " ")
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.endpoint+target, strings.NewReader(body))
	must(s.t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Add(name, value)
	}
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
	req.Header.Set("X-Amz-Content-Sha256", hash)
	must(s.t, v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true }).SignHTTP(s.t.Context(),
		aws.Credentials{AccessKeyID: s.id, SecretAccessKey: s.secret}, req, hash, "s3", minio.Region, time.Now()))
	if method == http.MethodPut && body != "" {
		req.Header.Set("Expect", "100-continue") // or MinIO hangs up on a body that it refuses
	}
	// MinIO may close a connection without saying so, as it does after refusing a conditional write.
	transport := &http.Transport{DisableKeepAlives: true, DisableCompression: true, ExpectContinueTimeout: time.Minute}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		s.t.Fatalf("%s of %d bytes as %s: %v", line, len(body), s.id, err)
	}
	defer resp.Body.Close()
	content, err := io.ReadAll(resp.Body)
	must(s.t, err)
	return response{resp.StatusCode, resp.Header, content}
}

// must is do for a request that has to work.
func (s side) must(line, body string, headers ...string) response {
	s.t.Helper()
	r := s.do(line, body, headers...)
	if r.status >= 300 {
		s.t.Fatalf("%s at %s: %d %s", line, s.endpoint, r.status, r.body)
	}
	return r
}

// gist returns what two servers must agree on: an error's status and code, or an object's
// status, version, range and bytes.
func (r response) gist() string {
	var document struct{ Code string }
	if r.status >= 400 || r.header.Get("Content-Type") == "application/xml" {
		_ = xml.Unmarshal(r.body, &document) // the answer to a HEAD has no body
		return strings.TrimSpace(fmt.Sprint(r.status, " ", document.Code))
	}
	h := r.header.Get
	return fmt.Sprintf("%d %s %q %q %s %x", r.status, h("ETag"), h("Last-Modified"), h("Content-Range"), h("Content-Length"), sha256.Sum256(r.body))
}

// list follows a listing to its end, and returns each page as text.
func (s side) list(query string) (pages []string) {
	s.t.Helper()
	params, err := url.ParseQuery(query)
	must(s.t, err)
	decode := func(key string) string {
		if params.Has("encoding-type") {
			key, err = url.QueryUnescape(key)
			must(s.t, err)
		}
		return key
	}
	for {
		var page struct {
			Contents []struct {
				Key, ETag string
				Size      int64
			}
			Prefixes                          []string `xml:"CommonPrefixes>Prefix"`
			IsTruncated                       bool
			KeyCount                          int
			NextMarker, NextContinuationToken string
		}
		r := s.do("GET /lake?"+params.Encode(), "")
		must(s.t, xml.Unmarshal(r.body, &page))
		text := fmt.Sprintln(r.status, page.KeyCount)
		for _, c := range page.Contents {
			text += fmt.Sprintln(decode(c.Key), c.ETag, c.Size)
		}
		for _, prefix := range page.Prefixes {
			text += fmt.Sprintln(decode(prefix))
		}
		// After a last page that is full, MinIO may send an empty one.
		if len(pages) == 0 || len(page.Contents)+len(page.Prefixes) > 0 {
			pages = append(pages, text)
		}
		if !page.IsTruncated {
			return pages
		}
		if params.Has("list-type") {
			params.Set("continuation-token", page.NextContinuationToken)
		} else {
			params.Set("marker", decode(page.NextMarker))
		}
	}
}

// A pair sends each request to MinIO and to a node.
type pair struct {
	t           *testing.T
	minio, node side
}

func (p pair) same(line, body string, headers ...string) {
	p.t.Helper()
	if theirs, ours := p.minio.do(line, body, headers...).gist(), p.node.do(line, body, headers...).gist(); theirs != ours {
		p.t.Errorf("%s %q:\nMinIO %s\nnode  %s", line, headers, theirs, ours)
	}
}

// differs pins a difference that docs/s3-api.md lists.
func (p pair) differs(minioStatus, nodeStatus int, line string, headers ...string) {
	p.t.Helper()
	if theirs, ours := p.minio.do(line, "", headers...), p.node.do(line, "", headers...); theirs.status != minioStatus || ours.status != nodeStatus {
		p.t.Errorf("%s %q: MinIO %s, node %s; want %d and %d", line, headers, theirs.gist(), ours.gist(), minioStatus, nodeStatus)
	}
}

var awkwardKeys = []string{
	"a b", "100%", "%2F", "a+b", "day=1/x", "a&b?c#d", "<a>'\"", "*[x]{y}", "données/日本語", "😀", "e\u0301", "tab\tx", "...", "a.b", "a/b", "a0", "~",
}

func escape(key string) string { return httpbinding.EscapePath(key, false) }

func TestSameAnswersAsMinIO(t *testing.T) {
	server := minio.Start(t)
	bucket := server.MakeBucket(t, "lake")
	objects := map[string][]byte{"ten": []byte("0123456789"), "empty": nil, "large": origintest.Bytes(1, 3<<20), "marked/": nil}
	for _, key := range awkwardKeys {
		objects["names/"+key] = []byte(key)
	}
	for i := range 2500 {
		objects[fmt.Sprintf("many/%s", []string{fmt.Sprint(i), fmt.Sprint("d", i, "/f")}[i%2])] = nil
	}
	var puts errgroup.Group
	puts.SetLimit(8)
	for key, content := range objects {
		puts.Go(func() error { return bucket.Put(key, content) })
	}
	must(t, puts.Wait())

	pairOf := func(t *testing.T, mounted minio.Folder) pair {
		cache := startCache(t, false, "lake="+mounted.URI(server.Endpoint)+"&writable")
		return pair{t, rootOf(t, server), cache.side("a")}
	}
	t.Run("Reads", func(t *testing.T) { pairOf(t, bucket).compareReads() })
	t.Run("Listings", func(t *testing.T) { pairOf(t, bucket).compareListings() })
	t.Run("Differences", func(t *testing.T) { pairOf(t, bucket).checkDifferences() })
	t.Run("Writes", func(t *testing.T) { pairOf(t, server.MakeBucket(t, "other").Sub("the root")).compareWrites() })
}

func (p pair) compareReads() {
	head := p.minio.do("HEAD /lake/ten", "").header
	tag, then := head.Get("ETag"), head.Get("Last-Modified")
	const before = "Mon, 01 Jan 2001 00:00:00 GMT"
	for _, method := range []string{"GET", "HEAD"} {
		for _, key := range awkwardKeys {
			p.same(method+" /lake/names/"+escape(key), "")
		}
		for _, target := range []string{"/lake/large", "/lake/empty", "/lake/missing", "/lake/names", "/lake/names/", "/lake/ten/", "/lake/marked", "/absent/ten"} {
			p.same(method+" "+target, "")
		}
		for _, spec := range []string{"0-0", "2-4", "7-", "-2", "8-99", "-99", "10-", "10-20", "5-2", "-0", "", "a-b", "0-1,3-4"} {
			p.same(method+" /lake/ten", "", "Range: bytes="+spec)
		}
		p.same(method+" /lake/large", "", "Range: bytes=1048570-2097160")
		p.same(method+" /lake/empty", "", "Range: bytes=0-")
		for _, headers := range [][]string{
			{"If-Match: " + tag}, {`If-Match: "x"`}, {"If-Match: " + strings.Trim(tag, `"`)}, {"If-None-Match: " + tag}, {`If-None-Match: "x"`},
			{"If-None-Match: *"}, {"If-Match: *"},
			{"If-Modified-Since: " + then}, {"If-Modified-Since: " + before}, {"If-Modified-Since: soon"},
			{"If-Unmodified-Since: " + then}, {"If-Unmodified-Since: " + before},
			{"If-Match: " + tag, "If-Unmodified-Since: " + before}, {"If-None-Match: " + tag, "If-Modified-Since: " + before},
			{"If-Match: " + tag, "Range: bytes=1-2"}, {`If-Match: "x"`, "Range: bytes=1-2"},
		} {
			p.same(method+" /lake/ten", "", headers...)
		}
		p.same(method+" /lake/marked/", "")
	}
	for _, line := range []string{
		"GET /", "GET /lake?location", "GET /absent?location", "HEAD /absent", "GET /absent?list-type=2", "PUT /lake",
		"GET /lake?max-keys=-1", "GET /lake?max-keys=x", "GET /lake?encoding-type=hex", "GET /lake?list-type=2&continuation-token=%21",
	} {
		p.same(line, "")
	}
}

func (p pair) compareListings() {
	for _, version := range []string{"", "&list-type=2"} {
		start := map[string]string{"": "&marker=", "&list-type=2": "&start-after="}[version]
		for _, query := range []string{
			"prefix=many/", "prefix=many/&delimiter=/", "delimiter=/", "prefix=names/", "prefix=names/&delimiter=/&max-keys=4&encoding-type=url",
			"prefix=names/a&max-keys=2", "prefix=names/a%2B", "prefix=names/&delimiter=%3D", "prefix=marked/&delimiter=/", "prefix=none/", "prefix=ten/",
			"prefix=names/" + start + "names/a.b", "prefix=many/d9&delimiter=/" + start + "many/d95/", "max-keys=0",
		} {
			theirs, ours := p.minio.list(query+version), p.node.list(query+version)
			if fmt.Sprint(theirs) != fmt.Sprint(ours) {
				p.t.Errorf("%s:\nMinIO %.600q\nnode  %.600q", query+version, theirs, ours)
			}
			if lines := strings.Count(fmt.Sprint(ours), "\nmany/"); strings.HasPrefix(query+"&", "prefix=many/&") && lines != 2500 {
				p.t.Errorf("%s lists %d keys", query+version, lines)
			}
		}
	}
}

func (p pair) checkDifferences() {
	p.differs(200, 501, "GET /lake?versioning")
	p.same("GET /lake/ten?unheard-of=1", "")
	p.differs(200, 501, "GET /lake?unheard-of=1")
	p.differs(200, 403, "PUT /fresh")
	p.differs(206, 200, "GET /lake/ten", "Range: bytes=1-2", `If-Range: "x"`)
	p.same("GET /lake/ten", "", "Range: bytes=99-", `If-Match: "x"`)
	p.differs(416, 412, "GET /lake/empty", "Range: bytes=3-", `If-Match: "x"`)
	p.differs(206, 200, "GET /lake/empty", "Range: bytes=-1")
	p.differs(412, 200, "GET /lake/ten", `If-Match: "x", `+p.minio.do("HEAD /lake/ten", "").header.Get("ETag"))
}

// compareWrites has each side work on its own copy.
func (p pair) compareWrites() {
	for _, key := range awkwardKeys {
		p.same("PUT /lake/w/"+escape(key), key)
		p.same("PUT /lake/w/copies/"+escape(key), "", "X-Amz-Copy-Source: /lake/w/"+escape(key))
	}
	p.same("PUT /lake/w/folder/", "")
	p.same("PUT /lake/w/a0", "late", "If-None-Match: *")
	p.same("PUT /lake/w/a0", "late", `If-Match: "x"`)
	p.same("PUT /lake/w/a0", "late", "Content-MD5: AAAAAAAAAAAAAAAAAAAAAA==")
	p.same("PUT /lake/w/a0", "late", "X-Amz-Checksum-Crc32: AAAAAA==")
	p.same("PUT /lake/w/copy", "", "X-Amz-Copy-Source: /lake/w/missing")
	p.same("PUT /lake/w/copy", "", "X-Amz-Copy-Source: /lake/w/a0", `X-Amz-Copy-Source-If-Match: "x"`)
	p.same("PUT /lake/w/part?uploadId=none&partNumber=1", "part")
	p.same("DELETE /lake/w/a.b", "")
	p.same("DELETE /lake/w/missing", "")
	for _, s := range []side{p.minio, p.node} {
		s.uploadInParts()
	}
	if theirs, ours := p.minio.list("prefix=w/"), p.node.list("prefix=w/"); fmt.Sprint(theirs) != fmt.Sprint(ours) || !strings.Contains(ours[0], "w/whole") {
		p.t.Errorf("after the writes:\nMinIO %q\nnode  %q", theirs, ours)
	}
}

// uploadInParts completes one upload, and aborts another.
func (s side) uploadInParts() {
	var last struct {
		Bucket, Key, ETag string
		UploadID          string `xml:"UploadId"`
		Parts             []int  `xml:"Part>Size"`
	}
	call := func(status int, line, body string, headers ...string) response {
		s.t.Helper()
		r := s.do(line, body, headers...)
		if r.status != status {
			s.t.Fatalf("%s at %s: %d %s", line, s.endpoint, r.status, r.body)
		}
		_ = xml.Unmarshal(r.body, &last) // not every answer is XML
		if last.Bucket != "lake" || last.Key != "w/whole" {
			s.t.Errorf("%s at %s names %s/%s", line, s.endpoint, last.Bucket, last.Key)
		}
		return r
	}
	call(200, "POST /lake/w/whole?uploads", "")
	upload := "/lake/w/whole?uploadId=" + last.UploadID
	first := strings.Repeat("x", 5<<20)
	firstTag := call(200, "PUT "+upload+"&partNumber=1", first).header.Get("ETag")
	call(200, "PUT "+upload+"&partNumber=2", "", "X-Amz-Copy-Source: lake/w/a%20b", "X-Amz-Copy-Source-Range: bytes=1-2")
	parts := fmt.Sprintf("<Part><PartNumber>1</PartNumber><ETag>%s</ETag></Part><Part><PartNumber>2</PartNumber><ETag>%s</ETag></Part>", firstTag, last.ETag)
	if call(200, "GET "+upload, ""); fmt.Sprint(last.Parts) != "[5242880 2]" {
		s.t.Errorf("%s lists parts of %v", s.endpoint, last.Parts)
	}
	call(200, "POST "+upload, "<CompleteMultipartUpload>"+parts+"</CompleteMultipartUpload>")
	if got := s.do("GET /lake/w/whole", ""); string(got.body) != first+" b" {
		s.t.Errorf("%s gives %s", s.endpoint, got.gist())
	}

	call(200, "POST /lake/w/whole?uploads", "")
	call(204, "DELETE /lake/w/whole?uploadId="+last.UploadID, "")
}
