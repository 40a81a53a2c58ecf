package client

import (
	"bytes"
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/wire"
)

// vetter returns the check for the chunks of a probe, in order. Their receiver stores them under
// checksums of its own, which would vouch for any damage on the way.
func (p *Peers) vetter(ctx context.Context, from *peer, probe *api.ReadRequest) func([]byte, *uint32) error {
	next := probe.GetOffset()
	return func(data []byte, checksum *uint32) error {
		off := next
		next += int64(len(data))
		intact := checksum != nil && *checksum == wire.Checksum(off, data)
		if checksum == nil { // a release that sends none must send the same bytes twice
			again, err := p.reread(ctx, from, probe, off, len(data))
			if err != nil {
				return err
			}
			intact = bytes.Equal(again, data)
		}
		if intact {
			return nil
		}
		err := fmt.Errorf("the %d bytes at %d were damaged on their way", len(data), off)
		from.log.Warn("dropped a damaged copy", "file", probe.GetPath(), "error", err)
		return from.failed(err)
	}
}

func (p *Peers) reread(ctx context.Context, from *peer, probe *api.ReadRequest, off int64, n int) ([]byte, error) {
	request := proto.CloneOf(probe)
	request.Offset, request.Length = off, new(int64(n))
	s, err := from.open(ctx, request, p.stallTimeout, nil)
	if err != nil {
		return nil, err
	}
	defer s.close()
	again := bytes.NewBuffer(make([]byte, 0, n))
	err = s.writeTo(again, nil)
	return again.Bytes(), err
}
