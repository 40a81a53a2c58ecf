//go:build real

package ctl_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/test/cluster"
)

// A store is an S3 origin whose every object is the site's data, unless it is told to fail or to wait.
type store struct {
	*httptest.Server
	failing atomic.Bool
	delay   atomic.Int64
}

func (s *site) store() *store {
	o := new(store)
	o.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(time.Duration(o.delay.Load()))
		switch {
		case o.failing.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Query().Has("list-type"):
			fmt.Fprint(w, "<ListBucketResult></ListBucketResult>")
		default:
			w.Header().Set("ETag", `"1"`)
			http.ServeContent(w, r, "", time.Unix(1e9, 0), strings.NewReader(s.data))
		}
	}))
	s.t.Cleanup(o.Close)
	s.Env = []string{"AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_REGION=us-east-1"}
	return o
}

func (o *store) mount() string { return "--mount=far=s3://far?endpoint=" + o.URL }

// open makes the site one that needs no credentials, for plain HTTP requests.
func (s *site) open() *site {
	s.Flags, s.Token = nil, ""
	return s
}

// findings returns the first router's findings of a kind.
func (s *site) findings(kind string) (found []*api.Finding) {
	var overview api.OverviewResponse
	s.Router().Call("/v1/overview", nil, &overview)
	for _, f := range overview.GetVerdict().GetFindings() {
		if f.GetKind() == kind {
			found = append(found, f)
		}
	}
	return found
}

// shownAlike waits for exactly one finding of a kind that matches a pattern, and then expects it of status,
// of doctor and of the alerts' metric.
func (s *site) shownAlike(statusExit int, severity, kind, pattern string) {
	s.t.Helper()
	cluster.Eventually(s.t, "there is one finding like "+pattern, func() bool {
		found := s.findings(kind)
		return len(found) == 1 && regexp.MustCompile(pattern).MatchString(strings.Join(found[0].GetMembers(), ", ")+": "+found[0].GetText())
	})
	row := `(?m)^` + severity + ` +\w+ +` + pattern + `.*\n +-> \w`
	// On a busy machine a node may miss one round, which is a finding of its own.
	for command, want := range map[string]string{"status": `Health: .*\d ` + severity + `(?s:.*)` + row, "doctor": row} {
		cluster.Eventually(s.t, command+" shows "+want, func() bool {
			exit, report, _ := s.run(command)
			rightExit := command == "status" && exit == statusExit || command == "doctor" && (exit == 1 || severity == "warning")
			return rightExit && regexp.MustCompile(want).MatchString(report)
		})
	}
	cluster.Eventually(s.t, "the metrics have a "+severity+" of kind "+kind, func() bool {
		_, page := s.Router().Route("/metrics", nil)
		return strings.Contains(string(page), fmt.Sprintf("kind=%q,severity=%q} 1\n", kind, severity))
	})
}

func (s *site) awaitNo(kind string) {
	s.t.Helper()
	cluster.Eventually(s.t, "no finding is of kind "+kind, func() bool { return len(s.findings(kind)) == 0 })
}

func TestARefusedFileIsAProblem(t *testing.T) {
	s := newSite(t)
	s.NodeFlags = append(s.NodeFlags, "--config", s.write("node.yaml", "slow-read: 1s\n"))
	s.start("a")
	s.AddRouter()
	keys, err := os.ReadFile(s.path("keys.yaml"))
	s.check(err)
	s.write("keys.yaml", "keys:\n  - id: other\n    secert: x\n")
	s.shownAlike(0, "problem", "file_refused", `a, router-\w+, router-\w+: refuses its new --keys, .*keys.yaml:3: unknown field`)
	s.expect(0, `(?s)\na +problem .*0 of 1 node ok`, "status")
	s.write("keys.yaml", string(keys))
	s.awaitNo("file_refused")

	s.write("node.yaml", "verify: always\n")
	s.shownAlike(0, "warning", "restart_needed", `a: .*node.yaml has changes that aren't in force: verify`)
	s.write("policy.yaml", "rules:\n  - scope: lake\n    qouta: 1MiB\n")
	s.shownAlike(0, "problem", "file_refused", `a: refuses its new --policy, .*policy.yaml:3: `)
}

func TestAConfigThatWouldBeIgnoredIsRefused(t *testing.T) {
	s := newSite(t)
	for config, want := range map[string]string{
		"fill: owner\n---\nkeys: keys.yaml\n": `node.yaml:3: this follows a "---" line`,
		"keys:\n":                             "node.yaml:1: keys is empty",
		"secret-file: ''\n":                   "node.yaml:1: secret-file is empty",
		"capacity:\n":                         "node.yaml:1: capacity is empty",
	} {
		cmd := s.Command("cachenode", "--config", s.write("node.yaml", config), "--http", "no address")
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 2 || !strings.Contains(string(out), want) {
			t.Errorf("%q gives %s", config, out)
		}
	}
}

func TestAFailingOriginIsAProblemAndItsQuerysErrors(t *testing.T) {
	s := newSite(t).open()
	origin := s.store()
	s.NodeFlags = append(s.NodeFlags, origin.mount())
	s.start("a", "b")
	origin.failing.Store(true)
	statuses := make(chan int)
	for i := range 6 {
		go func() {
			status, _ := s.Do("GET", s.URL(s.Nodes[i%2].HTTP, fmt.Sprint("/far/db/t/f", i)), nil, "X-Query-Id", "q")
			statuses <- status
		}()
	}
	for range 6 {
		if status := <-statuses; status != http.StatusServiceUnavailable {
			t.Errorf("a read gives %d", status)
		}
	}
	s.Do("GET", s.URL(s.Nodes[0].HTTP, "/lake/db/t/absent"), nil, "X-Query-Id", "q")
	s.expect(0, `\nq +\S+ +0 +6 `, "query")
	s.expect(0, `\nerrors +6\n`, "query", "q")
	s.shownAlike(0, "problem", "reads_failing", `a, b: the origin of mount far failed 6 requests in the last 5 minutes`)
	// The doctor's trial has failed too, and stays in the verdict until it passes.
	s.expect(0, `problem +origins +a, b: can't reach mount far`, "status")
	origin.failing.Store(false)
	s.run("doctor")
	s.awaitNo("origin_unreachable")
}

func TestAnAbsentNodeIsNamedUntilItIsDismissed(t *testing.T) {
	s := newSite(t).start("a", "b", "c")
	s.Node("b").Kill()
	s.check(s.Node("c").Stop())
	s.Settle()
	s.Router().Kill()
	s.Router().Restart()
	s.flags[1] = s.Router().GRPC
	s.shownAlike(3, "problem", "lost", `b: stopped gossiping`)
	s.shownAlike(3, "warning", "left", `c: has left`)
	s.expect(3, `(?s)\nb +lost .*\nc +left .* of 2 nodes ok, 1 left`, "status")

	s.refuses(1, `a is alive`, "dismiss", "a")
	s.refuses(1, `has the ID "z"`, "dismiss", "z")
	s.expect(0, `b: dismissed`, "dismiss", "b")
	s.expect(0, ` of 1 node ok, 1 left`, "status")
	s.Node("c").Restart()
	s.awaitNo("left")
}

func TestProfilesThatSplitABucketAreAProblem(t *testing.T) {
	s := newSite(t).open()
	var profiles string
	for _, name := range []string{"p1", "p2"} {
		profiles += "[profile " + name + "]\naws_access_key_id=test\naws_secret_access_key=test\nendpoint_url=" + s.store().URL + "\n"
	}
	s.Env = append(s.Env, "AWS_CONFIG_FILE="+s.write("aws-config", profiles))
	s.AddNode("a", "--mount=one=s3://far?profile=p1", "--mount=two=s3://far?profile=p2")
	s.start().shownAlike(0, "problem", "endpoints_differ", `a: bucket far: at http\S+ on a and http\S+ on a`)
}

func TestARefusedWriteIsAProblem(t *testing.T) {
	s := newSite(t).open()
	origin := s.store()
	noSeed, err := net.Listen("tcp", "127.0.0.1:0")
	s.check(err)
	s.check(noSeed.Close())
	a := s.AddNode("a", origin.mount()+"&writable&immutable_for=1h", "--join", noSeed.Addr().String())
	if _, body := s.Do("PUT", s.URL(a.HTTP, "/far/f"), nil); !strings.Contains(string(body), "yet to reach most of its cluster") {
		t.Fatalf("a write through a node that has reached no seed gave %s", body)
	}
	s.start().shownAlike(0, "problem", "writes_refused", `a: refused a write in the last 5 minutes, because it has yet to reach`)
}

func TestTwinsAndSplitEndpointsAreProblems(t *testing.T) {
	s := newSite(t).open()
	s.NodeFlags = append(s.NodeFlags, "--revalidate-after", "never")
	first := s.AddNode("a", s.store().mount())
	other := s.store()
	s.Env = append(s.Env, "AWS_ENDPOINT_URL="+other.URL)
	s.AddNode("b", "--mount=far=s3://far")
	s.start()
	s.shownAlike(0, "problem", "endpoints_differ", `a, b: bucket far: at http\S+ on [ab] and http\S+ on [ab]`)

	read := func() string { _, body := s.Do("GET", s.URL(first.HTTP, "/"+orders), nil); return string(body) }
	read()
	twin := s.AddNode("a", "--dir", s.path("twin"))
	s.shownAlike(0, "problem", "twin", `a: is the ID of two processes; the earlier one, whose --grpc is `+first.GRPC)
	readiness := func(want int) {
		cluster.Eventually(t, fmt.Sprint("/readyz gives ", want), func() bool { status, _ := first.Route("/readyz", nil); return status == want })
	}
	readiness(http.StatusServiceUnavailable)
	time.Sleep(time.Second) // for the limit on its trust
	for _, content := range []string{"new", "newer"} {
		if s.write(orders, content); read() != content {
			t.Errorf("the ignored twin doesn't serve %q", content)
		}
		time.Sleep(1100 * time.Millisecond) // a local file isn't trusted in its first second anyway
		read()
	}
	s.check(twin.Stop())
	readiness(http.StatusOK)
	s.awaitNo("twin")
}

func TestARolloutIsOneFinding(t *testing.T) {
	s := newSite(t)
	for id, options := range map[string]string{"a": "", "b": "", "c": "?revalidate_after=5s"} {
		var flags []string
		for i := range 40 {
			flags = append(flags, fmt.Sprintf("--mount=m%02d=file://%s%s", i, s.path("lake"), options))
		}
		s.AddNode(id, flags...)
	}
	s.start().shownAlike(0, "problem", "settings_differ", `c: mount m00 is .* on a and b; .*and 36 more settings`)
}

func TestAReleasedNodeIsNotShownAsKnown(t *testing.T) {
	s := newSite(t)
	s.AddReleasedNode("old")
	s.start("new")
	s.shownAlike(0, "warning", "unknown", `old: runs a release that doesn't report`)
	s.expect(0, `\nold +ok .* -\n`, "status")
	s.cache(orders)
	s.check(s.Node("new").Stop())
	s.shownAlike(0, "warning", "left", `new: has left`)
}

func TestAnAnswerThatCannotBeWrittenIsAFailure(t *testing.T) {
	s := newSite(t).start("a")
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	s.check(err)
	defer full.Close()
	for _, args := range [][]string{{"advise"}, {"status"}, {"top"}, {"completion", "bash"}, {"engine-config", "duckdb"}, {"cat", orders}, {"ls", "--json"}} {
		cmd := s.Command("cachectl", append(args, s.flags...)...)
		cmd.Stdout = full
		if err := cmd.Run(); cmd.ProcessState.ExitCode() != 1 {
			t.Errorf("%q to a full disk gives %v", args, err)
		}
	}
}
