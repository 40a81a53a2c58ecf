//go:build real

package manifests

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

// helm installs or upgrades the chart. It leaves out the Job, which nothing here would run.
func (s *apiServer) helm(t *testing.T, args ...string) {
	t.Helper()
	_, err := tool(t, "helm", "helm", append([]string{
		"upgrade", "--install", "--no-hooks", "lakecache", "k8s/chart", "--namespace=lakecache",
		"--kube-apiserver=https://127.0.0.1:" + s.port, "--kube-ca-file=" + s.certificate(), "--kube-token=" + s.token,
	}, args...)...)
	check(t, err)
}

// withoutOperator leaves out the kinds that only the Prometheus Operator defines.
const withoutOperator = "--set=monitoring.podMonitor=false,monitoring.alerts=false"

func (s *apiServer) checkTakeOver(t *testing.T) {
	uid := s.get(t, "daemonset/lakecache", "{{.metadata.uid}}")
	s.helm(t, hdfsExample, "--take-ownership", "--server-side=false")
	s.helm(t, s3Example, withoutOperator, "--set=tls.clientAuth=true,kerberos.enabled=true")
	if now := s.get(t, "daemonset/lakecache", "{{.metadata.uid}}"); now != uid {
		t.Error("the DaemonSet was replaced, with all its pods at once")
	}
	s.checkVariables(t)
}

// checkText follows awkward values through Helm and the API server.
func (s *apiServer) checkText(t *testing.T) {
	for _, text := range []string{
		"0123",
		"{{ .Release.Name }} <no value> \"a\": 'b' #c \\n *d &e [f] %s é\t\r\n---\nkind: Secret\n\n  g\u2028 ",
	} {
		values, err := yaml.Marshal(map[string]any{
			"config":         map[string]any{"mount": []string{"lake=/" + text}, "hdfs-user": text},
			"policy":         text,
			"disks":          []string{"/" + text},
			"serviceAccount": map[string]any{"annotations": map[string]string{"note": text}},
			"nodes": map[string]any{
				"podAnnotations": map[string]string{"note": text},
				"podLabels":      map[string]string{"note": "0123", "app.kubernetes.io/component": "mine"},
				"env":            []map[string]string{{"name": "NOTE", "value": text}},
			},
		})
		check(t, err)
		name := filepath.Join(t.TempDir(), "values.yaml")
		write(t, name, string(values))
		s.helm(t, "--values", name)

		f := facts{}
		for _, name := range strings.Fields("DaemonSet/lakecache ServiceAccount/lakecache ConfigMap/lakecache-config ConfigMap/lakecache-policy") {
			var object any
			check(t, json.Unmarshal([]byte(s.kubectl(t, "get", name, "--output=json")), &object))
			f.add(name, object)
		}
		f.parse(t, "ConfigMap/lakecache-config.data.node.yaml")
		f.expect(t, facts{
			"ConfigMap/lakecache-config.data.node.yaml.mount[0]":     "lake=/" + text,
			"ConfigMap/lakecache-config.data.node.yaml.hdfs-user":    text,
			"ConfigMap/lakecache-policy.data.policy.yaml":            text,
			"ServiceAccount/lakecache.metadata.annotations.note":     text,
			nodePod + ".spec.volumes[disk].hostPath.path":            "/" + text,
			nodePod + ".metadata.annotations.note":                   text,
			nodePod + ".metadata.labels.note":                        "0123",
			nodePod + ".metadata.labels.app.kubernetes.io/component": "node",
			cachenode + ".env[NOTE].value":                           text,
		})
	}
}
