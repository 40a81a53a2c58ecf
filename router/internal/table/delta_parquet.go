package table

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// The Parquet library allocates whatever a file claims to need, and running out of memory is no panic
// that can be caught. So the claims in the footer and in the pages' headers are checked first.

func openParquet(data []byte) (*parquet.File, error) {
	const trailerBytes = 8
	end := len(data) - trailerBytes
	if end < 0 || string(data[end+4:]) != "PAR1" || int(binary.LittleEndian.Uint32(data[end:])) > end {
		return nil, errors.New("it is cut short, or is no plain Parquet file")
	}
	footer := newThrift(data[end-int(binary.LittleEndian.Uint32(data[end:])) : end])
	var metadata format.FileMetaData
	if err := thrift.NewDecoder(footer).Decode(&metadata); err != nil {
		return nil, err
	}
	for _, element := range metadata.Schema {
		if children := int(element.NumChildren.V); children < 0 || children >= len(metadata.Schema) {
			return nil, errors.New("its schema is not a tree")
		}
	}
	return parquet.OpenFile(bytes.NewReader(data), int64(len(data)), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
}

// checkPages walks the headers of a column chunk's pages.
func checkPages(data []byte, chunk *format.ColumnMetaData) error {
	start := chunk.DataPageOffset
	if chunk.DictionaryPageOffset != 0 {
		start = chunk.DictionaryPageOffset
	}
	if start < 0 || start > int64(len(data)) || chunk.TotalCompressedSize < 0 || chunk.TotalCompressedSize > int64(len(data))-start {
		return errors.New("a column lies outside the file")
	}
	var values, plainBytes int64
	for rest := data[start : start+chunk.TotalCompressedSize]; len(rest) > 0; {
		var h format.PageHeader
		r := newThrift(rest)
		if err := thrift.NewDecoder(r).Decode(&h); err != nil {
			return err
		}
		rest = rest[r.BytesRead():]
		values += int64(max(h.DataPageHeader.V.NumValues, h.DataPageHeaderV2.V.NumValues, h.DictionaryPageHeader.V.NumValues))
		plainBytes += int64(max(h.UncompressedPageSize, 0))
		switch {
		case h.CompressedPageSize < 0 || int(h.CompressedPageSize) > len(rest):
			return errTruncated
		case values > maxCheckpointValues:
			return fmt.Errorf("a column claims %d values", values)
		case plainBytes > maxBytes:
			return fmt.Errorf("a column claims %d bytes", plainBytes)
		}
		rest = rest[h.CompressedPageSize:]
	}
	return nil
}

// thriftReader can be embedded, where the name Reader would hide the method of that name.
type thriftReader = thrift.Reader

// A boundedThrift refuses a list that is longer than its input.
type boundedThrift struct {
	thriftReader
	bytes int
}

func newThrift(data []byte) boundedThrift {
	return boundedThrift{new(thrift.CompactProtocol).NewReaderFromBytes(data), len(data)}
}

func (t boundedThrift) ReadList() (thrift.List, error) {
	list, err := t.thriftReader.ReadList()
	if int(list.Size) > t.bytes-t.BytesRead() {
		return thrift.List{}, errTruncated
	}
	return list, err
}
