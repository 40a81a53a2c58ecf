package s3api

import (
	"net/http"
	"net/url"
	"testing"
	"time"
)

// through sends a signed request for a whole URL, as a client does to its proxy.
func (f *fixture) through(rawURL string, afterSigning func(*http.Request)) answer {
	f.t.Helper()
	req, err := http.NewRequestWithContext(f.t.Context(), http.MethodGet, rawURL, nil)
	must(f.t, err)
	req.Header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
	must(f.t, newSigner().SignHTTP(f.t.Context(), credentialsOf("admin"), req, "UNSIGNED-PAYLOAD", "s3", "us-east-1", time.Now()))
	req.Host, req.URL = req.URL.Host, &url.URL{Scheme: "http", Host: f.address, Opaque: "//" + req.URL.Host + req.URL.Path, RawQuery: req.URL.RawQuery}
	afterSigning(req)
	return f.send(req)
}

func TestVirtualHosts(t *testing.T) {
	f := newFixture(t).requireKeys()
	f.put("file", []byte("content"))
	f.put("_held", []byte("no peer's"))
	for _, host := range []string{"lake.cache.test", "LAKE.Cache.Test:7070", "lake.s3.cache.test", "lake.cache.test."} {
		f.doAs("admin", "GET /file", "Host: "+host).want(200, "content")
		f.doAs("admin", "GET /?list-type=2", "Host: "+host).wantParts(200, "<Name>lake</Name>", "<Key>file</Key>")
		f.doAs("sales", "GET /file", "Host: "+host).wantError(403, "AccessDenied", "lake/file")
	}
	for _, host := range []string{"cache.test", "s3.cache.test", "lakecache.test", "lake.example.test", "[::1]:7070"} {
		f.doAs("admin", "GET /lake/file", "Host: "+host).want(200, "content")
	}
	f.doAs("admin", "GET /_held?x-id=GetObject", "Host: lake.cache.test").want(200, "no peer's")
}

func TestWholeURLAsTarget(t *testing.T) {
	f := newFixture(t).requireKeys()
	f.put("file", []byte("content"))
	asSigned := func(*http.Request) {}
	f.through("http://elsewhere.test/lake/file", asSigned).want(200, "content")
	f.through("http://lake.cache.test:7070/file?x-id=GetObject", asSigned).want(200, "content")
	f.through("http://lake.cache.test?list-type=2", asSigned).wantParts(200, "<Key>file</Key>")
	f.through("http://lake.cache.test/file", func(r *http.Request) { r.URL.Opaque = "//lake.cache.test:80/file" }).want(200, "content")
	// The signed Host says one bucket, and the target another.
	f.through("http://far.cache.test/file", func(r *http.Request) { r.URL.Opaque = "//lake.cache.test/file" }).wantError(403, "SignatureDoesNotMatch", "")
}

func TestSignatureVersion2IsExplained(t *testing.T) {
	f := newFixture(t).requireKeys()
	f.do("GET /lake/file?AWSAccessKeyId=admin&Signature=x&Expires=1").wantError(400, "InvalidRequest", "use SigV4")
	f.do("GET /lake/file", "Authorization: AWS admin:x").wantError(400, "InvalidRequest", "use SigV4")
}
