package http1

import (
	"os"
	"slices"
)

// A sender writes to a connection, and fails if the client takes nothing for too long.
type sender interface {
	// send writes all of p. With more, it may wait to share a packet with the next write.
	send(p []byte, more bool) (int, error)
}

// A fileSender can also write part of a file without copying it.
type fileSender interface {
	sendFile(f *os.File, off, n int64) (int64, error)
}

// A streamSender works on any connection, TLS included.
type streamSender struct{ conn *conn }

func (s streamSender) send(p []byte, _ bool) (sent int, err error) {
	// A deadline for each piece tells a slow client from a stalled one.
	for piece := range slices.Chunk(p, bufferBytes) {
		s.conn.allowStall()
		n, err := s.conn.nc.Write(piece)
		sent += n
		if err != nil {
			return sent, err
		}
	}
	return sent, nil
}
