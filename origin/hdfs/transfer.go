package hdfs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"sync"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"
)

// The datanodes' transfer protocol: a request, its response, and then packets of checksummed chunks.
const (
	transferVersion = 28
	opWriteBlock    = 80
	opReadBlock     = 81

	checksumBytes  = 4
	maxHeaderBytes = 1 << 10
	maxPacketBytes = 16 << 20 // Hadoop's own limit
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	// errReplica marks a fault of one replica, which says nothing about the rest of its datanode.
	errReplica = errors.New("bad replica")

	packetBuffers = sync.Pool{New: func() any { return new([]byte) }}
)

// request opens a connection to a replica's datanode, and returns it with the BlockOpResponseProto,
// which may be a refusal.
func (s *session) request(b *block, r replica, op byte, name string, args fields) (net.Conn, message, error) {
	s.securing.Lock()
	dial, err := wrapDatanodeDial(s.client, s.dialDatanode, r.token.pointer())
	s.securing.Unlock()
	if err != nil {
		s.abort() // the namenode failed, and no datanode is to blame
		return nil, message{}, err
	}
	conn, err := dial(s.aborted, "tcp", r.address)
	if err != nil {
		return nil, message{}, err
	}
	args["header"] = fields{"baseHeader": fields{"block": b.name(), "token": r.token}, "clientName": s.client.Name()}
	out := bytes.NewBuffer([]byte{0, transferVersion, op})
	var response message
	if _, err = protodelim.MarshalTo(out, newMessage(name, args).Interface()); err == nil {
		_, err = conn.Write(out.Bytes()) // not WriteTo, which panics as the library's signed connections count their own bytes
	}
	if err == nil {
		response, err = receive(conn, "BlockOpResponse")
	}
	if err != nil {
		conn.Close()
		return nil, message{}, err
	}
	return conn, response, nil
}

// refusalIn returns what a BlockOpResponseProto has to complain of.
func refusalIn(response message) error {
	if status := response.enum("status"); status != "SUCCESS" {
		return fmt.Errorf("%w: %s %.300s", errReplica, status, response.text("message"))
	}
	return nil
}

// readBlock fills into with a block's bytes from off on, from the first replica that gives them all.
func (s *session) readBlock(b *block, off int64, into scatter) error {
	failure := errors.New("the namenode knows of no replica")
	for _, r := range s.suspects.last(b.replicas) {
		err := guard(func() error { return s.readReplica(b, r, off, into) })
		if err == nil {
			s.suspects.clear(r.address)
			return nil
		}
		if !errors.Is(err, errReplica) {
			s.suspect(r.address)
		}
		failure = fmt.Errorf("datanode %s: %s", r.address, err.Error()) // only the text: its errno is no answer of HDFS
	}
	return failure
}

func (s *session) readReplica(b *block, r replica, off int64, into scatter) error {
	end := off + into.length()
	conn, response, err := s.request(b, r, opReadBlock, "OpReadBlock", fields{"offset": off, "len": end - off})
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := refusalIn(response); err != nil {
		return err
	}
	buffer := packetBuffers.Get().(*[]byte)
	defer packetBuffers.Put(buffer)
	packets := newPacketReader(conn, response.child("readOpChecksumInfo"), buffer)
	for at := off; at < end; {
		// Packets hold whole chunks, so the first may start early and the last end late.
		start, data, err := packets.next()
		if err != nil {
			return err
		}
		if start > at || start+int64(len(data)) <= at {
			return fmt.Errorf("%w: a packet of %d bytes at %d, in place of byte %d", errReplica, len(data), start, at)
		}
		data = data[at-start:]
		for _, part := range into.cut(at-off, int64(len(data))) {
			n := copy(part, data)
			data, at = data[n:], at+int64(n)
		}
	}
	// Taking the closing packet and answering it keeps an error out of the datanode's log.
	if _, _, err := packets.next(); err == nil {
		_, _ = protodelim.MarshalTo(conn, newMessage("ClientReadStatus", fields{"status": "SUCCESS"}).Interface())
	}
	return nil
}

// A packetReader gives only bytes that match their checksums.
type packetReader struct {
	from       io.Reader
	kind       string
	chunkBytes int
	off        int64 // of the next packet in its block
	header     message
	buffer     *[]byte
}

// newPacketReader takes the datanode's ReadOpChecksumInfoProto.
func newPacketReader(from io.Reader, info message, buffer *[]byte) *packetReader {
	checksum := info.child("checksum")
	return &packetReader{
		from: from, kind: checksum.enum("type"), chunkBytes: int(checksum.number("bytesPerChecksum")),
		off: info.number("chunkOffset"), header: newMessage("PacketHeader", nil), buffer: buffer,
	}
}

// next returns a packet's offset in its block, and its bytes, which last until the next call.
func (p *packetReader) next() (off int64, data []byte, err error) {
	var lengths [6]byte
	if _, err := io.ReadFull(p.from, lengths[:]); err != nil {
		return 0, nil, err
	}
	// The first length counts its own four bytes, and leaves out the header.
	bodyBytes, headerBytes := int(binary.BigEndian.Uint32(lengths[:]))-4, int(binary.BigEndian.Uint16(lengths[4:]))
	if bodyBytes < 0 || bodyBytes > maxPacketBytes || headerBytes > maxHeaderBytes {
		return 0, nil, fmt.Errorf("%w: a packet of %d and %d bytes", errReplica, headerBytes, bodyBytes)
	}
	*p.buffer = slices.Grow((*p.buffer)[:0], headerBytes+bodyBytes)
	packet := (*p.buffer)[:headerBytes+bodyBytes]
	if _, err := io.ReadFull(p.from, packet); err != nil {
		return 0, nil, err
	}
	if err := proto.Unmarshal(packet[:headerBytes], p.header.Interface()); err != nil {
		return 0, nil, fmt.Errorf("%w: %w", errReplica, err)
	}
	off, dataBytes := p.header.number("offsetInBlock"), int(p.header.number("dataLen"))
	if off != p.off || dataBytes < 0 || dataBytes > bodyBytes {
		return 0, nil, fmt.Errorf("%w: a packet of %d bytes at %d, in place of one at %d", errReplica, dataBytes, off, p.off)
	}
	p.off += int64(dataBytes)
	sums, data := packet[headerBytes:len(packet)-dataBytes], packet[len(packet)-dataBytes:]
	if !p.matches(sums, data) {
		return 0, nil, fmt.Errorf("%w: the packet at %d fails its checksums", errReplica, off)
	}
	return off, data, nil
}

func (p *packetReader) matches(sums, data []byte) bool {
	table := castagnoli
	switch {
	case p.kind == "CHECKSUM_NULL":
		return true
	case p.chunkBytes <= 0:
		return false
	case p.kind == "CHECKSUM_CRC32":
		table = crc32.IEEETable
	}
	for chunk := range slices.Chunk(data, p.chunkBytes) {
		if len(sums) < checksumBytes || binary.BigEndian.Uint32(sums) != crc32.Checksum(chunk, table) {
			return false
		}
		sums = sums[checksumBytes:]
	}
	return true
}

// encodePacket frames bytes for a datanode. A packet with none is a heartbeat, or ends its block.
func encodePacket(number, off int64, data []byte, chunkBytes int) []byte {
	header, _ := proto.Marshal(newMessage("PacketHeader", fields{ // it has all its required fields
		"seqno": number, "offsetInBlock": off, "dataLen": int64(len(data)), "lastPacketInBlock": len(data) == 0 && number != heartbeat,
	}).Interface())
	bodyBytes := (len(data)+chunkBytes-1)/chunkBytes*checksumBytes + len(data)
	packet := binary.BigEndian.AppendUint32(make([]byte, 0, 6+len(header)+bodyBytes), uint32(4+bodyBytes))
	packet = append(binary.BigEndian.AppendUint16(packet, uint16(len(header))), header...)
	for chunk := range slices.Chunk(data, chunkBytes) {
		packet = binary.BigEndian.AppendUint32(packet, crc32.Checksum(chunk, castagnoli))
	}
	return append(packet, data...)
}

// A scatter is one range of bytes, held in several buffers.
type scatter [][]byte

func (s scatter) length() (n int64) {
	for _, b := range s {
		n += int64(len(b))
	}
	return n
}

// cut returns the part of s that holds its bytes from off on, n at most.
func (s scatter) cut(off, n int64) (part scatter) {
	for _, b := range s {
		size := int64(len(b))
		if from, to := max(off, 0), min(off+n, size); from < to {
			part = append(part, b[from:to])
		}
		off -= size
	}
	return part
}
