package meta

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/lakecache/lakecache/lake"
)

// A Record is what a node must remember of a file to serve its pages after a restart.
type Record struct {
	URI        string
	Info       lake.Info
	Scope      lake.Scope
	AdmittedAt time.Time
	// CheckedAt is when the origin is last known to have said Info. It is zero if that wasn't kept.
	CheckedAt time.Time

	note string // makes this a note and no file's record; URI is then notePrefix and its name
}

// The fields of a record's protobuf message. A time is two of them: the Unix seconds, and the
// nanoseconds in the next. It is encoded without generated code, which would refuse a file name that
// isn't UTF-8.
const (
	fieldURI         = 1
	fieldTag         = 2
	fieldLength      = 3
	fieldModTime     = 4
	fieldCoarseTime  = 6
	fieldMode        = 7
	fieldOwner       = 8
	fieldGroup       = 9
	fieldTarget      = 10
	fieldSettlesAt   = 11
	fieldUncacheable = 13
	fieldScope       = 14
	fieldAdmittedAt  = 15
	fieldNote        = 17
	fieldHeaders     = 18
	fieldCheckedAt   = 19
	fieldEnd         = 21 // this and higher ones are a later version's, and are skipped
)

const sumBytes = 4

var (
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
	errChecksum = errors.New("record fails its checksum")
)

// encode returns the record as a protobuf message followed by its CRC32C.
func (r *Record) encode() []byte {
	b := make([]byte, 0, len(r.URI)+len(r.Scope)+len(r.Info.Tag)+len(r.Info.Headers)+96)
	text := func(field protowire.Number, s string) {
		if s != "" {
			b = protowire.AppendString(protowire.AppendTag(b, field, protowire.BytesType), s)
		}
	}
	number := func(field protowire.Number, n uint64) {
		b = protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), n)
	}
	moment := func(field protowire.Number, t time.Time) {
		if !t.IsZero() {
			number(field, uint64(t.Unix()))
			number(field+1, uint64(t.Nanosecond()))
		}
	}
	text(fieldURI, r.URI)
	text(fieldTag, r.Info.Tag)
	number(fieldLength, uint64(r.Info.Length))
	moment(fieldModTime, r.Info.ModTime)
	number(fieldCoarseTime, protowire.EncodeBool(r.Info.CoarseTime))
	number(fieldMode, uint64(r.Info.Mode))
	text(fieldOwner, r.Info.Owner)
	text(fieldGroup, r.Info.Group)
	text(fieldTarget, r.Info.Target)
	moment(fieldSettlesAt, r.Info.SettlesAt)
	number(fieldUncacheable, protowire.EncodeBool(r.Info.Uncacheable))
	text(fieldHeaders, string(r.Info.Headers))
	text(fieldScope, string(r.Scope))
	moment(fieldAdmittedAt, r.AdmittedAt)
	moment(fieldCheckedAt, r.CheckedAt)
	text(fieldNote, r.note)
	return binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

// A decoder reads records, sharing between them the strings that many files have in common.
type decoder map[string]string

func (d decoder) shared(b []byte) string {
	s, ok := d[string(b)]
	if !ok {
		s = string(b)
		d[s] = s
	}
	return s
}

// decode keeps no reference to b.
func (d decoder) decode(b []byte) (Record, error) {
	end := len(b) - sumBytes
	if end <= 0 || crc32.Checksum(b[:end], castagnoli) != binary.LittleEndian.Uint32(b[end:]) {
		return Record{}, errChecksum
	}
	var (
		texts   [fieldEnd][]byte
		numbers [fieldEnd]uint64
		present [fieldEnd]bool
	)
	for b = b[:end]; len(b) > 0; {
		field, kind, n := protowire.ConsumeField(b)
		if n < 0 {
			return Record{}, protowire.ParseError(n)
		}
		_, _, tagBytes := protowire.ConsumeTag(b)
		switch {
		case field >= fieldEnd:
		case kind == protowire.BytesType:
			texts[field], _ = protowire.ConsumeBytes(b[tagBytes:])
		case kind == protowire.VarintType:
			numbers[field], _ = protowire.ConsumeVarint(b[tagBytes:])
			present[field] = true
		}
		b = b[n:]
	}
	moment := func(field int) time.Time {
		if !present[field] {
			return time.Time{}
		}
		return time.Unix(int64(numbers[field]), int64(numbers[field+1]))
	}
	return Record{
		URI: string(texts[fieldURI]),
		Info: lake.Info{
			Version:     lake.Version{Tag: string(texts[fieldTag]), Length: int64(numbers[fieldLength])},
			ModTime:     moment(fieldModTime),
			CoarseTime:  numbers[fieldCoarseTime] != 0,
			Mode:        fs.FileMode(numbers[fieldMode]),
			Owner:       d.shared(texts[fieldOwner]),
			Group:       d.shared(texts[fieldGroup]),
			Target:      string(texts[fieldTarget]),
			SettlesAt:   moment(fieldSettlesAt),
			Uncacheable: numbers[fieldUncacheable] != 0,
			Headers:     lake.Headers(d.shared(texts[fieldHeaders])),
		},
		Scope:      lake.Scope(d.shared(texts[fieldScope])),
		AdmittedAt: moment(fieldAdmittedAt),
		CheckedAt:  moment(fieldCheckedAt),
		note:       string(texts[fieldNote]),
	}, nil
}
