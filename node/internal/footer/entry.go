package footer

import (
	"encoding/binary"
	"errors"
	"sort"

	"github.com/lakecache/lakecache/digest"
)

// A footer is stored as one entry, so that it comes and goes as a whole. An entry is the number of
// pieces, the digest's length, and each piece's offset and length, all as eight little-endian bytes;
// then the digest; then the pieces' bytes.
const (
	wordBytes = 8
	pairBytes = 2 * wordBytes
	// glanceBytes holds the layout of nearly every entry.
	glanceBytes = 512
)

var errEntry = errors.New("damaged footer entry")

// Entry returns the footer as it is stored.
func (f *Footer) Entry() []byte {
	size := pairBytes*(1+len(f.Pieces)) + len(f.Digest.Bytes())
	for _, p := range f.Pieces {
		size += len(p.Data)
	}
	b := appendPair(make([]byte, 0, size), int64(len(f.Pieces)), int64(len(f.Digest.Bytes())))
	for _, p := range f.Pieces {
		b = appendPair(b, p.Offset, int64(len(p.Data)))
	}
	b = append(b, f.Digest.Bytes()...)
	for _, p := range f.Pieces {
		b = append(b, p.Data...)
	}
	return b
}

func appendPair(b []byte, first, second int64) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(b, uint64(first)), uint64(second))
}

func pair(b []byte) (first, second int64) {
	return int64(binary.LittleEndian.Uint64(b)), int64(binary.LittleEndian.Uint64(b[wordBytes:]))
}

// A Layout says what is where in an entry.
type Layout struct {
	// Digest is a range of the entry.
	Digest digest.Range
	// Kept are the ranges of the file that the entry holds, in order.
	Kept []digest.Range
}

// ReadLayout reads the layout of an entry of that length.
func ReadLayout(length int64, readAt func(p []byte, off int64) error) (Layout, error) {
	if length < pairBytes {
		return Layout{}, errEntry
	}
	b := make([]byte, min(length, glanceBytes))
	if err := readAt(b, 0); err != nil {
		return Layout{}, err
	}
	pieces, digestBytes := pair(b)
	if pieces < 0 || pieces >= length/pairBytes {
		return Layout{}, errEntry
	}
	l := Layout{Digest: digest.Range{Offset: pairBytes * (1 + pieces), Length: digestBytes}, Kept: make([]digest.Range, pieces)}
	if l.Digest.Offset > int64(len(b)) {
		b = make([]byte, l.Digest.Offset)
		if err := readAt(b, 0); err != nil {
			return Layout{}, err
		}
	}
	for i := range l.Kept {
		l.Kept[i].Offset, l.Kept[i].Length = pair(b[pairBytes*(1+i):])
	}
	if !within(l.Digest, 0, length) || l.Digest.End()+total(l.Kept) != length {
		return Layout{}, errEntry
	}
	return l, nil
}

// Find returns the kept range that holds the file's byte at off, and where that range starts in the
// entry.
func (l Layout) Find(off int64) (kept digest.Range, at int64, ok bool) {
	i := sort.Search(len(l.Kept), func(i int) bool { return l.Kept[i].End() > off })
	if i == len(l.Kept) || l.Kept[i].Offset > off {
		return digest.Range{}, 0, false
	}
	return l.Kept[i], l.Digest.End() + total(l.Kept[:i]), true
}
