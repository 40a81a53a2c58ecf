//go:build real || engines

package plugins

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/lakecache/lakecache/test/certs"
	"github.com/lakecache/lakecache/test/engines/trino"
)

// TestOneQuery runs an Iceberg query cold, warm, and with the cache dead, under keys and mutual TLS.
func TestOneQuery(t *testing.T) {
	s, ca := newSite(t), certs.NewCA(t)
	const name = "lakecache.test" // which is not what the plug-in dials
	pair := ca.Issue(t, name)
	certFile, keyFile, caFile := pair.Write(t, t.TempDir())
	s.Flags = append(s.Flags, "--tls-cert", certFile, "--tls-key", keyFile, "--tls-ca", caFile, "--tls-server-name", name, "--tls-client-auth")
	s.TLS = ca.Client(t, pair)
	s.TLS.ServerName = name
	s.start(1)

	plugin := s.plugin(0)
	plugin.CAFile, plugin.ServerName = caFile, name
	plugin.Keystore, plugin.KeystorePassword = filepath.Join(t.TempDir(), "client.p12"), "changeit"
	out, err := exec.Command("openssl", "pkcs12", "-export", "-in", certFile, "-inkey", keyFile, "-out", plugin.Keystore, "-passout", "pass:changeit").CombinedOutput()
	if err != nil {
		t.Fatalf("openssl: %v\n%s", err, out)
	}
	catalogs := s.catalogs(plugin, "iceberg")
	delete(catalogs, "iceberg")
	server := trino.Start(t, trino.Options{Host: workerHost(0), Catalogs: catalogs})

	server.Query(t, "CREATE SCHEMA cached_iceberg.sales")
	server.Query(t, "CREATE TABLE cached_iceberg.sales.nation WITH (location = 's3://lake/a b+é', partitioning = ARRAY['n_regionkey']) AS TABLE tpch.tiny.nation")
	const query = "SELECT count(*), max(n_name), sum(n_nationkey) FROM cached_iceberg.sales.nation"
	id, cold := explain(t, server, query)
	s.agree(t, id, cold)
	id, warm := explain(t, server, query)
	s.agree(t, id, warm)
	if cold["missBytes"] == 0 || warm["hitBytes"] != cold["missBytes"] || warm["requests"] != 5 {
		t.Errorf("five small files gave %v cold, and %v warm", cold, warm)
	}

	want := [][]any{{25, "VIETNAM", 300}}
	sameRows(t, "through the cache", server.Query(t, query).Rows, want)
	s.Nodes[0].Kill()
	s.Router().Kill()
	sameRows(t, "with the cache dead", server.Query(t, query).Rows, want)
}
