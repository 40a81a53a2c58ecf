package membership

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
)

// settledFor is how long the cluster remembers a node that left, and that it has dismissed one.
const settledFor = 24 * time.Hour

// An Absence is a cache node that was a member, and is neither back nor dismissed. Members pass
// absences on, so one lasts for as long as any member does.
type Absence struct {
	Member
	// Left says that it was stopped. That is forgotten after a day, and a crash never is.
	Left  bool
	Since time.Time
}

// An absence is the end of a node's latest run, as members exchange it.
type absence struct {
	Run             process `json:"run"`
	Gossip          string  `json:"gossip"`
	SinceMillis     int64   `json:"since"`
	DismissedMillis int64   `json:"dismissed,omitempty"`
}

// dismissed is false again if the same run comes back, as from a partition, and is lost once more.
func (a absence) dismissed() bool { return a.DismissedMillis >= a.SinceMillis }

func (a absence) expired() bool {
	return (a.Run.Leaving || a.dismissed()) && time.Since(time.UnixMilli(max(a.SinceMillis, a.DismissedMillis))) >= settledFor
}

// absences has one for each ID, and at most maxLost. Merges give the same result in any order.
type absences map[string]absence

func (all absences) merge(a absence) {
	old, known := all[a.Run.ID]
	switch {
	case known && old.Run.StartedMillis > a.Run.StartedMillis:
		return
	case known && old.Run.StartedMillis == a.Run.StartedMillis:
		a.Run.Leaving = a.Run.Leaving || old.Run.Leaving
		a.SinceMillis, a.DismissedMillis = max(a.SinceMillis, old.SinceMillis), max(a.DismissedMillis, old.DismissedMillis)
	}
	if all[a.Run.ID] = a; len(all) > maxLost {
		oldest := slices.MinFunc(slices.Collect(maps.Values(all)), func(a, b absence) int {
			return cmp.Or(cmp.Compare(a.SinceMillis, b.SinceMillis), strings.Compare(a.Run.ID, b.Run.ID))
		})
		delete(all, oldest.Run.ID)
	}
}

// noteAbsent records that a process is gone or going, unless another has its ID. It needs r.mu.
func (r *roster) noteAbsent(e *entry) {
	if e.Role == Node && r.winners()[e.identity()] == nil {
		known := r.absent[e.ID]
		r.absent.merge(absence{Run: e.process, Gossip: e.Gossip, SinceMillis: max(time.Now().UnixMilli(), known.SinceMillis)})
	}
}

// absences returns those that aren't dismissed, in order of ID.
func (r *roster) absences() (list []Absence) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.absent, func(_ string, a absence) bool { return a.expired() })
	for _, id := range slices.Sorted(maps.Keys(r.absent)) {
		if a := r.absent[id]; !a.dismissed() {
			a.Run.Gossip = a.Gossip
			list = append(list, Absence{a.Run.Member, a.Run.Leaving, time.UnixMilli(a.SinceMillis)})
		}
	}
	return list
}

// absenceDigest returns bytes that are equal on members that know of the same absences.
func (r *roster) absenceDigest() []byte {
	var digest uint64
	for _, a := range r.absences() {
		digest ^= xxhash.Sum64String(fmt.Sprint(a.Left, a.ID))
	}
	return binary.BigEndian.AppendUint64(nil, digest)
}

func (r *roster) encodeAbsences() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.absent) == 0 {
		return nil
	}
	text, _ := json.Marshal(slices.Collect(maps.Values(r.absent))) // strings and numbers can't fail
	return text
}

// mergeAbsences takes another member's word for the nodes that this one doesn't see alive.
func (r *roster) mergeAbsences(text []byte) {
	var theirs []absence
	if json.Unmarshal(text, &theirs) != nil {
		return // from a later version
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	winners := r.winners()
	for _, a := range theirs {
		if a.Run.check() == nil && a.Run.Role == Node && !a.expired() && winners[a.Run.identity()] == nil {
			r.absent.merge(a)
		}
	}
	r.signal()
}

// dismiss marks an absence, and returns the news of that.
func (r *roster) dismiss(id string) (news []byte, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a, ok := r.absent[id]
	if !ok {
		return nil, false
	}
	a.DismissedMillis = max(time.Now().UnixMilli(), a.SinceMillis)
	r.absent[id] = a
	r.signal()
	news, _ = json.Marshal([]absence{a}) // strings and numbers can't fail
	return news, true
}

// Dismiss makes the cluster forget an absent node, which may still join again. It reports whether
// that ID is of one. Snapshots follow as the news spreads.
func (g *Gossip) Dismiss(id string) bool {
	news, ok := g.roster.dismiss(id)
	if ok {
		g.tellAll(absent + string(news))
	}
	return ok
}
