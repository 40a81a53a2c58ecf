package membership

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/memberlist"

	"github.com/lakecache/lakecache/ring"
)

// A Role is what a member does.
type Role uint8

const (
	// Node is the role of a cache node.
	Node Role = iota
	// Router is the role of a member that follows the ring but takes no place on it.
	Router
)

// String returns "node" or "router".
func (r Role) String() string {
	if r == Router {
		return "router"
	}
	return "node"
}

// A Member is what a process tells the cluster about itself. Its JSON form, which is what the
// gossip carries, must fit in 512 bytes.
type Member struct {
	// ID is the same from one start to the next. A router may have the same ID as a node.
	ID   string `json:"id"`
	Role Role   `json:"role,omitempty"`
	// Weight is a node's relative share of the ring, from 1 to [ring.MaxWeight]. Zero means 1.
	Weight int `json:"weight"`
	// CapacityKiB is a node's capacity, if it says. UnitKiB is the capacity for each unit of an automatic
	// weight, and 0 for a fixed one: see [Gossip.FitWeight].
	CapacityKiB int64 `json:"c,omitempty"`
	UnitKiB     int64 `json:"u,omitempty"`
	// Host is the machine's name as a scheduler knows it.
	Host string `json:"host,omitempty"`

	// The member's addresses as host:port, each empty if it is not served. [New] sets Gossip.
	HTTP    string `json:"http,omitempty"`
	GRPC    string `json:"grpc,omitempty"`
	Admin   string `json:"admin,omitempty"`
	WebHDFS string `json:"webhdfs,omitempty"`
	Gossip  string `json:"-"`

	// Settings is a hash of the settings on which members should agree.
	Settings uint64 `json:"settings,omitempty"`
	// Draining takes a node off the ring while it goes on answering.
	Draining bool `json:"draining,omitempty"`
	// Writes says whether a node lets writes through to its origins.
	Writes Writes `json:"w,omitempty"`
}

// Writes is what a node says of writes through it.
type Writes uint8

const (
	// WritesUnsaid is a node that may let writes through, and tells the others of each only once.
	WritesUnsaid Writes = iota
	// WritesNone is a node that has let no write through since its start, and lets none.
	WritesNone
	// WritesNumbered is a node that numbers its writes, and sees to it that every node hears of them.
	WritesNumbered
)

func (m Member) check() error {
	switch {
	case m.ID == "":
		return errors.New("the ID is empty")
	case !utf8.ValidString(m.ID) || strings.ContainsFunc(m.ID, unicode.IsControl):
		return fmt.Errorf("the ID %q is not one line of UTF-8 text", m.ID)
	case m.Role > Router:
		return fmt.Errorf("unknown role %d", m.Role)
	case m.UnitKiB < 0 || m.UnitKiB > 0 && m.CapacityKiB <= 0:
		return errors.New("an automatic weight needs a capacity")
	case m.Weight < 1 || m.Weight > ring.MaxWeight:
		return fmt.Errorf("the weight is %d: use 1 to %d", m.Weight, ring.MaxWeight)
	}
	return nil
}

// metaFormat is the first byte of the gossip metadata. Readers ignore fields that they don't know,
// so it changes only if the meaning of a field does.
const metaFormat = 1

// A process is one run of a member, as its gossip metadata describes it.
type process struct {
	Member
	// StartedMillis decides between processes that have one ID: the latest counts.
	StartedMillis int64 `json:"started"`
	// Leaving tells a leave from a crash, which memberlist reports alike.
	Leaving bool `json:"leaving,omitempty"`
}

func (p process) encode() []byte {
	text, _ := json.Marshal(p) // strings and numbers can't fail
	return append([]byte{metaFormat}, text...)
}

// checkSize makes sure that p fits whatever its flags and settings become, since memberlist panics otherwise.
func (p process) checkSize() error {
	p.Draining, p.Leaving, p.Settings, p.Writes = true, true, math.MaxUint64, WritesNumbered
	if p.UnitKiB > 0 {
		p.Weight, p.UnitKiB = ring.MaxWeight, math.MaxInt64>>10
	}
	if over := len(p.encode()) - memberlist.MetaMaxSize; over > 0 {
		return fmt.Errorf("the ID, host name and addresses are %d bytes too long for the gossip's limit of %d: shorten the ID (%d bytes) or the host name (%d bytes)",
			over, memberlist.MetaMaxSize, len(p.ID), len(p.Host))
	}
	return nil
}

func decodeProcess(meta []byte) (process, error) {
	if len(meta) == 0 || meta[0] != metaFormat {
		return process{}, fmt.Errorf("its metadata is not in format %d, so it runs another program or an incompatible version", metaFormat)
	}
	var p process
	if err := json.Unmarshal(meta[1:], &p); err != nil {
		return process{}, fmt.Errorf("decode its metadata: %w", err)
	}
	return p, p.check()
}
