package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/wire"
)

// A stream is one Read call to one node. It passes on only bytes of the version and the range that
// were asked for, and never ends cleanly short of them.
type stream struct {
	peer *peer
	dog  *watchdog
	rpc  grpc.ClientStream

	info   *api.FileInfo
	chunk  wire.Chunk
	source lake.Source // of the chunk
	due    int64       // bytes that the node has yet to send
	ended  bool

	taken    [lake.Sources]int64 // bytes that the caller took
	reported lake.Tally          // by the node, at the end
}

// open starts a read of a named version and a given length, and returns once the node has confirmed
// the version. The watcher may be nil.
func (p *peer) open(ctx context.Context, request *api.ReadRequest, stallTimeout time.Duration, watcher lake.Watcher) (*stream, error) {
	s := &stream{peer: p, dog: newWatchdog(ctx, p, stallTimeout), due: request.GetLength()}
	s.dog.stuckTicks, s.dog.watcher = stuckFactor*s.dog.frozenTicks, watcher
	if request.GetPurpose() == api.Purpose_PURPOSE_UPKEEP {
		s.due = 0
	}
	if err := s.start(request); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *stream) start(request *api.ReadRequest) (err error) {
	s.dog.arm()
	s.rpc, err = api.NewReaderClient(s.peer.conn).Read(s.dog.ctx, request)
	s.dog.disarm()
	if err != nil {
		return s.dog.explain(err)
	}
	for s.info == nil {
		if err := s.receive(); err != nil {
			return err
		}
		if s.info = s.chunk.Rest.GetInfo(); s.info == nil && (s.ended || s.chunk.Len() > 0) {
			return s.peer.failed(errors.New("it didn't say which version it serves"))
		}
	}
	want, got := request.GetContext().GetVersion(), s.info.GetVersion()
	if got.GetLength() != want.GetLength() || want.GetTag() != "" && got.GetTag() != want.GetTag() {
		return s.peer.failed(fmt.Errorf("it serves version %q of %d bytes, which was not asked for", got.GetTag(), got.GetLength()))
	}
	return nil
}

// receive waits for the next message, or the end. The chunk must be used up.
func (s *stream) receive() error {
	s.dog.arm()
	err := s.rpc.RecvMsg(&s.chunk)
	s.dog.disarm()
	s.ended = err != nil
	switch {
	case errors.Is(err, io.EOF) && s.due == 0:
		return nil
	case errors.Is(err, io.EOF):
		return s.peer.failed(fmt.Errorf("its stream ended %d bytes short", s.due))
	case err != nil:
		return s.dog.explain(err)
	}
	s.peer.heard.Add(1)

	if s.due -= int64(s.chunk.Len()); s.due < 0 {
		s.chunk.Release()
		return s.peer.failed(errors.New("it sent more bytes than were asked for"))
	}
	s.source = lake.MissCold // for a reason that only a later release knows
	if source := s.chunk.Rest.GetSource(); 0 <= source && source < api.Source(lake.Sources) {
		s.source = lake.Source(source)
	}
	if tally := s.chunk.Rest.GetTally(); tally != nil {
		s.reported = wire.ParseTally(tally)
	} else if s.chunk.Len() == 0 && s.dog.watcher != nil {
		s.dog.watcher.Waiting()
	}
	return nil
}

// more reports whether bytes of the range remain to be read.
func (s *stream) more() bool { return s.due > 0 || s.chunk.Len() > 0 }

// fill waits until the chunk has bytes. Call it only if there are more.
func (s *stream) fill() error {
	for s.chunk.Len() == 0 {
		if err := s.receive(); err != nil {
			return err
		}
	}
	return nil
}

// read gives the next bytes, at least one unless it fails. Call it only if there are more.
func (s *stream) read(p []byte) (int, error) {
	if err := s.fill(); err != nil {
		return 0, err
	}
	n := s.chunk.Take(p)
	s.taken[s.source] += int64(n)
	return n, nil
}

// writeTo gives dst the rest of the range. A chunk arrives in frames of 16 KiB, and is gathered
// first: the copy costs less than a system call for each frame would. If vet is set, it must accept each
// chunk before dst sees it.
func (s *stream) writeTo(dst io.Writer, vet func(data []byte, checksum *uint32) error) error {
	for s.more() {
		if err := s.fill(); err != nil {
			return err
		}
		if s.dog.watcher != nil {
			s.dog.watcher.Serving(s.source)
		}
		buffer := wire.GetBuffer(s.chunk.Len())
		length := s.chunk.Take(*buffer)
		var n int
		var err error
		if vet != nil {
			err = vet(*buffer, s.chunk.Rest.Checksum)
		}
		if err == nil {
			n, err = dst.Write(*buffer)
		}
		wire.PutBuffer(buffer)
		s.taken[s.source] += int64(n)
		if err != nil {
			return err
		}
		if n < length {
			return io.ErrShortWrite
		}
	}
	return nil
}

// finish waits for the node's tally and status, once there are no more bytes.
func (s *stream) finish() error {
	for !s.ended {
		if err := s.receive(); err != nil {
			return err
		}
	}
	return nil
}

// close ends the call. In the tally, the bytes are those that the caller took, and the other
// figures are the node's, if it got as far as sending them.
func (s *stream) close() lake.Tally {
	s.dog.close()
	s.chunk.Release()
	tally := s.reported
	tally.Bytes = s.taken
	if tally.Delivered() > 0 {
		tally.Reads = 1
	}
	return tally
}
