package gcs

import (
	"encoding/json"
	"fmt"
	"net/http"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials"
	"google.golang.org/api/storage/v1"

	"github.com/lakecache/lakecache/origin/internal/remote"
)

// A transport signs the SDK's requests.
type transport struct {
	client remote.Client
	login  *remote.Login[auth.Credentials] // nil for a public bucket
}

// newTransport takes the mount's credentials option. It leaves the search for default credentials to
// the first request, since that may ask a metadata server.
func newTransport(file string) (t *transport, err error) {
	t = &transport{client: remote.NewClient()}
	if file == remote.NoCredentials {
		return t, nil
	}
	t.login = &remote.Login[auth.Credentials]{Load: func() (*auth.Credentials, error) { return loadCredentials(file) }}
	if file != "" {
		_, err = t.login.Get()
	}
	return t, err
}

func loadCredentials(file string) (*auth.Credentials, error) {
	options := &credentials.DetectOptions{Scopes: []string{storage.DevstorageReadOnlyScope}}
	if file == "" {
		return credentials.DetectDefault(options)
	}
	text, err := remote.ReadCredentials(file)
	if err != nil {
		return nil, err
	}
	var kind struct{ Type credentials.CredType }
	if json.Unmarshal([]byte(text), &kind) != nil || kind.Type == "" {
		return nil, fmt.Errorf("%s is not one of Google's JSON files of credentials", file)
	}
	return credentials.NewCredentialsFromJSON(kind.Type, []byte(text), options)
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	if req.Header.Get("Range") != "" {
		// Or else GCS unpacks an object that was stored with Content-Encoding: gzip, and ignores the range.
		req.Header.Set("Accept-Encoding", "gzip")
	}
	if t.login == nil {
		return t.client.Do(req)
	}
	if err := t.sign(req); err != nil {
		t.login.Forget()
		return nil, fmt.Errorf("log in to Google Cloud: %s", err.Error())
	}
	resp, err := t.client.Do(req)
	if err == nil && resp.StatusCode == http.StatusUnauthorized {
		t.login.Forget()
	}
	return resp, err
}

func (t *transport) sign(req *http.Request) error {
	login, err := t.login.Get()
	if err != nil {
		return err
	}
	token, err := login.Token(req.Context())
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+token.Value)
	project, err := login.QuotaProjectID(req.Context())
	if project != "" {
		req.Header.Set("X-Goog-User-Project", project)
	}
	return err
}
