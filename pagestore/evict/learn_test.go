package evict

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
)

// offer reads some of a page as a node does, and writes the page only if the cache admits it.
func (s *sim) offer(it item, off, n int64, price float64) (hit bool) {
	if e := s.entries[it]; e != nil {
		s.Hit(e, off, n, s.now)
		return true
	}
	s.Miss(uint64(it.number), it.account, off, n, pageBytes)
	if s.Admits(Offer{Hash: uint64(it.number), Account: it.account, Size: pageBytes, Price: price}) && s.add(it, pageBytes) {
		s.written++
	}
	return false
}

// scan offers the pages [from, to) in reads of one size, and returns how many were held as it came to them.
func (s *sim) scan(account string, from, to int, readBytes int64) (hits int) {
	for number := from; number < to; number++ {
		it := item{account, number}
		if s.entries[it] != nil {
			hits++
		}
		for off := int64(0); off < pageBytes; off += readBytes {
			s.offer(it, off, readBytes, 0)
		}
	}
	return hits
}

func TestARepeatedScanKeepsAPartAndWritesLittle(t *testing.T) {
	for _, times := range []int{2, 4, 12} { // the last has more pages than there are ghosts
		for _, readBytes := range []int64{pageBytes, pageBytes / 8} {
			for _, s := range []*sim{newSim(300*pageBytes, nil), newSim(1<<40, map[string]int64{"db": 300 * pageBytes})} {
				s.scan("db/s/t", 0, times*300, readBytes)
				s.scan("db/s/t", 0, times*300, readBytes)
				s.written = 0
				hits := s.scan("db/s/t", 0, times*300, readBytes) + s.scan("db/s/t", 0, times*300, readBytes)
				if hits < 570 || s.written > (2*times*300-hits)/5 {
					t.Errorf("%d times the room, in reads of %d: %d hits of 600, and %d writes", times, readBytes, hits, s.written)
				}
			}
		}
	}
}

func TestWhatIsNotWrittenStillTeaches(t *testing.T) {
	s := newSim(100*pageBytes, nil)
	for range 5 {
		s.scan("db/s/old", 0, 200, pageBytes)
	}
	s.written = 0
	s.scan("db/s/once", 1000, 4000, pageBytes)
	if s.written > 600 {
		t.Fatalf("%d of 3,000 pages that were read once were written", s.written)
	}
	var hits []int
	for range 5 {
		hits = append(hits, s.scan("db/s/once", 5000, 5050, pageBytes))
	}
	if hits[0] != 0 || hits[4] != 50 {
		t.Errorf("once 50 pages of that table turn hot, the passes have %v hits", hits)
	}
}

func TestAPassIsOneUse(t *testing.T) {
	const piece = pageBytes / 16
	for name, order := range map[string][]int64{
		"in order": {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, "the footer first": {15, 0, 1, 2, 3}, "by column": {3, 7, 11, 1, 5, 9},
	} {
		for _, held := range []bool{true, false} {
			s := newSim(10*pageBytes, map[string]int64{"refused": 0})
			it := item{map[bool]string{true: "a", false: "refused"}[held], 1}
			for pass := 1; pass <= 3; pass++ {
				for _, i := range order {
					s.offer(it, i*piece, piece, 0)
				}
				if uses := s.model.now(); uses != uint64(pass+(pass-1)*200) || (s.entries[it] != nil) != held {
					t.Fatalf("%s, held %v: %d uses by pass %d", name, held, uses, pass)
				}
				s.model.clock.Add(200)
			}
		}
	}
}

// addAhead adds the pages [from, to) as warming does.
func (s *sim) addAhead(account string, from, to int) {
	for number := from; number < to; number++ {
		it := item{account, number}
		s.entries[it] = &Entry[item]{Value: it}
		s.AddAhead(s.entries[it], uint64(number), account, pageBytes, 0)
	}
}

func TestWhatComesAheadOfItsReaderIsSpared(t *testing.T) {
	s := newSim(100*pageBytes, nil)
	for range 5 {
		s.scan("db/s/t", 0, 300, pageBytes)
	}
	s.addAhead("db/s/t", 1000, 1080)
	before := s.model.now()
	if hits := s.scan("db/s/t", 1000, 1080, pageBytes); hits != 80 || s.model.now() != before {
		t.Errorf("%d of 80 pages waited for their reader, whose reads made %d more uses", hits, s.model.now()-before)
	}
}

func TestWarmingMoreThanFitsLeavesWhatIsBeingRead(t *testing.T) {
	const pages, hot, rounds = 500, 150, 10
	s := newSim(pages*pageBytes, nil)
	for range 5 {
		s.scan("db/s/hot", 0, hot, pageBytes)
	}
	hits := 0
	for i := range rounds * hot {
		s.addAhead("db/s/warmed", 1000+i, 1001+i)
		hits += s.scan("db/s/hot", i%hot, i%hot+1, pageBytes)
	}
	if hits < rounds*hot*95/100 {
		t.Errorf("the hot table had %d hits of %d", hits, rounds*hot)
	}
}

func TestACacheFullOfUnreadPagesAdmitsAHotTable(t *testing.T) {
	s := newSim(500*pageBytes, nil)
	s.addAhead("db/s/warmed", 1000, 1500)
	var hits []int
	for range 5 {
		hits = append(hits, s.scan("db/s/hot", 0, 50, pageBytes))
	}
	if hits[4] != 50 {
		t.Errorf("the passes over 50 pages have %v hits", hits)
	}
}

func TestAPriceKeepsWritesForWhatEarnsMost(t *testing.T) {
	s := newSim(1<<40, nil)
	for round := range 12 {
		for i := range 100 {
			s.offer(item{"db/s/hot", i}, 0, pageBytes, 2)
			s.offer(item{"db/s/once", 1000 + round*100 + i}, 0, pageBytes, 2)
		}
	}
	if hot := s.held("db/s/hot", 0, 100); hot != 100 || s.written != 100 {
		t.Errorf("of %d pages written, %d are the 100 hot ones", s.written, hot)
	}
}

// mixed reads a skewed set of pages of many tables, with a scan.
func (s *sim) mixed(seed uint64, reads int) {
	random := rand.New(rand.NewPCG(seed, 0))
	zipf := rand.NewZipf(random, 1.1, 5, 5000)
	for i := range reads {
		n := int(zipf.Uint64())
		s.offer(item{fmt.Sprintf("db/s/t%d/n=%d", n%5, n%13), n}, 0, pageBytes, 0)
		s.offer(item{"db/s/scan", 10_000 + i%700}, 0, pageBytes, 0)
	}
}

func TestTheSameCallsGiveTheSameEvictions(t *testing.T) {
	var runs [2][]item
	for i := range runs {
		s := newSim(300*pageBytes, map[string]int64{"db/s/t1": 20 * pageBytes})
		s.mixed(1, 3000)
		runs[i] = s.evicted
	}
	if len(runs[0]) < 100 || !slices.Equal(runs[0], runs[1]) {
		t.Errorf("the runs made %d and %d evictions, or different ones", len(runs[0]), len(runs[1]))
	}
}

// restart returns a cache with the same entries, which has loaded data if it could.
func (s *sim) restart(data []byte) (next *sim, err error) {
	next = newSim(s.cfg.CapacityBytes, s.limits)
	err = next.Load(data)
	for _, old := range s.root.pool.loose.entries {
		e := &Entry[item]{Value: old.Value}
		next.entries[e.Value] = e
		next.Restore(e, uint64(e.Value.number), e.Value.account, old.Size())
	}
	return next, err
}

func TestLearningOutlastsARestart(t *testing.T) {
	s := newSim(200*pageBytes, nil)
	for range 4 {
		s.scan("db/s/hot", 0, 50, pageBytes)
		s.scan("db/s/t", 100, 700, pageBytes)
	}
	data := s.Save()
	next, err := s.restart(data)
	if err != nil {
		t.Fatal(err)
	}
	if hits := next.Hit(next.entries[item{"db/s/hot", 0}], 0, pageBytes, 0); hits != 4 {
		t.Errorf("a page's fourth hit counts as number %d", hits)
	}
	if hits := next.scan("db/s/hot", 0, 50, pageBytes) + next.scan("db/s/t", 100, 700, pageBytes); hits < 195 || next.written > 10 {
		t.Errorf("the next round has %d hits of 200, and %d writes", hits, next.written)
	}

	data[len(data)/2] ^= 1
	if next, err = s.restart(data); err == nil || next.Len() != 200 || next.model.now() != 0 {
		t.Errorf("damaged state gave %v, with %d entries", err, next.Len())
	}
	next.mixed(1, 500)
}

func TestMemoryIsBounded(t *testing.T) {
	s := newSim(100*pageBytes, nil)
	for i := range 30_000 {
		s.offer(item{fmt.Sprintf("db/s/t%d/n=1", i), i}, 0, pageBytes, 0)
	}
	if ghosts := len(s.ghosts.sets) * ways; ghosts > minGhosts || len(s.tables.byName) > 2*idleTables || len(s.accounts) > 202 {
		t.Errorf("%d ghosts, %d tables and %d accounts for 100 entries", ghosts, len(s.tables.byName), len(s.accounts))
	}
}

// The race detector is the judge of this one.
func TestHitsRunBesideOtherCalls(t *testing.T) {
	s := newSim(100*pageBytes, nil)
	s.scan("db/s/t0/n=1", 20_000, 20_050, pageBytes)
	var hitters sync.WaitGroup
	for _, e := range slices.Clone(s.root.pool.loose.entries[:4]) {
		hitters.Go(func() {
			for range 3000 {
				s.Hit(e, 0, pageBytes, 0)
			}
		})
	}
	s.mixed(1, 1000)
	s.Save()
	if hitters.Wait(); s.model.now() < 14_000 || s.UsedBytes() != 100*pageBytes {
		t.Errorf("%d uses were counted, and %d bytes are held", s.model.now(), s.UsedBytes())
	}
}
