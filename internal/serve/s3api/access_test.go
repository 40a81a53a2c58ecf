package s3api

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// requestFor builds a request for any operation from its entry in the table, so that the tests
// that walk the table cover a new entry unasked. The operation acts on FOLDER/file in the mount.
func (f *fixture) requestFor(op *operation, mount, folder string) *http.Request {
	target, body, query := "/", "", []string{}
	switch op.level {
	case onBucket:
		target += mount
	case onObject:
		target += mount + "/" + folder + "/file"
	}
	if op.selector != "" {
		query = append(query, op.selector+"=2")
	}
	if op.level == onBucket && slices.Contains(op.params, "prefix") {
		query = append(query, "prefix="+folder+"/")
	}
	if op.selector == "delete" {
		body = "<Delete><Object><Key>" + folder + "/file</Key></Object></Delete>"
	}
	req := f.request(op.method+" "+target+"?"+strings.Join(query, "&"), body)
	if op.copies {
		req.Header.Set(copySourceHeader, "store/sales/source")
	}
	return req
}

// guarded returns a fixture with keys, in which sales/file and sales_pii/file of "lake" are hits or misses.
func guarded(t *testing.T, hits bool) *fixture {
	f := newFixture(t).requireKeys()
	f.put("sales/file", []byte("figures"))
	f.put("sales_pii/file", []byte("names"))
	must(t, os.Symlink("../sales_pii/file", filepath.Join(f.dir, "sales/link")))
	must(t, os.Symlink("../sales_pii", filepath.Join(f.dir, "sales/folder")))
	if hits {
		f.warm("lake/sales/file")
		f.warm("lake/sales_pii/file")
		f.warm("lake/sales/link")
		f.warm("lake/sales/folder/file")
	}
	return f
}

func onHitsAndMisses(t *testing.T, test func(*testing.T, *fixture)) {
	t.Run("hits", func(t *testing.T) { test(t, guarded(t, true)) })
	t.Run("misses", func(t *testing.T) { test(t, guarded(t, false)) })
}

// wantRefused checks that a request is turned away before any look-up, and that this is audited.
func (f *fixture) wantRefused(req *http.Request, status int, code string) {
	f.t.Helper()
	f.audit.take()
	before := f.origin.calls.Load() + f.store.begun.Load()
	a := f.send(req)
	if status == http.StatusOK {
		a.wantParts(status, "<Error>", code)
	} else {
		a.wantError(status, code, "")
	}
	if f.origin.calls.Load()+f.store.begun.Load() != before || len(f.changed.take()) > 0 {
		f.t.Errorf("%s reached an origin", a.what)
	}
	if audit := strings.Join(f.audit.take(), ""); !strings.Contains(audit, "msg=refused") || strings.Contains(audit+a.body, secret) {
		f.t.Errorf("%s is audited as %s", a.what, audit)
	}
}

func (f *fixture) presign(req *http.Request, at time.Time) *http.Request {
	f.t.Helper()
	req.URL.Opaque = "//" + f.address + req.URL.Opaque
	req.URL.RawQuery += "&X-Amz-Expires=60"
	signed, _, err := newSigner().PresignHTTP(f.t.Context(), credentialsOf("sales"), req, "UNSIGNED-PAYLOAD", "s3", "us-east-1", at)
	must(f.t, err)
	req.URL, err = req.URL.Parse(signed)
	must(f.t, err)
	return req
}

func TestEveryOperationIsReachedByItsRequest(t *testing.T) {
	f := guarded(t, false)
	f.store.answer(404, "<Error><Code>NoSuchKey</Code></Error>")
	for _, op := range operations {
		for _, req := range []*http.Request{
			f.sign(f.requestFor(&op, "store", "sales"), "sales"),
			f.presign(f.requestFor(&op, "store", "sales"), time.Now()),
		} {
			f.send(req)
			want := `msg=allowed who=sales from=127.0.0.1 protocol=s3 op=` + op.name + " "
			if audit := strings.Join(f.audit.take(), ""); !strings.Contains(audit, want) || strings.Contains(audit, "refused") {
				t.Errorf("%s is audited as %s", op.name, audit)
			}
		}
	}
}

func TestEveryOperationChecksTheSignature(t *testing.T) {
	onHitsAndMisses(t, func(_ *testing.T, f *fixture) {
		now := time.Now()
		for _, op := range operations {
			for _, mount := range []string{"lake", "store"} {
				req := func() *http.Request { return f.requestFor(&op, mount, "sales") }
				f.wantRefused(req(), 403, "AccessDenied")
				f.wantRefused(f.sign(req(), "nobody"), 403, "InvalidAccessKeyId")
				f.wantRefused(f.signAt(req(), aws.Credentials{AccessKeyID: "sales", SecretAccessKey: "wrong"}, now), 403, "SignatureDoesNotMatch")
				f.wantRefused(f.signAt(req(), credentialsOf("sales"), now.Add(-time.Hour)), 403, "RequestTimeTooSkewed")
				f.wantRefused(f.presign(req(), now.Add(-2*time.Minute)), 403, "AccessDenied")

				altered := f.sign(req(), "sales")
				altered.URL.RawQuery += "&x-id=altered"
				f.wantRefused(altered, 403, "SignatureDoesNotMatch")
				altered = f.presign(req(), now)
				altered.Header.Set("X-Amz-Meta-Added", "later")
				f.wantRefused(altered, 403, "AccessDenied")
			}
		}
	})
}

func TestEveryOperationChecksRights(t *testing.T) {
	// These tell a key only of mounts in which it has some right.
	aboutMounts := []string{"HeadBucket", "GetBucketLocation", "CreateBucket"}
	onHitsAndMisses(t, func(_ *testing.T, f *fixture) {
		for _, op := range operations {
			if op.name == "ListBuckets" {
				continue
			}
			for _, mount := range []string{"lake", "store"} {
				f.wantRefused(f.sign(f.requestFor(&op, mount, "sales"), "stranger"), 403, "AccessDenied")
				if slices.Contains(aboutMounts, op.name) {
					continue
				}
				if op.name == "DeleteObjects" { // it answers key by key
					f.wantRefused(f.sign(f.requestFor(&op, "store", "sales_pii"), "sales"), 200, "AccessDenied")
					f.wantRefused(f.sign(f.requestFor(&op, "store", "sales/../sales_pii"), "sales"), 200, "InvalidArgument")
					f.wantRefused(f.sign(f.requestFor(&op, "store", "sales"), "reader"), 200, "AccessDenied")
					continue
				}
				f.wantRefused(f.sign(f.requestFor(&op, mount, "sales_pii"), "sales"), 403, "AccessDenied")
				for _, folder := range []string{"sales/../sales_pii", "sales/%2e%2e/sales_pii", "sales%2F.%2E%2Fsales_pii"} {
					f.wantRefused(f.sign(f.requestFor(&op, mount, folder), "sales"), 400, "InvalidArgument")
				}
				if op.method != http.MethodGet && op.method != http.MethodHead {
					f.wantRefused(f.sign(f.requestFor(&op, "store", "sales"), "reader"), 403, "AccessDenied")
				}
			}
			if op.copies {
				for source, status := range map[string]int{"store/sales_pii/file": 403, "frozen/file": 403, "/store/sales/%2e%2e/sales_pii/file": 400} {
					req := f.requestFor(&op, "store", "sales")
					req.Header.Set(copySourceHeader, source)
					f.wantRefused(f.sign(req, "sales"), status, map[int]string{403: "AccessDenied", 400: "InvalidArgument"}[status])
				}
			}
		}
	})
}

func TestSymlinkIntoAnotherPrefix(t *testing.T) {
	onHitsAndMisses(t, func(t *testing.T, f *fixture) {
		f.doAs("sales", "GET /lake/sales/file").want(200, "figures")
		for _, target := range []string{"/lake/sales/link", "/lake/sales/folder/file"} {
			f.audit.take()
			f.doAs("sales", "GET "+target).wantError(403, "AccessDenied", "symlink")
			f.doAs("sales", "HEAD "+target).wantError(403, "AccessDenied", "").wantHeader("ETag", "")
			f.doAs("sales", "GET "+target, "If-None-Match: *").wantError(403, "AccessDenied", "symlink")
			if audit := strings.Join(f.audit.take(), ""); strings.Count(audit, "msg=refused") != 3 || strings.Contains(audit, "allowed") {
				t.Errorf("%s is audited as %s", target, audit)
			}
			tag := f.doAs("admin", "GET "+target).want(200, "names").header.Get("ETag")
			f.doAs("sales", "GET "+target, "X-Version-ETag: "+tag, "X-Version-Length: 5").wantError(403, "AccessDenied", "symlink")
			f.doAs("sales", "GET "+target, "X-Version-ETag: "+tag, "X-Version-Length: 6").wantError(403, "AccessDenied", "symlink")
		}
		f.doAs("sales", "GET /lake/sales/folder/missing").wantError(403, "AccessDenied", "symlink")
		f.doAs("admin", "GET /lake/sales/folder/missing").wantError(404, "NoSuchKey", "")
	})
}
