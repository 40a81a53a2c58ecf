package upkeep

import (
	"container/list"
	"context"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/membership"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/pagestore"
)

const (
	// replicaNotes starts the name of each section's note.
	replicaNotes = "replicas/"
	// reviewEvery is how soon the accounts notice replicas that were evicted or purged.
	reviewEvery = 10 * time.Second
	// staleAfter is how long replicas must go without being offered before they make way for others.
	// Otherwise a hot set larger than the share would be copied round and round.
	staleAfter = 3 * renewEvery
	// ownedFor is how long the node must own a section before it forgets that its pages were replicas.
	// Until then they count again if the owner returns.
	ownedFor = time.Hour
)

// Replicas is the receiving side of [Hot]: it knows which of the node's chunks are replicas, also after
// a restart, and keeps them within their share. Those of a section that the node owns don't count.
type Replicas struct {
	env      Env
	node     *node.Node
	maxBytes int64
	declined prometheus.Counter

	mu struct {
		sync.Mutex // taken before the node's locks; no copying while held
		sections   map[sectionID]*replicaSection
		byOffer    list.List // of *replicaSection, the last offered first
		diskBytes  int64     // of the sections that count
	}
}

type replicaSection struct {
	section
	chunks     big.Int // with those on their way
	diskBytes  int64   // zero while owned
	offered    time.Time
	ownedSince time.Time // zero unless the node is the first choice
	copying    int
	place      *list.Element
}

// A replicaNote is a replicaSection on disk.
type replicaNote struct {
	Path    lake.Path `json:"path"`
	Section int64     `json:"section"`
	Tag     string    `json:"tag"`
	Length  int64     `json:"length"`
	// Set has a bit for each UnitBytes of the section. The unit is a chunk, or in older notes a page.
	UnitBytes int64  `json:"pageBytes"`
	Set       []byte `json:"pages"`
}

// NewReplicas reads which chunks were replicas in the node's last run. They may take maxBytes of disk.
func NewReplicas(env Env, n *node.Node, maxBytes int64) *Replicas {
	r := &Replicas{env: env, node: n, maxBytes: maxBytes}
	r.mu.sections = map[sectionID]*replicaSection{}
	for name, text := range n.TakeNotes(replicaNotes) {
		var note replicaNote
		if json.Unmarshal(text, &note) != nil || note.UnitBytes < blockBytes {
			n.SetNote(replicaNotes+name, nil)
			continue
		}
		s := r.open(sectionID{note.Path, note.Section}, lake.Version{Tag: note.Tag, Length: note.Length})
		s.chunks.Set(s.setOf(s.in(note.UnitBytes).extents(new(big.Int).SetBytes(note.Set))...))
		r.charge(s)
	}
	r.declined = env.counter("lakecache_replica_declined_bytes_total", "Bytes of hot pages that this node had no room for in its share for replicas.")
	env.gauge("lakecache_replica_limit_bytes", "Disk space that replicas may take.", func() int64 { return maxBytes })
	env.gauge("lakecache_replica_bytes", "Disk space taken by replicas of other nodes' hot pages.", func() int64 {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.mu.diskBytes
	})
	return r
}

// open returns the account of a section's version. It needs mu, as do charge, save and drop.
func (r *Replicas) open(id sectionID, version lake.Version) *replicaSection {
	s := r.mu.sections[id]
	if s != nil && s.version != version {
		r.drop(s)
		s = nil
	}
	if s == nil {
		s = &replicaSection{section: section{sectionID: id, version: version, unitBytes: r.node.ChunkBytes()}, offered: time.Now()}
		r.mu.sections[id], s.place = s, r.mu.byOffer.PushFront(s)
	}
	return s
}

func (r *Replicas) charge(s *replicaSection) {
	r.mu.diskBytes -= s.diskBytes
	if s.diskBytes = 0; s.ownedSince.IsZero() {
		s.diskBytes = s.diskSize(&s.chunks, r.node.PageBytes())
	}
	r.mu.diskBytes += s.diskBytes
}

// save charges for a section's chunks as they are now, and writes them down.
func (r *Replicas) save(s *replicaSection) {
	r.charge(s)
	var text []byte
	if s.chunks.Sign() != 0 {
		text, _ = json.Marshal(replicaNote{s.path, s.index, s.version.Tag, s.version.Length, s.unitBytes, s.chunks.Bytes()}) // can't fail
	} else {
		delete(r.mu.sections, s.sectionID)
		r.mu.byOffer.Remove(s.place)
	}
	r.node.SetNote(fmt.Sprintf("%s%d/%s", replicaNotes, s.index, s.path), text)
}

// drop evicts the pages that hold a section's replicas.
func (r *Replicas) drop(s *replicaSection) {
	for _, x := range s.extents(&s.chunks) {
		r.node.Evict(x)
	}
	s.chunks.SetInt64(0)
	r.save(s)
}

// Adopt copies runs of one section from another node as replicas, as far as their share has room.
// Chunks that are here for another reason stay what they are.
func (r *Replicas) Adopt(ctx context.Context, from string, runs []node.Extent) (Adopted, error) {
	for _, x := range runs {
		if x.Offset < 0 || x.Offset >= x.Version.Length || x.Length <= 0 || x.Footer || sectionOf(x) != sectionOf(runs[0]) {
			return Adopted{}, fmt.Errorf("%w: a replica is bytes within one section of a file", lake.ErrInvalid)
		}
	}
	s, granted, declinedBytes := r.reserve(runs)
	for i := range granted {
		granted[i].Scope, granted[i].Age = runs[0].Scope, runs[0].Age
	}
	adopted, err := Adopt(ctx, r.node, from, granted)
	adopted.DeclinedBytes += declinedBytes
	pages := &section{sectionID: s.sectionID, version: s.version, unitBytes: r.node.PageBytes()}
	for _, x := range pages.extents(pages.setOf(runs...)) {
		r.node.Favor(x)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if s.copying--; r.mu.sections[s.sectionID] == s {
		r.recount(s)
	}
	return adopted, err
}

// reserve charges for as many as fit of the runs' chunks that the node lacks, and returns them.
func (r *Replicas) reserve(runs []node.Extent) (s *replicaSection, granted []node.Extent, declinedBytes int64) {
	held := r.node.ExtentsOf(runs[0].Path)
	r.mu.Lock()
	defer r.mu.Unlock()
	s = r.open(sectionOf(runs[0]), runs[0].Version)
	s.copying++
	s.offered = time.Now()
	r.mu.byOffer.MoveToFront(s.place)

	chunks := s.setOf(runs...)
	chunks.AndNot(chunks, s.setOf(held...))
	cost := func() int64 { return s.diskSize(new(big.Int).Or(&s.chunks, chunks), r.node.PageBytes()) - s.diskBytes }
	r.makeRoom(cost(), staleAfter)
	wantedBytes := s.size(chunks)
	// Halving ends soon, though a section has thousands of chunks.
	for chunks.Sign() != 0 && r.mu.diskBytes+cost() > r.maxBytes {
		first := chunks.TrailingZeroBits()
		chunks.And(chunks, firstUnits(first+(uint(chunks.BitLen())-first)/2))
	}
	declinedBytes = wantedBytes - s.size(chunks)
	r.declined.Add(float64(declinedBytes))
	if chunks.Sign() != 0 {
		s.chunks.Or(&s.chunks, chunks)
		r.save(s) // before the chunks, so that a crash leaves none uncounted
	}
	return s, s.extents(chunks), declinedBytes
}

// makeRoom evicts the sections offered longest ago, but none within minAge. It needs mu.
func (r *Replicas) makeRoom(diskBytes int64, minAge time.Duration) {
	for e := r.mu.byOffer.Back(); e != nil && r.mu.diskBytes+diskBytes > r.maxBytes; {
		s := e.Value.(*replicaSection)
		if e = e.Prev(); time.Since(s.offered) < minAge {
			return
		}
		if s.diskBytes > 0 && s.copying == 0 {
			r.drop(s)
		}
	}
}

// recount stops charging for the chunks that a section has lost. It needs mu.
func (r *Replicas) recount(s *replicaSection) {
	if s.copying > 0 {
		return
	}
	held := s.setOf(r.node.ExtentsOf(s.path)...)
	if held.And(held, &s.chunks); held.Sign() == 0 || held.Cmp(&s.chunks) != 0 {
		s.chunks.Set(held)
		r.save(s)
	}
}

// Bytes returns how many bytes of a section the node holds as replicas.
func (r *Replicas) Bytes(p lake.Path, index int64) (dataBytes int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.mu.sections[sectionID{p, index}]; s != nil && s.ownedSince.IsZero() {
		r.recount(s)
		dataBytes = s.size(&s.chunks)
	}
	return dataBytes
}

// Run keeps the accounts in step with the ring and the cache until ctx ends. Replicas that the node
// comes to own go to hot, which may be nil, to be replicated in their turn.
func (r *Replicas) Run(ctx context.Context, joined <-chan struct{}, hot *Hot) error {
	select {
	case <-ctx.Done():
		return nil
	case <-joined: // until then the node seems to own everything
	}
	for {
		snapshot := r.env.Fleet.Snapshot()
		for _, x := range r.review(snapshot) {
			if hot != nil {
				hot.inherit(ctx, x)
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-snapshot.Changed:
		case <-time.After(reviewEvery):
		}
	}
}

// review returns the replicas that the node has just come to own.
func (r *Replicas) review(snapshot *membership.Snapshot) (inherited []node.Extent) {
	// The pages of a disk that is out of service are missing, but will be back.
	complete := !slices.ContainsFunc(r.node.Status().Disks, func(d pagestore.Disk) bool { return d.Fault != "" })
	r.mu.Lock()
	defer r.mu.Unlock()
	var ids []string
	for _, s := range r.mu.sections {
		ids = snapshot.Ring.Preferred(ids[:0], string(s.path), s.index)
		switch owned := len(ids) > 0 && ids[0] == r.node.ID(); {
		case !owned:
			s.ownedSince = time.Time{}
		case s.ownedSince.IsZero():
			s.ownedSince = time.Now()
			if held := r.node.ExtentsOf(s.path); len(held) > 0 {
				s.scope = held[0].Scope
				inherited = append(inherited, s.extents(&s.chunks)...)
			}
		case time.Since(s.ownedSince) > ownedFor:
			s.chunks.SetInt64(0)
			r.save(s)
			continue
		}
		if r.charge(s); complete {
			r.recount(s)
		}
	}
	r.makeRoom(0, 0)
	return inherited
}
