package node_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/lakecache/lakecache/internal/ledger"
	"github.com/lakecache/lakecache/lake"
)

func (m *member) lastDay() ledger.Summary {
	return m.Ledger().Since(ledger.Floor(time.Now().Add(-24*time.Hour), time.Now()))
}

func TestTheLedgerHasAllThatTheOriginGaveAndOutlastsARestart(t *testing.T) {
	w := newWorld(t)
	m := w.start("a")
	read, warmed := w.table("read", 4), w.table("warmed", 2)
	m.scan(t, read, lake.ForClient)
	m.scan(t, read, lake.ForClient)
	m.scan(t, warmed, lake.Upkeep)

	tables := w.restart(m).lastDay().Tables
	cost := tables.Sum().Cost()
	equal(t, "bytes fetched", cost.Bytes, w.bytes.Load())
	equal(t, "requests sent", cost.Requests, lake.Calls{lake.CallGet: w.reads.Load(), lake.CallHead: w.stats.Load()})
	equal(t, "bytes served", tables["lake/s/read"].Served.Bytes, 2*4*scanFilePages*page)
	equal(t, "bytes warmed", tables["lake/s/warmed"].Cost().Bytes, 2*scanFilePages*page)
	equal(t, "bytes served by warming", tables["lake/s/warmed"].Served.Bytes, 0)
}

// The node's recent figures have room for 1,000 clients.
func TestTheLedgerLosesNoReadToAFloodOfClients(t *testing.T) {
	w := newWorld(t)
	m := w.start("a")
	w.write("s/t/f", 10)
	for i := range 1500 {
		if _, _, err := m.try(t.Context(), lake.Request{Path: "lake/s/t/f", Client: fmt.Sprint(i)}, 0, -1); err != nil {
			t.Fatal(err)
		}
	}
	equal(t, "bytes served to keys", m.lastDay().Keys.Sum().Served.Bytes, 15000)
}

// A file of unknown length is taken to be small, so the first request asks for more than is read of a large one.
func TestTheLedgerCountsAnAnswerThatIsClosedEarly(t *testing.T) {
	w := newWorld(t)
	m := w.start("a", w.onS3)
	m.get(t, at("lake/s/t/f"), w.write("s/t/f", 4<<20), 0, 100)
	m = w.restart(m)
	equal(t, "bytes sent", m.lastDay().Tables.Sum().Cost().Bytes, 1<<20)
}
