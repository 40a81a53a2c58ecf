//go:build k8s && linux

package k8s

import (
	"path/filepath"
	"testing"

	"github.com/lakecache/lakecache/test/certs"
)

func helm(t *testing.T, args ...string) {
	t.Helper()
	run(t, "helm", append([]string{
		"upgrade", "--install", "lakecache", "k8s/chart", "--namespace=lakecache", "--values=site/values.yaml", "--wait", "--timeout=" + (2 * patience).String(),
	}, args...)...)
}

// installChart starts from an empty cluster, and from the disks as the other manifests left them.
func (s *site) installChart(t *testing.T) {
	check(t, s.client.Close())
	kubectl(t, "delete", "--kustomize=site/kerberos", "--ignore-not-found", "--timeout="+patience.String())
	kubectl(t, "create", "namespace", "lakecache")

	const serverName = "lakecache.lakecache.svc"
	authority := certs.NewCA(t)
	member := authority.Issue(t, serverName)
	dir := t.TempDir()
	member.Write(t, dir)
	kubectl(t, "create", "secret", "generic", "lakecache-tls", "--from-file="+dir)
	s.tls = authority.Client(t, authority.Issue(t, "engine"))
	s.tls.ServerName = serverName

	helm(t)
	s.connect(t)
	s.checkNothingLost(t)

	s.spare.scan(t, s.client)
	for _, name := range machines {
		await(t, name+" has pages on its second disk", func() bool {
			pages, err := filepath.Glob(name + "/mnt/nvme2/lakecache/pages/*/*/*/*")
			return err == nil && len(pages) > 0
		})
	}
}

func (s *site) upgradeChart(t *testing.T) {
	s.underLoad(t, func() {
		oneAtATime(t, machines, func() {
			helm(t, "--set=config.capacity=2GiB")
			s.awaitAll(t)
		})
	})
	s.checkNothingLost(t)
}

func (s *site) addMount(t *testing.T) {
	generation := get(t, "daemonset/lakecache", "{{.metadata.generation}}")
	helm(t, "--set=config.capacity=2GiB,config.mount={lake=/lake,spare=/lake/db/spare}")
	if now := get(t, "daemonset/lakecache", "{{.metadata.generation}}"); now != generation {
		t.Error("the DaemonSet has changed")
	}
	kubectl(t, "annotate", "pods", "--all", "touched=true") // or the kubelet takes up to a minute
	files := table{"spare/part-0": s.spare["lake/db/spare/part-0"]}
	await(t, "the new mount can be read", func() bool { return files.read(s.client, nil, "spare/part-0", 0, fileBytes) == nil })
}
