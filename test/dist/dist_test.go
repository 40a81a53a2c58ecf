//go:build dist

// Package dist installs lakecache in each way that the manual gives, outside the checkout, and uses it.
package dist

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/test/cluster"
)

const version = "1.2.3-rc.1"

// build runs the packaging program, and returns the folder of its results.
func build(t *testing.T, umask string, args ...string) string {
	out := t.TempDir()
	run(t, command(cluster.Root(t), "sh", slices.Concat(
		[]string{"-c", `umask $0 && go run ./packaging "$@"`, umask, "--out", out, "--version", "v" + version}, args)...))
	return out
}

func TestPackages(t *testing.T) {
	out := build(t, "022", "dist")
	if checked := run(t, command(out, "sha256sum", "--check", "--strict", "SHA256SUMS")); strings.Count(checked, "OK") != 5 {
		t.Errorf("want the checksums of two archives, two packages and the chart:\n%s", checked)
	}
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		t.Run(arch+" archive", func(t *testing.T) {
			dir, name := t.TempDir(), "lakecache_"+version+"_linux_"+arch
			run(t, command(dir, "tar", "-xzf", filepath.Join(out, name+".tar.gz")))
			top := filepath.Join(dir, name)
			read(t, top, "k8s/base/nodes.yaml")
			read(t, top, "monitoring/alerts.yaml")
			read(t, top, "api/read.proto")
			read(t, top, "plugins/lakecache-trino.jar")
			checkStatic(t, filepath.Join(top, "bin"), machine)
			if arch == runtime.GOARCH {
				(&installation{bin: filepath.Join(top, "bin")}).use(t, "v"+version)
			}
		})
		t.Run(arch+" deb", func(t *testing.T) {
			root := filepath.Join(t.TempDir(), "root")
			run(t, exec.Command("dpkg-deb", "--raw-extract", filepath.Join(out, "lakecache_"+version+"_"+arch+".deb"), root))
			checkControl(t, root, arch)
			read(t, root, "usr/share/lakecache/plugins/lakecache-hadoop.jar")
			checkStatic(t, filepath.Join(root, "usr/bin"), machine)
			if arch == runtime.GOARCH {
				(&installation{
					bin:        filepath.Join(root, "usr/bin"),
					nodeArgs:   append(checkUnit(t, root, "cachenode"), "--policy", filepath.Join(root, "etc/lakecache/policy.yaml")),
					routerArgs: checkUnit(t, root, "affinity-router"),
				}).use(t, "v"+version)
			}
		})
	}
	t.Run("chart", func(t *testing.T) {
		manifests := run(t, command(out, cluster.Tool(t, "helm", "bin/helm"), "template", "lakecache-"+version+".tgz",
			"--set=config.mount[0]=lake=s3://lake,monitoring.alerts=true"))
		for _, want := range []string{`"localhost/lakecache:v` + version + `"`, "- alert: "} {
			if !strings.Contains(manifests, want) {
				t.Errorf("its manifests lack %s:\n%s", want, manifests)
			}
		}
	})
	t.Run("the same bytes again", func(t *testing.T) {
		for line := range strings.Lines(read(t, build(t, "077", "dist", "--arch", runtime.GOARCH), "SHA256SUMS")) {
			if !strings.Contains(read(t, out, "SHA256SUMS"), line) {
				t.Errorf("a second build made %s", line)
			}
		}
	})
}

func checkStatic(t *testing.T, bin string, machine elf.Machine) {
	for _, program := range programs {
		f, err := elf.Open(filepath.Join(bin, program))
		check(t, err)
		if f.Machine != machine || f.Section(".interp") != nil {
			t.Errorf("%s is for %v, or needs a dynamic linker", program, f.Machine)
		}
		f.Close()
	}
}

func checkControl(t *testing.T, root, arch string) {
	if control := read(t, root, "DEBIAN/control"); !strings.Contains(control, "Version: 1.2.3~rc.1\nArchitecture: "+arch) {
		t.Errorf("the control file is:\n%s", control)
	}
	if conffiles := read(t, root, "DEBIAN/conffiles"); !strings.Contains(conffiles, "/etc/lakecache/node.yaml\n") {
		t.Errorf("an upgrade would overwrite the settings, since it keeps only:\n%s", conffiles)
	}
}

// checkUnit has systemd judge a program's unit, and returns the arguments of its command. Paths are
// moved under root.
func checkUnit(t *testing.T, root, program string) []string {
	text := read(t, root, "usr/lib/systemd/system", program+".service")
	text = strings.NewReplacer("/usr/bin/", root+"/usr/bin/", "/etc/lakecache/", root+"/etc/lakecache/").Replace(text)
	unit := filepath.Join(t.TempDir(), program+".service")
	check(t, os.WriteFile(unit, []byte(text), 0o644))

	// It exits with 0 after complaining of an unknown key.
	if out, err := exec.Command("systemd-analyze", "verify", unit).CombinedOutput(); err != nil || strings.Contains(string(out), program) {
		t.Errorf("systemd-analyze verify: %v\n%s", err, out)
	}
	report := strings.TrimSpace(run(t, exec.Command("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)))
	t.Log(report[strings.LastIndex(report, "\n")+1:])
	return strings.Fields(regexp.MustCompile(`(?m)^ExecStart=.*`).FindString(text))[1:]
}
