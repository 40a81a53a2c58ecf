package evict

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// withTerms makes s follow a map of terms, and pin up to half of its capacity.
func (s *sim) withTerms(terms map[string]Terms) *sim {
	s.cfg.Terms = func(account string) Terms { return terms[account] }
	s.cfg.PinShare = func() float64 { return 0.5 }
	s.ApplyLimits()
	return s
}

func TestPinsPastTheirShareAreOrdinaryUntilThereIsRoom(t *testing.T) {
	s := newSim(10, nil).withTerms(map[string]Terms{"pinned": {Pinned: true}})
	churn := func(from int) {
		for i := range 300 {
			it := item{"hot", from + i}
			s.add(it, 1)
			s.Hit(s.entries[it], 0, 1, 0)
		}
	}
	for i := range 8 {
		s.add(item{"pinned", i}, 1)
	}
	if pins := s.Pins(); pins != (Pins{5, 5, true}) {
		t.Fatalf("pins are %+v", pins)
	}
	s.Remove(s.entries[item{"pinned", 0}])
	delete(s.entries, item{"pinned", 0})
	churn(100)
	for s.Evict() {
	}
	if s.used("pinned") != 5 || s.used("hot") != 0 {
		t.Errorf("%d pinned entries and %d others are left, want 5 and none", s.used("pinned"), s.used("hot"))
	}
}

func TestPinsAndGroupsHold(t *testing.T) {
	names := []string{"a", "a/b", "a/b/c", "a/d", "e", "e/f"}
	accounts := rapid.SampledFrom(names)
	rapid.Check(t, func(t *rapid.T) {
		terms, allowance := map[string]Terms{}, int64(30)
		s := newSim(60, map[string]int64{}).withTerms(terms)
		s.cfg.Allowance = func(string, int64) int64 { return allowance }
		number := 0
		// write runs a change to an account, which mustn't cost a pin unless the account is pinned itself.
		write := func(t *rapid.T, account string, change func()) {
			pinned := slices.Clone(s.root.pool.pinned.entries)
			change()
			for _, e := range pinned {
				if !terms[account].Pinned && s.entries[e.Value] == nil {
					t.Fatalf("a write to %s evicted the pinned %v", account, e.Value)
				}
			}
		}
		add := func(t *rapid.T) {
			number++
			it := item{accounts.Draw(t, "account"), number}
			write(t, it.account, func() { s.add(it, rapid.Int64Range(1, 12).Draw(t, "size")) })
		}
		someEntry := func(t *rapid.T) *Entry[item] {
			if s.Len() == 0 {
				t.Skip("no entry")
			}
			return s.at(rapid.IntRange(0, s.Len()-1).Draw(t, "entry"))
		}
		t.Repeat(map[string]func(*rapid.T){
			"": func(t *rapid.T) {
				s.check(t)
				for name, g := range s.groups {
					s.checkPool(t, name, &g.pool, func(it item) bool {
						return slices.ContainsFunc(names, func(a string) bool { return terms[a].Group == name && within(it.account, a) })
					})
				}
				if pins := s.Pins(); pins.UsedBytes > 30 {
					t.Fatalf("pins are %+v", pins)
				}
			},
			"add": add, "add again": add, "add more": add,
			"resize": func(t *rapid.T) {
				e := someEntry(t)
				write(t, e.Value.account, func() { s.Resize(e, rapid.Int64Range(1, 20).Draw(t, "size")) })
			},
			"move": func(t *rapid.T) {
				e := someEntry(t)
				delete(s.entries, e.Value)
				e.Value.account = accounts.Draw(t, "to")
				s.entries[e.Value] = e
				s.Move(e, e.Value.account)
				s.MakeRoom(e.Value.account, 0)
			},
			"terms": func(t *rapid.T) {
				terms[accounts.Draw(t, "account")] = Terms{Pinned: rapid.Bool().Draw(t, "pinned"), Group: rapid.SampledFrom([]string{"", "g", "h"}).Draw(t, "group")}
				s.ApplyLimits()
			},
			"limit": func(t *rapid.T) {
				s.limits[accounts.Draw(t, "account")] = rapid.Int64Range(0, 40).Draw(t, "limit")
				s.ApplyLimits()
			},
			"allowance": func(t *rapid.T) {
				allowance = rapid.Int64Range(0, 40).Draw(t, "allowance")
				s.ApplyAllowances()
			},
		})
	})
}
