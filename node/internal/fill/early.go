package fill

import (
	"context"
	"io"
	"slices"
)

// A Hold keeps the pieces of a span readable with no further fetch, even if they aren't kept on disk.
// It must be released.
type Hold struct {
	Span
	v      *version
	pieces []*piece
}

// Widen has the reader's first request take a wider span around its own, unless it misses nothing or
// that span is too long for memory. It returns a hold on whichever of the two is now on its way.
func (r *Reader) Widen(around Span) *Hold {
	v := r.v
	v.users.Add(1)
	v.mu.Lock()
	defer v.mu.Unlock()
	h := &Hold{Span: r.read.Span, v: v}
	if around = v.toFetch(&r.file, around); around.Len() <= r.window && len(v.missing(r.file.Store, h.Span)) > 0 {
		h.Span = around
		for _, gap := range v.missing(r.file.Store, around) {
			v.start(&r.file, gap, gap.End)
		}
	}
	r.claim()
	h.pieces = slices.Clone(v.overlapping(h.Span))
	for _, p := range h.pieces {
		p.holds++
		p.fetch.claims++
	}
	return h
}

// Wait waits until the pieces have arrived, or says why one hasn't.
func (h *Hold) Wait(ctx context.Context) error {
	h.v.mu.Lock()
	defer h.v.mu.Unlock()
	for _, p := range h.pieces {
		if err := h.v.awaitArrival(ctx, p, p.End, nil); err != nil {
			return err
		} else if p.err != nil {
			return p.err
		}
	}
	return nil
}

// Release ends the hold.
func (h *Hold) Release() {
	defer h.v.leave()
	h.v.mu.Lock()
	defer h.v.mu.Unlock()
	for _, p := range h.pieces {
		p.holds--
		p.fetch.unclaim()
		h.v.tidy(p)
	}
}

// Receive starts a fetch whose request has been made already, for a read that is about to ask for some
// of it. The body gives the bytes of s, and the fetch closes it. If some of those bytes are on their way
// already, Receive reports false and leaves the body alone.
func (f *Filler) Receive(file File, asked, s Span, body io.ReadCloser) bool {
	v := f.use(file.Object)
	defer v.leave()
	v.mu.Lock()
	defer v.mu.Unlock()
	first := Span{s.Off, min(s.Off&^(f.cfg.ChunkBytes-1)+f.window(requestBytes), s.End)}
	if aligned := first.End &^ (f.cfg.PageBytes - 1); first.End < s.End && aligned > s.Off {
		first.End = aligned
	}
	if !file.Keep {
		first = f.unkeptStep(first, true)
	}
	if len(v.overlapping(first)) > 0 {
		return false
	}
	x := v.start(&file, first, s.End)
	x.body, x.early = body, true
	for _, p := range x.queue {
		if p.unread = v.slots(p, asked); !file.Keep {
			v.memory.takeSpare(p)
		}
	}
	return true
}
