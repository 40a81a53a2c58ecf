package webhdfs

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/url"
	"sync"

	"github.com/jcmturner/gokrb5/v8/spnego"

	"github.com/lakecache/lakecache/origin/internal/kerberos"
	"github.com/lakecache/lakecache/origin/internal/remote"
)

// tickets logs in with Kerberos, which need not be set up until a server asks for it.
type tickets struct {
	cfg kerberos.Config

	mu     sync.Mutex // leaf lock
	keeper *kerberos.Keeper
}

// newTickets checks a keytab at once, if there is one.
func newTickets(cfg Config, servers []*url.URL) (t *tickets, err error) {
	t = &tickets{cfg: kerberos.Config{
		Keytab: cfg.Keytab, Principal: cfg.Principal, Service: "HTTP/_HOST", Log: cmp.Or(cfg.Log, slog.New(slog.DiscardHandler)),
	}}
	for _, server := range servers {
		t.cfg.Hosts = append(t.cfg.Hosts, server.Hostname())
	}
	if cfg.Keytab != "" {
		_, err = t.setUp()
	}
	return t, err
}

func (t *tickets) setUp() (*kerberos.Keeper, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.keeper == nil {
		keeper, err := kerberos.New(t.cfg)
		if err != nil {
			return nil, err
		}
		t.keeper = keeper
	}
	return t.keeper, nil
}

// do sends a request with a ticket for the server on host. A login that fails is not used again.
func (t *tickets) do(client remote.Client, host string, req *http.Request) (*http.Response, error) {
	keeper, err := t.setUp()
	if err != nil {
		return nil, err
	}
	login, err := keeper.Acquire()
	if err != nil {
		return nil, err
	}
	defer keeper.Release(login)
	service, err := login.ServiceName(host)
	if err == nil {
		err = spnego.SetSPNEGOHeader(login.Client, req, service)
	}
	if err != nil {
		keeper.Retire(login)
		return nil, err
	}
	req.Header.Del("Cookie")
	resp, err := client.Do(req)
	if err == nil && resp.StatusCode == http.StatusUnauthorized {
		keeper.Retire(login)
	}
	return resp, err
}

func (t *tickets) close() {
	t.mu.Lock()
	keeper := t.keeper
	t.mu.Unlock()
	if keeper != nil {
		keeper.Close()
	}
}
