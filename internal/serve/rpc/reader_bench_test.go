package rpc_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/internal/serve/rpc"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/origin/origintest"
	"github.com/lakecache/lakecache/wire"
)

// BenchmarkGRPCRead measures the CPU of both ends of a warm read into the caller's buffer: through
// the Go client and Reader, and from the same node through stock protobuf streaming with default
// options. The two take turns in batches.
func BenchmarkGRPCRead(b *testing.B) {
	const fileBytes, batch = 32 << 20, 50
	r := newReaderRig(b, &rpc.Reader{})
	data := r.put("f", origintest.Bytes(1, fileBytes))
	r.warm(&api.ReadRequest{Path: "lake/f"})

	router := grpc.NewServer()
	api.RegisterRouterServer(router, oneNodeRouter{address: r.address})
	c, err := client.Dial(b.Context(), client.Config{Routers: []string{r.listen(router)}, StallTimeout: time.Minute})
	r.check(err)
	defer c.Close()
	file, err := c.Open(b.Context(), "lake/f", client.Options{})
	r.check(err)
	defer file.Close()
	stock := stockFile{r.dial(r.serve(stockReader{node: r.node})), wire.Version(file.Version().Want())}

	for _, size := range []lake.Size{4 << 10, 64 << 10, 1 << 20} {
		b.Run(strings.NewReplacer(".0", "", " ", "").Replace(size.String()), func(b *testing.B) {
			var cpu [2]time.Duration
			buffer := make([]byte, size)
			for b.Loop() {
				for i, reader := range []io.ReaderAt{file, stock} {
					var off int64
					before := processCPU(b)
					for range batch {
						off = int64(size * rand.N(fileBytes/size))
						if _, err := reader.ReadAt(buffer, off); err != nil {
							b.Fatal(err)
						}
					}
					cpu[i] += processCPU(b) - before
					if !bytes.HasPrefix(data[off:], buffer) {
						b.Fatalf("wrong bytes at %d", off)
					}
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(cpu[0].Microseconds())/float64(b.N*batch), "cpu-µs/read")
			b.ReportMetric(float64(cpu[1].Microseconds())/float64(b.N*batch), "stock-cpu-µs/read")
			b.ReportMetric(float64(cpu[0])/float64(cpu[1]), "×stock")
		})
	}
}

func processCPU(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

type oneNodeRouter struct {
	api.UnimplementedRouterServer
	address string
}

func (r oneNodeRouter) Cluster(context.Context, *api.ClusterRequest) (*api.ClusterResponse, error) {
	return &api.ClusterResponse{Nodes: []*api.Node{{Id: "a", Grpc: r.address}}}, nil
}

// stockReader answers in one message, from a buffer that it reuses.
type stockReader struct {
	api.UnimplementedReaderServer
	node *node.Node
}

func (s stockReader) Read(call *api.ReadRequest, stream grpc.ServerStreamingServer[api.ReadResponse]) error {
	want, err := wire.ParseVersion(call.GetContext().GetVersion())
	if err != nil {
		return err
	}
	file, err := s.node.Open(stream.Context(), lake.Request{Path: lake.Path(call.GetPath()), Want: want})
	if err != nil {
		return err
	}
	buffer := wire.GetBuffer(int(call.GetLength()))
	defer wire.PutBuffer(buffer)
	if _, err := file.ReadAt(stream.Context(), *buffer, call.GetOffset()); err != nil {
		return err
	}
	return stream.Send(&api.ReadResponse{Data: *buffer})
}

type stockFile struct {
	reader  api.ReaderClient
	version *api.Version
}

func (f stockFile) ReadAt(p []byte, off int64) (n int, err error) {
	stream, err := f.reader.Read(context.Background(), &api.ReadRequest{
		Path: "lake/f", Offset: off, Length: new(int64(len(p))), Context: &api.ReadContext{Version: f.version},
	})
	for err == nil {
		var m *api.ReadResponse
		m, err = stream.Recv()
		n += copy(p[n:], m.GetData())
	}
	if errors.Is(err, io.EOF) && n == len(p) {
		err = nil
	}
	return n, err
}
