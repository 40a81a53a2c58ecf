package pagestore

import (
	"cmp"
	"slices"
	"sync"

	"github.com/lakecache/lakecache/internal/wear"
	"github.com/lakecache/lakecache/pagestore/evict"
	"github.com/lakecache/lakecache/pagestore/internal/pagefile"
)

// An indexPart is one part of the index: the objects whose files' IDs start with the same byte. A hit
// takes its lock, and no other.
type indexPart struct {
	sync.Mutex
	// A change to objects, or to an object or a pageState in it, needs both this lock and Store.mu.
	// So either is enough for reading them.
	objects map[Object]*object
	files   map[*page]*pageFile // those kept open
}

func (s *Store) partOf(o Object) *indexPart { return &s.index[o.File[0]] }

// ledger is what the store knows of all its pages together. It needs Store.mu, as does each
// function in this file that takes no lock and names none.
type ledger struct {
	objects int
	queues  [2]*evict.Cache[pageState] // by Kind
	writes  map[*page]chan struct{}    // the pages being written; closed when the next may have its turn
	removed [causes]int64

	wear          wear.Meter
	declinedBytes int64

	// What unlock has to do once the lock is free.
	notices []notice
	unused  []*pageFile
}

type notice struct {
	key   Key
	cause Cause
	last  bool
}

// An object is in the index for as long as it has a page.
type object struct {
	id    Object
	pages []*page // in order of kind and index; a map would cost more than the pages of most files
}

type page = evict.Entry[pageState]

// pageState is kept to 32 bytes, as there is one for each page.
type pageState struct {
	obj    *object
	held   *pagefile.Chunks // nil if it is whole
	index  int64
	length uint32
	kind   Kind
	disk   uint8
	format pagefile.Format
	phase  phase
}

// A phase is a stage in a page's life.
type phase uint8

const (
	entering phase = iota // it counts, but can't be read; whoever makes its file clears up if it goes
	present
	gone // it has left the index
)

func (p *pageState) key() Key { return Key{p.obj.id, p.kind, p.index} }

func (p *pageState) shape() pagefile.Shape {
	shape := pagefile.Shape{Format: p.format, Length: int64(p.length)}
	if p.held != nil {
		shape.Held = *p.held
	}
	return shape
}

func (p *pageState) setHeld(shape pagefile.Shape) {
	if p.held = nil; !shape.Whole() {
		p.held = new(shape.Held)
	}
}

func (s *Store) shapeOf(p *page) pagefile.Shape {
	part := s.partOf(p.Value.obj.id)
	part.Lock()
	defer part.Unlock()
	return p.Value.shape()
}

func (s *Store) isGone(p *page) bool {
	part := s.partOf(p.Value.obj.id)
	part.Lock()
	defer part.Unlock()
	return p.Value.phase == gone
}

func (o *object) search(kind Kind, index int64) (int, bool) {
	low, high := 0, len(o.pages)
	for low < high {
		mid := (low + high) / 2
		p := &o.pages[mid].Value
		switch cmp.Or(cmp.Compare(p.kind, kind), cmp.Compare(p.index, index)) {
		case 0:
			return mid, true
		case -1:
			low = mid + 1
		default:
			high = mid
		}
	}
	return low, false
}

// isOn reports whether the object, which may be nil, has a page on d, and so a folder.
func (o *object) isOn(d *disk) bool {
	return o != nil && slices.ContainsFunc(o.pages, func(p *page) bool { return p.Value.disk == d.number })
}

// object needs mu or o's part of the index, as do find and readable.
func (s *Store) object(o Object) *object { return s.partOf(o).objects[o] }

func (s *Store) find(key Key) *page {
	if obj := s.object(key.Object); obj != nil {
		if i, ok := obj.search(key.Kind, key.Index); ok {
			return obj.pages[i]
		}
	}
	return nil
}

func (s *Store) readable(p *page) bool {
	return p != nil && p.Value.phase == present && s.disks[p.Value.disk].inService()
}

// folderBytes returns the space of the folders that a page of o on d would be alone in needing.
func (s *Store) folderBytes(o Object, d *disk) int64 {
	switch {
	case s.object(o).isOn(d):
		return 0
	case d.shards[o.File[0]].objects > 0:
		return objectBytes
	default:
		return objectBytes + blockBytes
	}
}

// insert makes a page for a key that has none, and charges it to d. The caller must queue it, and
// show it once it has a file.
func (s *Store) insert(key Key, shape pagefile.Shape, d *disk) *page {
	folders := s.folderBytes(key.Object, d)
	if folders > 0 {
		d.shards[key.File[0]].objects++
	}
	d.pageBytes += shape.DiskBytes() + pageNameBytes + folders

	part := s.partOf(key.Object)
	part.Lock()
	defer part.Unlock()
	obj := part.objects[key.Object]
	if obj == nil {
		if part.objects == nil {
			part.objects = map[Object]*object{}
		}
		obj = &object{id: key.Object}
		part.objects[key.Object] = obj
		s.mu.objects++
	}
	p := &page{Value: pageState{obj: obj, index: key.Index, length: uint32(shape.Length), kind: key.Kind, disk: d.number, format: shape.Format}}
	p.Value.setHeld(shape)
	i, _ := obj.search(key.Kind, key.Index)
	obj.pages = slices.Insert(obj.pages, i, p)
	return p
}

// show lets readers have the chunks of p's file, which now has that shape.
func (s *Store) show(p *page, shape pagefile.Shape) {
	part := s.partOf(p.Value.obj.id)
	part.Lock()
	defer part.Unlock()
	p.Value.phase = present
	p.Value.setHeld(shape)
	s.retireFile(part, p)
}

// retireFile lets go of p's file, if it is open. The caller holds part as well.
func (s *Store) retireFile(part *indexPart, p *page) {
	if f := part.files[p]; f != nil {
		delete(part.files, p)
		s.mu.unused = append(s.mu.unused, f)
	}
}

// resize changes what p is charged, and reports false if its quotas can never hold that.
func (s *Store) resize(p *page, size int64) bool {
	more := size - p.Size()
	if !s.mu.queues[p.Value.kind].Resize(p, size) {
		return false
	}
	s.disks[p.Value.disk].pageBytes += more
	return true
}

// endTurn lets the next write to p begin.
func (s *Store) endTurn(p *page) {
	if turn := s.mu.writes[p]; turn != nil {
		close(turn)
		delete(s.mu.writes, p)
	}
}

func (s *Store) evicted(p *page, overLimit bool) {
	if overLimit {
		s.remove(p, OverQuota)
	} else {
		s.remove(p, Evicted)
	}
}

// remove takes p out of the index, if it is still in, and puts its file in the trash.
func (s *Store) remove(p *page, cause Cause) {
	st := &p.Value
	if st.phase == gone {
		return
	}
	key, obj, d, hasFile := st.key(), st.obj, s.disks[st.disk], st.phase == present
	size := cmp.Or(p.Size(), st.shape().DiskBytes()) // the first includes a write under way
	s.mu.queues[st.kind].Remove(p)
	s.endTurn(p)
	s.unlist(p)
	if !obj.isOn(d) {
		d.shards[key.File[0]].objects--
	}
	freed := size + pageNameBytes + s.folderBytes(obj.id, d)
	d.pageBytes -= freed
	if hasFile {
		d.discard(trash{key: key, shape: st.shape(), bytes: freed})
	}
	s.mu.removed[cause]++
	if s.cfg.Removed != nil {
		s.mu.notices = append(s.mu.notices, notice{key, cause, len(obj.pages) == 0})
	}
}

// unlist hides p from readers for good.
func (s *Store) unlist(p *page) {
	st, obj := &p.Value, p.Value.obj
	part := s.partOf(obj.id)
	part.Lock()
	defer part.Unlock()
	st.phase = gone
	s.retireFile(part, p)
	if i, _ := obj.search(st.kind, st.index); i == 0 {
		obj.pages[0], obj.pages = nil, obj.pages[1:] // the usual case, and free however large the file
	} else {
		obj.pages = slices.Delete(obj.pages, i, i+1)
	}
	if len(obj.pages) == 0 {
		delete(part.objects, obj.id)
		s.mu.objects--
	}
}

// unlock releases mu, and then does what had to wait for that.
func (s *Store) unlock() {
	if s.mu.notices == nil && s.mu.unused == nil {
		s.mu.Unlock()
		return
	}
	notices, unused := s.mu.notices, s.mu.unused
	s.mu.notices, s.mu.unused = nil, nil
	for i, n := range notices {
		// A Put may have evicted an object's only page to make room for its next.
		notices[i].last = n.last && s.object(n.key.Object) == nil
	}
	s.mu.Unlock()
	for _, f := range unused {
		f.release()
	}
	for _, n := range notices {
		s.cfg.Removed(n.key, n.cause, n.last)
	}
}

// trim evicts down to the capacity: pages, then footers, and last what is pinned.
func (s *Store) trim() {
	for s.liveBytes() > s.cfg.CapacityBytes {
		pages, footers := s.mu.queues[KindPage], s.mu.queues[KindFooter]
		if !pages.Evict() && !footers.Evict() && !pages.EvictPinned() && !footers.EvictPinned() {
			return
		}
	}
}
