package webhdfs

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
)

const (
	// versionParam holds "LENGTH:TAG" in the URL of step two.
	versionParam = "version"

	maxOpens     = 3
	maxStepBytes = 16 << 20
	bufferBytes  = 128 << 10
)

// open answers both steps of OPEN.
//
// Step one is a redirect, although to the same node. Hadoop's client sends it with no offset as
// soon as a file is opened, so serving it would fetch a first page that is seldom wanted. And the
// client keeps the redirect's target, adding "&offset=N" for each seek, so a version in that URL
// holds the open file to one version.
func (c *call) open() error {
	off, n, err := c.span()
	switch {
	case err != nil:
		return err
	case c.path == root:
		return fmt.Errorf(`"/" %w`, lake.ErrFolder)
	case c.params[stepTwo] != "true":
		return c.beginOpen(off)
	case c.params[versionParam] != "" && c.lastParam == "offset":
		return c.seek(off, n)
	}
	// The client has come straight from step one and has no byte yet, so any version will do.
	for attempt := 1; ; attempt++ {
		if err := c.send(c.request(), off, n); !errors.Is(err, lake.ErrChanged) || attempt == maxOpens {
			return err
		}
	}
}

func (c *call) beginOpen(off int64) error {
	request := c.request()
	if off > 0 {
		request.End = max(off, off+1)
	}
	file, err := c.Node.Open(c.r.Context(), request)
	if err != nil {
		return err
	}
	c.markStale(file.Stale())
	info := file.Info()
	if off > 0 && off >= info.Length {
		return c.outside(off, info)
	}
	return c.redirect(url.Values{versionParam: {fmt.Sprintf("%d:%s", info.Length, info.Tag)}})
}

func (c *call) outside(off int64, info *lake.Info) error {
	return fmt.Errorf("%w: Offset=%d out of the range [0, %d); OPEN, path=/%s", lake.ErrRange, off, info.Length, c.path)
}

// seek reads on in the version that the client opened.
func (c *call) seek(off, n int64) error {
	digits, tag, _ := strings.Cut(c.params[versionParam], ":")
	length, err := strconv.ParseUint(digits, 10, 63)
	if err != nil || tag == "" {
		c.reject(versionParam, "what the redirect gave")
		return c.badParam
	}
	request := c.request()
	request.Want = lake.Want{Tag: tag, Length: int64(length)}
	if err = c.send(request, off, n); !errors.Is(err, lake.ErrChanged) {
		return err
	}
	// Given an error here, Hadoop would silently open the file again and go on in the new version.
	// It does give up on a body that breaks off: this one is chunked, and lacks its last chunk.
	c.Log.Warn("WebHDFS read broken off, as the file changed while the client had it open", "path", c.path, "client", c.client)
	c.allowWrite()
	_ = http.NewResponseController(c.w).Flush()
	panic(http.ErrAbortHandler)
}

// send streams n bytes from off, or all the rest if n is negative. It returns an error only while
// nothing has been sent; after that a failure breaks the connection.
func (c *call) send(request lake.Request, off, n int64) error {
	request.End, request.Guessing = max(off, off+n), n < 0 // off, if the sum overflows
	file, err := c.Node.Open(c.r.Context(), request)
	if err != nil {
		return err
	}
	if off > file.Info().Length {
		return c.outside(off, file.Info())
	}
	c.markStale(file.Stale())
	body := &stream{call: c, length: file.Info().Length - off}
	if n < 0 {
		err = body.copyAsConsumed(&file, off)
	} else {
		body.length = min(body.length, n)
		_, err = file.Copy(c.r.Context(), body, off, body.length)
	}
	switch {
	case err == nil:
		body.begin()
	case body.begun:
		body.abort(err)
	}
	return err
}

// A stream is the body of an OPEN. Its headers wait for its first byte.
type stream struct {
	call   *call
	length int64
	begun  bool
	// abandoned says that a write failed, which is how Hadoop's client ends most streams.
	abandoned bool
}

// copyAsConsumed copies a range of which the client may want only the start. Each step is asked of
// the node only when the socket has taken the one before, and is a page or an eighth of what has been
// taken, so a long scan makes large origin requests and a short one wastes little. The node may fetch
// one step ahead.
func (s *stream) copyAsConsumed(file *node.File, start int64) error {
	page := s.call.Node.PageBytes()
	for off, end := start, start+s.length; off < end; {
		step := min((off-start)/8, maxStepBytes)
		next := min(end, (off+max(step, page))/page*page)
		if _, err := file.Copy(s.call.r.Context(), s, off, next-off); err != nil {
			return err
		}
		// The client may be waiting for only the bytes that the server still buffers.
		if err := http.NewResponseController(s.call.w).Flush(); err != nil {
			s.abandoned = true
			return err
		}
		off = next
	}
	return nil
}

func (s *stream) begin() {
	if !s.begun {
		s.begun = true
		s.call.allowWrite()
		s.call.w.Header().Set("Content-Type", "application/octet-stream")
		s.call.w.Header().Set("Content-Length", strconv.FormatInt(s.length, 10))
	}
}

func (s *stream) Write(p []byte) (int, error) {
	s.begin()
	n, err := s.call.Write(p)
	s.abandoned = err != nil
	return n, err
}

// WriteFile declines: it would have to read the file itself, and could hang with the disk.
func (*stream) WriteFile(*os.File, int64, int64) (int64, error) { return 0, errors.ErrUnsupported }

// abort resets the connection. Hadoop turns an orderly close into an EOFException, which some of
// its readers take for the end of the file.
func (s *stream) abort(cause error) {
	c := s.call
	if !s.abandoned && c.r.Context().Err() == nil {
		c.Log.Warn("WebHDFS read broken off", "client", c.client, "error", cause)
	}
	if socket, ok := c.r.Context().Value(socketKey{}).(*net.TCPConn); ok {
		_ = socket.SetLinger(0)
		socket.Close()
	}
	panic(http.ErrAbortHandler)
}
