package node_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/origin"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

// A bucket is a world's folder as S3 would serve it: each read names its version.
type bucket struct{ *world }

func (b bucket) Stream(ctx context.Context, key string, r origin.StreamRequest) (*origin.Stream, error) {
	info, err := b.Origin.Stat(ctx, key)
	b.afterStat(&info)
	off, end := r.Range.In(info.Length)
	switch {
	case r.Version != lake.Version{} && r.Version != info.Version:
		err = lake.ErrChanged
	case err == nil && off == end:
		err = lake.ErrRange
	}
	if err != nil {
		b.reads.Add(1)
		return nil, err
	}
	data := make([]byte, end-off)
	if err := b.Read(ctx, key, info.Version, off, [][]byte{data}); err != nil {
		return nil, err
	}
	return &origin.Stream{Info: info, Off: off, End: end, Body: io.NopCloser(bytes.NewReader(data))}, nil
}

// onS3 gives a node the default page size, the bucket for its origin, and a stable ring.
func (w *world) onS3(c *node.Config) {
	c.PageBytes, c.Origins["lake"] = mib, bucket{w}
	c.MayHold = func(string, string) bool { return false }
	c.Check = func(ctx context.Context, id, uri string, check lake.Check) (lake.Description, error) {
		w.mu.Lock()
		owner := w.nodes[id]
		w.mu.Unlock()
		check.Path = must(w.mounts.Resolve(uri))
		return owner.Check(ctx, check)
	}
}

// get reads a range as the S3 API does, and checks its bytes. A negative offset counts from the end.
func (m *member) get(t *testing.T, r lake.Request, data []byte, off, n int64) lake.Tally {
	t.Helper()
	r.Range, r.FilesOnly = lake.Range{Offset: off, Length: n}, true
	off, end := r.Range.In(int64(len(data)))
	got, tally, err := m.try(t.Context(), r, off, end-off)
	if err != nil || !bytes.Equal(got, data[off:end]) {
		t.Errorf("%s on %s: wrong bytes in [%d, %d): %v", r.Path, m.ID(), off, end, err)
	}
	return tally
}

// wantRequests checks the origin's stats and reads since its last call.
func (w *world) wantRequests(what string, stats, reads int64) {
	w.t.Helper()
	equal(w.t, "stats and reads for "+what, [2]int64{w.stats.Swap(0), w.reads.Swap(0)}, [2]int64{stats, reads})
}

func TestASmallFileCostsOneRequestHoweverItIsRead(t *testing.T) {
	const size = 138_000
	for _, through := range []string{"the owner", "another node"} {
		for name, first := range map[string]lake.Range{
			"whole": {Length: 1 << 62}, "the magic": {Length: 4}, "the tail": {Offset: size - 16*kib, Length: 16 * kib},
			"a suffix": {Offset: -8, Length: 8}, "the middle": {Offset: 70_000, Length: 10},
		} {
			w := newWorld(t)
			m, other, _ := three(w, w.onS3)
			if through != "the owner" {
				m = other
			}
			data := w.write("f", size)
			tally := m.get(t, at("lake/f"), data, first.Offset, first.Length)
			equal(t, "the first read's hit rate", tally.HitRate(), 0)
			equal(t, "bytes that it fetched", tally.FetchedBytes, size)
			for off := int64(0); off < size; off += 8200 {
				equal(t, "a later read's hit rate", m.get(t, at("lake/f"), data, off, 8200).HitRate(), 1)
			}
			w.wantRequests(name+" through "+through, 0, 1)
		}
	}
}

func TestAColdReadMakesNoRequestButItsOwn(t *testing.T) {
	w := newWorld(t)
	first, second, third := three(w, w.onS3)
	data := w.write("f", 8*mib)
	version := must(w.Origin.Stat(t.Context(), "f"))
	w.stats.Store(0)

	second.get(t, lake.Request{Path: "lake/f", Want: lake.Want{ModTime: version.ModTime, Length: version.Length}}, data, 2*mib+100, 40*kib)
	w.wantRequests("a named version", 0, 1)
	third.get(t, at("lake/f"), data, 2*mib+100, 40*kib)
	w.wantRequests("a hit through a node that has never seen the file", 0, 0)
	equal(t, "bytes fetched", w.bytes.Load(), 48*kib)
	if held := first.ExtentsOf("lake/f"); len(held) != 1 || held[0].Offset != 2*mib || held[0].Length != 48*kib {
		t.Errorf("the owner holds %v", held)
	}

	// A check that is due rides on a miss, and needs a stat on a hit.
	first.Forget("lake/f")
	first.get(t, at("lake/f"), data, 5*mib, 100)
	w.wantRequests("a miss after a write", 0, 1)
	first.Forget("lake/f")
	first.get(t, at("lake/f"), data, 5*mib, 100)
	w.wantRequests("a hit after a write", 1, 0)

	data = w.write("f", 9*mib)
	second.Forget("lake/f")
	second.get(t, at("lake/f"), data, 7*mib, 100)
	w.wantRequests("a new version that only the caller has heard of", 0, 1)

	_, err := third.Open(t.Context(), lake.Request{Path: "lake/none", Range: lake.Range{Length: 1}, FilesOnly: true})
	fails(t, err, lake.ErrNotFound)
	w.wantRequests("a missing file", 0, 1)
}

func TestReadersOfANewFileShareItsFirstRequest(t *testing.T) {
	w := newWorld(t)
	first, second, third := three(w, w.onS3)
	data := w.write("f", 100*kib)
	var readers sync.WaitGroup
	for i := range int64(60) {
		readers.Go(func() { []*member{first, second, third}[i%3].get(t, at("lake/f"), data, i*kib, kib) })
	}
	readers.Wait()
	equal(t, "origin reads", w.reads.Load(), 1)
}

func TestATableOfLargeFilesIsSoonNotTakenForSmallOnes(t *testing.T) {
	w := newWorld(t)
	m := w.start("a", w.onS3)
	for i := range 5 {
		key := fmt.Sprint("db/t/f", i)
		w.bytes.Store(0)
		m.get(t, at(lake.Path("lake/"+key)), w.write(key, 2*mib), 4, 50*kib)
		equal(t, "bytes held", m.ExtentsOf(lake.Path("lake/" + key))[0].Length, 64*kib)
	}
	equal(t, "bytes asked of the origin for the last file", w.bytes.Load(), 64*kib)
}

func TestAFirstRequestForWhatIsNotKeptIsExact(t *testing.T) {
	w := newWorld(t)
	m := w.start("a", w.onS3, rules("default: skip"))
	data := w.write("f", 500*kib)
	for range 2 {
		equal(t, "filtered bytes", m.get(t, at("lake/f"), data, 10, 100).Bytes[lake.MissFiltered], 100)
	}
	w.wantRequests("two reads", 0, 2)
	equal(t, "bytes fetched", w.bytes.Load(), 200)
}

func TestAPurgeDuringAFirstRequestDropsItsBytes(t *testing.T) {
	w := newWorld(t)
	m := w.start("a", w.onS3)
	data := w.write("f", 100*kib)
	purge := sync.OnceFunc(func() { must(m.Purge("lake/f", "")) })
	w.beforeRead = func(context.Context, string) error { purge(); return nil }
	m.get(t, at("lake/f"), data, 0, 10)
	equal(t, "origin reads", w.reads.Load(), 2)
}

// A meeting holds each probe until all of them are under way.
type meeting struct {
	peers
	probes atomic.Int64
	all    chan struct{}
}

func (m *meeting) Read(ctx context.Context, id, uri string, r lake.Request, off, n int64, dst io.Writer) (lake.Tally, error) {
	if r.Purpose == lake.Probe {
		if m.probes.Add(1) == 2 {
			close(m.all)
		}
		select {
		case <-m.all:
		case <-ctx.Done():
			return lake.Tally{}, ctx.Err()
		}
	}
	return m.peers.Read(ctx, id, uri, r, off, n, dst)
}

func TestPeersAreAskedOnlyIfTheyMayHoldACopyAndThenSideBySide(t *testing.T) {
	w := newWorld(t)
	first, _, third := three(w, w.onS3)
	data := w.write("f", 4*mib)
	third.get(t, lake.Request{Path: "lake/f", CacheHere: true}, data, mib, 100*kib)

	var mayHold atomic.Bool
	others := &meeting{peers: peers{w}, all: make(chan struct{})}
	first = w.restart(first, func(c *node.Config) {
		c.Peers, c.MayHold = others, func(string, string) bool { return mayHold.Load() }
	})
	for i := range int64(20) {
		first.get(t, at("lake/f"), data, 2*mib+i*64*kib, 100)
	}
	equal(t, "probes on a stable ring", others.probes.Load(), 0)

	// The copy has the first half of this read.
	mayHold.Store(true)
	tally := first.get(t, at("lake/f"), data, mib, 224*kib)
	equal(t, "bytes from the peer and the origin", [2]int64{tally.PeerBytes(), tally.FetchedBytes}, [2]int64{112 * kib, 112 * kib})
}

// A split may run at a section's second choice, and later at its first.
func TestAnOwnerAsksForWhatAnotherNodeHasAskedItFor(t *testing.T) {
	w := newWorld(t)
	first, second, _ := three(w, w.onS3)
	data := w.write("f", 4*mib)
	second.get(t, lake.Request{Path: "lake/f", CacheHere: true}, data, mib, 64*kib)
	equal(t, "bytes from the peer", first.get(t, at("lake/f"), data, mib, 64*kib).PeerBytes(), 64*kib)
}

func TestAScanIsNotPrefetchedIntoAnotherNodesSection(t *testing.T) {
	w := newWorld(t)
	w.start("a", w.onS3)
	w.start("b", w.onS3)
	var p lake.Path
	for i := 0; p == "" || w.ring.Preferred(nil, string(p), 0)[0] == w.ring.Preferred(nil, string(p), 1)[0]; i++ {
		p = lake.Path(fmt.Sprint("lake/f", i))
	}
	const start, step = lake.SectionBytes - 4*mib, 256 * kib
	data, first := w.write(p.Key(), lake.SectionBytes+2*mib), w.choices(p)[0]
	for off := int64(start); off < lake.SectionBytes; off += step {
		equal(t, "hit rate", first.get(t, at(p), data, off, step).HitRate(), 0)
	}
	if held := first.ExtentsOf(p); len(held) != 1 || held[0].Offset != start || w.bytes.Load() != 4*mib || w.reads.Load() > 8 {
		t.Errorf("%d requests for %d bytes left %v", w.reads.Load(), w.bytes.Load(), held)
	}
}

func TestAPurgeDropsWhatWasPrefetched(t *testing.T) {
	w := newWorld(t)
	m := w.start("a")
	data := w.write("f", 100*page)
	for off := int64(0); off < 20*page; off += page {
		m.get(t, at("lake/f"), data, off, page)
	}
	eventually(t, "pages have been prefetched", func() bool { return m.ExtentsOf("lake/f")[0].Length > 21*page })
	equal(t, "files purged", must(m.Purge("lake/f", "")), 1)
	reads := w.reads.Load()
	m.get(t, at("lake/f"), data, 20*page, page)
	if held := m.ExtentsOf("lake/f"); len(held) != 1 || held[0].Offset != 20*page || w.reads.Load() == reads {
		t.Errorf("the page wasn't fetched again: the node holds %v", held)
	}
}

func TestAdoptingCopiesOnlyTheChunksThatAreMissing(t *testing.T) {
	w := newWorld(t)
	from, to, _ := three(w, w.onS3)
	data := w.write("f", 4*mib)
	from.get(t, at("lake/f"), data, 2*mib-32*kib, 96*kib)
	to.get(t, lake.Request{Path: "lake/f", CacheHere: true}, data, 2*mib+16*kib, 10)
	x := from.ExtentsOf("lake/f")[0]
	equal(t, "bytes copied", must(to.Adopt(t.Context(), from.ID(), x)), 80*kib)
	equal(t, "the copy", to.ExtentsOf("lake/f")[0], x)
	equal(t, "hit bytes", to.get(t, at("lake/f"), data, x.Offset, x.Length).CacheBytes(), x.Length)
}

// A filtered file has no record for the purge to find.
func TestAPurgeDropsBytesThatAreOnlyInMemory(t *testing.T) {
	w := newWorld(t)
	m := w.start("a", w.onS3, rules("default: skip"))
	w.write("f", 100)
	f := must(m.Open(t.Context(), lake.Request{Path: "lake/f", Range: lake.Range{Length: 100}}))
	must(m.Purge("lake/f", ""))
	must(f.Copy(t.Context(), node.WriterSink(io.Discard), 0, 100))
	equal(t, "origin reads", w.reads.Load(), 2)
}
