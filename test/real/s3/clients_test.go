//go:build real

package s3_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/origin/origintest"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/hdfs"
	"github.com/lakecache/lakecache/test/minio"
)

// A client is a program, and the section of the docs whose code block sets it up.
type client struct {
	page, heading string
	tls           bool
	// read returns the same text for the same files, whichever bucket they are in.
	read func(s session, bucket string) string
	// write changes files under scratch/, and checks that the next read sees that.
	write func(s session, bucket string)
}

var clients = map[string]client{
	"DuckDB":   pythonClient("duckdb", "duckdb.md", "Settings", false),
	"pyarrow":  pythonClient("pyarrow", "clients.md", "pyarrow", false),
	"boto3":    pythonClient("boto3", "clients.md", "boto3", false),
	"boto3TLS": pythonClient("boto3", "clients.md", "boto3 over TLS", true),
	"AWSCLI":   {page: "clients.md", heading: "AWS CLI", read: awsRead, write: awsWrite},
	"rclone":   {page: "clients.md", heading: "rclone", read: rcloneRead, write: rcloneWrite},
}

func TestClients(t *testing.T) {
	server := minio.Start(t)
	bucket := server.MakeBucket(t, "lake")
	warehouse := startHDFS(t)
	files := t.TempDir()
	session{t: t}.run("python", "testdata/clients.py", "make", files)
	walk(t, files, func(key string, content []byte) {
		must(t, bucket.Put(key, content))
		must(t, warehouse.Put(key, content))
	})

	for name, c := range clients {
		t.Run(name, func(t *testing.T) {
			direct := c.session(t, server.Endpoint, minio.AccessKey, minio.SecretKey, os.DevNull)
			want := c.read(direct, "lake")
			if len(want) < 50 {
				t.Fatalf("the origin's answer is only %q", want)
			}

			meter := server.NewMeter(t)
			cache := startCache(t, c.tls, "lake="+bucket.URI(meter.Endpoint)+"&writable", "warehouse="+warehouse.uri)
			fetchedBytes := map[string]func() int64{
				"lake":      meter.ObjectBytes,
				"warehouse": func() int64 { return cache.Totals().GetOriginFetchedBytes() },
			}
			cached := c.session(t, cache.endpoint, keyID, keySecret, cache.caFile)
			for _, mount := range []string{"lake", "warehouse"} {
				for _, pass := range []string{"cold", "warm"} {
					before := fetchedBytes[mount]()
					if got := c.read(cached, mount); got != want {
						t.Errorf("%s, %s:\n%s\nand from the origin:\n%s", mount, pass, got, want)
					}
					if fetched := fetchedBytes[mount]() - before; (fetched == 0) != (pass == "warm") {
						t.Errorf("%s, %s: %d bytes came from the origin", mount, pass, fetched)
					}
				}
			}
			c.write(cached, "lake")
		})
	}
}

type hdfsFolder struct {
	hdfs.Folder
	uri string
}

func startHDFS(t *testing.T) hdfsFolder {
	servers, err := hdfs.Start(hdfs.Options{})
	must(t, err)
	t.Cleanup(servers.Stop)
	c, err := servers.Client()
	must(t, err)
	t.Cleanup(func() { c.Close() })
	return hdfsFolder{hdfs.Folder{Client: c, Root: "/warehouse"}, servers.URI + "/warehouse"}
}

func walk(t *testing.T, dir string, visit func(key string, content []byte)) {
	t.Helper()
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(key string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, key))
		visit(key, content)
		return err
	}))
}

// A session runs a client against one endpoint.
type session struct {
	t                    *testing.T
	settingsFile, caFile string
}

// session takes the client's settings from the docs, and puts in the endpoint and the key.
func (c client) session(t *testing.T, endpoint, id, secret, caFile string) session {
	page, err := os.ReadFile("../../../docs/engines/" + c.page)
	must(t, err)
	block := regexp.MustCompile("(?s)\n## " + c.heading + "\n.*?```(?:sql|python|ini)\n(.*?)```").FindSubmatch(page)
	if block == nil {
		t.Fatalf("%s has no settings under %q", c.page, c.heading)
	}
	_, address, _ := strings.Cut(endpoint, "://")
	settings := strings.NewReplacer(
		"https://127.0.0.1:7070", endpoint, "127.0.0.1:7070", address,
		"MY_KEY_ID", id, "MY_KEY_SECRET", secret, "/etc/lakecache/ca.crt", caFile,
	).Replace(string(block[1]))
	s := session{t: t, settingsFile: filepath.Join(t.TempDir(), "settings"), caFile: caFile}
	must(t, os.WriteFile(s.settingsFile, []byte(settings), 0o600))
	return s
}

// run starts a fresh process each time, as some clients have caches of their own.
func (s session) run(program string, args ...string) string {
	s.t.Helper()
	return s.runPath(cluster.Tool(s.t, "clients", "bin/"+program), args...)
}

func (s session) runPath(path string, args ...string) string {
	s.t.Helper()
	cmd, program := exec.CommandContext(s.t.Context(), path, args...), filepath.Base(path)
	cmd.Env = []string{
		"HOME=" + s.t.TempDir(), "PATH=" + filepath.Dir(cmd.Path) + ":/usr/bin:/bin", "LANG=C.UTF-8", "AWS_EC2_METADATA_DISABLED=true",
	}
	if program == "aws" {
		cmd.Env = append(cmd.Env, "AWS_CONFIG_FILE="+s.settingsFile)
	}
	if s.caFile != "" {
		cmd.Env = append(cmd.Env, "SSL_CERT_FILE="+s.caFile) // for Python's own urllib
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%s %q: %v\n%s", program, args, err, &stderr)
	}
	return string(out)
}

func pythonClient(name, page, heading string, tls bool) client {
	return client{
		page: page, heading: heading, tls: tls,
		read: func(s session, bucket string) string {
			return s.run("python", "testdata/clients.py", name+"_read", s.settingsFile, bucket)
		},
		write: func(s session, bucket string) {
			s.run("python", "testdata/clients.py", name+"_write", s.settingsFile, bucket)
		},
	}
}

func (s session) aws(args ...string) string {
	return s.run("aws", append([]string{"--profile", "lakecache", "s3"}, args...)...)
}

func (s session) rclone(args ...string) string {
	return s.run("rclone", append([]string{"--config", s.settingsFile, "--retries", "1"}, args...)...)
}

// digest names the files in a folder, each with a hash of its content.
func (s session) digest(dir string) string {
	var text strings.Builder
	walk(s.t, dir, func(key string, content []byte) { fmt.Fprintf(&text, "%s %x\n", key, sha256.Sum256(content)) })
	return text.String()
}

func awsRead(s session, bucket string) string {
	dir := s.t.TempDir()
	s.aws("sync", "s3://"+bucket+"/sales", dir)
	return s.digest(dir)
}

func rcloneRead(s session, bucket string) string {
	dir := s.t.TempDir()
	s.rclone("copy", "--multi-thread-cutoff", "4M", "lakecache:"+bucket+"/sales", dir)
	return s.digest(dir)
}

// roundTrip checks that a small and a large file come back as they were sent.
func (s session) roundTrip(sendAndFetch func(from, to string)) {
	from, to := s.t.TempDir(), s.t.TempDir()
	must(s.t, os.WriteFile(filepath.Join(from, "a b+c"), []byte("small"), 0o644))
	must(s.t, os.WriteFile(filepath.Join(from, "large"), origintest.Bytes(1, 11<<20), 0o644))
	sendAndFetch(from, to)
	if sent, got := s.digest(from), s.digest(to); got != sent {
		s.t.Errorf("sent:\n%sgot:\n%s", sent, got)
	}
}

func awsWrite(s session, bucket string) {
	s.roundTrip(func(from, to string) {
		first, second := "s3://"+bucket+"/scratch/aws/1", "s3://"+bucket+"/scratch/aws/2"
		s.aws("sync", from, first)
		s.aws("mv", "--recursive", first, second)
		s.aws("sync", second, to)
	})
}

func rcloneWrite(s session, bucket string) {
	s.roundTrip(func(from, to string) {
		first, second := "lakecache:"+bucket+"/scratch/rclone/1", "lakecache:"+bucket+"/scratch/rclone/2"
		s.rclone("copy", "--s3-upload-cutoff", "6M", from, first)
		s.rclone("move", first, second)
		s.rclone("copy", second, to)
	})
}
