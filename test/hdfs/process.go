package hdfs

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// supervise runs its arguments until they end or its standard input does. The test process holds
// the other end of that pipe, so however it dies, the server follows.
const supervise = `exec 3<&0
"$@" </dev/null 3<&- &
server=$!
(read -r _ <&3; kill -9 "$server") &
watcher=$!
wait "$server"
kill "$watcher" 2>/dev/null`

// A process is a shell that ends when its lifeline is closed.
type process struct {
	lifeline io.Closer
	done     chan struct{}
	log      string
	killed   bool
}

func startProcess(cmd *exec.Cmd, log string) (*process, error) {
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{lifeline: lifeline, done: make(chan struct{}), log: log}
	go func() {
		defer close(p.done)
		_ = cmd.Wait() // being killed is its usual end, and the log tells of any other
	}()
	return p, nil
}

// startJanitor deletes dir if the test process dies without Stop, once the servers are gone.
func startJanitor(dir string) (*process, error) {
	return startProcess(exec.Command("sh", "-c", `trap '' INT; read -r _; [ ! -d "$1" ] || { sleep 2; rm -rf "$1"; }`, "sh", dir), "")
}

func (p *process) kill() {
	p.killed = true
	p.lifeline.Close()
	<-p.done
}

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *process) logTail() string {
	text, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return filepath.Base(p.log) + ": " + tail(text)
}

func tail(text []byte) string { return string(text[max(0, len(text)-4000):]) }

// serve starts a server that lasts until Stop.
func (c *Cluster) serve(name string, command ...string) (*process, error) {
	log, err := os.Create(filepath.Join(c.dir, name+".log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command("sh", append([]string{"-c", supervise, "sh"}, command...)...)
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = c.environment(), c.dir, log, log
	p, err := startProcess(cmd, log.Name())
	if err != nil {
		return nil, err
	}
	c.servers = append(c.servers, p)
	return p, nil
}

// run runs a command to its end.
func (c *Cluster) run(command ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "env", command...) // env looks in the PATH that is set here
	cmd.Env, cmd.Dir = c.environment(), c.dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s ... %s: %w\n%s", command[0], command[len(command)-1], err, tail(output))
	}
	return nil
}

// environment is built from nothing, so that the machine's own Hadoop and Kerberos play no part.
func (c *Cluster) environment() []string {
	return []string{
		"PATH=" + os.Getenv("PATH") + ":/usr/sbin", "LC_ALL=C.UTF-8", "HOME=" + c.dir,
		"KRB5_CONFIG=" + c.Krb5Config, "KRB5_KDC_PROFILE=" + c.Krb5Config, "KRB5CCNAME=" + filepath.Join(c.dir, "tickets"),
	}
}

// java returns a command line, with the flags that make a short-lived JVM start soonest.
func (c *Cluster) java(args ...string) []string {
	command := []string{
		"java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote",
		"-Djava.net.preferIPv4Stack=true", "-Djava.security.krb5.conf=" + c.Krb5Config,
		"-Djava.io.tmpdir=" + filepath.Join(c.dir, "tmp"),
		"-Djava.util.logging.SimpleFormatter.format=%1$tT.%1$tL %4$s %3$s %5$s%6$s%n",
		"-cp", c.classPath,
	}
	for _, pkg := range []string{"java.base/java.lang", "java.base/java.nio", "java.base/sun.nio.ch", "java.security.jgss/sun.security.krb5"} {
		command = append(command, "--add-opens", pkg+"=ALL-UNNAMED")
	}
	return append(command, args...)
}

func classPath(confDir string) (string, error) {
	home, _ := os.UserHomeDir() // without one, the jars are reported missing
	plugins := filepath.Join(cmp.Or(os.Getenv("LAKECACHE_TOOLS"), filepath.Join(home, ".cache/lakecache")), "trino/opt/trino-server/plugin")
	entries := []string{confDir}
	// slf4j goes first, or every error is silent. WebHDFS needs JAXB, which the JDK no longer has.
	for _, jar := range []string{
		"phoenix5/slf4j-api-2.0.9.jar", "phoenix5/slf4j-jdk14-2.0.9.jar", "phoenix5/reload4j-1.2.25.jar",
		"phoenix5/trino-phoenix5-patched-434.jar", "pinot/jaxb-api-2.1.jar",
	} {
		jar = filepath.Join(plugins, jar)
		if _, err := os.Stat(jar); err != nil {
			return "", fmt.Errorf("run test/install.sh trino first: %w", err)
		}
		entries = append(entries, jar)
	}
	return strings.Join(entries, ":"), nil
}
