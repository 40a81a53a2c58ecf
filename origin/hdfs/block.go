package hdfs

import (
	"errors"
	"maps"
	"net"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A block is a stretch of a file and the datanodes that hold it. In an erasure-coded file it is a
// block group, and each replica is one of the group's internal blocks.
type block struct {
	pool           string
	id, generation int64
	off, length    int64 // in the file
	replicas       []replica
}

// A replica is a block's place on one datanode.
type replica struct {
	address  string
	datanode message // DatanodeInfoProto
	token    message
	unit     int // the index in its block group

	storageType, storageID protoreflect.Value // only for writing
}

// parseBlock reads a LocatedBlockProto.
func (s *session) parseBlock(located message) block {
	id := located.child("b")
	b := block{
		pool: id.text("poolId"), id: id.number("blockId"), generation: id.number("generationStamp"),
		off: located.number("offset"), length: id.number("numBytes"),
	}
	host := protoreflect.Name("ipAddr")
	if s.byHostname {
		host = "hostName"
	}
	units, tokens := located.get("blockIndices").Bytes(), located.list("blockTokens")
	types, ids := located.list("storageTypes"), located.list("storageIDs")
	for i, location := range located.list("locs") {
		r := replica{datanode: message{location.Message()}, token: located.child("blockToken")}
		r.address = net.JoinHostPort(r.datanode.child("id").text(host), r.datanode.child("id").text("xferPort"))
		if len(units) > 0 {
			r.unit, r.token = int(units[i]), message{tokens[i].Message()}
		}
		if len(ids) > 0 {
			r.storageType, r.storageID = types[i], ids[i]
		}
		b.replicas = append(b.replicas, r)
	}
	return b
}

// name returns the block's ExtendedBlockProto.
func (b *block) name() fields {
	return fields{"poolId": b.pool, "blockId": b.id, "generationStamp": b.generation, "numBytes": b.length}
}

// locate returns the LocatedBlocksProto for a range of a file.
func (s *session) locate(name string, off, length int64) (message, error) {
	response, err := s.call("getBlockLocations", fields{"src": name, "offset": off, "length": length})
	if err != nil {
		return message{}, err
	}
	return response.child("locations"), nil
}

// visibleLength asks the datanodes how much of a block that is being written may be read. The
// namenode hears of that only now and then.
func (s *session) visibleLength(located message) (int64, error) {
	var failure error
	for _, r := range s.suspects.last(s.parseBlock(located).replicas) {
		one := message{proto.Clone(located.Interface()).ProtoReflect()}
		one.Clear(one.field("locs"))
		length, err := replicaVisibleLength(s.client, one.set(fields{"locs": list{r.datanode}}).pointer())
		switch {
		case err == nil:
			return length, nil
		case !strings.Contains(err.Error(), "ReplicaNotFoundException"): // which says that the writer has yet to get there
			s.suspect(r.address)
			failure = errors.Join(failure, err)
		}
	}
	return 0, failure
}

// suspicionTime is how long a datanode that failed is tried last.
const suspicionTime = time.Minute

// suspects remembers the datanodes whose connections have failed, so that one that hangs doesn't cost
// every read a timeout.
type suspects struct {
	mu    sync.Mutex // leaf lock
	since map[string]time.Time
}

// suspect notes a failure, unless it comes of the session's own end.
func (s *session) suspect(address string) {
	if s.aborted.Err() != nil {
		return
	}
	s.suspects.mu.Lock()
	defer s.suspects.mu.Unlock()
	maps.DeleteFunc(s.suspects.since, func(_ string, t time.Time) bool { return time.Since(t) >= suspicionTime })
	s.suspects.since[address] = time.Now()
}

func (s *suspects) clear(address string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.since, address)
}

func (s *suspects) has(address string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.since[address]) < suspicionTime
}

// last returns the replicas in the order in which to try them.
func (s *suspects) last(replicas []replica) []replica {
	var sound, suspected []replica
	for _, r := range replicas {
		if s.has(r.address) {
			suspected = append(suspected, r)
		} else {
			sound = append(sound, r)
		}
	}
	return append(sound, suspected...)
}
