//go:build linux

package sim

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// The ways in which a cluster can break its promises.
var (
	errWrongBytes   = errors.New("wrong bytes")
	errMissedWrite  = errors.New("missed write")
	errTooStale     = errors.New("too stale")
	errAfterRefusal = errors.New("stale after a refusal")
	errPurged       = errors.New("purged copy")
	errFailed       = errors.New("failed read")
)

const (
	// reloadWithin is how soon a node follows its config file.
	reloadWithin = time.Second
	// inFlight is how long a failure can be on its way to a caller, once its cause is over.
	inFlight = time.Second
	// spreadWithin is how soon word of a 403 or 404 reaches the nodes that are in touch.
	spreadWithin = 2 * time.Second
	// leaseLapses is how long after a writer's death its lease, and a second of trust, are over.
	leaseLapses = 3 * time.Second
	// recoverWithin is how soon after a fault the nodes are all in touch again.
	recoverWithin = 10 * time.Second
)

// A call is a read of one file, or what a listing said of one.
type call struct {
	node           string // or "" for the Go client, which may use any
	mount          int
	key            string
	lists, vouches bool
	off, n         int // no bytes for a HEAD
	began, ended   time.Time

	state // the data is what arrived from off on, also before a failure
	size  int
	stale bool
	err   error
}

func (c *call) String() string {
	return fmt.Sprintf("m%d/%s [%d,+%d) at %q (lists %v, vouches %v) from %s to %s gave %d %s, %d bytes (stale %v, error %v)",
		c.mount, c.key, c.off, c.n, c.node, c.lists, c.vouches, clock(c.began), clock(c.ended), c.status, c.tag, len(c.data), c.stale, c.err)
}

func clock(t time.Time) string { return t.UTC().Format("04:05.000") }

// nodesOf needs mu.
func (m *model) nodesOf(c *call) []string {
	if c.node == "" {
		return slices.Collect(maps.Keys(m.configs))
	}
	return []string{c.node}
}

// mountsOf returns the settings that may have been in force for a call. It needs mu.
func (m *model) mountsOf(c *call) (inForce []mount) {
	for _, node := range m.nodesOf(c) {
		for _, config := range slices.Backward(m.configs[node]) {
			if !slices.Contains(inForce, config.mounts[c.mount]) {
				inForce = append(inForce, config.mounts[c.mount])
			}
			if c.began.Sub(config.at) > reloadWithin {
				break
			}
		}
	}
	return inForce
}

// judge returns nil if a call that has just ended kept the promises of some mount that was in force.
func (m *model) judge(c *call) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, mount := range m.mountsOf(c) {
		f := m.files[mount.bucket+"/"+c.key]
		var broken error
		if c.status != 0 {
			broken = m.judgeAnswer(c, mount, f)
		}
		if broken == nil && c.err != nil {
			broken = m.judgeFailure(c, mount, f)
		}
		if broken == nil {
			m.note(c, f)
			return nil
		}
		if err == nil || errors.Is(err, errWrongBytes) { // which may only be another bucket's
			err = fmt.Errorf("%w\n\t%v\n\tunder %v%s", broken, c, mount, f.history())
		}
	}
	return err
}

// note needs mu.
func (m *model) note(c *call, f *file) {
	switch {
	case c.err != nil:
		m.counts["calls that failed with no way to the bytes"]++
	case c.lists:
		m.counts["files checked in listings"]++
	case c.stale:
		m.counts["reads answered stale"]++
	default:
		m.counts["reads answered"]++
		if c.node != "" && c.status == http.StatusOK && len(c.data) == c.size && c.tag == f.versions[len(f.versions)-1].tag {
			f.whole[c.node] = c.began
		}
	}
}

// judgeAnswer needs mu.
func (m *model) judgeAnswer(c *call, mount mount, f *file) error {
	// Of the versions that the answer could be, the last is the easiest to defend.
	i := len(f.versions) - 1
	for i >= 0 && !c.shows(f.versions[i]) {
		i--
	}
	if i < 0 {
		return fmt.Errorf("%w: the origin never had that", errWrongBytes)
	}
	v, later := f.versions[i], f.versions[i+1:]
	if end := min(c.off+c.n, len(v.data)); c.status == http.StatusOK {
		if want := v.data[min(c.off, end):end]; c.size != len(v.data) || !bytes.HasPrefix(want, c.data) || c.err == nil && len(c.data) < len(want) {
			return errWrongBytes
		}
	}
	inOutage := m.troubled(noOrigin|slowOrigin, "", c.began.Add(-recoverWithin), c.ended)
	if c.stale && !inOutage {
		return fmt.Errorf("%w: the origin was well", errTooStale)
	}
	if age := c.began.Sub(f.lastShown(v)); c.stale && !c.lists && age > mount.staleFor(c) {
		return fmt.Errorf("%w: the origin last showed it %v before, and %v is allowed", errTooStale, age, mount.staleFor(c))
	}
	if err := m.judgePurges(c, mount, f, later); err != nil || len(later) == 0 {
		return err
	}
	passed := func(t time.Time) bool { return !t.IsZero() && t.Before(c.began) }
	mayBeStale := c.stale || c.node == "" && inOutage // the Go client doesn't say
	if slices.ContainsFunc(later, func(w *version) bool { return passed(w.acked) || passed(w.due) && !mayBeStale }) {
		return errMissedWrite
	}
	allowed := mount.seenWithin(c)
	switch {
	case c.stale:
		allowed = mount.staleFor(c)
		if !c.lists && m.wasRefused(c, f, v) {
			return errAfterRefusal
		}
	case c.status != http.StatusOK && !c.lists: // neither "not found" nor a refusal is kept
		allowed = 0
	case mayBeStale:
		allowed = max(allowed, mount.staleFor(c))
	}
	replaced := later[0].at
	if later[0].status == http.StatusForbidden && later[0].listed.After(replaced) {
		replaced = later[0].listed // a listing still shows such a file, and counts as its check
	}
	if age := c.began.Sub(replaced); age > allowed {
		return fmt.Errorf("%w: it had been replaced %v before, and %v is allowed", errTooStale, age, allowed)
	}
	return nil
}

// lastShown returns when any node last had word of v from the origin.
func (f *file) lastShown(v *version) time.Time {
	for _, a := range slices.Backward(f.answers) {
		if a.version == v && a.at.After(v.listed) {
			return a.at
		}
	}
	return v.listed
}

func (c *call) shows(v *version) bool {
	if c.lists && v.status == http.StatusForbidden {
		return c.tag == v.tag
	}
	return c.status == v.status && (c.status != http.StatusOK || c.tag == v.tag)
}

// wasRefused reports whether the origin has answered 403 or 404, since it had v, to a node that it had
// lately given v: to the node that was called, or to one that has had time to say so. It needs mu.
func (m *model) wasRefused(c *call, f *file, v *version) bool {
	knew := map[string]time.Time{}
	for _, a := range f.answers {
		switch since, known := knew[a.node]; {
		case a.version == v:
			knew[a.node] = a.at
		case !known || a.status == http.StatusOK:
			delete(knew, a.node)
		case c.began.Sub(a.at) < spreadWithin || m.troubled(forgetful, a.node, since, a.at) || m.troubled(noOrigin, a.node, a.at, a.at.Add(inFlight)):
		case !m.troubled(noPeers, "", a.at.Add(-recoverWithin), a.at.Add(spreadWithin)):
			return true
		}
	}
	return false
}

// judgePurges holds a node to the purges that it has confirmed: it checks the file again, and has no bytes of it
// that were fetched before. It needs mu.
func (m *model) judgePurges(c *call, mount mount, f *file, later []*version) error {
	for _, p := range m.purges {
		if !p.ended.Before(c.began) || !strings.HasPrefix(mount.bucket+"/"+c.key, p.prefix) ||
			slices.ContainsFunc(m.nodesOf(c), func(node string) bool { return !slices.Contains(p.confirmed, node) }) {
			continue
		}
		fetched := slices.ContainsFunc(f.answers, func(a answer) bool { return a.method == http.MethodGet && !a.at.Before(p.began) })
		if len(c.data) > 0 && !fetched || len(later) > 0 && later[0].at.Before(p.began) && later[0].status != http.StatusForbidden {
			return fmt.Errorf("%w: it is from before the purge of %s", errPurged, clock(p.began))
		}
	}
	return nil
}

// judgeFailure accepts a failure only if there was no way to the bytes. It needs mu.
func (m *model) judgeFailure(c *call, mount mount, f *file) error {
	from := c.began.Add(-inFlight)
	// An answer holds one version, so it breaks off if that turns out to be gone.
	last := f.versions[len(f.versions)-1]
	if errors.Is(c.err, errBrokeOff) && (last.tag != c.tag || last.status != c.status || last.at.After(c.began)) {
		return nil
	}
	for _, node := range m.nodesOf(c) {
		switch {
		case m.troubled(unreachable, node, from, c.ended):
		case !m.troubled(noOrigin, node, from, c.ended):
			return fmt.Errorf("%w: %s could reach the origin", errFailed, node)
		case m.mustOutlast(c, mount, f, node):
			return fmt.Errorf("%w: %s served all of it at %s, and only the origin has failed since", errFailed, node, clock(f.whole[node]))
		}
	}
	return nil
}

// mustOutlast reports whether stale_if_error obliges a node to answer without the origin. It needs mu.
func (m *model) mustOutlast(c *call, mount mount, f *file, node string) bool {
	served, ok := f.whole[node]
	since := served.Add(-recoverWithin)
	return ok && !c.lists && isSteady(c.key) && mount.staleFor(c) == time.Hour && !m.troubled(noPeers|forgetful, "", since, c.ended)
}

// acknowledge notes a write through a node, which has just said that it is done.
func (m *model) acknowledge(c *call) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, mount := range m.mountsOf(c) {
		for _, v := range m.files[mount.bucket+"/"+c.key].versions {
			if v.through == c.node && !v.at.Before(c.began) && c.shows(v) && v.acked.IsZero() {
				v.acked = c.ended
				m.counts["writes acknowledged"]++
				return nil
			}
		}
	}
	return fmt.Errorf("%w: the origin never had it\n\t%v", errMissedWrite, c)
}

// history tells of a file's last versions, and of the origin's last answers.
func (f *file) history() (text string) {
	for _, v := range f.versions[max(len(f.versions)-4, 0):] {
		text += fmt.Sprintf("\n\t%s became %d %s, through %q, acknowledged %s", clock(v.at), v.status, v.tag, v.through, clock(v.acked))
	}
	for _, a := range f.answers[max(len(f.answers)-8, 0):] {
		text += fmt.Sprintf("\n\t%s %s by %s: %d %s", clock(a.at), a.method, a.node, a.status, a.tag)
	}
	return text
}
