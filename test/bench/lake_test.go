//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/lakecache/lakecache/test/minio"
)

// A distantLake is a real MinIO behind a link.
//
// A cold turn needs files that no cache has seen, and making real copies would keep the disk busy.
// So each table is stored once, as TABLE_copy0000, and the link shows it under every other number
// too, and in a bucket of any name.
type distantLake struct {
	*link
	address string
	store   *minio.Server
	bucket  minio.Folder
	// copies counts those handed out, by table.
	copies map[string]int
}

const original = "_copy0000"

var copySuffix = regexp.MustCompile(`_copy\d{4}`)

func newLake(b *testing.B, over *link) *distantLake {
	l := &distantLake{link: over, store: minio.Start(b), copies: map[string]int{}}
	l.bucket = l.store.MakeBucket(b, "lake")
	// Neither a changed name nor one of nginx's slices can keep a client's signature.
	_, err := l.store.Client.PutBucketPolicy(b.Context(), &s3.PutBucketPolicyInput{Bucket: aws.String("lake"), Policy: aws.String(`{
		"Version": "2012-10-17",
		"Statement": [{"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"], "Resource": ["arn:aws:s3:::lake", "arn:aws:s3:::lake/*"]}]}`)})
	check(b, err)
	l.address = l.serve(b, l.proxy())
	return l
}

// storeAddress is the way around the link.
func (l *distantLake) storeAddress() string { return strings.TrimPrefix(l.store.Endpoint, "http://") }

// newCopy returns the folder of a copy of a table that nobody has read.
func (l *distantLake) newCopy(b *testing.B, s source) string {
	folder := "sales.db/" + s.name()
	if l.copies[folder] == 0 {
		dir := generate(b, s)
		files, err := os.ReadDir(dir)
		check(b, err)
		for _, f := range files {
			content, err := os.ReadFile(filepath.Join(dir, f.Name()))
			check(b, err)
			check(b, l.bucket.Put(folder+original+"/"+f.Name(), content))
		}
	}
	l.copies[folder]++
	return fmt.Sprintf("%s_copy%04d", folder, l.copies[folder])
}

func (l *distantLake) proxy() http.Handler {
	shared := httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			_, key, _ := strings.Cut(r.In.URL.Path[1:], "/")
			u := r.Out.URL
			u.Scheme, u.Host, u.RawPath = "http", l.storeAddress(), ""
			u.Path, u.RawQuery = "/lake/"+copySuffix.ReplaceAllString(key, original), copySuffix.ReplaceAllString(u.RawQuery, original)
			r.Out.Header.Del("Authorization")
			r.Out.Header.Del("Accept-Encoding")
		},
		Transport:  &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true},
		BufferPool: new(bufferPool),
		ErrorLog:   log.New(io.Discard, "", 0), // engines abandon streams
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		proxy := shared
		if suffix := copySuffix.FindString(r.URL.RawQuery); suffix != "" {
			proxy.ModifyResponse = func(listing *http.Response) error {
				defer listing.Body.Close()
				text, err := io.ReadAll(listing.Body)
				listing.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(text, []byte(original), []byte(suffix))))
				return err
			}
		}
		proxy.ServeHTTP(w, r)
	})
}

// A bufferPool has large buffers, so that the proxy takes little CPU from the contenders.
type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, 256<<10)
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put(&buffer) }
