package table

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/hamba/avro/v2"
	"github.com/hamba/avro/v2/ocf"
)

// An Entry is a line of an Iceberg manifest, whose spec has one field.
type Entry struct {
	Status   int    `avro:"status"`
	Sequence *int64 `avro:"sequence_number"`
	File     File   `avro:"data_file"`
}

// A File is a data or delete file.
type File struct {
	Content   int    `avro:"content"`
	Path      string `avro:"file_path"`
	Partition struct {
		// Value is nil, an int64 or a string.
		Value any `avro:"p"`
	} `avro:"partition"`
	Length      int64   `avro:"file_size_in_bytes"`
	Bounds      []Bound `avro:"lower_bounds"`
	EqualityIDs []int   `avro:"equality_ids"`
}

// A Bound is a column's least value in a file.
type Bound struct {
	Field int    `avro:"key"`
	Value []byte `avro:"value"`
}

// A Manifest is a line of a manifest list.
type Manifest struct {
	Path     string `avro:"manifest_path"`
	Length   int64  `avro:"manifest_length"`
	Spec     int    `avro:"partition_spec_id"`
	Sequence int64  `avro:"sequence_number"`
	Added    int    `avro:"added_files_count"`
	Existing int    `avro:"existing_files_count"`
}

const entrySchema = `{"type": "record", "name": "manifest_entry", "fields": [
	{"field-id": 0, "name": "status", "type": "int"},
	{"field-id": 3, "name": "sequence_number", "type": ["null", "long"]},
	{"field-id": 2, "name": "data_file", "type": {"type": "record", "name": "r2", "fields": [
		{"field-id": 134, "name": "content", "type": "int"},
		{"field-id": 100, "name": "file_path", "type": "string"},
		{"field-id": 102, "name": "partition", "type": {"type": "record", "name": "r102", "fields": [
			{"field-id": 1000, "name": "p", "type": ["null", "long", "string"]}]}},
		{"field-id": 104, "name": "file_size_in_bytes", "type": "long"},
		{"field-id": 125, "name": "lower_bounds", "type": {"type": "array", "items": {"type": "record", "name": "bound", "fields": [
			{"field-id": 126, "name": "key", "type": "int"}, {"field-id": 127, "name": "value", "type": "bytes"}]}}},
		{"field-id": 135, "name": "equality_ids", "type": {"type": "array", "items": "int"}}]}}]}`

const manifestSchema = `{"type": "record", "name": "manifest_file", "fields": [
	{"field-id": 500, "name": "manifest_path", "type": "string"},
	{"field-id": 501, "name": "manifest_length", "type": "long"},
	{"field-id": 502, "name": "partition_spec_id", "type": "int"},
	{"field-id": 515, "name": "sequence_number", "type": "long"},
	{"field-id": 504, "name": "added_files_count", "type": "int"},
	{"field-id": 505, "name": "existing_files_count", "type": "int"}]}`

// EncodeEntries returns a manifest in an Avro codec.
func EncodeEntries(t testing.TB, codec string, entries ...Entry) []byte {
	return encodeAvro(t, entrySchema, codec, entries)
}

// EncodeManifests returns a manifest list.
func EncodeManifests(t testing.TB, manifests ...Manifest) []byte {
	return encodeAvro(t, manifestSchema, "deflate", manifests)
}

func encodeAvro[Record any](t testing.TB, schema, codec string, records []Record) []byte {
	t.Helper()
	var file bytes.Buffer
	e, err := ocf.NewEncoder(schema, &file, ocf.WithCodec(ocf.CodecName(codec)), ocf.WithBlockLength(2), ocf.WithSyncBlock([16]byte{1}),
		ocf.WithSchemaMarshaler(ocf.FullSchemaMarshaler), ocf.WithEncoderSchemaCache(new(avro.SchemaCache)))
	for i := 0; err == nil && i < len(records); i++ {
		err = e.Encode(records[i])
	}
	if err == nil {
		err = e.Close()
	}
	if err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// IcebergMetadata describes a table at a location, whose one snapshot has the list metadata/list.avro. Its
// columns are id and p, and its spec 0 is a transform of p.
func IcebergMetadata(location, typeOfP, transform string) []byte {
	return fmt.Appendf(nil, `{"format-version": 2, "table-uuid": "first", "location": %q,
	"current-schema-id": 0, "schemas": [{"schema-id": 0, "type": "struct", "fields": [
		{"id": 1, "name": "id", "type": "long"}, {"id": 2, "name": "p", "type": %q}]}],
	"partition-specs": [{"spec-id": 0, "fields": [{"source-id": 2, "field-id": 1000, "name": "p", "transform": %q}]}, {"spec-id": 1, "fields": []}],
	"current-snapshot-id": 7, "snapshots": [{"snapshot-id": 7, "summary": {}, "manifest-list": "%[1]s/metadata/list.avro"}]}`,
		location, typeOfP, transform)
}
