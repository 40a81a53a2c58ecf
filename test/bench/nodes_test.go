//go:build bench

package bench

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/policy"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/minio"
)

var nodeProfiles = flag.String("node-profiles", "", "a folder for CPU profiles of the nodes in WarmHTTPRead, FullNodeHit, ColdScan, DeviceHit, Scale and Soak")

// policyText is in force on every node, and covers all the data.
const policyText = "rules: [{scope: lake/sales/*, quota: 8GiB, newest_partitions: 7}]"

// lakeURI mounts the bucket "lake" of the S3 origin at an address.
func lakeURI(address string) string { return "s3://lake/?endpoint=http://" + address }

// newCluster returns a cluster that mounts a URI as "lake", with default settings and the policy.
func newCluster(b *testing.B, uri string, flags ...string) *cluster.Cluster {
	return newClusterAs(b, "lake", uri, flags...)
}

func newClusterAs(b *testing.B, mount, uri string, flags ...string) *cluster.Cluster {
	file := filepath.Join(b.TempDir(), "policy.yaml")
	check(b, os.WriteFile(file, []byte(strings.Replace(policyText, "lake", mount, 1)), 0o644))
	c := cluster.New(b, append([]string{"--mount", mount + "=" + uri, "--policy", file}, flags...)...)
	c.Env = minio.Env()
	return c
}

// A build adds a node to a cluster: [cluster.Cluster.AddNode] or [cluster.Cluster.AddReleasedNode].
type build func(id string, flags ...string) *cluster.Member

// addPinned starts nodes that have only core 0, as the peers' servers do.
func addPinned(b *testing.B, c *cluster.Cluster, add build, ids ...string) server {
	c.Env = append(c.Env, "GOMAXPROCS=1")
	for _, id := range ids {
		pin(b, add(id).PID(), 0)
	}
	if len(ids) > 1 { // one with only keys would refuse to say whom it sees
		c.Settle()
	}
	return asServer(c.Nodes...)
}

// asServer returns nodes as one contender, whose clients talk to the first.
func asServer(nodes ...*cluster.Member) server {
	s := server{address: nodes[0].HTTP}
	for _, m := range nodes {
		s.dirs, s.pids = append(s.dirs, m.Dir), append(s.pids, m.PID())
	}
	return s
}

// awaitRestore returns once a node has counted the pages that it found at its start.
func awaitRestore(b *testing.B, m *cluster.Member) {
	cluster.Eventually(b, "the node has restored its pages", func() bool { return !m.Status().GetRestoring() })
}

// profile saves the next seconds of a node's CPU profile in -node-profiles, if that is set. The
// returned function waits for it.
func profile(b *testing.B, m *cluster.Member, seconds int) (wait func()) {
	var g errgroup.Group
	if *nodeProfiles != "" {
		g.Go(func() error {
			response, err := http.Get(fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%d", m.Admin, seconds))
			if err != nil {
				return err
			}
			defer response.Body.Close()
			data, err := io.ReadAll(response.Body)
			return errors.Join(err, os.WriteFile(filepath.Join(*nodeProfiles, fmt.Sprintf("%s-%d.prof", strings.ReplaceAll(b.Name(), "/", "."), m.PID())), data, 0o644))
		})
	}
	return func() { check(b, g.Wait()) }
}

// embed runs a node in this process, with the policy and metrics, until stop or the benchmark's end.
// It reads o's files without HTTP, and leaves a folder that a cachenode on o can take over.
func embed(b *testing.B, o *madeOrigin, dir string, pageBytes int64) (n *node.Node, stop func()) {
	mount, err := lake.ParseMount("lake=" + o.uri())
	check(b, err)
	mounts, err := lake.NewMounts(mount)
	check(b, err)
	rules, err := policy.Parse("policy.yaml", []byte(policyText))
	check(b, err)
	n, err = node.New(node.Config{
		Dirs: []string{dir}, CapacityBytes: 10 << 30, PageBytes: pageBytes, RevalidateAfter: time.Second,
		Mounts: mounts, Origins: map[string]origin.Origin{"lake": inProcess{files: o}},
		Policy: rules, Metrics: prometheus.NewRegistry(),
	})
	check(b, err)
	ctx, cancel := context.WithCancel(context.Background())
	ran := make(chan error)
	go func() { ran <- n.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		check(b, <-ran)
		check(b, n.Close())
	})
	b.Cleanup(stop)
	return n, stop
}

// memStats returns a field of a node's [runtime.MemStats] as a list of numbers. A query of "&gc=1"
// collects the garbage first.
func memStats(b *testing.B, m *cluster.Member, query string) func(field string) []float64 {
	_, page := m.Route("/debug/pprof/heap?debug=1"+query, nil)
	return func(field string) (numbers []float64) {
		_, rest, found := strings.Cut(string(page), "\n# "+field+" = ")
		if !found {
			b.Fatalf("the heap profile has no %s", field)
		}
		line, _, _ := strings.Cut(rest, "\n")
		for word := range strings.FieldsSeq(strings.Trim(line, "[]")) {
			x, err := strconv.ParseFloat(word, 64)
			check(b, err)
			numbers = append(numbers, x)
		}
		return numbers
	}
}

// A reader is an HTTP client with one connection, which checks every byte.
type reader struct {
	address string
	client  http.Client
	buffer  []byte
}

func newReader(address string) *reader {
	return &reader{address, http.Client{Transport: new(http.Transport), Timeout: 2 * time.Minute}, make([]byte, 256<<10)}
}

// read asks for the range of a key that starts at off, and fails unless it gets want.
func (r *reader) read(key string, off int64, want []byte) error {
	request, err := http.NewRequest(http.MethodGet, "http://"+r.address+"/lake/"+key, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", off, off+int64(len(want))-1))
	response, err := r.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusPartialContent || response.ContentLength != int64(len(want)) {
		return fmt.Errorf("%s at %d: %s with %d bytes", key, off, response.Status, response.ContentLength)
	}
	for len(want) > 0 {
		n, err := io.ReadFull(response.Body, r.buffer[:min(len(r.buffer), len(want))])
		if err != nil {
			return fmt.Errorf("%s at %d: %w", key, off, err)
		}
		if !bytes.Equal(r.buffer[:n], want[:n]) {
			return fmt.Errorf("%s at %d: wrong bytes", key, off)
		}
		want = want[n:]
	}
	return nil
}

// readAll does the jobs from 0 to n on some connections at once.
func readAll(b *testing.B, address string, connections, n int, job func(r *reader, i int) error) {
	var g errgroup.Group
	var next atomic.Int64
	for range connections {
		g.Go(func() (err error) {
			r := newReader(address)
			defer r.client.CloseIdleConnections()
			for i := int(next.Add(1)) - 1; i < n && err == nil; i = int(next.Add(1)) - 1 {
				err = job(r, i)
			}
			return err
		})
	}
	check(b, g.Wait())
}
