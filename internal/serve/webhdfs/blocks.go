package webhdfs

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"strconv"

	"github.com/lakecache/lakecache/lake"
)

const (
	rack      = "/default-rack"
	maxBlocks = 100_000
)

// A block is a section of a file.
type block struct {
	offset, length int64
	hosts          []Host
}

func (c *call) block(section, fileLength int64) block {
	offset := section * lake.SectionBytes
	return block{offset, min(lake.SectionBytes, fileLength-offset), c.Locate(c.path, section)}
}

// blocks returns those that overlap the range asked for. A length of 0 means the rest of the file.
func (c *call) blocks() (blocks []block, fileLength int64, err error) {
	off, n, err := c.span()
	if err != nil {
		return nil, 0, err
	}
	info, err := c.stat()
	switch {
	case err != nil:
		return nil, 0, err
	case info.Mode.IsDir():
		return nil, 0, fmt.Errorf("%q %w", "/"+c.path, lake.ErrFolder)
	case off >= info.Length:
		return nil, info.Length, nil
	case n <= 0 || n > info.Length-off:
		n = info.Length - off
	}
	first, last := lake.Section(off), lake.Section(off+n-1)
	if last-first >= maxBlocks {
		return nil, 0, fmt.Errorf("%w: the range is over the limit of %d blocks", lake.ErrInvalid, maxBlocks)
	}
	for section := first; section <= last; section++ {
		blocks = append(blocks, c.block(section, info.Length))
	}
	return blocks, info.Length, nil
}

// each never returns nil, which would be null in JSON.
func each[In, Out any](in []In, convert func(In) Out) []Out {
	out := make([]Out, len(in))
	for i := range in {
		out[i] = convert(in[i])
	}
	return out
}

func (h Host) name() string         { return cmp.Or(h.Name, h.IP) }
func (h Host) address() string      { return net.JoinHostPort(cmp.Or(h.IP, h.Name), strconv.Itoa(h.Port)) }
func (h Host) topologyPath() string { return rack + "/" + h.address() }
func (Host) storageType() string    { return "DISK" }

// getBlockLocations is the documented form, which Hadoop's client uses from 3.4 on.
func (c *call) getBlockLocations() error {
	blocks, _, err := c.blocks()
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, object{"BlockLocations": object{"BlockLocation": each(blocks, block.location)}})
}

func (b block) location() object {
	return object{
		"offset": b.offset, "length": b.length, "corrupt": false,
		"hosts": each(b.hosts, Host.name), "names": each(b.hosts, Host.address), "cachedHosts": []string{},
		"topologyPaths": each(b.hosts, Host.topologyPath), "storageTypes": each(b.hosts, Host.storageType),
	}
}

// getLocatedBlocks is the form that older clients use: the namenode's own records.
func (c *call) getLocatedBlocks() error {
	blocks, fileLength, err := c.blocks()
	if err != nil {
		return err
	}
	var last object
	if fileLength > 0 {
		last = c.block(lake.Section(fileLength-1), fileLength).located()
	}
	return c.reply(http.StatusOK, object{"LocatedBlocks": object{
		"fileLength": fileLength, "locatedBlocks": each(blocks, block.located),
		"lastLocatedBlock": last, "isLastBlockComplete": last != nil, "isUnderConstruction": false,
	}})
}

func (b block) located() object {
	return object{
		"startOffset": b.offset, "isCorrupt": false,
		"block":      object{"blockPoolId": "lakecache", "blockId": lake.Section(b.offset), "generationStamp": 1, "numBytes": b.length},
		"blockToken": object{"urlString": "AAAAAA"}, // an empty token
		"locations":  each(b.hosts, Host.datanode), "storageTypes": each(b.hosts, Host.storageType), "cachedLocations": []object{},
	}
}

func (h Host) datanode() object {
	return object{
		"hostName": h.name(), "ipAddr": cmp.Or(h.IP, h.Name), "name": h.address(), "storageID": h.address(),
		"xferPort": h.Port, "infoPort": h.Port, "ipcPort": h.Port, "networkLocation": rack, "adminState": "NORMAL",
	}
}
