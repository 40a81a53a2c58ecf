//go:build engines

package engines

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/internal/ctl/engineconfig"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/hdfs"
	"github.com/lakecache/lakecache/test/minio"
)

const (
	keyID, keySecret = "engine", "an-engine's secret"
	clusterSecret    = "0123456789abcdef0123456789abcdef"
)

// The two machines. Each has a node, whose ID is the machine's address.
const ownHost, otherHost = "127.0.0.2", "127.0.0.3"

// A site is a lake and two nodes, with client keys on. The mount "lake" is the bucket of that name,
// and "warehouse" is the folder of that name in HDFS.
type site struct {
	*cluster.Cluster
	own, other *cluster.Member
	mounts     lake.Mounts

	minio  *minio.Server
	bucket minio.Folder
	// traps holds for each node what to do, once, when it next asks MinIO for a data file's bytes.
	traps map[string]*atomic.Pointer[func()]

	hdfs      *hdfs.Cluster
	warehouse hdfs.Folder
}

type origins struct{ s3, hdfs bool }

func newSite(t *testing.T, with origins) *site {
	s := &site{Cluster: cluster.New(t, "--capacity", "4GiB", "--drain-delay", "1s"), traps: map[string]*atomic.Pointer[func()]{}}
	s.turnKeysOn(t)
	if with.hdfs {
		s.startHDFS(t)
	}
	if with.s3 {
		s.minio, s.Env = minio.Start(t), minio.Env()
		s.bucket = s.minio.MakeBucket(t, "lake")
	}
	for _, host := range []string{ownHost, otherHost} {
		flags := []string{"--http", host + ":7070", "--grpc", host + ":7071", "--gossip", host + ":7072", "--admin", host + ":7073"}
		if with.hdfs {
			flags = append(flags, "--webhdfs", host+":7074")
		}
		if with.s3 {
			flags = append(flags, "--mount", "lake="+s.bucket.URI(s.newTrap(t, host))+"&writable")
		}
		s.AddNode(host, flags...)
	}
	s.own, s.other = s.Node(ownHost), s.Node(otherHost)
	s.AddRouter()
	s.Settle()
	return s
}

func (s *site) turnKeysOn(t *testing.T) {
	dir := t.TempDir()
	for flag, text := range map[string]string{
		"secret-file": clusterSecret,
		"keys":        `keys: [{id: ` + keyID + `, secret: "` + keySecret + `", read: [lake, warehouse], write: [lake]}]`,
	} {
		check(t, os.WriteFile(filepath.Join(dir, flag), []byte(text), 0o600))
		s.Flags = append(s.Flags, "--"+flag, filepath.Join(dir, flag))
	}
	secrets, err := auth.ParseSecrets([]byte(clusterSecret))
	check(t, err)
	guard := auth.NewGuard(nil)
	guard.SetSecrets(secrets)
	s.Token = guard.PeerToken()
}

func (s *site) startHDFS(t *testing.T) {
	var err error
	s.hdfs, err = hdfs.Start(hdfs.Options{BlockBytes: 128 << 20})
	check(t, err)
	t.Cleanup(s.hdfs.Stop)
	client, err := s.hdfs.Client()
	check(t, err)
	t.Cleanup(func() { client.Close() })
	s.warehouse = hdfs.Folder{Client: client, Root: "/warehouse"}
	check(t, s.warehouse.Mkdir(""))

	spec := "warehouse=" + s.hdfsURI("") + "?writable"
	mount, err := lake.ParseMount(spec)
	check(t, err)
	s.mounts, err = lake.NewMounts(mount)
	check(t, err)
	s.NodeFlags = append(s.NodeFlags, "--mount", spec, "--webhdfs-mount", "warehouse")
}

func (s *site) hdfsURI(key string) string { return s.hdfs.URI + "/warehouse/" + key }

// newTrap returns the endpoint by which one node reaches MinIO.
func (s *site) newTrap(t *testing.T, id string) string {
	trap := new(atomic.Pointer[func()])
	s.traps[id] = trap
	proxy := &httputil.ReverseProxy{
		// The Host header stays as it was signed.
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", strings.TrimPrefix(s.minio.Endpoint, "http://")
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && !r.URL.Query().Has("list-type") && !strings.Contains(r.URL.Path, "/metadata/") {
			if spring := trap.Swap(nil); spring != nil {
				(*spring)()
			}
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// setup returns the cache as an engine on a host sees it.
func (s *site) setup(host string) engineconfig.Setup {
	return engineconfig.Setup{S3: host + ":7070", WebHDFS: host + ":7074", KeyID: keyID, Secret: keySecret, Mounts: s.mounts}
}

// revive starts a node again if it is down.
func (s *site) revive(m *cluster.Member) {
	if !m.Alive() {
		m.Restart()
		s.Settle()
	}
}

// restartCold starts every node again, with no pages and with further flags.
func (s *site) restartCold(t *testing.T, flags ...string) {
	for _, m := range s.Nodes {
		m.Kill() // all at once, so that none hands its pages to another
	}
	for _, m := range s.Nodes {
		check(t, os.RemoveAll(m.Dir))
		m.Restart(flags...)
	}
	s.Settle()
}

// traffic is what the nodes served, by where it came from, and what they fetched.
type traffic struct{ local, peer, origin, fetched int64 }

func (s *site) measure(work func()) traffic {
	before := s.Totals()
	work()
	after := s.Totals()
	return traffic{
		after.GetCacheBytes() - before.GetCacheBytes(), after.GetPeerBytes() - before.GetPeerBytes(),
		after.GetOriginBytes() - before.GetOriginBytes(), after.GetOriginFetchedBytes() - before.GetOriginFetchedBytes(),
	}
}

// coldThenWarm runs work twice on files that no node has. Only the first run may touch the origin.
func (s *site) coldThenWarm(t *testing.T, work func()) {
	t.Helper()
	cold, warm := s.measure(work), s.measure(work)
	t.Logf("bytes: cold %+v, warm %+v", cold, warm)
	if cold.fetched == 0 || warm.local+warm.peer == 0 || warm.fetched != 0 {
		t.Error("the first run should fill the cache, and the second read only from it")
	}
}

// owner returns the host of the node that the ring prefers for a byte of a file.
func (s *site) owner(uri string, offset int64) string {
	var answer api.PlaceResponse
	s.Router().Call("/v1/place", &api.PlaceRequest{Splits: []*api.Split{{Path: uri, Offset: offset, Length: 1}}}, &answer)
	return answer.GetPlacements()[0].GetPreferred()[0]
}
