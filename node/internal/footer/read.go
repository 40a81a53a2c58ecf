// Package footer reads the footers of Parquet and ORC files, and lays them out for the page store.
// It trusts nothing in them: every length, count and depth is checked against the bytes that are
// really there, or against a limit.
package footer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/lakecache/lakecache/digest"
	"github.com/lakecache/lakecache/lake"
)

const (
	// maxBytes bounds each of a footer as it is stored, the footer after decompression, its digest,
	// and the indexes that are kept with it.
	maxBytes = 64 << 20

	maxColumns = 100_000
	maxGroups  = 100_000
	maxDepth   = 100

	// MagicBytes at the end of a file tell its format, and as many at its start are kept.
	MagicBytes = 4

	// minTailBytes holds an ORC postscript and its length.
	minTailBytes = 256
	// largeBytes is the most that a reading holds before it calls [File.Large].
	largeBytes = 2 << 20
	// gapBytes between two wanted ranges cost less than another request.
	gapBytes      = 4 << 10
	parallelReads = 8
)

// errFormat means that a file is neither Parquet nor ORC. It is a [lake.ErrUnsupported], as is every
// other error that a file's content causes.
var errFormat = fmt.Errorf("%w: not a Parquet or ORC file", lake.ErrUnsupported)

func unusable(format string, args ...any) error {
	return fmt.Errorf("%w: %s", lake.ErrUnsupported, fmt.Sprintf(format, args...))
}

func overLimit(what string) error {
	return unusable("%s is over the limit of %s", what, lake.Size(maxBytes))
}

// TailBytes returns how much of the end of a file engines read, blindly, in the hope of getting the
// footer at once. Arrow takes 64 KiB, and Trino less. DuckDB takes a thousandth of the file, rounded
// up to a power of two, up to 256 KiB.
func TailBytes(length int64) int64 {
	n := int64(64 << 10)
	for n < min(length/1000, 256<<10) {
		n *= 2
	}
	return min(n, length)
}

// Recognize reports whether a file that ends in these bytes claims to be Parquet or ORC.
func Recognize(end []byte) bool {
	return isParquet(end) || isORC(end)
}

// A File is one version of a file.
type File struct {
	Length int64
	// ReadAt fills p. It may be called from several goroutines.
	ReadAt func(ctx context.Context, p []byte, off int64) error
	// End holds the file's last bytes, if some are known already. They aren't read again.
	End []byte
	// Lean reads only what the digest needs. Otherwise the reading also takes a tail of [TailBytes], the
	// magic at the start, and Parquet's page indexes.
	Lean bool
	// Large, if set, is called once before the reading comes to hold more than a few MiB, and may
	// wait for its turn.
	Large func(ctx context.Context) error
}

// A Footer is what is worth keeping of a file.
type Footer struct {
	Digest digest.Digest
	// Pieces are the bytes that engines read before any data: the magic at the start, the tail, the
	// page indexes and the stripe footers. They are in order, and don't overlap.
	Pieces []Piece
}

// A Piece is a part of a file.
type Piece struct {
	Offset int64
	Data   []byte
}

func (p Piece) end() int64 { return p.Offset + int64(len(p.Data)) }

// Read reads a file's footer. Of a file that [Recognize] knows, it reads no byte twice.
func Read(ctx context.Context, file File) (_ *Footer, err error) {
	// A parser's bug must fail the one file. Every node that its reader failed over to would meet it too.
	defer func() {
		if cause := recover(); cause != nil {
			err = unusable("the footer's parser failed: %v", cause)
		}
	}()
	r := &reading{file: file, tail: Piece{file.Length - int64(len(file.End)), file.End}}
	tailBytes := TailBytes(file.Length)
	if file.Lean {
		tailBytes = min(tailBytes, minTailBytes)
	}
	if _, err := r.last(ctx, tailBytes); err != nil {
		return nil, err
	}
	switch {
	case isParquet(r.tail.Data):
		err = r.readParquet(ctx)
	case isORC(r.tail.Data):
		err = r.readORC(ctx)
	default:
		err = r.readUnmarked(ctx)
	}
	if err != nil {
		return nil, err
	}
	d := r.builder.Finish()
	if err := checkGroups(&d); err != nil {
		return nil, err
	}
	return &Footer{Digest: d, Pieces: append(r.pieces, r.tail)}, nil
}

// A reading is the state of one call of Read.
type reading struct {
	file    File
	tail    Piece   // grows toward the start of the file
	pieces  []Piece // all before the tail
	builder digest.Builder

	heldBytes   int64
	digestBytes int64 // the part of heldBytes that is the builder's
	rows        int64
}

// readUnmarked deals with a file that has no magic at its end. Hive 0.11 wrote ORC so.
func (r *reading) readUnmarked(ctx context.Context) error {
	if r.file.Length < MagicBytes {
		return errFormat
	}
	head := make([]byte, MagicBytes)
	if r.tail.Offset == 0 {
		copy(head, r.tail.Data)
	} else if err := r.file.ReadAt(ctx, head, 0); err != nil {
		return err
	}
	switch {
	case string(head) == parquetMagic || string(head) == parquetEncryptedMagic:
		return unusable("the file starts as Parquet but has no footer: it is truncated, or still being written")
	case !bytes.HasPrefix(head, []byte(orcMagic)):
		return errFormat
	}
	err := r.readORC(ctx)
	if errors.Is(err, lake.ErrUnsupported) {
		return unusable("the file starts as ORC but has no usable footer: it is truncated, or still being written")
	}
	return err
}

// hold counts memory that is about to be taken.
func (r *reading) hold(ctx context.Context, n int64) error {
	before := r.heldBytes
	r.heldBytes += n
	if before <= largeBytes && r.heldBytes > largeBytes && r.file.Large != nil {
		return r.file.Large(ctx)
	}
	return nil
}

// grown is called after adding to the builder.
func (r *reading) grown(ctx context.Context) error {
	size := int64(r.builder.Size())
	if size > maxBytes {
		return overLimit("the footer's digest")
	}
	added := size - r.digestBytes
	r.digestBytes = size
	return r.hold(ctx, added)
}

// last returns the file's last n bytes. It must not be called after keep.
func (r *reading) last(ctx context.Context, n int64) ([]byte, error) {
	if missing := n - int64(len(r.tail.Data)); missing > 0 {
		if err := r.hold(ctx, missing); err != nil {
			return nil, err
		}
		grown := Piece{r.file.Length - n, make([]byte, n)}
		if err := r.file.ReadAt(ctx, grown.Data[:missing], grown.Offset); err != nil {
			return nil, err
		}
		copy(grown.Data[missing:], r.tail.Data)
		r.tail = grown
	}
	return r.tail.Data[int64(len(r.tail.Data))-n:], nil
}

// keep reads the magic at the start, and what the tail lacks of some ranges within the file.
func (r *reading) keep(ctx context.Context, ranges []digest.Range) error {
	ranges = r.missing(ranges)
	if err := r.hold(ctx, total(ranges)); err != nil {
		return err
	}
	r.pieces = make([]Piece, len(ranges))
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(parallelReads, len(ranges)) {
		group.Go(func() (err error) {
			for i := next.Add(1) - 1; i < int64(len(ranges)) && err == nil; i = next.Add(1) - 1 {
				r.pieces[i] = Piece{ranges[i].Offset, make([]byte, ranges[i].Length)}
				err = cmp.Or(ctx.Err(), r.file.ReadAt(ctx, r.pieces[i].Data, ranges[i].Offset))
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if last := len(r.pieces) - 1; last >= 0 && r.pieces[last].end() == r.tail.Offset {
		r.tail = Piece{r.pieces[last].Offset, slices.Concat(r.pieces[last].Data, r.tail.Data)}
		r.pieces = r.pieces[:last]
	}
	return nil
}

// missing returns the requests that keep would make.
func (r *reading) missing(ranges []digest.Range) []digest.Range {
	if ranges = slices.Clone(ranges); !r.file.Lean {
		ranges = append(ranges, digest.Range{Length: MagicBytes})
	}
	slices.SortFunc(ranges, func(a, b digest.Range) int { return cmp.Compare(a.Offset, b.Offset) })
	var merged []digest.Range
	for _, next := range ranges {
		end := min(next.End(), r.tail.Offset)
		switch last := len(merged) - 1; {
		case end <= next.Offset:
		case last >= 0 && next.Offset <= merged[last].End()+gapBytes:
			merged[last].Length = max(merged[last].Length, end-merged[last].Offset)
		default:
			merged = append(merged, digest.Range{Offset: next.Offset, Length: end - next.Offset})
		}
	}
	return merged
}

func total(ranges []digest.Range) (n int64) {
	for _, r := range ranges {
		n += r.Length
	}
	return n
}

// bytes returns a range that keep was given.
func (r *reading) bytes(want digest.Range) []byte {
	if want.Offset >= r.tail.Offset {
		return cut([]Piece{r.tail}, want)
	}
	return cut(r.pieces, want)
}

// TailOffset returns where the piece at the end of the file starts.
func (f *Footer) TailOffset() int64 { return f.Pieces[len(f.Pieces)-1].Offset }

func cut(pieces []Piece, want digest.Range) []byte {
	i := sort.Search(len(pieces), func(i int) bool { return pieces[i].end() > want.Offset })
	if i == len(pieces) || !within(want, pieces[i].Offset, pieces[i].end()) {
		return nil
	}
	return pieces[i].Data[want.Offset-pieces[i].Offset:][:want.Length]
}

// within reports whether a range that a footer gives lies in [from, to), without overflowing.
func within(r digest.Range, from, to int64) bool {
	return r.Offset >= from && r.Offset <= to && r.Length >= 0 && r.Length <= to-r.Offset
}

// addGroup ends a group in the digest.
func (r *reading) addGroup(ctx context.Context, g digest.Group) error {
	if g.Rows < 0 || r.rows+g.Rows < 0 || g.Rows > 0 && g.Length == 0 {
		return unusable("the footer gives %d rows to a group of %d bytes", g.Rows, g.Length)
	}
	r.rows += g.Rows
	r.builder.AddGroup(g)
	return r.grown(ctx)
}

// checkGroups refuses groups that overlap, since two splits would then read the same rows.
func checkGroups(d *digest.Digest) error {
	var ranges []digest.Range
	for i := range d.Groups() {
		if g := d.Group(i); g.Rows > 0 {
			ranges = append(ranges, g.Range)
		}
	}
	slices.SortFunc(ranges, func(a, b digest.Range) int { return cmp.Compare(a.Offset, b.Offset) })
	for i := 1; i < len(ranges); i++ {
		if ranges[i].Offset < ranges[i-1].End() {
			return unusable("the footer gives the byte at %d to two groups", ranges[i].Offset)
		}
	}
	return nil
}

// checkRows lets a total of 0 stand for none given: some writers leave it so, and readers go by the groups.
func (r *reading) checkRows(rows int64) error {
	if rows != r.rows && rows != 0 {
		return unusable("the footer says that the file has %d rows, but its groups have %d", rows, r.rows)
	}
	return nil
}
