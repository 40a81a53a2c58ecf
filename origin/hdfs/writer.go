package hdfs

import (
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	packetBytes = 64 << 10
	// maxBlockTries bounds the chains of datanodes that are tried for one new block.
	maxBlockTries = 6
)

// errTooSoon says that the namenode has yet to hear of a block from its datanodes.
var errTooSoon = errors.New("the datanodes haven't reported the file's last block")

// A fileWriter adds blocks to a file whose lease its session holds.
type fileWriter struct {
	*session
	name       string
	file       message // HdfsFileStatusProto, as the file was opened
	chunkBytes int

	current  *pipeline // nil between blocks
	last     any       // the name of the latest finished block, or nil
	excluded list      // datanodes that have failed
}

func (s *session) newFileWriter(name string, file message) (*fileWriter, error) {
	if file.has("ecPolicy") {
		return nil, errErasureCoded
	}
	defaults, err := s.client.ServerDefaults()
	return &fileWriter{session: s, name: name, file: file, chunkBytes: defaults.BytesPerChecksum}, err
}

// resume goes on in a file's last block, given its LocatedBlockProto.
func (w *fileWriter) resume(located message) error {
	b := w.parseBlock(located)
	w.current = &pipeline{fileWriter: w, block: b, sent: b.length}
	return w.current.reopen(stageAppend)
}

// fill writes as much as the body gives. Its error is HDFS's alone.
func (w *fileWriter) fill(body io.Reader) error {
	encrypt, err := w.keyStream(w.file, w.file.number("length"))
	if err != nil {
		return err
	}
	buffer := make([]byte, max(packetBytes/w.chunkBytes, 1)*w.chunkBytes)
	for {
		n, ended := io.ReadFull(body, buffer[:min(int64(len(buffer)), w.room())])
		encrypt(buffer[:n])
		if err := w.put(buffer[:n]); err != nil {
			return err
		}
		if w.current != nil && (ended != nil || w.room() == 0) {
			if err := w.current.finish(); err != nil {
				return err
			}
			w.last, w.current = w.current.block.name(), nil
		}
		if ended != nil {
			return nil
		}
	}
}

// room returns the most that the next packet may hold. One that starts within a chunk ends with it.
func (w *fileWriter) room() int64 {
	room := w.file.number("blocksize")
	if w.current == nil {
		return room
	}
	room -= w.current.sent
	if partial := w.current.sent % int64(w.chunkBytes); partial > 0 {
		return min(room, int64(w.chunkBytes)-partial)
	}
	return room
}

func (w *fileWriter) put(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	if w.current == nil {
		if err := w.addBlock(); err != nil {
			return err
		}
	}
	return w.current.send(data)
}

// addBlock asks for a block until it gets one whose datanodes all answer. The namenode takes ten
// minutes to learn that one is dead.
func (w *fileWriter) addBlock() (failure error) {
	id := w.file.number("fileId")
	for range maxBlockTries {
		var response message
		err := w.patiently(func() (err error) {
			response, err = w.call("addBlock", fields{
				"src": w.name, "fileId": id, "clientName": w.client.Name(), "previous": w.last, "excludeNodes": w.excluded,
			})
			if hasClass(err, classNotReplicated) {
				return errTooSoon
			}
			return err
		})
		if err != nil {
			return errors.Join(err, failure)
		}
		p := &pipeline{fileWriter: w, block: w.parseBlock(response.child("block"))}
		fault := p.connect(stageCreate, 0)
		if fault == nil {
			w.current = p
			return nil
		}
		failure = p.drop(fault)
		if _, err := w.call("abandonBlock", fields{"src": w.name, "fileId": id, "holder": w.client.Name(), "b": p.block.name()}); err != nil {
			return err
		}
	}
	return fmt.Errorf("%d chains of datanodes have failed, and lastly %w", maxBlockTries, failure)
}

// complete closes the file, after fill.
func (w *fileWriter) complete() error {
	return w.patiently(func() error {
		response, err := w.call("complete", fields{"src": w.name, "fileId": w.file.number("fileId"), "clientName": w.client.Name(), "last": w.last})
		if err == nil && !response.flag("result") {
			return errTooSoon
		}
		return err
	})
}

// patiently repeats a call while it gives errTooSoon.
func (w *fileWriter) patiently(call func() error) error {
	giveUp := time.Now().Add(writePatience * w.cfg.Timeout)
	for pause := time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		if err := call(); !errors.Is(err, errTooSoon) || time.Now().After(giveUp) {
			return err
		}
		time.Sleep(pause)
	}
}

// release ends what a failure has left running.
func (w *fileWriter) release() {
	if w.current != nil {
		w.current.disconnect()
	}
}
