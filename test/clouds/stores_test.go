//go:build engines

// Package clouds checks the GCS, Azure and WebHDFS origins under the real programs: on fake-gcs-server,
// Azurite and Hadoop. It has a network of its own, so nothing in it can reach a cloud.
package clouds

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin/origintest"
	"github.com/lakecache/lakecache/test/cluster"
	hadoop "github.com/lakecache/lakecache/test/hdfs"
	"github.com/lakecache/lakecache/test/sandbox"
)

const (
	gcsAddress = "127.0.0.1:4443"
	// Hadoop's driver looks for an emulator at this address, with the account that Azurite documents.
	azuriteAddress = "127.0.0.1:10000"
	azuriteAccount = "devstoreaccount1"
	azuriteLogin   = "AccountName=" + azuriteAccount + ";BlobEndpoint=http://" + azuriteAddress + "/" + azuriteAccount +
		";AccountKey=Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="
)

func TestMain(m *testing.M) {
	sandbox.Enter()
	os.Exit(m.Run())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t testing.TB, name, text string) string {
	file := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

// A link is the way to a store.
type link struct {
	requests atomic.Int64
	delay    atomic.Int64 // of each request, as a time.Duration
}

// A folder is a new, empty place in a store.
type folder struct {
	origintest.Store
	uri, options string
	// direct returns the URL at which a client with no cache reads the bytes [off, end), given a Range header too.
	direct func(key string, off, end int) string
	*link
}

func (f folder) spec() string { return "lake=" + f.uri + "?" + f.options }

func (f folder) mount(t testing.TB) *lake.Mount {
	m, err := lake.ParseMount(f.spec())
	must(t, err)
	return &m
}

// A store makes folders.
type store func(testing.TB) folder

// newStore counts the requests that go to a server, and gives each folder a name of its own.
func newStore(t testing.TB, address string, newFolder func(t testing.TB, name, endpoint string) folder) store {
	var way link
	var names atomic.Int64
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			way.requests.Add(1)
			time.Sleep(time.Duration(way.delay.Load()))
			r.Out.URL.Scheme, r.Out.URL.Host = "http", address
		},
		Transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64},
		ErrorLog:  log.New(io.Discard, "", 0), // nodes hang up on answers that they don't need
	})
	t.Cleanup(proxy.Close)
	return func(t testing.TB) folder {
		f := newFolder(t, fmt.Sprint("lake", names.Add(1)), proxy.URL)
		f.link = &way
		return f
	}
}

// startServer runs a program until the test ends, and waits for it to listen.
func startServer(t testing.TB, address, program string, args ...string) {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = t.TempDir(), os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it was killed
	cluster.Eventually(t, program+" listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}

func startGCS(t testing.TB) store {
	host, port, _ := net.SplitHostPort(gcsAddress)
	startServer(t, gcsAddress, cluster.Tool(t, "gcs", "fake-gcs-server"),
		"-scheme", "http", "-host", host, "-port", port, "-external-url", "http://"+gcsAddress, "-backend", "memory", "-log-level", "error")
	return newStore(t, gcsAddress, func(t testing.TB, name, endpoint string) folder {
		must(t, callGCS(http.MethodPost, "/storage/v1/b", []byte(`{"name":"`+name+`"}`)))
		return folder{
			Store: bucket(name), uri: "gs://" + name + "/root", options: "credentials=none&endpoint=" + endpoint,
			direct: func(key string, _, _ int) string {
				return endpoint + "/storage/v1/b/" + name + "/o/" + url.PathEscape("root/"+key) + "?alt=media"
			},
		}
	})
}

type bucket string

func (b bucket) Put(key string, data []byte) error { return b.putEncoded(key, data, "") }

func (b bucket) putEncoded(key string, data []byte, encoding string) error {
	query := url.Values{"uploadType": {"media"}, "name": {"root/" + key}, "contentEncoding": {encoding}}
	return callGCS(http.MethodPost, "/upload/storage/v1/b/"+string(b)+"/o?"+query.Encode(), data)
}

func (b bucket) Delete(key string) error {
	return callGCS(http.MethodDelete, "/storage/v1/b/"+string(b)+"/o/"+url.PathEscape("root/"+key), nil)
}

func callGCS(method, target string, body []byte) error {
	req, err := http.NewRequest(method, "http://"+gcsAddress+target, bytes.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if answer, err := io.ReadAll(resp.Body); err != nil || resp.StatusCode >= http.StatusMultipleChoices {
		return cmp.Or(err, fmt.Errorf("%s %s: %s: %s", method, target, resp.Status, answer))
	}
	return nil
}

func startAzure(t testing.TB) store {
	host, port, _ := net.SplitHostPort(azuriteAddress)
	startServer(t, azuriteAddress, cluster.Tool(t, "azurite", "node_modules/.bin/azurite-blob"),
		"--blobHost", host, "--blobPort", port, "--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent")
	client, err := azblob.NewClientFromConnectionString(azuriteLogin, nil)
	must(t, err)
	login := writeFile(t, "login", azuriteLogin+"\r\n")
	return newStore(t, azuriteAddress, func(t testing.TB, name, endpoint string) folder {
		_, err := client.CreateContainer(t.Context(), name, nil)
		must(t, err)
		c := container{client, name}
		signature := c.signature(t)
		return folder{
			Store: c, uri: "abfss://" + name + "@" + azuriteAccount + ".dfs.core.windows.net/root",
			options: "credentials=" + login + "&endpoint=" + endpoint + "/" + azuriteAccount,
			direct: func(key string, _, _ int) string {
				return endpoint + "/" + azuriteAccount + "/" + name + "/root/" + key + "?" + signature
			},
		}
	})
}

type container struct {
	client *azblob.Client
	name   string
}

// signature returns a SAS for reading and listing.
func (c container) signature(t testing.TB) string {
	signed, err := c.client.ServiceClient().NewContainerClient(c.name).GetSASURL(sas.ContainerPermissions{Read: true, List: true}, time.Now().Add(time.Hour), nil)
	must(t, err)
	_, signature, _ := strings.Cut(signed, "?")
	return signature
}

func (c container) Put(key string, data []byte) error { return c.put(key, data, nil) }

func (c container) putEncoded(key string, data []byte, encoding string) error {
	return c.put(key, data, &azblob.UploadBufferOptions{HTTPHeaders: &blob.HTTPHeaders{BlobContentEncoding: &encoding}})
}

func (c container) put(key string, data []byte, options *azblob.UploadBufferOptions) error {
	_, err := c.client.UploadBuffer(context.Background(), c.name, "root/"+key, data, options)
	return err
}

func (c container) Delete(key string) error {
	_, err := c.client.DeleteBlob(context.Background(), c.name, "root/"+key, nil)
	return err
}

// startWebHDFS counts the namenode's requests. Each read has one more, at a datanode.
func startWebHDFS(t testing.TB) store {
	c, err := hadoop.Start(hadoop.Options{BlockBytes: 16 << 20})
	must(t, err)
	t.Cleanup(c.Stop)
	must(t, c.AwaitWebHDFS())
	client, err := c.Client()
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return newStore(t, c.WebHDFS[0], func(t testing.TB, name, endpoint string) folder {
		must(t, client.MkdirAll("/"+name, 0o777))
		return folder{
			Store: hadoop.Folder{Client: client, Root: "/" + name}, uri: "webhdfs://" + c.WebHDFS[0] + "/" + name, options: "endpoint=" + endpoint,
			direct: func(key string, off, end int) string {
				return fmt.Sprintf("%s/webhdfs/v1/%s/%s?op=OPEN&offset=%d&length=%d", endpoint, name, key, off, end-off)
			},
		}
	})
}
