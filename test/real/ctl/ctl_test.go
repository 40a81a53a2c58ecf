//go:build real

package ctl_test

import (
	"net"
	"os"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/lakecache/lakecache/test/certs"
	"github.com/lakecache/lakecache/test/cluster"
)

func TestViews(t *testing.T) {
	s := newSite(t).start("a", "b")
	sales := s.as("--router", s.Router().GRPC, "--token", salesKey)
	s.cache(orders)
	s.cache(oddFile)
	sales.expect(0, `^3456$`, "cat", orders, "--offset", "3", "--length", "4", "--query-id", "<script>\u009b")
	sales.expect(0, `"data": "ZGVm"`, "cat", orders, "--offset", "1048573", "--json")
	s.run("cat", "lake/logs.db/raw/part-0", "--query-id", "logs")

	for _, view := range []struct {
		pattern string
		args    []string
	}{
		{`(?s)\na +ok .*\nb +ok .*2 of 2 nodes ok, 1 router.* of 128 MiB used.*Hit rate`, []string{"status"}},
		{`^(ok +\w+ .*\n){6}$`, []string{"doctor"}},
		{`(?s)lake/sales/orders +1.0 MiB +16 MiB +12.\d% +1 .*lake/logs/raw +0 B .* 0.0%`, []string{"tables"}},
		{`^TABLE.*\nlake/sales/` + oddShown + `.*\nlake/sales/orders.*\n$`, []string{"tables", "lake/sales"}},
		{`lake/logs/raw .* filtered 100.0%`, []string{"top"}},
		{`\nsales .* 100.0%`, []string{"top", "--by", "client"}},
		{`lake/sales.db/` + oddShown, []string{"top", "--slow", "--limit", "0"}},
		{`\n<script>\\u009b `, []string{"query"}},
		{`(?s)client +sales\n.*4 B at a hit rate of 100.0%`, []string{"query", "<script>\u009b"}},
		{`(?s)\nfiltered +1.0 MiB +100.0% .*slowest reads.*logs.db/raw`, []string{"query", "logs"}},
		{`\n0 +1.0 MiB +[ab], [ab] +[ab] 100.0%`, []string{"locate", "file://" + s.path(oddFile)}},
		{`\nlake +file://`, []string{"ls"}},
		{`(?s)lake/sales.db/` + oddShown + `/\n.*orders/\n`, []string{"ls", "lake/sales.db/"}},
		{`\n1.0 MiB .*part-0\n$`, []string{"ls", orders}},
		{`ENDPOINT '` + s.Node("b").HTTP + `'`, []string{"engine-config", "duckdb", "--node", "b"}},
		{`(?s)hive.properties.*s3.endpoint=http://localhost:\d+`, []string{"engine-config", "trino", "--host", "localhost"}},
		{`quota +8.0 MiB`, []string{"policy", "check", s.path("policy.yaml"), "file://" + s.path(orders), "--from-cluster"}},
		{`nearest scope is \\?"lake/sales/orders`, []string{"policy", "check", s.write("typo.yaml", "rules: [{scope: lake/sale/orders, pin: true}]"), "--from-cluster"}},
	} {
		s.expect(0, view.pattern, view.args...)
		s.expect(0, "", append(view.args, "--json")...)
	}
	s.expect(0, "is valid", "policy", "check", s.write("advice.yaml", s.expect(0, "", "advise")))

	sales.expect(0, `^SIZE.*\n.*lake/sales.db/\n$`, "ls", "lake")
	sales.expect(0, `(?s)ENDPOINT.*WebHDFS`, "engine-config", "duckdb")
	sales.refuses(1, `may not read`, "cat", "lake/hr.db/pay/part-0")
	sales.refuses(1, `"logs".*cachectl query lists`, "query", "logs")
	for _, args := range [][]string{{"status"}, {"doctor"}, {"tables"}, {"purge", "lake"}, {"drain", "a"}, {"dismiss", "a"}} {
		sales.refuses(1, `client key; give --secret-file`, args...)
	}
}

func TestEngineConfigFindsWebHDFS(t *testing.T) {
	s := newSite(t)
	// The namenode is never called: settings are made from the mount's URI alone.
	s.AddNode("a", "--mount", "wh=hdfs://"+unusedAddress(s)+"/warehouse", "--webhdfs", "127.0.0.1:0", "--webhdfs-mount", "wh")
	s.start().expect(0, `link./warehouse webhdfs://127.0.0.1:\d+/wh\n`, "engine-config", "spark")
}

func TestPurgeAndDrain(t *testing.T) {
	s := newSite(t).start("a", "b")
	holder := s.cache(orders)
	s.expect(0, `No node that confirmed held`, "purge", "--scope", "lake/sales/order")
	s.expect(0, holder+` +yes +1\n`, "purge", "lake/sales.db")
	s.expect(0, ` -\n$`, "locate", orders)

	s.cache(orders)
	s.expect(0, holder+`: drained, 1.0 MiB of 1.0 MiB done`, "drain", holder)
	s.expect(0, holder+` +draining `, "status")
	s.expect(0, `DRAIN_STATE_DRAINED`, "drain", holder, "--status", "--json")
	s.expect(0, map[string]string{"a": "b", "b": "a"}[holder]+` 100.0%`, "locate", orders)
	s.expect(0, `serving`, "drain", holder, "--cancel")
	s.refuses(1, `no live node has the ID "z"`, "drain", "z")
}

func TestEveryViewNamesTheNodeThatIsDown(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t).start("a", "b", "c")
			down := s.cache(orders)
			s.check(s.Node(down).Signal(signal))
			var wg sync.WaitGroup
			for _, args := range [][]string{{"status"}, {"tables"}, {"top", "--json"}, {"top", "--slow"}, {"query"}, {"query", "filling"}, {"advise"}, {"locate", orders}} {
				wg.Go(func() { s.expect(3, `leaves out node `+down+`, which didn't answer`, args...) })
			}
			wg.Go(func() { s.expect(1, `problem +nodes +`+down+`: .*\n +-> `, "doctor") })
			wg.Go(func() { s.expect(0, `passing over node `+down, "engine-config", "duckdb") })
			wg.Go(func() { s.expect(0, `^0123$`, "cat", orders, "--length", "4") })
			wg.Wait()
			s.expect(3, `2 nodes confirmed, but not node `+down, "purge", "lake")
			cluster.Eventually(t, "the node is shown as lost", func() bool {
				_, overview := s.Router().Route("/v1/overview", nil)
				return strings.Contains(string(overview), "HEALTH_LOST")
			})
			s.expect(3, down+` +lost +\S+ +0.0% `, "status")
		})
	}
}

func TestDoctorSaysWhatToDo(t *testing.T) {
	s := newSite(t)
	s.write("spare/file", "x")
	s.AddNode("odd", "--page-size", "64KiB", "--capacity", "500TB", "--mount", "spare="+s.path("spare"))
	s.start("a", "b")
	s.check(os.RemoveAll(s.path("spare")))
	report := s.expect(1, `found \d problems?`, "doctor")
	for _, finding := range []string{
		`origins +odd: .*mount spare`,
		`problem +settings +odd: mount spare is file://.*, but unset on a and b; page-size is 64 KiB, but 1.0 MiB on a and b`,
		`warning +disks +odd: has room for only`,
		`warning +disks +a, b: has 33.3% of the ring at weight 1, but`,
	} {
		if !regexp.MustCompile(finding + `.*\n +-> \w`).MatchString(report) {
			t.Errorf("no finding like %s with a remedy", finding)
		}
	}
}

func unusedAddress(s *site) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	s.check(err)
	defer l.Close()
	return l.Addr().String()
}

func TestAMistakeGetsOneLine(t *testing.T) {
	s := newSite(t).start("a")
	router, node := s.Router(), s.Node("a")
	mute, err := net.Listen("tcp", "127.0.0.1:0")
	s.check(err)
	defer mute.Close()
	s.refuses(1, `no answer in 3s`, "status", "--router", mute.Addr().String())
	for address, pattern := range map[string]string{
		router.HTTP: "an HTTP port", node.Admin: "an HTTP port", node.HTTP: "--grpc address", router.Gossip: "--grpc address",
		node.GRPC: "a cache node", unusedAddress(s): "nothing listens",
	} {
		for _, args := range [][]string{{"top"}, {"footer", orders}} {
			s.refuses(1, address+`: .*`+pattern, append(args, "--router", address)...)
		}
	}
	for _, address := range []string{"http://" + router.HTTP, "127.0.0.1", "127.0.0.1:70810"} {
		s.refuses(2, address+`" is not HOST:PORT`, "warm", "lake", "--router", address)
	}

	s.as("--router", router.GRPC).refuses(1, `needs credentials`, "ls")
	s.as("--router", router.GRPC).refuses(1, `--token: .* check the ID:SECRET`, "top", "--token", "sales:wrong")
	s.refuses(1, `other: .* doesn't know this secret`, "status", "--secret-file", s.write("other", secret+"2"))
	s.refuses(2, `--secret-file: .*nowhere`, "status", "--secret-file", s.path("nowhere"))
	s.refuses(1, `has no TLS`, "status", "--tls-server-name", "cache")
	s.refuses(2, `--jsno.*--json`, "status", "--jsno")
	s.refuses(2, `stauts.*status`, "stauts")
	s.refuses(2, `unknown key "ruoter"`, "status", "--config", s.write("config.yaml", "ruoter: x"))
	s.refuses(2, `--window must be`, "tables", "--window", "1h")
	s.refuses(2, `duckdb.*"hive"`, "engine-config", "hive")
	s.refuses(2, `give a path or --scope`, "purge")
	s.refuses(1, `past the end`, "cat", orders, "--offset", "2MiB")
	for _, command := range []string{"ls", "cat", "locate", "purge", "footer", "warm"} {
		s.refuses(1, `"laek".*cachectl ls lists the mounts`, command, "laek/sales.db")
	}

	s.check(node.Stop())
	s.Settle()
	for _, args := range [][]string{{"cat", orders}, {"top"}, {"top", "--slow"}, {"tables"}, {"query"}, {"advise"}, {"ls"}, {"locate", orders}, {"engine-config", "duckdb"}} {
		s.refuses(1, `no (cache )?node`, args...)
	}
	s.expect(1, `no cache node`, "status")
}

func TestTLS(t *testing.T) {
	s := newSite(t)
	ca := certs.NewCA(t)
	cert, key, caFile := ca.Issue(t).Write(t, s.dir)
	s.Flags, s.TLS = append(s.Flags, "--tls-cert", cert, "--tls-key", key, "--tls-ca", caFile), ca.Client(t)
	s.start("a")
	s.expect(0, `USE_SSL true`, "engine-config", "duckdb", "--tls-ca", caFile)
	s.refuses(1, `--tls-\* flags`, "status")
	s.refuses(1, `check --tls-ca and --tls-server-name`, "status", "--tls-ca", caFile, "--tls-server-name", "other")
}
