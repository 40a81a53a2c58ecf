package table

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

// maxCheckpointValues bounds the values in one column of a checkpoint, tombstones and nulls included.
const maxCheckpointValues = 20 * MaxFiles

// eachRow visits the actions of a checkpoint or a sidecar, but for tombstones. It decodes only the columns
// that it needs, which leaves out the files' statistics, and finds them by name: writers nest lists and
// maps in different ways.
func eachRow(data []byte, visit func(*action) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // the library trusts the offsets and lengths in a file
			err = fmt.Errorf("%v", cause)
		}
	}()
	file, err := openParquet(data)
	if err != nil {
		return err
	}
	var rows int64
	for i, group := range file.RowGroups() {
		if rows += group.NumRows(); group.NumRows() < 0 || rows > maxCheckpointValues {
			return fmt.Errorf("it claims %d rows", rows)
		}
		c := &checkpoint{data: data, group: group, chunks: file.Metadata().RowGroups[i].Columns, paths: group.Schema().Columns()}
		if err := c.eachRow(visit); err != nil {
			return err
		}
	}
	if rows != file.NumRows() {
		return fmt.Errorf("it has %d of its %d rows", rows, file.NumRows())
	}
	return nil
}

func (c *checkpoint) eachRow(visit func(*action) error) error {
	defer c.close()
	var (
		path, size   = c.open(0, "add", "path"), c.open(0, "add", "size")
		keys, values = c.open(0, "add", "partitionValues"), c.open(1, "add", "partitionValues")
		storage      = c.open(0, "add", "deletionVector", "storageType")
		vector       = c.open(0, "add", "deletionVector", "pathOrInlineDv")
		offset       = c.open(0, "add", "deletionVector", "offset")
		schema       = c.open(0, "metaData", "schemaString")
		partitions   = c.open(0, "metaData", "partitionColumns")
		names, set   = c.open(0, "metaData", "configuration"), c.open(1, "metaData", "configuration")
		version      = c.open(0, "protocol", "minReaderVersion")
		features     = c.open(0, "protocol", "readerFeatures")
		sidecar      = c.open(0, "sidecar", "path")
	)
	if c.err != nil || path.pages == nil && sidecar.pages == nil {
		return cmp.Or(c.err, errors.New("it has no column of files"))
	}
	for range c.group.NumRows() {
		for _, column := range c.columns {
			if err := column.next(); err != nil {
				return err
			}
		}
		var a action
		switch {
		case path.text() != "":
			a.Add = &fileAction{path.text(), size.int(), zip(keys.row, values.row), deletionVector{storage.text(), vector.text(), offset.int()}}
		case sidecar.text() != "":
			a.Sidecar = &fileAction{Path: sidecar.text()}
		case schema.text() != "":
			a.MetaData = &deltaMetadata{schema.text(), partitions.list(), zip(names.row, set.row)}
		case version.int() != 0:
			a.Protocol = &protocol{version.int(), features.list()}
		}
		if err := visit(&a); err != nil {
			return err
		}
	}
	return nil
}

func zip(keys, values []nullable) map[string]nullable {
	pairs := make(map[string]nullable, len(keys))
	for i, key := range keys[:min(len(keys), len(values))] {
		if key.isSet {
			pairs[key.text] = values[i]
		}
	}
	return pairs
}

// A checkpoint is one row group being read.
type checkpoint struct {
	data    []byte // the whole file
	group   parquet.RowGroup
	chunks  []format.ColumnChunk
	paths   [][]string
	columns []*leaf
	err     error // of the first column that can't be opened
}

// open returns the nth leaf under a field. If there is none, its rows are empty.
func (c *checkpoint) open(n int, field ...string) *leaf {
	for i, path := range c.paths {
		if len(path) >= len(field) && slices.Equal(path[:len(field)], field) {
			if n--; n < 0 {
				c.err = cmp.Or(c.err, checkPages(c.data, &c.chunks[i].MetaData))
				c.columns = append(c.columns, &leaf{pages: c.group.ColumnChunks()[i].Pages(), buffer: make([]parquet.Value, 256)})
				return c.columns[len(c.columns)-1]
			}
		}
	}
	return new(leaf)
}

func (c *checkpoint) close() {
	for _, column := range c.columns {
		parquet.Release(column.page)
		column.pages.Close()
	}
}

// A leaf reads one column a row at a time.
type leaf struct {
	// row has the values of the current row as text.
	row []nullable

	pages          parquet.Pages
	page           parquet.Page
	values         parquet.ValueReader
	buffer, unread []parquet.Value
}

func (l *leaf) text() string {
	if len(l.row) == 0 {
		return ""
	}
	return l.row[0].text
}

func (l *leaf) int() int64 {
	n, _ := strconv.ParseInt(l.text(), 10, 64) // null is 0
	return n
}

func (l *leaf) list() (texts []string) {
	for _, v := range l.row {
		if v.isSet {
			texts = append(texts, v.text)
		}
	}
	return texts
}

func (l *leaf) next() error {
	for l.row = l.row[:0]; ; l.unread = l.unread[1:] {
		switch err := l.fill(); {
		case errors.Is(err, io.EOF) && len(l.row) == 0:
			return errTruncated
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		switch v := l.unread[0]; {
		case v.RepetitionLevel() == 0 && len(l.row) > 0:
			return nil
		case v.IsNull():
			l.row = append(l.row, nullable{})
		default:
			l.row = append(l.row, nullable{v.String(), true})
		}
	}
}

// fill makes sure of an unread value.
func (l *leaf) fill() (err error) {
	for len(l.unread) == 0 {
		if l.values == nil {
			parquet.Release(l.page)
			if l.page, err = l.pages.ReadPage(); err != nil {
				return err
			}
			l.values = l.page.Values()
		}
		n, err := l.values.ReadValues(l.buffer)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if l.unread = l.buffer[:n]; n == 0 {
			l.values = nil
		}
	}
	return nil
}
