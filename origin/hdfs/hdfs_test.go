package hdfs

// These tests need no HDFS. The rest are in test/real/hdfs.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/colinmarc/hdfs/v2"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, name, text string) string {
	file := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

// confDir saves settings as an editor on Windows might, with each value on a line of its own.
func confDir(t *testing.T, settings ...string) string {
	text := "\ufeff<?xml version=\"1.0\"?>\r\n<configuration>\r\n"
	for _, s := range settings {
		name, value, _ := strings.Cut(s, "=")
		text += fmt.Sprintf("<property><name> %s </name><value>\r\n  %s\r\n</value></property>\r\n", name, value)
	}
	return filepath.Dir(writeFile(t, "core-site.xml", text+"</configuration>"))
}

func haConfDir(t *testing.T) string {
	t.Setenv("SECOND", "b")
	return confDir(t, "fs.defaultFS=hdfs://${name}", "name=Prod", "dfs.nameservices=Prod, bare", "dfs.ha.namenodes.Prod=x, y",
		"dfs.namenode.rpc-address.Prod.x=a.test:1", "dfs.namenode.rpc-address.Prod.y=${env.SECOND}.test")
}

// mount never reaches the network: unless the test has a Dial, every connection is refused.
func mount(uri string, cfg Config) (*Origin, error) {
	m, err := lake.ParseMount("lake=" + uri)
	if err != nil {
		return nil, err
	}
	if cfg.Dial == nil {
		cfg.Dial = func(context.Context, string, string) (net.Conn, error) { return nil, syscall.ECONNREFUSED }
	}
	return New(&m, cfg)
}

func TestNamenodeAddresses(t *testing.T) {
	dir := haConfDir(t)
	for uri, want := range map[string][]string{
		"hdfs://nn.test:9000/x": {"nn.test:9000"},
		"hdfs://nn.test/x":      {"nn.test:8020"},
		"hdfs://[::1]/x":        {"[::1]:8020"},
		"hdfs://Prod/x":         {"a.test:1", "b.test:8020"},
		"hdfs:///x":             {"a.test:1", "b.test:8020"},
	} {
		o, err := mount(uri, Config{ConfDir: dir})
		must(t, err)
		if !slices.Equal(o.pool.addresses, want) {
			t.Errorf("%s means %q, want %q", uri, o.pool.addresses, want)
		}
	}
}

func TestBadConfigurationIsNamed(t *testing.T) {
	table := keytab.New()
	must(t, table.AddEntry("cache/a.test", "R.TEST", "password", time.Now(), 1, etypeID.AES128_CTS_HMAC_SHA1_96))
	keys, err := table.Marshal()
	must(t, err)
	goodKeytab := writeFile(t, "keytab", string(keys))
	secure := confDir(t, "hadoop.security.authentication=Kerberos", "dfs.namenode.kerberos.principal=nn/_HOST@R.TEST")
	t.Setenv("KRB5_CONFIG", writeFile(t, "krb5.conf", "[libdefaults]\n default_realm = R.TEST\n"))
	t.Setenv("KRB5CCNAME", "KEYRING:persistent:1000")

	const nn = "hdfs://nn.test/x"
	for _, c := range []struct {
		uri  string
		cfg  Config
		want string
	}{
		{"hdfs:///x", Config{}, "HADOOP_CONF_DIR"},
		{"hdfs:///x", Config{ConfDir: confDir(t, "fs.defaultFS=viewfs://all")}, "viewfs://all"},
		{"hdfs://bare/x", Config{ConfDir: haConfDir(t)}, "dfs.ha.namenodes.bare"},
		{"hdfs://nn.test:port/x", Config{}, "not HOST or HOST:PORT"},
		{"hdfs://a.test:1,b.test:2/x", Config{}, "nameservice"},
		{"hdfs://nn.test:70000/x", Config{}, "65535"},
		{"s3://bucket", Config{}, "not in HDFS"},
		{nn, Config{Timeout: -1}, "negative"},
		{nn, Config{ConfDir: t.TempDir()}, "neither core-site.xml"},
		{nn, Config{ConfDir: filepath.Dir(writeFile(t, "hdfs-site.xml", "<configuration><a>"))}, "XML syntax error"},
		{nn, Config{Keytab: goodKeytab}, "hadoop.security.authentication"},
		{nn, Config{ConfDir: confDir(t, "hadoop.security.authentication=kerberos")}, "dfs.namenode.kerberos.principal"},
		{nn, Config{ConfDir: secure}, "KRB5CCNAME=FILE:"},
		{nn, Config{ConfDir: secure, Principal: "cache"}, "needs a keytab"},
		{nn, Config{ConfDir: secure, Keytab: goodKeytab + "x"}, "no such file"},
		{nn, Config{ConfDir: secure, Keytab: writeFile(t, "cut", string(keys[:len(keys)-9]))}, "is not a keytab"},
		{nn, Config{ConfDir: secure, Keytab: goodKeytab, Principal: "cache"}, "only for cache/a.test@R.TEST"},
	} {
		if _, err := mount(c.uri, c.cfg); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s with %+v: got %v, want a mention of %q", c.uri, c.cfg, err, c.want)
		}
	}
	for _, principal := range []string{"", "cache/a.test", "cache/a.test@R.TEST"} {
		_, err := mount(nn, Config{ConfDir: secure, Keytab: goodKeytab, Principal: principal})
		must(t, err)
	}
}

func TestUnreachableNamenodes(t *testing.T) {
	dir := haConfDir(t)
	synctest.Test(t, func(t *testing.T) {
		dials := map[string]int{}
		o, err := mount("hdfs://Prod/x", Config{ConfDir: dir, Dial: func(_ context.Context, _, address string) (net.Conn, error) {
			dials[address]++
			return nil, syscall.EPERM // as from a firewall
		}})
		must(t, err)
		defer o.Close()
		if len(dials) > 0 {
			t.Fatal("New used the network")
		}
		start := time.Now()
		_, err = o.Stat(t.Context(), "file")
		if took := time.Since(start); !errors.Is(err, lake.ErrOrigin) || errors.Is(err, lake.ErrDenied) || took < 30*time.Second || took > 31*time.Second {
			t.Errorf("after %v: %v", took, err)
		}
		if a, b := dials["a.test:1"], dials["b.test:8020"]; min(a, b) < 10 || max(a, b) > 40 {
			t.Errorf("dialled %v; want both, with pauses", dials)
		}
	})
}

// silent connects to a server that reads everything and says nothing.
func silent(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	go io.Copy(io.Discard, server) //nolint:errcheck // ends when the client closes
	return client, nil
}

// The bubble also proves that no goroutine outlasts the calls.
func TestSilentNamenode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, err := mount("hdfs://nn.test/x", Config{Dial: silent, Timeout: 400 * time.Millisecond, RetryFor: time.Nanosecond})
		must(t, err)
		defer o.Close()
		start := time.Now()
		_, err = o.Stat(t.Context(), "file")
		if took := time.Since(start); !errors.Is(err, lake.ErrOrigin) || took != 800*time.Millisecond {
			t.Errorf("after %v: %v; want two timeouts", took, err)
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		start = time.Now()
		err = o.Read(ctx, "file", lake.Version{Tag: "1-1-1", Length: 1}, 0, [][]byte{{0}})
		if took := time.Since(start); !errors.Is(err, context.DeadlineExceeded) || took != time.Millisecond {
			t.Errorf("after %v: %v; want the context's end", took, err)
		}

		time.AfterFunc(time.Millisecond, func() { o.Close() })
		if _, err = o.ReadDir(t.Context(), ""); !errors.Is(err, errClosed) {
			t.Errorf("call during Close: %v", err)
		}
	})
}

// A hangUp takes some writes, and then fails.
type hangUp struct {
	net.Conn
	writes int
	err    error
}

func (h *hangUp) Read([]byte) (int, error) { return 0, h.err }

func (h *hangUp) Write(p []byte) (int, error) {
	if h.writes--; h.writes < 0 {
		return 0, h.err
	}
	return len(p), nil
}

func TestANamenodeThatHangsUpMayWantKerberos(t *testing.T) {
	for _, c := range []struct {
		hangUp
		hint bool
	}{
		{hangUp{writes: 1, err: syscall.EPIPE}, true},
		{hangUp{writes: 9, err: syscall.ECONNRESET}, true},
		{hangUp{writes: 9, err: io.EOF}, true},
		{hangUp{writes: 9, err: os.ErrDeadlineExceeded}, false},
	} {
		o, err := mount("hdfs://nn.test/x", Config{RetryFor: time.Nanosecond, Dial: func(context.Context, string, string) (net.Conn, error) {
			conn := c.hangUp
			conn.Conn, _ = net.Pipe()
			return &conn, nil
		}})
		must(t, err)
		if _, err = o.Stat(t.Context(), "file"); !errors.Is(err, lake.ErrOrigin) || strings.Contains(err.Error(), "Kerberos") != c.hint {
			t.Errorf("after %v: %v", c.err, err)
		}
		must(t, o.Close())
	}
}

func TestReadOnlyMount(t *testing.T) {
	o, err := mount("hdfs://nn.test/x", Config{})
	must(t, err)
	ctx := t.Context()
	_, renameErr := o.Rename(ctx, "a", "b")
	_, deleteErr := o.Delete(ctx, "a", true)
	for i, err := range []error{
		o.Create(ctx, "a", nil, origin.CreateOptions{}), o.Append(ctx, "a", nil), o.Mkdirs(ctx, "a", 0o755),
		renameErr, deleteErr, o.SetPermission(ctx, "a", 0o755),
	} {
		if !errors.Is(err, lake.ErrReadOnly) {
			t.Errorf("write %d: %v", i, err)
		}
	}
}

// This fails if a new version of the library moves what connectionOf reaches for.
func TestLibraryConnectionIsReachable(t *testing.T) {
	client, err := hdfs.NewClient(hdfs.ClientOptions{
		Addresses: []string{"nn.test:1"}, User: "test", NamenodeDialFunc: silent, NamenodeReadTimeout: time.Millisecond,
	})
	must(t, err)
	defer client.Close()
	_, err = (&session{client: client}).call("rename2", fields{"src": "/a", "dst": "/b", "overwriteDest": false})
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v, want to wait for the namenode's answer", err)
	}
}
