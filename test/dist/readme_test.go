//go:build dist

package dist

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/test/cluster"
)

// TestReadme types the README's shell blocks into one shell, in a fresh clone of the last commit. The
// shell has a network of its own, for the fixed ports, and its processes end with it.
func TestReadme(t *testing.T) {
	clone := t.TempDir()
	run(t, command(clone, "git", "clone", "--quiet", "file://"+cluster.Root(t), "."))
	run(t, command(clone, "go", "list", "-deps", "./cmd/...")) // which downloads the modules
	reuseBuilds(t)

	readme := read(t, clone, "README.md")
	console := regexp.MustCompile(`The console is now at <(.*?)>`).FindStringSubmatch(readme)
	if console == nil {
		t.Fatal("the README doesn't say where the console is")
	}
	// The script also opens the console, and checks how the servers end.
	script := "ip link set lo up\ncurl() { command curl --noproxy '*' \"$@\"; }\n"
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(readme, -1) {
		script += strings.Replace(block[1], "\nkill ", "\ncurl -sf "+console[1]+"\nservers=$(jobs -p)\nkill ", 1)
	}
	script += "for server in $servers; do wait $server; echo stopped cleanly; done\n"
	script = strings.ReplaceAll(script, " /tmp/", " "+t.TempDir()+"/")

	args := []string{"--net", "--pid", "--mount-proc", "--kill-child"}
	if os.Geteuid() != 0 {
		args = append(args, "--map-root-user")
	}
	out := run(t, command(clone, "unshare", append(args, "timeout", "20m", "bash", "-eux", "-c", script)...))
	for _, want := range []string{
		"No read failed", read(t, clone, "docs/architecture.md")[:100], "<title>lakecache", strings.Repeat("stopped cleanly\n", 3),
	} {
		if !strings.Contains(out, want) {
			t.Errorf("the output lacks %q:\n%s", want, out)
		}
	}
}
