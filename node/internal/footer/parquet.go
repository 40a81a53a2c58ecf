package footer

import (
	"bytes"
	"context"
	"encoding/binary"
	"strings"

	"github.com/lakecache/lakecache/digest"
	"github.com/lakecache/lakecache/lake"
)

// A Parquet file is the magic, the row groups, the page indexes, a FileMetaData, its length in four
// bytes, and the magic again. The field IDs here are those of parquet.thrift.
const (
	parquetMagic          = "PAR1"
	parquetEncryptedMagic = "PARE"
	parquetTrailerBytes   = 8

	maxWriterBytes = 256
)

var errThrift = unusable("the Parquet footer is not valid Thrift")

func isParquet(end []byte) bool {
	return bytes.HasSuffix(end, []byte(parquetMagic)) || bytes.HasSuffix(end, []byte(parquetEncryptedMagic))
}

// A parquetFile is a footer being read.
type parquetFile struct {
	*reading
	dataEnd int64 // where the footer starts
	leaves  []parquetLeaf
	// arrowBugs says that the statistics of byte arrays may be wrong.
	arrowBugs bool
	indexes   []digest.Range
	bounds    []byte // scratch
}

func (r *reading) readParquet(ctx context.Context) error {
	if bytes.HasSuffix(r.tail.Data, []byte(parquetEncryptedMagic)) {
		return unusable("the Parquet footer is encrypted")
	}
	if r.file.Length < MagicBytes+parquetTrailerBytes {
		return unusable("the Parquet file is truncated: it has only %d bytes", r.file.Length)
	}
	n := int64(binary.LittleEndian.Uint32(r.tail.Data[len(r.tail.Data)-parquetTrailerBytes:]))
	p := parquetFile{reading: r, dataEnd: r.file.Length - parquetTrailerBytes - n}
	switch {
	case p.dataEnd < MagicBytes:
		return unusable("the Parquet footer claims %d bytes of a file of %d: the file is truncated or damaged", n, r.file.Length)
	case n > maxBytes:
		return overLimit("the Parquet footer of " + lake.Size(n).String())
	}
	tail, err := r.last(ctx, n+parquetTrailerBytes)
	if err != nil {
		return err
	}
	if err := p.readFileMetaData(ctx, newThrift(tail[:n], thriftStruct)); err != nil {
		return err
	}
	if r.file.Lean || total(r.missing(p.indexes)) > maxBytes {
		p.indexes = nil
	}
	return r.keep(ctx, p.indexes)
}

func (p *parquetFile) readFileMetaData(ctx context.Context, t *thrift) error {
	// The row groups come before the fields that say how to read their statistics.
	var schema, groups, orders *thrift
	var rows int64
	for id := range t.fields() {
		switch id {
		case 2:
			schema = t.later()
		case 3:
			rows = t.int()
		case 4:
			groups = t.later()
		case 6:
			p.builder.Writer = writerName(t.binary())
		case 7:
			orders = t.later()
		case 8:
			return unusable("the Parquet file has encrypted columns")
		}
	}
	if t.broken || schema == nil || groups == nil {
		return errThrift
	}
	p.builder.Format = digest.Parquet
	p.arrowBugs = hasArrowBugs(p.builder.Writer)
	if err := p.readSchema(ctx, schema); err != nil {
		return err
	}
	if orders != nil {
		p.readColumnOrders(orders)
	} else if strings.HasPrefix(p.builder.Writer, "parquet-mr-trino ") {
		// Trino orders its bounds by their types, but doesn't say so.
		for i := range p.leaves {
			p.leaves[i].ordered = true
		}
	}
	for i := range groups.elements() {
		if i == maxGroups {
			return unusable("the file has more than the limit of %d row groups", maxGroups)
		}
		if err := p.readRowGroup(ctx, groups); err != nil {
			return err
		}
	}
	if groups.broken {
		return errThrift
	}
	return p.checkRows(rows)
}

func writerName(b []byte) string {
	return strings.ToValidUTF8(string(b[:min(len(b), maxWriterBytes)]), "\uFFFD")
}

func (p *parquetFile) readRowGroup(ctx context.Context, t *thrift) error {
	var g digest.Group
	chunks := 0
	for id := range t.fields() {
		switch id {
		case 1:
			for range t.elements() {
				if chunks == len(p.leaves) {
					return unusable("a row group has more columns than the schema's %d", len(p.leaves))
				}
				chunk, err := p.readColumnChunk(t, &p.leaves[chunks])
				if err != nil {
					return err
				}
				g.Range = enclose(g.Range, chunk)
				chunks++
			}
		case 3:
			g.Rows = t.int()
		}
	}
	switch {
	case t.broken:
		return errThrift
	case chunks != len(p.leaves):
		return unusable("a row group has %d columns, but the schema has %d", chunks, len(p.leaves))
	}
	return p.addGroup(ctx, g)
}

func enclose(a, b digest.Range) digest.Range {
	switch {
	case a.Length == 0:
		return b
	case b.Length == 0:
		return a
	}
	offset := min(a.Offset, b.Offset)
	return digest.Range{Offset: offset, Length: max(a.End(), b.End()) - offset}
}

// readColumnChunk adds a chunk to the digest, and returns where it lies.
func (p *parquetFile) readColumnChunk(t *thrift, leaf *parquetLeaf) (digest.Range, error) {
	var chunk, offsetIndex, columnIndex digest.Range
	stats := digest.Stats{Nulls: -1}
	described := false
	for id := range t.fields() {
		switch id {
		case 1:
			if len(t.binary()) > 0 {
				return chunk, unusable("the Parquet footer describes other files, as a _metadata summary does")
			}
		case 3:
			chunk, stats = p.readColumnMetaData(t, leaf)
			described = true
		case 4:
			offsetIndex.Offset = t.int()
		case 5:
			offsetIndex.Length = t.int()
		case 6:
			columnIndex.Offset = t.int()
		case 7:
			columnIndex.Length = t.int()
		}
	}
	switch {
	case t.broken || !described:
		return chunk, errThrift
	case chunk.Length == 0:
		p.builder.AddChunk(stats)
		return digest.Range{}, nil
	case !within(chunk, MagicBytes, p.dataEnd):
		return chunk, unusable("the Parquet footer puts %d bytes of a column at %d, outside the file's data", chunk.Length, chunk.Offset)
	}
	for _, index := range [...]digest.Range{offsetIndex, columnIndex} {
		if index.Length > 0 && within(index, MagicBytes, p.dataEnd) {
			p.indexes = append(p.indexes, index)
		}
	}
	p.builder.AddChunk(stats, chunk)
	return chunk, nil
}

func (p *parquetFile) readColumnMetaData(t *thrift, leaf *parquetLeaf) (chunk digest.Range, stats digest.Stats) {
	stats.Nulls = -1
	var dictionary int64
	for id := range t.fields() {
		switch id {
		case 7:
			chunk.Length = t.int()
		case 9:
			chunk.Offset = t.int()
		case 11:
			dictionary = t.int()
		case 12:
			stats = p.readStatistics(t, leaf)
		}
	}
	// Writers put zero for a page that isn't there.
	if dictionary > 0 && (dictionary < chunk.Offset || chunk.Offset == 0) {
		chunk.Offset = dictionary
	}
	return chunk, stats
}
