//go:build dist

package dist

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/test/cluster"
)

// reuseBuilds lets a clone, though its path is new, use what has been compiled for the packages.
func reuseBuilds(t *testing.T) {
	flags := strings.TrimSpace(run(t, command(".", "go", "env", "GOFLAGS")))
	t.Setenv("GOFLAGS", flags+" -trimpath -buildvcs=auto")
	t.Setenv("CGO_ENABLED", "0")
}

// TestFromSource uses the last commit, not the working tree.
func TestFromSource(t *testing.T) {
	reuseBuilds(t)
	clone, in := t.TempDir(), &installation{bin: t.TempDir()}
	run(t, command(clone, "git", "clone", "--quiet", "file://"+cluster.Root(t), "."))
	t.Setenv("GOBIN", in.bin)
	run(t, command(clone, "go", "install", "./cmd/..."))
	in.use(t, "v")

	t.Run("another module imports client and node", func(t *testing.T) {
		module := t.TempDir()
		check(t, os.CopyFS(module, os.DirFS("testdata/consumer")))
		run(t, command(module, "go", "mod", "init", "example.com/consumer"))
		run(t, command(module, "go", "mod", "edit", "-replace", "github.com/lakecache/lakecache="+clone))
		run(t, command(module, "go", "mod", "tidy"))
		if out := run(t, command(module, "go", "run", ".", in.router.GRPC, in.lake, filepath.Join(module, "cache"), "file")); out != content+content {
			t.Errorf("it read %q", out)
		}
	})
}
