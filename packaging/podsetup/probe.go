package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// A probeCommand shows the member's own certificate, which it finds as the member does.
type probeCommand struct {
	URL        string `arg:"" help:"Such as https://127.0.0.1:7073/readyz."`
	Cert       string `required:"" env:"LAKECACHE_TLS_CERT" help:"The certificate's file."`
	Key        string `required:"" env:"LAKECACHE_TLS_KEY" help:"Its private key's file."`
	CA         string `required:"" env:"LAKECACHE_TLS_CA" help:"The authorities' file."`
	ServerName string `required:"" env:"LAKECACHE_TLS_SERVER_NAME" help:"Name that members' certificates bear."`
}

// Run has no time limit, since the kubelet sets one.
func (c probeCommand) Run() error {
	pair, pairErr := tls.LoadX509KeyPair(c.Cert, c.Key)
	roots, rootsErr := readAuthorities(c.CA)
	if err := errors.Join(pairErr, rootsErr); err != nil {
		return err
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots, ServerName: c.ServerName}
	response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: config}}).Get(c.URL)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10)) // the status will do without it
		return fmt.Errorf("%s: %s", response.Status, reason)
	}
	return nil
}
