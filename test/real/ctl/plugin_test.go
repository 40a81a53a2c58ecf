//go:build real

package ctl_test

import (
	"testing"

	"github.com/lakecache/lakecache/test/minio"
)

func TestEngineConfigLeadsWithThePlugin(t *testing.T) {
	s := newSite(t)
	// The origin is never called: settings are made from the mount's URI alone.
	s.Env = append(s.Env, minio.Env()...)
	node := s.AddNode("a", "--mount", "team-*=s3://team-*?endpoint=http://"+unusedAddress(s))
	s.start()
	settings := `lakecache.node.http://` + node.HTTP + `\n.*lakecache.router.http://` + s.Router().HTTP + `\n`
	s.expect(0, `(?s)name=lakecache_hive\n`+settings+`.*name=lakecache_delta_lake\n.*no plug-in.*s3.endpoint=`, "engine-config", "trino")
	s.expect(0, `^# Copy.*\nspark.hadoop.fs.s3a.impl io.lakecache.hadoop.CachingFileSystem\n.*`+settings+`(?s).*scheme.s3a \S+FileOutputCommitterFactory\n`, "engine-config", "spark")
	s.expect(0, `^hive.s3.endpoint=`, "engine-config", "presto", "--way", "settings")
	s.refuses(2, `duckdb has no plug-in`, "engine-config", "duckdb", "--way", "plugin")
}
