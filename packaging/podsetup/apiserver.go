package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

var (
	errNotFound = errors.New("not found")
	errExists   = errors.New("exists already")
)

// apiFlags say how a pod reaches the API server.
type apiFlags struct {
	Host    string `required:"" env:"KUBERNETES_SERVICE_HOST" help:"The API server's address."`
	Port    string `required:"" env:"KUBERNETES_SERVICE_PORT" help:"The API server's port."`
	Account string `default:"/var/run/secrets/kubernetes.io/serviceaccount" help:"Folder of the service account's token, namespace and ca.crt."`
}

type apiServer struct {
	client                    *http.Client
	url, namespace, tokenFile string
}

func (f apiFlags) connect() (*apiServer, error) {
	namespace, namespaceErr := os.ReadFile(filepath.Join(f.Account, "namespace"))
	roots, rootsErr := readAuthorities(filepath.Join(f.Account, "ca.crt"))
	if err := errors.Join(namespaceErr, rootsErr); err != nil {
		return nil, err
	}
	return &apiServer{
		client:    &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}},
		url:       "https://" + net.JoinHostPort(f.Host, f.Port),
		namespace: string(namespace),
		tokenFile: filepath.Join(f.Account, "token"),
	}, nil
}

func readAuthorities(name string) (*x509.CertPool, error) {
	data, err := os.ReadFile(name)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(data)
	return roots, err
}

func (s *apiServer) get(path string, answer any) error {
	data, err := s.call(http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, answer)
}

func (s *apiServer) send(method, path string, object map[string]any) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	_, err = s.call(method, path, body)
	return err
}

func (s *apiServer) call(method, path string, body []byte) ([]byte, error) {
	token, err := os.ReadFile(s.tokenFile) // each time, since the kubelet renews it
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequest(method, s.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+string(token))
	request.Header.Set("Content-Type", "application/json")
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch response.StatusCode {
	case http.StatusOK, http.StatusCreated, http.StatusAccepted:
		return answer, err
	case http.StatusNotFound:
		err = errNotFound
	case http.StatusConflict:
		err = errExists
	default:
		err = fmt.Errorf("%s: %.1000s", response.Status, answer)
	}
	return nil, fmt.Errorf("%s %s: %w", method, path, err)
}
