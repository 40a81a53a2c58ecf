package upkeep_test

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/pattern"
)

const (
	mib        = 1 << 20
	chunkBytes = 16 << 10

	sparseFiles = 6
	// sparseBytes is what readSparsely leaves of each file: five chunks, in three pages.
	sparseBytes = 5 * chunkBytes
)

func sparseKey(i int) string { return fmt.Sprint("db/wide/f", i) }

// newSparseSite has pages of the usual size, and files of which only a little is read.
func newSparseSite(t *testing.T, flags ...string) *site {
	s := newSite(t, append(flags, "--page-size=1MiB")...)
	for i := range sparseFiles {
		s.check(pattern.Write(filepath.Join(s.dir, "lake"), sparseKey(i), 0, 6*mib))
	}
	time.Sleep(pattern.Settle)
	return s
}

func (m *member) readRange(key string, off, n int64) {
	s := m.site
	s.t.Helper()
	request, err := http.NewRequest(http.MethodGet, "http://"+m.Self().HTTP+"/lake/"+key, nil)
	s.check(err)
	request.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", off, off+n-1))
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	s.check(err)
	defer response.Body.Close()
	if data, err := io.ReadAll(response.Body); err != nil || int64(len(data)) != n || !pattern.Matches(key, 0, off, data) {
		s.t.Fatalf("%s at %d gives %d, %v and %d bytes that aren't the file's", key, off, response.StatusCode, err, len(data))
	}
}

// readSparsely goes backwards, so that nothing is prefetched. It returns what the nodes fetched.
func (m *member) readSparsely() int64 {
	before := m.site.fetched()
	for i := range sparseFiles {
		m.readRange(sparseKey(i), 4*mib+32*chunkBytes, 2*chunkBytes)
		m.readRange(sparseKey(i), 4*mib+100, 100)
		m.readRange(sparseKey(i), 2*mib-100, 200)
	}
	return m.site.fetched() - before
}

// waitForSparse waits until locate shows that the nodes hold so many bytes in all, and so many as replicas.
func (m *member) waitForSparse(wantBytes, wantReplicaBytes int64) {
	s := m.site
	s.t.Helper()
	var bytes, replicaBytes int64
	defer func() {
		s.equal("bytes held", bytes, wantBytes)
		s.equal("bytes of replicas", replicaBytes, wantReplicaBytes)
	}()
	cluster.Eventually(s.t, "the nodes hold the right bytes", func() bool {
		bytes, replicaBytes = 0, 0
		for i := range sparseFiles {
			for _, h := range m.locate(sparseKey(i)).GetSections()[0].GetHolders() {
				bytes, replicaBytes = bytes+h.GetBytes(), replicaBytes+h.GetReplicaBytes()
			}
		}
		return bytes == wantBytes && replicaBytes == wantReplicaBytes
	})
}

func TestReplicasOfPartialPagesGoByTheirBytes(t *testing.T) {
	// The share has room for all that is read, and not for one whole page.
	s := newSparseSite(t, "--replica-hits=1", "--capacity=100MiB", "--replica-percent=1")
	const all = sparseFiles * sparseBytes
	a, b := s.node("a"), s.node("b")
	s.equal("fetched at first", a.readSparsely(), all)
	a.waitForSparse(all, 0)
	own := s.total("lakecache_used_bytes")
	cluster.Eventually(t, "all that is held is hot, and has been sent", func() bool {
		a.readSparsely() // which makes no hits until the pages are a second old
		return s.total("lakecache_hot_bytes") >= all && s.total("lakecache_replica_sent_bytes_total") == all
	})
	a.waitForSparse(2*all, all)
	if hot := s.total("lakecache_hot_bytes"); hot > 2*all { // replicas that are read get hot too
		t.Errorf("%d bytes are hot, which is more than is held", hot)
	}
	charged, used := s.total("lakecache_replica_bytes"), s.total("lakecache_used_bytes")-own
	if charged < used*3/4 || charged > used*5/4 {
		t.Errorf("replicas are charged %d bytes, and take %d", charged, used)
	}
	s.equal("fetched in all", s.fetched(), all)

	b.stop()
	s.equal("fetched without b", a.readSparsely(), 0)
	s.node("b").waitForSparse(2*all, all)
}

func TestADrainHandsOverPartialPages(t *testing.T) {
	s := newSparseSite(t, "--replica-percent=0")
	const all = sparseFiles * sparseBytes
	a := s.node("a")
	a.readSparsely()
	a.waitForSparse(all, 0)
	progress := s.node("b").drainFully("a", func() {})
	s.equal("total", progress.GetTotalBytes(), all)
	s.equal("copied", progress.GetCopiedBytes(), all)
	s.equal("skipped", progress.GetSkippedBytes(), 0)
	s.equal("fetched in all", s.fetched(), all)
	a.stop()
	s.equal("fetched by the inheritor", s.members[0].readSparsely(), 0)
	s.members[0].waitForSparse(all, 0)
}
