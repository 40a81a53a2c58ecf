package client_test

import (
	"bytes"
	"errors"
	"io"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/lake"
)

// A lossyLink passes reads on to a real node, and can damage one of them.
type lossyLink struct {
	api.UnimplementedReaderServer
	node api.ReaderClient
	// released drops the checksums, which the first release doesn't send.
	released bool
	// damage changes the request or the first data of the next read. fired counts its uses.
	damage atomic.Pointer[func(*api.ReadRequest, []byte)]
	fired  atomic.Int64
}

func (l *lossyLink) Read(request *api.ReadRequest, out grpc.ServerStreamingServer[api.ReadResponse]) error {
	damage := l.damage.Swap(nil)
	if damage != nil {
		(*damage)(request, make([]byte, 1))
	}
	in, err := l.node.Read(out.Context(), request)
	for err == nil {
		var message *api.ReadResponse
		if message, err = in.Recv(); err != nil {
			break
		}
		if damage != nil && len(message.Data) > 0 {
			(*damage)(new(api.ReadRequest), message.Data)
			l.fired.Add(1)
			damage = nil
		}
		if l.released {
			message.Checksum = nil
		}
		err = out.Send(message)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func TestACopyThatIsDamagedOnItsWayIsRefused(t *testing.T) {
	t.Parallel()
	f := startPeerFile(t, never)
	_, err := f.read(lake.Upkeep, len(f.data), nil)
	check(t, err)
	conn, err := f.peers.Conn("a")
	check(t, err)
	for _, released := range []bool{false, true} {
		link := &lossyLink{node: api.NewReaderClient(conn), released: released}
		far := *f
		far.peers = client.NewPeers(client.PeersConfig{StallTimeout: never})
		defer far.peers.Close()
		far.peers.Update([]client.Node{{ID: "a", GRPC: serve(t, nil, func(s *grpc.Server) { api.RegisterReaderServer(s, link) })}}, nil)

		const n = 8 * pageBytes
		var got bytes.Buffer
		if _, err := far.read(lake.Probe, n, &got); err != nil || !bytes.Equal(got.Bytes(), f.data[:n]) {
			t.Errorf("released %v: a sound copy gave %d bytes: %v", released, got.Len(), err)
		}
		for name, damage := range map[string]func(*api.ReadRequest, []byte){
			"the data":   func(_ *api.ReadRequest, data []byte) { data[len(data)/2] ^= 1 },
			"the offset": func(r *api.ReadRequest, _ []byte) { r.Offset ^= 1 },
		} {
			got.Reset()
			link.damage.Store(&damage)
			if _, err := far.read(lake.Probe, n, &got); !errors.Is(err, client.ErrUnavailable) || got.Len() > 0 || link.fired.Swap(0) != 1 {
				t.Errorf("released %v: with a bit of %s flipped, %d bytes were passed on: %v", released, name, got.Len(), err)
			}
		}
	}
}
