package table

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/parquet-go/parquet-go"
)

// An Action is a line of a Delta commit, or a row of a checkpoint.
type Action struct {
	Add      *DeltaFile `json:"add,omitempty" parquet:"add"`
	Remove   *DeltaFile `json:"remove,omitempty" parquet:"remove"`
	Sidecar  *DeltaFile `json:"sidecar,omitempty" parquet:"sidecar"`
	Metadata *Metadata  `json:"metaData,omitempty" parquet:"metaData"`
	Protocol *Protocol  `json:"protocol,omitempty" parquet:"protocol"`
}

// A DeltaFile is what an action adds, removes or refers to.
type DeltaFile struct {
	Path      string            `json:"path" parquet:"path"`
	Size      int64             `json:"size" parquet:"size"`
	Partition map[string]string `json:"partitionValues" parquet:"partitionValues"`
	Stats     string            `json:"stats,omitempty" parquet:"stats"`
	Vector    *Vector           `json:"deletionVector,omitempty" parquet:"deletionVector"`
}

// A Vector is a deletion vector.
type Vector struct {
	Storage string `json:"storageType" parquet:"storageType"`
	Where   string `json:"pathOrInlineDv" parquet:"pathOrInlineDv"`
	Offset  int32  `json:"offset" parquet:"offset"`
}

// Metadata describes a Delta table.
type Metadata struct {
	Schema        string            `json:"schemaString" parquet:"schemaString"`
	Partitions    []string          `json:"partitionColumns" parquet:"partitionColumns,list"`
	Configuration map[string]string `json:"configuration" parquet:"configuration"`
}

// A Protocol says what a reader of a Delta table must know.
type Protocol struct {
	Version  int32    `json:"minReaderVersion" parquet:"minReaderVersion"`
	Features []string `json:"readerFeatures,omitempty" parquet:"readerFeatures,list"`
}

// NewDelta returns the actions that make a table with the column id, partitioned by p.
func NewDelta(typeOfP string) []Action {
	schema := fmt.Sprintf(`{"type": "struct", "fields": [{"name": "id", "type": "long"}, {"name": "p", "type": %q}]}`, typeOfP)
	return []Action{{Protocol: &Protocol{Version: 1}}, {Metadata: &Metadata{Schema: schema, Partitions: []string{"p"}}}}
}

// EncodeCommit returns actions as JSON.
func EncodeCommit(actions ...Action) (lines []byte) {
	for _, a := range actions {
		line, _ := json.Marshal(a) // these types always encode
		lines = append(append(lines, line...), '\n')
	}
	return lines
}

// EncodeCheckpoint returns actions as Parquet.
func EncodeCheckpoint(t testing.TB, actions ...Action) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := parquet.Write(&file, actions); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// Commit writes a version of the Delta table in a folder.
func Commit(t testing.TB, dir string, version int, actions ...Action) {
	t.Helper()
	Put(t, filepath.Join(dir, "_delta_log", fmt.Sprintf("%020d.json", version)), EncodeCommit(actions...))
}
