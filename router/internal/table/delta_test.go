package table

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	write "github.com/lakecache/lakecache/test/table"
)

func logFile(version int, suffix string) string {
	return fmt.Sprintf("_delta_log/%020d.%s", version, suffix)
}

func add(name, partition string) write.Action {
	return write.Action{Add: &write.DeltaFile{Path: name, Size: 10, Partition: map[string]string{"p": partition}}}
}

func remove(name string) write.Action { return write.Action{Remove: &write.DeltaFile{Path: name}} }

func newDelta(typ string, actions ...write.Action) folder {
	return folder{logFile(0, "json"): write.EncodeCommit(append(write.NewDelta(typ), actions...)...)}
}

func (f folder) commit(version int, actions ...write.Action) folder {
	return f.with(logFile(version, "json"), write.EncodeCommit(actions...))
}

func version(n int) *api.TableRequest { return &api.TableRequest{Snapshot: fmt.Sprint(n)} }

func TestDeltaReplaysItsLog(t *testing.T) {
	table := newDelta("string", add("p=a%2520b/x+y", "a b"), add("old%2Done", "c"), add("s3://lake/other/z", "c")).
		commit(1, remove("old-one"), add("t:1", "c")).with(logFile(2, "json.tmp"), []byte("{")).with("_delta_log/_staged_commits/2.json", []byte("{"))
	table.want(t, current(), "lake/other/z p=a%20b/x+y t:1")
	table.want(t, version(0), "lake/other/z old-one p=a%20b/x+y")
	table.want(t, where("=", "a b"), "p=a%20b/x+y")
	table.wantError(t, version(2), lake.ErrInvalid, "the newest is 1")
	table.commit(3, remove("t:1")).wantError(t, current(), lake.ErrUnsupported, "lacks 00000000000000000002.json")
	table.commit(2, add("s3://lake/secret/f", "c")).wantError(t, current(), lake.ErrDenied, "")
	table.commit(2, add("../secret/f", "c")).wantError(t, current(), lake.ErrInvalid, `".."`)
}

func TestDeltaDeletionVectors(t *testing.T) {
	with := func(a write.Action, v write.Vector) write.Action {
		for _, file := range []*write.DeltaFile{a.Add, a.Remove} {
			if file != nil {
				file.Vector = &v
			}
		}
		return a
	}
	// The protocol's own example of a name.
	first, second := write.Vector{Storage: "u", Where: "ab^-aqEH.-t@S}K{vb[*k^", Offset: 4}, write.Vector{Storage: "p", Where: "s3://lake/t/d%20v", Offset: 1}
	const firstFile = "ab/deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin!"
	table := newDelta("long", add("a", "1"), add("b", "1")).
		commit(1, with(add("a", "1"), first), remove("a"), remove("b"), with(add("b", "1"), first)).
		commit(2, with(add("a", "1"), second), with(remove("a"), first), with(remove("b"), first), with(add("b", "1"), write.Vector{Storage: "i", Where: "x"})).
		commit(3, with(remove("a"), second))
	table.want(t, version(1), "a* b* "+firstFile)
	table.want(t, version(2), "a* b* d v!")
	table.want(t, version(3), "b*")
	checkpoint := write.EncodeCheckpoint(t, append(write.NewDelta("long"), with(add("a", "1"), first), with(add("b", "1"), first))...)
	folder{logFile(2, "checkpoint.parquet"): checkpoint}.commit(3, with(remove("a"), first)).want(t, current(), "b* "+firstFile)
}

func checkpointed(t testing.TB) folder {
	const uuid = "80a083e8-7026-4e79-81be-64bd76c43a11"
	return folder{
		logFile(5, "checkpoint."+uuid+".json"): write.EncodeCommit(append(write.NewDelta("long"), write.Action{Sidecar: &write.DeltaFile{Path: "s%201.parquet"}})...),
		"_delta_log/_sidecars/s 1.parquet":     write.EncodeCheckpoint(t, add("a", "1"), remove("gone"), add("b", "2")),
	}.commit(6, add("c", "3"), remove("b"))
}

func TestDeltaCheckpoints(t *testing.T) {
	table := checkpointed(t)
	table.want(t, current(), "a c")
	table.want(t, version(5), "a b")
	table.wantError(t, version(4), lake.ErrUnsupported, "has been cleaned up")

	part := func(n int) string { return logFile(6, fmt.Sprintf("checkpoint.%010d.0000000002.parquet", n)) }
	half := table.with(part(1), write.EncodeCheckpoint(t, add("first", "1")))
	half.want(t, current(), "a c")
	whole := half.with(part(2), write.EncodeCheckpoint(t, append(write.NewDelta("long"), add("second", "2"))...))
	whole.want(t, current(), "first second")
	whole.want(t, where(">", "1"), "second")

	sidecar := write.Action{Sidecar: &write.DeltaFile{Path: "s%201.parquet"}}
	table.with(logFile(6, "checkpoint.parquet"), write.EncodeCheckpoint(t, append(write.NewDelta("long"), sidecar)...)).want(t, current(), "a b")
}

func TestDeltaPartitionValues(t *testing.T) {
	for _, c := range []struct{ typ, value, op, keeps, drops string }{
		{"integer", "10", ">", "9", "10"},
		{"decimal(5,2)", "-1.50", "=", "-1.5", "-150"},
		{"boolean", "true", "=", "TRUE", "false"},
		{"date", "1969-12-31", "=", "1969-12-31", "1970-01-01"},
		{"timestamp_ntz", "2024-01-31 10:00:00.5", ">", "2024-01-31 10:00:00", "2024-01-31 10:00:01"},
		{"timestamp", "2024-01-31 10:00:00", "=", "2024-01-31 18:00:00", "2024-02-02"},
		{"string", "10", "<", "9", "1"},
	} {
		table := newDelta(c.typ, add("f", c.value))
		table.want(t, where(c.op, c.keeps), "f")
		if got := table.want(t, where(c.op, c.drops), ""); len(got.GetPredicates()) > 0 {
			t.Errorf("data files, which lack the column, get %v", got.GetPredicates())
		}
	}
	newDelta("long", add("null", ""), add("odd", "1e3"), add("one", "1")).want(t, where("is null"), "null odd")
	text := newDelta("string", add("empty", ""), add("null", "?")).edit(logFile(0, "json"), `"?"`, "null")
	text.want(t, where("is null"), "empty null")
	text.want(t, where("=", ""), "empty")
	newDelta("double", add("f", "1.5")).want(t, where("=", "2"), "f")
}

func TestDeltaRefusals(t *testing.T) {
	table := newDelta("long", add("a", "1"), add("b", "1"))
	needs := func(version int32, features ...string) folder {
		return table.commit(1, write.Action{Protocol: &write.Protocol{Version: version, Features: features}})
	}
	needs(3, "deletionVectors", "typeWidening-preview").want(t, current(), "a b")
	needs(3, "catalogManaged").wantError(t, current(), lake.ErrUnsupported, `reader feature "catalogManaged"`)
	needs(4).wantError(t, current(), lake.ErrUnsupported, "reader version 4")
	needs(4).want(t, version(0), "a b")

	first := logFile(0, "json")
	table = table.with(logFile(0, "crc"), []byte(`{"numFiles": 2}`))
	table.want(t, current(), "a b")
	for n := range len(table[first]) - len("\n") {
		table.with(first, table[first][:n:n]).wantError(t, current(), lake.ErrUnsupported, "damaged")
	}
}

// Any one damaged byte of a checkpoint gives a clear error, or lies where it does no harm.
func TestADamagedCheckpointIsAClearError(t *testing.T) {
	const name = "_delta_log/_sidecars/s 1.parquet"
	table, random, failures := checkpointed(t), rand.New(rand.NewPCG(1, 2)), 0
	for range 500 {
		data := bytes.Clone(table[name])
		at := random.IntN(len(data))
		data[at] ^= byte(1 + random.IntN(255))
		if _, err := table.with(name, data).read(t, current()); err != nil {
			failures++
			table.with(name, data).wantError(t, current(), lake.ErrUnsupported, `s 1.parquet" is damaged`)
		} else {
			table.with(name, data).want(t, current(), "a c")
		}
	}
	if failures == 0 {
		t.Error("no damage was noticed")
	}
	// A footer whose schema claims two thousand million elements.
	bomb := slices.Concat([]byte("PAR1\x15\x02\x19\xfc\xff\xff\xff\xff\x07\x00"), []byte{10, 0, 0, 0}, []byte("PAR1"))
	table.with(name, bomb).wantError(t, current(), lake.ErrUnsupported, "is damaged")
}

func FuzzDelta(f *testing.F) { fuzzFile(f, checkpointed(f)) }
