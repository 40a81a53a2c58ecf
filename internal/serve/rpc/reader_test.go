package rpc_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/serve/rpc"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/local"
	"github.com/lakecache/lakecache/origin/origintest"
	"github.com/lakecache/lakecache/wire"
)

// A readerRig is a real node behind a Reader, and a stock gRPC client of it. It has the mount "lake"
// and the empty mount "pond", whose stats are trusted for good.
type readerRig struct {
	api.ReaderClient
	tb      testing.TB
	folder  string
	node    *node.Node
	address string
	ended   chan error // hears how each stream's handler ended, while there is room
}

// settledOrigin lets new files be cached at once, which is safe because none is written in place.
type settledOrigin struct{ origin.Origin }

func (o settledOrigin) Stat(ctx context.Context, key string) (lake.Info, error) {
	info, err := o.Origin.Stat(ctx, key)
	info.SettlesAt = time.Time{}
	return info, err
}

func newReaderRig(tb testing.TB, reader *rpc.Reader) *readerRig {
	r := &readerRig{tb: tb, folder: tb.TempDir(), ended: make(chan error, 1000)}
	first, err := lake.ParseMount("lake=" + r.folder)
	r.check(err)
	second, err := lake.ParseMount("pond=" + tb.TempDir())
	r.check(err)
	config := node.Config{Dirs: []string{tb.TempDir()}, CapacityBytes: 256 << 20, RevalidateAfter: lake.Never, Origins: map[string]origin.Origin{}}
	config.Mounts, err = lake.NewMounts(first, second)
	r.check(err)
	for mount := range config.Mounts.All() {
		files, err := local.New(mount)
		r.check(err)
		config.Origins[mount.Name] = settledOrigin{files}
	}
	r.node, err = node.New(config)
	r.check(err)
	var running sync.WaitGroup
	running.Go(func() { _ = r.node.Run(tb.Context()) })
	tb.Cleanup(func() {
		running.Wait()
		r.check(r.node.Close())
	})

	reader.Node = r.node
	r.address = r.serve(reader, append(wire.ServerOptions(), grpc.StreamInterceptor(
		func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			err := handle(srv, stream)
			select {
			case r.ended <- err:
			default:
			}
			return err
		}))...)
	r.ReaderClient = r.dial(r.address)
	return r
}

func (r *readerRig) check(err error) {
	r.tb.Helper()
	if err != nil {
		r.tb.Fatal(err)
	}
}

func (r *readerRig) serve(service api.ReaderServer, options ...grpc.ServerOption) (address string) {
	server := grpc.NewServer(append(options, grpc.WaitForHandlers(true))...)
	api.RegisterReaderServer(server, service)
	return r.listen(server)
}

func (r *readerRig) listen(server *grpc.Server) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.check(err)
	go func() { _ = server.Serve(listener) }()
	r.tb.Cleanup(server.Stop)
	return listener.Addr().String()
}

func (r *readerRig) dial(address string, options ...grpc.DialOption) api.ReaderClient {
	conn, err := grpc.NewClient(address, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	r.check(err)
	r.tb.Cleanup(func() { conn.Close() })
	return api.NewReaderClient(conn)
}

// put replaces a file of the mount "lake", by rename.
func (r *readerRig) put(key string, data []byte) []byte {
	name := filepath.Join(r.folder, key)
	r.check(os.MkdirAll(filepath.Dir(name), 0o755))
	r.check(os.WriteFile(name+".new", data, 0o644))
	r.check(os.Rename(name+".new", name))
	return data
}

// read returns a stream's data, its messages but for "waiting", and its error.
func (r *readerRig) read(request *api.ReadRequest) (data []byte, messages []*api.ReadResponse, err error) {
	stream, err := r.Read(r.tb.Context(), request)
	r.check(err)
	for {
		m, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return data, messages, nil
		} else if err != nil {
			return data, messages, wire.Error(err)
		}
		if proto.Size(m) > 0 {
			data, messages = append(data, m.GetData()...), append(messages, m)
		}
	}
}

// warm reads until the whole range is a hit.
func (r *readerRig) warm(request *api.ReadRequest) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		_, messages, err := r.read(request)
		r.check(err)
		if messages[len(messages)-1].GetTally().GetOriginBytes() == 0 {
			return
		}
	}
	r.tb.Fatal("the range never became a hit")
}

func (r *readerRig) list(path string) (paths []string, err error) {
	stream, err := r.List(r.tb.Context(), &api.ListRequest{Path: path})
	r.check(err)
	for {
		batch, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return paths, nil
		} else if err != nil {
			return paths, wire.Error(err)
		}
		for _, entry := range batch.GetEntries() {
			paths = append(paths, entry.GetPath())
		}
	}
}

func TestReaderRanges(t *testing.T) {
	r := newReaderRig(t, &rpc.Reader{})
	const size = 2<<20 + 5
	data := r.put("f", origintest.Bytes(1, size))
	r.put("empty", nil)
	for _, test := range []struct {
		request *api.ReadRequest
		want    []byte
		err     error
	}{
		{request: &api.ReadRequest{Path: "lake/f", Offset: 1<<20 - 3, Length: new(int64(7))}, want: data[1<<20-3:][:7]},
		{request: &api.ReadRequest{Path: "lake/f"}, want: data},
		{request: &api.ReadRequest{Path: "file://" + r.folder + "/f", Offset: 9}, want: data[9:]},
		{request: &api.ReadRequest{Path: "lake/f", Offset: size - 2, Length: new(int64(math.MaxInt64))}, want: data[size-2:]},
		{request: &api.ReadRequest{Path: "lake/f", Offset: size}},
		{request: &api.ReadRequest{Path: "lake/f", Length: new(int64(0))}},
		{request: &api.ReadRequest{Path: "lake/empty"}},
		{request: &api.ReadRequest{Path: "lake/f", Offset: size + 1}, err: lake.ErrRange},
		{request: &api.ReadRequest{Path: "lake/f", Offset: -1}, err: lake.ErrInvalid},
		{request: &api.ReadRequest{Path: "lake/f", Length: new(int64(-1))}, err: lake.ErrInvalid},
		{request: &api.ReadRequest{Path: "lake/f", Purpose: 256}, err: lake.ErrInvalid},
		{request: &api.ReadRequest{Path: "lake/f", Context: &api.ReadContext{Version: &api.Version{Length: size}}}, err: lake.ErrInvalid},
		{request: &api.ReadRequest{Path: "lake/f", Context: &api.ReadContext{Version: &api.Version{Tag: "old"}}}, err: lake.ErrChanged},
		{request: &api.ReadRequest{Path: "lake/../f"}, err: lake.ErrInvalid},
		{request: &api.ReadRequest{Path: "lake/missing"}, err: lake.ErrNotFound},
		{request: &api.ReadRequest{Path: "lake"}, err: lake.ErrFolder},
		{request: &api.ReadRequest{Path: "sea/f"}, err: lake.ErrUnknownMount},
	} {
		got, messages, err := r.read(test.request)
		if !errors.Is(err, test.err) || !bytes.Equal(got, test.want) {
			t.Errorf("%v: %d bytes, %v; want %d, %v", test.request, len(got), err, len(test.want), test.err)
		}
		if err != nil {
			continue
		}
		var bySource [lake.Sources]int64
		for _, m := range messages {
			bySource[m.GetSource()] += int64(len(m.GetData()))
		}
		if tally := wire.ParseTally(messages[len(messages)-1].GetTally()); messages[0].GetInfo() == nil || tally.Reads != 1 || tally.Bytes != bySource {
			t.Errorf("%v: info %v and tally %+v, for data labelled %v", test.request, messages[0].GetInfo(), tally, bySource)
		}
	}

	small := &api.ReadRequest{Path: "lake/f", Offset: 1<<20 - 2000, Length: new(int64(4000))}
	r.warm(small)
	if _, messages, err := r.read(small); len(messages) != 1 || err != nil {
		t.Errorf("a small hit on two pages took %d messages, %v", len(messages), err)
	}
}

func TestReaderKeepsToOneVersion(t *testing.T) {
	r := newReaderRig(t, &rpc.Reader{})
	// replaceAfter caches a file's first page, and replaces the file behind the node's back.
	replaceAfter := func(key string) (old, current []byte) {
		old = r.put(key, origintest.Bytes(1, 8<<20))
		r.warm(&api.ReadRequest{Path: "lake/" + key, Length: new(int64(1 << 20))})
		return old, r.put(key, origintest.Bytes(2, 8<<20))
	}

	_, current := replaceAfter("unsent")
	if got, _, err := r.read(&api.ReadRequest{Path: "lake/unsent", Offset: 7 << 20}); err != nil || !bytes.Equal(got, current[7<<20:]) {
		t.Errorf("changed before the first byte: %d bytes, %v; want the new version", len(got), err)
	}
	old, _ := replaceAfter("sent")
	if got, _, err := r.read(&api.ReadRequest{Path: "lake/sent"}); !errors.Is(err, lake.ErrChanged) || !bytes.Equal(got, old[:1<<20]) {
		t.Errorf("changed after the first page: %d bytes, %v; want that page and an error", len(got), err)
	}
	// The old bytes that were held for the first message must not come out ahead of the new.
	old, current = replaceAfter("held")
	const off = 1<<20 - 100
	got, _, err := r.read(&api.ReadRequest{Path: "lake/held", Offset: off})
	sentWhileWaiting := errors.Is(err, lake.ErrChanged) && bytes.Equal(got, old[off:1<<20])
	if !sentWhileWaiting && (err != nil || !bytes.Equal(got, current[off:])) {
		t.Errorf("changed with bytes held: %d bytes, %v; want the new version", len(got), err)
	}
}

func TestReaderCutsIdleStreams(t *testing.T) {
	r := newReaderRig(t, &rpc.Reader{IdleTimeout: time.Second})
	data := r.put("f", origintest.Bytes(1, 4<<20))
	const window, clients = 64 << 10, 100
	stuck := r.dial(r.address, grpc.WithStaticStreamWindowSize(window))
	var streams []grpc.ServerStreamingClient[api.ReadResponse]
	for range clients {
		stream, err := stuck.Read(t.Context(), &api.ReadRequest{Path: "lake/f", Context: &api.ReadContext{QueryId: "idle"}})
		r.check(err)
		streams = append(streams, stream)
	}
	// This read is one message: a longer one, short of CPU among so many, might be taken for idle itself.
	if got, _, err := r.read(&api.ReadRequest{Path: "lake/f", Length: new(int64(window))}); err != nil || !bytes.Equal(got, data[:window]) {
		t.Errorf("beside the idle streams: %d bytes, %v", len(got), err)
	}

	var cut int
	for range clients + 1 {
		if status.Code(<-r.ended) == codes.Aborted {
			cut++
		}
	}
	figures, _ := r.node.Query("idle")
	if held := figures.Delivered() / clients; cut != clients || held > window+2*512<<10 {
		t.Errorf("%d of %d streams were cut, after taking %d bytes each from the node", cut, clients, held)
	}
	var err error
	for err == nil {
		_, err = streams[0].Recv()
	}
	if status.Code(err) != codes.Aborted {
		t.Errorf("a client that wakes up hears %v", err)
	}
	if got, _, err := r.read(&api.ReadRequest{Path: "lake/f"}); err != nil || !bytes.Equal(got, data) {
		t.Errorf("a client that keeps reading gets %d bytes, %v", len(got), err)
	}
}

func TestReaderTrust(t *testing.T) {
	const mine = "lake/db/sales"
	r := newReaderRig(t, &rpc.Reader{
		Authorize: func(_ context.Context, p lake.Path) error {
			if !p.Within(mine) {
				return lake.ErrDenied
			}
			return nil
		},
		Listable: func(_ context.Context, p lake.Path) bool { return p.Within(mine) || lake.Path(mine).Within(p) },
		Caller:   func(context.Context) (string, bool, bool) { return "analyst", false, false },
	})
	r.put("db/sales/f", []byte("mine"))
	r.put("db/sales_pii/f", []byte("theirs"))
	r.check(os.Symlink("../sales_pii/f", filepath.Join(r.folder, "db/sales/link")))
	r.check(os.Symlink("../sales_pii", filepath.Join(r.folder, "db/sales/linked")))

	for _, path := range []string{
		"lake/db/sales_pii/f", "lake/db/sales_pii/missing", "lake/db/sales/link", "lake/db/sales/linked/f", "file://" + r.folder + "/db/sales_pii/f",
	} {
		_, messages, readErr := r.read(&api.ReadRequest{Path: path})
		_, statErr := r.Stat(t.Context(), &api.StatRequest{Path: path})
		if !errors.Is(readErr, lake.ErrDenied) || len(messages) > 0 || status.Code(statErr) != codes.PermissionDenied {
			t.Errorf("%s: read %v, %v; stat %v", path, messages, readErr, statErr)
		}
	}
	// A file, a folder and nothing at all are refused alike, and no refusal says where the link leads.
	for _, path := range []string{mine + "/link", mine + "/link/under", mine + "/linked", mine + "/linked/f", mine + "/linked/no/such"} {
		_, _, readErr := r.read(&api.ReadRequest{Path: path})
		_, statErr := r.Stat(t.Context(), &api.StatRequest{Path: path})
		_, listErr := r.list(path)
		for _, err := range []error{readErr, statErr, listErr} {
			if text := fmt.Sprint(err); !strings.Contains(text, "may not follow") || strings.Contains(text, "pii") {
				t.Errorf("%s: %s", path, text)
			}
		}
	}
	for _, purpose := range []api.Purpose{api.Purpose_PURPOSE_PEER, api.Purpose_PURPOSE_PROBE, api.Purpose_PURPOSE_UPKEEP} {
		if _, _, err := r.read(&api.ReadRequest{Path: mine + "/f", Purpose: purpose}); !errors.Is(err, lake.ErrDenied) {
			t.Errorf("%v from a client: %v", purpose, err)
		}
	}

	for path, want := range map[string][]string{
		"": {"lake"}, "lake/db": {mine}, mine: {mine + "/f"},
		"pond": nil, "lake/db/sales_pii": nil, mine + "/linked": nil,
	} {
		if got, err := r.list(path); !slices.Equal(got, want) || errors.Is(err, lake.ErrDenied) != (want == nil) {
			t.Errorf("list %q: %v, %v; want %v", path, got, err, want)
		}
	}
	if info, err := r.Stat(t.Context(), &api.StatRequest{Path: "lake/db"}); !info.GetFolder() || info.GetVersion() != nil {
		t.Errorf("a folder on the way: %v, %v", info, err)
	}

	_, _, err := r.read(&api.ReadRequest{Path: mine + "/f", Context: &api.ReadContext{Scope: "other/peoples/quota"}})
	r.check(err)
	tables, clients := r.node.Tables(time.Hour), r.node.Clients(time.Hour)
	if len(tables) != 1 || tables[0].Name != mine || len(clients) != 1 || clients[0].Name != "analyst" {
		t.Errorf("the read counts for tables %+v and clients %+v", tables, clients)
	}
}

func TestReaderListsALongFolder(t *testing.T) {
	r := newReaderRig(t, &rpc.Reader{})
	var want []string
	for i := range 1001 {
		name := fmt.Sprintf("%04d", i)
		r.check(os.WriteFile(filepath.Join(r.folder, name), nil, 0o644))
		want = append(want, "lake/"+name)
	}
	if got, err := r.list("lake"); err != nil || !slices.Equal(got, want) {
		t.Errorf("%d entries, %v", len(got), err)
	}
	if _, err := r.list(want[0]); !errors.Is(err, lake.ErrInvalid) {
		t.Errorf("listing a file: %v", err)
	}
}
