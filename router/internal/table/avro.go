package table

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/hamba/avro/v2"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"

	"github.com/lakecache/lakecache/lake"
)

const (
	avroMagic     = "Obj\x01"
	avroSyncBytes = 16
	maxAvroDepth  = 16
	// maxValuesPerByte bounds the work on a block: nulls and empty records take no bytes.
	maxValuesPerByte = 8
)

var errTruncated = errors.New("it is cut short")

// A record holds the values in an Avro record, at any depth, by their Iceberg field IDs. A value is an
// int64, bool, float64 or []byte, or for a list of integers an []int64. A null or another list is nil.
type record map[int]any

func (r record) int(id int) int64 {
	v, _ := r[id].(int64)
	return v
}

func (r record) text(id int) string {
	v, _ := r[id].([]byte)
	return string(v)
}

// eachRecord visits the records of an Avro container file. The record is reused.
//
// The library's own reader of containers won't do: it allocates whatever length a block claims, and
// takes a truncated file for a whole one.
func eachRecord(data []byte, visit func(record) error) error {
	rest, ok := bytes.CutPrefix(data, []byte(avroMagic))
	if !ok {
		return errors.New("it is not an Avro file")
	}
	f := avroFile{rest: rest, budget: maxBytes}
	header := f.header()
	sync := f.take(avroSyncBytes)
	if f.short {
		return errTruncated
	}
	schema, err := avro.ParseBytesWithCache(header["avro.schema"], "", new(avro.SchemaCache))
	if err != nil {
		return err
	}
	d := avroDecoder{Reader: avro.NewReader(nil, 0), record: record{}, ids: map[*avro.RecordSchema][]int{}}
	for len(f.rest) > 0 {
		count, block := f.long(), f.take(f.long())
		if end := f.take(avroSyncBytes); f.short {
			return errTruncated
		} else if !bytes.Equal(end, sync) || count < 0 {
			return errors.New("a block is out of place")
		}
		if block, err = f.decompress(string(header["avro.codec"]), block); err != nil {
			return err
		}
		if err := d.block(schema, block, count, visit); err != nil {
			return err
		}
	}
	return nil
}

// An avroFile reads a container's framing. After it has run short, every read gives zero.
type avroFile struct {
	rest   []byte
	short  bool
	budget int // of bytes after decompression

	flate io.ReadCloser // reused, as some writers make a block of each record
}

func (f *avroFile) take(n int64) (b []byte) {
	if n < 0 || n > int64(len(f.rest)) {
		f.rest, f.short = nil, true
		return nil
	}
	b, f.rest = f.rest[:n], f.rest[n:]
	return b
}

func (f *avroFile) long() int64 {
	v, n := binary.Varint(f.rest)
	if n <= 0 {
		v, n = 0, -1
	}
	f.take(int64(n))
	return v
}

func (f *avroFile) header() map[string][]byte {
	header := map[string][]byte{}
	for n := f.long(); n != 0; n = f.long() {
		if n < 0 {
			n, _ = -n, f.long() // the block's length
		}
		for ; n > 0 && !f.short; n-- {
			key := string(f.take(f.long()))
			header[key] = f.take(f.long())
		}
	}
	return header
}

func (f *avroFile) decompress(codec string, block []byte) (plain []byte, err error) {
	switch codec {
	case "", "null":
		return block, nil
	case "deflate":
		if f.flate == nil {
			f.flate = flate.NewReader(bytes.NewReader(block))
		} else if err := f.flate.(flate.Resetter).Reset(bytes.NewReader(block), nil); err != nil {
			return nil, err
		}
		plain, err = readAll(f.flate, f.budget)
	case "snappy":
		plain, err = unsnappy(block, f.budget)
	case "zstandard":
		var z *zstd.Decoder
		if z, err = zstd.NewReader(bytes.NewReader(block), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxBytes)); err == nil {
			defer z.Close()
			plain, err = readAll(z, f.budget)
		}
	default:
		return nil, fmt.Errorf("%w: the Avro codec %.40q", lake.ErrUnsupported, codec)
	}
	f.budget -= len(plain)
	return plain, err
}

func unsnappy(block []byte, limit int) ([]byte, error) {
	end := len(block) - crc32.Size
	if end < 0 {
		return nil, errTruncated
	}
	if n, _ := snappy.DecodedLen(block[:end]); n > limit { // Decode reports a bad length
		return nil, errTooLong
	}
	plain, err := snappy.Decode(nil, block[:end])
	if err == nil && crc32.ChecksumIEEE(plain) != binary.BigEndian.Uint32(block[end:]) {
		err = errors.New("a block fails its checksum")
	}
	return plain, err
}

// An avroDecoder goes by field IDs, since writers differ in the names and order of fields.
type avroDecoder struct {
	*avro.Reader
	record record
	ids    map[*avro.RecordSchema][]int
	// left is how many more values the block can hold, and so bounds any length in it.
	left int
}

func (d *avroDecoder) block(schema avro.Schema, block []byte, count int64, visit func(record) error) error {
	d.Reset(block)
	d.Error, d.left = nil, maxValuesPerByte*len(block)
	for range count {
		clear(d.record)
		if d.value(schema, 0, true); errors.Is(d.Error, io.EOF) {
			return errTruncated
		} else if d.Error != nil {
			return d.Error
		}
		if err := visit(d.record); err != nil {
			return err
		}
	}
	if d.Peek(); d.Error == nil {
		return errors.New("a block has more records than it says")
	}
	return nil
}

// value reads the next value. With keep it returns it, and puts those of a record in d.record.
func (d *avroDecoder) value(schema avro.Schema, depth int, keep bool) any {
	if d.left--; d.left < 0 || depth > maxAvroDepth {
		d.ReportError("value", "too many values, or too deep")
	}
	if d.Error != nil {
		return nil
	}
	switch s := schema.(type) {
	case *avro.RefSchema:
		return d.value(s.Schema(), depth+1, keep)
	case *avro.UnionSchema:
		if i := d.ReadLong(); 0 <= i && i < int64(len(s.Types())) {
			return d.value(s.Types()[i], depth+1, keep)
		}
		d.ReportError("union", "no such branch")
	case *avro.RecordSchema:
		ids := d.fieldIDs(s)
		for i, field := range s.Fields() {
			if v := d.value(field.Type(), depth+1, keep); keep {
				d.record[ids[i]] = v
			}
		}
	case *avro.ArraySchema:
		var numbers []int64
		keep = keep && (s.Items().Type() == avro.Int || s.Items().Type() == avro.Long)
		d.items(func() {
			if n, ok := d.value(s.Items(), depth+1, keep).(int64); ok {
				numbers = append(numbers, n)
			}
		})
		if numbers != nil {
			return numbers
		}
	case *avro.MapSchema:
		d.items(func() {
			d.ReadBytes()
			d.value(s.Values(), depth+1, false)
		})
	default:
		if v := d.primitive(schema); keep {
			return v
		}
	}
	return nil
}

func (d *avroDecoder) items(read func()) {
	for n, _ := d.ReadBlockHeader(); n != 0 && d.Error == nil; n, _ = d.ReadBlockHeader() {
		for ; n > 0 && d.Error == nil; n-- {
			read()
		}
	}
}

func (d *avroDecoder) primitive(schema avro.Schema) any {
	switch schema.Type() {
	case avro.Int, avro.Long, avro.Enum:
		return d.ReadLong()
	case avro.String, avro.Bytes:
		return d.ReadBytes()
	case avro.Boolean:
		return d.ReadBool()
	case avro.Float:
		return float64(d.ReadFloat())
	case avro.Double:
		return d.ReadDouble()
	case avro.Fixed:
		size := schema.(*avro.FixedSchema).Size()
		if size < 0 || size > d.left {
			d.ReportError("fixed", "longer than its block")
			return nil
		}
		b := make([]byte, size)
		d.Read(b)
		return b
	default:
		return nil
	}
}

// fieldIDs gives -1 for a field that has none.
func (d *avroDecoder) fieldIDs(s *avro.RecordSchema) []int {
	if d.ids[s] == nil {
		for _, field := range s.Fields() {
			id, ok := field.Prop("field-id").(float64)
			if !ok {
				id = -1
			}
			d.ids[s] = append(d.ids[s], int(id))
		}
	}
	return d.ids[s]
}
