// Package minio runs a real MinIO server on loopback for the length of a test.
// "test/install.sh clients" installs it.
package minio

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/lakecache/lakecache/test/cluster"
)

// The server's credentials and region.
const (
	AccessKey = "minio-test"
	SecretKey = "minio-test-secret"
	Region    = "us-east-1"
)

// A Server is a running MinIO.
type Server struct {
	// Endpoint is its URL, such as "http://127.0.0.1:9000".
	Endpoint string
	// Client has all rights on it.
	Client *s3.Client
	// Stop kills it, and returns once it has gone. The end of the test does that too.
	Stop func()
}

// Start returns an empty server that is ready for requests. Env holds further settings, as NAME=VALUE.
func Start(t testing.TB, env ...string) *Server {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := l.Addr().String()
	l.Close() // MinIO can't be handed a socket, nor asked which port it got

	dir := t.TempDir()
	var log bytes.Buffer
	cmd := exec.Command(cluster.Tool(t, "clients", "bin/minio"), "server", "--quiet", "--address", address, filepath.Join(dir, "data"))
	cmd.Stdout, cmd.Stderr = &log, &log
	cmd.Env = []string{
		"HOME=" + dir, "MINIO_ROOT_USER=" + AccessKey, "MINIO_ROOT_PASSWORD=" + SecretKey,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CI_CD=on",
	}
	cmd.Env = append(cmd.Env, env...)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // it ends by being killed
	}()
	stop := func() {
		_ = cmd.Process.Kill() // fails only if it has exited
		<-exited
	}
	t.Cleanup(func() {
		stop()
		if t.Failed() && log.Len() > 0 {
			t.Logf("MinIO's output:\n%s", &log)
		}
	})

	s := &Server{Endpoint: "http://" + address, Stop: stop}
	s.Client = NewClient(s.Endpoint, AccessKey, SecretKey)
	for deadline := time.After(time.Minute); !s.ready(); {
		select {
		case <-exited:
			t.Fatal("MinIO exited")
		case <-deadline:
			t.Fatal("MinIO didn't become ready")
		case <-time.After(50 * time.Millisecond):
		}
	}
	return s
}

func (s *Server) ready() bool {
	resp, err := http.Get(s.Endpoint + "/minio/health/cluster")
	if err != nil {
		return false
	}
	resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

// NewClient returns an S3 client that talks only to the endpoint, and doesn't retry.
func NewClient(endpoint, accessKey, secretKey string) *s3.Client {
	return s3.New(s3.Options{
		BaseEndpoint: &endpoint,
		UsePathStyle: true,
		Region:       Region,
		Credentials:  credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
		Retryer:      aws.NopRetryer{},
	})
}

// Env returns the variables that give a process the server's credentials, and keep the AWS SDKs
// from looking for any others.
func Env() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey, "AWS_SESSION_TOKEN=", "AWS_REGION=" + Region,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_PROFILE=", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

// Setenv sets [Env] in this process until the test ends.
func Setenv(t testing.TB) {
	for _, variable := range Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

// A Folder is a bucket, or a folder in one. Its methods go straight to the server.
type Folder struct {
	server *Server
	Bucket string
	// Prefix is empty, or ends in a slash.
	Prefix string
}

// MakeBucket makes a bucket.
func (s *Server) MakeBucket(t testing.TB, name string) Folder {
	t.Helper()
	if _, err := s.Client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &name}); err != nil {
		t.Fatal(err)
	}
	return Folder{server: s, Bucket: name}
}

// Sub returns a folder in f.
func (f Folder) Sub(name string) Folder {
	f.Prefix += name + "/"
	return f
}

// URI returns what mounts f through an endpoint: the server's own, or a [Meter]'s.
// More options may be appended after "&".
func (f Folder) URI(endpoint string) string {
	return fmt.Sprintf("s3://%s/%s?endpoint=%s", f.Bucket, f.Prefix, endpoint)
}

// Put creates or overwrites an object.
func (f Folder) Put(key string, data []byte) error {
	_, err := f.server.Client.PutObject(context.Background(), &s3.PutObjectInput{
		Bucket: &f.Bucket, Key: aws.String(f.Prefix + key), Body: bytes.NewReader(data),
	})
	return err
}

// Get returns an object's content.
func (f Folder) Get(key string) ([]byte, error) {
	out, err := f.server.Client.GetObject(context.Background(), &s3.GetObjectInput{Bucket: &f.Bucket, Key: aws.String(f.Prefix + key)})
	if err != nil {
		return nil, err
	}
	defer out.Body.Close()
	var content bytes.Buffer
	_, err = content.ReadFrom(out.Body)
	return content.Bytes(), err
}

// Delete deletes an object.
func (f Folder) Delete(key string) error {
	_, err := f.server.Client.DeleteObject(context.Background(), &s3.DeleteObjectInput{Bucket: &f.Bucket, Key: aws.String(f.Prefix + key)})
	return err
}
