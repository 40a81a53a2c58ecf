package daemon

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/test/certs"
	"github.com/lakecache/lakecache/test/cluster"
)

const (
	secret     = "the-first-secret-of-this-test-cluster"
	nextSecret = "the-second-secret-of-this-test-cluster"
	salesKey   = "sales:a-secret-for-the-sales-team"
	piiKey     = "pii:a-secret-for-the-privacy-team"
	keys       = `keys:
  - {id: sales, secret: a-secret-for-the-sales-team, read: [lake/db/sales]}
  - {id: pii, secret: a-secret-for-the-privacy-team, read: [lake/db/sales_pii]}
`
)

func (s *site) trust() []string {
	return []string{"--secret-file", s.write("secret", secret), "--keys", s.write("keys.yaml", keys), "--audit-log", filepath.Join(s.dir, "audit.log")}
}

func bearer(token string) []string { return []string{"Authorization", "Bearer " + token} }

// invoke calls any gRPC method with one request, and returns how its first answer ends.
func (s *site) invoke(r *running, method, token string, request proto.Message) codes.Code {
	conn, err := grpc.NewClient(r.Self().GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()))
	s.check(err)
	defer conn.Close()
	ctx := s.t.Context()
	if token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method)
	s.check(err)
	_ = stream.SendMsg(request) // a refusal shows in RecvMsg
	return status.Code(stream.RecvMsg(new(emptypb.Empty)))
}

// read reads a file through a router's cluster with the Go client.
func (s *site) read(router *running, token, path, query string) (string, error) {
	c, err := client.Dial(s.t.Context(), client.Config{Routers: []string{router.Self().GRPC}, Token: token, TLS: s.tls})
	if err != nil {
		return "", err
	}
	defer c.Close()
	data, err := fs.ReadFile(c.FS(s.t.Context(), client.Options{Query: &client.Query{ID: query}}), path)
	return string(data), err
}

// Whatever isn't listed here must be closed to all but the cluster, so a new route or call can't be
// opened without a change to this test.
func TestEveryRouteAndCallChecksItsCaller(t *testing.T) {
	t.Parallel()
	open := regexp.MustCompile(`^GET /(healthz|readyz|metrics|\{\$\}|console/\{file\})$|^/grpc\.health\.`)
	forKeys := regexp.MustCompile(`^\w+ /v1/(cluster|place|plan|stat|footer|locate|queries|top/\w+|slow-reads)\b|^/grpc\.reflection\.|^/lakecache\.v1\.(Reader|Router|Planner|Footers|Stats|Locator|Tables|Stock)/`)
	s := newSite(t)
	a := s.node("a", s.trust()...)
	walked := 0
	for _, r := range []*running{a, s.router(a, s.trust()...)} {
		for _, pattern := range slices.DeleteFunc(r.server.Patterns(), open.MatchString) {
			line := regexp.MustCompile(`\{.*\}`).ReplaceAllString(pattern, "x")
			s.expect(401, "", r.routes(), line, "")
			s.expect(401, "", r.routes(), line, "", bearer("sales:a-wrong-secret-of-the-same-team")...)
			if !forKeys.MatchString(pattern) {
				s.expect(403, "", r.routes(), line, "", bearer(salesKey)...)
			}
			walked++
		}
		for service, info := range r.server.Services() {
			for _, m := range info.Methods {
				method := "/" + service + "/" + m.Name
				if open.MatchString(method) {
					continue
				}
				want := map[string]codes.Code{"": codes.Unauthenticated, nextSecret: codes.Unauthenticated}
				if !forKeys.MatchString(method) {
					want[salesKey] = codes.PermissionDenied
				}
				for token, code := range want {
					if got := s.invoke(r, method, token, new(emptypb.Empty)); got != code {
						t.Errorf("%s with token %q gives %v, want %v", method, token, got, code)
					}
				}
				walked++
			}
		}
	}
	if walked < 40 {
		t.Errorf("only %d routes and calls were walked", walked)
	}
}

func TestAKeyIsBoundByItsPrefixes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.check(os.Symlink("../sales_pii/f", filepath.Join(s.dir, "lake/db/sales/link")))
	a := s.node("a", s.trust()...)
	router := s.router(a, s.trust()...)
	refusals := func() {
		for _, path := range []string{"lake/db/sales_pii/f", "lake/db/sales/link", "file://" + s.dir + "/lake/db/sales_pii/f"} {
			for method, request := range map[string]proto.Message{
				api.Reader_Read_FullMethodName: &api.ReadRequest{Path: path},
				api.Reader_Stat_FullMethodName: &api.StatRequest{Path: path},
			} {
				if got := s.invoke(a, method, salesKey, request); got != codes.PermissionDenied {
					t.Errorf("%s of %s gives %v", method, path, got)
				}
			}
			s.expect(403, "", a.routes(), "GET /v1/footer?path="+path, "", bearer(salesKey)...)
		}
		kept := &api.KeptRequest{Parts: []*api.FilePart{{Path: "lake/db/sales_pii/f"}}}
		for _, r := range []*running{a, router} {
			if got := s.invoke(r, api.Stock_Kept_FullMethodName, salesKey, kept); got != codes.PermissionDenied {
				t.Errorf("asking what is kept of another's file gives %v", got)
			}
		}
		for method, request := range map[string]proto.Message{
			api.Tables_Table_FullMethodName:      &api.TableRequest{Table: "lake/db/sales_pii"},
			api.Tables_StreamPlan_FullMethodName: &api.PlanRequest{Table: "lake/db/sales_pii"},
		} {
			if got := s.invoke(router, method, salesKey, request); got != codes.PermissionDenied {
				t.Errorf("%s of another's table gives %v", method, got)
			}
		}
		s.expect(400, "..", a.routes(), "GET /v1/stat?path=lake/db/sales/%2e%2e/sales_pii/f", "", bearer(salesKey)...)
		s.expect(403, "", router.routes(), "POST /v1/place", `{"splits":[{"path":"lake/db/sales_pii/f"}]}`, bearer(salesKey)...)
		for _, purpose := range []api.Purpose{api.Purpose_PURPOSE_PEER, api.Purpose_PURPOSE_PROBE, api.Purpose_PURPOSE_UPKEEP} {
			if got := s.invoke(a, api.Reader_Read_FullMethodName, salesKey, &api.ReadRequest{Path: "lake/db/sales/f", Purpose: purpose}); got != codes.PermissionDenied {
				t.Errorf("a client that poses as a peer with %v gets %v", purpose, got)
			}
		}
		held := "GET /_held?tag=t&length=5&off=0&n=5&uri=file://" + s.dir + "/lake/db/sales/f"
		s.expect(403, "", a.Self().HTTP, held, "")
		s.expect(403, "cluster secret", a.Self().HTTP, held, "", bearer(salesKey)...)
		s.expect(200, "", a.Self().HTTP, held, "", bearer(secret)...)
		s.expect(400, "whole numbers", a.Self().HTTP, strings.Replace(held, "off=0", "off=-1", 1), "", bearer(secret)...)
	}
	refusals()
	for _, path := range []string{"lake/db/sales_pii/f", "lake/db/sales/link"} {
		cluster.Eventually(t, path+" is a hit", func() bool {
			_, err := s.read(router, secret, path, path)
			s.check(err)
			_, figures := s.call(router.routes(), "GET /v1/queries/"+path, "", bearer(secret)...)
			return !strings.Contains(figures, `"cacheBytes":"0"`)
		})
	}
	refusals()

	for token, path := range map[string]string{salesKey: "lake/db/sales/f", piiKey: "lake/db/sales_pii/f"} {
		_, err := s.read(router, token, path, "query-of-"+path)
		s.check(err)
	}
	s.expect(404, "", router.routes(), "GET /v1/queries/query-of-lake/db/sales_pii/f", "", bearer(salesKey)...)
	for _, route := range []string{"GET /v1/queries", "GET /v1/top/tables", "GET /v1/top/clients", "GET /metrics"} {
		s.expect(200, "pii", a.routes(), route, "", bearer(secret)...)
		if _, answer := s.call(a.routes(), route, "", bearer(salesKey)...); strings.Contains(answer, "pii") || !strings.Contains(answer, "sales") {
			t.Errorf("%s shows the sales key %.500s", route, answer)
		}
	}
	if _, answer := s.call(a.routes(), "GET /metrics", ""); strings.Contains(answer, "sales") {
		t.Error("metrics name a table to a stranger")
	}

	audit, err := os.ReadFile(filepath.Join(s.dir, "audit.log"))
	s.check(err)
	for _, want := range []string{`"sales".*lake/db/sales/f`, `refused.*"sales".*lake/db/sales_pii/f`} {
		if !regexp.MustCompile(want).Match(audit) {
			t.Errorf("the audit log has no line like %s:\n%.1000s", want, audit)
		}
	}
	if strings.Contains(string(audit), "secret-") || a.logged("secret-") || router.logged("secret-") {
		t.Error("a secret was logged")
	}
}

func TestKeysReloadAndTheSecretRotates(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	trust := s.trust()
	a := s.node("a", trust...)
	router := s.router(a, trust...)
	stranger := s.node("stranger", "--join", a.Self().Gossip, "--secret-file", s.write("other", nextSecret+"-of-another"))

	s.write("keys.yaml", strings.Replace(keys, "id: sales", "id: renamed", 1))
	cluster.Eventually(t, "the old key is refused", func() bool { _, err := s.read(router, salesKey, "lake/db/sales/f", ""); return err != nil })

	for step, lines := range []string{secret + "\n" + nextSecret, nextSecret + "\n" + secret, nextSecret} {
		s.write("secret", lines)
		for _, r := range []*running{a, router} {
			cluster.Eventually(t, "the step is taken", func() bool {
				s.expect(200, `"missing":[]`, router.routes(), "GET /v1/queries", "", bearer(piiKey)...)
				r.mu.Lock()
				defer r.mu.Unlock()
				return strings.Count(r.logs.String(), "reloaded secret-file") > step
			})
		}
	}
	s.expect(401, "", a.routes(), "GET /v1/status", "", bearer(secret)...)
	b := s.node("b", append(trust[:2:2], "--join", router.Self().Gossip)...)
	cluster.Eventually(t, "a node with only the new secret joins", func() bool { return len(a.snapshot().Nodes) == 2 && len(b.snapshot().Nodes) == 2 })
	if _, in := a.snapshot().Node("stranger"); in || len(stranger.snapshot().Nodes) != 1 || !stranger.logged("secret") {
		t.Error("the member without the secret joined, or wasn't told why not")
	}
}

func TestMutualTLSAndItsReload(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ca := certs.NewCA(t)
	cert, key, caFile := ca.Issue(t).Write(t, s.dir)
	flags := []string{"--tls-cert", cert, "--tls-key", key, "--tls-ca", caFile, "--tls-client-auth"}
	a := s.node("a", append(flags, "--webhdfs", "127.0.0.1:0", "--webhdfs-mount", "lake")...)
	b := s.node("b", append(flags, "--join", a.Self().Gossip)...)
	router := s.router(a, flags...)
	listeners := map[string]string{
		a.Self().HTTP: "GET /lake/db/sales/f", a.Self().WebHDFS: "GET /webhdfs/v1/lake?op=GETFILESTATUS",
		a.routes(): "GET /healthz", router.routes(): "GET /healthz",
	}

	s.tls = ca.Client(t)
	for address, line := range listeners {
		s.expect(0, "", address, line, "")
	}
	if _, err := s.read(router, "", "lake/db/sales/f", ""); !errors.Is(err, client.ErrUnavailable) {
		t.Errorf("gRPC without a certificate gives %v", err)
	}

	s.tls = ca.Client(t, ca.Issue(t))
	for address, line := range listeners {
		s.expect(200, "", address, line, "")
	}
	if got, err := s.read(router, "", "lake/db/sales/f", ""); got != "sales" {
		t.Errorf("gRPC with a certificate gives %q: %v", got, err)
	}
	cluster.Eventually(t, "one node reads through the other", func() bool {
		var all strings.Builder
		for _, n := range []*running{a, b} {
			s.expect(200, "sales", n.Self().HTTP, "GET /lake/db/sales/f", "")
			_, status := s.call(n.routes(), "GET /v1/status", "")
			all.WriteString(status)
		}
		return regexp.MustCompile(`"peerBytes":"[1-9]`).MatchString(all.String())
	})

	next := certs.NewCA(t)
	next.Issue(t).Write(t, s.dir)
	s.tls = next.Client(t, next.Issue(t))
	for address, line := range listeners {
		cluster.Eventually(t, "the new certificate is in use", func() bool { status, _ := s.call(address, line, ""); return status == 200 })
	}
}
