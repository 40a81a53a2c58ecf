package main

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lakecache/lakecache/internal/oci"
)

type distCommand struct {
	Arch    []string `default:"amd64,arm64" enum:"amd64,arm64" help:"Any of ${enum}."`
	Plugins string   `default:"dist" help:"Folder in which make plugins has left the engine plug-ins."`
}

// contents are the parts that an archive and a Debian package each lay out in their own way.
type contents struct {
	arch                                     string
	binaries, units, config, manual, plugins oci.Files
}

func (c distCommand) Run(r *release) error {
	if err := r.readCommit(); err != nil {
		return err
	}
	parts, err := loadContents()
	if err != nil {
		return err
	}
	parts.plugins = oci.Files{}
	for _, name := range []string{"lakecache-trino.jar", "lakecache-presto.jar", "lakecache-hadoop.jar"} {
		if err := load(parts.plugins, name, filepath.Join(c.Plugins, name), 0o644); err != nil {
			return fmt.Errorf("%w; run make plugins first", err)
		}
	}
	name, chart, err := r.chart(parts.manual)
	if err != nil {
		return err
	}
	results := oci.Files{name: {Data: chart, Mode: 0o644}}
	for _, parts.arch = range c.Arch {
		if parts.binaries, err = r.compile(parts.arch, programs...); err != nil {
			return err
		}
		for _, pack := range []func(contents) (string, []byte, error){r.archive, r.deb} {
			name, data, err := pack(parts)
			if err != nil {
				return err
			}
			results[name] = oci.File{Data: data, Mode: 0o644}
		}
	}
	var sums []byte
	for _, name := range slices.Sorted(maps.Keys(results)) {
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(results[name].Data), name)
	}
	results["SHA256SUMS"] = oci.File{Data: sums, Mode: 0o644}
	if err := save(r.Out, results); err != nil {
		return err
	}
	fmt.Printf("%s:\n%s", filepath.Join(r.Out, "SHA256SUMS"), sums)
	return nil
}

func loadContents() (c contents, err error) {
	if c.units, err = loadFolder("packaging/systemd", 0o644); err != nil {
		return c, err
	}
	if c.config, err = loadFolder("packaging/etc", 0o644); err != nil {
		return c, err
	}
	// Only tracked files, so that a keytab left beside the manifests isn't shipped.
	names, err := git("ls-files", "-z", "README.md", "LICENSE*", "docs", "k8s", "monitoring", "api/*.proto", "api/*.fbs")
	if err != nil {
		return c, err
	}
	c.manual = oci.Files{}
	for name := range strings.SplitSeq(strings.TrimSuffix(names, "\x00"), "\x00") {
		if err := load(c.manual, name, name, 0o644); err != nil {
			return c, err
		}
	}
	return c, nil
}

func (r *release) archive(c contents) (name string, data []byte, err error) {
	top := fmt.Sprintf("lakecache_%s_linux_%s", r.Version[1:], c.arch)
	files := graft(map[string]oci.Files{
		top: c.manual, top + "/bin": c.binaries, top + "/etc": c.config, top + "/systemd": c.units, top + "/plugins": c.plugins,
	})
	data, err = r.tarball(files)
	return top + ".tar.gz", data, err
}

// chart packs k8s/chart as Helm would, with the release's version as its own and as its image's tag.
func (r *release) chart(manual oci.Files) (name string, data []byte, err error) {
	stamp := strings.NewReplacer(
		"version: 0.0.0-dev", "version: "+r.Version[1:],
		"appVersion: dev", "appVersion: "+strings.ReplaceAll(r.Version, "+", "_")) // a tag can't have a "+"
	files := oci.Files{}
	for name, file := range manual {
		if name == "k8s/chart/Chart.yaml" {
			file.Data = []byte(stamp.Replace(string(file.Data)))
		}
		if inner, ok := strings.CutPrefix(name, "k8s/chart/"); ok {
			files["lakecache/"+inner] = file
		}
	}
	data, err = r.tarball(files)
	return "lakecache-" + r.Version[1:] + ".tgz", data, err
}

func (r *release) tarball(files oci.Files) ([]byte, error) {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	if err := files.WriteTar(zipped, r.committed); err != nil {
		return nil, err
	}
	err := zipped.Close()
	return out.Bytes(), err
}

const control = `Package: lakecache
Version: %s
Architecture: %s
Maintainer: The lakecache maintainers
Installed-Size: %d
Depends: adduser, init-system-helpers
Recommends: ca-certificates
Section: net
Priority: optional
Description: distributed read cache for data lakes
 Keeps pages of files from HDFS, S3, Google Cloud Storage and Azure on the
 local disks of a cluster's machines.
 The package holds cachenode, affinity-router and cachectl, and the
 plug-ins for Trino, Presto and Hadoop.
`

func (r *release) deb(c contents) (name string, data []byte, err error) {
	files := graft(map[string]oci.Files{
		"usr/bin": c.binaries, "usr/lib/systemd/system": c.units, "etc/lakecache": c.config, "usr/share/doc/lakecache": c.manual,
		"usr/share/lakecache/plugins": c.plugins,
	})
	var installedBytes int
	for _, file := range files {
		installedBytes += len(file.Data)
	}
	meta, err := loadFolder("packaging/deb", 0o755)
	if err != nil {
		return "", nil, err
	}
	var conffiles []byte
	for _, name := range slices.Sorted(maps.Keys(c.config)) {
		conffiles = fmt.Appendf(conffiles, "/etc/lakecache/%s\n", name)
	}
	meta["conffiles"] = oci.File{Data: conffiles, Mode: 0o644}
	meta["control"] = oci.File{Data: fmt.Appendf(nil, control, debianVersion(r.Version), c.arch, installedBytes>>10), Mode: 0o644}

	data, err = buildDeb(graft(map[string]oci.Files{"": files, "DEBIAN": meta}), r.committed)
	return fmt.Sprintf("lakecache_%s_%s.deb", r.Version[1:], c.arch), data, err
}

// debianVersion sorts as the semantic version does: to dpkg, only "~" puts 1.0.0-rc.1 before 1.0.0.
func debianVersion(version string) string { return strings.ReplaceAll(version[1:], "-", "~") }

func buildDeb(tree oci.Files, modified time.Time) ([]byte, error) {
	dir, err := os.MkdirTemp("", "lakecache-deb-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	defer syscall.Umask(syscall.Umask(0o022)) // dpkg-deb takes the modes from the disk
	root, out := filepath.Join(dir, "root"), filepath.Join(dir, "out.deb")
	if err := save(root, tree); err != nil {
		return nil, err
	}
	build := exec.Command("dpkg-deb", "--build", "--root-owner-group", "-Zgzip", "-z6", root, out)
	build.Env = append(os.Environ(), fmt.Sprint("SOURCE_DATE_EPOCH=", modified.Unix()))
	if _, err := run(build); err != nil {
		return nil, err
	}
	return os.ReadFile(out)
}
