//go:build real

// Package manifests checks k8s/ against a real API server and the programs' own parsers.
package manifests

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/internal/cli"
	"github.com/lakecache/lakecache/internal/daemon"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/policy"
)

func TestTheManifests(t *testing.T) {
	s := startAPIServer(t, "kubernetes")
	for _, dir := range []string{"k8s", "k8s/kerberos"} {
		s.kubectl(t, "apply", "--validate=strict", "--kustomize", dir)
	}
	if secrets := s.kubectl(t, "get", "secrets", "--output=name"); secrets != "" {
		t.Errorf("the manifests ship %s", secrets)
	}
	t.Run("every variable is a real setting", s.checkVariables)
	t.Run("the Job makes Secrets once", s.checkSecrets)
	t.Run("only the nodes need a privileged namespace", s.checkPodSecurity)
	s.kubectl(t, "label", "namespace", "lakecache", "pod-security.kubernetes.io/warn-")
	t.Run("the sweeper removes only dead machines' nodes", s.checkSweeper)
	t.Run("Helm takes over from kustomize", s.checkTakeOver)
	t.Run("the chart's values stay text", s.checkText)
}

// A misspelt variable would be ignored.
func (s *apiServer) checkVariables(t *testing.T) {
	for object, flags := range map[string]any{"daemonset/lakecache": new(daemon.NodeFlags), "deployment/lakecache-router": new(daemon.RouterFlags)} {
		parsed, err := cli.Parse(flags, object, nil, io.Discard)
		check(t, err)
		known := []string{"GOMEMLIMIT", "KRB5_CONFIG"}
		for _, flag := range parsed.Flags() {
			known = append(known, flag.Envs...)
		}
		names := strings.Fields(s.get(t, object, "{{range .spec.template.spec.containers}}{{range .env}}{{.name}} {{end}}{{end}}"))
		if !slices.Contains(names, "LAKECACHE_JOIN") {
			t.Errorf("%s joins nothing: %v", object, names)
		}
		for _, name := range names {
			if !slices.Contains(known, name) {
				t.Errorf("%s sets %s, which its program doesn't read", object, name)
			}
		}
	}
}

// checkSecrets runs the Job's program with the Job's rights.
func (s *apiServer) checkSecrets(t *testing.T) {
	if out, err := s.podsetup(t, "expired", "secrets"); err == nil || !strings.Contains(out, "401 Unauthorized") {
		t.Errorf("a refused Job ends with %v: %s", err, out)
	}
	token := s.kubectl(t, "create", "token", "lakecache-secrets")
	secretsAfterJob := func() (secret, keys string) {
		if out, err := s.podsetup(t, token, "secrets"); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return s.get(t, "secret/lakecache-cluster", "{{base64decode .data.secret}}"), s.get(t, "secret/lakecache-keys", `{{base64decode (index .data "keys.yaml")}}`)
	}

	secret, keys := secretsAfterJob()
	_, err := auth.ParseSecrets([]byte(secret))
	check(t, err)
	parsed, err := auth.ParseKeys("keys.yaml", []byte(keys))
	check(t, err)
	guard := auth.NewGuard(nil)
	guard.SetKeys(parsed)
	_, err = guard.Bearer("Bearer " + s.get(t, "secret/lakecache-keys", "{{base64decode .data.id}}:{{base64decode .data.secret}}"))
	check(t, err)

	s.kubectl(t, "delete", "secret", "lakecache-cluster")
	if newSecret, sameKeys := secretsAfterJob(); newSecret == secret || sameKeys != keys {
		t.Error("a second Job must make a missing Secret anew, and keep the other")
	}
	if out, _ := s.try(t, "auth", "can-i", "get", "secrets", "--token="+token); out != "no" {
		t.Errorf("may the Job read Secrets? %s", out)
	}
}

// checkPodSecurity also shows that a warning fails the apply.
func (s *apiServer) checkPodSecurity(t *testing.T) {
	s.kubectl(t, "delete", "daemonset/lakecache", "deployment/lakecache-router", "deployment/lakecache-sweeper", "job/lakecache-secrets")
	s.kubectl(t, "label", "namespace", "lakecache", "pod-security.kubernetes.io/warn=restricted")
	out, err := s.try(t, "apply", "--kustomize", "k8s")
	if err == nil || strings.Count(out, "would violate PodSecurity") != 1 || !strings.Contains(out, "hostPath") {
		t.Errorf("want one warning, of the hostPath; got %v:\n%s", err, out)
	}
}

func TestTheConfigMapsParse(t *testing.T) {
	rules := read(t, root+"/k8s/base/config/policy.yaml")
	_, example, _ := strings.Cut(strings.ReplaceAll(rules, "\n# ", "\n"), "\n") // with its comments in force
	for _, text := range []string{rules, example} {
		checkSettings(t, root+"/k8s/base/config/node.yaml", text)
	}
}

// checkSettings has a node's parsers read a config file and a policy.
func checkSettings(t *testing.T, configFile, rules string) {
	flags := new(daemon.NodeFlags)
	_, err := cli.Parse(flags, "cachenode", []string{"--config", configFile}, io.Discard)
	check(t, err)
	_, err = lake.ParseMount(flags.Mount[0])
	check(t, err)
	_, err = policy.Parse("policy.yaml", []byte(rules))
	check(t, err)
}
