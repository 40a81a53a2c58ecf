package splice

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/lakecache/lakecache/internal/network"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/wire"
)

const (
	// firstBytes holds an answer's header, and a body that is too small to be worth splicing.
	firstBytes = 8 << 10
	// copyBytes is taken at a time for a writer that can't read from a socket itself.
	copyBytes = 256 << 10
)

// A conn is a connection to a node's S3 port. It serves one read at a time.
type conn struct {
	socket   net.Conn
	patience time.Duration
	in       *bufio.Reader
	request  []byte
	header   fasthttp.ResponseHeader
	// idleSince is guarded by Peers.mu.
	idleSince time.Time
}

func dial(ctx context.Context, over network.Network, address string, patience time.Duration) (*conn, error) {
	socket, err := network.Dialer(over, patience)(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return &conn{socket: socket, patience: patience, in: bufio.NewReaderSize(socket, firstBytes)}, nil
}

// ask sends a request, and returns how many bytes the node is going to send.
func (c *conn) ask(token, uri string, want lake.Want, off, n int64) (held int64, err error) {
	nonce := strconv.FormatUint(rand.Uint64(), 36)
	b := fasthttp.AppendQuotedArg(append(c.request[:0], "GET "+target+"uri="...), []byte(uri))
	b = fasthttp.AppendQuotedArg(append(b, "&tag="...), []byte(want.Tag))
	c.request = fmt.Appendf(b, "&length=%d&off=%d&n=%d&nonce=%s HTTP/1.1\r\nHost: peer\r\nAuthorization: Bearer %s\r\n\r\n", want.Length, off, n, nonce, token)

	_ = c.socket.SetDeadline(time.Now().Add(c.patience)) // fails only on a closed connection
	if _, err := c.socket.Write(c.request); err != nil {
		return 0, err
	}
	if err := c.header.Read(c.in); err != nil {
		return 0, err
	}
	held = int64(c.header.ContentLength())
	if c.header.StatusCode() != http.StatusOK || string(c.header.Peek(nonceField)) != nonce || held < 0 || held > n {
		return 0, errors.New("the answer is not to this request")
	}
	return held, nil
}

// copyTo gives dst the answer's body, and returns how many of its n bytes dst took.
func (c *conn) copyTo(ctx context.Context, dst io.Writer, n int64) (done int64, err error) {
	first, _ := c.in.Peek(int(min(n, int64(c.in.Buffered())))) // which is there
	if len(first) > 0 {
		written, err := dst.Write(first)
		if done = int64(written); err != nil {
			return done, err
		}
		_, _ = c.in.Discard(written)
	}
	buffer := wire.GetBuffer(copyBytes)
	defer wire.PutBuffer(buffer)
	for done < n {
		_ = c.socket.SetReadDeadline(time.Now().Add(c.patience))
		rest := &io.LimitedReader{R: c.socket, N: n - done}
		copied, err := io.CopyBuffer(dst, rest, *buffer)
		done += copied
		switch {
		case ctx.Err() != nil: // which is how a splice says that dst failed, perhaps with bytes in its pipe
			return done, ctx.Err()
		case errors.Is(err, os.ErrDeadlineExceeded) && copied > 0 && rest.N == n-done:
			// The time may have gone on dst, which has all that was read.
		case err != nil:
			return done, err
		case done < n:
			return done, io.ErrUnexpectedEOF
		}
	}
	return done, nil
}
