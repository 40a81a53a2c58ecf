package daemon

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lakecache/lakecache/internal/child"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/minio"
)

// configure writes the config file that [site.configured] nodes follow.
func (s *site) configure(mounts ...string) string {
	return s.write("node.yaml", fmt.Sprintf("mount: [\"%s\"]\n", strings.Join(mounts, `", "`)))
}

func (s *site) configured(id string, args ...string) *running {
	own := []string{"--id", id, "--dir", filepath.Join(s.dir, id), "--config", filepath.Join(s.dir, "node.yaml"), "--revalidate-after", "never"}
	return s.run(testOrigins().NewNode, slices.Concat(child.Loopback("127.0.0.1", true), own, args))
}

func (s *site) await(status int, text, address, line, body string) {
	s.t.Helper()
	cluster.Eventually(s.t, fmt.Sprintf("%s gives %d with %s", line, status, text), func() bool {
		got, answer := s.call(address, line, body)
		return got == status && strings.Contains(answer, text)
	})
}

func TestMountsFollowTheConfigFile(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write("pond/db/sales/f", "other")
	first, second := filepath.Join(s.dir, "lake"), filepath.Join(s.dir, "pond")
	s.configure("lake=" + first)
	a := s.configured("a")
	router, s3 := s.router(a).routes(), a.Self().HTTP
	s.expect(200, "sales", s3, "GET /lake/db/sales/f", "")
	s.expect(404, "unknown mount", router, "POST /v1/place", `{"splits":[{"path":"pond/f"}]}`)

	s.configure("lake="+first, "pond="+second)
	s.await(200, "other", s3, "GET /pond/db/sales/f", "")
	s.await(200, `"assigned":"a"`, router, "POST /v1/place", `{"splits":[{"path":"file://`+second+`/f"}]}`)

	for cause, file := range map[string]string{
		"unknown scheme":      "mount: [lake=ftp://x]",
		"nothing to cache":    "",
		"mount gone":          "mount: [lake=" + second + ", gone=" + filepath.Join(s.dir, "none") + "]",
		"needs immutable_for": "mount: ['lake=file://" + second + "?immutable=*']",
		"node.yaml:2":         "mount: [lake=" + second + "]\ncapasity: 1GB",
	} {
		s.write("node.yaml", file)
		cluster.Eventually(t, "the log names "+cause, func() bool { return a.logged(cause) })
		s.expect(200, "sales", s3, "GET /lake/db/sales/f", "")
		s.expect(200, "other", s3, "GET /pond/db/sales/f", "")
		s.expect(200, `lakecache_file_in_force{flag="config"} 0`, a.routes(), "GET /metrics", "")
	}

	s.write("node.yaml", "mount: [lake="+second+"]\ncapacity: 1GB")
	s.await(404, "NoSuchBucket", s3, "GET /pond/db/sales/f", "")
	s.expect(200, "other", s3, "GET /lake/db/sales/f", "")
	s.expect(404, "NoSuchKey", s3, "GET /lake/db/sales_pii/f", "")
	s.await(404, "unknown mount", router, "POST /v1/place", `{"splits":[{"path":"pond/f"}]}`)
	if !a.logged("changed=[capacity]") {
		t.Error("the log doesn't say that the capacity needs a restart")
	}
}

// sameTag is an S3 store in which every key has one content, and every content one ETag.
func sameTag(content string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"1"`)
		http.ServeContent(w, r, "", time.Unix(1e9, 0), strings.NewReader(content))
	}
}

func sameTagStore(t *testing.T, content string) (endpoint string) {
	store := httptest.NewServer(sameTag(content))
	t.Cleanup(store.Close)
	return store.URL
}

func TestABucketAtAnotherEndpointNeverGivesTheOldBytes(t *testing.T) {
	minio.Setenv(t)
	s := newSite(t)
	one, two, other := "?endpoint="+sameTagStore(t, "one"), "?endpoint="+sameTagStore(t, "two"), "lake="+s.dir
	s.configure("b=s3://b" + one)
	a := s.configured("a")
	expect := func(content string, mounts ...string) {
		t.Helper()
		want, err := parseMounts(mounts)
		s.check(err)
		s.configure(mounts...)
		for m := range want.All() {
			s.await(200, `"name":"`+m.Name+`"`, a.routes(), "GET /v1/status", "")
		}
		if content == "" {
			s.expect(404, "NoSuchBucket", a.Self().HTTP, "GET /b/f", "")
			return
		}
		s.expect(200, content, a.Self().HTTP, "GET /b/f", "")
		s.await(200, `"pages":"1"`, a.routes(), "GET /v1/status", "")
	}
	// The second mount's name shows when a file is in force.
	expect("one", "b=s3://b"+one)
	expect("two", "b=s3://b"+two, "1"+other)
	expect("one", "*=s3://*"+one, "2"+other)
	expect("two", "*=s3://*"+one, "b=s3://b"+two, "3"+other)
	expect("one", "*=s3://*"+one, "4"+other)
	expect("", "5"+other)
	expect("two", "b=s3://b"+two, "6"+other)

	a.stop()
	s.configure("b=s3://b" + one)
	a = s.configured("a")
	expect("one", "b=s3://b"+one)
}

func TestAReadUnderWayOutlastsItsMount(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	content := strings.Repeat("0123456789abcdef", 2<<20) // more than prefetch and sockets take
	s.configure("big=" + filepath.Dir(s.write("big/f", content)))
	a := s.configured("a", "--in-flight", "4MiB")
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" + a.Self().HTTP + "/big/f")
	s.check(err)
	defer response.Body.Close()

	s.configure("lake=" + s.dir)
	s.await(404, "NoSuchBucket", a.Self().HTTP, "GET /big/none", "")
	if got, err := io.ReadAll(response.Body); err != nil || string(got) != content {
		t.Errorf("the read ended after %d of %d bytes: %v", len(got), len(content), err)
	}
}

func TestAKeyReachesOnlyItsOwnBucketsOfAWildcard(t *testing.T) {
	minio.Setenv(t)
	s := newSite(t)
	s.configure("team-*=s3://team-*?endpoint=" + sameTagStore(t, "one"))
	trust := []string{
		"--secret-file", s.write("secret", secret),
		"--keys", s.write("keys.yaml", "keys: [{id: ads, secret: 0123456789abcdef0123, read: [team-ads/db]}]"),
	}
	a := s.configured("a", trust...)
	router, as := s.router(a, trust...).routes(), []string{"Authorization", "Bearer ads:0123456789abcdef0123"}
	s.expect(200, `"length":"3"`, a.routes(), "GET /v1/stat?path=s3://team-ads/db/f", "", as...)
	s.expect(403, "", a.routes(), "GET /v1/stat?path=team-ads2/db/f", "", as...)
	s.expect(403, "", router, "POST /v1/place", `{"splits":[{"path":"s3://team-pay/db/f"}]}`, as...)
	s.expect(200, `"mounts":[{"name":"team-ads","uri":"s3://team-ads","scopePattern":""}]`, router, "GET /v1/cluster", "", as...)
}

func TestAFetchFromTheOldEndpointIsNotKept(t *testing.T) {
	minio.Setenv(t)
	s := newSite(t)
	asked, answer := make(chan struct{}), make(chan struct{})
	noteAsked := sync.OnceFunc(func() { close(asked) })
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		noteAsked()
		<-answer
		sameTag("one")(w, r)
	}))
	defer slow.Close()
	s.configure("b=s3://b?endpoint=" + slow.URL)
	a := s.configured("a")
	var reading sync.WaitGroup
	reading.Go(func() { s.expect(200, "", a.Self().HTTP, "GET /b/f", "") })

	<-asked
	s.configure("b=s3://b?endpoint="+sameTagStore(t, "two"), "lake="+s.dir)
	s.await(200, `"name":"lake"`, a.routes(), "GET /v1/status", "")
	close(answer)
	reading.Wait()
	s.expect(200, "two", a.Self().HTTP, "GET /b/f", "")
}

func TestWebHDFSServesABucketOfAWildcard(t *testing.T) {
	minio.Setenv(t)
	s := newSite(t)
	s.configure("*=s3://*?endpoint=" + sameTagStore(t, "one"))
	address := s.configured("a", "--webhdfs", "127.0.0.1:0", "--webhdfs-mount", "ads").Self().WebHDFS
	s.expect(200, `"length":3`, address, "GET /webhdfs/v1/ads/f?op=GETFILESTATUS", "")
	s.expect(403, "", address, "GET /webhdfs/v1/pay/f?op=GETFILESTATUS", "")
}
