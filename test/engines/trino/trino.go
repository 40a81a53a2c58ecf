// Package trino runs a real Trino 434, or its relative Presto 0.284, for tests and benchmarks.
// Trino needs "test/install.sh trino", and "spark" too for WebHDFS; Presto needs "presto".
package trino

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakecache/lakecache/internal/ctl/engineconfig"
	"github.com/lakecache/lakecache/test/cluster"
)

const startTimeout = 8 * time.Minute // generous, for a busy machine

// Options describe one server.
type Options struct {
	// Host is its loopback address, by which splits are placed on it. The default is 127.0.0.1.
	Host string
	// Catalogs are added to "tpch", which has the standard's column names. A worker takes
	// splits only of the catalogs that it has.
	Catalogs map[string]Catalog
	// Coordinator makes this server a worker. Without one it is a coordinator that also works.
	Coordinator *Server
	// Config holds further lines of config.properties.
	Config string
	// JVM holds further flags. By default the JVM starts soon and runs slowly; a benchmark
	// passes "-XX:TieredStopAtLevel=4".
	JVM []string
}

// A Catalog has a file metastore, which it shares with the cluster's other catalogs of its connector.
type Catalog struct {
	// Connector is "hive", "iceberg" or, in Trino, "delta_lake".
	Connector string
	// Setup gives the catalog the settings that the docs do. Its S3 may as well be an origin's
	// address, and without WebHDFS, hdfs:// goes straight to the namenode.
	Setup engineconfig.Setup
	// Plugin makes it a catalog of lakecache's plug-in, and Setup then leads to the origin.
	Plugin *engineconfig.Plugin
	// AlluxioDir turns on Presto's own Alluxio cache, in that folder. It needs Trino installed too.
	AlluxioDir string
	// Properties are further lines.
	Properties string
}

// A Server is a running JVM, which is killed when the test ends.
type Server struct {
	URL, ID string
	// Metastore is the folder that holds each connector's file metastore.
	Metastore string

	product *product
	dir     string
	process *os.Process
	exited  chan struct{}
}

// Start returns once Trino takes queries, or a worker has joined.
func Start(t testing.TB, opts Options) *Server {
	t.Helper()
	return start(t, &trino434, opts)
}

// StartPresto is [Start] for Presto, which opens ports on all
// addresses, so the caller must be in a network namespace of its own.
func StartPresto(t testing.TB, opts Options) *Server {
	t.Helper()
	return start(t, &presto284, opts)
}

func start(t testing.TB, p *product, opts Options) *Server {
	t.Helper()
	opts.Host = cmp.Or(opts.Host, "127.0.0.1")
	l, err := net.Listen("tcp", opts.Host+":0")
	check(t, err)
	l.Close() // the server must know its own URL before it starts
	s := &Server{URL: "http://" + l.Addr().String(), product: p, dir: t.TempDir(), exited: make(chan struct{})}
	s.Metastore = filepath.Join(s.dir, "metastore")
	coordinator := cmp.Or(opts.Coordinator, s)
	s.Metastore = coordinator.Metastore

	s.ID = fmt.Sprintf("%s-%d", strings.ReplaceAll(opts.Host, ".", "-"), l.Addr().(*net.TCPAddr).Port)
	config := fmt.Sprintf("node.environment=test\nnode.id=%s\nnode.bind-ip=%s\nnode.internal-address=%[2]s\n", s.ID, opts.Host) +
		fmt.Sprintf("http-server.http.port=%d\nhttp-server.log.enabled=false\n", l.Addr().(*net.TCPAddr).Port) +
		fmt.Sprintf("coordinator=%t\ndiscovery.uri=%s\n", s == coordinator, coordinator.URL) + opts.Config
	if s == coordinator {
		config += p.coordinatorConfig
	}
	s.write(t, "etc/config.properties", config)
	s.run(t, slices.Concat(s.addCatalogs(t, opts.Catalogs), opts.JVM))

	began := time.Now()
	for ; !s.started() || !coordinator.has(t, s.ID); time.Sleep(250 * time.Millisecond) {
		select {
		case <-s.exited:
			t.Fatalf("%s exited", p.name)
		default:
		}
		if time.Since(began) > startTimeout {
			t.Fatalf("%s didn't start in %v", p.name, startTimeout)
		}
	}
	t.Logf("%s started in %.0f s at %s, in %s", p.name, time.Since(began).Seconds(), s.URL, s.dir)
	return s
}

// addCatalogs writes the catalogs' files, and returns the JVM flags that go with them.
func (s *Server) addCatalogs(t testing.TB, catalogs map[string]Catalog) (jvm []string) {
	s.write(t, "etc/catalog/tpch.properties", "connector.name=tpch\ntpch.column-naming=STANDARD\ntpch.splits-per-node=1\n")
	plugins, webHDFS, alluxio := map[string]bool{"tpch": true}, false, false
	for name, c := range catalogs {
		connector := s.product.connectors[c.Connector]
		plugins[connector.plugin], webHDFS = true, webHDFS || c.Setup.WebHDFS != ""
		metastore := filepath.Join(s.Metastore, c.Connector)
		check(t, os.MkdirAll(metastore, 0o755))
		properties := s.connectorLines(t, c) + connector.properties + "hive.metastore.catalog.dir=file://" + metastore + "\n"
		if c.AlluxioDir != "" {
			properties, alluxio = properties+alluxioProperties(c.AlluxioDir), true
		}

		var files []engineconfig.File
		if c.Setup.S3 != "" || c.Setup.WebHDFS != "" {
			c.Setup.ConfDir = filepath.Join("etc", name)
			var err error
			files, err = engineconfig.Files(s.product.name, c.Setup)
			check(t, err)
		}
		settingsFile := c.Connector + ".properties"
		if !slices.ContainsFunc(files, func(f engineconfig.File) bool { return f.Name == settingsFile }) {
			settingsFile = "hive.properties" // whose S3 settings suit every connector
		}
		for _, f := range files {
			switch f.Name {
			case settingsFile:
				properties += f.Text
			case "jvm.config":
				jvm = append(jvm, strings.Fields(f.Text)...)
			default:
				s.write(t, filepath.Join(c.Setup.ConfDir, f.Name), f.Text)
			}
		}
		s.write(t, "etc/catalog/"+name+".properties", properties+c.Properties)
	}
	for plugin := range plugins {
		s.addPlugin(t, plugin, webHDFS)
	}
	if alluxio {
		s.upgradeAlluxio(t)
	}
	return jvm
}

// connectorLines names a catalog's connector, and installs lakecache's plug-in if the catalog has it.
func (s *Server) connectorLines(t testing.TB, c Catalog) string {
	connector := s.product.connectors[c.Connector]
	if c.Plugin == nil {
		return "connector.name=" + connector.name + "\n"
	}
	jar, err := os.ReadFile(PluginJar(t, s.product.name))
	check(t, err)
	s.write(t, filepath.Join("plugin", connector.plugin, "lakecache-"+s.product.name+".jar"), string(jar))
	files := engineconfig.PluginFiles(s.product.name, *c.Plugin)
	return files[slices.IndexFunc(files, func(f engineconfig.File) bool { return f.Name == c.Connector+".properties" })].Text
}

// addPlugin links a plugin's jars one by one, so that more can be put beside them.
func (s *Server) addPlugin(t testing.TB, name string, webHDFS bool) {
	from, to := filepath.Join(s.product.home(t), "plugin", name), filepath.Join(s.dir, "plugin", name)
	link := func(folder string, jars ...string) {
		check(t, os.MkdirAll(folder, 0o755))
		for _, jar := range jars {
			check(t, os.Symlink(jar, filepath.Join(folder, filepath.Base(jar))))
		}
	}
	jars, _ := filepath.Glob(from + "/*.jar") // the patterns are well formed
	link(to, jars...)
	if jars, _ = filepath.Glob(from + "/hdfs/*.jar"); len(jars) == 0 {
		return
	}
	if webHDFS {
		for _, jar := range webHDFSJars {
			jars = append(jars, cluster.Tool(t, "spark", "lib/python3.12/site-packages/pyspark/jars/"+jar))
		}
	}
	link(to+"/hdfs", jars...)
}

// webHDFSJars are the libraries that Hadoop's WebHDFS client needs and Trino leaves out.
var webHDFSJars = []string{
	"jakarta.ws.rs-api-2.1.6.jar", "jersey-common-2.40.jar", "osgi-resource-locator-1.0.3.jar",
	"jakarta.inject-2.6.1.jar", "jakarta.annotation-api-1.3.5.jar",
}

func (s *Server) run(t testing.TB, jvm []string) {
	log, err := os.Create(filepath.Join(s.dir, "server.log"))
	check(t, err)
	defer log.Close()
	// setpriv ends the JVM if the test process dies.
	cmd := exec.Command("setpriv", slices.Concat([]string{
		"--pdeathsig", "KILL", s.product.java(t),
		"-Xmx2g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=256m", "-XX:-UsePerfData",
		"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote", "-Djdk.attach.allowAttachSelf=true",
		"-Djava.io.tmpdir=" + s.dir, "-Duser.timezone=UTC", "-Dconfig=etc/config.properties",
	}, jvm, []string{"-cp", s.product.home(t) + "/lib/*", s.product.mainClass})...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "LC_ALL=C.UTF-8", "AWS_EC2_METADATA_DISABLED=true"}
	check(t, cmd.Start())
	s.process = cmd.Process
	go func() {
		defer close(s.exited)
		_ = cmd.Wait() // it ends by being killed, or its log says why
	}()
	t.Cleanup(func() {
		s.Kill()
		if text := s.Log(); t.Failed() {
			t.Logf("the end of %s's log:\n%s", s.product.name, text[max(len(text)-4000, 0):])
		}
	})
}

// Kill is kill -9, and returns once the JVM has gone.
func (s *Server) Kill() {
	_ = s.process.Kill() // fails only if it has exited
	<-s.exited
}

// Log returns all that the server has printed.
func (s *Server) Log() string {
	text, _ := os.ReadFile(filepath.Join(s.dir, "server.log")) // an unreadable log is an empty one
	return string(text)
}

func (s *Server) started() bool { return strings.Contains(s.Log(), "SERVER STARTED") }

// has reports whether a coordinator can run a query, and counts a server among its workers.
func (s *Server) has(t testing.TB, id string) bool {
	result, err := s.Try(t.Context(), "SELECT 1 FROM system.runtime.nodes, tpch.tiny.region WHERE state = 'active' AND node_id = '"+id+"'")
	return err == nil && len(result.Rows) > 0
}

func (s *Server) write(t testing.TB, name, text string) {
	name = filepath.Join(s.dir, name)
	check(t, os.MkdirAll(filepath.Dir(name), 0o755))
	check(t, os.WriteFile(name, []byte(text), 0o644))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
