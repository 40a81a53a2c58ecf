package rpc

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/auth"
)

const (
	aKey, aSecret = "id:the-secret-of-a-client", "the-secret-of-the-cluster"

	healthCheck = grpc_health_v1.Health_Check_FullMethodName
	forKeys     = api.Router_Cluster_FullMethodName
	forPeers    = api.Admin_Status_FullMethodName
)

// A callRig is a connection to a server that takes two clients' calls at once, and whose methods
// all answer Unimplemented.
type callRig struct {
	t    *testing.T
	conn *grpc.ClientConn
}

func newCallRig(t *testing.T) callRig {
	keys, keysErr := auth.ParseKeys("keys", []byte("keys: [{id: id, secret: the-secret-of-a-client}]"))
	secrets, secretsErr := auth.ParseSecrets([]byte(aSecret))
	l := bufconn.Listen(1 << 20)
	conn, err := grpc.NewClient("passthrough:server", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return l.DialContext(ctx) }))
	if keysErr != nil || secretsErr != nil || err != nil {
		t.Fatal(keysErr, secretsErr, err)
	}
	guard := auth.NewGuard(nil)
	guard.SetKeys(keys)
	guard.SetSecrets(secrets)
	s := NewServer(guard, nil, time.Minute)
	s.calls = make(slots, 2)
	s.Register(&api.Router_ServiceDesc, api.UnimplementedRouterServer{}, Clients, nil)
	s.Register(&api.Reader_ServiceDesc, api.UnimplementedReaderServer{}, Clients, nil)
	s.Register(&api.Admin_ServiceDesc, api.UnimplementedAdminServer{}, Cluster, nil)
	go func() { _ = s.Serve(l) }()
	t.Cleanup(func() { conn.Close(); s.grpc.Stop() })
	return callRig{t, conn}
}

// begin sends a call's headers, and not its request.
func (r callRig) begin(method, token string) grpc.ClientStream {
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Hour)
	r.t.Cleanup(cancel)
	stream, err := r.conn.NewStream(metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token), &grpc.StreamDesc{ServerStreams: true}, method)
	if err != nil {
		r.t.Fatal(err)
	}
	synctest.Wait()
	return stream
}

func (r callRig) expect(want codes.Code, method, token string) {
	r.t.Helper()
	stream := r.begin(method, token)
	_ = stream.SendMsg(new(emptypb.Empty)) // a refusal shows in RecvMsg
	if err := stream.RecvMsg(new(emptypb.Empty)); status.Code(err) != want {
		r.t.Errorf("%s with token %q gives %v, want %v", method, token, err, want)
	}
	synctest.Wait()
}

func TestACallWithoutItsRequestIsEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newCallRig(t)
		for _, c := range []struct {
			method, token string
			code          codes.Code
			after         time.Duration
		}{
			{forKeys, "", codes.Unauthenticated, 0},
			{forPeers, aKey, codes.PermissionDenied, 0},
			{forKeys, aKey, codes.Canceled, time.Minute},
			{api.Reader_Read_FullMethodName, aKey, codes.Canceled, time.Minute},
			{healthCheck, "", codes.Canceled, time.Minute},
		} {
			began := time.Now()
			if err := r.begin(c.method, c.token).RecvMsg(new(emptypb.Empty)); status.Code(err) != c.code || time.Since(began) != c.after {
				t.Errorf("%+v gives %v after %v", c, err, time.Since(began))
			}
		}
	})
}

func TestACallWithItsRequestMayLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream := newCallRig(t).begin(grpc_health_v1.Health_Watch_FullMethodName, aKey)
		err := stream.SendMsg(new(emptypb.Empty))
		began := time.Now()
		for err == nil {
			err = stream.RecvMsg(new(emptypb.Empty))
		}
		if time.Since(began) != time.Hour {
			t.Errorf("it ended after %v, before its deadline: %v", time.Since(began), err)
		}
	})
}

func TestCallsAreCappedByKindOfCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newCallRig(t)
		for range maxStrangerCalls {
			r.begin(healthCheck, "")
		}
		r.expect(codes.ResourceExhausted, healthCheck, "")
		r.expect(codes.OK, healthCheck, aKey)
		for range 3 {
			r.expect(codes.Unimplemented, forKeys, aKey)
		}

		r.begin(forKeys, aKey)
		r.begin(forKeys, aKey)
		r.expect(codes.ResourceExhausted, forKeys, aKey)
		r.expect(codes.Unimplemented, forPeers, aSecret)

		time.Sleep(time.Minute + time.Second)
		r.expect(codes.OK, healthCheck, "")
		r.expect(codes.Unimplemented, forKeys, aKey)
	})
}
