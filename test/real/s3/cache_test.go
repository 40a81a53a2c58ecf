//go:build real

package s3_test

import (
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/test/certs"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/minio"
)

const (
	keyID         = "analyst"
	keySecret     = "the-secret-of-the-analyst"
	clusterSecret = "the-secret-of-the-cluster-0123456789"
)

// A cache is two nodes with keys on. Clients call the first, which reads its peer's share through it.
type cache struct {
	*cluster.Cluster
	t        *testing.T
	endpoint string
	caFile   string // empty without TLS
}

func startCache(t *testing.T, useTLS bool, mounts ...string) cache {
	c := newCache(t, useTLS, mounts...)
	c.endpoint = c.URL(c.AddNode("a").HTTP, "")
	c.AddNode("b")
	c.Settle()
	return c
}

// newCache has no nodes yet. They trust stats for an hour, so a read sees a write only if the write made it so.
func newCache(t *testing.T, useTLS bool, mounts ...string) cache {
	dir := t.TempDir()
	file := func(name, content string) string {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		return filepath.Join(dir, name)
	}
	const everything = "[lake, warehouse, absent]"
	keys := file("keys.yaml", "keys: [{id: "+keyID+", secret: "+keySecret+", read: "+everything+", write: "+everything+"}]")
	c := cache{t: t, Cluster: cluster.New(t, "--capacity", "256MiB", "--revalidate-after", "1h")}
	c.Flags, c.Token, c.Env = []string{"--keys", keys, "--secret-file", file("secret", clusterSecret)}, clusterSecret, minio.Env()
	for _, mount := range mounts {
		c.NodeFlags = append(c.NodeFlags, "--mount", mount)
	}
	if useTLS {
		ca := certs.NewCA(t)
		certFile, keyFile, caFile := ca.Issue(t).Write(t, dir)
		c.Flags = append(c.Flags, "--tls-cert", certFile, "--tls-key", keyFile, "--tls-ca", caFile)
		c.TLS, c.caFile = ca.Client(t), caFile
	}
	return c
}

func (c cache) side(id string) side {
	return side{c.t, c.URL(c.Node(id).HTTP, ""), keyID, keySecret}
}

func rootOf(t *testing.T, server *minio.Server) side {
	return side{t, server.Endpoint, minio.AccessKey, minio.SecretKey}
}

func TestWriteIsSeenOnEveryNode(t *testing.T) {
	server := minio.Start(t)
	cache := startCache(t, false, "lake="+server.MakeBucket(t, "lake").URI(server.Endpoint)+"&writable")
	writer, reader := cache.side("a"), cache.side("b")
	for _, step := range []struct {
		line, body, want string
		headers          []string
	}{
		{"PUT /lake/other", "other", "NoSuchKey", nil},
		{"PUT /lake/file", "first", "first", nil},
		{"PUT /lake/file", "again", "again", nil},
		{"PUT /lake/file", "", "other", []string{"X-Amz-Copy-Source: lake/other"}},
		{"DELETE /lake/file", "", "NoSuchKey", nil},
		{"PUT /lake/file", "later", "later", []string{"If-None-Match: *"}},
		{"POST /lake?delete", "<Delete><Object><Key>file</Key></Object></Delete>", "NoSuchKey", nil},
	} {
		if r := writer.do(step.line, step.body, step.headers...); r.status >= 300 {
			t.Fatalf("%s: %s", step.line, r.body)
		}
		// The second round reads what the first has cached.
		for _, s := range []side{reader, writer, reader, writer} {
			if r := s.do("GET /lake/file", ""); !strings.Contains(string(r.body), step.want) {
				t.Errorf("after %s, %s gives %s; want %s", step.line, s.endpoint, r.body, step.want)
			}
		}
	}
}

func TestCausesAreTheSameOnEveryNode(t *testing.T) {
	// The store refuses each key with the status and code that its name starts with.
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		parts := strings.Split(r.URL.Path, "/")
		status, _ := strconv.Atoi(parts[2])
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", html.EscapeString(parts[3]))
	}))
	defer store.Close()
	cache := newCache(t, false, "lake=s3://lake?endpoint="+store.URL)
	cache.Env = append(cache.Env, "AWS_MAX_ATTEMPTS=1")
	cache.AddNode("a")
	cache.AddNode("b")
	cache.Settle()
	for code, status := range map[string]int{
		"PermanentRedirect": 301, "InvalidRequest": 400, "KMS.DisabledException": 400, "ExpiredToken": 400,
		"InvalidObjectState": 403, "NoSuchBucket": 404, "SlowDown": 503,
	} {
		for _, id := range []string{"a", "b"} {
			cache.side(id).want(status, "<Code>"+code+"</Code>", fmt.Sprintf("GET /lake/%d/%s/file", status, code))
		}
	}
}
