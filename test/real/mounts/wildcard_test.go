//go:build real

package mounts_test

import (
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/minio"
)

// content is what the object "db/t/f" of a bucket holds.
func content(bucket string) string { return strings.Repeat(bucket+";", 10_000) }

func (s *site) fill(server *minio.Server, bucket string) {
	s.check(server.MakeBucket(s.t, bucket).Put("db/t/f", []byte(content(bucket))))
}

func team(i int) string { return fmt.Sprint("team-", i) }

// A load reads the teams' buckets through every node, and fails the test on any other answer than theirs.
type load struct {
	buckets, reads atomic.Int64
	stop           func()
}

func (s *site) startLoad(buckets int64) *load {
	l, readers, stopped := new(load), new(sync.WaitGroup), new(atomic.Bool)
	l.buckets.Store(buckets)
	l.stop = func() { stopped.Store(true); readers.Wait() }
	s.t.Cleanup(l.stop)
	for i, node := range s.Nodes {
		readers.Go(func() {
			for random := rand.New(rand.NewPCG(uint64(i), 0)); !stopped.Load() && !s.t.Failed(); l.reads.Add(1) {
				bucket := team(random.IntN(int(l.buckets.Load())))
				s.expect("200 "+content(bucket), "GET", node, bucket+"/db/t/f", "")
			}
		})
	}
	return l
}

// more waits for some hundreds of further reads.
func (l *load) more(t *testing.T) {
	goal := l.reads.Load() + 400
	cluster.Eventually(t, "the load goes on", func() bool { return l.reads.Load() >= goal || t.Failed() })
}

func TestFortyBucketsAndMoreUnderLoad(t *testing.T) {
	t.Parallel()
	server := minio.Start(t)
	at := "?endpoint=" + server.Endpoint
	teams := "team-*=s3://team-*" + at + "&writable"
	s := newSite(t, teams)
	for i := range 40 {
		s.fill(server, team(i))
	}
	s.fill(server, "other")
	s.Start("a", "b", "c")
	load := s.startLoad(40)
	load.more(t)

	s.expect("404", "GET", s.Node("a"), "team-40/db/t/f", "")
	s.fill(server, team(40))
	load.buckets.Store(41)
	load.more(t)

	place := func(path string) bool {
		status, _ := s.Router().Route("/v1/place", []byte(`{"splits":[{"path":"`+path+`"}]}`))
		return status == 200
	}
	if !place("s3a://team-40/db/t/f") || place("other/db/t/f") {
		t.Error("the router doesn't have exactly the wildcard")
	}
	s.configure(teams, "other=s3://other"+at)
	for _, node := range s.Nodes {
		cluster.Eventually(t, node.ID+" has the new mount", func() bool { return send("GET", node, "other/db/t/f", "") == "200 "+content("other") })
	}
	cluster.Eventually(t, "the router has the new mount", func() bool { return place("s3://other/db/t/f") })
	load.more(t)

	s.configure(teams+"&revalidate_after=5s", "other=s3://team-0"+at)
	for _, m := range append(s.Live(), s.Router()) {
		s.check(m.Signal(syscall.SIGHUP))
		cluster.Eventually(t, m.ID+" has had the signal", func() bool { return strings.Contains(m.Log(), "SIGHUP") })
	}
	for _, node := range s.Nodes {
		cluster.Eventually(t, node.ID+" has the changed mount", func() bool { return node.Status().GetMounts()[0].GetUri() == "s3://team-0" })
		s.expect("200 "+content("team-0"), "GET", node, "other/db/t/f", "")
	}
	load.more(t)
	load.stop()
	t.Logf("%d reads", load.reads.Load())
	if !place("team-1/db/t/f") {
		t.Error("the router didn't outlive SIGHUP")
	}
}

func TestAWildcardThroughEveryDoor(t *testing.T) {
	t.Parallel()
	server := minio.Start(t)
	meter := server.NewMeter(t)
	s := newSite(t, "t-*=s3://team-*?writable&endpoint="+meter.Endpoint)
	for i := range 8 {
		s.fill(server, team(i))
	}
	s.fill(server, "other")
	s.Start("a", "b")
	a, b := s.Node("a"), s.Node("b")
	readAll := func(node *cluster.Member) (fetched int64) {
		before := meter.ObjectBytes()
		for i := range 8 {
			s.expect("200 "+content(team(i)), "GET", node, fmt.Sprintf("t-%d/db/t/f", i), "")
		}
		return meter.ObjectBytes() - before
	}
	readAll(a)
	cluster.Eventually(t, "the pages are stored", func() bool { return s.Totals().GetPages() >= 8 })
	if fetched := readAll(b); fetched != 0 {
		t.Errorf("the other node fetched %d bytes again", fetched)
	}

	s.expect("200", "PUT", a, "t-0/new", "written")
	s.expect("200 written", "GET", b, "t-0/new", "")
	s.expect("200", "HEAD", a, "t-1", "")
	s.expect("404", "HEAD", a, "t-none", "")
	s.expect("404", "GET", a, "other/db/t/f", "")
	if got := send("GET", a, "t-none/f", ""); !strings.HasPrefix(got, "404") {
		t.Errorf("a bucket that doesn't exist gives %s", got)
	}
	if got := send("GET", a, "", ""); strings.Count(got, "<Name>t-") != 8 || strings.Contains(got, "*") || strings.Contains(got, "other") {
		t.Errorf("the buckets are %s", got)
	}

	c, err := client.Dial(t.Context(), client.Config{Routers: []string{s.Router().GRPC}})
	s.check(err)
	defer c.Close()
	f, err := c.Open(t.Context(), "s3a://team-2/db/t/f", client.Options{})
	s.check(err)
	defer f.Close()
	if got, err := io.ReadAll(f); err != nil || string(got) != content("team-2") {
		t.Errorf("the Go client read %d bytes: %v", len(got), err)
	}
	if folders, err := fs.ReadDir(c.FS(t.Context(), client.Options{}), "."); err != nil || len(folders) != 8 || folders[0].Name() != "t-0" {
		t.Errorf("the root has %v: %v", folders, err)
	}

	for want, args := range map[string][]string{
		"s3://team-*":     {"ls"},
		"t-3/db/t/f":      {"ls", "s3://team-3/db/t"},
		content("team-3"): {"cat", "t-3/db/t/f"},
		"t-4/db/t/f":      {"locate", "--json", "s3://team-4/db/t/f"},
		"within reach":    {"doctor"},
	} {
		if got := s.ctl(args...); !strings.Contains(got, want) {
			t.Errorf("cachectl %q prints %.500s", args, got)
		}
	}
	var purged api.PurgeResponse
	s.Router().Call("/v1/purge", &api.PurgeRequest{Path: "t-5"}, &purged)
	if fetched := readAll(a); fetched != int64(len(content("team-5"))) {
		t.Errorf("after the purge of one bucket, %d bytes were fetched: %v", fetched, &purged)
	}
	s.ctl("purge", "t-6")
	s.ctl("warm", "--scope", "t-6/db/t")
	s.ctl("drain", "b")
	s.check(b.Stop())
	s.check(a.Stop())
	a.Restart()
	if fetched := readAll(a); fetched != 0 {
		t.Errorf("after a warm, a drain and a restart, %d bytes were fetched", fetched)
	}
}
