//go:build engines

package plugins

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/test/cluster"
)

// TestTheFirstPage types the commands of docs/start.md, in a PID namespace that ends what they start.
func TestTheFirstPage(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(cluster.Root(t), "docs/start.md"))
	check(t, err)
	var script strings.Builder
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1) {
		script.Write(block[1])
	}
	paths := strings.NewReplacer("/tmp/try", t.TempDir(), "~/.cache/lakecache/trino/opt", cluster.Tool(t, "trino", "opt"))
	shell := exec.Command("unshare", "--pid", "--mount-proc", "--kill-child", "timeout", "15m", "bash", "-eu", "-c", paths.Replace(script.String()))
	shell.Dir, shell.Env = cluster.Root(t), append(os.Environ(), "no_proxy=*")
	out, err := shell.CombinedOutput()
	shown := regexp.MustCompile(`(?s)lakecache.missBytes\D+(\d+).*lakecache.hitBytes\D+(\d+).*lake/sales/orders`).FindSubmatch(out)
	if err != nil || shown == nil || string(shown[1]) != string(shown[2]) {
		t.Errorf("no miss and then a hit of as many bytes: %v\n%s", err, out)
	}
}
