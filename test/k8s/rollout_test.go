//go:build k8s && linux

package k8s

import (
	"bufio"
	"context"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// upgrade goes from the last release's image and manifests to this checkout's.
func (s *site) upgrade(t *testing.T) {
	checkFormat(t, "lakecache", "1")
	s.underLoad(t, func() {
		oneAtATime(t, machines, func() {
			kubectl(t, "apply", "--kustomize=site/base")
			s.awaitAll(t)
		})
	})
	checkFormat(t, "lakecache", "2")
	s.checkNothingLost(t)
}

// rollBack follows docs/upgrade.md, and so leaves the cache in a folder that it doesn't use.
func (s *site) rollBack(t *testing.T) {
	s.underLoad(t, func() {
		oneAtATime(t, machines, func() {
			kubectl(t, "apply", "--kustomize=site/rollback")
			s.awaitAll(t)
		})
	})
	checkFormat(t, "rolled-back", "1")
}

func (s *site) rollPastADeadMachine(t *testing.T) {
	const victim = "node3"
	live := without(victim)
	kubectl(t, "scale", "deployment/lakecache-sweeper", "--replicas=0")
	await(t, "the sweeper is gone", func() bool { return len(pods(t, "sweeper")) == 0 })
	before := pods(t, "node")

	s.busy.readDuring(t, s.client, func() {
		machine(t, "kill", victim)
		await(t, "Kubernetes gives the machine up", func() bool {
			return strings.Contains(get(t, "node/"+victim, "{{.spec.taints}}"), "unreachable")
		})
		await(t, "its pod is unready", func() bool { return !pods(t, "node")[victim].ready() })
		oneAtATime(t, live, func() {
			kubectl(t, "rollout", "restart", "daemonset/lakecache", "deployment/lakecache-router")
			await(t, "the rollout stops the dead machine's pod", func() bool { return pods(t, "node")[victim].Metadata.DeletionTimestamp != "" })
			awaitRollout(t, "deployment/lakecache-router")
			for name, p := range pods(t, "node") {
				if name != victim && (p.Metadata.Name != before[name].Metadata.Name || p.Metadata.DeletionTimestamp != "") {
					t.Fatalf("without the sweeper, the rollout should be stuck, but it has reached %s", name)
				}
			}

			start := time.Now()
			kubectl(t, "scale", "deployment/lakecache-sweeper", "--replicas=1")
			awaitRollout(t, "daemonset/lakecache")
			t.Logf("with the sweeper, the rollout took %v", time.Since(start).Round(time.Second))
		})
		machine(t, "boot", victim)
		s.awaitAll(t)
	})
	for name, p := range pods(t, "node") {
		if p.Metadata.Name == before[name].Metadata.Name {
			t.Errorf("%s has its old pod", name)
		}
	}
	s.checkNothingLost(t)
}

// oneAtATime checks that a rollout stops the node of each of these machines, and never two at once.
// A node is out from its pod's deletion until its next pod is ready.
func oneAtATime(t *testing.T, machines []string, rollout func()) {
	ctx, stop := context.WithCancel(t.Context())
	watch := exec.CommandContext(ctx, "kubectl", "--namespace=lakecache", "get", "pods", "--watch", "--selector=app.kubernetes.io/component=node",
		`--output=go-template={{.spec.nodeName}} {{if .metadata.deletionTimestamp}}stopping{{else}}`+
			`{{range .status.conditions}}{{if eq .type "Ready"}}{{.status}}{{end}}{{end}}{{end}}{{"\n"}}`)
	changes, err := watch.StdoutPipe()
	check(t, err)
	check(t, watch.Start())
	lines := bufio.NewScanner(changes)
	lines.Scan() // it has listed the pods, so it will miss no change

	var watcher sync.WaitGroup
	stopped, out, most := map[string]bool{}, map[string]bool{}, 0
	watcher.Go(func() {
		for lines.Scan() {
			name, state, _ := strings.Cut(lines.Text(), " ")
			if state == "stopping" && slices.Contains(machines, name) {
				stopped[name], out[name] = true, true
			} else if state == "True" {
				delete(out, name)
			}
			most = max(most, len(out))
		}
	})
	defer func() {
		stop()
		watcher.Wait()
		_ = watch.Wait() // it ends by being killed
		if len(stopped) != len(machines) || most != 1 {
			t.Errorf("the rollout stopped the nodes %v, and %d at once", stopped, most)
		}
	}()
	rollout()
}
