//go:build k8s && linux

package k8s

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

// patience bounds each wait for Kubernetes, which is slow when three nodes share a busy machine.
const patience = 4 * time.Minute

func kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return run(t, "kubectl", append([]string{"--namespace=lakecache", "--warnings-as-errors"}, args...)...)
}

// get returns what a Go template makes of an object.
func get(t *testing.T, object, template string) string {
	t.Helper()
	return kubectl(t, "get", object, "--output=go-template="+template)
}

func awaitRollout(t *testing.T, object string) {
	t.Helper()
	kubectl(t, "rollout", "status", object, "--timeout="+patience.String())
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(500 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v until %s", patience, what)
		}
	}
}

type pod struct {
	Metadata struct{ Name, DeletionTimestamp string }
	Spec     struct{ NodeName string }
	Status   struct {
		PodIP             string
		Conditions        []condition
		ContainerStatuses []struct {
			Ready        bool
			RestartCount int
		}
	}
}

type condition struct{ Type, Status string }

func (p pod) ready() bool { return slices.Contains(p.Status.Conditions, condition{"Ready", "True"}) }

// pods returns the pods of a component, such as "node", by their machine.
func pods(t *testing.T, component string) map[string]pod {
	t.Helper()
	var list struct{ Items []pod }
	check(t, json.Unmarshal([]byte(kubectl(t, "get", "pods", "--selector=app.kubernetes.io/component="+component, "--output=json")), &list))
	byMachine := map[string]pod{}
	for _, p := range list.Items {
		byMachine[p.Spec.NodeName] = p
	}
	return byMachine
}

// machine boots or kills one, such as "node1".
func machine(t *testing.T, action, name string) {
	t.Helper()
	run(t, "./cluster.sh", action, strings.TrimPrefix(name, "node"))
}

// callFrom sends this process's calls of Services through a machine's kube-proxy, as if it ran there.
func callFrom(t *testing.T, name string) {
	t.Helper()
	run(t, "ip", "route", "replace", "10.96.0.0/24", "via", "10.99.0.1"+strings.TrimPrefix(name, "node"))
}

// describe logs what Kubernetes knows of a failure.
func describe(t *testing.T) {
	for _, args := range []string{
		"get nodes,pods --output=wide",
		"get events --field-selector=type=Warning",
		"logs --selector=app.kubernetes.io/name=lakecache --all-containers --prefix --ignore-errors --tail=20",
	} {
		out, err := exec.Command("kubectl", strings.Fields("--namespace=lakecache --request-timeout=20s "+args)...).CombinedOutput()
		t.Logf("kubectl %s: %v\n%s", args, err, out)
	}
}
