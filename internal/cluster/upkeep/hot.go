package upkeep

import (
	"container/list"
	"context"
	"hash/maphash"
	"math/big"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/lakecache/lakecache/membership"
	"github.com/lakecache/lakecache/node"
)

const (
	// renewEvery is how often a page that goes on being hit is offered again, which keeps its replica
	// from being evicted, or brings it back.
	renewEvery = time.Minute
	// gatherFor is how long a hot page waits for its neighbours, to be sent with them.
	gatherFor = 100 * time.Millisecond
	// resendAfter is the pause after a failure.
	resendAfter = 2 * time.Second

	reportSlots = 1 << 16
	queuedHits  = 1 << 13
	// maxHotSections bounds the memory for a cache of small files, at about 50 MiB.
	maxHotSections = 1 << 17
	maxSendBytes   = 8 << 20
)

// HotConfig says what is replicated, and how fast. Every field must be positive.
type HotConfig struct {
	// Hits is how many make a page hot.
	Hits int
	// BytesPerSecond caps what the node sends.
	BytesPerSecond int64
	// MaxBytes bounds the hot pages remembered, to be sent again when the ring changes.
	MaxBytes int64
}

// Hot is the sending side of replicas: it hears of hits, and offers what the node holds of each
// hot page, in a section that it owns, to the section's second choice.
type Hot struct {
	env    Env
	config HotConfig

	// reported has the hashes of pages that have been queued since it was last cleared.
	reported [reportSlots]atomic.Uint64
	seed     maphash.Seed
	hits     chan node.Extent

	limiter        *rate.Limiter
	sent, failures prometheus.Counter

	mu struct {
		sync.Mutex // leaf lock
		sections   map[sectionID]*hotSection
		byHeat     list.List // of *hotSection, the last hit first
		due        map[*hotSection]bool
		bytes      int64
	}
}

type hotSection struct {
	section
	pages, unsent big.Int
	bytes         int64             // held of those pages, when they were last sent
	target        membership.Member // zero unless this node owns the section and has company
	notBefore     time.Time
	sending       bool
	place         *list.Element
}

// NewHot returns a Hot that sends nothing until it runs.
func NewHot(env Env, config HotConfig) *Hot {
	h := &Hot{env: env, config: config, seed: maphash.MakeSeed(), hits: make(chan node.Extent, queuedHits)}
	h.mu.sections, h.mu.due = map[sectionID]*hotSection{}, map[*hotSection]bool{}
	h.sent = env.counter("lakecache_replica_sent_bytes_total", "Bytes of hot pages copied to their second choice.")
	h.failures = env.counter("lakecache_replica_failures_total", "Copies of hot pages that failed, and will be tried again.")
	env.gauge("lakecache_hot_bytes", "Bytes held of the pages that this node knows to be hot.", func() int64 {
		h.mu.Lock()
		defer h.mu.Unlock()
		return h.mu.bytes
	})
	env.gauge("lakecache_replica_backlog_sections", "Sections with hot pages that wait to be copied.", func() int64 {
		h.mu.Lock()
		defer h.mu.Unlock()
		return int64(len(h.mu.due))
	})
	return h
}

// Hit is for [node.Config]. It neither blocks nor allocates.
func (h *Hot) Hit(page node.Extent, hits int) {
	if hits < h.config.Hits {
		return
	}
	hash := maphash.String(h.seed, string(page.Path)) + uint64(page.Offset>>12)*0x9e3779b97f4a7c15
	// A page that has only now become hot may be a new version, or have been evicted or purged.
	if slot := &h.reported[hash%reportSlots]; hits == h.config.Hits || slot.Load() != hash {
		select {
		case h.hits <- page:
			slot.Store(hash)
		default: // its next hit will tell
		}
	}
}

// Run sends the hot pages of n until ctx ends.
func (h *Hot) Run(ctx context.Context, n *node.Node) error {
	burst := max(min(h.config.BytesPerSecond/10, maxSendBytes), n.PageBytes()) &^ (n.PageBytes() - 1)
	h.limiter = rate.NewLimiter(rate.Limit(h.config.BytesPerSecond), int(burst))
	var workers sync.WaitGroup
	defer workers.Wait()
	for range copiers {
		workers.Go(func() { h.keepSending(ctx, n) })
	}
	renew := time.NewTicker(renewEvery)
	defer renew.Stop()
	for snapshot := h.env.Fleet.Snapshot(); ; {
		select {
		case <-ctx.Done():
			return nil
		case page := <-h.hits:
			if !n.Policy().UnderClusterQuota(page.Scope) { // where a replica would take the room of a first copy
				h.add(page, n.PageBytes(), snapshot)
			}
		case <-snapshot.Changed:
			snapshot = h.env.Fleet.Snapshot()
			h.retarget(snapshot)
		case <-renew.C:
			for i := range h.reported {
				h.reported[i].Store(0)
			}
		}
	}
}

// inherit takes replicas whose section this node has come to own for hot pages of its own.
func (h *Hot) inherit(ctx context.Context, x node.Extent) {
	select {
	case h.hits <- x:
	case <-ctx.Done():
	}
}

func (h *Hot) add(x node.Extent, pageBytes int64, snapshot *membership.Snapshot) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.mu.sections[sectionOf(x)]
	if s != nil && s.version != x.Version {
		h.forget(s)
		s = nil
	}
	if s == nil {
		s = &hotSection{section: section{sectionOf(x), x.Version, x.Scope, pageBytes}, target: targetOf(sectionOf(x), snapshot)}
		h.mu.sections[s.sectionID], s.place = s, h.mu.byHeat.PushFront(s)
	}
	h.mu.byHeat.MoveToFront(s.place)
	pages := s.setOf(x)
	s.pages.Or(&s.pages, pages)
	h.schedule(s, pages, gatherFor)
	h.trim()
}

// trim forgets the coldest sections past the bounds. It needs mu.
func (h *Hot) trim() {
	for h.mu.byHeat.Len() > 1 && (h.mu.bytes > h.config.MaxBytes || h.mu.byHeat.Len() > maxHotSections) {
		h.forget(h.mu.byHeat.Back().Value.(*hotSection))
	}
}

// schedule has pages measured, and sent if there is anyone to send them to. It needs mu.
func (h *Hot) schedule(s *hotSection, pages *big.Int, wait time.Duration) {
	if h.mu.sections[s.sectionID] != s {
		return
	}
	if s.unsent.Sign() == 0 {
		s.notBefore = time.Now().Add(wait)
	}
	s.unsent.Or(&s.unsent, pages)
	h.mu.due[s] = true
}

// forget needs mu.
func (h *Hot) forget(s *hotSection) {
	delete(h.mu.sections, s.sectionID)
	delete(h.mu.due, s)
	h.mu.byHeat.Remove(s.place)
	h.mu.bytes -= s.bytes
}

func targetOf(id sectionID, snapshot *membership.Snapshot) (target membership.Member) {
	if ids := snapshot.Ring.Preferred(nil, string(id.path), id.index); len(ids) > 1 && ids[0] == snapshot.Self.ID {
		target, _ = snapshot.Node(ids[1])
	}
	return target
}

// retarget has the sections whose second choice has changed, or moved, sent again.
func (h *Hot) retarget(snapshot *membership.Snapshot) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.mu.sections {
		if target := targetOf(s.sectionID, snapshot); target != s.target {
			s.target = target
			s.unsent.SetInt64(0)
			h.schedule(s, &s.pages, gatherFor)
		}
	}
}

// take returns a section that is due, with the pages to send and where to, or nil.
func (h *Hot) take() (s *hotSection, pages *big.Int, target string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	for s := range h.mu.due {
		if !s.sending && !now.Before(s.notBefore) {
			pages = new(big.Int).Set(&s.unsent)
			s.unsent.SetInt64(0)
			s.sending = true
			return s, pages, s.target.ID
		}
	}
	return nil, nil, ""
}

func (h *Hot) keepSending(ctx context.Context, n *node.Node) {
	for ctx.Err() == nil {
		s, pages, target := h.take()
		if s == nil {
			pause(ctx, gatherFor)
			continue
		}
		chunks := s.in(n.ChunkBytes())
		held := chunks.setOf(n.ExtentsOf(s.path)...)
		heldOf := func(pages *big.Int) *big.Int {
			set := chunks.setOf(s.extents(pages)...)
			return set.And(set, held)
		}
		var err error
		if target != "" {
			err = h.sendChunks(ctx, n, target, chunks, heldOf(pages))
		}

		h.mu.Lock()
		switch s.sending = false; {
		case h.mu.sections[s.sectionID] != s:
		case held.Sign() == 0 && s.unsent.Sign() == 0:
			h.forget(s)
		case err != nil:
			h.schedule(s, pages, resendAfter)
		case s.unsent.Sign() == 0:
			delete(h.mu.due, s)
		}
		h.resize(s, chunks.size(heldOf(&s.pages)))
		h.mu.Unlock()
		if err != nil && ctx.Err() == nil {
			h.failures.Inc()
			h.env.Log.Debug("can't replicate", "to", target, "error", err)
		}
	}
}

// resize needs mu.
func (h *Hot) resize(s *hotSection, bytes int64) {
	if h.mu.sections[s.sectionID] == s {
		h.mu.bytes += bytes - s.bytes
		s.bytes = bytes
		h.trim()
	}
}

// sendChunks pays for bytes once they have been copied, since most offers are of pages that the target
// already has. Each copier is thus at most one burst ahead of the cap.
func (h *Hot) sendChunks(ctx context.Context, n *node.Node, target string, s *section, chunks *big.Int) error {
	burst := int64(h.limiter.Burst())
	for p := range parcelsOf(s.pieces(chunks, burst), burst) {
		answer, err := h.env.send(ctx, n, target, p, true)
		if err != nil {
			return err
		}
		h.sent.Add(float64(answer.GetCopiedBytes()))
		if err := h.limiter.WaitN(ctx, int(min(answer.GetCopiedBytes(), burst))); err != nil {
			return err
		}
	}
	return nil
}
