package digest

import (
	"encoding/binary"
	"hash/crc32"
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/lakecache/lakecache/digest/internal/fb"
)

// The sizes of the schema's structs, and a bound on a column's table without its text.
const (
	chunkBytes  = 32
	groupBytes  = 24
	rangeBytes  = 16
	columnBytes = 64
)

// A Builder makes a digest. Add every column, and then each group after one chunk for each column.
type Builder struct {
	Format Format
	Writer string

	columns   []Column
	textBytes int
	groups    []Group
	chunks    []chunk
	ranges    []Range
	bounds    []byte
}

type chunk struct {
	nulls                                                  int64
	boundsAt, minLength, maxLength, firstRange, rangeCount uint32
	flags                                                  fb.Flags
}

// AddColumn adds the next column.
func (b *Builder) AddColumn(c Column) {
	b.columns = append(b.columns, c)
	b.textBytes += len(c.Name) + len(c.Type)
}

// AddChunk adds the next column of the group being built, and copies its arguments. It leaves out
// bounds that can't be right: NaN, or a minimum above the maximum.
func (b *Builder) AddChunk(s Stats, ranges ...Range) {
	c := chunk{nulls: max(s.Nulls, -1), firstRange: uint32(len(b.ranges)), rangeCount: uint32(len(ranges))}
	b.ranges = append(b.ranges, ranges...)
	if kind := b.columns[len(b.chunks)%len(b.columns)].Kind; s.Bounded && kind.valid(s.Min) && kind.valid(s.Max) && kind.compare(s.Min, s.Max) <= 0 {
		c.flags |= fb.FlagsBounded
		c.boundsAt, c.minLength, c.maxLength = uint32(len(b.bounds)), uint32(len(s.Min)), uint32(len(s.Max))
		b.bounds = append(append(b.bounds, s.Min...), s.Max...)
	}
	if s.NoNaN {
		c.flags |= fb.FlagsNoNaN
	}
	if s.Doubtful {
		c.flags |= fb.FlagsDoubtful
	}
	b.chunks = append(b.chunks, c)
}

// AddGroup ends a group.
func (b *Builder) AddGroup(g Group) {
	b.groups = append(b.groups, g)
	if len(b.chunks) != len(b.groups)*len(b.columns) {
		panic("digest: a group needs one chunk for each column")
	}
}

// Size bounds the length of the digest so far. The caller must keep it under 2 GiB.
func (b *Builder) Size() int {
	const rootBytes = 256
	return rootBytes + len(b.Writer) + len(b.columns)*columnBytes + b.textBytes +
		len(b.groups)*groupBytes + len(b.chunks)*chunkBytes + len(b.ranges)*rangeBytes + len(b.bounds)
}

// Finish returns the digest.
func (b *Builder) Finish() Digest {
	// FlatBuffers are written back to front.
	f := flatbuffers.NewBuilder(b.Size())
	bounds := f.CreateByteVector(b.bounds)
	fb.DigestStartRangesVector(f, len(b.ranges))
	for _, r := range slices.Backward(b.ranges) {
		fb.CreateRange(f, r.Offset, r.Length)
	}
	ranges := f.EndVector(len(b.ranges))
	fb.DigestStartChunksVector(f, len(b.chunks))
	for _, c := range slices.Backward(b.chunks) {
		fb.CreateChunk(f, c.nulls, c.boundsAt, c.minLength, c.maxLength, c.firstRange, c.rangeCount, c.flags)
	}
	chunks := f.EndVector(len(b.chunks))
	var rows int64
	fb.DigestStartGroupsVector(f, len(b.groups))
	for _, g := range slices.Backward(b.groups) {
		fb.CreateGroup(f, g.Offset, g.Length, g.Rows)
		rows += g.Rows
	}
	groups := f.EndVector(len(b.groups))
	columns := b.writeColumns(f)
	writer := f.CreateString(b.Writer)

	fb.DigestStart(f)
	fb.DigestAddFormat(f, fb.Format(b.Format))
	fb.DigestAddRows(f, rows)
	fb.DigestAddWriter(f, writer)
	fb.DigestAddColumns(f, columns)
	fb.DigestAddGroups(f, groups)
	fb.DigestAddChunks(f, chunks)
	fb.DigestAddRanges(f, ranges)
	fb.DigestAddBounds(f, bounds)
	fb.FinishDigestBuffer(f, fb.DigestEnd(f))

	body := f.FinishedBytes()
	buf := binary.LittleEndian.AppendUint32(append(make([]byte, 0, len(body)+crc32.Size), body...), checksum(body))
	d := Digest{columns: len(b.columns)}
	d.root.Init(buf, flatbuffers.GetUOffsetT(buf))
	return d
}

func (b *Builder) writeColumns(f *flatbuffers.Builder) flatbuffers.UOffsetT {
	tables := make([]flatbuffers.UOffsetT, len(b.columns))
	for i, c := range b.columns {
		name, typ := f.CreateString(c.Name), f.CreateSharedString(c.Type)
		fb.ColumnStart(f)
		fb.ColumnAddName(f, name)
		fb.ColumnAddType(f, typ)
		fb.ColumnAddKind(f, fb.Kind(c.Kind))
		fb.ColumnAddScale(f, c.Scale)
		fb.ColumnAddRepeated(f, c.Repeated)
		fb.ColumnAddFieldId(f, c.FieldID)
		tables[i] = fb.ColumnEnd(f)
	}
	return f.CreateVectorOfTables(tables)
}
