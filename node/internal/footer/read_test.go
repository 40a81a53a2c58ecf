package footer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/lakecache/lakecache/digest"
	"github.com/lakecache/lakecache/lake"
)

type order struct {
	ID    int64   `parquet:"id"`
	Note  *string `parquet:"note,optional"`
	Buyer struct {
		Age int32 `parquet:"age"`
	} `parquet:"buyer"`
	Tags []string `parquet:"tags,list"`
}

func writeParquet[T any](t testing.TB, rows []T, options ...parquet.WriterOption) []byte {
	t.Helper()
	var buf bytes.Buffer
	if err := parquet.Write(&buf, rows, options...); err != nil {
		t.Fatal(err)
	}
	return buf.Bytes()
}

func orders(n int) []order {
	rows := make([]order, n)
	for i := range rows {
		rows[i] = order{ID: int64(i), Tags: []string{fmt.Sprint("tag", i)}}
	}
	return rows
}

func holds(f *Footer, off, n int64) bool {
	return slices.ContainsFunc(f.Pieces, func(p Piece) bool { return p.Offset <= off && off+n <= p.end() })
}

func TestParquetAgreesWithParquetGo(t *testing.T) {
	// Small pages make the page indexes longer than the tail.
	s := &source{data: writeParquet(t, orders(60_000), parquet.MaxRowsPerRowGroup(20_000), parquet.PageBufferSize(256))}
	f := s.mustRead(t)
	d := &f.Digest
	theirs, err := parquet.OpenFile(bytes.NewReader(s.data), int64(len(s.data)))
	if err != nil {
		t.Fatal(err)
	}
	var columns []string
	for i := range d.Columns() {
		c := d.Column(i)
		columns = append(columns, fmt.Sprint(c.Name, " ", c.Type, " ", c.Repeated))
	}
	if want := []string{"id int64 false", "note string false", "buyer.age int32 false", "tags.list.element string true"}; !slices.Equal(columns, want) {
		t.Errorf("columns are %q, want %q", columns, want)
	}
	if d.Format() != digest.Parquet || d.Rows() != 60_000 || d.Groups() != 3 {
		t.Fatalf("got %v with %d rows in %d groups", d.Format(), d.Rows(), d.Groups())
	}
	for g, group := range theirs.Metadata().RowGroups {
		if want := (digest.Range{Offset: group.FileOffset, Length: group.TotalCompressedSize}); d.Group(g).Range != want {
			t.Errorf("group %d is at %v, want %v", g, d.Group(g).Range, want)
		}
		if id := d.Stats(g, 0); d.Column(0).Text(id.Min) != fmt.Sprint(g*20_000) || d.Stats(g, 1).Nulls != 20_000 {
			t.Errorf("group %d has ids %v and notes %v", g, id, d.Stats(g, 1))
		}
		for c, chunk := range group.Columns {
			if got := slices.Collect(d.Ranges(g, c)); len(got) != 1 || got[0].Length != chunk.MetaData.TotalCompressedSize {
				t.Errorf("chunk %d of group %d is at %v", c, g, got)
			}
			if !holds(f, chunk.ColumnIndexOffset, int64(chunk.ColumnIndexLength)) || !holds(f, chunk.OffsetIndexOffset, int64(chunk.OffsetIndexLength)) {
				t.Errorf("the page indexes of chunk %d of group %d are not kept", c, g)
			}
		}
	}
	if len(s.reads) != 3 || len(f.Pieces) != 2 || total(s.reads) > int64(len(s.data))/4 {
		t.Errorf("read %v of %d bytes, want the tail, the indexes and the head", s.reads, len(s.data))
	}
}

func TestORCInEveryCompression(t *testing.T) {
	for _, compression := range []int{compressionNone, compressionZlib, compressionSnappy, compressionLZ4, compressionZstd} {
		s := &source{data: orcSpec{stripes: 60, dataBytes: 20_000, compression: compression}.craft()}
		f := s.mustRead(t)
		d := &f.Digest
		if d.Format() != digest.ORC || d.Rows() != 600 || d.Groups() != 60 || d.Columns() != 1 {
			t.Fatalf("compression %d: got %v with %d rows in %d groups", compression, d.Format(), d.Rows(), d.Groups())
		}
		for g := range d.Groups() {
			stripe := d.Group(g)
			if got, want := slices.Collect(d.Ranges(g, 0)), (digest.Range{Offset: stripe.Offset + 4, Length: 20_006}); len(got) != 1 || got[0] != want {
				t.Fatalf("compression %d: the streams of stripe %d are at %v, want %v", compression, g, got, want)
			}
			if !holds(f, stripe.Offset, 10) || !holds(f, stripe.Offset+20_010, stripe.Length-20_010) {
				t.Fatalf("compression %d: the index or footer of stripe %d is not kept", compression, g)
			}
		}
		if len(s.reads) > 60 || total(s.reads) > 70<<10 || s.large != 0 {
			t.Errorf("compression %d: %d reads of %d bytes, large %d times", compression, len(s.reads), total(s.reads), s.large)
		}
	}
}

func TestORCWithNoMagicAtItsEnd(t *testing.T) {
	for _, dataBytes := range []int{100, 100_000} {
		s := &source{data: orcSpec{stripes: 2, dataBytes: dataBytes, postscript: record{8000: nil}}.craft()}
		if f := s.mustRead(t); Recognize(s.data) || f.Digest.Rows() != 20 {
			t.Errorf("got %d rows", f.Digest.Rows())
		}
	}
}

func TestTailBytes(t *testing.T) {
	for length, want := range map[int64]int64{0: 0, 100: 100, 1 << 20: 64 << 10, 65_536_999: 64 << 10, 65_537_000: 128 << 10, 1 << 40: 256 << 10} {
		if got := TailBytes(length); got != want {
			t.Errorf("TailBytes(%d) = %d, want %d", length, got, want)
		}
	}
}

func TestReadPassesOnTheSourcesError(t *testing.T) {
	file := orcSpec{stripes: 30, dataBytes: 20_000}.craft()
	_, err := Read(t.Context(), File{Length: int64(len(file)), ReadAt: func(_ context.Context, p []byte, off int64) error {
		if copy(p, file[off:]); off < 100_000 {
			return lake.ErrChanged
		}
		return nil
	}})
	if !errors.Is(err, lake.ErrChanged) || errors.Is(err, lake.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}

type badFile struct {
	name, want string
	file       []byte
}

func badFiles() []badFile {
	meta := fileMetaData(record{1: physicalInt32}, record{})
	good, goodORC := craftParquet(meta), orcSpec{}.craft()
	edited := func(fields record) []byte { return craftParquet(meta.with(fields)) }
	deepSchema := slices.Repeat(list{record{4: "a", 5: 1}}, 200)
	deepTypes := make(list, 200)
	for i := range deepTypes {
		deepTypes[i] = record{1: orcList, 2: i + 1}
	}
	return []badFile{
		{"empty", "not a Parquet or ORC file", nil},
		{"text", "not a Parquet or ORC file", []byte("a,b\n1,2\n")},
		{"only magic", "truncated", []byte("PAR1PAR1")},
		{"cut Parquet", "truncated", good[:len(good)-5]},
		{"Parquet without its front", "truncated", good[110:]},
		{"encrypted footer", "encrypted", append(good[:len(good)-1:len(good)-1], 'E')},
		{"encrypted columns", "encrypted", edited(record{8: record{1: record{}}})},
		{"length of 4 GiB", "claims 4294967295 bytes", []byte("PAR1....\xff\xff\xff\xffPAR1")},
		{"no Thrift", "not valid Thrift", parquetAround([]byte("hello, world"))},
		{"list of 2^62", "not valid Thrift", parquetAround([]byte("\x29\xf1\xff\xff\xff\xff\xff\xff\xff\xff\x3f"))},
		{"map of 2^62", "not valid Thrift", parquetAround([]byte("\x2b\xff\xff\xff\xff\xff\xff\xff\xff\x3f\x11"))},
		{"string of 2^62", "not valid Thrift", parquetAround([]byte("\x68\xff\xff\xff\xff\xff\xff\xff\xff\x3f"))},
		{"deep structs", "not valid Thrift", parquetAround(bytes.Repeat([]byte{0x1c}, 10_000))},
		{"deep schema", "100 levels", edited(record{2: deepSchema})},
		{"missing children", "not a tree", edited(record{2: list{record{5: math.MaxInt32}, record{1: 1}}})},
		{"missing chunk", "has 0 columns", edited(record{4: list{record{3: 10}}})},
		{"chunk past the end", "outside the file", edited(record{4: list{rowGroup(4, 101, record{})}})},
		{"chunk that overflows", "outside the file", edited(record{4: list{rowGroup(4, math.MaxInt64, record{})}})},
		{"overlapping groups", "two groups", edited(record{3: 20, 4: list{rowGroup(4, 60, record{}), rowGroup(50, 50, record{})}})},
		{"wrong row count", "11 rows", edited(record{3: 11})},
		{"summary file", "other files", edited(record{4: list{record{1: list{record{1: "part-0.parquet"}}}}})},
		{"cut ORC", "truncated", goodORC[:len(goodORC)-9]},
		{"ORC footer of 2^62", "claims more bytes", orcSpec{postscript: record{1: 1 << 62, 5: 1 << 62}}.craft()},
		{"encrypted ORC", "encrypted", orcSpec{footer: record{10: record{}}}.craft()},
		{"LZO", "none of zlib", orcSpec{compression: compressionLZO}.craft()},
		{"blocks of 1 TiB", "claims blocks", orcSpec{compression: compressionZlib, postscript: record{3: 1 << 40}}.craft()},
		{"snappy of 4 GiB", "longer than", orcAround([]byte(orcMagic), []byte("\x0a\x00\x00\xff\xff\xff\xff\x0f"), record{2: compressionSnappy})},
		{"stripe past the end", "outside the file", orcSpec{stripe: record{3: 1 << 62, 2: 1 << 62}}.craft()},
		{"negative rows", "gives -1 rows", orcSpec{stripe: record{5: -1}}.craft()},
		{"stream past its stripe", "lists a stream", orcSpec{stripeFooter: record{1: record{2: 1, 3: 111}}}.craft()},
		{"stream of no column", "lists a stream", orcSpec{stripeFooter: record{1: record{2: 2, 3: 1}}}.craft()},
		{"type that contains itself", "not a tree", orcSpec{footer: record{4: list{record{1: orcStruct, 2: 0}, record{}}}}.craft()},
		{"deep types", "100 levels", orcSpec{footer: record{4: deepTypes}}.craft()},
	}
}

func TestATotalOfNoRowsGivesWayToTheGroups(t *testing.T) {
	twoGroups := record{3: 0, 4: list{rowGroup(4, 50, record{}), rowGroup(54, 50, record{})}}
	for format, file := range map[string][]byte{
		"Parquet": craftParquet(fileMetaData(record{1: 1}, record{}).with(twoGroups)),
		"ORC":     orcSpec{stripes: 2, footer: record{6: 0}}.craft(),
	} {
		if f, err := (&source{data: file}).read(); err != nil {
			t.Errorf("%s: %v", format, err)
		} else if f.Digest.Rows() != 20 {
			t.Errorf("%s has %d rows, want 20", format, f.Digest.Rows())
		}
	}
}

func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestBadFootersAreRefusedCheaply(t *testing.T) {
	huge := make([]byte, maxBytes+100)
	copy(huge[len(huge)-8:], le32(maxBytes+1)+parquetMagic)
	files := append(badFiles(), badFile{"over the limit", "limit of 64 MiB", huge})
	for _, compression := range []int{compressionZlib, compressionSnappy, compressionLZ4, compressionZstd} {
		block := deflateBlock(compression, make([]byte, 4<<20))
		files = append(files, badFile{fmt.Sprint("long block ", compression), "can't be decompressed", orcAround([]byte(orcMagic), block, record{2: compression})})
	}
	for _, c := range files {
		var err error
		n := allocated(func() { _, err = (&source{data: c.file}).read() })
		if !errors.Is(err, lake.ErrUnsupported) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.name, err, c.want)
		}
		if n > 1<<20 {
			t.Errorf("%s: allocated %d bytes", c.name, n)
		}
	}
}

// Small footers that would grow without end stop at the limit, and wait their turn on the way.
func TestBombsStopAtTheLimit(t *testing.T) {
	block := deflateBlock(compressionZstd, make([]byte, 4<<20))
	longName := list{record{5: 1}, record{4: strings.Repeat("n", 1<<20), 5: 10_000}}
	for _, c := range []badFile{
		{"40 GiB of zeros", "decompressed ORC footer is over the limit", orcAround([]byte(orcMagic), bytes.Repeat(block, 10_000), record{2: compressionZstd, 3: 4 << 20})},
		{"10 GiB of names", "digest is over the limit", craftParquet(record{2: append(longName, slices.Repeat(list{record{1: 1}}, 10_000)...), 4: list{}})},
	} {
		s := &source{data: c.file}
		var err error
		n := allocated(func() { _, err = s.read() })
		if err == nil || !strings.Contains(err.Error(), c.want) || s.large != 1 || n > 3*maxBytes {
			t.Errorf("%s: got %v after allocating %d MiB; large %d times", c.name, err, n>>20, s.large)
		}
	}
}

func seeds(t testing.TB) [][]byte {
	files := [][]byte{
		writeParquet(t, orders(4), parquet.MaxRowsPerRowGroup(2)),
		craftParquet(fileMetaData(record{1: physicalFixedBytes, 6: 5, 7: 2, 8: 4}, record{6: "\xff\x38", 5: "\x00\x80"})),
		orcSpec{leaf: record{1: orcDecimal, 5: 10, 6: 8}, statistics: record{6: record{1: "-1E-7", 2: "1.5"}}}.craft(),
		orcSpec{leaf: record{1: orcInstant}, statistics: record{9: record{3: sint(1), 4: sint(2)}}}.craft(),
	}
	for _, compression := range []int{compressionZlib, compressionSnappy, compressionLZ4, compressionZstd} {
		files = append(files, orcSpec{stripes: 8, compression: compression}.craft())
	}
	return files
}

// checkAnyFile demands a refusal, or a digest that is safe to use and stays within the file.
func checkAnyFile(t *testing.T, file []byte) {
	s := &source{data: file}
	f, err := s.read()
	if err != nil {
		if !errors.Is(err, lake.ErrUnsupported) {
			t.Fatalf("got %v", err)
		}
		return
	}
	s.checkPieces(t, f)
	d, err := digest.Open(f.Digest.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	for g := range d.Groups() {
		group := d.Group(g)
		if !within(group.Range, 0, int64(len(file))) {
			t.Fatalf("group %d is at %v", g, group.Range)
		}
		for c := range d.Columns() {
			if stats := d.Stats(g, c); stats.Bounded {
				_, _ = d.Column(c).Text(stats.Min), d.Column(c).Text(stats.Max)
			}
			for r := range d.Ranges(g, c) {
				if !within(r, group.Offset, group.End()) {
					t.Fatalf("column %d is at %v, outside its group at %v", c, r, group.Range)
				}
			}
		}
	}
}

func TestDamagedFiles(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, file := range seeds(t) {
		for range 500 {
			damaged := bytes.Clone(file)
			for range 1 + random.IntN(3) {
				damaged[random.IntN(len(damaged))] = byte(random.Uint32())
			}
			checkAnyFile(t, damaged)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, file := range seeds(f) {
		f.Add(file)
	}
	for _, c := range badFiles() {
		f.Add(c.file)
	}
	f.Fuzz(checkAnyFile)
}

// FuzzParquetFooter and FuzzORCFooter get past the framing, which most of FuzzRead's edits break.
func FuzzParquetFooter(f *testing.F) {
	f.Add(appendThrift(nil, fileMetaData(record{1: physicalInt64, 10: record{8: record{1: true, 2: record{2: record{}}}}}, record{6: le64(1), 5: le64(2), 3: 1})))
	f.Fuzz(func(t *testing.T, footer []byte) { checkAnyFile(t, parquetAround(footer)) })
}

func FuzzORCFooter(f *testing.F) {
	stripeFooter := record{1: record{2: 1, 3: 50}}.protobuf()
	f.Add(
		stripeFooter,
		record{1: record{1: list{record{1: 10}, record{1: 9, 4: record{1: "a", 2: "b"}}}}}.protobuf(),
		record{3: record{1: 3, 3: 50, 4: len(stripeFooter), 5: 10}, 4: list{record{1: orcStruct, 2: 1, 3: "x"}, record{1: orcString}}, 6: 10}.protobuf(),
	)
	f.Fuzz(func(t *testing.T, stripeFooter, metadata, footer []byte) {
		checkAnyFile(t, orcAround(slices.Concat([]byte(orcMagic), make([]byte, 50), stripeFooter, metadata), footer, record{5: len(metadata)}))
	})
}

func TestAPanicFailsOnlyThatFile(t *testing.T) {
	end := []byte(le32(largeBytes+1) + parquetMagic)
	file := File{Length: 1 << 30, End: append(make([]byte, minTailBytes), end...), Lean: true, ReadAt: func(context.Context, []byte, int64) error { panic("a bug") }}
	if _, err := Read(t.Context(), file); !errors.Is(err, lake.ErrUnsupported) || !strings.Contains(err.Error(), "a bug") {
		t.Errorf("got %v", err)
	}
}
