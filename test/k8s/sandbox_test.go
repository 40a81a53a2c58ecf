//go:build k8s && linux

package k8s

import (
	"bytes"
	"errors"
	"flag"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/lakecache/lakecache/internal/oci"
	"github.com/lakecache/lakecache/test/cluster"
)

// sandboxUser is who the sandbox's root is on the machine.
const sandboxUser = 100000

var sandboxed = flag.Bool("sandboxed", false, "set by the test on the copy of itself that runs in the cluster")

func TestTheClusterRefusesToRunOutsideASandbox(t *testing.T) {
	// With no arguments it would start nothing in any case.
	if out, err := exec.Command("testdata/cluster/cluster.sh").CombinedOutput(); err == nil || !bytes.Contains(out, []byte("refusing")) {
		t.Errorf("it ends with %v: %s", err, out)
	}
}

// runInSandbox runs this test again beside a control plane, in namespaces of their own. Nothing
// there has any right on the machine, or outlives this process.
func runInSandbox(t *testing.T) {
	if os.Getuid() != 0 {
		t.Fatal("mapping a range of users into the cluster's user namespace takes root")
	}
	dir := stage(t)
	cmd := exec.CommandContext(t.Context(), filepath.Join(dir, "cluster.sh"),
		"run", "bin/test", "-sandboxed", "-test.v", "-test.timeout=40m", "-test.run=^"+t.Name()+"$")
	cmd.Dir, cmd.Env = dir, []string{"AWS_EC2_METADATA_DISABLED=true", "PATH=/usr/sbin:/usr/bin"}
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	users := []syscall.SysProcIDMap{{ContainerID: 0, HostID: sandboxUser, Size: 1 << 16}}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID,
		UidMappings: users, GidMappings: users, GidMappingsEnableSetgroups: true,
		Credential: &syscall.Credential{}, Pdeathsig: syscall.SIGKILL,
	}
	if err := cmd.Run(); err != nil {
		logs := filepath.Join(cluster.Root(t), "dist", "k8s-logs")
		t.Fatalf("%v; the cluster's logs are in %s", errors.Join(err, os.RemoveAll(logs), os.CopyFS(logs, os.DirFS(filepath.Join(dir, "logs")))), logs)
	}
}

// stage returns a folder with all that the sandbox needs, since it may not enter the caller's home.
func stage(t *testing.T) string {
	dir, err := os.MkdirTemp("", "lakecache-k8s-")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	root := cluster.Root(t)
	check(t, os.CopyFS(dir, os.DirFS("testdata/cluster")))
	check(t, os.CopyFS(filepath.Join(dir, "site"), os.DirFS("testdata/site")))
	run(t, "cp", "--recursive", "--dereference", filepath.Join(root, "k8s"), dir)
	release := cluster.Tool(t, "release", "src")
	check(t, os.CopyFS(filepath.Join(dir, "release"), os.DirFS(filepath.Join(release, "k8s"))))

	self, err := os.Executable()
	check(t, err)
	run(t, "install", "-D", self, filepath.Join(dir, "bin", "test"))
	for _, name := range []string{"etcd", "coredns", "kubectl", "kubelet", "kube-proxy", "kube-apiserver", "kube-scheduler", "kube-controller-manager"} {
		run(t, "cp", cluster.Tool(t, "kubernetes", "bin/"+name), filepath.Join(dir, "bin"))
	}
	run(t, "cp", cluster.Tool(t, "helm", "bin/helm"), filepath.Join(dir, "bin"))
	run(t, "go", "run", "-C", root, "./packaging", "image", "--out", filepath.Join(dir, "images"))
	// The release's source has no history, from which its packaging would take the image's date.
	run(t, "env", "GIT_DIR="+filepath.Join(root, ".git"), "go", "run", "-C", release, "./packaging", "image",
		"--version=v0.0.0-release", "--name=localhost/lakecache:release", "--out", filepath.Join(dir, "images", "release"))
	check(t, os.WriteFile(filepath.Join(dir, "images", "pause.tar"), pauseImage(t), 0o644))

	check(t, filepath.WalkDir(dir, func(name string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(name, sandboxUser, sandboxUser))
	}))
	check(t, os.Chmod(dir, 0o755))
	return dir
}

func pauseImage(t *testing.T) []byte {
	program := filepath.Join(t.TempDir(), "pause")
	run(t, "env", "CGO_ENABLED=0", "go", "build", "-trimpath", "-o", program, "./pause")
	data, err := os.ReadFile(program)
	check(t, err)
	var archive bytes.Buffer
	_, err = oci.Image{
		Name: "localhost/pause:dev", Arch: runtime.GOARCH, Created: time.Now(),
		Config: oci.Config{User: "65535", Entrypoint: []string{"/pause"}}, Files: oci.Files{"pause": {Data: data, Mode: 0o755}},
	}.WriteArchive(&archive)
	check(t, err)
	return archive.Bytes()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run returns a command's output, and fails the test if the command does.
func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s%s", program, args, err, out, &stderr)
	}
	return string(out)
}
