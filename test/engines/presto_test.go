//go:build engines

package engines

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/test/engines/trino"
)

func TestPresto(t *testing.T) {
	s := newSite(t, origins{s3: true})
	engine := trino.StartPresto(t, trino.Options{Host: ownHost, Catalogs: map[string]trino.Catalog{
		"hive": {Connector: "hive", Setup: s.setup(ownHost)},
	}})
	defer linger(t)
	engine.Query(t, "CREATE SCHEMA hive.s3")
	t.Run("tpch", s.prestoSchema(engine).testTPCH)
	// An ORC footer holds the query's ID, so its compressed length differs from one file to the next.
	t.Run("overwrite", s.prestoSchema(engine, "hive.orc_compression_codec=NONE").testOverwrite)
	t.Run("other-node-killed", s.prestoSchema(engine).testOtherNodeKilled)
}

// prestoSchema writes its tables as ORC, with the given session properties.
func (s *site) prestoSchema(engine *trino.Server, session ...string) *schema {
	return &schema{site: s, engine: engine, name: "hive.s3", create: func(t *testing.T, table, partitionBy, query string) {
		t.Helper()
		// Buckets give as many files as partitions would, under one location.
		with := ""
		if partitionBy != "" {
			with = ", bucketed_by = ARRAY['" + partitionBy + "'], bucket_count = 31"
		}
		engine.Query(t, "CREATE TABLE hive.s3."+table+" WITH (format = 'ORC'"+with+") AS "+query, session...)
		s.moveToBucket(t, engine, table)
	}}
}

// moveToBucket moves a table's files from Presto's metastore to the lake.
func (s *site) moveToBucket(t *testing.T, engine *trino.Server, table string) {
	dir, folder := filepath.Join(engine.Metastore, "hive", "s3", table), path.Join("presto", table)
	files, err := fs.Glob(os.DirFS(dir), "*")
	check(t, err)
	for _, name := range files {
		if !strings.HasPrefix(name, ".") {
			content, err := os.ReadFile(filepath.Join(dir, name))
			check(t, err)
			check(t, s.bucket.Put(path.Join(folder, name), content))
			check(t, os.Remove(filepath.Join(dir, name)))
		}
	}
	engine.MakeExternal(t, "s3", table, "s3://lake/"+folder)
}
