package halfclose

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

type client interface {
	net.Conn
	CloseWrite() error
}

// ask sends a request to a server with that handler, once in the clear and once over TLS.
func ask(t *testing.T, handler http.HandlerFunc, then func(*testing.T, client)) {
	for _, name := range []string{"plain", "TLS"} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewUnstartedServer(handler)
			server.Listener = Listener(server.Listener)
			Allow(server.Config)
			defer server.Close()
			c, err := net.Dial("tcp", server.Listener.Addr().String())
			if err != nil {
				t.Fatal(err)
			}
			if name == "TLS" {
				server.StartTLS()
				config := server.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
				config.ServerName = "127.0.0.1"
				c = tls.Client(c, config)
			} else {
				server.Start()
			}
			defer c.Close()
			if _, err := io.WriteString(c, "GET / HTTP/1.1\r\nHost: x\r\n\r\n"); err != nil {
				t.Fatal(err)
			}
			then(t, c.(client))
		})
	}
}

func TestAClientThatHalfClosesIsAnswered(t *testing.T) {
	ask(t, func(w http.ResponseWriter, r *http.Request) {
		c := r.Context().Value(connKey{}).(*conn)
		for probed := false; !probed && r.Context().Err() == nil; time.Sleep(3 * lookEvery) {
			c.mu.Lock()
			probed = c.ahead
			c.mu.Unlock()
		}
		if r.Context().Err() == nil {
			_, _ = io.WriteString(w, "the bytes")
		}
	}, func(t *testing.T, c client) {
		if err := c.CloseWrite(); err != nil {
			t.Fatal(err)
		}
		response, err := http.ReadResponse(bufio.NewReader(c), nil)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if body, err := io.ReadAll(response.Body); err != nil || response.Proto != "HTTP/1.1" || string(body) != "the bytes" {
			t.Errorf("got %s %s with %q: %v", response.Proto, response.Status, body, err)
		}
	})
}

func TestTheRequestOfAClientThatHasGoneEnds(t *testing.T) {
	began, ended := make(chan struct{}), make(chan error)
	ask(t, func(_ http.ResponseWriter, r *http.Request) {
		began <- struct{}{}
		select {
		case <-r.Context().Done():
		case <-time.After(time.Minute):
		}
		ended <- r.Context().Err()
	}, func(t *testing.T, c client) {
		<-began
		if c.Close(); <-ended == nil {
			t.Error("the request went on")
		}
	})
}
