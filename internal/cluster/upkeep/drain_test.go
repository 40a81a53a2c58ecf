package upkeep_test

import (
	"encoding/binary"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/pattern"
)

func (m *member) drain(id string, action api.DrainAction) *api.DrainResponse {
	m.site.t.Helper()
	progress := new(api.DrainResponse)
	m.call("/v1/drain", &api.DrainRequest{Node: id, Action: action}, progress)
	return progress
}

// drainFully calls meanwhile again and again until the node is drained.
func (m *member) drainFully(id string, meanwhile func()) *api.DrainResponse {
	m.site.t.Helper()
	progress := m.drain(id, api.DrainAction_DRAIN_ACTION_START)
	cluster.Eventually(m.site.t, id+" is drained", func() bool {
		meanwhile()
		progress = m.drain(id, api.DrainAction_DRAIN_ACTION_STATUS)
		return progress.GetState() == api.DrainState_DRAIN_STATE_DRAINED
	})
	return progress
}

func TestADrainCostsNoOriginReadAndCanBeUndone(t *testing.T) {
	s := newSite(t, "--replica-percent=0")
	a, _, c := s.node("a"), s.node("b"), s.node("c")
	router := s.router()
	a.warm()
	held := c.status().GetFiles() * fileBytes

	progress := router.drainFully("c", func() { s.equal("fetched during the drain", a.pass(), 0) })
	if held == 0 || progress.GetTotalBytes() != held || progress.GetDoneBytes() != held || progress.GetCopiedBytes() != held || c.Ready() {
		t.Errorf("c held %d bytes, and ends with %v, ready: %v", held, progress, c.Ready())
	}
	s.agree(2)

	c.drain("", api.DrainAction_DRAIN_ACTION_CANCEL)
	s.agree(3)
	cluster.Eventually(t, "c is ready again", c.Ready)
	s.equal("copied by a second drain", a.drainFully("c", func() {}).GetCopiedBytes(), 0)
	s.equal("fetched in all", s.fetched(), setBytes)
	c.stop()
	s.equal("fetched without c", a.pass(), 0)
}

func TestADrainSkipsWhatTheOriginHasReplaced(t *testing.T) {
	s := newSite(t)
	a := s.node("a")
	for path, want := range map[string]string{`"a"`: "no other node", `"nobody"`: "no live node"} {
		if status, answer := s.do(a.routes(), "/v1/drain", "", []byte(`{"action": 1, "node": `+path+`}`)); status == http.StatusOK || !strings.Contains(string(answer), want) {
			t.Errorf("draining %s gives %d %s", path, status, answer)
		}
	}
	a.warm()
	s.check(pattern.Write(filepath.Join(s.dir, "lake"), key(0), 1, fileBytes))
	b := s.node("b")
	progress := a.drainFully("", func() {})
	s.equal("skipped", progress.GetSkippedBytes(), fileBytes)
	s.equal("copied", progress.GetCopiedBytes(), setBytes-fileBytes)
	s.equal("fetched by b", b.status().GetOriginFetchedBytes(), 0)
}

// parquetFile returns a file with no rows, padded so that its footer is kept apart from its pages.
func parquetFile() []byte {
	footer := []byte("\x15\x02" + "\x19\x2c" + "\x48\x01r\x15\x02\x00" + "\x15\x02\x25\x00\x18\x01x\x00" + "\x16\x00" + "\x19\x0c" + "\x00")
	data := append(append([]byte("PAR1"), make([]byte, 1<<20)...), footer...)
	return append(binary.LittleEndian.AppendUint32(data, uint32(len(footer))), "PAR1"...)
}

func TestFootersAreHandedOverAndPurged(t *testing.T) {
	s := newSite(t)
	s.check(os.WriteFile(filepath.Join(s.dir, "lake/db/sales/p"), parquetFile(), 0o644))
	time.Sleep(pattern.Settle)
	readFooter := func(m *member) int64 {
		m.call("/v1/footer?path=lake/db/sales/p", nil, new(api.FooterResponse))
		return m.status().GetOriginFetchedBytes()
	}
	a := s.node("a")
	once := readFooter(a)
	b := s.node("b")
	if progress := a.drainFully("a", func() {}); progress.GetCopiedBytes() == 0 {
		t.Errorf("the drain ends with %v", progress)
	}
	a.stop()
	s.equal("fetched by the inheritor", readFooter(b), 0)
	b.purge("lake/db/sales", "")
	s.equal("fetched after a purge", readFooter(b), once)
}

func TestOnlyAForcedDrainLeavesAFullHeir(t *testing.T) {
	s := newSite(t, "--replica-percent=0")
	a := s.node("a")
	a.warm()
	b := s.node("b", "--min-free=900TB")
	outcome := func(action api.DrainAction) *api.DrainResponse {
		progress := a.drain("", action)
		cluster.Eventually(t, "the drain ends", func() bool {
			progress = a.drain("", api.DrainAction_DRAIN_ACTION_STATUS)
			return progress.GetState() >= api.DrainState_DRAIN_STATE_DRAINED
		})
		return progress
	}
	if p := outcome(api.DrainAction_DRAIN_ACTION_START); p.GetState() != api.DrainState_DRAIN_STATE_FAILED || !strings.Contains(p.GetError(), "--force") {
		t.Errorf("a plain drain ends with %v", p)
	}
	if p := outcome(api.DrainAction_DRAIN_ACTION_FORCE); p.GetState() != api.DrainState_DRAIN_STATE_DRAINED || strings.Count(p.GetError(), "b is full") != 1 {
		t.Errorf("a forced drain ends with %v", p)
	}
	s.agree(1)
	if status, answer := s.do(b.routes(), "/v1/drain", "", []byte(`{"action": "DRAIN_ACTION_FORCE"}`)); !strings.Contains(string(answer), "no other node") {
		t.Errorf("forcing the last node gives %d %s", status, answer)
	}
}
