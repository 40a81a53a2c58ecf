package membership

import (
	"bytes"
	"time"

	"github.com/hashicorp/memberlist"
)

// A delegate answers memberlist's questions for a Gossip.
type delegate struct{ g *Gossip }

// NodeMeta implements [memberlist.Delegate].
func (d delegate) NodeMeta(int) []byte { return d.g.process().encode() }

// farewell, followed by its name in memberlist, is what a member that leaves sends to every other.
// Gossip alone misses a member now and then, which would count the leave as a crash.
const farewell = "leaving "

// absent, followed by absences, is the news of a dismissal.
const absent = "absent "

// NotifyMsg implements [memberlist.Delegate]. It ignores the messages of later versions.
func (d delegate) NotifyMsg(message []byte) {
	if name, ok := bytes.CutPrefix(message, []byte(farewell)); ok {
		d.g.roster.markLeaving(string(name))
	} else if text, ok := bytes.CutPrefix(message, []byte(absent)); ok {
		d.g.roster.mergeAbsences(text)
	}
}

// The rest of [memberlist.Delegate] is for state of our own. The absences go with each exchange of
// state, and the first release ignores them.

func (delegate) GetBroadcasts(int, int) [][]byte        { return nil }
func (d delegate) LocalState(bool) []byte               { return d.g.roster.encodeAbsences() }
func (d delegate) MergeRemoteState(text []byte, _ bool) { d.g.roster.mergeAbsences(text) }

// AckPayload implements [memberlist.PingDelegate]: every answer to a probe sums up the roster.
func (d delegate) AckPayload() []byte {
	digest, _ := d.g.roster.summary()
	return append(digest, d.g.roster.absenceDigest()...)
}

// NotifyPingComplete implements [memberlist.PingDelegate]. If the other member's roster differs
// from ours though no news has come lately, one of us has missed some, and the next round of joins
// exchanges state with it. memberlist's own repair would take two minutes at 200 members.
func (d delegate) NotifyPingComplete(other *memberlist.Node, _ time.Duration, theirs []byte) {
	ours, age := d.g.roster.summary()
	if len(theirs) > len(ours) { // the first release sums up only the live members
		ours = append(ours, d.g.roster.absenceDigest()...)
	}
	if age < d.g.config.probeInterval || len(theirs) < len(ours) || bytes.HasPrefix(theirs, ours) {
		return
	}
	select {
	case d.g.disagrees <- other.Address():
	default:
	}
}
