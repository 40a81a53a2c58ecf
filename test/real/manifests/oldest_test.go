//go:build real && k8s

package manifests

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestTheOldestKubernetes(t *testing.T) {
	s := startAPIServer(t, "kubernetes-oldest")
	if version := s.kubectl(t, "get", "--raw=/version"); !strings.Contains(version, `"v1.30.`) {
		t.Fatalf("the server is %s", version)
	}
	s.kubectl(t, "create", "namespace", "lakecache")

	// Unlike Helm, kubectl fails on a warning, and sees the hooks.
	manifests, err := tryRender(t, s3Example, withoutOperator, "--kube-version=1.30.3")
	check(t, err)
	name := filepath.Join(t.TempDir(), "manifests.yaml")
	write(t, name, manifests)
	s.kubectl(t, "apply", "--validate=strict", "--dry-run=server", "--filename", name)

	s.helm(t, s3Example, withoutOperator)
	t.Run("the sweeper", s.checkSweeper)
}
