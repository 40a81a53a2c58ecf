package node

import (
	"errors"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/meta"
	"github.com/lakecache/lakecache/node/internal/catalog"
	"github.com/lakecache/lakecache/node/internal/fill"
	"github.com/lakecache/lakecache/node/internal/stats"
	"github.com/lakecache/lakecache/pagestore"
)

// fill serves [pos, end) on this node, and keeps what it has to fetch if it may. It is step 3.
func (r *read) fill(end int64) error {
	verdict := r.admit()
	if !verdict.keep && r.request.Purpose == lake.Upkeep { // which has no use for bytes that aren't kept
		r.advance(r.missingUntil(end)-r.pos, verdict.reason)
		return nil
	}
	return r.receive(end, verdict)
}

// An admission says whether what a read fetches is kept. If it isn't, reason says why.
type admission struct {
	keep   bool
	reason lake.Source
}

// missReason returns why the bytes at pos have to be fetched.
func (r *read) missReason(verdict admission) lake.Source {
	if verdict.keep {
		return r.node.losses.Reason(r.pageKey(r.pos))
	}
	return verdict.reason
}

// receive delivers [pos, end) as the filler gets it.
func (r *read) receive(end int64, verdict admission) error {
	file := r.fillFile(verdict)
	wanted := fill.Read{Span: fill.Span{Off: r.pos, End: end}, Durable: r.request.Purpose == lake.Upkeep, Aside: r.aside}
	if file.Keep && r.isDemand() && end == r.end {
		wanted.PrefetchTo = r.node.ownedUntil(r.version.Path, end-1, r.Info().Length)
		if r.request.Guessing {
			wanted.PrefetchTo = min(wanted.PrefetchTo, end+wanted.Len())
		}
	}
	reader := r.node.filler.Open(file, wanted)
	defer func() {
		cost := reader.Close()
		r.tally.FetchedBytes += cost.Bytes
		r.tally.OriginCalls[lake.CallGet] += cost.Requests
	}()
	if r.isDemand() && r.holdsHere() {
		r.widen(reader, file.Keep)
	}
	for r.pos < end {
		began := time.Now()
		part, err := reader.Next(r.ctx, r.pos, r.request.Watcher)
		r.tally.OriginTime += time.Since(began)
		if errors.Is(err, lake.ErrChanged) {
			r.node.refuted(r.version)
		}
		if err != nil {
			return err
		}
		// Warming may have joined a client's fetch, whose write was declined. It then fetches for itself.
		if file.Keep && file.Always && part.Optional && !r.isOnDisk() {
			reader.Lost(r.pos)
			continue
		}
		source, served := r.sourceOf(part, verdict), true
		if part.Fetched && file.Keep && r.isDemand() {
			if again := r.missed(fill.Span{Off: r.pos, End: part.End}, r.scope); again && source == lake.MissCold {
				source = lake.MissEvicted // there was no room for it
			}
		}
		if part.Data != nil {
			err = r.send(part.Data, source)
		} else {
			served, err = r.sendStored(part.End, source)
		}
		if err != nil {
			return err
		} else if !served {
			reader.Lost(r.pos)
		}
	}
	return nil
}

func (r *read) isOnDisk() bool {
	held := r.heldInPage(r.pos)
	return held.Len() > 0 && held.Off <= r.pos
}

// missed tells eviction of a read of bytes in one page that weren't on disk, and reports whether
// it had passed the page over before.
func (f *File) missed(s fill.Span, scope lake.Scope) (again bool) {
	start, end := f.pageSpan(s.Off)
	return f.node.store.Missed(f.pageKey(s.Off), pagestore.Account(scope), end-start, s.Off-start, s.Len())
}

func (r *read) sourceOf(part fill.Part, verdict admission) lake.Source {
	switch {
	case !part.Fetched:
		return lake.FromCache
	case part.FromPeer:
		return lake.FromPeer
	}
	return r.missReason(verdict)
}

// admit decides whether the read's pages are kept.
func (r *read) admit() admission {
	if r.noPages {
		return admission{reason: lake.MissFiltered}
	}
	return r.admitIf(r.isWanted())
}

// isWanted asks the policy, by the scope that the file has now: a rule or a table may have become known since
// its version was checked.
func (r *read) isWanted() bool {
	r.scope = r.node.scopeOf(r.mount, r.version.Path, r.scope)
	return r.node.filter.Admit(r.scope, time.Now())
}

// admitIf is admit for bytes on which the policy has had its say. It frees any version that they replace.
func (r *read) admitIf(wanted bool) admission {
	n, now := r.node, time.Now()
	switch {
	case r.Info().Uncacheable:
		return admission{reason: lake.MissFiltered}
	case r.bypass || !n.store.Available() || r.mount.superseded.Load():
		return admission{reason: lake.MissDiskUnavailable}
	case !wanted || now.Before(r.Info().SettlesAt):
		return admission{reason: lake.MissFiltered}
	}
	// A file opened long ago mustn't displace the version that has replaced it.
	if last, _ := n.versions.Last(r.version.Path, r.mount.era); last != nil && last.Object != r.version.Object && !r.newest {
		return admission{reason: lake.MissNewVersion}
	}
	if e := n.catalog.Get(r.version.Object.File); e != nil && e.Object != r.version.Object {
		n.drop(e, lake.MissNewVersion)
	}
	return admission{keep: true}
}

// fillFile describes the read's version to the filler.
func (r *read) fillFile(verdict admission) fill.File {
	file := File{node: r.node, mount: r.mount, version: r.version} // without the request, which a fetch outlives
	always := r.request.Purpose == lake.Upkeep
	return fill.File{
		Object: r.version.Object, Length: r.Info().Length, Share: r.mount.share,
		Source: source{file, r.scope, r.copyHolders(verdict)}, Store: pages{file, r.scope, r.bypass, always, r.within},
		Keep: verdict.keep, Always: always, Streams: r.mount.gate.Streams(),
	}
}

// pages is the filler's view of the store.
type pages struct {
	File
	scope  lake.Scope
	bypass bool
	always bool // whether to write even what eviction would decline
	within *catalog.Fill
}

func (p pages) Held(off int64) fill.Span {
	if p.bypass {
		return fill.Span{}
	}
	return p.heldInPage(off)
}

func (p pages) Begin() fill.Writer {
	if p.within != nil {
		return pageWriter{p, p.within.Branch(), true}
	}
	w := pageWriter{pages: p}
	w.fill, w.admitted = p.beginFill(p.scope, 0)
	return w
}

// beginFill admits f's version under a scope, as of some time ago, unless it has been admitted before.
func (f *File) beginFill(scope lake.Scope, age time.Duration) (catalog.Fill, bool) {
	if f.node.catalog.Find(f.version.Object) == nil {
		scope = f.node.scopeOf(f.mount, f.version.Path, scope)
	}
	record := meta.Record{URI: f.version.URI, Info: f.version.Info, Scope: scope, AdmittedAt: time.Now().Add(-age)}
	begun, ok := f.node.catalog.Begin(f.version.Object, record, f.node.Policy().TTL(scope))
	if ok && f.mount.superseded.Load() {
		begun.Finish()
		return catalog.Fill{}, false
	} else if ok {
		f.node.saveCheck(f.version)
	}
	return begun, ok
}

type pageWriter struct {
	pages
	fill     catalog.Fill
	admitted bool
}

func (w pageWriter) Put(off int64, data []byte) {
	if !w.admitted {
		return
	}
	start, end := w.pageSpan(off)
	if !w.always && !w.node.store.Admit(w.pageKey(off), pagestore.Account(w.scope), end-start, int64(len(data))) {
		return
	}
	switch err := w.putChunks(w.fill, off, data); {
	case errors.Is(err, pagestore.ErrNoRoom):
		w.node.losses.Page(w.pageKey(off), lake.MissEvicted)
	case err != nil:
		w.node.losses.Page(w.pageKey(off), lake.MissDiskUnavailable)
		w.node.stats.CountError(stats.CauseDiskWrite)
	}
}

// putChunks stores the whole chunks among bytes of one page.
func (f *File) putChunks(to catalog.Fill, off int64, data []byte) error {
	start, end := f.pageSpan(off)
	mask := f.node.ChunkBytes() - 1
	from, until := (off+mask)&^mask, off+int64(len(data))
	if until < end {
		until &^= mask
	}
	if from >= until {
		return nil
	}
	return to.PutRange(pagestore.KindPage, f.pageKey(off).Index, end-start, from-start, data[from-off:until-off])
}

func (w pageWriter) Hit(s fill.Span) {
	if page, ok := w.pin(s, w.scope); ok {
		page.Release()
	} else {
		w.missed(s, w.scope)
	}
}

func (w pageWriter) Finish() {
	if w.admitted {
		w.fill.Finish()
	}
}
