package rpc

import (
	"errors"
	"os"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/wire"
)

const (
	// chunkBytes is the most data in one message. A stream holds two at most: one in gRPC's queue,
	// and one being filled.
	chunkBytes = 512 << 10

	// heartbeat is the longest that a read which sends no data goes on without a word.
	heartbeat = 100 * time.Millisecond
)

// A readStream is the [lake.Sink] and [lake.Watcher] of one Read call. It sends a chunk only when
// it needs the room or the node waits, so the info rides with the first data, the tally with the
// last, and a small read is one message.
type readStream struct {
	sender    *wire.Sender
	abort     func() // ends the node's read
	discard   bool   // the caller wants the pages loaded, and no data
	checksums bool   // the caller will store the data

	info      *api.FileInfo // nil until the file is open
	committed bool          // the info has been sent, so the version can't change any more
	off       int64         // of the next data to be sent
	due       int64         // bytes that the node has yet to deliver
	source    lake.Source   // of the next bytes

	chunk       *[]byte // nil, or room for data
	filled      int
	chunkSource lake.Source

	message  api.ReadResponse
	lastSent time.Time // kept only when discarding
	err      error     // of the first send that failed
}

// begin says which version, and how many of its bytes, will follow.
func (s *readStream) begin(info *api.FileInfo, off, length int64) {
	s.info, s.off, s.due = info, off, length
}

// restart forgets a version of which nothing has been sent.
func (s *readStream) restart() {
	s.info = nil
	s.dropChunk()
}

func (s *readStream) Serving(source lake.Source) { s.source = source }

func (s *readStream) Waiting() { s.send(nil) }

// WriteFile declines bytes that it would have to read itself, since it could hang with the disk.
func (s *readStream) WriteFile(_ *os.File, _, n int64) (int64, error) {
	if !s.discard {
		return 0, errors.ErrUnsupported
	}
	return s.take(n, nil)
}

func (s *readStream) Write(p []byte) (int, error) {
	n, err := s.take(int64(len(p)), p)
	return int(n), err
}

// take puts the n bytes of p into chunks, piece by piece, or discards that many.
func (s *readStream) take(n int64, p []byte) (done int64, err error) {
	if s.discard {
		if time.Since(s.lastSent) >= heartbeat {
			s.lastSent = time.Now()
			s.send(nil)
		}
		return n, s.err
	}
	for done < n {
		if s.filled > 0 && (s.filled == len(*s.chunk) || s.chunkSource != s.source) {
			s.send(nil)
		}
		if s.err != nil {
			return done, s.err
		}
		if s.chunk == nil {
			s.chunk = wire.GetBuffer(int(min(max(s.due, n-done), chunkBytes)))
		}
		added := copy((*s.chunk)[s.filled:], p[done:])
		s.chunkSource = s.source
		s.filled += added
		s.due -= int64(added)
		done += int64(added)
	}
	return done, nil
}

// send sends the data held and the tally, if any. With neither, the message means "waiting".
func (s *readStream) send(tally *api.Tally) {
	if s.err != nil {
		return
	}
	m := &s.message
	m.Info, m.Source, m.Tally, m.Checksum = nil, 0, tally, nil
	var data *[]byte
	if s.filled > 0 {
		data, m.Source = s.chunk, api.Source(s.chunkSource)
		*data = (*data)[:s.filled] // the rest is some other read's bytes
		if s.checksums {
			m.Checksum = new(wire.Checksum(s.off, *data))
		}
		s.off += int64(s.filled)
		s.chunk, s.filled = nil, 0
	}
	if !s.committed && (data != nil || tally != nil) {
		m.Info, s.committed = s.info, true
	}
	if s.err = s.sender.Send(m, data); s.err != nil {
		s.abort()
	}
}

// finish sends what is left of a read that ended with err, and returns the call's error. The bytes
// before a failure are good, and the caller can go on after them.
func (s *readStream) finish(tally lake.Tally, err error) error {
	if s.info != nil {
		s.send(wire.Tally(tally))
	}
	s.dropChunk()
	if s.err != nil {
		return s.err
	}
	return err
}

func (s *readStream) dropChunk() {
	if s.chunk != nil {
		wire.PutBuffer(s.chunk)
		s.chunk, s.filled = nil, 0
	}
}
