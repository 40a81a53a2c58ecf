//go:build real

package manifests

import (
	"bytes"
	"crypto/rand"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/test/cluster"
)

// An apiServer is a real kube-apiserver on loopback, with no controller or kubelet.
type apiServer struct {
	dir, port, token string
}

// startAPIServer takes its program from a component of test/install.sh.
func startAPIServer(t *testing.T, component string) *apiServer {
	s := &apiServer{dir: t.TempDir(), port: freePort(t), token: rand.Text()}
	write(t, filepath.Join(s.dir, "tokens.csv"), s.token+",admin,admin,system:masters")
	if out, err := exec.Command("openssl", "genrsa", "-out", filepath.Join(s.dir, "accounts.key"), "2048").CombinedOutput(); err != nil {
		t.Fatalf("openssl: %v: %s", err, out)
	}
	etcd := "http://127.0.0.1:" + freePort(t)
	s.start(t, "kubernetes", "etcd", "--data-dir=etcd", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd, "--listen-peer-urls=http://127.0.0.1:0")
	s.start(t, component, "kube-apiserver", "--etcd-servers="+etcd, "--cert-dir=.", "--secure-port="+s.port,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.96.0.0/24", "--token-auth-file=tokens.csv", "--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key")
	cluster.Eventually(t, "the API server is ready", func() bool {
		_, err := s.try(t, "get", "--raw=/readyz")
		return err == nil
	})
	return s
}

func (s *apiServer) start(t *testing.T, component, program string, args ...string) {
	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), cluster.Tool(t, component, "bin/"+program), args...)
	cmd.Dir, cmd.Env, cmd.Stderr = s.dir, []string{}, &log
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // it ends by being killed
		if t.Failed() {
			t.Logf("the end of the log of %s:\n%s", program, log.Bytes()[max(log.Len()-1000, 0):])
		}
	})
}

func (s *apiServer) certificate() string { return filepath.Join(s.dir, "apiserver.crt") }

// try runs kubectl, which sees none of the user's own clusters, and takes a warning for an error.
func (s *apiServer) try(t *testing.T, args ...string) (string, error) {
	cmd := exec.Command(cluster.Tool(t, "kubernetes", "bin/kubectl"), append([]string{
		"--server=https://127.0.0.1:" + s.port, "--certificate-authority=" + s.certificate(), "--token=" + s.token,
		"--namespace=lakecache", "--warnings-as-errors",
	}, args...)...)
	cmd.Dir, cmd.Env = root, []string{"HOME=" + s.dir}
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (s *apiServer) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	out, err := s.try(t, args...)
	if err != nil {
		t.Fatalf("kubectl %q: %v\n%s", args, err, out)
	}
	return out
}

// get returns what a Go template makes of an object.
func (s *apiServer) get(t *testing.T, object, template string) string {
	t.Helper()
	return s.kubectl(t, "get", object, "--output=go-template="+template)
}

// podsetup runs that program as a pod would, with a service account's token.
func (s *apiServer) podsetup(t *testing.T, token string, args ...string) (string, error) {
	account := t.TempDir()
	write(t, filepath.Join(account, "namespace"), "lakecache")
	write(t, filepath.Join(account, "token"), token)
	check(t, os.Symlink(s.certificate(), filepath.Join(account, "ca.crt")))
	args = append(args, "--host=127.0.0.1", "--port="+s.port, "--account="+account)
	out, err := exec.Command("go", append([]string{"run", root + "/packaging/podsetup"}, args...)...).CombinedOutput()
	return string(out), err
}

// freePort is for servers that can't be handed a socket, nor asked which port they got.
func freePort(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer l.Close()
	_, port, err := net.SplitHostPort(l.Addr().String())
	check(t, err)
	return port
}

func write(t *testing.T, name, text string) {
	t.Helper()
	check(t, os.WriteFile(name, []byte(text), 0o600))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
