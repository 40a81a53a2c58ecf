//go:build real

package manifests

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// checkSweeper runs the sweeper's program with its rights. The test plays the controllers' part.
func (s *apiServer) checkSweeper(t *testing.T) {
	const (
		machine = "---\n{apiVersion: v1, kind: Node, metadata: {name: %s}, spec: {taints: [{key: node.kubernetes.io/%s, effect: NoSchedule}]}}\n"
		pod     = "---\n{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app.kubernetes.io/name: lakecache, app.kubernetes.io/component: %s}},\n" +
			" spec: {serviceAccountName: lakecache, containers: [{name: c, image: c}], %s}}\n"
		meantForDead = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
			"{nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [dead]}]}]}}}"
	)
	name := filepath.Join(t.TempDir(), "objects.yaml")
	write(t, name, fmt.Sprintf(machine, "dead", "unreachable")+fmt.Sprintf(machine, "sick", "not-ready")+fmt.Sprintf(machine, "cordoned", "unschedulable")+
		fmt.Sprintf(pod, "stopping", "node", "nodeName: dead")+
		fmt.Sprintf(pod, "unscheduled", "node", meantForDead)+
		fmt.Sprintf(pod, "unready", "node", "nodeName: sick")+
		fmt.Sprintf(pod, "crashing", "node", "nodeName: cordoned")+
		fmt.Sprintf(pod, "orphan", "node", "nodeName: deleted")+
		fmt.Sprintf(pod, "router", "router", "nodeName: dead"))
	s.kubectl(t, "create", "--filename", name)
	s.kubectl(t, "taint", "nodes", "dead", "cordoned", "node.kubernetes.io/not-ready-") // every new machine has it
	s.kubectl(t, "delete", "pod", "stopping", "--wait=false")

	token := s.kubectl(t, "create", "token", "lakecache-sweeper")
	podsAfterSweep := func(updated int) string {
		s.kubectl(t, "patch", "daemonset/lakecache", "--subresource=status", "--type=merge",
			fmt.Sprintf(`--patch={"status": {"desiredNumberScheduled": 5, "updatedNumberScheduled": %d}}`, updated))
		if out, err := s.podsetup(t, token, "sweep", "--every=0"); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return s.get(t, "pods", "{{range .items}}{{.metadata.name}} {{end}}")
	}
	if left := podsAfterSweep(5); len(strings.Fields(left)) != 6 {
		t.Errorf("with no rollout under way, it left only %s", left)
	}
	if left := podsAfterSweep(4); left != "crashing orphan router" {
		t.Errorf("during a rollout, it left %s", left)
	}
}
