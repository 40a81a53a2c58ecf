//go:build chaos && linux

package sim

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
)

// buildWithBugs returns this package's test binary, built from an overlay in which $PLANTED picks a bug.
func buildWithBugs(t *testing.T) (binary string) {
	sources := map[string]string{}
	for _, b := range bugs() {
		planted := strings.ReplaceAll(b.new, "ON", fmt.Sprintf("(planted == %q)", b.name))
		sources[b.file] = strings.Replace(cmp.Or(sources[b.file], source(t, b.file)), b.old, planted, 1)
		folder := filepath.Dir(b.file)
		sources[folder+"/planted.go"] = fmt.Sprintf("package %s\nimport \"os\"\nvar planted = os.Getenv(\"PLANTED\")\n", filepath.Base(folder))
	}
	dir, replace := t.TempDir(), map[string]string{}
	var err error
	for i, file := range slices.Sorted(maps.Keys(sources)) {
		replace[file] = filepath.Join(dir, fmt.Sprint(i, ".go"))
		err = errors.Join(err, os.WriteFile(replace[file], []byte(sources[file]), 0o600))
	}
	overlay, _ := json.Marshal(map[string]any{"Replace": replace}) // strings always encode
	if err = errors.Join(err, os.WriteFile(filepath.Join(dir, "overlay.json"), overlay, 0o600)); err != nil {
		t.Fatal(err)
	}
	binary = filepath.Join(dir, "sim")
	build := exec.Command("go", "test", "-vet=off", "-tags", "chaos", "-c", "-o", binary, "-overlay", filepath.Join(dir, "overlay.json"), "./test/sim")
	build.Dir = "../.."
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build with the bugs: %v\n%s", err, out)
	}
	return binary
}

// A busy cluster can mend a mistake before a call meets it, so each kind of fault also comes alone.
func TestEachFaultAlone(t *testing.T) {
	for _, k := range kinds() {
		for _, revalidateAfter := range []time.Duration{time.Second, lake.Never} {
			calm(t, mount{writable: true, revalidateAfter: revalidateAfter, staleIfError: time.Hour}, []string{"--fill=local"}, func(f *fault) {
				readAll := func() {
					for _, key := range keys() {
						f.readAtEach(call{key: key, n: wholeFile})
					}
				}
				readAll()
				if err := k.apply(f); !errors.Is(err, errUnfelt) {
					f.check(err)
				}
				time.Sleep(recoverWithin)
				readAll()
			})
		}
	}
}

// Each bug gets the same tests and seeds, and must be caught as what it is.
func TestPlantedBugs(t *testing.T) {
	binary := buildWithBugs(t)
	for _, b := range bugs() {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			run := exec.Command(binary, "-test.run=TestEachFaultAlone|TestSimulation", "-test.failfast", "-faults=2000")
			run.Env = append(os.Environ(), "PLANTED="+b.name, "TMPDIR="+t.TempDir())
			out, err := run.CombinedOutput()
			caught := regexp.MustCompile(`seed \d+: ` + b.want.Error() + `.*`).Find(out)
			if err == nil || caught == nil {
				t.Fatalf("want %q, got %v:\n%s", b.want, err, out)
			}
			t.Logf("%s", caught)
		})
	}
}
