//go:build real

package hdfs_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin/hdfs"
	"github.com/lakecache/lakecache/origin/origintest"
	hadoop "github.com/lakecache/lakecache/test/hdfs"
)

func start(t *testing.T, opts hadoop.Options) *hadoop.Cluster {
	t.Helper()
	c, err := hadoop.Start(opts)
	must(t, err)
	t.Cleanup(c.Stop)
	return c
}

// Only the namenodes' principal says which realm they are in, and their hosts are spelled in capitals.
func TestFailoverUnderLoadWithKerberos(t *testing.T) {
	c := start(t, hadoop.Options{HA: true, Kerberos: "integrity", ForeignUser: true})
	t.Setenv("KRB5_CONFIG", c.Krb5Config)
	f := newFolder(t, c)
	data := f.put("file", 1, blockBytes+5000)
	n := &network{cluster: c}
	o := f.open("?writable", hdfs.Config{Keytab: c.Keytab, Dial: n.dial, RetryFor: 3 * time.Minute})

	_, err := mount(t, "hdfs://"+c.Namenodes[1], hdfs.Config{ConfDir: c.ConfDir, Keytab: c.Keytab, RetryFor: time.Nanosecond}).Stat(t.Context(), "")
	if wantKind(t, "the standby alone", err, lake.ErrOrigin); !strings.Contains(fmt.Sprint(err), "StandbyException") {
		t.Errorf("%q doesn't say that the namenode is a standby", err)
	}

	var reads [4]atomic.Int64
	var stop atomic.Bool
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop.Store(true)
	for i := range reads {
		readers.Go(func() {
			for ; !stop.Load(); time.Sleep(20 * time.Millisecond) {
				wantKind(t, "read", check(t, o, "file", data), nil)
				reads[i].Add(1)
			}
		})
	}
	allReadOn := func() {
		for i := range reads {
			target := reads[i].Load() + 3
			eventually(t, "reads", func() bool { return reads[i].Load() >= target })
		}
	}
	allReadOn()
	dials := n.namenodeDials.Load()
	c.KillNamenode(0)
	eventually(t, "the readers to look for a namenode", func() bool { return n.namenodeDials.Load() > dials+10 })
	readers.Go(func() { wantKind(t, "a write during the outage", o.Mkdirs(t.Context(), "made", 0o755), nil) })
	must(t, c.Promote(1))
	promoted := time.Now()
	allReadOn()
	t.Logf("every reader had made three more reads %v after the promotion", time.Since(promoted))

	must(t, o.Create(t.Context(), "new", bytes.NewReader(data), overwrite))
	must(t, check(t, f.open("", hdfs.Config{Keytab: c.Keytab}), "new", data))
}

// logins counts the lines that say so.
type logins struct{ atomic.Int64 }

func (l *logins) Write(line []byte) (int, error) {
	l.Add(int64(bytes.Count(line, []byte("logged in"))))
	return len(line), nil
}

func TestKerberosWithPrivacy(t *testing.T) {
	const lifetime = 5 * time.Second
	c := start(t, hadoop.Options{Kerberos: "privacy", TicketLifetime: lifetime})
	f := newFolder(t, c)
	data := f.put("file", 1, 2*blockBytes+5000)
	tickets := filepath.Join(t.TempDir(), "tickets")
	t.Setenv("KRB5_CONFIG", c.Krb5Config)
	t.Setenv("KRB5CCNAME", "FILE:"+tickets)

	// Each call makes a new connection, so none gets by on an old handshake.
	var inClear atomic.Bool
	var count logins
	n := &network{cluster: c, received: func(_ *link, p []byte) (int, error) {
		if bytes.Contains(p, data[1000:1016]) || bytes.Contains(p, []byte("supergroup")) {
			inClear.Store(true)
		}
		return len(p), nil
	}}
	byKeytab := f.open("?writable", hdfs.Config{
		Keytab: c.Keytab, RecycleAfter: time.Nanosecond, Dial: n.dial, Log: slog.New(slog.NewTextHandler(&count, nil)),
	})
	must(t, check(t, byKeytab, "file", data))
	must(t, c.Kinit(tickets))
	byTickets := f.open("", hdfs.Config{RecycleAfter: time.Nanosecond, RetryFor: time.Nanosecond})
	must(t, check(t, byTickets, "file", data))

	// The cached ticket is the younger one. When it stops working, both lifetimes are over.
	var reads int64
	eventually(t, "the cached ticket to run out", func() bool {
		must(t, check(t, byKeytab, "file", data))
		reads++
		time.Sleep(200 * time.Millisecond)
		_, err := byTickets.Stat(t.Context(), "file")
		if err != nil {
			wantKind(t, "with an expired ticket", err, lake.ErrOrigin)
			t.Log(err)
		}
		return err != nil
	})
	must(t, check(t, byKeytab, "file", data))
	if count.Load() == 0 || count.Load() > reads {
		t.Errorf("%d logins for %d reads; want them shared", count.Load(), reads)
	}
	must(t, c.Kinit(tickets))
	must(t, check(t, byTickets, "file", data))

	must(t, c.RotateKey())
	before := count.Load()
	eventually(t, "a login with the new key", func() bool {
		time.Sleep(200 * time.Millisecond)
		must(t, check(t, byKeytab, "file", data))
		return count.Load() > before
	})

	written := origintest.Bytes(2, blockBytes+1)
	must(t, byKeytab.Create(t.Context(), "new", bytes.NewReader(written), overwrite))
	must(t, check(t, byKeytab, "new", written))
	if info, err := byKeytab.Stat(t.Context(), "new"); err != nil || info.Owner != "cache" {
		t.Errorf("the new file is %+v, %v", info, err)
	}
	checkFileBeingWritten(t, f, byKeytab)
	for i := range 300 { // an answer larger than SASL's buffer of 64 KiB
		must(t, f.Mkdir(fmt.Sprintf("many/%0250d", i)))
	}
	if entries, err := byKeytab.ReadDir(t.Context(), "many"); len(entries) != 300 {
		t.Errorf("listed %d folders; %v", len(entries), err)
	}
	if inClear.Load() {
		t.Error("file bytes or the namenode's answers crossed the network in clear")
	}

	_, err := mount(t, c.URI, hdfs.Config{RetryFor: time.Nanosecond}).Stat(t.Context(), "")
	if wantKind(t, "without Kerberos", err, lake.ErrOrigin); !strings.Contains(fmt.Sprint(err), "Kerberos") {
		t.Errorf("%q doesn't name the cause", err)
	}
}
