package pagefile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
)

const (
	// KeyBytes is the length of the key that a file is bound to.
	KeyBytes = 41

	sumBytes      = 4
	identityBytes = KeyBytes + 4 + 4 + 3
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// An Identity is all that a page file must agree with its reader about. The page size is part of
// it, because the same index means other bytes under another size.
type Identity struct {
	Key       [KeyBytes]byte
	PageBytes int64
	Shape
}

func (id *Identity) append(b []byte) []byte {
	b = binary.LittleEndian.AppendUint32(append(b, id.Key[:]...), uint32(id.Length))
	b = binary.LittleEndian.AppendUint32(b, uint32(id.PageBytes))
	if id.Format == Format1 {
		return append(b, "LCP"...)
	}
	return append(b, "LC2"...)
}

// A Trailer is the end of a page file. In [Format2] no checksum covers it as a whole, which a write
// torn by a power cut would break. Each chunk's checksum starts from the identity's instead.
type Trailer struct {
	bytes        []byte
	length, span int64
	seed         uint32
}

// NewTrailer returns a trailer of [Format2] with the checksums of data, which holds the page's
// bytes from off on.
func NewTrailer(id *Identity, off int64, data []byte) Trailer {
	n := id.TrailerBytes()
	b := id.append(make([]byte, n-identityBytes, n))
	t := Trailer{b, id.Length, ChunkBytes, crc32.Checksum(b[n-identityBytes:], castagnoli)}
	for chunk := range slices.Chunk(data, ChunkBytes) {
		binary.LittleEndian.PutUint32(t.sumAt(off), crc32.Update(t.seed, castagnoli, chunk))
		off += ChunkBytes
	}
	return t
}

// ParseTrailer checks that b is a trailer of the wanted page. The result keeps b.
func ParseTrailer(b []byte, want *Identity) (Trailer, error) {
	if int64(len(b)) != want.TrailerBytes() {
		return Trailer{}, fmt.Errorf("the trailer has %d bytes", len(b))
	}
	t, body := Trailer{bytes: b, length: want.Length, span: want.Format.SumSpan()}, b
	if want.Format == Format1 {
		body = b[:len(b)-sumBytes]
		if crc32.Checksum(body, castagnoli) != binary.LittleEndian.Uint32(b[len(body):]) {
			return Trailer{}, errors.New("the trailer fails its checksum")
		}
	} else {
		t.seed = crc32.Checksum(b[len(b)-identityBytes:], castagnoli)
	}
	if !bytes.HasSuffix(body, want.append(make([]byte, 0, identityBytes))) {
		return Trailer{}, errors.New("the file holds another page")
	}
	return t, nil
}

func (t *Trailer) sumAt(off int64) []byte { return t.bytes[off/t.span*sumBytes:] }

// Bytes returns the whole trailer, for a new file.
func (t *Trailer) Bytes() []byte { return t.bytes }

// Sums returns the checksums of the chunks of [from, to), and their offset in the file.
func (t *Trailer) Sums(from, to int64) (sums []byte, off int64) {
	return t.sumAt(from)[:ceilDiv(to-from, t.span)*sumBytes], t.length + from/t.span*sumBytes
}

// Verify checks data, which holds the page's bytes from off on. It starts and ends where the spans
// of checksums do.
func (t *Trailer) Verify(off int64, data []byte) error {
	for span := range slices.Chunk(data, int(t.span)) {
		if crc32.Update(t.seed, castagnoli, span) != binary.LittleEndian.Uint32(t.sumAt(off)) {
			return fmt.Errorf("the chunk at %d fails its checksum", off)
		}
		off += t.span
	}
	return nil
}
