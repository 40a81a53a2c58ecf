//go:build k8s && linux

package k8s

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/test/minio"
)

func (s *site) localFirst(t *testing.T) {
	for _, name := range machines {
		callFrom(t, name)
		if served := s.readThroughService(t); !slices.Equal(served, []string{name}) {
			t.Errorf("calls from %s went to %v", name, served)
		}
	}

	callFrom(t, home)
	kubectl(t, "taint", "node", home, "no-cache:NoSchedule")
	kubectl(t, "delete", "pod", pods(t, "node")[home].Metadata.Name)
	if served := s.readThroughService(t); !slices.Equal(served, without(home)) {
		t.Errorf("with no pod on %s, its calls went to %v", home, served)
	}
	kubectl(t, "taint", "node", home, "no-cache-")
	s.awaitRing(t, machines)
	awaitRollout(t, "daemonset/lakecache")
}

// s3Reader returns a function that checks a busy file through the Service, with a new connection and no retry.
func (s *site) s3Reader(t *testing.T) func(path string) error {
	scheme := "http://"
	if s.tls != nil {
		scheme = "https://"
	}
	service := minio.NewClient(scheme+serviceIP(t, "lakecache")+":7070", s.keyID, s.keySecret)
	return func(path string) error {
		bucket, key, _ := strings.Cut(path, "/")
		object, err := service.GetObject(t.Context(), &s3.GetObjectInput{Bucket: aws.String(bucket), Key: aws.String(key)}, func(o *s3.Options) {
			o.HTTPClient = &http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: s.tls}}
		})
		if err != nil {
			return err
		}
		defer object.Body.Close()
		got, err := io.ReadAll(object.Body)
		if err == nil && !bytes.Equal(got, s.busy[path]) {
			return fmt.Errorf("%s: wrong bytes", path)
		}
		return err
	}
}

// underLoad reads the busy table while do runs, with the Go client and through the Service.
func (s *site) underLoad(t *testing.T, do func()) {
	s.busy.repeatDuring(t, "S3", 200*time.Millisecond, s.s3Reader(t), func() { s.busy.readDuring(t, s.client, do) })
}

// readThroughService reads the busy table over S3, and returns the machines that served it.
func (s *site) readThroughService(t *testing.T) []string {
	t.Helper()
	read, before := s.s3Reader(t), servedBytes(t)
	for path := range s.busy {
		check(t, read(path))
	}
	after := servedBytes(t)
	maps.DeleteFunc(after, func(name string, n int64) bool { return n == before[name] })
	return slices.Sorted(maps.Keys(after))
}

// servedBytes returns what each machine's node has given to clients.
func servedBytes(t *testing.T) map[string]int64 {
	t.Helper()
	secret := get(t, "secret/lakecache-cluster", "{{base64decode .data.secret}}")
	served := map[string]int64{}
	for name, p := range pods(t, "node") {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+p.Status.PodIP+":7073/v1/status", nil)
		check(t, err)
		request.Header.Set("Authorization", "Bearer "+secret)
		response, err := http.DefaultClient.Do(request)
		check(t, err)
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		check(t, err)
		var status api.StatusResponse
		check(t, protojson.Unmarshal(body, &status))
		served[name] = status.GetCacheBytes() + status.GetPeerBytes() + status.GetOriginBytes()
	}
	return served
}

func serviceIP(t *testing.T, name string) string {
	t.Helper()
	return get(t, "service/"+name, "{{.spec.clusterIP}}")
}
