//go:build real

package ctl_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/lakecache/lakecache/test/pattern"
)

func (s *site) dial(address string) *net.TCPConn {
	conn, err := net.Dial("tcp", address)
	s.check(err)
	s.t.Cleanup(func() { conn.Close() })
	return conn.(*net.TCPConn)
}

func TestHealthIsAnsweredThroughAFloodOfConnections(t *testing.T) {
	s := newSite(t)
	s.Wrapper = []string{"prlimit", "--nofile=1024"}
	a := s.AddNode("a")
	s.Wrapper = nil
	if !strings.Contains(a.Log(), "limit of 1024 open files") {
		t.Error("there is no warning at the start")
	}
	s.start().shownAlike(0, "warning", "few_descriptors", `a: has a limit of 1024 open files`)
	for _, address := range []string{a.HTTP, a.GRPC, a.Admin} {
		for range 1100 {
			s.dial(address)
		}
		if status, _ := a.Route("/healthz", nil); status != http.StatusOK {
			t.Errorf("/healthz gives %d", status)
		}
	}
	if strings.Contains(a.Log(), "too many open files") {
		t.Error("the node ran out of descriptors")
	}
}

func TestAClientThatHalfClosesGetsItsBytes(t *testing.T) {
	s := newSite(t).open()
	origin := s.store()
	origin.delay.Store(int64(time.Second / 3))
	a := s.AddNode("a", origin.mount(), "--webhdfs", "127.0.0.1:0", "--webhdfs-mount", "far")
	// Each names another file, so that each waits for the origin.
	for _, c := range []struct{ address, target, want string }{
		{a.HTTP, "/far/f", s.data},
		{a.WebHDFS, "/webhdfs/v1/far/g?op=OPEN&data=true", s.data},
		{a.Admin, "/v1/stat?path=far/h", `"far/h"`},
	} {
		conn := s.dial(c.address)
		fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n", c.target)
		s.check(conn.CloseWrite())
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		s.check(err)
		body, err := io.ReadAll(response.Body)
		if response.Body.Close(); err != nil || response.StatusCode != http.StatusOK || !strings.Contains(string(body), c.want) {
			t.Errorf("%s gives %s with %.200q: %v", c.target, response.Status, body, err)
		}
	}
}

// The reader takes less in an idle timeout than Linux needs to wake a writer, as one at 10 KB/s does in a minute.
func TestASteadyReaderGetsItsBytes(t *testing.T) {
	s := newSite(t).open()
	s.NodeFlags = append(s.NodeFlags, "--idle-timeout", "3s")
	want := strings.Repeat(s.data, 16)
	s.write("lake/big", want)
	time.Sleep(pattern.Settle)
	s.start("a", "b")
	s.Do("GET", s.URL(s.Nodes[0].HTTP, "/lake/big"), nil)
	done := make(chan error)
	for _, m := range s.Nodes { // the owner, and the node that relays
		go func() { done <- readSteadily(s.URL(m.HTTP, "/lake/big"), want) }()
	}
	for range s.Nodes {
		if err := <-done; err != nil {
			t.Error(err)
		}
	}
}

func readSteadily(url, want string) error {
	response, err := http.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var got strings.Builder
	for range 80 {
		if _, err := io.CopyN(&got, response.Body, 20<<10); err != nil {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
	if _, err := io.Copy(&got, response.Body); err != nil || got.String() != want {
		return fmt.Errorf("%s gave %d bytes: %w", url, got.Len(), err)
	}
	return nil
}
