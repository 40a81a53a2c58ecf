//go:build engines

package clouds

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/azure"
	"github.com/lakecache/lakecache/origin/gcs"
	"github.com/lakecache/lakecache/origin/origintest"
	"github.com/lakecache/lakecache/origin/webhdfs"
	hadoop "github.com/lakecache/lakecache/test/hdfs"
)

func TestGCS(t *testing.T) {
	s := startGCS(t)
	testObjects(t, s, gcs.New)
	testNodes(t, s, costs{smallFile: 1, read: 1})
	t.Run("Plugin", func(t *testing.T) {
		f := s(t)
		testPlugin(t, f, f.uri, map[string]string{
			"fs.gs.lakecache.impl":   "com.google.cloud.hadoop.fs.gcs.GoogleHadoopFileSystem",
			"fs.gs.storage.root.url": "http://" + gcsAddress + "/", "fs.gs.project.id": "test",
			"fs.gs.auth.service.account.enable": "false", "fs.gs.auth.null.enable": "true",
		})
	})
}

func TestAzure(t *testing.T) {
	s := startAzure(t)
	testObjects(t, s, azure.New)
	testNodes(t, s, costs{smallFile: 1, read: 1})
	t.Run("FolderMarkers", func(t *testing.T) { testFolderMarkers(t, s(t)) })
	t.Run("Signature", func(t *testing.T) { testSignature(t, s(t)) })
	t.Run("Plugin", func(t *testing.T) { // Azurite lacks the API that Hadoop's abfs:// uses
		f := s(t)
		testPlugin(t, f, strings.NewReplacer("abfss:", "wasb:", ".dfs.", ".blob.").Replace(f.uri), map[string]string{
			"fs.azure.storage.emulator.account.name": azuriteAccount + ".blob.core.windows.net",
		})
	})
}

// Its contract suite is in test/real/hdfs.
func TestWebHDFS(t *testing.T) {
	s := startWebHDFS(t)
	testNodes(t, s, costs{smallFile: 4, read: 2, stat: 2})
	t.Run("Plugin", func(t *testing.T) {
		f := s(t)
		testPlugin(t, f, f.uri, map[string]string{"fs.webhdfs.lakecache.impl": "org.apache.hadoop.hdfs.web.WebHdfsFileSystem"})
	})
}

func TestWebHDFSWithKerberosAndAStandby(t *testing.T) {
	c, err := hadoop.Start(hadoop.Options{HA: true, Kerberos: "authentication"})
	must(t, err)
	defer c.Stop()
	t.Setenv("KRB5_CONFIG", c.Krb5Config)
	superuser, err := c.Client()
	must(t, err)
	defer superuser.Close()
	content := origintest.Bytes(1, 5000)
	must(t, hadoop.Folder{Client: superuser, Root: "/lake"}.Put("file", content))

	f := folder{uri: "webhdfs://prod/lake", options: strings.ReplaceAll("endpoint=http://"+c.WebHDFS[1]+",http://"+c.WebHDFS[0], "127.0.0.1", "localhost")}
	o := f.open(t, func(m *lake.Mount) (origin.Origin, error) { return webhdfs.New(m, webhdfs.Config{Keytab: c.Keytab}) })
	info, err := o.Stat(t.Context(), "file")
	for try := 1; try < 5 && errors.Is(err, lake.ErrOrigin); try++ { // a busy namenode takes minutes over its first request
		t.Log(err)
		info, err = o.Stat(t.Context(), "file")
	}
	got := make([]byte, len(content))
	if err := cmp.Or(err, o.Read(t.Context(), "file", info.Version, 0, [][]byte{got})); err != nil || !bytes.Equal(got, content) {
		t.Errorf("the read is wrong: %v", err)
	}
	f.options += "&credentials=none"
	if _, err := f.open(t, func(m *lake.Mount) (origin.Origin, error) { return webhdfs.New(m, webhdfs.Config{}) }).Stat(t.Context(), "file"); !errors.Is(err, lake.ErrDenied) {
		t.Errorf("without a ticket: %v", err)
	}
}

type opener func(*lake.Mount) (origin.Origin, error)

func (f folder) open(t *testing.T, open opener) origin.Origin {
	o, err := open(f.mount(t))
	must(t, err)
	t.Cleanup(func() { o.Close() })
	return o
}

func testObjects(t *testing.T, s store, open opener) {
	t.Run("Contract", func(t *testing.T) {
		origintest.Run(t, func(t *testing.T) (origin.Origin, origintest.Store) {
			f := s(t)
			return f.open(t, open), f.Store
		})
	})
	t.Run("Streams", func(t *testing.T) { f := s(t); testStreams(t, f, f.open(t, open)) })
	t.Run("Pages", func(t *testing.T) { f := s(t); testPages(t, f, f.open(t, open)) })
	t.Run("NoBucket", func(t *testing.T) {
		f := s(t)
		f.uri = strings.Replace(f.uri, "//lake", "//none", 1)
		if _, err := f.open(t, open).Stat(t.Context(), ""); !errors.Is(err, lake.ErrNoBucket) {
			t.Errorf("got %v", err)
		}
	})
}

// testStreams reads an object that is stored packed, which must come as it is.
func testStreams(t *testing.T, f folder, o origin.Origin) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(origintest.Bytes(1, 5000))
	must(t, errors.Join(err, w.Close()))
	must(t, f.Store.(interface {
		putEncoded(key string, data []byte, encoding string) error
	}).putEncoded("file", packed.Bytes(), "gzip"))
	want, err := o.Stat(t.Context(), "file")
	must(t, err)

	for _, r := range []lake.Range{{Length: math.MaxInt64}, {Offset: 10, Length: 20}, {Offset: 4000, Length: 1 << 20}, {Offset: -8, Length: 8}, {Offset: -1 << 20, Length: 1 << 20}} {
		stream, err := o.(origin.Streamer).Stream(t.Context(), "file", origin.StreamRequest{Range: r})
		if err != nil {
			t.Errorf("%+v: %v", r, err)
			continue
		}
		got, err := io.ReadAll(stream.Body)
		stream.Body.Close()
		if off, end := r.In(want.Length); err != nil || !bytes.Equal(got, packed.Bytes()[off:end]) || stream.Info != want {
			t.Errorf("%+v gives %d bytes of %+v, %v; the file is %+v", r, len(got), stream.Info, err, want)
		}
	}
	if _, err := o.(origin.Streamer).Stream(t.Context(), "file", origin.StreamRequest{Range: lake.Range{Offset: 1 << 20, Length: 1}}); !errors.Is(err, lake.ErrRange) {
		t.Errorf("a range past the end gives %v", err)
	}
}

func testPages(t *testing.T, f folder, o origin.Origin) {
	keys := []string{"t//dt=2/b"}
	for i := range 120 {
		keys = append(keys, fmt.Sprintf("t/dt=%d/a", i))
	}
	for _, key := range keys {
		must(t, f.Put(key, nil))
	}
	for _, q := range []origin.Query{{Prefix: "t/", Limit: 35}, {Prefix: "t/", Delimiter: "/", Limit: 35}} {
		want := origintest.Select(keys, q)
		var got []string
		for more := true; more; q.After = got[len(got)-1] {
			page, err := o.List(t.Context(), q)
			must(t, err)
			got, more = append(got, origintest.Keys(page.Entries)...), page.Truncated
		}
		if !slices.Equal(got, want) {
			t.Errorf("%+v gives %q", q, got)
		}
	}
}

func testFolderMarkers(t *testing.T, f folder) {
	must(t, f.Store.(container).put("t", nil, &azblob.UploadBufferOptions{Metadata: map[string]*string{"hdi_isfolder": new("true")}}))
	must(t, f.Put("t/part", []byte("x")))
	o := f.open(t, azure.New)
	if info, err := o.Stat(t.Context(), "t"); err != nil || !info.Mode.IsDir() {
		t.Errorf("the marker is %+v, %v", info, err)
	}
	if entries, err := o.ReadDir(t.Context(), ""); err != nil || len(entries) != 1 || !entries[0].Mode.IsDir() {
		t.Errorf("the root holds %+v, %v", entries, err)
	}
	if page, err := o.List(t.Context(), origin.Query{Limit: 9}); err != nil || !slices.Equal(origintest.Keys(page.Entries), []string{"t/part"}) {
		t.Errorf("the listing is %+v, %v", page, err)
	}
}

func testSignature(t *testing.T, f folder) {
	must(t, f.Put("file", []byte("x")))
	signature := f.Store.(container).signature(t)
	for signature, want := range map[string]error{signature: nil, strings.Replace(signature, "sig=", "sig=hunter22", 1): lake.ErrDenied} {
		f.options = "endpoint=http://" + azuriteAddress + "/" + azuriteAccount + "&credentials=" + writeFile(t, "login", "SharedAccessSignature="+signature)
		page, err := f.open(t, azure.New).List(t.Context(), origin.Query{Limit: 9})
		if !errors.Is(err, want) || err == nil && len(page.Entries) != 1 || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("got %+v, %v; want %v", page, err, want)
		}
	}
}
