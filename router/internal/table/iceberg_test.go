package table

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	write "github.com/lakecache/lakecache/test/table"
)

const metadataFile = "metadata/v1.metadata.json"

func entry(content int, name string, partition any, sequence int64) write.Entry {
	e := write.Entry{Status: 1, File: write.File{Content: content, Path: rootURI + "/" + name, Length: 10, Bounds: []write.Bound{{Field: 1, Value: []byte{1}}}}}
	if e.File.Partition.Value = partition; sequence != 0 {
		e.Sequence = &sequence
	}
	return e
}

// newIceberg has one manifest for each spec, 0 and then 1, committed with the sequence number 5.
func newIceberg(t testing.TB, typ, transform, codec string, bySpec ...[]write.Entry) folder {
	table := folder{metadataFile: write.IcebergMetadata(rootURI, typ, transform)}
	var manifests []write.Manifest
	for spec, entries := range bySpec {
		name := fmt.Sprintf("metadata/m%d.avro", spec)
		table[name] = write.EncodeEntries(t, codec, entries...)
		live := slices.DeleteFunc(slices.Clone(entries), func(e write.Entry) bool { return e.Status == statusDeleted })
		manifests = append(manifests, write.Manifest{Path: rootURI + "/" + name, Length: int64(len(table[name])), Spec: spec, Sequence: 5, Added: len(live)})
	}
	return table.with("metadata/list.avro", write.EncodeManifests(t, manifests...))
}

func withDeletes(t testing.TB, codec string) folder {
	gone, equality := entry(contentData, "gone", int64(1), 1), entry(contentEqualityDeletes, "eq", int64(2), 4)
	gone.Status, equality.File.EqualityIDs = statusDeleted, []int{2}
	return newIceberg(t, "long", "identity", codec, []write.Entry{
		gone, entry(contentData, "a3", int64(1), 3), entry(contentData, "a5", int64(1), 0), entry(contentPositionDeletes, "pos", int64(1), 3),
		entry(contentData, "b3", int64(2), 3), entry(contentData, "b4", int64(2), 4), equality,
		entry(contentData, "c1", int64(3), 1), entry(contentData, "c%202", int64(3), 2),
	}, []write.Entry{entry(contentEqualityDeletes, "global", nil, 2)})
}

func (f folder) edit(name, old, with string) folder {
	if !bytes.Contains(f[name], []byte(old)) {
		panic(name + " lacks " + old)
	}
	return f.with(name, bytes.Replace(f[name], []byte(old), []byte(with), 1))
}

func TestIcebergDeletesApplyByPartitionAndSequence(t *testing.T) {
	for _, codec := range []string{"null", "deflate", "snappy", "zstandard"} {
		withDeletes(t, codec).want(t, current(), "a3* a5 b3* b4 c%202 c1* eq! global! pos!")
	}
	request := where("=", "2")
	request.Columns = []string{"ID"}
	if got := withDeletes(t, "null").want(t, request, "b3* b4 eq! global!"); fmt.Sprint(got.GetFieldIds(), got.GetColumnNames()) != "[1 2] [id p]" {
		t.Errorf("the equality delete's column is missing from %v", got)
	}
}

func TestIcebergTransformsRuleOutPartitions(t *testing.T) {
	const day, hour = int64(19753), int64(19753*24 + 10) // 2024-01-31, and 10:00 on it
	for _, c := range []struct {
		typ, transform string
		value          any
		keeps, drops   []string // an operator, and its value
	}{
		{"long", "identity", int64(5), []string{"= 5", "!= 4", "< 5.5", "= x", "is_not_null"}, []string{"!= 5", "> 5", "is_null"}},
		{"long", "identity", nil, []string{"is_null"}, []string{"= 0", "!= 0", "is_not_null"}},
		{"string", "identity", "", []string{"is_not_null", "< a"}, []string{"is_null", "= a"}},
		{"decimal(9, 2)", "identity", "\x04\x1a", []string{"= 10.5"}, []string{"= 1050"}},
		{"date", "identity", day, []string{"= 2024-01-31"}, []string{"> 2024-01-31"}},
		{"date", "month", int64(648), []string{"= 2024-01-01", "= 2024-01-31"}, []string{"< 2024-01-01", "> 2024-01-31"}},
		{"date", "year", int64(54), []string{"= 2024-12-31"}, []string{"= 2025-01-01"}},
		{"date", "month", int64(0), []string{"= 1969-12-15"}, []string{"= 1970-02-01"}},
		{"timestamp", "day", day, []string{"> 2024-01-31T23:59:59", "!= 2024-01-31"}, []string{">= 2024-02-01", "< 2024-01-31"}},
		{"timestamptz", "hour", hour, []string{"= 2024-01-31T12:30+02:00", "= 2024-01-31T20:00"}, []string{"= 2024-01-31T11:00Z"}},
		{"int", "truncate[10]", int64(-10), []string{"= -1", "= -10", "!= -10"}, []string{"= 0", "< -10"}},
		{"int", "truncate[10]", int64(2147483646), []string{"= -2147483648"}, nil},
		{"string", "truncate[3]", "ice", []string{"= iceberg", "> iceé", "!= ice"}, []string{"= icf", "< ice"}},
		// The format's own examples hash 34 to 2017239379, and "iceberg" to 1210000089.
		{"int", "bucket[1000]", int64(379), []string{"= 34", "> 99", "= 34.0"}, []string{"= 35", "is_null"}},
		{"string", "bucket[1000]", int64(89), []string{"in iceberg"}, []string{"= ice"}},
		{"long", "void", nil, []string{"= 1"}, nil},
		{"long", "future[3]", nil, []string{"= 1"}, nil},
	} {
		t.Run(c.typ+" "+c.transform, func(t *testing.T) {
			table := newIceberg(t, c.typ, c.transform, "null", []write.Entry{entry(contentData, "f", c.value, 1)})
			for want, tests := range map[string][]string{"f": c.keeps, "": c.drops} {
				for _, test := range tests {
					words := strings.Fields(test)
					table.want(t, where(words[0], words[1:]...), want)
				}
			}
		})
	}
}

func TestIcebergFindsItsCurrentMetadata(t *testing.T) {
	one := newIceberg(t, "long", "identity", "null", []write.Entry{entry(contentData, "f", nil, 1)})
	full, empty := one[metadataFile], one.edit(metadataFile, `"current-snapshot-id": 7`, `"current-snapshot-id": -1`)[metadataFile]
	bare := one.with(metadataFile, nil)
	var zipped bytes.Buffer
	z := gzip.NewWriter(&zipped)
	if _, err := z.Write(full); err != nil || z.Close() != nil {
		t.Fatal(err)
	}

	renamed := bare.with("metadata/v9.metadata.json", empty).with("metadata/v10.gz.metadata.json", zipped.Bytes()).
		with("metadata/version-hint.text", []byte("9")).with("metadata/12345678-0000-0000-0000-000000000000.metadata.json", empty)
	got := renamed.want(t, current(), "f")
	if len(got.GetWarnings()) > 0 || got.GetSnapshot() != "7" {
		t.Errorf("got %v", got)
	}
	renamed.want(t, &api.TableRequest{KnownTag: got.GetTag()}, "")
	renamed.with("metadata/v11.metadata.json", full).want(t, &api.TableRequest{KnownTag: got.GetTag()}, "f")

	cataloged := bare.with("metadata/00002-a.metadata.json", full)
	if got := cataloged.with("metadata/00001-new.metadata.json", empty).want(t, current(), "f"); !strings.Contains(fmt.Sprint(got.GetWarnings()), "no catalog was asked") {
		t.Errorf("got %v", got)
	}
	for _, doubtful := range []folder{
		cataloged.with("metadata/00002-new.metadata.json", empty),
		cataloged.with("metadata/00000-new.metadata.json", bytes.Replace(empty, []byte("first"), []byte("made again"), 1)),
	} {
		doubtful.wantError(t, current(), lake.ErrUnsupported, "only its catalog knows")
		doubtful.want(t, &api.TableRequest{Guess: true}, "")
		doubtful.want(t, &api.TableRequest{Table: rootURI + "/metadata/00002-a.metadata.json"}, "f")
	}
}

func TestIcebergOfEarlyVersion1(t *testing.T) {
	table := newIceberg(t, "long", "identity", "null", []write.Entry{entry(contentData, "f", int64(1), 0)})
	table[metadataFile] = []byte(`{"format-version": 1, "location": "s3a://lake/t", "schema": {"type": "struct", "fields": [{"id": 2, "name": "p", "type": "long"}]},
		"partition-spec": [{"source-id": 2, "transform": "identity"}], "current-snapshot-id": 7, "snapshots": [{"snapshot-id": 7, "manifests": ["s3a://lake/t/metadata/m0.avro"]}]}`)
	table.want(t, where("=", "1"), "f")
	table.edit(metadataFile, `"manifests": ["s3a://lake/t/metadata/m0.avro"]`, `"manifest-list": "s3a://lake/t/metadata/list.avro"`).want(t, where("=", "2"), "")
}

func TestIcebergRefusals(t *testing.T) {
	table := withDeletes(t, "null")
	table.wantError(t, &api.TableRequest{Snapshot: "8"}, lake.ErrInvalid, "no snapshot 8")
	table.wantError(t, &api.TableRequest{Snapshot: "audit"}, lake.ErrInvalid, `no branch or tag is named "audit"`)
	table.wantError(t, &api.TableRequest{Columns: []string{"price"}}, lake.ErrInvalid, `no column "price" (known: id, p)`)
	table.edit(metadataFile, `"format-version": 2`, `"format-version": 3`).wantError(t, current(), lake.ErrUnsupported, "format version 3")
	table.with("metadata/m1.avro", nil).wantError(t, current(), lake.ErrNotFound, "m1.avro")
	secret := entry(contentData, "", nil, 1)
	secret.File.Path = "s3://lake/secret/f"
	newIceberg(t, "long", "identity", "null", []write.Entry{secret}).wantError(t, current(), lake.ErrDenied, "m0.avro")
}

func TestATruncatedIcebergFileIsNeverTakenForWhole(t *testing.T) {
	table := withDeletes(t, "deflate").edit(metadataFile, `"summary": {}`, `"summary": {"total-data-files": "6"}`)
	for name, data := range table {
		for n := range data {
			table.with(name, data[:n:n]).wantError(t, current(), lake.ErrUnsupported, name+`" is damaged`)
		}
	}
	header := table["metadata/m1.avro"][:bytes.Index(table["metadata/m1.avro"], append([]byte{1}, make([]byte, 15)...))+avroSyncBytes]
	huge := binary.AppendVarint(binary.AppendVarint(slices.Clip(header), 1), 1<<50)
	table.with("metadata/m1.avro", huge).wantError(t, current(), lake.ErrUnsupported, "cut short")
}

// A manifest list that ends at a block's end is whole Avro, so only the summary shows what it has lost.
func TestManifestsAreHeldAgainstTheSummary(t *testing.T) {
	for summary, want := range map[string]string{
		`"total-data-files": "6", "total-delete-files": "3"`: "[]",
		`"total-data-files": "7"`:                            "[the manifests have 6 data files, but the snapshot's summary says 7]",
		`"total-delete-files": "4"`:                          "[the manifests have 3 delete files, but the snapshot's summary says 4]",
	} {
		table := withDeletes(t, "null").edit(metadataFile, `"summary": {}`, `"summary": {`+summary+`}`)
		if got := table.want(t, current(), "a3* a5 b3* b4 c%202 c1* eq! global! pos!").GetWarnings(); fmt.Sprint(got) != want {
			t.Errorf("with %s, the warnings are %q", summary, got)
		}
	}
}

func FuzzIceberg(f *testing.F) { fuzzFile(f, withDeletes(f, "null")) }
