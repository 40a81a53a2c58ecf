package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/lakecache/lakecache/lake"
)

// Read implements [origin.Origin].
func (o *Origin) Read(ctx context.Context, key string, v lake.Version, off int64, buffers [][]byte) error {
	return o.run(ctx, o.pool.reads, "read", key, func(s *session, name string) error {
		// A file that is being written would give bytes beyond its version.
		if off < 0 || off+scatter(buffers).length() > v.Length {
			return lake.ErrRange
		}
		readErr := s.read(name, v, off, buffers)
		if !isAnswer(readErr) && (s.aborted.Err() != nil || !errors.Is(readErr, errDatanodes)) {
			return readErr
		}

		// The verdict comes after the bytes. It also explains a failure: a deleted file's blocks vanish.
		file, err := o.stat(s, name)
		switch {
		case errors.Is(err, lake.ErrNotFound), err == nil && !holds(file, v):
			return lake.ErrChanged
		case err != nil:
			return err
		case errors.Is(readErr, lake.ErrNotFound):
			return lake.ErrChanged // it was away for a moment
		}
		return readErr
	})
}

func (s *session) read(name string, v lake.Version, off int64, into scatter) error {
	name, file, err := s.find(name, v)
	if err != nil {
		return err
	}
	located, err := s.locate(name, off, into.length())
	if err != nil {
		return err
	}
	decrypt, err := s.keyStream(message{status(file).ProtoReflect()}, off)
	if err != nil {
		return err
	}
	readBlock := s.readBlock
	if located.has("ecPolicy") {
		p, err := parsePolicy(located.child("ecPolicy"))
		if err != nil {
			return err
		}
		readBlock = func(b *block, off int64, into scatter) error { return s.readGroup(p, b, off, into) }
	}

	at, end := off, off+into.length()
	for _, b := range s.blocksOf(located, v) {
		if part := into.cut(at-off, b.off+b.length-at); b.off <= at && len(part) > 0 {
			if err := readBlock(&b, at-b.off, part); err != nil {
				return fmt.Errorf("%w: %w", errDatanodes, err)
			}
			at += part.length()
		}
	}
	if at < end {
		return fmt.Errorf("%w: the namenode knows of none at byte %d", errDatanodes, at)
	}
	for _, b := range into {
		decrypt(b)
	}
	return nil
}

// blocksOf returns the blocks in a LocatedBlocksProto. One that is being written runs to the end of v,
// whatever the namenode has heard of it.
func (s *session) blocksOf(located message, v lake.Version) (blocks []block) {
	for _, b := range located.list("blocks") {
		blocks = append(blocks, s.parseBlock(message{b.Message()}))
	}
	if growing(located) {
		last := s.parseBlock(located.child("lastBlock"))
		last.length = v.Length - last.off
		blocks = append(blocks, last)
	}
	return blocks
}

// growing reports whether a LocatedBlocksProto's last block may hold more than the namenode says.
// Nothing of an unfinished block group can be read.
func growing(located message) bool {
	return located.has("lastBlock") && !located.flag("isLastBlockComplete") && !located.has("ecPolicy")
}

// find returns the name to look blocks up by, which is the file's ID if it can be. If two files swap
// names and swap back, no stat before or after would show it. The ID leads nowhere behind a
// federation's routers, and to the live file from a snapshot.
func (s *session) find(name string, v lake.Version) (string, fs.FileInfo, error) {
	idText, _, _ := strings.Cut(v.Tag, "-")
	if id, err := strconv.ParseUint(idText, 16, 63); err == nil && !strings.Contains(name, "/.snapshot/") {
		byID := "/.reserved/.inodes/" + strconv.FormatUint(id, 10)
		if file, err := s.statVersion(byID, v); err == nil || !isAnswer(err) {
			return byID, file, err
		}
	}
	file, err := s.statVersion(name, v)
	return name, file, err
}

func (s *session) statVersion(name string, v lake.Version) (fs.FileInfo, error) {
	file, err := s.client.Stat(name)
	if err != nil {
		return nil, translate(err)
	}
	if !holds(file, v) {
		return nil, lake.ErrChanged
	}
	return file, supported(file)
}
