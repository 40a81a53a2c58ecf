package node_test

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
)

// three starts three nodes, and returns them in the order in which they prefer lake/f.
func three(w *world, options ...func(*node.Config)) (first, second, third *member) {
	for _, id := range []string{"a", "b", "c"} {
		w.start(id, options...)
	}
	choices := w.choices("lake/f")
	return choices[0], choices[1], choices[2]
}

func TestTheClusterHoldsOneCopy(t *testing.T) {
	w := newWorld(t)
	first, second, third := three(w)
	data := w.write("f", 10*page)
	third.expect(t, at("lake/f"), data, lake.MissCold)
	first.expect(t, at("lake/f"), data, lake.FromCache)
	second.expect(t, at("lake/f"), data, lake.FromPeer)

	size := int64(len(data))
	equal(t, "origin bytes", w.bytes.Load(), size)
	for m, want := range map[*member][5]int64{first: {10, size, 0, 0, size}, second: {0, 0, size, 0, 0}, third: {0, 0, 0, size, 0}} {
		s := m.Status()
		equal(t, "pages; cache, peer, origin and fetched bytes",
			[5]int64{s.Pages, s.Served.CacheBytes(), s.Served.PeerBytes(), s.Served.OriginBytes(), s.OriginFetchedBytes}, want)
	}
}

func TestEachSectionHasItsOwner(t *testing.T) {
	w := newWorld(t)
	first, _, _ := three(w)
	data := w.write("f", lake.SectionBytes+page)
	got, _, err := first.try(t.Context(), at("lake/f"), lake.SectionBytes-page, 2*page)
	if err != nil || !bytes.Equal(got, data[lake.SectionBytes-page:]) {
		t.Fatalf("wrong bytes across a section's end: %v", err)
	}
	for section := range int64(2) {
		owner := w.nodes[peers{w}.Preferred(nil, "lake/f", section)[0]]
		if !slices.ContainsFunc(owner.ExtentsOf("lake/f"), func(x node.Extent) bool { return lake.Section(x.Offset) == section && x.Length == page }) {
			t.Errorf("section %d's owner holds %v", section, owner.ExtentsOf("lake/f"))
		}
	}
}

func TestANodeThatShouldHoldAPageTakesItFromAPeer(t *testing.T) {
	w := newWorld(t)
	first, second, third := three(w)
	data := w.write("f", 10*page)
	third.expect(t, lake.Request{Path: "lake/f", CacheHere: true}, data, lake.MissCold)
	first.expect(t, at("lake/f"), data, lake.FromPeer)
	first.expect(t, at("lake/f"), data, lake.FromCache)

	second = w.restart(second, func(c *node.Config) { c.FillLocal = true })
	second.expect(t, at("lake/f"), data, lake.FromPeer)
	second.expect(t, at("lake/f"), data, lake.FromCache)
	equal(t, "origin bytes", w.bytes.Load(), int64(len(data)))
}

func TestAProbeStopsAtTheFirstGap(t *testing.T) {
	w := newWorld(t)
	first, _, _ := three(w)
	data := w.write("f", 4*page)
	if _, _, err := first.try(t.Context(), at("lake/f"), 0, 2*page); err != nil {
		t.Fatal(err)
	}
	probe := lake.Request{Path: "lake/f", Want: must(first.Stat(t.Context(), at("lake/f"))).Want(), Purpose: lake.Probe}
	got, _, err := first.try(t.Context(), probe, 0, -1)
	fails(t, err, lake.ErrNotCached)
	if !bytes.Equal(got, data[:2*page]) {
		t.Fatalf("the probe gave %d bytes", len(got))
	}
	equal(t, "origin reads", w.reads.Load(), 1)
}

func TestAReadGoesOnWhereAPeerBrokeOff(t *testing.T) {
	w := newWorld(t)
	first, second, third := three(w)
	data := w.write("f", 30*page)
	var cuts atomic.Int64
	w.cutAfter = func(id string) int64 {
		if id != first.ID() {
			return -1
		}
		cuts.Add(1)
		return 3*page + 7
	}
	got, _, err := third.try(t.Context(), at("lake/f"), 0, -1)
	if err != nil || !bytes.Equal(got, data) || cuts.Load() == 0 {
		t.Fatalf("wrong bytes after %d cuts: %v", cuts.Load(), err)
	}
	equal(t, "pages at the second choice", second.Status().Pages, 27)
	equal(t, "pages at the node called", third.Status().Pages, 0)
}

func TestTheOriginServesWhenNoChoiceDoes(t *testing.T) {
	w := newWorld(t)
	three(w)
	outsider := w.start("outsider")
	w.ring = w.ring.Without("outsider")
	w.cutAfter = func(string) int64 { return 0 }
	outsider.expect(t, at("lake/f"), w.write("f", 3*page), lake.MissDiskUnavailable)
	equal(t, "pages", outsider.Status().Pages, 0)
}

type brokenWriter struct{}

func (brokenWriter) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

func TestAClientsFailureIsNotAPeers(t *testing.T) {
	w := newWorld(t)
	_, second, third := three(w)
	w.write("f", page)
	f := must(third.Open(t.Context(), at("lake/f")))
	if _, err := f.Copy(t.Context(), node.WriterSink(brokenWriter{}), 0, page); !errors.Is(err, io.ErrClosedPipe) {
		t.Fatalf("got %v", err)
	}
	equal(t, "pages at the second choice", second.Status().Pages, 0)
}
