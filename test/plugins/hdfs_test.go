//go:build engines

package plugins

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	library "github.com/colinmarc/hdfs/v2"

	"github.com/lakecache/lakecache/internal/ctl/engineconfig"
	words "github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/engines/trino"
	"github.com/lakecache/lakecache/test/hdfs"
)

const webHDFSAddress = "127.0.0.1:7074"

// A hadoopSite is one node in front of three datanodes. The node is an ordinary user, "cache".
type hadoopSite struct {
	*lake
	// ways has each set of Hadoop's settings that engine-config prints, as lines of spark-defaults.conf.
	ways map[string]string
}

func TestHadoop(t *testing.T) {
	s := startHadoopSite(t)
	t.Run("jobs", s.testJobs)
	t.Run("erasure-coded", s.testErasureCoded)
}

func startHadoopSite(t *testing.T) *hadoopSite {
	l := &lake{site: newSite(t)}
	var err error
	l.hdfs, err = hdfs.Start(hdfs.Options{Datanodes: 3, Settings: map[string]string{"fs.trash.interval": "1440"}})
	check(t, err)
	t.Cleanup(l.hdfs.Stop)
	client, err := l.hdfs.Client()
	check(t, err)
	t.Cleanup(func() { client.Close() })
	l.warehouse = hdfs.Folder{Client: client, Root: "/warehouse"}
	for _, folder := range []string{"/warehouse", "/user/cache", "/user/job"} {
		check(t, client.MkdirAll(folder, 0o777))
	}

	spec := "warehouse=" + l.hdfs.URI + "/warehouse?writable"
	l.Env = append(l.Env, "HADOOP_USER_NAME=cache")
	l.NodeFlags = append(l.NodeFlags, "--mount", spec, "--webhdfs", webHDFSAddress, "--webhdfs-mount", "warehouse")
	l.start(1)

	mount, err := words.ParseMount(spec)
	check(t, err)
	mounts, err := words.NewMounts(mount)
	check(t, err)
	settings, err := engineconfig.Files("spark", engineconfig.Setup{WebHDFS: webHDFSAddress, Mounts: mounts})
	check(t, err)
	plugin := engineconfig.PluginFiles("spark", *l.plugin(0))[0].Text
	return &hadoopSite{l, map[string]string{
		"settings": settings[0].Text, "plugin": plugin,
		"plugin-for-hive": plugin + "spark.hadoop.fs.hdfs.impl io.lakecache.hadoop.CachingDistributedFileSystem\n",
	}}
}

// java runs a program on Spark's Hadoop, and returns its output and its errors.
func (s *hadoopSite) java(t *testing.T, user, sparkDefaults string, args ...string) (stdout, stderr string) {
	t.Helper()
	site := "<configuration>"
	for line := range strings.Lines(sparkDefaults) {
		if setting, ok := strings.CutPrefix(strings.TrimSpace(line), "spark.hadoop."); ok {
			name, value, _ := strings.Cut(setting, " ")
			site += "<property><name>" + name + "</name><value>" + strings.ReplaceAll(value, `\`, "") + "</value></property>"
		}
	}
	classPath := []string{filepath.Dir(writeFile(t, "core-site.xml", site+"</configuration>")), trino.PluginJar(t, "hadoop")}
	for _, pattern := range []string{"hadoop-client-*", "slf4j-api-*", "commons-logging-*", "log4j-*"} {
		jars, _ := filepath.Glob(cluster.Tool(t, "spark", "lib/python3.12/site-packages/pyspark/jars") + "/" + pattern) // the patterns are well formed
		classPath = append(classPath, jars...)
	}
	cmd := exec.CommandContext(t.Context(), "java", append([]string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", strings.Join(classPath, ":")}, args...)...)
	var errors bytes.Buffer
	cmd.Env, cmd.Stderr = []string{"HADOOP_USER_NAME=" + user}, &errors
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\n%.3000s", err, &errors)
	}
	return string(out), errors.String()
}

const jobOutcomes = `trash: true false 1
trash again: true false 2
trash by the shell: 0 false 1
commit: 0.json 0.json
same commit again: FileAlreadyExistsException
next commit: 1.json 0.json 1.json
checkpoint: first
checkpoint replaced: second
open file: 5000
two exclusive creates: refused first
default ACL: rwxrwxr-x rwxr-xr-x rw-rw-r--
many open files: true`

// testJobs has Hadoop with no cache show that the outcomes are the right ones.
func (s *hadoopSite) testJobs(t *testing.T) {
	for _, c := range []struct{ way, user, openFiles string }{
		{"settings", "cache", "300"}, {"settings", "job", "3"}, {"plugin", "job", "3"}, {"plugin-for-hive", "job", "3"}, {"no-cache", "job", "3"},
	} {
		t.Run(c.way+"-as-"+c.user, func(t *testing.T) {
			t.Parallel()
			folder := "/warehouse/" + c.way + "-" + c.user
			check(t, s.warehouse.Client.Mkdir(folder, 0o777))
			if c.way == "settings" && c.user != "cache" { // FileContext writes as the job, and all else as the node
				check(t, s.warehouse.Client.ModifyAclEntries(folder, []library.AclEntry{
					{Scope: library.AclDefaultScope, Type: library.AclUserEntry, Name: "cache", Permissions: 7},
					{Scope: library.AclDefaultScope, Type: library.AclUserEntry, Name: c.user, Permissions: 7},
				}))
			}
			out, errors := s.java(t, c.user, s.ways[c.way], "testdata/Jobs.java", s.hdfs.URI+folder, c.openFiles)
			for want := range strings.SplitSeq(jobOutcomes, "\n") {
				if !strings.Contains(out, want) {
					t.Errorf("want %s", want)
				}
			}
			if t.Failed() {
				t.Logf("got:\n%s\n%.9000s", out, errors)
			}
		})
	}
}

// testErasureCoded gives each reader files that are not cached, before a datanode is killed and after.
func (s *hadoopSite) testErasureCoded(t *testing.T) {
	striped, err := s.hdfs.Striped(hdfs.Folder{Client: s.warehouse.Client, Root: "/warehouse/striped"}, hdfs.XOR)
	check(t, err)
	s.origins = []origin{{put: striped.Put}}
	text := bytes.Repeat([]byte("0123456789abcde"), 500_000)
	tables := map[string]wideTable{}
	for _, state := range []string{"whole", "degraded"} {
		tables[state] = s.writeWide(t, state, 4, 60_000, 1, 2)
		check(t, striped.Put(state+".txt", text))
	}
	for _, state := range []string{"whole", "degraded"} {
		if state == "degraded" {
			s.hdfs.KillDatanode(0)
		}
		before := s.servedBy(0)
		out, _ := s.java(t, "job", s.ways["plugin"], "org.apache.hadoop.fs.FsShell", "-cat", s.hdfs.URI+striped.Root+"/"+state+".txt")
		if served := s.servedBy(0) - before; out != string(text) || served != int64(len(text)) {
			t.Errorf("%s: the shell got %d bytes, and the node served %d, of %d", state, len(out), served, len(text))
		}

		cmd := exec.CommandContext(t.Context(), cluster.Tool(t, "clients", "bin/python"), "testdata/duck.py",
			s.Nodes[0].HTTP, keyID, keySecret, sumOfAll+"'s3://warehouse/striped/"+state+"/*.parquet'")
		cmd.Env, cmd.Stderr = []string{"HOME=" + t.TempDir(), "AWS_EC2_METADATA_DISABLED=true"}, os.Stderr
		rows, err := cmd.Output()
		check(t, err)
		if want := fmt.Sprintln(tables[state].sums[0]...); string(rows) != want {
			t.Errorf("%s: DuckDB's sums are %s, want %s", state, rows, want)
		}
	}
}
