package pagestore

import (
	"bytes"
	"cmp"
	"errors"
	"flag"
	"maps"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/pagestore/internal/pagefile"
)

// A model knows what a store should hold from what was put, and from what the store says has left.
type model struct {
	f      *fixture
	chunks map[Key][]bool // which of a page's chunks are held
	heard  int
	quotas map[Account]int64
}

var modelFiles = map[string]Account{"a": "db/t/p1", "b": "db/t/p2", "c": "db/u", "d": "other", "e": ""}

func (m *model) drawKey(t *rapid.T) (Key, Account) {
	name := rapid.SampledFrom(slices.Sorted(maps.Keys(modelFiles))).Draw(t, "file")
	kind := rapid.SampledFrom([]Kind{KindPage, KindPage, KindFooter}).Draw(t, "kind")
	return Key{objectNamed(name), kind, rapid.Int64Range(0, 4).Draw(t, "index")}, modelFiles[name]
}

const modelPageBytes = 8 * chunkBytes

// modelLength gives each key a length of its own, at or around the end of a chunk.
func modelLength(key Key) int64 {
	lengths := []int64{modelPageBytes, modelPageBytes, 1, chunkBytes, 4*chunkBytes - 1, 6*chunkBytes + 1, 100_000}
	return lengths[key.hash()%uint64(len(lengths))]
}

func (m *model) holds(key Key, off int64) bool {
	return m.chunks[key] != nil && off < modelLength(key) && m.chunks[key][off/chunkBytes]
}

// run is what Held should return.
func (m *model) run(key Key, off int64) (from, to int64) {
	next := func(at int64) int64 { return min((at/chunkBytes+1)*chunkBytes, modelLength(key)) }
	for from = off; !m.holds(key, from); from = next(from) {
		if from >= modelLength(key) {
			return off, off
		}
	}
	for to = from; m.holds(key, to); {
		to = next(to)
	}
	return from, to
}

// drawHeldKey prefers a page that the store has.
func (m *model) drawHeldKey(t *rapid.T) (Key, Account) {
	if len(m.chunks) == 0 || rapid.Bool().Draw(t, "any") {
		return m.drawKey(t)
	}
	inOrder := func(a, b Key) int { return cmp.Compare(a.hash(), b.hash()) }
	key := rapid.SampledFrom(slices.SortedFunc(maps.Keys(m.chunks), inOrder)).Draw(t, "key")
	account, _ := accountInModel(key.Object)
	return key, account
}

func (m *model) put(t *rapid.T) {
	key, account := m.drawHeldKey(t)
	length := modelLength(key)
	data, count := content(key, int(length)), (length+chunkBytes-1)/chunkBytes
	first, end := int64(0), count
	var err error
	if key.Kind == KindFooter || rapid.IntRange(0, 3).Draw(t, "whole") == 3 {
		err = m.f.Put(key, account, data)
	} else {
		first = rapid.Int64Range(0, count-1).Draw(t, "first")
		end = rapid.Int64Range(first+1, count).Draw(t, "end")
		err = m.f.PutRange(key, account, length, first*chunkBytes, data[first*chunkBytes:min(end*chunkBytes, length)])
	}
	chunks := m.chunks[key]
	if err != nil && !errors.Is(err, ErrNoRoom) {
		t.Fatalf("Put: %v", err)
	}
	added := err == nil && (chunks == nil || slices.Contains(chunks[first:end], false))
	if m.listen(t); chunks != nil && m.chunks[key] == nil {
		t.Fatalf("adding to a page removed it")
	}
	if !added {
		return
	}
	if chunks == nil {
		m.chunks[key] = make([]bool, count)
	}
	for i := first; i < end; i++ {
		m.chunks[key][i] = true
	}
	if u := m.f.Usage(); m.f.stop == nil && u.UsedBytes > u.CapacityBytes {
		t.Fatalf("after a Put, %d bytes are used of %d", u.UsedBytes, u.CapacityBytes)
	}
}

func (m *model) read(t *rapid.T) {
	key, _ := m.drawHeldKey(t)
	length := modelLength(key)
	off := rapid.Int64Range(0, length-1).Draw(t, "off")
	n := rapid.Int64Range(0, length-off).Draw(t, "n")
	from, to := m.run(key, off)
	if gotFrom, gotTo := m.f.Held(key, off); gotFrom != from || gotTo != to {
		t.Fatalf("Held says [%d, %d), and the model [%d, %d)", gotFrom, gotTo, from, to)
	}
	p, ok := m.f.Get(key, off, n)
	if ok != m.holds(key, off) {
		t.Fatalf("Get says %v", ok)
	}
	if !ok {
		return
	}
	defer p.Release()
	var got sink
	if off+n > to {
		if sent, err := p.Copy(&got, off, n); sent != 0 || !errors.Is(err, lake.ErrNotCached) {
			t.Fatalf("a Copy over a hole gave %d bytes and %v", sent, err)
		}
		n = to - off
	}
	sent, err := p.Copy(&got, off, n)
	if err != nil || sent != n || p.Len() != length || p.Held(off) != to-off || !bytes.Equal(got.Bytes(), content(key, int(length))[off:off+n]) {
		t.Fatalf("Copy gave %d bytes, or wrong ones: %v", sent, err)
	}
}

// diskBytes returns the space of a page with the chunks that the model has.
func (m *model) diskBytes(key Key) int64 {
	shape := pagefile.Empty(modelLength(key))
	for i, held := range m.chunks[key] {
		if held {
			shape = shape.With(int64(i)*chunkBytes, int64(i+1)*chunkBytes)
		}
	}
	return shape.DiskBytes()
}

// listen applies the removals since the last call.
func (m *model) listen(t *rapid.T) {
	news := m.f.heard()[m.heard:]
	m.heard += len(news)
	emptied := map[Object]bool{}
	for _, n := range news {
		if _, ok := m.chunks[n.key]; !ok || emptied[n.key.Object] {
			t.Fatalf("heard of %v, which had already gone", n.key)
		}
		delete(m.chunks, n.key)
		emptied[n.key.Object] = n.last
	}
	for o, last := range emptied {
		if last == m.f.Holds(o) {
			t.Fatalf("last was %v, and so is Holds", last)
		}
	}
}

func (m *model) check(t *rapid.T) {
	m.listen(t)
	for key, chunks := range m.chunks {
		if !slices.Contains(m.f.Keys(key.Object), key) || m.f.Has(key) == slices.Contains(chunks, false) {
			t.Fatalf("%v left with no notice, or Has is wrong about it", key)
		}
	}
	if u := m.f.Usage(); u.Pages != int64(len(m.chunks)) || u.FooterBytes > m.f.cfg.FooterBytes {
		t.Fatalf("usage %+v with %d pages in the model", u, len(m.chunks))
	}
	for _, a := range m.f.Accounts(9) {
		want := int64(0)
		for key := range m.chunks {
			account, _ := accountInModel(key.Object)
			if key.Kind == KindPage && bytes.HasPrefix([]byte(account+"/"), []byte(a.Account+"/")) {
				want += m.diskBytes(key)
			}
		}
		if quota, limited := m.quotas[a.Account]; a.UsedBytes != want || want == 0 || limited && want > quota {
			t.Fatalf("account %+v, with %d bytes in the model and quotas %v", a, want, m.quotas)
		}
	}
}

func accountInModel(o Object) (Account, bool) {
	for name, account := range modelFiles {
		if objectNamed(name) == o {
			return account, true
		}
	}
	return "", false
}

func TestAgainstModel(t *testing.T) {
	if checks := flag.Lookup("rapid.checks"); checks.Value.String() == checks.DefValue {
		must(t, checks.Value.Set("15"))
	}
	parent := t.TempDir()
	capacities := rapid.Int64Range(200<<10, 1<<20)
	rapid.Check(t, func(t *rapid.T) {
		m := &model{chunks: map[Key][]bool{}, quotas: map[Account]int64{}}
		cfg := Config{
			PageBytes: modelPageBytes, CapacityBytes: capacities.Draw(t, "capacity"), FooterBytes: 100 << 10,
			openFiles: 3, VerifyAlways: rapid.Bool().Draw(t, "verify"), AccountOf: accountInModel,
			Quota: func(a Account) (int64, bool) { quota, ok := m.quotas[a]; return quota, ok },
		}
		for range rapid.IntRange(1, 2).Draw(t, "disks") {
			dir, err := os.MkdirTemp(parent, "")
			must(t, err)
			cfg.Dirs = append(cfg.Dirs, dir)
		}
		m.f = openIn(t, cfg)
		t.Repeat(map[string]func(*rapid.T){
			"": m.check, "put": m.put, "put again": m.put, "put more": m.put, "read": m.read, "read more": m.read,
			"remove": func(t *rapid.T) {
				key, _ := m.drawKey(t)
				if rapid.Bool().Draw(t, "all") {
					m.f.Drop(key.Object)
				} else {
					m.f.Remove(key)
				}
				if slices.Contains(m.f.Keys(key.Object), key) {
					t.Fatalf("still there")
				}
			},
			"quota": func(t *rapid.T) {
				account := rapid.SampledFrom([]Account{"db", "db/t", "db/t/p1", "other"}).Draw(t, "account")
				if m.quotas[account] = rapid.Int64Range(-100<<10, 400<<10).Draw(t, "quota"); m.quotas[account] < 0 {
					delete(m.quotas, account)
				}
				m.f.ApplyQuotas()
			},
			"restart": func(t *rapid.T) {
				m.f, m.heard = m.f.restart(func(c *Config) { c.CapacityBytes = capacities.Draw(t, "capacity") }), 0
				if rapid.Bool().Draw(t, "run") {
					m.f.run()
				}
				m.f.awaitQuickRestore()
				<-m.f.Restored()
				if m.f.stop == nil {
					m.f.checkConsistent() // clears the backlog, as Run would
				}
			},
		})
	})
}
