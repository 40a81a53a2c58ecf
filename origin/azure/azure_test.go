package azure

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/internal/remote"
	"github.com/lakecache/lakecache/origin/origintest"
)

// These tests stage what Azurite can't. The contract suite runs against that, in test/clouds.

// open mounts a container at a server, which is the only one that the origin and its logins can reach.
func open(t *testing.T, server *httptest.Server, credentials string) origin.Origin {
	t.Helper()
	t.Cleanup(server.Close)
	client := remote.NewClient()
	client.Proxy, client.TLSClientConfig = nil, server.Client().Transport.(*http.Transport).TLSClientConfig
	client.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != server.Listener.Addr().String() {
			return nil, fmt.Errorf("%s is not the test's server", address)
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	o, err := newOrigin(&lake.Mount{Name: "lake", URI: "abfss://box@acme.dfs.core.windows.net", Endpoint: server.URL, Credentials: credentials}, client)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { o.Close() })
	return o
}

func writeFile(t *testing.T, file, text string) string {
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func serveBlob(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("ETag", `"0x1"`)
	http.ServeContent(w, r, "", time.Unix(1e9, 0), strings.NewReader("hello"))
}

// listAll pages through an account that lists these names in this order, 50 at most at a time.
func listAll(t *testing.T, names []string, hierarchical bool) (keys []string, requests int64) {
	var lists atomic.Int64
	o := open(t, httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("X-Ms-Is-Hns-Enabled", strconv.FormatBool(hierarchical)); r.FormValue("comp") != "list" {
			return
		}
		lists.Add(1)
		from, _ := strconv.Atoi(r.FormValue("marker"))
		fmt.Fprint(w, "<EnumerationResults><Blobs>")
		for _, name := range names[from:min(from+50, len(names))] {
			fmt.Fprintf(w, "<Blob><Name>%s</Name><Properties><Etag>0x1</Etag></Properties></Blob>", name)
		}
		if fmt.Fprint(w, "</Blobs>"); from+50 < len(names) {
			fmt.Fprintf(w, "<NextMarker>%d</NextMarker>", from+50)
		}
		fmt.Fprint(w, "</EnumerationResults>")
	})), "none")
	for q := (origin.Query{Limit: 40}); ; q.After = keys[len(keys)-1] {
		page, err := o.List(t.Context(), q)
		if err != nil {
			t.Fatal(err)
		}
		if keys = append(keys, origintest.Keys(page.Entries)...); !page.Truncated {
			return keys, lists.Load()
		}
	}
}

func inFolder(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf("a/%04d", i))
	}
	return names
}

func TestPagesGoOnWhereTheLastEnded(t *testing.T) {
	if got, requests := listAll(t, inFolder(2000), false); !slices.Equal(got, inFolder(2000)) || requests > 2*2000/40 {
		t.Errorf("got %d keys in %d requests", len(got), requests)
	}
}

func TestAHierarchicalNamespaceIsListedInByteOrder(t *testing.T) {
	if got, _ := listAll(t, append(inFolder(100), "a.b"), true); !slices.Equal(got, append([]string{"a.b"}, inFolder(100)...)) {
		t.Errorf("got %q", got)
	}
}

func TestABackslashNamesNoOtherBlob(t *testing.T) {
	o := open(t, httptest.NewServer(http.HandlerFunc(serveBlob)), "none")
	if _, err := o.(origin.Streamer).Stream(t.Context(), `open/..\secret`, origin.StreamRequest{Range: lake.Range{Length: 5}}); !errors.Is(err, lake.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}

func TestARejectedSignatureIsReadAgain(t *testing.T) {
	file := writeFile(t, filepath.Join(t.TempDir(), "login"), "SharedAccessSignature=sig=hunter2")
	o := open(t, httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("sig") != "new" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		serveBlob(w, r)
	})), file)
	writeFile(t, file, "\ufeffsharedaccesssignature=?sig=new\r\n")
	for _, want := range []error{lake.ErrDenied, nil} {
		if _, err := o.Stat(t.Context(), "file"); !errors.Is(err, want) || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestWorkloadIdentity(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch authority := "https://" + r.Host + "/adfs"; {
		case strings.HasSuffix(r.URL.Path, "openid-configuration"):
			fmt.Fprintf(w, `{"issuer":"%s","authorization_endpoint":"%[1]s/authorize","token_endpoint":"%[1]s/token"}`, authority)
		case r.URL.Path == "/adfs/token":
			fmt.Fprintf(w, `{"access_token":"for-%s","token_type":"Bearer","expires_in":3600}`, r.FormValue("client_assertion"))
		case r.Header.Get("Authorization") == "Bearer for-pod":
			serveBlob(w, r)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	for name, value := range map[string]string{
		"AZURE_TOKEN_CREDENTIALS": "WorkloadIdentityCredential", // and so no metadata server
		"AZURE_TENANT_ID":         "adfs",                       // whose authority the SDK doesn't look up at Microsoft
		"AZURE_AUTHORITY_HOST":    server.URL, "AZURE_CLIENT_ID": "node",
		"AZURE_FEDERATED_TOKEN_FILE": writeFile(t, filepath.Join(t.TempDir(), "token"), "pod"),
		// Another account's secrets must be passed over.
		"AZURE_STORAGE_CONNECTION_STRING": "BlobEndpoint=https://other.example/;SharedAccessSignature=sig=x",
		"AZURE_STORAGE_ACCOUNT":           "other", "AZURE_STORAGE_KEY": "a2V5",
	} {
		t.Setenv(name, value)
	}
	if info, err := open(t, server, "").Stat(t.Context(), "file"); err != nil || info.Length != 5 {
		t.Errorf("got %+v, %v", info, err)
	}
}
