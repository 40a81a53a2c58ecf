package membership

import (
	"cmp"
	"encoding/binary"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/memberlist"
)

const (
	// A member that crashed counts as lost, and its address is tried, for lostFor; up to maxLost are.
	lostFor = 10 * time.Minute
	maxLost = 1024

	// duplicateAfter is how long two processes must share an ID to be reported. After a crash and a
	// restart they seem to, until the old one is found dead.
	duplicateAfter = time.Minute
)

// An identity is what stays the same when a member restarts.
type identity struct {
	role Role
	id   string
}

func (m Member) identity() identity { return identity{m.Role, m.ID} }

// An entry is a process that memberlist holds to be alive.
type entry struct {
	process
	name     string // in memberlist
	hash     uint64
	since    time.Time
	reported bool // as a duplicate
}

func entryHash(name string, meta []byte) uint64 { return xxhash.Sum64String(name + string(meta)) }

// outranks says which of two processes with one identity counts. Every member decides alike.
func (e *entry) outranks(other *entry) bool {
	return cmp.Or(cmp.Compare(e.StartedMillis, other.StartedMillis), strings.Compare(e.name, other.name)) > 0
}

type lostMember struct {
	Member
	at time.Time
}

// A roster is our copy of memberlist's state, kept up by its events. Those run under memberlist's
// lock and pass nodes that it goes on changing, so they copy, signal and return.
type roster struct {
	self    string // our name in memberlist
	log     *slog.Logger
	changed chan struct{} // holds a signal while there is a change to look at

	mu        sync.Mutex // leaf lock
	live      map[string]*entry
	lost      map[identity]lostMember
	absent    absences
	digest    uint64 // the XOR of the live entries' hashes
	changedAt time.Time
}

func newRoster(self string, log *slog.Logger) *roster {
	return &roster{
		self: self, log: log, changed: make(chan struct{}, 1),
		live: map[string]*entry{}, lost: map[identity]lostMember{}, absent: absences{},
	}
}

// NotifyJoin implements [memberlist.EventDelegate].
func (r *roster) NotifyJoin(n *memberlist.Node) { r.NotifyUpdate(n) }

// NotifyUpdate implements [memberlist.EventDelegate].
func (r *roster) NotifyUpdate(n *memberlist.Node) {
	p, err := decodeProcess(n.Meta)
	if err != nil {
		r.log.Warn("ignoring a gossip member", "address", n.Address(), "error", err)
		return
	}
	p.Gossip = n.Address()
	e := &entry{process: p, name: n.Name, hash: entryHash(n.Name, n.Meta), since: time.Now()}

	r.mu.Lock()
	old := r.replace(n.Name, e)
	e.Leaving = e.Leaving || old != nil && old.Leaving // a farewell can overtake older news
	delete(r.lost, p.identity())
	if e.Leaving {
		r.noteAbsent(e)
	} else if e.Role == Node {
		delete(r.absent, e.ID)
	}
	r.mu.Unlock()

	if old == nil && n.Name != r.self {
		r.log.Info("member joined", p.attrs()...)
	}
}

// NotifyLeave implements [memberlist.EventDelegate].
func (r *roster) NotifyLeave(n *memberlist.Node) {
	r.mu.Lock()
	old := r.replace(n.Name, nil)
	crashed := old != nil && !old.Leaving && r.winners()[old.identity()] == nil
	if crashed && len(r.lost) < maxLost {
		r.lost[old.identity()] = lostMember{old.Member, time.Now()}
	}
	if crashed {
		r.noteAbsent(old)
	}
	r.mu.Unlock()

	switch {
	case crashed:
		r.log.Warn("member lost: it has stopped answering", old.attrs()...)
	case old != nil && old.Leaving && n.Name != r.self:
		r.log.Info("member left", old.attrs()...)
	}
}

// markLeaving takes a member's word that it is going, ahead of the gossip.
func (r *roster) markLeaving(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.live[name]; e != nil {
		e.Leaving = true
		r.replace(name, e)
		r.noteAbsent(e)
	}
}

func (m Member) attrs() []any {
	return []any{"member", m.ID, "role", m.Role.String(), "address", m.Gossip}
}

// replace stores e, or removes the name if e is nil, and returns what was there. It needs r.mu.
func (r *roster) replace(name string, e *entry) (old *entry) {
	if old = r.live[name]; old != nil {
		r.digest ^= old.hash
		delete(r.live, name)
	}
	if e != nil {
		r.digest ^= e.hash
		r.live[name] = e
	}
	r.changedAt = time.Now()
	r.signal()
	return old
}

func (r *roster) signal() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// outranked returns the processes that another with their ID outranks, by their name in memberlist.
func (r *roster) outranked() map[string]*entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	winners, outranked := r.winners(), map[string]*entry{}
	for name, e := range r.live {
		if !e.Leaving && winners[e.identity()] != e {
			outranked[name] = e
		}
	}
	return outranked
}

// winners returns the process that counts for each identity. It needs r.mu.
func (r *roster) winners() map[identity]*entry {
	winners := make(map[identity]*entry, len(r.live))
	for _, e := range r.live {
		if rival := winners[e.identity()]; !e.Leaving && (rival == nil || e.outranks(rival)) {
			winners[e.identity()] = e
		}
	}
	return winners
}

// members returns the live members and the lately lost ones, each in order of ID.
func (r *roster) members() (live, lost []Member) {
	r.mu.Lock()
	maps.DeleteFunc(r.lost, func(_ identity, m lostMember) bool { return time.Since(m.at) >= lostFor })
	for _, m := range r.lost {
		lost = append(lost, m.Member)
	}
	for _, e := range r.winners() {
		live = append(live, e.Member)
	}
	r.mu.Unlock()

	byID := func(a, b Member) int { return strings.Compare(a.ID, b.ID) }
	slices.SortFunc(live, byID)
	slices.SortFunc(lost, byID)
	return live, lost
}

// addresses returns the set of the live processes' gossip addresses, ours included.
func (r *roster) addresses() map[string]bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	addresses := make(map[string]bool, len(r.live))
	for _, e := range r.live {
		addresses[e.Gossip] = true
	}
	return addresses
}

// announces reports whether memberlist has taken p as our own metadata.
func (r *roster) announces(p process) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.live[r.self]
	return e != nil && e.hash == entryHash(r.self, p.encode())
}

// summary returns bytes that are equal on members whose rosters are, and how long they have been so.
func (r *roster) summary() (digest []byte, age time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return binary.BigEndian.AppendUint64(nil, r.digest), time.Since(r.changedAt)
}

// reportDuplicates logs, once each, the live processes that another with their ID outranks.
func (r *roster) reportDuplicates() {
	var pairs [][2]Member
	r.mu.Lock()
	winners := r.winners()
	for _, e := range r.live {
		winner := winners[e.identity()]
		if winner == e || e.Leaving || e.reported {
			continue
		}
		// Of ourselves we know at once that we are not a crashed process's remains.
		if e.name == r.self || min(time.Since(e.since), time.Since(winner.since)) >= duplicateAfter {
			e.reported = true
			pairs = append(pairs, [2]Member{winner.Member, e.Member})
		}
	}
	r.mu.Unlock()

	for _, pair := range pairs {
		r.log.Error("two processes have the same ID, and only the one that started last is used: give each its own",
			"member", pair[0].ID, "used", pair[0].Gossip, "ignored", pair[1].Gossip)
	}
}
