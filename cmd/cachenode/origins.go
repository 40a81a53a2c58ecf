package main

import (
	"context"
	"log/slog"

	"github.com/lakecache/lakecache/internal/daemon"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/azure"
	"github.com/lakecache/lakecache/origin/gcs"
	"github.com/lakecache/lakecache/origin/hdfs"
	"github.com/lakecache/lakecache/origin/local"
	"github.com/lakecache/lakecache/origin/webhdfs"
)

// origins lists what cachenode can mount. A new origin is a package that passes origintest, and a line here.
func origins() daemon.Registry {
	return daemon.Registry{
		"file":     daemon.Opens(local.New),
		"hdfs":     openHDFS,
		"s3":       daemon.OpenS3,
		"gs":       daemon.Opens(gcs.New),
		"abfss":    daemon.Opens(azure.New),
		"webhdfs":  openWebHDFS,
		"swebhdfs": openWebHDFS,
	}
}

func openHDFS(_ context.Context, m *lake.Mount, f *daemon.NodeFlags, log *slog.Logger) (origin.Origin, error) {
	return hdfs.New(m, hdfs.Config{ConfDir: f.HadoopConfDir, User: f.HDFSUser, Keytab: f.HDFSKeytab, Principal: f.HDFSPrincipal, Log: log})
}

func openWebHDFS(_ context.Context, m *lake.Mount, f *daemon.NodeFlags, log *slog.Logger) (origin.Origin, error) {
	return webhdfs.New(m, webhdfs.Config{User: f.HDFSUser, Keytab: f.HDFSKeytab, Principal: f.HDFSPrincipal, Log: log})
}
