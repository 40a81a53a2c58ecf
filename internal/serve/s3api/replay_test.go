package s3api

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
)

const theirSignature = "Authorization: the caller's"

// replays has the store serve o to the node, and answer callers with verdict. It returns their requests.
func (f *fixture) replays(o stagedObject, verdict http.HandlerFunc) *record[*http.Request] {
	seen := new(record[*http.Request])
	f.store.serve(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.Header.Get("Authorization"), "AWS4") {
			o.ServeHTTP(w, r)
			return
		}
		if r.Host != f.address { // the node, as a stranger
			w.WriteHeader(http.StatusForbidden)
			return
		}
		seen.add(r)
		verdict(w, r)
	})
	return seen
}

func TestOnlyTheOrigins304OpensTheCache(t *testing.T) {
	f := newFixture(t).requireKeys()
	notModified := func(headers ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("If-None-Match")+r.Header.Get("If-Modified-Since") == "" {
				_, _ = w.Write([]byte("relayed"))
				return
			}
			for _, header := range headers {
				name, value, _ := strings.Cut(header, ": ")
				w.Header().Set(name, value)
			}
			w.WriteHeader(http.StatusNotModified)
		}
	}
	seen := f.replays(csv, notModified(`ETag: "v1"`))
	f.warm("own/k")
	for range 2 {
		f.do("GET /own/%6B?x-id=a+b", theirSignature, "Range: bytes=1-2").want(206, "on").wantHeader("X-Amz-Meta-Owner", "ann")
		if got := seen.take(); len(got) != 1 || got[0].RequestURI != "/own/%6B?x-id=a+b" || got[0].Host != f.address || got[0].Header.Get("If-None-Match") != `"v1"` {
			t.Errorf("the store got %+v", got)
		}
	}
	f.do("GET /own/k", theirSignature, `If-None-Match: "mine"`).want(304, "")
	f.do("GET /own/k", theirSignature, "If-Modified-Since: Fri, 01 Jan 2100 00:00:00 GMT").want(304, "")
	f.do("GET /own/k?unheard-of", theirSignature).want(200, "relayed")

	for _, headers := range [][]string{nil, {`ETag: "another"`}, {`ETag: "v1"`, "Last-Modified: Mon, 01 Jan 2001 00:00:00 GMT"}} {
		f.replays(csv, notModified(headers...))
		f.do("GET /own/k", theirSignature).want(200, "relayed")
	}
	f.replays(stagedObject{"v1", "content", []string{"X-Amz-Server-Side-Encryption: aws:kms"}}, notModified(`ETag: "v1"`))
	f.do("GET /own/sealed", theirSignature).want(200, "relayed")

	f.audit.take()
	f.replays(csv, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no", http.StatusForbidden) })
	f.do("GET /own/k", theirSignature).want(403, "no\n")
	f.do("GET /own/k").want(403, "no\n")
	if audit := strings.Join(f.audit.take(), ""); strings.Count(audit, "msg=refused") != 2 {
		t.Errorf("the audit log says %s", audit)
	}
}

func TestA304ThatAnyoneGetsIsNoVerdict(t *testing.T) {
	f := newFixture(t)
	// This store judges a condition first, and rights after it.
	f.store.serve(func(w http.ResponseWriter, r *http.Request) {
		switch signature := r.Header.Get("Authorization"); {
		case strings.HasPrefix(signature, "AWS4"):
			csv.ServeHTTP(w, r)
		case r.Header.Get("If-None-Match") == `"v1"`:
			w.Header().Set("ETag", `"v1"`)
			w.WriteHeader(http.StatusNotModified)
		case signature == "the caller's" || r.URL.Path == "/own/public":
			_, _ = w.Write([]byte("relayed"))
		default:
			http.Error(w, "no", http.StatusForbidden)
		}
	})
	f.do("GET /own/public").want(200, "content")
	f.do("GET /own/k").want(403, "no\n")
	f.do("GET /own/k", "Authorization: another's").want(403, "no\n")
	f.do("GET /own/k", theirSignature).want(200, "relayed")
}

func TestWhatIsNeverReplayed(t *testing.T) {
	f := newFixture(t)
	seen := f.replays(csv, csv.ServeHTTP)
	f.do("GET /own/k", theirSignature, "Host: intranet.test").wantError(400, "InvalidArgument", "--s3-domain")
	f.do("GET /own/../other/k", theirSignature).wantError(400, "InvalidArgument", `".."`)
	f.do("PUT /own?policy", theirSignature).wantError(501, "NotImplemented", "policy")
	f.do("PUT /own/k.tar", theirSignature, "X-Amz-Meta-Snowball-Auto-Extract: true").wantError(501, "NotImplemented", "keys other than")
	f.do("DELETE /own", theirSignature).wantError(405, "MethodNotAllowed", "")
	f.do("PUT /own", theirSignature).wantError(409, "BucketAlreadyOwnedByYou", "")
	f.do("PUT /store/stolen", copySourceHeader+": own/k").wantError(403, "AccessDenied", "the origin decides")
	if got := seen.take(); len(got) > 0 {
		t.Errorf("the store got %+v", got[0])
	}
}

func TestReplayedWritesAreNoticed(t *testing.T) {
	f := newFixture(t).requireKeys()
	for line, body := range map[string]string{
		"PUT /own/k": "content", "DELETE /own/k": "", "POST /own?delete": "<Delete><Object><Key>k</Key></Object></Delete>",
	} {
		f.send(f.request(line, body, theirSignature, "X-Amz-Grant-Read: id=me")).want(200, "")
		if call := f.lastCall(); call.line != line || call.body != body || !slices.Equal(call.header["Authorization"], []string{"the caller's"}) {
			t.Errorf("the store got %+v", call)
		}
		f.wantChanged("own/k")
	}
}

func TestStrangersCanHoldFewLongDeletions(t *testing.T) {
	f := newFixture(t)
	const short = "<Delete><Object><Key>k</Key></Object></Delete>"
	long, arrived, release := short+strings.Repeat(" ", longDeletionBytes), make(chan struct{}, maxLongDeletions+2), make(chan struct{})
	f.store.serve(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.Header.Get("Wait") != "" {
			arrived <- struct{}{}
			<-release
		}
	})
	var held sync.WaitGroup
	for range maxLongDeletions {
		held.Go(func() { f.send(f.request("POST /own?delete", long, "Wait: yes")).want(200, "") })
		<-arrived
	}
	f.send(f.request("POST /own?delete", long)).wantError(503, "SlowDown", "DeleteObjects")
	f.send(f.request("POST /own?delete", short)).want(200, "")
	close(release)
	held.Wait()
	eventually(t, "room for another", func() bool { return f.send(f.request("POST /own?delete", long)).status == 200 })
}
