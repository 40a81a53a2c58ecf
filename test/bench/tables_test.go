//go:build bench

package bench

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/test/cluster"
)

var dataDir = flag.String("data", "", "a folder that keeps the generated tables from one run to the next")

// A source makes the files of a table. Its name tells it from every other.
type source interface {
	name() string
	write(b *testing.B, dir string)
}

// generate returns the folder of a table's files.
func generate(b *testing.B, s source) string {
	root := *dataDir
	if root == "" {
		root = b.TempDir()
	}
	dir := filepath.Join(root, s.name())
	if _, err := os.Stat(dir); err != nil {
		check(b, os.MkdirAll(root, 0o755))
		unfinished, err := os.MkdirTemp(root, "unfinished")
		check(b, err)
		s.write(b, unfinished)
		check(b, os.Rename(unfinished, dir))
	}
	return dir
}

// A parquet is a table of testdata/table.py.
type parquet struct{ files, columns, groups, rowsInGroup int }

// hundredColumns has row groups of 8 MB, in which a column takes 45 to 130 KB.
func hundredColumns() parquet { return parquet{files: 4, columns: 100, groups: 6, rowsInGroup: 9_400} }

// sixteenColumns has row groups of 8 MB, and 205 MB in all.
func sixteenColumns() parquet { return parquet{files: 12, columns: 16, groups: 2, rowsInGroup: 63_000} }

// smallFiles has files of 138 KB.
func smallFiles() parquet { return parquet{files: 100, columns: 16, groups: 1, rowsInGroup: 975} }

func (p parquet) name() string {
	return fmt.Sprintf("parquet_%dx%dx%dx%d", p.files, p.columns, p.groups, p.rowsInGroup)
}

func (p parquet) write(b *testing.B, dir string) {
	args := append([]string{"testdata/table.py", dir}, strings.Fields(fmt.Sprint(p.files, p.columns, p.groups, p.rowsInGroup))...)
	if out, err := exec.Command(cluster.Tool(b, "clients", "bin/python"), args...).CombinedOutput(); err != nil {
		b.Fatalf("write %s: %v\n%s", p.name(), err, out)
	}
}

// definition returns the columns as CREATE TABLE takes them.
func (p parquet) definition() string {
	var columns []string
	for i := range p.columns {
		columns = append(columns, fmt.Sprintf("c%d %s", i, []string{"bigint", "double", "bigint", "varchar"}[i%4]))
	}
	return "(" + strings.Join(columns, ", ") + ")"
}

// blobs is a table of random bytes. Its files' lengths rise evenly to the largest.
type blobs struct {
	files                       int
	smallestBytes, largestBytes int64
}

func (t blobs) name() string {
	return fmt.Sprintf("blobs_%dx%dto%d", t.files, t.smallestBytes, t.largestBytes)
}

func (t blobs) file(i int) string { return fmt.Sprintf("part-%03d", i) }

func (t blobs) content(i int) []byte {
	data := make([]byte, t.smallestBytes+(t.largestBytes-t.smallestBytes)*int64(i)/int64(max(t.files-1, 1)))
	_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(data) // it never fails
	return data
}

func (t blobs) write(b *testing.B, dir string) {
	for i := range t.files {
		check(b, os.WriteFile(filepath.Join(dir, t.file(i)), t.content(i), 0o644))
	}
}
