package s3api

import (
	"bytes"
	"math"

	"github.com/lakecache/lakecache/lake"
)

// A byteRange is the value of a Range header. The zero value asks for the whole file.
type byteRange struct {
	form        rangeForm
	first, last int64 // inclusive, as HTTP has them; for a suffix, last is its length
}

type rangeForm uint8

const (
	wholeFile   rangeForm = iota
	closedRange           // first-last
	openRange             // first-
	suffixRange           // -last
)

// parseRange reads one range of bytes. Like S3, it takes anything else for no range at all.
func parseRange(header []byte) byteRange {
	unit, spec, _ := bytes.Cut(header, []byte("="))
	from, to, dash := bytes.Cut(bytes.TrimSpace(spec), []byte("-"))
	first, hasFirst := parseOffset(from)
	last, hasLast := parseOffset(to)
	switch {
	case !dash || !bytes.EqualFold(unit, []byte("bytes")):
		return byteRange{}
	case hasFirst && hasLast:
		return byteRange{closedRange, first, last}
	case hasFirst && len(to) == 0:
		return byteRange{openRange, first, maxOffset}
	case hasLast && len(from) == 0:
		return byteRange{suffixRange, 0, last}
	default:
		return byteRange{}
	}
}

// maxOffset lies past the end of any file, and leaves room to add one.
const maxOffset = math.MaxInt64 - 1

// parseOffset reads decimal digits, and stops counting at maxOffset.
func parseOffset(digits []byte) (n int64, ok bool) {
	for _, c := range digits {
		switch digit := int64(c) - '0'; {
		case digit < 0 || digit > 9:
			return 0, false
		case n > (maxOffset-digit)/10:
			n = maxOffset
		default:
			n = n*10 + digit
		}
	}
	return n, len(digits) > 0
}

// end returns the length that the client takes the file to have at least.
func (r byteRange) end() int64 {
	switch r.form {
	case closedRange:
		return r.last + 1
	case openRange:
		return r.first + 1
	default:
		return 0
	}
}

// bytes returns r in the node's terms.
func (r byteRange) bytes() lake.Range {
	switch r.form {
	case wholeFile:
		return lake.Range{Length: maxOffset}
	case suffixRange:
		return lake.Range{Offset: -r.last, Length: r.last}
	default:
		return lake.Range{Offset: r.first, Length: max(r.last+1-r.first, 0)}
	}
}

// in returns the bytes [off, off+n) that r selects from a file, and whether there are any.
func (r byteRange) in(length int64) (off, n int64, ok bool) {
	switch r.form {
	case wholeFile:
		return 0, length, true
	case suffixRange:
		n = min(r.last, length)
		// The end of an empty file is the whole of it.
		return length - n, n, r.last > 0
	default:
		n = min(r.last+1, length) - r.first
		return r.first, n, n > 0
	}
}
