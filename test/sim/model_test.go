//go:build linux

package sim

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
)

// A model is the record of all that has happened in a world, by which calls are judged. It knows nothing of
// how a node works.
type model struct {
	files map[string]*file // by bucket/key; the map never changes

	mu       sync.Mutex // guards the rest, and the files
	troubles []*trouble
	configs  map[string][]config // by node, oldest first
	purges   []purge
	counts   counts
}

// A state is what the origin says of a file.
type state struct {
	status int
	tag    string
	data   []byte
}

func present(data []byte) state {
	return state{http.StatusOK, fmt.Sprintf("%016x", xxhash.Sum64(data)), data}
}

// A version is a state that a file was put in.
type version struct {
	state
	at      time.Time
	through string    // the node that passed the write on, if one did
	acked   time.Time // when that node acknowledged it, if it did
	due     time.Time // when it must be seen though that node was killed first, unless the answer is stale
	listed  time.Time // when a listing last showed it
}

type file struct {
	versions []*version
	answers  []answer
	// whole says when each node last served all of the file, and not stale.
	whole map[string]time.Time
}

// An answer is one that the origin gave to a node's GET or HEAD.
type answer struct {
	at           time.Time
	node, method string
	*version
}

// A config is a node's mounts, from the time that its file was written.
type config struct {
	mounts
	at time.Time
}

// A purge is one that has been answered.
type purge struct {
	prefix       string // of bucket/key
	began, ended time.Time
	confirmed    []string
}

// A harm says what a fault does to a machine, for as long as it lasts.
type harm int

const (
	unreachable harm = 1 << iota // clients get no answer from it
	noOrigin                     // its requests to the origin may fail
	slowOrigin                   // they may take long
	noPeers                      // it may miss what other nodes say, or they what it says
	forgetful                    // it may lose pages, or its trust in them
)

// A trouble is a harm to some machines, or with none named, to all.
type trouble struct {
	harm
	machines     []string
	began, ended time.Time
}

func (m *model) trouble(h harm, machines ...string) (end func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := &trouble{harm: h, machines: machines, began: time.Now()}
	m.troubles = append(m.troubles, t)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		t.ended = time.Now()
	}
}

// troubled reports whether a machine, or with "" any, had one of some harms within a time. It needs mu.
func (m *model) troubled(h harm, machine string, from, to time.Time) bool {
	return slices.ContainsFunc(m.troubles, func(t *trouble) bool {
		return t.harm&h != 0 && !t.began.After(to) && (t.ended.IsZero() || !t.ended.Before(from)) &&
			(machine == "" || len(t.machines) == 0 || slices.Contains(t.machines, machine))
	})
}

func (m *model) configure(node string, ms mounts) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.configs[node] = append(m.configs[node], config{ms, time.Now()})
}

func (m *model) purged(p purge) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.purges = append(m.purges, p)
}

func (m *model) commit(f *file, s state, through string) *version {
	m.mu.Lock()
	defer m.mu.Unlock()
	f.versions = append(f.versions, &version{state: s, at: time.Now(), through: through})
	return f.versions[len(f.versions)-1]
}

// orphan notes that a node has just been killed with the answers to its latest writes still to give.
func (m *model) orphan(node string, since time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, f := range m.files {
		if v := f.versions[len(f.versions)-1]; v.through == node && !v.at.Before(since) {
			v.due = time.Now().Add(leaseLapses)
		}
	}
}

func (m *model) current(f *file) *version {
	m.mu.Lock()
	defer m.mu.Unlock()
	return f.versions[len(f.versions)-1]
}

// list returns the current version, and notes that a listing showed it.
func (m *model) list(f *file) *version {
	m.mu.Lock()
	defer m.mu.Unlock()
	v := f.versions[len(f.versions)-1]
	v.listed = time.Now()
	return v
}

// answer returns the current version, and notes that a node was told of it.
func (m *model) answer(f *file, node, method string) *version {
	m.mu.Lock()
	defer m.mu.Unlock()
	v := f.versions[len(f.versions)-1]
	f.answers = append(f.answers, answer{time.Now(), node, method, v})
	return v
}

// counts say how much a run has done, and so what it can have shown.
type counts map[string]int

func (m *model) count(what string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts[what]++
}
