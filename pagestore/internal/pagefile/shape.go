// Package pagefile knows the name and the bytes of a page file, in each format. It does no I/O.
//
// A file is the page's data and then a trailer, with a checksum for each chunk and the page's
// identity. Its name and size say which chunks it holds, so that a restart need not open it.
//
// The data lies at its own offsets, with a hole for each missing chunk. Numbers are little-endian:
//
//	n                  the data
//	4 for each 16 KiB  the CRC32C of the 52 bytes below followed by that chunk; 0 if it was never written
//	16                 the MD5 of the origin URI
//	16                 the first half of the SHA-256 of the version's length (8 bytes) and tag
//	8, 1               the index; the kind (0 page, 1 footer)
//	4, 4               n; the page size
//	3                  "LC2"
//
// A file that lacks chunks has a bitmap of those that it holds in its name, low bit first, in lower-case
// base32hex with no padding. To add chunks, the store writes them into their holes, writes their checksums
// and renames the file. It never writes a chunk that is held, which sendfile may be sending, and syncs nothing.
// Writes go through the kernel's cache: O_DIRECT would halve their CPU, but take four times as long.
//
// A file of format 1 is always whole, and is named by its index alone. It has a plain CRC32C for each
// 64 KiB, "LCP" in place of "LC2", and at the very end the CRC32C of its trailer.
package pagefile

import (
	"encoding/base32"
	"iter"
	"strconv"
	"strings"
)

const (
	// ChunkBytes is the unit in which a page is held, and in [Format2] checked.
	ChunkBytes = 16 << 10
	// BlockBytes is the unit in which disk space is reckoned.
	BlockBytes = 4 << 10
)

// A Format is a layout of page files.
type Format uint8

const (
	// Format1 files are whole, and have a checksum for each 64 KiB. They are read, but not written.
	Format1 Format = 1
	// Format2 files have holes for the chunks that they lack, and may gain those later.
	Format2 Format = 2
)

// SumSpan returns how many bytes one checksum covers.
func (f Format) SumSpan() int64 {
	if f == Format1 {
		return 64 << 10
	}
	return ChunkBytes
}

// Chunks is a bitmap of the chunks that a page holds, from the low bit of its first byte on.
type Chunks string

// All stands for every chunk, so that a whole page needs no bitmap.
const All Chunks = ""

func (c Chunks) has(chunk int64) bool { return c == All || c[chunk/8]>>(chunk%8)&1 != 0 }

// A Shape is what the name and the size of a page file say about it. Shapes can be compared.
type Shape struct {
	Format Format
	Length int64 // of the page when it is whole
	Held   Chunks
}

// Empty returns the shape of a page that holds nothing yet. No file has it.
func Empty(length int64) Shape {
	return Shape{Format2, length, Chunks(make([]byte, ceilDiv(length, 8*ChunkBytes)))}
}

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }

// Whole reports whether the page holds every chunk.
func (s Shape) Whole() bool { return s.Held == All }

// With returns s with the chunks of [off, end) as well. Both are at chunk boundaries.
func (s Shape) With(off, end int64) Shape {
	if s.Whole() {
		return s
	}
	bits := []byte(s.Held)
	for chunk := off / ChunkBytes; chunk*ChunkBytes < end; chunk++ {
		bits[chunk/8] |= 1 << (chunk % 8)
	}
	if s.Held = Chunks(bits); s.skip(0, true) == s.Length {
		s.Held = All
	}
	return s
}

// skip returns where the chunks from off on that are held, or else those that aren't, end.
func (s Shape) skip(off int64, held bool) int64 {
	for off < s.Length && s.Held.has(off/ChunkBytes) == held {
		off = (off/ChunkBytes + 1) * ChunkBytes
	}
	return min(off, s.Length)
}

// Run returns the first run of held bytes from off on. from == to if there is none.
func (s Shape) Run(off int64) (from, to int64) {
	off = max(off, 0)
	switch {
	case off >= s.Length:
		return off, off
	case s.Whole():
		return off, s.Length
	}
	from = s.skip(off, false)
	return from, s.skip(from, true)
}

// HeldFrom returns how many bytes from off on are held, up to the first that isn't.
func (s Shape) HeldFrom(off int64) int64 {
	if from, to := s.Run(off); from == off {
		return to - from
	}
	return 0
}

// Runs yields the bounds of each run of held bytes.
func (s Shape) Runs(yield func(from, to int64) bool) {
	for from, to := s.Run(0); from < to && yield(from, to); {
		from, to = s.Run(to)
	}
}

// Gaps yields the bounds of each run of bytes within [off, end) that are not held.
func (s Shape) Gaps(off, end int64) iter.Seq2[int64, int64] {
	return func(yield func(from, to int64) bool) {
		for from := s.skip(off, true); from < end; {
			to := min(s.skip(from, false), end)
			if !yield(from, to) {
				return
			}
			from = s.skip(to, true)
		}
	}
}

// HeldBytes returns how many bytes of the page are held.
func (s Shape) HeldBytes() (n int64) {
	for from, to := range s.Runs {
		n += to - from
	}
	return n
}

// TrailerBytes returns the length of the trailer, which starts at Length.
func (s Shape) TrailerBytes() int64 {
	n := ceilDiv(s.Length, s.Format.SumSpan())*sumBytes + identityBytes
	if s.Format == Format1 {
		n += sumBytes
	}
	return n
}

// FileBytes returns the size of the file, holes included. It stays the same as a page grows.
func (s Shape) FileBytes() int64 { return s.Length + s.TrailerBytes() }

// DiskBytes returns the space that the file takes.
func (s Shape) DiskBytes() int64 {
	// Past this many runs of blocks, ext4 needs a block to list them.
	const runsInInode = 4
	trailer := s.Length / BlockBytes
	blocks, runs := ceilDiv(s.FileBytes(), BlockBytes)-trailer, 1
	for from, to := range s.Runs {
		blocks += min(to/BlockBytes, trailer) - from/BlockBytes
		runs++
	}
	if runs > runsInInode {
		blocks++
	}
	return blocks * BlockBytes
}

// Hexadecimal would make the name of a 16 MiB page too long, and some file systems ignore case.
var bitmapEncoding = base32.NewEncoding("0123456789abcdefghijklmnopqrstuv").WithPadding(base32.NoPadding)

// AppendSuffix appends what follows the page's index in the file's name.
func (s Shape) AppendSuffix(b []byte) []byte {
	if s.Format == Format1 {
		return b
	}
	if !s.Whole() {
		b = bitmapEncoding.AppendEncode(append(b, '.'), []byte(s.Held))
	}
	return strconv.AppendInt(append(b, '.'), s.Length, 10)
}

// ParseShape returns the shape of a file with that suffix and size, if there is one.
func ParseShape(suffix string, fileBytes int64) (Shape, bool) {
	if suffix == "" {
		rest := fileBytes - identityBytes - sumBytes
		s := Shape{Format1, rest - ceilDiv(rest, Format1.SumSpan()+sumBytes)*sumBytes, All}
		return s, s.Length > 0 && s.FileBytes() == fileBytes
	}
	dot := strings.LastIndexByte(suffix, '.')
	length, err := strconv.ParseInt(suffix[dot+1:], 10, 32)
	s := Shape{Format2, length, All}
	if err != nil || length <= 0 || s.FileBytes() != fileBytes {
		return Shape{}, false
	}
	if dot > 0 {
		bits, err := bitmapEncoding.DecodeString(suffix[1:dot])
		if err != nil || int64(len(bits)) != ceilDiv(length, 8*ChunkBytes) {
			return Shape{}, false
		}
		spare := bits[len(bits)-1] >> ((length-1)/ChunkBytes%8 + 1)
		s.Held = Chunks(bits)
		if held := s.HeldBytes(); spare != 0 || held == 0 || held == length {
			return Shape{}, false
		}
	}
	return s, string(s.AppendSuffix(make([]byte, 0, 32))) == suffix
}

// Unfinished reports whether a file that has no shape looks as a kill leaves one: ending at a block,
// or where its trailer was to start.
func Unfinished(suffix string, fileBytes int64) bool {
	return suffix != "" && (fileBytes%BlockBytes == 0 || strings.HasSuffix(suffix, "."+strconv.FormatInt(fileBytes, 10)))
}
