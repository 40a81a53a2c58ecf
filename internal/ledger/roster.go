package ledger

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/lakecache/lakecache/internal/saved"
)

const (
	rosterName   = "roster"
	rosterFormat = "lakecache roster 1"
	maxMembers   = 2048
)

// A roster says when a ledger began, and which nodes it has seen since.
type roster struct {
	beganUnix int64
	members   map[string]stay
	unsaved   bool
}

// A stay ends with the last hour in which a node was seen, so that it changes only once an hour.
type stay struct{ firstUnix, endUnix int64 }

func newRoster(now time.Time) roster {
	return roster{beganUnix: now.Unix(), members: map[string]stay{}, unsaved: true}
}

func (r *roster) saw(ids []string, now time.Time) {
	end := now.Truncate(time.Hour).Add(time.Hour).Unix()
	for _, id := range ids {
		if s := r.members[id]; s.endUnix < end {
			r.members[id], r.unsaved = stay{cmp.Or(s.firstUnix, now.Unix()), end}, true
		}
	}
	if !r.unsaved {
		return
	}
	latestFirst := func(a, b string) int { return cmp.Compare(r.members[b].endUnix, r.members[a].endUnix) }
	for i, id := range slices.SortedFunc(maps.Keys(r.members), latestFirst) {
		if i >= maxMembers || r.members[id].endUnix < now.Add(-Kept-day).Unix() {
			delete(r.members, id)
		}
	}
}

func (r *roster) since(from time.Time) iter.Seq2[string, time.Time] {
	return func(yield func(string, time.Time) bool) {
		for id, s := range r.members {
			if s.endUnix > from.Unix() && !yield(id, time.Unix(s.firstUnix, 0)) {
				return
			}
		}
	}
}

func (r *roster) save(notes Notes) {
	if r.unsaved {
		notes.PutNote(notePrefix+rosterName, saved.Encode(rosterFormat, r.code))
		r.unsaved = false
	}
}

func (r *roster) load(data []byte) error {
	loaded := roster{members: map[string]stay{}}
	err := saved.Decode(rosterFormat, data, loaded.code)
	if err == nil {
		*r = loaded
	}
	return err
}

func (r *roster) code(c *saved.Codec) {
	saved.Int(c, &r.beganUnix)
	ids := slices.Collect(maps.Keys(r.members))
	if n := c.Len(len(ids)); c.Loading() {
		ids = make([]string, n)
	}
	for _, id := range ids {
		s := r.members[id]
		saved.Text(c, &id)
		saved.Int(c, &s.firstUnix)
		saved.Int(c, &s.endUnix)
		r.members[id] = s
	}
}
