//go:build real

package manifests

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/lakecache/lakecache/test/cluster"
)

const root = "../../.."

// tool runs helm or kubectl at the root of the checkout, where it sees none of the user's own clusters.
func tool(t *testing.T, component, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(cluster.Tool(t, component, "bin/"+program), args...)
	cmd.Dir, cmd.Env, cmd.Stderr = root, []string{"HOME=" + t.TempDir()}, &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %q: %w\n%s%s", program, args, err, out, &stderr)
	}
	return string(out), err
}

func tryRender(t *testing.T, args ...string) (string, error) {
	return tool(t, "helm", "helm", append([]string{"template", "lakecache", "k8s/chart", "--namespace=lakecache", "--kube-version=1.34.0"}, args...)...)
}

func render(t *testing.T, args ...string) facts {
	t.Helper()
	out, err := tryRender(t, args...)
	check(t, err)
	return factsOf(t, out)
}

func examples(t *testing.T) []string {
	names, err := filepath.Glob(cluster.Root(t) + "/k8s/chart/examples/*.yaml")
	if err != nil || len(names) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	return names
}

// facts are all the values in some manifests, by paths such as "Service/lakecache.spec.ports[s3].port".
// A list of things with names has no order.
type facts map[string]string

func factsOf(t *testing.T, manifests string) facts {
	all, decoder := facts{}, yaml.NewDecoder(strings.NewReader(manifests))
	for {
		var object map[string]any
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return all
		}
		check(t, err)
		if metadata, ok := object["metadata"].(map[string]any); ok {
			all.add(fmt.Sprint(object["kind"], "/", metadata["name"]), object)
		}
	}
}

func (f facts) add(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, v := range value {
			f.add(path+"."+key, v)
		}
	case []any:
		for i, v := range value {
			var key any = i
			if fields, ok := v.(map[string]any); ok && fields["name"] != nil {
				key = fields["name"]
			}
			f.add(fmt.Sprintf("%s[%v]", path, key), v)
		}
	default:
		f[path] = fmt.Sprint(value)
	}
}

// parse replaces the text of a YAML file with what it says.
func (f facts) parse(t *testing.T, path string) {
	var content map[string]any
	check(t, yaml.Unmarshal([]byte(f[path]), &content))
	delete(f, path)
	f.add(path, content)
}

func (f facts) expect(t *testing.T, want facts) {
	t.Helper()
	for _, path := range slices.Sorted(maps.Keys(want)) {
		if f[path] != want[path] {
			t.Errorf("%s is %q, want %q", path, f[path], want[path])
		}
	}
}

func TestTheChartEqualsTheBase(t *testing.T) {
	mayDiffer := regexp.MustCompile(strings.Join([]string{
		`^Namespace/`,                   // which a release can't own
		`^ConfigMap/lakecache-hadoop`,   // which the chart's user brings
		`helm\.sh/hook|ttlSecondsAfter`, // each tool's way to run the Job again
		`checksum/config`,               // and, with the hash in a name, to restart the nodes
	}, "|"))
	hashes := regexp.MustCompile(`(lakecache-(?:config|hadoop))-\w{10}`)
	var config struct{ Mount []string }
	check(t, yaml.Unmarshal([]byte(read(t, root+"/k8s/base/config/node.yaml")), &config))
	mounts, err := json.Marshal(config.Mount)
	check(t, err)

	for dir, kerberos := range map[string]string{"k8s": "false", "k8s/kerberos": "true"} {
		t.Run(dir, func(t *testing.T) {
			built, err := tool(t, "kubernetes", "kubectl", "kustomize", dir)
			check(t, err)
			base := factsOf(t, hashes.ReplaceAllString(built, "$1"))
			chart := render(t, "--set-json=config.mount="+string(mounts), "--set=kerberos.enabled="+kerberos)
			for _, f := range []facts{base, chart} {
				f.parse(t, "ConfigMap/lakecache-config.data.node.yaml")
				f.parse(t, "ConfigMap/lakecache-policy.data.policy.yaml")
				maps.DeleteFunc(f, func(path, _ string) bool { return mayDiffer.MatchString(path) })
			}
			for path := range chart {
				if _, ok := base[path]; !ok {
					base[path] = "(absent)"
				}
			}
			chart.expect(t, base)
		})
	}
}

func TestTheChartPassesLint(t *testing.T) {
	for _, example := range examples(t) {
		_, err := tool(t, "helm", "helm", "lint", "--strict", "--kube-version=1.30.0", "k8s/chart", "--values", example)
		check(t, err)
	}
}

const (
	hdfsExample = "--values=k8s/chart/examples/hdfs.yaml"
	s3Example   = "--values=k8s/chart/examples/s3.yaml"

	nodePod   = "DaemonSet/lakecache.spec.template"
	cachenode = nodePod + ".spec.containers[cachenode]"
	router    = "Deployment/lakecache-router.spec.template.spec.containers[affinity-router]"
)

func TestTheExamplesParse(t *testing.T) {
	for _, example := range examples(t) {
		f, name := render(t, "--values", example), filepath.Join(t.TempDir(), "node.yaml")
		write(t, name, f["ConfigMap/lakecache-config.data.node.yaml"])
		checkSettings(t, name, f["ConfigMap/lakecache-policy.data.policy.yaml"])
	}
}

func TestTheChartsOptions(t *testing.T) {
	f := render(t, s3Example, "--set=monitoring.tokenSecret=scraper,config.webhdfs=0.0.0.0:7074")
	f.expect(t, facts{
		cachenode + ".env[LAKECACHE_DIR].value":                                    "/var/cache/lakecache\n/var/cache/lakecache-1",
		cachenode + ".volumeMounts[disk-1].mountPath":                              "/var/cache/lakecache-1",
		nodePod + ".spec.initContainers[own-folder].command[3]":                    "/var/cache/lakecache-1",
		nodePod + ".spec.volumes[disk-1].hostPath.path":                            "/mnt/nvme1",
		"ServiceAccount/lakecache.metadata.annotations.eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/lakecache",

		cachenode + ".readinessProbe.httpGet.scheme":           "HTTPS",
		router + ".livenessProbe.httpGet.scheme":               "HTTPS",
		router + ".env[LAKECACHE_TLS_SERVER_NAME].value":       "lakecache.lakecache.svc",
		nodePod + ".metadata.annotations.prometheus.io/scheme": "https",

		"PodMonitor/lakecache.spec.podMetricsEndpoints[0].tlsConfig.ca.secret.name":       "lakecache-tls",
		"PodMonitor/lakecache.spec.podMetricsEndpoints[1].authorization.credentials.name": "scraper",
		"PrometheusRule/lakecache.metadata.labels.release":                                "prometheus",
		"ConfigMap/lakecache-dashboard.data.lakecache.json":                               read(t, root+"/monitoring/dashboard.json"),

		"Service/lakecache.spec.ports[webhdfs].port":            "7074",
		"NetworkPolicy/lakecache.spec.ingress[1].ports[4].port": "7074",
	})
	const rules = "PrometheusRule/lakecache.spec"
	alerts := facts{rules: read(t, root+"/monitoring/alerts.yaml")}
	alerts.parse(t, rules)
	f.expect(t, alerts)

	for version, want := range map[string]string{"1.30.3": "", "v1.31.2-eks-7f9249a": "PreferClose", "1.34.0-gke.100": "PreferSameNode"} {
		render(t, hdfsExample, "--kube-version", version).expect(t, facts{"Service/lakecache.spec.trafficDistribution": want})
	}
}

func TestOnlySomeChangesRestartTheNodes(t *testing.T) {
	const checksum = nodePod + ".metadata.annotations.checksum/config"
	before := render(t, hdfsExample)[checksum]
	for change, want := range map[string]bool{"config.capacity=1TB": true, "config.mount[0]=a=/a,policy=default: skip": false} {
		if restarts := render(t, hdfsExample, "--set", change)[checksum] != before; restarts != want {
			t.Errorf("does %s restart the nodes? %v", change, restarts)
		}
	}
}

func TestTheChartNamesMistakes(t *testing.T) {
	for mistake, want := range map[string]string{
		"--set-json=config.mount=[]":                 "config.mount must name what to cache",
		"--set=config.mount[0]=s3://lake":            "/config/mount/0",
		"--set=disk=/mnt/nvme":                       "'disk' not allowed",
		"--set=disks={/a,/a}":                        "/disks",
		"--set=disks={nvme}":                         "/disks/0",
		"--set-json=image.tag=1.10":                  "/image/tag",
		"--set=nodes.maxUnavailable=0":               "/nodes/maxUnavailable",
		"--set=config.Secret_File=/x":                "config.Secret_File is set by the chart",
		"--set=tls.clientAuth=true":                  "need tls.secret",
		"--set=nodes.tolerations[0].operator=Exists": "dead machines",
		"--set=policy=a\u0085b":                      "U+0085",
		"--kube-version=1.29.9":                      ">=1.30",
	} {
		if _, err := tryRender(t, hdfsExample, mistake); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s should be refused with %q: %v", mistake, want, err)
		}
	}
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	check(t, err)
	return string(data)
}
