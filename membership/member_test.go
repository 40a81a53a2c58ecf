package membership

import (
	"net"
	"strings"
	"testing"

	"github.com/hashicorp/memberlist"
)

// Members of other versions read these bytes during a rollout.
func TestMetadataFormat(t *testing.T) {
	p := process{
		Member: Member{
			ID: "n1", Role: Router, Weight: 2, Host: "h", HTTP: "h:1", GRPC: "h:2", Admin: "h:3", WebHDFS: "h:4",
			Settings: 1<<64 - 1, Draining: true,
		},
		StartedMillis: 5, Leaving: true,
	}
	const fields = `"id":"n1","role":1,"weight":2,"host":"h","http":"h:1","grpc":"h:2","admin":"h:3","webhdfs":"h:4",` +
		`"settings":18446744073709551615,"draining":true,"started":5,"leaving":true`
	if got := string(p.encode()); got != "\x01{"+fields+"}" {
		t.Errorf("encoded as %q", got)
	}
	if got, err := decodeProcess([]byte("\x01{" + fields + `,"zone":{"a":[1]}}`)); err != nil || got != p {
		t.Errorf("with a field from a later version: got %+v, %v", got, err)
	}
}

func TestLongestIDStillLeaves(t *testing.T) {
	p := process{Member: Member{ID: "x", Weight: 1}}
	for longer := p; longer.checkSize() == nil; longer.ID += "x" {
		p = longer
	}
	p.Draining, p.Leaving, p.Settings, p.Writes = true, true, 1<<64-1, WritesNumbered
	if n := len(p.encode()); n != memberlist.MetaMaxSize {
		t.Errorf("the longest metadata has %d bytes", n)
	}
}

func TestKubernetesSizedMemberFits(t *testing.T) {
	name, address := strings.Repeat("n", 63), "[2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff]:7070"
	p := process{
		Member:        Member{ID: name, Host: name, Weight: 16, HTTP: address, GRPC: address, Admin: address, WebHDFS: address, Settings: 1<<64 - 1},
		StartedMillis: 1 << 41,
	}
	if err := p.checkSize(); err != nil {
		t.Error(err)
	}
}

func TestUnreadableMemberIsIgnored(t *testing.T) {
	for _, meta := range []string{"", "\x02{}", "\x01{", "\x01{}", "\x01" + `{"id":"a","weight":99}`, "\x01" + `{"id":"a","weight":1,"role":7}`} {
		book := new(logBook)
		r := newRoster("self", book.logger())
		node := &memberlist.Node{Name: "other", Addr: net.IPv4(10, 0, 0, 1), Meta: []byte(meta)}
		r.NotifyJoin(node)
		live, _ := r.members()
		r.NotifyLeave(node)
		if _, lost := r.members(); len(live)+len(lost) > 0 || book.count("ignoring a gossip member") != 1 {
			t.Errorf("metadata %q: live %v, lost %v, log:\n%s", meta, live, lost, book)
		}
	}
}
