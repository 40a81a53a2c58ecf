// Command packaging builds what is shipped: the container image, the archives, the Debian packages
// and the Helm chart. It runs at the root of a checkout, and needs no daemon. The same commit, version
// and Go release give the same bytes.
package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/lakecache/lakecache/internal/oci"
)

// programs are in every package.
var programs = []string{"./cmd/cachenode", "./cmd/affinity-router", "./cmd/cachectl"}

// A release is what all the packages of one build share.
type release struct {
	Version string `placeholder:"vX.Y.Z" help:"What the programs report (default: the commit's tag, or one made of its time and hash)."`
	Out     string `default:"dist" help:"Folder for the results."`

	committed time.Time // stands for every time in a package
}

func main() {
	var commands struct {
		Release release `embed:""`

		Image  imageCommand  `cmd:"" help:"Write the container image as an archive."`
		Rootfs rootfsCommand `cmd:"" help:"Write the image's files into the folder, for the Dockerfile."`
		Dist   distCommand   `cmd:"" help:"Write the archives, the Debian packages, the Helm chart and their checksums."`
	}
	parsed := kong.Parse(&commands, kong.Vars{"arch": runtime.GOARCH})
	parsed.FatalIfErrorf(parsed.Run(&commands.Release))
}

var semanticVersion = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.]+)?$`)

// readCommit takes the time, and the version unless it is given, from git.
func (r *release) readCommit() error {
	head, err := git("log", "-1", "--no-show-signature", "--format=%ct %H")
	if err != nil {
		return err
	}
	unix, hash, _ := strings.Cut(head, " ")
	seconds, err := strconv.ParseInt(unix, 10, 64)
	if err != nil {
		return err
	}
	r.committed = time.Unix(seconds, 0).UTC()

	if r.Version == "" {
		tags, err := git("tag", "--points-at", "HEAD", "--sort=-version:refname", "--list", "v*")
		if err != nil {
			return err
		}
		changes, err := git("status", "--porcelain")
		if err != nil {
			return err
		}
		tag, _, _ := strings.Cut(tags, "\n")
		r.Version = cmp.Or(tag, fmt.Sprintf("v0.0.0-%s-%.12s", r.committed.Format("20060102150405"), hash))
		if changes != "" {
			r.Version += "+dirty"
		}
	}
	if r.Version = "v" + strings.TrimPrefix(r.Version, "v"); !semanticVersion.MatchString(r.Version) {
		return fmt.Errorf("the version %q is not like v1.2.3 or v1.2.3-rc.1", r.Version)
	}
	return nil
}

// compile returns static Linux programs, by name.
func (r *release) compile(arch string, packages ...string) (oci.Files, error) {
	dir, err := os.MkdirTemp("", "lakecache-build-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	stamp := "-s -w -X github.com/lakecache/lakecache/internal/cli.version=" + r.Version
	build := exec.Command("go", append([]string{"build", "-trimpath", "-buildvcs=false", "-ldflags", stamp, "-o", dir}, packages...)...)
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch)
	if _, err := run(build); err != nil {
		return nil, err
	}
	files := oci.Files{}
	for _, p := range packages {
		name := filepath.Base(p)
		if err := load(files, name, filepath.Join(dir, name), 0o755); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func git(args ...string) (string, error) { return run(exec.Command("git", args...)) }

// run returns a command's output, and shows its errors.
func run(cmd *exec.Cmd) (string, error) {
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", strings.Join(cmd.Args[:2], " "), err)
	}
	return strings.TrimSpace(string(out)), nil
}
