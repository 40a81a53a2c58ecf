package ctl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/wire"
)

const (
	// greetTimeout bounds the first exchange, for which a router asks no one else.
	greetTimeout = 3 * time.Second
	callTimeout  = time.Minute

	wantRouter = "give a router's --grpc address, whose port is 7081 by default"
)

var errNoNodes = errors.New("no cache node is on the router's ring; cachectl doctor says what to do")

// router returns a connection to the router, which the caller closes.
func (g *Globals) router(ctx context.Context) (*grpc.ClientConn, error) {
	return g.dial(ctx, &api.Router_ServiceDesc)
}

// view is router for a command that sums up the nodes. With no node, its empty answer would pass for
// that of an idle cluster.
func (g *Globals) view(ctx context.Context) (*grpc.ClientConn, error) {
	conn, err := g.router(ctx)
	if err != nil {
		return nil, err
	}
	cluster, err := api.NewRouterClient(conn).Cluster(ctx, &api.ClusterRequest{})
	if err == nil && len(cluster.GetNodes()) == 0 {
		err = errNoNodes
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// dial returns a connection to --router, once that has taken the credentials and shown that it has
// the service. A node serves some of a router's calls for itself alone, which would pass for the
// cluster's answer. The caller closes the connection.
func (g *Globals) dial(ctx context.Context, service *grpc.ServiceDesc) (*grpc.ClientConn, error) {
	config, err := g.clientConfig()
	if err != nil {
		return nil, err
	}
	transport := insecure.NewCredentials()
	if config.TLS != nil {
		transport = credentials.NewTLS(config.TLS)
	}
	call := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		ctx, cancel := context.WithTimeout(withToken(ctx, config.Token), callTimeout)
		defer cancel()
		return wire.Error(invoke(ctx, method, request, reply, conn, options...))
	}
	conn, err := grpc.NewClient("passthrough:///"+g.Router,
		append(wire.DialOptions(), grpc.WithTransportCredentials(transport), grpc.WithUnaryInterceptor(call))...)
	if err == nil {
		if err = greet(withToken(ctx, config.Token), conn, service.ServiceName); err != nil {
			conn.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("--router %s: %w", g.Router, err)
	}
	return conn, nil
}

func withToken(ctx context.Context, token string) context.Context {
	if token == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
}

func greet(ctx context.Context, conn *grpc.ClientConn, service string) error {
	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	stream, err := reflection.NewServerReflectionClient(conn).ServerReflectionInfo(ctx)
	if err != nil {
		return explainGreeting(err)
	}
	// A failure to send shows in Recv, with its cause.
	_ = stream.Send(&reflection.ServerReflectionRequest{MessageRequest: &reflection.ServerReflectionRequest_ListServices{}})
	response, err := stream.Recv()
	if err != nil {
		return explainGreeting(err)
	}
	has := func(name string) bool {
		return slices.ContainsFunc(response.GetListServicesResponse().GetService(), func(s *reflection.ServiceResponse) bool { return s.GetName() == name })
	}
	switch {
	case has(service):
		return nil
	case has(api.Admin_ServiceDesc.ServiceName):
		return errors.New("this is a cache node; " + wantRouter)
	}
	return fmt.Errorf("this server lacks %s; %s", service, wantRouter)
}

// explainGreeting names the likely mistake. gRPC gives the cause of a failed connection only as text.
func explainGreeting(err error) error {
	switch status.Code(err) {
	case codes.Unauthenticated, codes.PermissionDenied, codes.Canceled:
		return wire.Error(err)
	case codes.DeadlineExceeded:
		return fmt.Errorf("no answer in %v; check that the router is running and that no firewall is in the way", greetTimeout)
	}
	text := status.Convert(err).Message()
	_, certificate, _ := strings.Cut(text, "x509: ")
	for _, known := range []struct{ sign, meaning string }{
		{"connection refused", "nothing listens there; start affinity-router, or " + wantRouter},
		{"lookup ", "the host's name can't be resolved; check its spelling"},
		{"HTTP/1.1", "this is an HTTP port; " + wantRouter},
		{"does not look like a TLS handshake", "this port has no TLS; leave out the --tls-* flags, or " + wantRouter},
		{"x509: ", strings.TrimSuffix(certificate, `"`) + "; check --tls-ca and --tls-server-name"},
		{"remote error: tls: ", "the server refused the TLS handshake; check --tls-cert and --tls-key, and " + wantRouter},
		{"server preface", "the server doesn't answer as gRPC; if the cluster has TLS check the --tls-* flags, or else " + wantRouter},
	} {
		if strings.Contains(text, known.sign) {
			return errors.New(known.meaning)
		}
	}
	return fmt.Errorf("%s; if the cluster has TLS check the --tls-* flags, or else %s", text, wantRouter)
}

// withRemedy adds what to do to a refusal from the cluster.
func (g *Globals) withRemedy(err error) error {
	switch code := status.Code(err); {
	case code == codes.Unauthenticated && g.SecretFile != "":
		return fmt.Errorf("--secret-file %s: %s doesn't know this secret; use the file that the cluster's members have", g.SecretFile, g.Router)
	case code == codes.Unauthenticated && g.Token == "":
		return fmt.Errorf("%s needs credentials: give the cluster secret with --secret-file, or a client key with --token ID:SECRET", g.Router)
	case code == codes.Unauthenticated:
		return fmt.Errorf("--token: %s doesn't accept it for this; check the ID:SECRET against the --keys file, or give --secret-file", g.Router)
	case code == codes.PermissionDenied && strings.Contains(err.Error(), "cluster secret"):
		return fmt.Errorf("%w; give --secret-file", err)
	case code == codes.Unimplemented && strings.Contains(err.Error(), "unknown service"):
		return fmt.Errorf("%w; the router runs an earlier release, so upgrade it", err)
	case errors.Is(err, lake.ErrUnknownMount):
		return fmt.Errorf("%w; a path is MOUNT/KEY, and cachectl ls lists the mounts", err)
	}
	return err
}

// client returns a client of the cluster, which the caller closes.
func (g *Globals) client(ctx context.Context) (*client.Client, error) {
	conn, err := g.router(ctx)
	if err != nil {
		return nil, err
	}
	conn.Close()
	config, err := g.clientConfig()
	if err != nil {
		return nil, err
	}
	c, err := client.Dial(ctx, config)
	if err == nil && len(c.Cluster().GetNodes()) == 0 {
		return nil, errors.Join(errNoNodes, c.Close())
	}
	return c, err
}

func parseMounts(messages []*api.Mount) (lake.Mounts, error) {
	mounts := make([]lake.Mount, len(messages))
	for i, m := range messages {
		mounts[i] = lake.Mount{Name: m.GetName(), URI: m.GetUri(), ScopePattern: m.GetScopePattern()}
	}
	return lake.NewMounts(mounts...)
}
