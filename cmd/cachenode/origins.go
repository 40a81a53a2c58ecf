package main

import (
	"context"
	"log/slog"

	"github.com/lakecache/lakecache/internal/daemon"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/hdfs"
	"github.com/lakecache/lakecache/origin/local"
)

// origins lists what cachenode can mount. A new origin is a package that passes origintest, and a line here.
func origins() daemon.Registry {
	return daemon.Registry{
		"file": daemon.Opens(local.New),
		"hdfs": openHDFS,
		"s3":   daemon.OpenS3,
	}
}

func openHDFS(_ context.Context, m *lake.Mount, f *daemon.NodeFlags, log *slog.Logger) (origin.Origin, error) {
	return hdfs.New(m, hdfs.Config{ConfDir: f.HadoopConfDir, User: f.HDFSUser, Keytab: f.HDFSKeytab, Principal: f.HDFSPrincipal, Log: log})
}
