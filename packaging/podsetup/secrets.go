package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
)

const (
	keyID    = "default"
	keysFile = "keys:\n  - id: %s\n    secret: %q\n    read: [\"*\"]\n"
)

type secretsCommand struct {
	API apiFlags `embed:""`
}

func (c secretsCommand) Run() error {
	server, err := c.API.connect()
	if err != nil {
		return err
	}
	// The key's ID and secret stand on their own too, for an engine's secretKeyRef.
	keySecret := rand.Text()
	return errors.Join(
		server.createSecret("lakecache-cluster", map[string]string{"secret": rand.Text()}),
		server.createSecret("lakecache-keys", map[string]string{
			"keys.yaml": fmt.Sprintf(keysFile, keyID, keySecret), "id": keyID, "secret": keySecret,
		}),
	)
}

// createSecret makes a Secret unless it exists, which takes no right to read one.
func (s *apiServer) createSecret(name string, data map[string]string) error {
	err := s.send(http.MethodPost, "/api/v1/namespaces/"+s.namespace+"/secrets", map[string]any{
		"apiVersion": "v1", "kind": "Secret", "stringData": data,
		"metadata": map[string]any{"name": name, "labels": map[string]string{"app.kubernetes.io/name": "lakecache"}},
	})
	switch {
	case err == nil:
		fmt.Println("made the Secret", name)
	case errors.Is(err, errExists):
		fmt.Println("kept the Secret", name)
	default:
		return fmt.Errorf("make the Secret %s: %w", name, err)
	}
	return nil
}
