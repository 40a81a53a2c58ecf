//go:build real

package s3_test

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakecache/lakecache/origin/origintest"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/minio"
)

var (
	described = []string{"Content-Type: text/csv", "Cache-Control: no-cache", "X-Amz-Meta-Owner: ann", "X-Amz-Meta-Mtime: 1000000000"}
	// large is over the size from which clients copy in parts.
	large = string(origintest.Bytes(1, 12<<20))
)

func (r response) wantHeaders(t *testing.T, what string, headers ...string) {
	t.Helper()
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); r.header.Get(name) != value {
			t.Errorf("%s: %s is %q, want %q", what, name, r.header.Get(name), value)
		}
	}
}

func TestCopiesKeepMetadata(t *testing.T) {
	server := minio.Start(t)
	root := rootOf(t, server)
	cache := startCache(t, false, "lake="+server.MakeBucket(t, "lake").URI(server.Endpoint)+"&writable")
	files, local := map[string]string{"small": "a,b", "large": large}, t.TempDir()
	for name, content := range files {
		must(t, os.WriteFile(filepath.Join(local, name), []byte(content), 0o644))
		must(t, os.Chtimes(filepath.Join(local, name), time.Time{}, time.Unix(1e9, 0)))
	}

	// Each takes the folder NAME/from, and returns the folders that must have its files and their metadata.
	for name, c := range map[string]func(s session, from, to string) []string{
		"rclone": func(s session, from, to string) []string {
			for range 2 {
				s.rclone("sync", local, "lakecache:"+from)
				s.rclone("sync", "lakecache:"+from, "lakecache:"+to)
			}
			return []string{from, to}
		},
		"AWSCLI": func(s session, from, to string) []string {
			s.aws("cp", "--recursive", "s3://"+from, "s3://"+to+"1")
			s.aws("sync", "s3://"+from, "s3://"+to+"2")
			s.aws("mv", "--recursive", "s3://"+from, "s3://"+to+"3")
			return []string{to + "1", to + "2", to + "3"}
		},
		"boto3": func(s session, from, to string) []string {
			s.run("python", "testdata/clients.py", "boto3_copy", s.settingsFile, from, to)
			return []string{to}
		},
		"s3fs": func(s session, from, to string) []string {
			for file := range files {
				s.runOther("s3fs_move", cache.endpoint, from+"/"+file, to+"/"+file)
			}
			return []string{to}
		},
	} {
		t.Run(name, func(t *testing.T) {
			from, s := "lake/"+name+"/from", session{t: t}
			for file, content := range files {
				root.must("PUT /"+from+"/"+file, content, described...)
			}
			if settings, ok := clients[name]; ok {
				s = settings.session(t, cache.endpoint, keyID, keySecret, "")
			}
			for _, folder := range c(s, from, "lake/"+name+"/to") {
				for file, content := range files {
					root.want(200, content, "GET /"+folder+"/"+file).wantHeaders(t, folder+"/"+file, described...)
				}
			}
		})
	}
}

func (s session) runOther(command, endpoint string, args ...string) string {
	s.t.Helper()
	return s.runPath(cluster.Tool(s.t, "pyclients", "bin/python"), append([]string{"testdata/others.py", command, endpoint, keyID, keySecret}, args...)...)
}

func TestClientsThatProbe(t *testing.T) {
	server := minio.Start(t, withKMS)
	root, bucket, local := rootOf(t, server), server.MakeBucket(t, "lake"), t.TempDir()
	root.must("PUT /lake/folder/", "", "Content-Type: application/x-directory")
	root.must("PUT /lake/sealed", "a secret", "X-Amz-Server-Side-Encryption: aws:kms", "X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id: key")
	root.must("PUT /lake/w/a%20b", "a b")
	root.uploadInParts()
	for name, content := range map[string]string{"empty": "", "small": "a,b"} {
		root.must("PUT /lake/"+name, content)
		must(t, os.WriteFile(filepath.Join(local, name), []byte(content), 0o644))
	}
	cache, s := startCache(t, false, "lake="+bucket.URI(server.Endpoint), "warehouse="+local), session{t: t}

	if got := s.runOther("crt_size", cache.endpoint, "/lake/empty", "/warehouse/empty", "/lake/small", "/lake/w/whole"); got != "0\n0\n3\n5242882\n" {
		t.Errorf("the CRT read %q", got)
	}
	java, err := exec.LookPath("java")
	must(t, err)
	trino := cluster.Tool(t, "trino", "opt/trino-server")
	got := s.runPath(java, "-XX:TieredStopAtLevel=1", "-cp", fmt.Sprintf("%s/plugin/hive/hdfs/*:%[1]s/lib/*", trino), "testdata/OldSdk.java",
		cache.endpoint, keyID, keySecret, "s3://lake/folder", "lake/sealed", "lake/empty", "lake/w/whole", "warehouse/small")
	if want := "folder\n8 8\n0 0\n5242882 5242882\n3 3\n"; !strings.HasSuffix(got, want) {
		t.Errorf("the SDK v1 saw %q, want %q", got, want)
	}
}

func TestMetadataOnEveryNode(t *testing.T) {
	server := minio.Start(t)
	root, meter := rootOf(t, server), server.NewMeter(t)
	cache := newCache(t, false, "lake="+server.MakeBucket(t, "lake").URI(meter.Endpoint)+"&revalidate_after=100ms")
	cache.AddReleasedNode("a")
	cache.AddNode("b")
	cache.Settle()

	// Enough files that each node is sure to own some.
	const files = 16
	sum := sha256.Sum256([]byte("a,b"))
	checksum := "X-Amz-Checksum-Sha256: " + base64.StdEncoding.EncodeToString(sum[:])
	each := func(do func(path string)) {
		for i := range files {
			do(fmt.Sprint("/lake/", i))
		}
	}
	check := func(when string, nodes []string, want ...string) {
		t.Helper()
		for _, id := range nodes {
			each(func(path string) {
				what, node := when+", "+id+path, cache.side(id)
				node.want(206, "a", "GET "+path, "Range: bytes=0-0").wantHeaders(t, what, want...)
				node.want(200, "a,b", "GET "+path, "X-Amz-Checksum-Mode: ENABLED").wantHeaders(t, what, append(want, checksum)...)
			})
		}
	}
	each(func(path string) { root.must("PUT "+path, "a,b", append(described, checksum)...) })
	check("beside a released node", []string{"b"}, described...)
	fetched := meter.ObjectBytes()

	restart := func(id string) {
		must(t, cache.Node(id).Stop())
		cache.Node(id).Released = false
		cache.Node(id).Restart()
		cache.Settle()
	}
	restart("a")
	check("after the upgrade", []string{"a", "b"}, described...)
	if again := meter.ObjectBytes() - fetched; again > 0 {
		t.Errorf("the upgrade cost %d bytes", again)
	}

	changed := []string{"Content-Type: text/plain", "X-Amz-Meta-Owner: bob"}
	each(func(path string) { root.must("PUT "+path, "a,b", append(changed, checksum)...) })
	for _, id := range []string{"a", "b"} {
		each(func(path string) {
			cluster.Eventually(t, "the new metadata", func() bool { return cache.side(id).must("GET "+path, "").header.Get("X-Amz-Meta-Owner") == "bob" })
		})
	}
	restart("a")
	restart("b")
	check("after a change and a restart", []string{"a", "b"}, append(changed, "Cache-Control: ")...)
	if again := meter.ObjectBytes() - fetched; again > 0 {
		t.Errorf("a change of metadata cost %d bytes", again)
	}
}

func TestColdCallsCostOneRequest(t *testing.T) {
	server := minio.Start(t)
	target, err := url.Parse(server.Endpoint)
	must(t, err)
	var requests atomic.Int64
	counter := httptest.NewServer(&httputil.ReverseProxy{Director: func(r *http.Request) {
		requests.Add(1)
		r.URL.Scheme, r.URL.Host = target.Scheme, target.Host
	}})
	defer counter.Close()
	root, node := rootOf(t, server), startCache(t, false, "lake="+server.MakeBucket(t, "lake").URI(counter.URL)).side("a")

	const checksum = "X-Amz-Checksum-Crc32: poTHxg=="
	for i := range 8 { // some are the peer's
		for j, c := range []struct {
			method, header string
			status         int
			want           []string
		}{
			{"GET", "Range: bytes=1-2", 206, described},
			{"GET", "X-Amz-Checksum-Mode: ENABLED", 200, append(described, checksum)},
			{"HEAD", "X-Amz-Checksum-Mode: ENABLED", 200, append(described, checksum)},
			{"HEAD", "X-Amz-Checksum-Mode: ENABLED", 404, nil},
		} {
			path := fmt.Sprintf(" /lake/%d-%d", i, j)
			if c.status != 404 {
				root.must("PUT"+path, "0123456789", append(described, checksum)...)
			}
			before := requests.Load()
			node.want(c.status, "", c.method+path, c.header).wantHeaders(t, c.method+path, c.want...)
			if n := requests.Load() - before; n != 1 {
				t.Errorf("%s%s with %s made %d requests", c.method, path, c.header, n)
			}
		}
	}
}
