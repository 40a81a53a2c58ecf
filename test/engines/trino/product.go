package trino

import (
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/lakecache/lakecache/test/cluster"
)

// A product holds what differs between Trino and Presto.
type product struct {
	name, mainClass, headerPrefix string
	// ownJava says that the package brings its JDK.
	ownJava           bool
	coordinatorConfig string
	connectors        map[string]connector
}

type connector struct{ plugin, name, properties string }

var trino434 = product{
	name: "trino", mainClass: "io.trino.server.TrinoServer", headerPrefix: "X-Trino-",
	connectors: map[string]connector{
		"hive":       {"hive", "hive", "hive.metastore=file\nhive.security=allow-all\nhive.non-managed-table-writes-enabled=true\n"},
		"iceberg":    {"iceberg", "iceberg", "iceberg.catalog.type=TESTING_FILE_METASTORE\n"},
		"delta_lake": {"delta-lake", "delta_lake", "hive.metastore=file\ndelta.enable-non-concurrent-writes=true\n"},
	},
}

var presto284 = product{
	name: "presto", mainClass: "com.facebook.presto.server.PrestoServer", headerPrefix: "X-Presto-", ownJava: true,
	coordinatorConfig: "discovery-server.enabled=true\n",
	connectors: map[string]connector{
		"hive":    {"hive-hadoop2", "hive-hadoop2", "hive.metastore=file\n"},
		"iceberg": {"iceberg", "iceberg", "hive.metastore=file\n"},
	},
}

func (p *product) home(t testing.TB) string { return cluster.Tool(t, p.name, "opt/"+p.name+"-server") }

func (p *product) java(t testing.TB) string {
	if p.ownJava {
		return cluster.Tool(t, p.name, "bin/java")
	}
	return "java"
}

// jars holds the outcome of each plug-in's one build in this process, by name.
var jars sync.Map

// PluginJar builds the plug-in "trino", "presto" or "hadoop" into dist/, and returns its path.
func PluginJar(t testing.TB, name string) string {
	t.Helper()
	root := cluster.Root(t)
	build, _ := jars.LoadOrStore(name, sync.OnceValues(exec.Command(filepath.Join(root, "plugins", "build.sh"), name).CombinedOutput))
	if out, err := build.(func() ([]byte, error))(); err != nil {
		t.Fatalf("build the %s plug-in: %v\n%s", name, err, out)
	}
	return filepath.Join(root, "dist", "lakecache-"+name+".jar")
}
