package s3api

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
)

// A stagedObject is the one object of a staged store. Like S3, it sends its checksum only with the whole.
type stagedObject struct {
	tag, content string
	headers      []string
}

func (o stagedObject) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("ETag", `"`+o.tag+`"`)
	for _, header := range o.headers {
		name, value, _ := strings.Cut(header, ": ")
		w.Header().Add(name, value)
	}
	if r.Header.Get("X-Amz-Checksum-Mode") != "" && r.Header.Get("Range") == "" {
		w.Header().Set("X-Amz-Checksum-Crc32", "/sUwqQ==")
	}
	http.ServeContent(w, r, "", time.Unix(1e9, 0), strings.NewReader(o.content))
}

var csv = stagedObject{"v1", "content", []string{
	"Content-Type: text/csv", "Cache-Control: max-age=5", "X-Amz-Meta-Owner: ann", "X-Amz-Version-Id: 7",
	"X-Amz-Server-Side-Encryption: AES256", "X-Amz-Storage-Class: STANDARD_IA", "Set-Cookie: the-nodes-own",
}}

const withChecksums = "X-Amz-Checksum-Mode: ENABLED"

func TestReadsReturnWhatIsStored(t *testing.T) {
	f := newFixture(t)
	f.store.serve(csv.ServeHTTP)
	for _, a := range []answer{
		f.do("GET /store/k", "Range: bytes=1-2", withChecksums).want(206, "on"),
		f.do("GET /store/k").want(200, "content"),
		f.do("HEAD /store/k").want(200, ""),
		f.do("GET /store/k?versionId=7").want(200, "content"),
	} {
		for _, header := range csv.headers[:len(csv.headers)-1] {
			name, value, _ := strings.Cut(header, ": ")
			a.wantHeader(name, value)
		}
		a.wantHeader("Set-Cookie", "").wantHeader("X-Amz-Checksum-Crc32", "")
	}
	f.do("GET /store/k", withChecksums).want(200, "content").wantHeader("X-Amz-Checksum-Crc32", "/sUwqQ==")

	f.warm("store/k")
	before := f.store.begun.Load()
	f.do("HEAD /store/k", withChecksums).wantHeader("X-Amz-Checksum-Crc32", "/sUwqQ==")
	f.do("GET /store/k", `If-None-Match: "v1"`).want(304, "").wantHeader("Cache-Control", "max-age=5").wantHeader("Content-Type", "")
	f.do("GET /store/k?response-content-type=a/b&response-content-disposition=x%0d%0aEvil:%201").want(200, "content").
		wantHeader("Content-Type", "a/b").wantHeader("Content-Disposition", "x  Evil: 1").wantHeader("X-Amz-Meta-Owner", "ann")
	if n := f.store.begun.Load() - before; n > 0 {
		t.Errorf("hits made %d calls", n)
	}
}

func TestPlainFileIsOnePartWithNoTags(t *testing.T) {
	f := newFixture(t)
	f.put("file", []byte("content"))
	f.put("empty", nil)
	f.do("GET /lake/file?partNumber=1").want(206, "content").wantHeader("Content-Range", "bytes 0-6/7")
	f.do("GET /lake/empty?partNumber=1").want(200, "")
	f.do("GET /lake/file?versionId=null").want(200, "content").wantHeader("Content-Type", "application/octet-stream")
	f.do("GET /lake/file?tagging").wantParts(200, "<TagSet></TagSet>")
	f.do("GET /lake/none?tagging").wantError(404, "NoSuchKey", "")
	f.do("GET /lake/empty", "Range: bytes=0-9").wantParts(416, "<ActualObjectSize>0</ActualObjectSize>", "<RequestId>")
}

func TestOriginsCauseReachesTheClient(t *testing.T) {
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	f := newFixture(t)
	for code, status := range map[string]int{
		"PermanentRedirect": 301, "InvalidRequest": 400, "KMS.DisabledException": 400, "ExpiredToken": 400,
		"InvalidObjectState": 403, "NoSuchBucket": 404, "SlowDown": 503,
	} {
		f.store.answer(status, "<Error><Code>"+code+"</Code><Message>as staged</Message><Token-0>the node's</Token-0></Error>")
		for _, a := range []answer{
			f.do("GET /store/k"), f.do("GET /store/k", `If-None-Match: "x"`), f.do("GET /store/k?versionId=1"),
			f.do("GET /store?list-type=2"), f.do("PUT /store/k"),
		} {
			if a.wantError(status, code, "").wantParts(status, "<RequestId>"+a.header.Get("X-Amz-Request-Id")); strings.Contains(a.body, "Token-0") {
				t.Errorf("%s gives away %s", a.what, a.body)
			}
		}
		if a := f.do("HEAD /store/k"); a.status != status {
			t.Errorf("%s: a HEAD gets %d", code, a.status)
		}
	}
	f.store.answer(500, "<Error><Code>InternalError</Code></Error>")
	f.do("GET /store/k").wantError(503, "ServiceUnavailable", "origin unavailable")
	f.store.serve(stagedObject{tag: `W/"v1`, content: "content"}.ServeHTTP)
	f.do("GET /store/k").wantError(501, "NotImplemented", "weak ETag")
}

func TestMissingBucket(t *testing.T) {
	f := newFixture(t)
	f.store.answer(404, "")
	f.do("HEAD /store").wantError(404, "NoSuchBucket", "")
	f.do("PUT /store").wantError(403, "AccessDenied", "makes no buckets")
	f.store.answer(403, "")
	f.do("HEAD /store").want(200, "")
}

func TestExpectedOwnerIsNeverDropped(t *testing.T) {
	f := newFixture(t)
	f.store.serve(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(expectedOwnerHeader) != "" {
			w.WriteHeader(http.StatusForbidden)
		} else {
			csv.ServeHTTP(w, r)
		}
	})
	f.warm("store/k")
	for _, line := range []string{"GET /store/k", "HEAD /store/k", "GET /store", "GET /store?versions", "HEAD /store", "GET /store?location", "DELETE /store/k"} {
		f.do(line, expectedOwnerHeader+": 42").wantError(403, "AccessDenied", "")
	}
}

func TestListingEndsWithItsClient(t *testing.T) {
	f := newFixture(t)
	for _, line := range []string{"GET /store?list-type=2", "GET /store?versions"} {
		ctx, leave := context.WithCancel(t.Context())
		var ended atomic.Bool
		f.store.serve(func(_ http.ResponseWriter, r *http.Request) {
			leave()
			<-r.Context().Done()
			ended.Store(true)
		})
		f.send(f.request(line, "").WithContext(ctx))
		eventually(t, "the origin's listing to be cancelled", ended.Load)
	}
}

func TestHistoryShowsOnlyWhatTheKeyMayRead(t *testing.T) {
	f := newFixture(t).requireKeys()
	page := func(truncated bool, next string) {
		f.store.answer(200, fmt.Sprintf(`<ListVersionsResult><Name>bucket</Name><EncodingType>url</EncodingType><Prefix>the+root/sal</Prefix>`+
			`<IsTruncated>%v</IsTruncated><NextKeyMarker>the+root/%s</NextKeyMarker>`+
			`<Version><Key>the+root/sales/a+b</Key></Version><Version><Key>the+root/sales_pii/a</Key></Version><Upload><Key>sales/outside</Key></Upload>`+
			`<DeleteMarker><Key>the+root/sales_pii/b</Key></DeleteMarker><CommonPrefixes><Prefix>the+root/sales_pii/</Prefix></CommonPrefixes>`+
			`<CommonPrefixes><Prefix>the+root/sales/</Prefix></CommonPrefixes></ListVersionsResult>`, truncated, next))
	}
	for _, kind := range []string{"uploads", "versions"} {
		list := func() answer {
			a := f.doAs("sales", "GET /store?prefix=sal&key-marker=m&"+kind)
			if got := f.lastCall().line; got != "GET /bucket/?key-marker=the%20root%2Fm&prefix=the%20root%2Fsal&"+kind+"=" {
				t.Errorf("the store got %s", got)
			}
			if strings.Contains(a.body, "pii") || strings.Contains(a.body, "outside") || strings.Contains(a.body, "root") {
				t.Errorf("%s shows %s", kind, a.body)
			}
			return a
		}
		page(true, "sales/z")
		list().wantParts(200, "<Name>store</Name>", "<Prefix>sal</Prefix>", "<Key>sales/a%20b</Key>", "<Prefix>sales/</Prefix>", "<NextKeyMarker>sales/z<")
		page(false, "sales_pii/z")
		list().wantParts(200, "<Key>sales/a%20b</Key>")
		page(true, "sales_pii/z")
		list().wantError(403, "AccessDenied", "list a folder")
	}
}

func TestACLKeepsItsGranteesType(t *testing.T) {
	f := newFixture(t)
	const grantee = `<Grantee xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:type="CanonicalUser"><ID>1</ID></Grantee>`
	f.store.answer(200, `<AccessControlPolicy xmlns="ns">`+grantee+"</AccessControlPolicy>")
	f.do("GET /frozen/k?acl").wantParts(200, `<AccessControlPolicy xmlns="ns">`+grantee)
}

func TestLacksHeaders(t *testing.T) {
	ranged := lake.Headers("Content-Type: a/b\r\n")
	for info, want := range map[lake.Info][2]bool{
		{}:                                  {false, false},
		{CoarseTime: true}:                  {true, true},
		{CoarseTime: true, Headers: ranged}: {false, true},
		{CoarseTime: true, Headers: ranged.WithChecksums("")}: {false, false},
	} {
		if got := [2]bool{lacksHeaders(&info, false), lacksHeaders(&info, true)}; got != want {
			t.Errorf("%+v gives %v", info, got)
		}
	}
}

func TestAPresignedURLsExpectedOwnerIsJudged(t *testing.T) {
	f := newFixture(t)
	f.store.serve(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(expectedOwnerHeader) == "another" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		csv.ServeHTTP(w, r)
	})
	for _, target := range []string{"/store/k?", "/store?list-type=2&", "/store?location&"} {
		f.do("GET "+target+"x-amz-expected-bucket-owner=another").wantError(403, "AccessDenied", "")
	}
}
