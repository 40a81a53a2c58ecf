package http1

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/lakecache/lakecache/origin/origintest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	patient = time.Minute
	brief   = 100 * time.Millisecond
	get     = "GET / HTTP/1.1\r\nHost: h\r\n\r\n"
)

// echo answers with the request's target and body.
func echo(x *Exchange) {
	body, err := io.ReadAll(x.Body())
	if err != nil {
		x.Answer(http.StatusBadRequest, nil, []byte(err.Error()))
		return
	}
	x.Answer(http.StatusOK, nil, append(bytes.Clone(x.Request.RequestURI()), body...))
}

type testServer struct {
	*Server
	t       *testing.T
	address string
	tls     *tls.Config // for clients; nil without TLS
}

func start(t *testing.T, secure bool, handle func(*Exchange), adjust ...func(*Config)) *testServer {
	t.Helper()
	cfg := Config{
		Handle: handle, Log: slog.New(slog.DiscardHandler),
		Refuse:         func(x *Exchange, status int, reason string) { x.Answer(status, nil, []byte(reason)) },
		MaxConnections: 100, HeaderTimeout: patient, IdleTimeout: patient, StallTimeout: patient,
	}
	for _, f := range adjust {
		f(&cfg)
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &testServer{Server: New(cfg), t: t, address: l.Addr().String()}
	if secure {
		certified := httptest.NewTLSServer(nil)
		certified.Close()
		l, s.tls = tls.NewListener(l, certified.TLS), certified.Client().Transport.(*http.Transport).TLSClientConfig
	}
	served := make(chan error)
	go func() { served <- s.Serve(l) }()
	t.Cleanup(func() {
		if err := errors.Join(s.Shutdown(context.Background()), <-served); err != nil {
			t.Error(err)
		}
	})
	return s
}

func plainAndTLS(t *testing.T, test func(t *testing.T, secure bool)) {
	t.Run("plain", func(t *testing.T) { test(t, false) })
	t.Run("TLS", func(t *testing.T) { test(t, true) })
}

type client struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

func (s *testServer) dial(first string) *client {
	s.t.Helper()
	var nc net.Conn
	var err error
	if s.tls != nil {
		nc, err = tls.Dial("tcp", s.address, s.tls)
	} else {
		nc, err = net.Dial("tcp", s.address)
	}
	if err == nil {
		err = nc.SetDeadline(time.Now().Add(patient / 2))
	}
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { nc.Close() })
	c := &client{nc, s.t, bufio.NewReader(nc)}
	c.send(first)
	return c
}

func (c *client) send(text string) {
	c.t.Helper()
	if _, err := io.WriteString(c, text); err != nil {
		c.t.Fatal(err)
	}
}

type answer struct {
	status int
	header http.Header
	closes bool
	body   string
}

func (c *client) read(method string) (answer, error) {
	resp, err := http.ReadResponse(c.in, &http.Request{Method: method})
	if err != nil {
		return answer{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return answer{resp.StatusCode, resp.Header, resp.Close, string(body)}, err
}

func (c *client) want(status int, body string) answer {
	c.t.Helper()
	a, err := c.read(http.MethodGet)
	if err != nil || a.status != status || !strings.Contains(a.body, body) {
		c.t.Fatalf("got %d %.200q, %v; want %d %.200q", a.status, a.body, err, status, body)
	}
	return a
}

func (c *client) wantClosed() {
	c.t.Helper()
	if rest, err := io.ReadAll(c.in); len(rest) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("got %q, %v; want the connection closed", rest, err)
	}
}

func tempFile(t *testing.T, content []byte) *os.File {
	t.Helper()
	name := filepath.Join(t.TempDir(), "page")
	if err := os.WriteFile(name, content, 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := os.Open(name)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	return f
}

func TestPipelinedRequests(t *testing.T) {
	plainAndTLS(t, func(t *testing.T, secure bool) {
		c := start(t, secure, echo).dial("GET /a/../%2e+ HTTP/1.1\r\nHost: h\r\n\r\n" +
			"HEAD /head HTTP/1.1\r\nHost: h\r\n\r\n" +
			"PUT /sized HTTP/1.1\r\nhost: h\r\ncontent-length: 3\r\n\r\nabc" +
			"GET /long HTTP/1.1\r\nHost: h\r\nX-Pad: " + strings.Repeat("x", MaxHeaderBytes-100) + "\r\n\r\n" +
			"PUT /chunked HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\nX-Sum: 1\r\n\r\n" +
			"GET /last HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n")
		c.want(200, "/a/../%2e+")
		if a, err := c.read(http.MethodHead); err != nil || a.header.Get("Content-Length") != "5" || a.header.Get("Date") == "" {
			t.Fatalf("HEAD got %+v, %v", a, err)
		}
		for _, body := range []string{"/sizedabc", "/long", "/chunkedabc", "/last"} {
			if a := c.want(200, body); a.closes != (body == "/last") {
				t.Errorf("%s: closes is %v", body, a.closes)
			}
		}
		c.wantClosed()
	})
}

func TestHTTP10(t *testing.T) {
	c := start(t, false, echo).dial("GET /kept HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\nGET /last HTTP/1.0\r\n\r\n")
	if a := c.want(200, "/kept"); a.header.Get("Connection") != "keep-alive" {
		t.Errorf("header is %v", a.header)
	}
	c.want(200, "/last")
	c.wantClosed()
}

func TestExpectContinue(t *testing.T) {
	const put = "PUT / HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 3\r\n\r\n"
	c := start(t, false, echo).dial(put)
	c.want(100, "")
	c.send("abc")
	c.want(200, "/abc")

	c = start(t, false, func(x *Exchange) { x.Answer(403, nil, nil) }).dial(put)
	c.want(403, "")
	c.wantClosed()
}

func TestUnreadBodyIsNotARequest(t *testing.T) {
	body := get + strings.Repeat("x", 1<<20)
	c := start(t, false, func(x *Exchange) { x.Answer(403, nil, nil) }).dial(
		fmt.Sprintf("GET / HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n%s", len(body), body))
	if !c.want(403, "").closes {
		t.Error("the answer doesn't say that the connection closes")
	}
	c.wantClosed()
}

func TestBodyThatBreaksOff(t *testing.T) {
	s := start(t, false, echo)
	for _, rest := range []string{
		"Content-Length: 9\r\n\r\nabc", "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n", "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n",
	} {
		c := s.dial("PUT / HTTP/1.1\r\nHost: h\r\n" + rest)
		if err := c.Conn.(*net.TCPConn).CloseWrite(); err != nil {
			t.Fatal(err)
		}
		c.want(400, "unexpected EOF")
	}
}

func TestRefusals(t *testing.T) {
	s := start(t, false, echo)
	for _, r := range []struct {
		request string
		status  int
		reason  string
	}{
		{"GET / HTTP/1.1\r\nHost: h\r\nX-Pad: " + strings.Repeat("x", MaxHeaderBytes) + "\r\n\r\n", 431, "32 KiB"},
		{"GET /a b HTTP/1.1\r\nAuthorization: hunter2\r\n\r\n", 400, "well-formed"},
		{"GET / HTTP/1.1\r\n\r\n", 400, "well-formed"},
		{"PUT / HTTP/1.1\r\nHost: h\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", 400, "well-formed"},
		{"PUT / HTTP/1.1\r\nHost: h\r\nContent-Length: -1\r\n\r\n", 400, "well-formed"},
	} {
		c := s.dial(r.request)
		if a := c.want(r.status, r.reason); strings.Contains(a.body, "hunter2") {
			t.Errorf("the refusal quotes the request: %s", a.body)
		}
		c.wantClosed()
	}
}

func TestTimeouts(t *testing.T) {
	s := start(t, false, echo, func(c *Config) { c.HeaderTimeout = 5 * brief })
	silent, slow := s.dial(""), s.dial(get+"GET / HT")
	silent.wantClosed()
	slow.want(200, "/")
	slow.want(408, "500ms")

	idle := start(t, false, echo, func(c *Config) { c.IdleTimeout = brief }).dial(get)
	idle.want(200, "/")
	idle.wantClosed()

	start(t, false, echo, func(c *Config) { c.StallTimeout = brief }).
		dial("PUT / HTTP/1.1\r\nHost: h\r\nContent-Length: 9\r\n\r\nabc").want(400, "timeout")
}

func TestConnectionLimit(t *testing.T) {
	s := start(t, false, echo, func(c *Config) { c.MaxConnections = 1 })
	first := s.dial(get)
	first.want(200, "/")
	s.dial(get).want(503, "limit of 1 connections")
	first.Close()
	for deadline := time.Now().Add(patient); time.Now().Before(deadline); time.Sleep(brief / 10) {
		if a, _ := s.dial(get).read(http.MethodGet); a.status == 200 {
			return
		}
	}
	t.Error("a closed connection still counts")
}

// Each size lies on its own side of the limits that choose between holding, copying and sendfile.
func TestMixedPieces(t *testing.T) {
	content := origintest.Bytes(1, 12<<20)
	sizes := []int64{1, smallBytes, smallBytes + 1, 100, bufferBytes, 3, 9 << 20, smallBytes, smallBytes, smallBytes, smallBytes, smallBytes, 7}
	var total int64
	for _, n := range sizes {
		total += n
	}
	plainAndTLS(t, func(t *testing.T, secure bool) {
		f := tempFile(t, content)
		s := start(t, secure, func(x *Exchange) {
			x.Start(200, nil, total)
			var off int64
			for i, n := range sizes {
				var err error
				if i%2 == len(x.Request.RequestURI())%2 {
					_, err = x.WriteFile(f, off, n)
				} else {
					_, err = x.Write(content[off : off+n])
				}
				if off += n; err != nil {
					t.Error(err)
				}
			}
			if _, err := x.Write([]byte("x")); !errors.Is(err, errTooLong) {
				t.Errorf("a byte too many gives %v", err)
			}
		})
		c := s.dial(get + "GET /2 HTTP/1.1\r\nHost: h\r\n\r\n")
		for range 2 {
			if c.want(200, "").body != string(content[:total]) {
				t.Error("wrong bytes")
			}
		}
	})
}

func TestShrunkFileCanBeMadeUpFor(t *testing.T) {
	content := origintest.Bytes(1, 200_000)
	plainAndTLS(t, func(t *testing.T, secure bool) {
		f := tempFile(t, content[:100_000])
		start(t, secure, func(x *Exchange) {
			x.Start(200, nil, int64(len(content)))
			n, err := x.WriteFile(f, 0, int64(len(content)))
			if n != 100_000 || !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("wrote %d, %v", n, err)
			}
			_, _ = x.Write(content[n:])
		}).dial(get).want(200, string(content))
	})
}

func TestAnswerCanBeTakenBackUntilItLeaves(t *testing.T) {
	failAfter := func(n int) *client {
		return start(t, false, func(x *Exchange) {
			x.Start(200, nil, 1<<20)
			_, _ = x.Write(make([]byte, n))
			x.Answer(503, nil, []byte("failed"))
		}).dial(get)
	}
	failAfter(0).want(503, "failed")
	failAfter(smallBytes).want(503, "failed")
	if a, err := failAfter(smallBytes + 1).read(http.MethodGet); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %d with %d bytes, %v; want a reset", a.status, len(a.body), err)
	}
}

func TestPanicCostsOneConnection(t *testing.T) {
	s := start(t, false, func(x *Exchange) {
		if x.Request.IsPut() {
			panic("as staged")
		}
		echo(x)
	})
	s.dial("PUT / HTTP/1.1\r\nHost: h\r\n\r\n").wantClosed()
	s.dial(get).want(200, "/")
}

func TestStalledReaderIsDropped(t *testing.T) {
	plainAndTLS(t, func(t *testing.T, secure bool) {
		f, failed := tempFile(t, make([]byte, 1<<20)), make(chan error, 1)
		start(t, secure, func(x *Exchange) {
			x.Start(200, nil, 1<<40)
			var err error
			for err == nil {
				_, err = x.WriteFile(f, 0, 1<<20)
			}
			failed <- err
		}, func(c *Config) { c.StallTimeout = brief }).dial(get)
		if err := <-failed; !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestCheckClient(t *testing.T) {
	plainAndTLS(t, func(t *testing.T, secure bool) {
		checked, left := make(chan error, 1), make(chan struct{})
		c := start(t, secure, func(x *Exchange) {
			x.CheckClient()
			checked <- x.Context().Err()
			for x.Context().Err() == nil {
				x.CheckClient()
			}
			close(left)
		}).dial(get)
		if err := <-checked; err != nil {
			t.Errorf("a waiting client counts as gone: %v", err)
		}
		c.Close()
		<-left
	})
}

func TestAHalfClosedClientIsNotGone(t *testing.T) {
	plainAndTLS(t, func(t *testing.T, secure bool) {
		c := start(t, secure, func(x *Exchange) {
			for !x.probed {
				x.CheckClient()
			}
			x.CheckClient()
			x.Answer(http.StatusOK, nil, fmt.Append(nil, "gone: ", x.Context().Err()))
		}).dial(get)
		if err := c.Conn.(interface{ CloseWrite() error }).CloseWrite(); err != nil {
			t.Fatal(err)
		}
		c.want(http.StatusOK, "gone: <nil>")
	})
}

func TestAWaitingHandlerSendsItsBodyButNotALoneHeader(t *testing.T) {
	received := make(chan struct{})
	c := start(t, false, func(x *Exchange) {
		x.Start(http.StatusInternalServerError, nil, 2)
		x.CheckClient()
		x.Start(http.StatusOK, nil, 2)
		_, _ = x.Write([]byte("a"))
		x.CheckClient()
		<-received
		_, _ = x.Write([]byte("b"))
	}).dial(get)
	defer close(received)
	resp, err := http.ReadResponse(c.in, nil) //nolint:bodyclose // that would wait for the rest
	if err != nil {
		t.Fatal(err)
	}
	if _, err := resp.Body.Read(make([]byte, 1)); err != nil || resp.StatusCode != http.StatusOK {
		t.Errorf("got %s and %v", resp.Status, err)
	}
}

func TestShutdownDrains(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	s := start(t, false, func(x *Exchange) {
		if x.Request.IsPut() {
			close(entered)
			<-release
		}
		echo(x)
	})
	idle, busy := s.dial(get), s.dial("PUT /busy HTTP/1.1\r\nHost: h\r\n\r\n")
	idle.want(200, "/")
	<-entered
	stopped := make(chan error)
	go func() { stopped <- s.Shutdown(t.Context()) }()
	idle.wantClosed()
	close(release)
	if !busy.want(200, "/busy").closes {
		t.Error("the last answer doesn't say that the connection closes")
	}
	busy.Close()
	if err := <-stopped; err != nil {
		t.Error(err)
	}
}

func TestShutdownGivesUp(t *testing.T) {
	entered := make(chan struct{})
	s := start(t, false, func(x *Exchange) {
		close(entered)
		<-x.Context().Done()
	})
	c := s.dial(get)
	<-entered
	ctx, cancel := context.WithTimeout(t.Context(), brief)
	defer cancel()
	if err := s.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	c.wantClosed()
}

func TestFieldsStayOnTheirLine(t *testing.T) {
	if got, want := string(Fields(nil).Add("ETag", "a\r\nSet-Cookie: b", "\x00")), "ETag: a  Set-Cookie: b \r\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
