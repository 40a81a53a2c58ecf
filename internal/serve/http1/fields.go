package http1

import (
	"net/http"
	"strconv"
	"time"
)

// Fields are the lines of an answer's header. They grow as with append, so a caller can keep them
// on its stack.
type Fields []byte

// Add adds a field whose value is the parts in a row. Control characters become spaces, so no
// value can end its line.
func (f Fields) Add(name string, parts ...string) Fields {
	f = f.name(name)
	start := len(f)
	for _, part := range parts {
		f = append(f, part...)
	}
	for i, b := range f[start:] {
		if b < ' ' || b == 0x7f {
			f[start+i] = ' '
		}
	}
	return append(f, "\r\n"...)
}

// AddTime adds a field that holds an HTTP date.
func (f Fields) AddTime(name string, t time.Time) Fields {
	return append(t.UTC().AppendFormat(f.name(name), http.TimeFormat), "\r\n"...)
}

// AddContentRange says that the body is the bytes [off, off+n) of length in all.
func (f Fields) AddContentRange(off, n, length int64) Fields {
	f = append(f, "Content-Range: bytes "...)
	f = append(strconv.AppendInt(f, off, 10), '-')
	f = append(strconv.AppendInt(f, off+n-1, 10), '/')
	return append(strconv.AppendInt(f, length, 10), "\r\n"...)
}

func (f Fields) name(name string) Fields { return append(append(f, name...), ": "...) }
