package hdfs

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// heartbeat is the number of a packet that only keeps a pipeline open.
	heartbeat = -1
	// maxUnacked is how many packets may be on their way. They are kept, to be sent again.
	maxUnacked = 8

	// The stages at which a pipeline can be set up.
	stageCreate         = "PIPELINE_SETUP_CREATE"
	stageAppend         = "PIPELINE_SETUP_APPEND"
	stageAppendRecovery = "PIPELINE_SETUP_APPEND_RECOVERY"
	stageStreamRecovery = "PIPELINE_SETUP_STREAMING_RECOVERY"
	stageCloseRecovery  = "PIPELINE_CLOSE_RECOVERY"
)

// A pipeline writes one block through a chain of datanodes. When one fails it goes on with the rest,
// as Hadoop's client does, and the namenode makes up the replicas afterwards.
type pipeline struct {
	*fileWriter
	block   block // its length is what every datanode has acknowledged
	sent    int64 // bytes
	packets int64
	unacked []packet

	conn      net.Conn
	writing   sync.Mutex // held for a write to conn
	stopBeats func()
	culprit   int // the replica to blame for the latest error
}

type packet struct {
	number, end int64
	encoded     []byte
}

// connect sets the chain up. A datanode gives its replica the new generation, unless it is to create it.
func (p *pipeline) connect(stage string, generation int64) error {
	head := p.block.replicas[0]
	var targets, types, ids list
	for _, r := range p.block.replicas[1:] {
		targets, types, ids = append(targets, r.datanode), append(types, r.storageType), append(ids, r.storageID)
	}
	p.culprit = 0
	conn, response, err := p.request(&p.block, head, opWriteBlock, "OpWriteBlock", fields{
		"stage": stage, "pipelineSize": int64(len(p.block.replicas)), "latestGenerationStamp": generation,
		"minBytesRcvd": p.block.length, "maxBytesRcvd": p.sent,
		"requestedChecksum": fields{"type": "CHECKSUM_CRC32C", "bytesPerChecksum": int64(p.chunkBytes)},
		"storageType":       head.storageType, "storageId": head.storageID,
		"targets": targets, "targetStorageTypes": types, "targetStorageIds": ids,
	})
	if err != nil {
		return err
	}
	if err := refusalIn(response); err != nil {
		conn.Close()
		p.culprit = max(0, slices.IndexFunc(p.block.replicas, func(r replica) bool {
			id := r.datanode.child("id")
			return response.text("firstBadLink") == id.text("ipAddr")+":"+id.text("xferPort")
		}))
		return err
	}
	p.conn, p.stopBeats = conn, p.beat(conn)
	return nil
}

// beat keeps datanodes from giving up on a writer that pauses.
func (p *pipeline) beat(conn net.Conn) (stop func()) {
	stopped := make(chan struct{})
	var beating sync.WaitGroup
	beating.Go(func() {
		for {
			select {
			case <-time.After(p.cfg.Timeout):
				_ = p.write(conn, encodePacket(heartbeat, 0, nil, p.chunkBytes)) // the next packet meets the same fault
			case <-stopped:
				return
			}
		}
	})
	return sync.OnceFunc(func() { close(stopped); beating.Wait() })
}

func (p *pipeline) write(conn net.Conn, encoded []byte) error {
	p.writing.Lock()
	defer p.writing.Unlock()
	_, err := conn.Write(encoded)
	return err
}

func (p *pipeline) disconnect() {
	if p.conn != nil {
		p.conn.Close()
		p.stopBeats()
		p.conn = nil
	}
}

// send takes the block's next bytes, and doesn't keep the slice.
func (p *pipeline) send(data []byte) error {
	if !p.transmit(p.queue(data)) {
		return p.settle(0)
	}
	return p.settle(maxUnacked - 1)
}

func (p *pipeline) queue(data []byte) packet {
	next := packet{p.packets, p.sent + int64(len(data)), encodePacket(p.packets, p.sent, data, p.chunkBytes)}
	p.unacked, p.packets, p.sent = append(p.unacked, next), p.packets+1, next.end
	return next
}

// transmit leaves the cause of a failure for the acknowledgements to show, since only they can say whose it is.
func (p *pipeline) transmit(packets ...packet) (ok bool) {
	for _, next := range packets {
		if p.write(p.conn, next.encoded) != nil {
			return false
		}
	}
	return true
}

// settle waits until at most so many packets are on their way.
func (p *pipeline) settle(unacked int) error {
	for len(p.unacked) > unacked {
		if fault := p.awaitAck(); fault != nil {
			if err := p.recover(stageStreamRecovery, fault); err != nil {
				return err
			}
			p.transmit(p.unacked...)
		}
	}
	return nil
}

func (p *pipeline) awaitAck() error {
	p.culprit = 0
	for {
		ack, err := receive(p.conn, "PipelineAck")
		if err != nil {
			return err
		}
		for i, reply := range slices.Backward(ack.list("reply")) {
			if reply.Enum() != 0 { // SUCCESS
				p.culprit = min(i, len(p.block.replicas)-1)
				return fmt.Errorf("a packet was answered with status %d", reply.Enum())
			}
		}
		switch number := ack.number("seqno"); number {
		case heartbeat:
		case p.unacked[0].number:
			p.block.length = p.unacked[0].end
			p.unacked = slices.Delete(p.unacked, 0, 1)
			return nil
		default:
			return fmt.Errorf("packet %d was acknowledged in place of %d", number, p.unacked[0].number)
		}
	}
}

// finish returns once the datanodes hold the whole block.
func (p *pipeline) finish() error {
	if err := p.settle(0); err != nil {
		return err
	}
	defer p.disconnect()
	p.stopBeats()
	p.transmit(p.queue(nil))
	if fault := p.awaitAck(); fault != nil {
		return p.recover(stageCloseRecovery, fault)
	}
	return nil
}

// drop takes the culprit of a fault out of the chain, and out of the file's later blocks.
func (p *pipeline) drop(fault error) error {
	p.disconnect()
	bad := p.block.replicas[p.culprit]
	p.excluded = append(p.excluded, bad.datanode)
	p.block.replicas = slices.Delete(p.block.replicas, p.culprit, p.culprit+1)
	if p.aborted.Err() == nil {
		p.cfg.Log.Warn("datanode failed in a write", "address", bad.address, "error", fault)
	}
	return fmt.Errorf("datanode %s: %s", bad.address, strings.TrimSpace(fault.Error()))
}

// recover goes on without the datanode that failed.
func (p *pipeline) recover(stage string, fault error) error {
	if err := p.drop(fault); len(p.block.replicas) == 0 {
		return fmt.Errorf("every datanode of a block has failed, and lastly %w", err)
	}
	return p.reopen(stage)
}

// reopen sets up a chain for a block that exists. It gets a new generation, by which the namenode
// tells the replicas that were left behind.
func (p *pipeline) reopen(stage string) error {
	if len(p.block.replicas) == 0 {
		return errors.New("no datanode holds the file's last block")
	}
	response, err := p.call("updateBlockForPipeline", fields{"block": p.block.name(), "clientName": p.client.Name()})
	if err != nil {
		return err
	}
	renewed := response.child("block")
	var nodes, ids list
	for i, r := range p.block.replicas {
		p.block.replicas[i].token = renewed.child("blockToken")
		nodes, ids = append(nodes, r.datanode.child("id")), append(ids, r.storageID)
	}
	generation := renewed.child("b").number("generationStamp")
	if fault := p.connect(stage, generation); fault != nil {
		if stage == stageAppend {
			stage = stageAppendRecovery
		}
		return p.recover(stage, fault)
	}
	old := p.block.name()
	p.block.generation = generation
	_, err = p.call("updatePipeline", fields{
		"clientName": p.client.Name(), "oldBlock": old, "newBlock": p.block.name(), "newNodes": nodes, "storageIDs": ids,
	})
	return err
}
