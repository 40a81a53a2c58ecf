package pagefile

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"strings"
	"testing"
)

func identity(shape Shape) *Identity {
	return &Identity{Key: [KeyBytes]byte(bytes.Repeat([]byte{0xab}, KeyBytes)), PageBytes: 4096, Shape: shape}
}

// A change here makes existing caches unreadable, and needs a new format.
func TestFormatsAreStable(t *testing.T) {
	data, id := []byte("123456789"), strings.Repeat("ab", KeyBytes)+"09000000"+"00100000"
	second := NewTrailer(identity(Shape{Format2, 9, All}), 0, data)
	if got, want := hex.EncodeToString(second.Bytes()), "c35d2dfb"+id+"4c4332"; got != want {
		t.Errorf("the trailer is %s, want %s", got, want)
	}
	b, _ := hex.DecodeString("839206e3" + id + "4c4350")
	first, err := ParseTrailer(binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, castagnoli)), identity(Shape{Format1, 9, All}))
	if err != nil || first.Verify(0, data) != nil || first.Verify(0, []byte("123456780")) == nil {
		t.Errorf("a trailer of format 1 gave %v, or checks the wrong thing", err)
	}
	part := Empty(1<<20).With(0, 2*ChunkBytes).With(63*ChunkBytes, 1<<20)
	if got, want := string(part.AppendSuffix(nil)), ".0c00000000080.1048576"; got != want {
		t.Errorf("the suffix is %s, want %s", got, want)
	}
}

func TestTheLongestNameFits(t *testing.T) {
	if name := Empty(16<<20).With(0, ChunkBytes).AppendSuffix([]byte("9223372036854775807")); len(name) > 255 {
		t.Errorf("it has %d bytes", len(name))
	}
}

func TestFileSizeGivesTheLengthInFormat1(t *testing.T) {
	const most = 3 * 64 << 10
	lengths := map[int64]int64{}
	for length := int64(1); length <= most; length++ {
		lengths[Shape{Format1, length, All}.FileBytes()] = length
	}
	for size := range int64(most) {
		if got, ok := ParseShape("", size); ok != (lengths[size] > 0) || ok && got.Length != lengths[size] {
			t.Fatalf("a file of %d bytes gives %v, %v; want %d", size, got, ok, lengths[size])
		}
	}
}

func TestAHoleNeverPassesForAChunk(t *testing.T) {
	trailer := NewTrailer(identity(Empty(2*ChunkBytes)), 0, make([]byte, ChunkBytes))
	if hole := make([]byte, ChunkBytes); trailer.Verify(0, hole) != nil || trailer.Verify(ChunkBytes, hole) == nil {
		t.Error("zeros that were written fail, or those that weren't pass")
	}
}

func FuzzParseShape(f *testing.F) {
	for _, s := range []Shape{{Format1, 70_000, All}, {Format2, 1, All}, Empty(100_000).With(ChunkBytes, 3*ChunkBytes)} {
		f.Add(string(s.AppendSuffix(nil)), s.FileBytes())
	}
	for _, bad := range []string{"100000", ".00.100000", ".fs.100000", ".g4.100000", ".+100000", "..100000", "x04.100000"} {
		f.Add(bad, Empty(100_000).FileBytes())
	}
	f.Fuzz(func(t *testing.T, suffix string, size int64) {
		s, ok := ParseShape(suffix, size)
		if !ok {
			return
		}
		rebuilt := Shape{s.Format, s.Length, Empty(min(s.Length, 1<<31)).Held}
		for from, to := range s.Runs {
			if to > 1<<31 {
				return
			}
			rebuilt = rebuilt.With(from, to)
		}
		if rebuilt != s || s.HeldBytes() == 0 || s.FileBytes() != size || string(s.AppendSuffix(nil)) != suffix {
			t.Fatalf("accepted as %+v", s)
		}
	})
}

func FuzzParseTrailer(f *testing.F) {
	const length = 64<<10 + 1
	data := bytes.Repeat([]byte{7}, length)
	good := NewTrailer(identity(Shape{Format2, length, All}), 0, data)
	f.Add(good.Bytes(), false)
	f.Add(good.Bytes()[1:], false)
	f.Add(identity(Shape{Format1, length, All}).append(make([]byte, 2*sumBytes)), true)
	f.Fuzz(func(t *testing.T, b []byte, first bool) {
		id, body := identity(Shape{Format2, length, All}), b
		if first {
			id.Format = Format1
			b = binary.LittleEndian.AppendUint32(bytes.Clone(b), crc32.Checksum(b, castagnoli))
		}
		trailer, err := ParseTrailer(b, id)
		if err == nil && !bytes.HasSuffix(body, id.append(nil)) {
			t.Fatalf("accepted %x", b)
		}
		if passes := err == nil && trailer.Verify(0, data) == nil; !first && passes != bytes.Equal(b, good.Bytes()) {
			t.Fatalf("the data passes: %v, with %x", passes, b)
		}
	})
}
