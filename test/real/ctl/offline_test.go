//go:build real

package ctl_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/test/cluster"
)

func TestPolicyCheckNeedsNoCluster(t *testing.T) {
	s := newSite(t)
	file := s.path("policy.yaml")
	s.expect(0, `(?s)scope +lake/sales/orders/dt=2025-01-01\n.*quota +8.0 MiB.* line 3`, "policy", "check", file, orders)
	s.expect(0, `admit +false +rule lake/logs`, "policy", "check", file, "lake/logs.db/raw/")
	s.expect(0, `"rule": "lake/logs"`, "policy", "check", file, "--scope", "LAKE/logs/raw", "--json")
	s.expect(0, `scope +lake/sales/orders\n`, "policy", "check", file, "s3://b/x/sales/orders/f", "--mount", "lake=s3://b?scope_pattern=x/{schema}/{table}")
	doubtful := s.write("doubtful.yaml", "rules:\n  - scope: lake/hr/pya\n    quota: 500\n  - {scope: lak/x, pin: true}\n")
	s.expect(0, `doubtful.yaml:3: quota: 500 has no unit.*\n.*doubtful.yaml:2: .*matches nothing; the nearest scope is "lake/hr/pay"`, "policy", "check", doubtful, "lake/hr.db/pay/f")
	s.expect(0, `doubtful.yaml:4: the rule for "lak/x" matches nothing`, "policy", "check", doubtful, "--mount", "lake=s3://b")
	s.expect(0, `scope +lake/w:mart/orders\n(?s:.*)scope +lake/w:mart/orders\n`, "policy", "check", file, "lake/w/mart/orders/data/f", "lake/w/mart/orders/metadata/v1.metadata.json")
	s.refuses(2, `--mount NAME=URI`, "policy", "check", file, "s3://b/f")
	s.refuses(1, `bad.yaml:3: .*"qouta"`, "policy", "check", s.write("bad.yaml", "rules:\n  - scope: lake\n    qouta: 1GB\n"))
}

func TestWhatToPurgeComesOnlyFromTheCommandLine(t *testing.T) {
	s := newSite(t)
	s.Env = []string{"LAKECACHE_SCOPE=lake"}
	s.refuses(2, `give a path or --scope`, "purge")
	s.refuses(2, `unknown key "scope"`, "purge", "--config", s.write("config.yaml", "scope: lake"))
}

func TestEveryHelpHasAnExample(t *testing.T) {
	s := newSite(t)
	s.expect(0, `^cachectl \S+\n$`, "--version")
	s.expect(0, `Examples`)
	for _, command := range strings.Fields(s.expect(0, `(?s)^status\n.*\ndemo\n$`, "complete", "cachectl", "")) {
		s.expect(0, `(?s)Example.*cachectl `+command, command, "--help")
	}
}

func TestShellsComplete(t *testing.T) {
	t.Parallel()
	// Each script completes the line in $LINE. In zsh, print stands in for the line editor's compadd.
	shells := map[string]string{
		"bash": `source <(cachectl completion bash); COMP_LINE=$LINE COMP_POINT=${#LINE}; _cachectl cachectl; echo "${COMPREPLY[@]}"`,
		"zsh": `autoload compinit; compinit -uD; source <(cachectl completion zsh); compadd() { print -- ${(P)2} }
			words=("${(@s: :)LINE}"); CURRENT=$#words; $_comps[cachectl]`,
		"fish": `cachectl completion fish | source; complete -C "$LINE"`,
	}
	for shell, script := range shells {
		for line, want := range map[string]string{
			"cachectl sta": "status", "cachectl --router host:7081 policy ": "check", "cachectl drain a --ca": "--cancel",
			"cachectl top --by c": "client", "cachectl engine-config tr": "trino",
		} {
			cmd := exec.Command(shell, "-c", script)
			cmd.Env = append(os.Environ(), "LINE="+line, "HOME="+t.TempDir(),
				"PATH="+filepath.Dir(cluster.Program(t, "cachectl"))+":"+os.Getenv("PATH"))
			if out, err := cmd.CombinedOutput(); err != nil || !regexp.MustCompile(`^`+want+`\n$`).Match(out) {
				t.Errorf("%s completes %q with %q, %v; want %s", shell, line, out, err, want)
			}
		}
	}
}
