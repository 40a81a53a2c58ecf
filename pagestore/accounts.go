package pagestore

import "github.com/lakecache/lakecache/pagestore/evict"

func (s *Store) quota(account string) (int64, bool) {
	if s.cfg.Quota == nil {
		return 0, false
	}
	return s.cfg.Quota(Account(account))
}

func (s *Store) footerTerms(account string) evict.Terms {
	return evict.Terms{Pinned: s.cfg.Terms != nil && s.cfg.Terms(account).Pinned}
}

// ApplyQuotas asks again for every account's quota and terms, and evicts down to the answers.
func (s *Store) ApplyQuotas() {
	s.mu.Lock()
	defer s.unlock()
	for _, queue := range s.mu.queues {
		queue.ApplyLimits()
	}
}

// ApplyAllowances asks [Config.Allowance] again for every group, and evicts down to the answers.
func (s *Store) ApplyAllowances() {
	s.mu.Lock()
	defer s.unlock()
	s.mu.queues[KindPage].ApplyAllowances()
}

// Groups returns the disk space of each group's page files, by name.
func (s *Store) Groups() map[string]int64 {
	s.mu.Lock()
	defer s.unlock()
	return s.mu.queues[KindPage].Groups()
}

// Pins returns the state of the pinned pages.
func (s *Store) Pins() evict.Pins {
	s.mu.Lock()
	defer s.unlock()
	return s.mu.queues[KindPage].Pins()
}

// Move puts all of o in another account, and evicts down to that one's quotas.
func (s *Store) Move(o Object, account Account) {
	s.lockFor(o)
	defer s.unlock()
	obj := s.object(o)
	if obj == nil {
		return
	}
	part := s.partOf(o)
	part.Lock() // which keeps hits away
	for _, p := range obj.pages {
		s.mu.queues[p.Value.kind].Move(p, string(account))
	}
	part.Unlock()
	s.mu.queues[KindPage].MakeRoom(string(account), 0)
}
