//go:build real

// Package release_test runs the last release's programs beside this checkout's, in front of a real MinIO.
package release_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/minio"
	"github.com/lakecache/lakecache/test/pattern"
	"github.com/lakecache/lakecache/test/table"
)

const (
	pageBytes = 1 << 20
	// There are so many files of each kind that each of three nodes owns some.
	files = 10

	wholeBytes  = 2*pageBytes + 12_345 // a file that is read whole
	sparseBytes = 6 * pageBytes        // one of which only a few ranges are read
	rangeBytes  = 40_000

	parquetKey = "db/parquet/part-00000"
)

func wholeKey(i int) string  { return fmt.Sprint("db/whole/f", i) }
func sparseKey(i int) string { return fmt.Sprint("db/sparse/f", i) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// An origin is a bucket of such files, and one Parquet file.
type origin struct {
	server *minio.Server
	bucket minio.Folder
}

func newOrigin(t *testing.T) origin {
	o := origin{server: minio.Start(t)}
	o.bucket = o.server.MakeBucket(t, "lake")
	for i := range files {
		check(t, o.bucket.Put(wholeKey(i), pattern.Bytes(wholeKey(i), 0, 0, wholeBytes)))
		check(t, o.bucket.Put(sparseKey(i), pattern.Bytes(sparseKey(i), 0, 0, sparseBytes)))
	}
	dir := t.TempDir()
	table.Write(t, dir, table.Shape{Files: 1, Groups: 4, Rows: 1000, NoteBytes: 1000})
	parquet, err := os.ReadFile(filepath.Join(dir, "part-00000"))
	check(t, err)
	check(t, o.bucket.Put(parquetKey, parquet))
	return o
}

// A site is a cluster with no nodes yet, and a meter of what it reads from the origin.
type site struct {
	*cluster.Cluster
	t     *testing.T
	meter *minio.Meter
}

func (o origin) newSite(t *testing.T, flags ...string) *site {
	s := &site{t: t, meter: o.server.NewMeter(t)}
	// The tests count bytes, so a peer that is only short of CPU mustn't be taken for frozen.
	s.Cluster = cluster.New(t, append([]string{"--mount", "lake=" + o.bucket.URI(s.meter.Endpoint), "--capacity=1GiB", "--stall-timeout=1m"}, flags...)...)
	s.Env = minio.Env()
	return s
}

func (s *site) get(m *cluster.Member, key string, off, n int64) {
	s.t.Helper()
	status, data := s.Do(http.MethodGet, s.URL(m.HTTP, "/lake/"+key), nil, "Range", fmt.Sprintf("bytes=%d-%d", off, off+n-1))
	if status != http.StatusPartialContent || !bytes.Equal(data, pattern.Bytes(key, 0, off, n)) {
		s.t.Fatalf("%s at %d on %s: status %d, and %d bytes that aren't the file's: %.200q", key, off, m.ID, status, len(data), data)
	}
}

func (s *site) readWhole(m *cluster.Member) {
	s.t.Helper()
	for i := range files {
		s.get(m, wholeKey(i), 0, wholeBytes)
	}
}

// readSparse reads two ranges of one page and one across two others, backwards so that nothing is prefetched.
func (s *site) readSparse(m *cluster.Member) {
	s.t.Helper()
	for i := range files {
		for _, off := range []int64{4*pageBytes + 500_000, 4 * pageBytes, 2*pageBytes - rangeBytes/2} {
			s.get(m, sparseKey(i), off, rangeBytes)
		}
	}
}

func (s *site) readFooter(m *cluster.Member) {
	s.t.Helper()
	m.Call("/v1/footer?path=lake/"+parquetKey, nil, new(api.FooterResponse))
}

func (s *site) readAll(m *cluster.Member) {
	s.t.Helper()
	s.readWhole(m)
	s.readSparse(m)
	s.readFooter(m)
}

// warm reads everything through m, and waits until the pages and the footer are on disk.
func (s *site) warm(m *cluster.Member) {
	s.t.Helper()
	s.readAll(m)
	s.waitForPages(files*(3+3) + 1)
}

func (s *site) waitForPages(atLeast int64) {
	s.t.Helper()
	cluster.Eventually(s.t, "the pages are stored", func() bool {
		var inFlight int64
		for _, m := range s.Live() {
			inFlight += m.Series("lakecache_in_flight_bytes")
		}
		return inFlight == 0 && s.Totals().GetPages() >= atLeast
	})
}

// free fails the test if do reads a byte from the origin.
func (s *site) free(what string, do func()) {
	s.t.Helper()
	before := s.meter.ObjectBytes()
	if do(); s.meter.ObjectBytes() != before {
		s.t.Errorf("%s read %d bytes from the origin", what, s.meter.ObjectBytes()-before)
	}
}

// A holding is the bytes that a node has of some files, and the part of them that is replicas.
type holding struct{ bytes, replicaBytes int64 }

func (s *site) holding(m *cluster.Member, key func(int) string) (h holding) {
	s.t.Helper()
	for i := range files {
		var file api.LocateResponse
		cluster.Eventually(s.t, m.ID+" says what it holds", func() bool {
			m.Call("/v1/locate?path=lake/"+key(i), nil, &file)
			return !slices.Contains(file.GetMissing(), m.ID)
		})
		for _, holder := range file.GetSections()[0].GetHolders() {
			if holder.GetId() == m.ID {
				h.bytes, h.replicaBytes = h.bytes+holder.GetBytes(), h.replicaBytes+holder.GetReplicaBytes()
			}
		}
	}
	return h
}
