//go:build real

// Package mounts_test runs nodes as processes in front of a real MinIO, and changes their mounts and
// their objects under them.
package mounts_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/minio"
)

// A site is a cluster whose nodes take their mounts from one config file.
type site struct {
	*cluster.Cluster
	t      *testing.T
	config string
}

func newSite(t *testing.T, mounts ...string) *site {
	s := &site{t: t, config: filepath.Join(t.TempDir(), "node.yaml")}
	s.configure(mounts...)
	s.Cluster = cluster.New(t, "--config", s.config)
	s.Env, s.Flags = minio.Env(), []string{"--cluster", t.Name()}
	return s
}

func (s *site) configure(mounts ...string) {
	s.check(os.WriteFile(s.config+".new", fmt.Appendf(nil, "mount: ['%s']\n", strings.Join(mounts, "', '")), 0o644))
	s.check(os.Rename(s.config+".new", s.config))
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// send makes an S3 call that may fail, and returns its status and body as one text.
func send(method string, node *cluster.Member, path, body string) string {
	request, err := http.NewRequest(method, "http://"+node.HTTP+"/"+path, strings.NewReader(body))
	if err != nil {
		return err.Error()
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(response.StatusCode, " ", string(answer))
}

// expect fails unless an S3 call's status and body start with want.
func (s *site) expect(want, method string, node *cluster.Member, path, body string) {
	s.t.Helper()
	if got := send(method, node, path, body); !strings.HasPrefix(got, want) {
		s.t.Errorf("%s %s on %s gives %.300q, want %q", method, path, node.ID, got, want)
	}
}

func (s *site) series(node *cluster.Member, name string) int64 {
	_, page := node.Route("/metrics", nil)
	return cluster.Series(s.t, page, name)
}

// ctl runs cachectl, and returns what it printed.
func (s *site) ctl(args ...string) string {
	s.t.Helper()
	out, err := s.Command("cachectl", append(args, "--router", s.Router().GRPC)...).CombinedOutput()
	if err != nil {
		s.t.Errorf("cachectl %q: %v: %s", args, err, out)
	}
	return string(out)
}
