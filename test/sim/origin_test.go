//go:build linux

package sim

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A store is the origin: as much of S3 as a node uses. It tells the model all that it does.
type store struct {
	model *model
	// machineAt names the machine that has an IP.
	machineAt func(ip string) string

	mu      sync.Mutex
	mishaps []*mishap
}

// A mishap is a fault of the requests that it matches.
type mishap struct {
	matches func(machine string, r *http.Request) bool
	// spoil answers in place of serve, or calls it.
	spoil   func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc)
	touched atomic.Int64
}

func (s *store) impose(m *mishap) (lift func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mishaps = append(s.mishaps, m)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.mishaps = slices.DeleteFunc(slices.Clone(s.mishaps), func(other *mishap) bool { return other == m })
	}
}

func (s *store) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ip, _, _ := net.SplitHostPort(r.RemoteAddr)
	machine := s.machineAt(ip)
	serve := func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, machine) }
	s.mu.Lock()
	mishaps := s.mishaps
	s.mu.Unlock()
	for _, m := range mishaps {
		if inner := serve; m.matches(machine, r) {
			serve = func(w http.ResponseWriter, r *http.Request) { m.touched.Add(1); m.spoil(w, r, inner) }
		}
	}
	// The time before the store acts, and after, is what lets requests overtake each other.
	time.Sleep(rand.N(10 * time.Millisecond))
	serve(w, r)
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>simulated</Message></Error>", code)
}

func (s *store) serve(w http.ResponseWriter, r *http.Request, machine string) {
	defer time.Sleep(rand.N(10 * time.Millisecond))
	name := strings.TrimPrefix(r.URL.Path, "/")
	switch f := s.model.files[name]; {
	case r.URL.Query().Has("list-type"):
		s.list(w, strings.TrimSuffix(name, "/"), r.URL.Query().Get("prefix"))
	case f == nil:
		refuse(w, http.StatusNotFound, "NoSuchKey")
	case r.Method == http.MethodPut:
		if data, err := io.ReadAll(r.Body); err == nil {
			w.Header().Set("ETag", `"`+s.model.commit(f, present(data), machine).tag+`"`)
		}
	case r.Method == http.MethodDelete:
		s.model.commit(f, state{status: http.StatusNotFound}, machine)
		w.WriteHeader(http.StatusNoContent)
	default:
		switch v := s.model.answer(f, machine, r.Method); v.status {
		case http.StatusNotFound:
			refuse(w, v.status, "NoSuchKey")
		case http.StatusForbidden:
			refuse(w, v.status, "AccessDenied")
		default:
			w.Header().Set("ETag", `"`+v.tag+`"`)
			w.Header().Set("Content-Type", "application/octet-stream")
			http.ServeContent(w, r, "", v.at, bytes.NewReader(v.data))
		}
	}
}

// A listing is S3's answer to ListObjectsV2, for a folder that holds no other.
type listing struct {
	XMLName  xml.Name `xml:"ListBucketResult"`
	Contents []listed
}

type listed struct {
	Key, ETag, LastModified string
	Size                    int
}

func (s *store) list(w http.ResponseWriter, bucket, prefix string) {
	var answer listing
	for _, key := range keys() {
		if !strings.HasPrefix(key, prefix) {
			continue
		}
		if v := s.model.list(s.model.files[bucket+"/"+key]); v.status != http.StatusNotFound {
			answer.Contents = append(answer.Contents, listed{key, `"` + v.tag + `"`, v.at.UTC().Format(time.RFC3339), len(v.data)})
		}
	}
	_ = xml.NewEncoder(w).Encode(answer) // the node may have left
}
