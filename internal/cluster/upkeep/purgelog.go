package upkeep

import (
	"cmp"
	"maps"
	"slices"

	"github.com/lakecache/lakecache/api"
)

const (
	// purgesKept bounds the log. A node that has missed more than that drops all that it holds.
	purgesKept = 1000
	// issuersKept is larger, so whoever has missed a forgotten issuer has also missed a forgotten
	// purge of one that is still known, and drops all.
	issuersKept = 2 * purgesKept
)

// A purgeLog knows exactly which purges a member has applied, with no reliance on clocks: each issuer
// numbers its own, and the log has the number that it has reached with each. Messages in it are never
// changed. It is not safe for concurrent use.
type purgeLog struct {
	marks  marks
	purges []*api.LoggedPurge // the latest learned, oldest first
}

// marks holds a mark for each issuer.
type marks map[uint64]*api.PurgeMark

func marksOf(list []*api.PurgeMark) marks {
	m := make(marks, len(list))
	for _, mark := range list {
		m[mark.GetIssuer()] = mark
	}
	return m
}

func (m marks) list() []*api.PurgeMark { return slices.Collect(maps.Values(m)) }

func (m marks) cover(mark *api.PurgeMark) bool {
	return m[mark.GetIssuer()].GetNumber() >= mark.GetNumber()
}

// coverAll reports whether whoever has m has nothing to learn from whoever has the others.
func (m marks) coverAll(others []*api.PurgeMark) bool {
	return !slices.ContainsFunc(others, m.lack)
}

// lack is the opposite of cover, except for an issuer so old that a full log would forget it at once.
func (m marks) lack(mark *api.PurgeMark) bool {
	if m[mark.GetIssuer()] == nil && len(m) >= issuersKept {
		return byAge(mark, slices.MinFunc(m.list(), byAge)) > 0
	}
	return !m.cover(mark)
}

func byAge(a, b *api.PurgeMark) int {
	return cmp.Or(a.GetTime().AsTime().Compare(b.GetTime().AsTime()), cmp.Compare(a.GetIssuer(), b.GetIssuer()))
}

// offer returns the log's marks, and the purges that are past another member's.
func (l *purgeLog) offer(theirs marks) *api.PurgeLog {
	offer := &api.PurgeLog{Marks: l.marks.list()}
	for _, purge := range l.purges {
		if !theirs.cover(purge.GetMark()) {
			offer.Purges = append(offer.Purges, purge)
		}
	}
	return offer
}

// merge takes in an offer, and returns the purges that are new. A gap means that there are more,
// which the other member has forgotten, so anything may have been purged.
func (l *purgeLog) merge(offer *api.PurgeLog) (fresh []*api.LoggedPurge, gap bool) {
	for _, purge := range offer.GetPurges() {
		if mark := purge.GetMark(); !l.marks.cover(mark) {
			gap = gap || mark.GetNumber() != l.marks[mark.GetIssuer()].GetNumber()+1
			l.marks[mark.GetIssuer()] = mark
			fresh = append(fresh, purge)
		}
	}
	for _, mark := range offer.GetMarks() {
		if l.marks.lack(mark) {
			l.marks[mark.GetIssuer()], gap = mark, true
		}
	}

	l.purges = append(l.purges, fresh...)
	l.purges = slices.Delete(l.purges, 0, max(len(l.purges)-purgesKept, 0))
	if over := len(l.marks) - issuersKept; over > 0 {
		for _, mark := range slices.SortedFunc(maps.Values(l.marks), byAge)[:over] {
			delete(l.marks, mark.GetIssuer())
		}
		l.purges = slices.DeleteFunc(l.purges, func(p *api.LoggedPurge) bool { return !l.marks.cover(p.GetMark()) })
	}
	return fresh, gap
}
