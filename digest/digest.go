// Package digest reads and builds digests: the schema, groups and statistics of a Parquet or ORC
// file, in the FlatBuffers form of api/digest.fbs. A digest is read in place, with no parsing.
//
// A [Filter] rules groups out by their statistics. It keeps a group whenever there is doubt, so it
// never drops a matching row.
package digest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"iter"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/lakecache/lakecache/digest/internal/fb"
)

// A Format is a kind of file.
type Format uint8

// The values are those of the schema.
const (
	Parquet = Format(fb.FormatParquet)
	ORC     = Format(fb.FormatORC)
)

// String returns "parquet" or "orc".
func (f Format) String() string {
	if f == ORC {
		return "orc"
	}
	return "parquet"
}

// A Kind says how a column's bounds are written and ordered.
type Kind uint8

// Text and Binary bounds are plain bytes. Float and Double bounds are written by [AppendFloat]. The
// rest are big-endian two's complement integers of any length, as [AppendInt] writes them, to be
// divided by ten to the power of the column's scale.
const (
	Unordered = Kind(fb.KindUnordered)
	Text      = Kind(fb.KindText)
	Binary    = Kind(fb.KindBinary)
	Float     = Kind(fb.KindFloat) // single precision
	Double    = Kind(fb.KindDouble)
	Boolean   = Kind(fb.KindBoolean)
	Number    = Kind(fb.KindNumber)
	Date      = Kind(fb.KindDate)      // days since 1970
	Time      = Kind(fb.KindTime)      // seconds since midnight
	Timestamp = Kind(fb.KindTimestamp) // seconds since 1970 on a wall clock
	Instant   = Kind(fb.KindInstant)   // seconds since 1970 in UTC
)

// A Column is a leaf of a Parquet schema, or any type below the root of an ORC schema.
type Column struct {
	// Name is the names from the root down, joined by dots.
	Name string
	// Type is for people, such as "decimal(9,2)".
	Type  string
	Kind  Kind
	Scale uint8
	// Repeated says that the column lies in a list, map or union.
	Repeated bool
	// FieldID is the number by which a table format knows the column, or 0 if the file gives none.
	FieldID int32
}

// A Range is a part of a file.
type Range struct{ Offset, Length int64 }

// End returns the offset of the first byte after r.
func (r Range) End() int64 { return r.Offset + r.Length }

// A Group is a row group or stripe.
type Group struct {
	Range
	Rows int64
}

// Stats describe one column of one group.
type Stats struct {
	// Min and Max are set if Bounded is. They say nothing of nulls and NaN.
	Min, Max []byte
	Bounded  bool
	// Nulls is -1 if unknown.
	Nulls int64
	// NoNaN says that no value is NaN.
	NoNaN bool
	// Doubtful statistics must not rule a group out: a bound was shortened, or the writer had a bug.
	Doubtful bool
}

// A Digest is a view of a buffer, which must not change while the view or any [Stats] from it is in
// use. It is safe for concurrent use. Indexes out of range are the caller's bug, as with slices.
type Digest struct {
	root    fb.Digest
	columns int
}

// errDamaged means that a buffer is not a digest, or fails its checksum.
var errDamaged = errors.New("damaged digest")

func checksum(b []byte) uint32 { return crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)) }

// Open checks the buffer's checksum, which finds damage but not forgery: take digests only from
// nodes that you trust.
func Open(b []byte) (Digest, error) {
	const headerBytes = 8 // the root's offset and the identifier
	n := len(b) - crc32.Size
	if n < headerBytes || checksum(b[:n]) != binary.LittleEndian.Uint32(b[n:]) || string(b[4:headerBytes]) != fb.DigestIdentifier {
		return Digest{}, errDamaged
	}
	var d Digest
	d.root.Init(b, flatbuffers.GetUOffsetT(b))
	d.columns = d.root.ColumnsLength()
	return d, nil
}

// Bytes returns the buffer that [Open] was given.
func (d *Digest) Bytes() []byte { return d.root.Table().Bytes }

// Format returns the kind of file.
func (d *Digest) Format() Format { return Format(d.root.Format()) }

// Rows returns the number of rows in the file.
func (d *Digest) Rows() int64 { return d.root.Rows() }

// Writer names the program that wrote the file.
func (d *Digest) Writer() string { return string(d.root.Writer()) }

// Columns returns the number of columns.
func (d *Digest) Columns() int { return d.columns }

// Column describes a column. Unlike the other accessors it allocates, for the strings.
func (d *Digest) Column(i int) Column {
	var c fb.Column
	d.root.Columns(&c, i)
	return Column{Name: string(c.Name()), Type: string(c.Type()), Kind: Kind(c.Kind()), Scale: c.Scale(), Repeated: c.Repeated(), FieldID: c.FieldId()}
}

// Find returns the one column of that name in any letter case, as SQL engines match names. If
// there are several, it returns the one in the same case.
func (d *Digest) Find(name string) (column int, ok bool) {
	var c fb.Column
	var exact, folded, exacts, foldeds int
	for i := range d.columns {
		d.root.Columns(&c, i)
		if got := c.Name(); string(got) == name {
			exact, exacts = i, exacts+1
		} else if len(got) == len(name) && bytes.EqualFold(got, []byte(name)) {
			folded, foldeds = i, foldeds+1
		}
	}
	if exacts > 0 {
		return exact, exacts == 1
	}
	return folded, foldeds == 1
}

// findField returns the one column that has a field ID.
func (d *Digest) findField(id int32) (column int, ok bool) {
	var c fb.Column
	var found int
	for i := range d.columns {
		if d.root.Columns(&c, i); c.FieldId() == id {
			column, found = i, found+1
		}
	}
	return column, found == 1
}

// Groups returns the number of groups.
func (d *Digest) Groups() int { return d.root.GroupsLength() }

// Group describes a group. Groups don't overlap.
func (d *Digest) Group(i int) Group {
	var g fb.Group
	d.root.Groups(&g, i)
	return Group{Range{g.Offset(), g.Length()}, g.Rows()}
}

// Stats returns the statistics of one column in one group.
func (d *Digest) Stats(group, column int) Stats {
	var c fb.Chunk
	d.root.Chunks(&c, group*d.columns+column)
	flags := c.Flags()
	s := Stats{
		Nulls:    c.Nulls(),
		Bounded:  flags&fb.FlagsBounded != 0,
		NoNaN:    flags&fb.FlagsNoNaN != 0,
		Doubtful: flags&fb.FlagsDoubtful != 0,
	}
	if s.Bounded {
		bounds, n := d.root.BoundsBytes()[c.BoundsAt():], c.MinLength()
		s.Min, s.Max = bounds[:n:n], bounds[n:n+c.MaxLength():n+c.MaxLength()]
	}
	return s
}

// Ranges yields where one column of one group lies in the file: a Parquet column chunk, or an ORC
// column's streams.
func (d *Digest) Ranges(group, column int) iter.Seq[Range] {
	return func(yield func(Range) bool) {
		var c fb.Chunk
		var r fb.Range
		d.root.Chunks(&c, group*d.columns+column)
		for i := range c.RangeCount() {
			d.root.Ranges(&r, int(c.FirstRange()+i))
			if !yield(Range{r.Offset(), r.Length()}) {
				return
			}
		}
	}
}
