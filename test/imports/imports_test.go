// Package imports holds the directions in which the project's packages may import each other. The
// "Packages" table of docs/architecture.md gives the same rules in words.
package imports

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/lakecache/lakecache/"

// layers lists the folders from the top down. A package may import from its own folder, and from
// those of lower layers. It belongs to the longest folder that it is in.
func layers() [][]string {
	return [][]string{
		{"cmd", "examples", "packaging", "test"},
		{"internal/ctl"},
		{"internal/daemon"},
		{"internal/serve"},
		{"internal/cluster"},
		{"internal/serve/http1", "internal/auth", "internal/cli", "internal/child", "internal/oci"},
		{"node", "router", "client"},
		{"pagestore", "meta", "policy", "origin", "membership", "wire", "digest"},
		{"internal/ledger", "internal/wear"},
		{"ring", "api", "lake", "internal/backlog", "internal/doubt", "internal/network", "internal/partition", "internal/saved"},
	}
}

// narrowed returns the only packages of the project that a folder may import, apart from its own,
// where that is fewer than its layer allows.
func narrowed() map[string][]string {
	return map[string][]string{
		// A node embeds in a Go program with no network, and with only the origins that the program picks.
		"node": {"pagestore", "pagestore/evict", "meta", "policy", "policy/shadow", "origin", "digest", "lake", "internal/backlog", "internal/ledger"},
		// The parsers know nothing of the store or of fetches.
		"node/internal/footer": {"digest", "lake"},
		// The filler is given its source and its store, and knows nothing of the rest of the node.
		"node/internal/fill":          {"node/internal/await", "node/internal/footer", "node/internal/traffic", "pagestore", "origin", "lake"},
		"pagestore":                   {"lake", "internal/partition", "internal/saved", "internal/wear"},
		"pagestore/evict":             {"internal/partition", "internal/saved"},
		"pagestore/internal/pagefile": {"lake"},
		"internal/serve/http1":        {},
	}
}

func within(pkg, folder string) bool { return pkg == folder || strings.HasPrefix(pkg, folder+"/") }

// place returns a package's folder and the index of its layer, or -1.
func place(pkg string) (folder string, layer int) {
	layer = -1
	for i, folders := range layers() {
		for _, f := range folders {
			if within(pkg, f) && len(f) > len(folder) {
				folder, layer = f, i
			}
		}
	}
	return folder, layer
}

// check returns why one package may not import another, or nil.
func check(from, to string) error {
	fromFolder, fromLayer := place(from)
	toFolder, toLayer := place(to)
	for folder, allowed := range narrowed() {
		if within(from, folder) && !within(to, folder) && !slices.Contains(allowed, to) {
			return fmt.Errorf("%s may import only %q", folder, allowed)
		}
	}
	switch {
	case fromFolder == toFolder || fromLayer < toLayer:
	case from == "ring" && to == "lake":
	default:
		return fmt.Errorf("%s is not below %s", toFolder, fromFolder)
	}
	return nil
}

// importsOf returns the project's packages that a Go file imports, whatever its build tags.
func importsOf(t *testing.T, root fs.FS, name string) (packages []string) {
	source, err := fs.ReadFile(root, name)
	if err != nil {
		t.Fatal(err)
	}
	file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
	if err != nil {
		t.Fatal(err)
	}
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		if pkg, ours := strings.CutPrefix(imported, module); ours {
			packages = append(packages, pkg)
		}
	}
	return packages
}

func TestImportsGoDownwards(t *testing.T) {
	root, checked := os.DirFS("../.."), 0
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name() == "testdata" || entry.Name()[0] == '.'):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		if _, layer := place(path.Dir(name)); layer < 0 {
			t.Errorf("%s is in no layer: add its folder here and in docs/architecture.md", name)
			return nil
		}
		for _, pkg := range importsOf(t, root, name) {
			checked++
			if err := check(path.Dir(name), pkg); err != nil {
				t.Errorf("%s imports %s, but %v", name, pkg, err)
			}
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d imports: %v", checked, err)
	}
}

func TestWrongDirectionsAreRefused(t *testing.T) {
	for _, wrong := range [][2]string{
		{"lake", "ring"},
		{"meta", "pagestore"},
		{"client", "node"},
		{"node", "wire"},
		{"node", "origin/s3"},
		{"node/internal/fill", "node/internal/catalog"},
		{"node/internal/footer", "node/internal/fill"},
		{"pagestore/internal/pagefile", "pagestore/evict"},
		{"internal/cluster/upkeep", "internal/serve/rpc"},
		{"internal/serve/s3api", "internal/daemon"},
		{"internal/daemon", "test/cluster"},
	} {
		if check(wrong[0], wrong[1]) == nil {
			t.Errorf("%s may import %s", wrong[0], wrong[1])
		}
	}
}
