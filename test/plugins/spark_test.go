//go:build engines

package plugins

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/ctl/engineconfig"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/engines/trino"
	"github.com/lakecache/lakecache/test/minio"
)

// A spark is a driver and one executor, in JVMs of their own on the first machine.
type spark struct {
	*lake
	requests *json.Encoder
	answers  *json.Decoder
	pipe     *os.File
}

type sparkAnswer struct {
	Rows      [][]any
	ID, Error string
	Figures   figures
}

// s3Settings put Trino's Hadoop file system under the plug-in, since Spark's package has no S3A.
func (l *lake) s3Settings() map[string]string {
	return map[string]string{
		"fs.s3a.lakecache.impl": "io.trino.hdfs.s3.TrinoS3FileSystem", "trino.s3.endpoint": "http://" + l.origin, "trino.s3.path-style-access": "true",
		"trino.s3.access-key": minio.AccessKey, "trino.s3.secret-key": minio.SecretKey, "trino.s3.region": minio.Region,
	}
}

func TestSpark(t *testing.T) {
	s := startSpark(t)
	w := s.smallGroups(t)
	tables := []string{"parquet.`s3a://lake/" + w.name + "`", "parquet.`" + s.origins[1].uri + "/" + w.name + "`"}

	t.Run("figures", func(t *testing.T) {
		for _, table := range tables {
			cold, warm := s.ask(t, "run", sumOfAll+table), s.ask(t, "run", sumOfAll+table)
			for _, answer := range []sparkAnswer{cold, warm} {
				sameRows(t, table, answer.Rows, w.sums)
				s.agree(t, answer.ID, answer.Figures)
			}
			if cold.Figures["missBytes"] == 0 || warm.Figures["missBytes"] > 0 {
				t.Errorf("%s: cold %v, warm %v", table, cold.Figures, warm.Figures)
			}
		}
	})
	t.Run("preferred-locations", func(t *testing.T) {
		for _, table := range tables {
			s.checkLocations(t, table)
		}
	})
	t.Run("writes", func(t *testing.T) {
		s.ask(t, "run", "CREATE TABLE written USING orc PARTITIONED BY (part) LOCATION '"+s.origins[1].uri+"/written' AS SELECT id, concat('100% é+', id % 3) AS part FROM range(100)")
		sameRows(t, "created", s.ask(t, "run", "SELECT sum(id) FROM written").Rows, [][]any{{4950}})
		s.ask(t, "run", "INSERT OVERWRITE written SELECT id, 'a' FROM range(10)")
		answer := s.ask(t, "run", "SELECT sum(id) FROM written")
		sameRows(t, "overwritten", answer.Rows, [][]any{{45}})
		s.agree(t, answer.ID, answer.Figures)
		s.ask(t, "run", "CREATE TABLE written_s3 USING csv LOCATION 's3a://lake/written' AS SELECT id FROM range(100)")
		sameRows(t, "created on S3", s.ask(t, "run", "SELECT sum(id) FROM written_s3").Rows, [][]any{{4950}})
	})
	for _, class := range []string{"CachingFileSystem", "CachingDistributedFileSystem"} {
		t.Run("shell-"+class, func(t *testing.T) { s.testShell(t, class) })
	}
	t.Run("dead-cache", func(t *testing.T) {
		for _, m := range append(s.Nodes, s.Router()) {
			m.Kill()
		}
		for _, table := range tables {
			answer := s.ask(t, "run", sumOfAll+table)
			if sameRows(t, table, answer.Rows, w.sums); answer.Figures["directBytes"] == 0 {
				t.Errorf("%s: %v", table, answer.Figures)
			}
		}
	})
}

func (s *spark) checkLocations(t *testing.T, table string) {
	tasks := s.ask(t, "partitions", "SELECT * FROM "+table).Rows
	for _, task := range tasks {
		offset, err := task[2].(json.Number).Int64()
		check(t, err)
		var answer api.PlaceResponse
		s.Router().Call("/v1/place", &api.PlaceRequest{Splits: []*api.Split{{Path: task[1].(string), Offset: offset}}}, &answer)
		want := []string{answer.GetPlacements()[0].GetAssigned()}
		if want[0] == "machine-0" { // where the executor has checked in
			want = append(want, workerHost(0))
		}
		if hosts := strings.Split(task[0].(string), ","); slices.ContainsFunc(want, func(host string) bool { return !slices.Contains(hosts, host) }) {
			t.Errorf("Spark prefers %q for %s at %d, want %q", hosts, task[1], offset, want)
		}
	}
	if len(tasks) < 3 {
		t.Errorf("%s has the tasks %v", table, tasks)
	}
}

// testShell runs Hadoop's own shell, which has no Spark in it and opens files by openFile.
func (s *spark) testShell(t *testing.T, hdfsClass string) {
	content := bytes.Repeat([]byte("0123456789"), 300_000)
	plugin := s.plugin(0)
	settings := s.s3Settings()
	for name, value := range map[string]string{
		"fs.hdfs.impl": "io.lakecache.hadoop." + hdfsClass, "fs.s3a.impl": "io.lakecache.hadoop.CachingFileSystem",
		"lakecache.node": plugin.Node, "lakecache.key-id": keyID, "lakecache.key-secret": keySecret, // and no router
	} {
		settings[name] = value
	}
	site := "<configuration>"
	for name, value := range settings {
		site += "<property><name>" + name + "</name><value>" + value + "</value></property>"
	}
	classPath := strings.Join([]string{
		filepath.Dir(writeFile(t, "core-site.xml", site+"</configuration>")), trino.PluginJar(t, "hadoop"),
		cluster.Tool(t, "trino", "opt/trino-server/plugin/hive/hdfs") + "/*", cluster.Tool(t, "trino", "opt/trino-server/lib") + "/*",
	}, ":")
	cat := func(user string, files ...string) ([]byte, error) {
		args := []string{"-XX:TieredStopAtLevel=1", "-Djdk.attach.allowAttachSelf=true", "-cp", classPath, "org.apache.hadoop.fs.FsShell", "-cat"}
		cmd := exec.CommandContext(t.Context(), "java", append(args, files...)...)
		cmd.Env = []string{"HADOOP_USER_NAME=" + user, "AWS_EC2_METADATA_DISABLED=true"}
		var stderr bytes.Buffer
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		if err != nil {
			err = fmt.Errorf("%w: %s", err, &stderr)
		}
		return out, err
	}
	for _, o := range s.origins {
		check(t, o.put(hdfsClass, content))
	}
	before := s.servedBy(0)
	out, err := cat("anyone", "s3a://lake/"+hdfsClass, s.origins[1].uri+"/"+hdfsClass)
	check(t, err)
	if served := s.servedBy(0) - before; !bytes.Equal(out, slices.Concat(content, content)) || served != int64(len(out)) {
		t.Errorf("got %d bytes, and the node served %d", len(out), served)
	}
	check(t, s.warehouse.Client.Chmod("/warehouse/"+hdfsClass, 0o600))
	if _, err := cat("anyone", s.origins[1].uri+"/"+hdfsClass); err == nil || !strings.Contains(err.Error(), "Permission denied: user=anyone") {
		t.Errorf("reading a cached file that the user may not: got %v", err)
	}
}

func startSpark(t *testing.T) *spark {
	s, dir := &spark{lake: newLake(t)}, t.TempDir()
	// Trino's file system needs a newer Guava than Spark's, and what Spark lacks.
	classPath := []string{trino.PluginJar(t, "hadoop")}
	for _, pattern := range []string{"trino-*", "aws-java-*", "guava-*", "failureaccess-*", "stats-*", "units-*", "log-[0-9]*", "slice-*", "concurrent-*", "HdrHistogram-*", "jol-*", "jmxutils-*"} {
		jars, _ := filepath.Glob(cluster.Tool(t, "trino", "opt/trino-server/plugin/hive/hdfs") + "/" + pattern + ".jar") // the patterns are well formed
		classPath = append(classPath, jars...)
	}
	conf := "spark.master local-cluster[1,2,1024]\nspark.locality.wait 0\nspark.ui.showConsoleProgress false\nspark.sql.shuffle.partitions 2\n"
	for _, role := range []string{"driver", "executor"} {
		conf += "spark." + role + ".extraClassPath " + strings.Join(classPath, ":") + "\nspark." + role + ".extraJavaOptions -XX:TieredStopAtLevel=1 -XX:+UseSerialGC\n"
	}
	for name, value := range s.s3Settings() {
		conf += "spark.hadoop." + name + " " + value + "\n"
	}
	settings := engineconfig.PluginFiles("spark", *s.plugin(0))[0]
	check(t, os.WriteFile(filepath.Join(dir, settings.Name), []byte(conf+settings.Text), 0o644))
	// The executor's folder goes in Spark's home.
	for _, name := range []string{"bin", "jars", "python"} {
		check(t, os.Symlink(cluster.Tool(t, "spark", "lib/python3.12/site-packages/pyspark/"+name), filepath.Join(dir, name)))
	}

	script, err := filepath.Abs("testdata/spark.py")
	check(t, err)
	answers, answering, err := os.Pipe()
	check(t, err)
	defer answering.Close()
	var log bytes.Buffer
	cmd := exec.Command(cluster.Tool(t, "spark", "bin/python"), script)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles, cmd.WaitDelay = dir, &log, &log, []*os.File{answering}, time.Minute
	cmd.Env = []string{
		"PATH=" + filepath.Dir(cmd.Path) + ":" + os.Getenv("PATH"), "HOME=" + dir, "LC_ALL=C.UTF-8", "AWS_EC2_METADATA_DISABLED=true",
		"SPARK_HOME=" + dir, "SPARK_SCALA_VERSION=2.12", "SPARK_CONF_DIR=" + dir, "SPARK_LOCAL_DIRS=" + dir,
		"SPARK_LOCAL_IP=" + workerHost(0), "SPARK_LOCAL_HOSTNAME=" + workerHost(0),
	}
	requests, err := cmd.StdinPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() {
		requests.Close()
		defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop() // in case it hangs
		err := cmd.Wait()
		answers.Close()
		if t.Failed() {
			t.Logf("Spark ended with %v; the end of its log:\n%s", err, log.Bytes()[max(log.Len()-4000, 0):])
		}
	})
	s.requests, s.answers, s.pipe = json.NewEncoder(requests), json.NewDecoder(answers), answers
	s.answers.UseNumber()
	return s
}

func (s *spark) ask(t *testing.T, kind, sql string) (answer sparkAnswer) {
	t.Helper()
	check(t, s.requests.Encode([]string{kind, sql}))
	check(t, s.pipe.SetReadDeadline(time.Now().Add(8*time.Minute)))
	check(t, s.answers.Decode(&answer))
	if answer.Error != "" {
		t.Fatalf("%s\n%.3000s", sql, answer.Error)
	}
	return answer
}
