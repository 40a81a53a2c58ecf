// Package table writes Parquet tables to local folders, and the metadata of Iceberg and Delta tables, for tests.
package table

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
)

// A Row has an ID that counts up through its table, and a note that doesn't compress.
type Row struct {
	ID   int64  `parquet:"id"`
	Note []byte `parquet:"note"`
}

// A Shape is the size of a table.
type Shape struct{ Files, Groups, Rows, NoteBytes int } // each for one of the level before

// Write writes the files part-00000, part-00001 and so on, with no extension, and returns their
// total size. Call [Settle] before expecting a node to keep them.
func Write(t testing.TB, dir string, shape Shape) (size int64) {
	t.Helper()
	random := rand.NewChaCha8([32]byte{})
	rows := make([]Row, shape.Groups*shape.Rows)
	var buf bytes.Buffer
	w := parquet.NewGenericWriter[Row](&buf, parquet.MaxRowsPerRowGroup(int64(shape.Rows)), parquet.SkipPageBounds("note"))
	for f := range shape.Files {
		for i := range rows {
			rows[i] = Row{int64(f*len(rows) + i), make([]byte, shape.NoteBytes)}
			_, _ = random.Read(rows[i].Note)
		}
		buf.Reset()
		w.Reset(&buf)
		if _, err := w.Write(rows); err != nil {
			t.Fatal(err)
		}
		if err := w.Close(); err != nil {
			t.Fatal(err)
		}
		Put(t, filepath.Join(dir, fmt.Sprintf("part-%05d", f)), buf.Bytes())
		size += int64(buf.Len())
	}
	return size
}

// Put writes any file, and the folders above it.
func Put(t testing.TB, name string, data []byte) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, data, 0o644); err != nil {
		t.Fatal(err)
	}
}

// Settle waits out the second in which a node won't keep a local file that was just written.
func Settle() { time.Sleep(1100 * time.Millisecond) }
