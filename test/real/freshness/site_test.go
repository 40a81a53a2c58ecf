//go:build real

// Package freshness runs nodes before MinIO, through links that count requests and can be made to fail.
package freshness

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/minio"
)

const uuid = "0c6cbaaf-5e04-4c9d-8959-1088814f58ef"

// A fault answers a request in the origin's place, and reports whether it has.
type fault func(w http.ResponseWriter, r *http.Request) bool

// A site is a cluster with the mount "lake", whose nodes reach MinIO through a link.
type site struct {
	*cluster.Cluster
	t      *testing.T
	bucket minio.Folder

	proxy   http.Handler
	options string
	hanging atomic.Int64

	mu     sync.Mutex
	sent   map[string]int   // by kind
	faults map[string]fault // by link; "" is every link
}

func newSite(t *testing.T, server *minio.Server, options string, ids ...string) *site {
	t.Parallel()
	s := &site{Cluster: cluster.New(t, "--capacity=64MiB", "--min-free=0"), t: t, sent: map[string]int{}, faults: map[string]fault{}}
	s.Env, s.bucket = minio.Env(), server.MakeBucket(t, strings.ToLower(t.Name()[strings.LastIndexByte(t.Name(), '/')+1:]))
	s.options = options
	s.proxy = &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", strings.TrimPrefix(server.Endpoint, "http://")
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	shared := s.newLink("shared")
	for _, id := range ids {
		s.AddNode(id, shared...)
	}
	s.AddRouter()
	s.Settle()
	return s
}

// newLink returns the flags of a node that uses a new link.
func (s *site) newLink(name string) []string {
	link := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !slices.ContainsFunc(s.note(name, r), func(f fault) bool { return f != nil && f(w, r) }) {
			s.proxy.ServeHTTP(w, r)
		}
	}))
	s.t.Cleanup(link.Close)
	return []string{"--mount", "lake=" + s.bucket.URI(link.URL) + "&" + s.options}
}

// note counts a link's request, and returns the faults that apply to it.
func (s *site) note(id string, r *http.Request) []fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.URL.Query().Has("list-type") {
		s.sent["LIST"]++
	} else {
		s.sent[r.Method]++
	}
	return []fault{s.faults[""], s.faults[id]}
}

func (s *site) inject(id string, f fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[id] = f
}

// cost returns the origin's requests while work runs.
func (s *site) cost(work func()) string {
	s.mu.Lock()
	clear(s.sent)
	s.mu.Unlock()
	work()
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.TrimPrefix(fmt.Sprint(s.sent), "map")
}

func (s *site) hang(part string) fault {
	return func(_ http.ResponseWriter, r *http.Request) bool {
		if !strings.Contains(r.URL.Path+r.URL.Query().Get("prefix"), part) {
			return false
		}
		s.hanging.Add(1)
		defer s.hanging.Add(-1)
		<-r.Context().Done()
		return true
	}
}

func refuse(status int) fault {
	return func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(status)
		return true
	}
}

func (s *site) put(key, text string) {
	s.t.Helper()
	if err := s.bucket.Put(key, []byte(text)); err != nil {
		s.t.Fatal(err)
	}
}

// send returns the body of a good answer, after "stale " if it says so, or else the status.
func send(ctx context.Context, m *cluster.Member, method, target string, headers ...string) string {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+m.HTTP+"/lake/"+target, nil)
	if err != nil {
		return err.Error()
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	switch body, err := io.ReadAll(response.Body); {
	case err != nil:
		return err.Error()
	case response.StatusCode >= 300:
		return fmt.Sprint(response.StatusCode)
	case response.Header.Get("X-Cache-Stale") != "":
		return "stale " + string(body)
	default:
		return string(body)
	}
}

func (s *site) get(m *cluster.Member, key string, headers ...string) string {
	return send(s.t.Context(), m, http.MethodGet, key, headers...)
}

func (s *site) list(m *cluster.Member, prefix string) string {
	answer := s.get(m, "?list-type=2&prefix="+prefix)
	if stale, _, listed := strings.Cut(answer, "<?xml"); listed {
		return fmt.Sprint(stale, strings.Count(answer, "<Key>"), " keys")
	}
	return answer
}

func (s *site) expect(what, got, want string) {
	s.t.Helper()
	if got != want {
		s.t.Fatalf("%s: got %q, want %q", what, got, want)
	}
}

// owner returns the node that prefers a file, and another.
func (s *site) owner(key string) (owner, other *cluster.Member) {
	var placed api.PlaceResponse
	s.Router().Call("/v1/place", &api.PlaceRequest{Splits: []*api.Split{{Path: "lake/" + key}}}, &placed)
	ids := placed.GetPlacements()[0].GetPreferred()
	return s.Node(ids[0]), s.Node(ids[1])
}

func (s *site) query(id string) *api.Tally {
	var answer api.QueryResponse
	s.Router().Call("/v1/queries/"+id, nil, &answer)
	return answer.GetFigures().GetTally()
}
