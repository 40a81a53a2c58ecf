package pagestore

// A Page is a page pinned for reading. It stays readable even if it is evicted meanwhile, and must
// be released exactly once.
type Page struct {
	f    *pageFile
	hits int
}

// Get pins a page that holds the byte at off, and counts a hit on its bytes [off, off+n). The range
// informs eviction, which tells one pass in small reads from real reuse; any part of the page that
// is held may be copied. A whole page is found whatever the range.
func (s *Store) Get(key Key, off, n int64) (Page, bool) { return s.pin(key, true, off, n) }

// Peek pins a page that holds any bytes, without counting a hit.
func (s *Store) Peek(key Key) (Page, bool) { return s.pin(key, false, 0, 0) }

func (s *Store) pin(key Key, hit bool, off, n int64) (Page, bool) {
	now := s.now()
	part := s.lookUp(key.Object)
	p := s.find(key)
	if !s.readable(p) {
		part.Unlock()
		return Page{}, false
	}
	shape, hits := p.Value.shape(), 0
	if hit && !shape.Whole() {
		held := shape.HeldFrom(off)
		if n = min(n, held); held == 0 {
			part.Unlock()
			return Page{}, false
		}
	}
	if hit {
		hits = s.mu.queues[key.Kind].Hit(p, off, n, now)
	}
	f := part.files[p]
	if f != nil && now-f.openedAt < trustFor {
		f.refs.Add(1)
		part.Unlock()
		return Page{f, hits}, true
	}
	part.Unlock()

	s.closeFile(f)
	f, err := s.openFile(p, shape)
	if err != nil {
		return Page{}, false
	}
	s.keepFile(f)
	return Page{f, hits}, true
}

// Len returns the number of bytes in the page when it is whole.
func (p Page) Len() int64 { return p.f.shape.Length }

// Held returns how many bytes from off on can be copied. Chunks that were added after the page was
// pinned may not count.
func (p Page) Held(off int64) int64 { return p.f.shape.HeldFrom(off) }

// Hits returns the hits counted on the page so far, up to 255, or 0 if this one didn't count.
func (p Page) Hits() int { return p.hits }

// Release unpins the page.
func (p Page) Release() { p.f.release() }
