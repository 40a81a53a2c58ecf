package trino

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

// MakeExternal points one of Presto's Hive tables at a URI, which its SQL can't do with a file metastore.
func (s *Server) MakeExternal(t testing.TB, schema, table, uri string) {
	t.Helper()
	dir := filepath.Join(s.Metastore, "hive", schema, table)
	file := filepath.Join(dir, ".prestoSchema")
	text, err := os.ReadFile(file)
	check(t, err)
	var fields map[string]any
	check(t, json.Unmarshal(text, &fields))
	fields["tableType"], fields["externalLocation"] = "EXTERNAL_TABLE", uri
	text, err = json.Marshal(fields)
	check(t, err)
	check(t, os.WriteFile(file, text, 0o644))
	check(t, os.RemoveAll(filepath.Join(dir, "..prestoSchema.crc")))
}

// alluxioProperties turn on a catalog's cache, which keeps nothing without soft affinity.
func alluxioProperties(dir string) string {
	return "cache.enabled=true\ncache.type=ALLUXIO\ncache.base-directory=file://" + dir +
		"\ncache.alluxio.max-cache-size=10GB\nhive.node-selection-strategy=SOFT_AFFINITY\n"
}

// upgradeAlluxio gives Presto's Hive plugin Trino's Alluxio 2.9.3, since the cache doesn't start with its own 2.8.1.
func (s *Server) upgradeAlluxio(t testing.TB) {
	const old, upgrade = "alluxio-shaded-client-2.8.1.jar", "alluxio-shaded-client-2.9.3.jar"
	plugin := filepath.Join(s.dir, "plugin", s.product.connectors["hive"].plugin)
	check(t, os.Remove(filepath.Join(plugin, old)))
	check(t, os.Symlink(filepath.Join(trino434.home(t), "plugin", "hive", upgrade), filepath.Join(plugin, upgrade)))
}
