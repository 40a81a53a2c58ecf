package evict

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const pageBytes = 1 << 20

type item struct {
	account string
	number  int
}

// A sim is a cache with the index that a caller keeps.
type sim struct {
	*Cache[item]
	entries map[item]*Entry[item]
	limits  map[string]int64
	evicted []item
	written int
	now     time.Duration
}

func newSim(capacityBytes int64, limits map[string]int64) *sim {
	s := &sim{entries: map[item]*Entry[item]{}, limits: limits}
	s.Cache = New(Config[item]{
		CapacityBytes: capacityBytes,
		Limit:         func(a string) (int64, bool) { limit, ok := s.limits[a]; return limit, ok },
		Evicted: func(e *Entry[item], _ bool) {
			delete(s.entries, e.Value)
			s.evicted = append(s.evicted, e.Value)
		},
	})
	return s
}

func (s *sim) add(it item, size int64) bool {
	e := &Entry[item]{Value: it}
	ok := s.Add(e, uint64(it.number), it.account, size, s.now)
	if ok {
		s.entries[it] = e
	}
	return ok
}

// read fills a page if need be, and then reads it from the cache if it was there.
func (s *sim) read(it item, off, n int64) (hit bool) {
	e := s.entries[it]
	if e == nil {
		s.add(it, pageBytes)
		return false
	}
	s.Hit(e, off, n, s.now)
	return true
}

func (s *sim) held(account string, from, to int) (n int) {
	for i := from; i < to; i++ {
		if s.entries[item{account, i}] != nil {
			n++
		}
	}
	return n
}

func TestScanLeavesAHotTable(t *testing.T) {
	const piece, pieces = 64 << 10, pageBytes / (64 << 10)
	scans := map[string]func(s *sim, it item){
		"in order": func(s *sim, it item) {
			for i := range int64(pieces) {
				s.read(it, i*piece, piece)
			}
		},
		"out of order": func(s *sim, it item) {
			for i := range int64(pieces) {
				s.read(it, (i*7+3)%pieces*piece, piece)
			}
		},
		"slowly, after the fill": func(s *sim, it item) {
			s.read(it, 0, 0)
			for i := range int64(pieces) {
				s.now += 2 * time.Second
				s.read(it, i*piece, piece)
			}
		},
	}
	for name, scan := range scans {
		for _, pages := range []int{50, 1000} {
			for _, where := range []string{"empty cache", "full cache", "quota"} {
				t.Run(fmt.Sprintf("%s/%d pages/%s", name, pages, where), func(t *testing.T) {
					s := newSim(int64(pages)*pageBytes, nil)
					if where == "quota" {
						s = newSim(1<<40, map[string]int64{"db": int64(pages) * pageBytes})
					}
					for i := 0; where == "full cache" && i < pages; i++ {
						scan(s, item{"db/old", -1 - i})
					}
					table := pages * 3 / 10
					for i := range 3 * table {
						scans["in order"](s, item{"db/hot", i % table})
					}
					for i := range 10 * pages {
						scan(s, item{"db/scan", table + i})
					}
					if kept := s.held("db/hot", 0, table); kept*100 < table*95 {
						t.Errorf("%d of the table's %d pages stayed", kept, table)
					}
				})
			}
		}
	}
}

func TestWhichHitsCount(t *testing.T) {
	s := newSim(1<<40, nil)
	s.add(item{}, pageBytes)
	expect := func(why string, off int64, want int) {
		t.Helper()
		if got := s.Hit(s.entries[item{}], off, 10, s.now); got != want {
			t.Errorf("%s: Hit gave %d, want %d", why, got, want)
		}
	}
	expect("right after the fill", 500, 0)
	expect("from the start", 0, 1)
	s.now += freshTime
	expect("going on from the last", 10, 0)
	expect("a second after the fill", 500, 2)
	s.now = 0
	for i := range freshFills {
		expect("before 20 fills", 500, 0)
		s.add(item{"", 1 + i}, 1)
	}
	for want := 3; want < 300; want++ {
		expect("after 20 fills", 500, min(want, 255))
	}
}

func TestAccountHitsAsACacheOfItsSizeWould(t *testing.T) {
	alone, nested := newSim(100*pageBytes, nil), newSim(1000*pageBytes, map[string]int64{"db/t": 100 * pageBytes})
	for i := range 900 {
		nested.add(item{"db/neighbour", -1 - i}, pageBytes)
	}
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 2, 2000)
	var hits [2]float64
	for range 20_000 {
		n := int(zipf.Uint64())
		it := item{fmt.Sprint("db/t/p", n%7), n}
		for i, s := range []*sim{alone, nested} {
			if s.read(it, 0, pageBytes) {
				hits[i]++
			}
		}
	}
	if hits[1] < 0.97*hits[0] {
		t.Errorf("the cache has %v hits, and the account %v", hits[0], hits[1])
	}
	if kept := nested.held("db/neighbour", -900, 0); kept != 900 || len(nested.evicted) == 0 {
		t.Errorf("the neighbour kept %d of 900 pages, after %d evictions", kept, len(nested.evicted))
	}
}

func TestRestoredEntriesLeaveOldestFirst(t *testing.T) {
	s := newSim(3, nil)
	for age := range 5 {
		s.Restore(&Entry[item]{Value: item{"a", age}}, 0, "a", 1)
	}
	s.MakeRoom("", 0)
	if got := fmt.Sprint(s.evicted); got != "[{a 4} {a 3}]" {
		t.Errorf("evicted %s", got)
	}
}

func within(account, outer string) bool {
	return outer == "" || strings.HasPrefix(account+"/", outer+"/")
}

func (s *sim) used(account string) (n int64) {
	for it, e := range s.entries {
		if within(it.account, account) {
			n += e.Size()
		}
	}
	return n
}

func (s *sim) check(t *rapid.T) {
	all := []*account[item]{s.root}
	for name, a := range s.accounts {
		if _, limited := s.limits[name]; a.usedBytes == 0 || limited != (a.pool != nil) {
			t.Fatalf("account %q is empty, or wrong about its limit", name)
		}
		all = append(all, a)
	}
	for _, a := range all {
		if want := s.used(a.name); a.usedBytes != want {
			t.Fatalf("account %q has %d bytes, want %d", a.name, a.usedBytes, want)
		}
		if a.pool == nil {
			continue
		}
		s.checkPool(t, a.name, a.pool, func(it item) bool { return within(it.account, a.name) })
	}
}

// checkPool fails unless p has just the entries that belong in it, each in its place.
func (s *sim) checkPool(t *rapid.T, name string, p *pool[item], belongs func(item) bool) {
	var want, bytes, pinnedBytes int64
	for it, e := range s.entries {
		if belongs(it) {
			want += e.Size()
		}
	}
	for _, pinned := range []bool{false, true} {
		l := p.list(pinned)
		for i, e := range l.entries {
			if s.entries[e.Value] != e || !belongs(e.Value) || int(*e.positionIn(p)) != i+1 || s.isPinned(e) != pinned {
				t.Fatalf("%v is out of place in the pool of %q", e.Value, name)
			}
			if bytes += e.Size(); pinned {
				pinnedBytes += e.Size()
			}
		}
		if int(slices.Max(l.watched[:])) > len(l.entries) {
			t.Fatalf("the pool of %q watches a position that it lacks", name)
		}
	}
	if bytes != want || bytes != p.usedBytes || pinnedBytes != p.pinnedBytes || bytes > p.limitBytes {
		t.Fatalf("the pool of %q has %d bytes and counts %d, want %d, under a limit of %d", name, bytes, p.usedBytes, want, p.limitBytes)
	}
}

func TestNestedLimitsHold(t *testing.T) {
	accounts := rapid.SampledFrom([]string{"a", "a/b", "a/b/c", "a/b/d", "a/bb", "e"})
	rapid.Check(t, func(t *rapid.T) {
		const capacity = 60
		s := newSim(capacity, map[string]int64{})
		draw := func(t *rapid.T) item {
			return item{accounts.Draw(t, "account"), rapid.IntRange(0, 5).Draw(t, "number")}
		}
		read := func(t *rapid.T) {
			it, size := draw(t), rapid.Int64Range(1, 12).Draw(t, "size")
			if e := s.entries[it]; e != nil {
				s.Hit(e, 0, 1, 0)
				return
			}
			fits, outermostFull := true, it.account
			for name, limit := range s.limits {
				if within(it.account, name) {
					fits = fits && size <= limit
					if s.used(name)+size > limit && len(name) < len(outermostFull) {
						outermostFull = name
					}
				}
			}
			if s.used("")+size > capacity {
				outermostFull = ""
			}
			s.evicted = nil
			if s.add(it, size) != fits || !fits && s.evicted != nil {
				t.Fatalf("fits is %v, and Add disagreed or evicted %v", fits, s.evicted)
			}
			for _, victim := range s.evicted {
				if !within(victim.account, outermostFull) {
					t.Fatalf("adding %v evicted its neighbour %v", it, victim)
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"": s.check, "read": read, "read again": read, "read more": read,
			"evict": func(*rapid.T) { s.Evict() },
			"remove": func(t *rapid.T) {
				if e := s.entries[draw(t)]; e != nil {
					s.Remove(e)
					delete(s.entries, e.Value)
				}
			},
			"limit": func(t *rapid.T) {
				name := accounts.Draw(t, "account")
				if s.limits[name] = rapid.Int64Range(-10, 40).Draw(t, "limit"); s.limits[name] < 0 {
					delete(s.limits, name)
				}
				s.ApplyLimits()
			},
		})
	})
}
