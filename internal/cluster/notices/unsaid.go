package notices

import (
	"maps"
	"slices"
	"time"

	"github.com/lakecache/lakecache/membership"
)

// unsaidNotes keeps the IDs of the unsaid writers, so that a node which restarts while one is cut off knows of it.
const unsaidNotes = "unsaid "

// unsaidWriters follows the nodes of the first release, which send each notice once and grant no leases. A
// notice of theirs may have been missed at any time, and likely has whenever one comes or goes, or this node
// has stood still.
type unsaidWriters struct {
	known map[string]sighting // by node ID
	until time.Time           // past which this node has stood still
}

// A sighting is the last time that a member was live. It has no member if it is of an earlier run.
type sighting struct {
	member membership.Member
	at     time.Time
}

func recallUnsaid(cache Cache, now time.Time) unsaidWriters {
	u := unsaidWriters{known: map[string]sighting{}}
	for id := range cache.TakeNotes(unsaidNotes) {
		u.known[id] = sighting{at: now}
	}
	return u
}

// review reports whether any of them may be writing.
func (u *unsaidWriters) review(cache Cache, live, lost []membership.Member, now time.Time) (found bool) {
	missed, before := len(u.known) > 0 && now.After(u.until), maps.Clone(u.known)
	for id, last := range u.known {
		has := func(m membership.Member) bool { return m.ID == id }
		switch {
		case slices.ContainsFunc(live, has): // as what, comes next
			delete(u.known, id)
		case last.member.ID == "" && now.Sub(last.at) < abandonAfter:
		case slices.ContainsFunc(lost, has):
			u.known[id] = sighting{at: last.at}
		default:
			delete(u.known, id)
		}
	}
	for _, m := range live {
		if m.Writes == membership.WritesUnsaid {
			u.known[m.ID] = sighting{m, now}
		}
	}
	if missed || !maps.EqualFunc(before, u.known, func(a, b sighting) bool { return a.member == b.member }) {
		cache.ForgetURI(everything)
		for id := range before {
			cache.SetNote(unsaidNotes+id, nil)
		}
		for id := range u.known {
			cache.SetNote(unsaidNotes+id, []byte{1})
		}
	}
	u.until = now.Add(minLease)
	return len(u.known) > 0
}
