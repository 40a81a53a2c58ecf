package demo

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/parquet-go/parquet-go"
)

const (
	days        = 10
	filesPerDay = 6
	rowsPerFile = 8000
)

// tables are the lake's tables, as folders under its mount.
func tables() []string { return []string{"sales.db/orders", "sales.db/returns"} }

type row struct {
	ID       int64   `parquet:"id"`
	Customer int64   `parquet:"customer"`
	Cents    int64   `parquet:"cents"`
	Discount float64 `parquet:"discount"`
}

// A dataLake is a folder of Parquet files, and the answer that a scan of them must give.
type dataLake struct {
	files int
	bytes int64
	cents int64
}

// generate writes the same Hive-style tables under root every time.
func generate(root string) (dataLake, error) {
	var l dataLake
	random := rand.New(rand.NewPCG(1, 1))
	rows := make([]row, rowsPerFile)
	for _, table := range tables() {
		for file := range days * filesPerDay {
			for i := range rows {
				rows[i] = row{int64(l.files*rowsPerFile + i), random.Int64N(1e6), random.Int64N(1e5), random.Float64()}
				l.cents += rows[i].Cents
			}
			var data bytes.Buffer
			if err := parquet.Write(&data, rows); err != nil {
				return l, err
			}
			folder := filepath.Join(root, table, fmt.Sprintf("day=2024-01-%02d", 1+file/filesPerDay))
			if err := os.MkdirAll(folder, 0o755); err != nil {
				return l, err
			}
			// Named as Spark names them, which tells the nodes that they are never rewritten.
			name := fmt.Sprintf("part-%05d-5e0c1d7a-92b4-4f36-8a11-%012x-c000.parquet", file%filesPerDay, file/filesPerDay)
			if err := os.WriteFile(filepath.Join(folder, name), data.Bytes(), 0o644); err != nil {
				return l, err
			}
			l.files++
			l.bytes += int64(data.Len())
		}
	}
	return l, nil
}

// sumCents adds up a Parquet file's column of that name.
func sumCents(file []byte) (sum int64, err error) {
	rows, err := parquet.Read[row](bytes.NewReader(file), int64(len(file)))
	for _, r := range rows {
		sum += r.Cents
	}
	return sum, err
}
