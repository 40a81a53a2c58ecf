package wire

import (
	"encoding/binary"
	"hash/crc32"
	"io/fs"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
)

// Check returns the part of c that a [api.ReadContext] doesn't carry.
func Check(c *lake.Check) *api.Check {
	return &api.Check{
		Offset: c.Range.Offset, Length: c.Range.Length, MaxAge: durationpb.New(c.MaxAge),
		End: c.End, LikelyLength: c.LikelyLength, Checksums: c.Checksums, FilesOnly: c.FilesOnly,
	}
}

// ParseCheck undoes [Check], given the rest of the request.
func ParseCheck(m *api.Check, r lake.Request) lake.Check {
	r.Range = lake.Range{Offset: m.GetOffset(), Length: m.GetLength()}
	r.End, r.Checksums, r.FilesOnly = m.GetEnd(), m.GetChecksums(), m.GetFilesOnly()
	return lake.Check{Request: r, MaxAge: m.GetMaxAge().AsDuration(), LikelyLength: max(m.GetLikelyLength(), 0)}
}

// Checked returns the answer to a check.
func Checked(p lake.Path, info *lake.Info, age time.Duration) *api.FileInfo {
	m := Info(p, info)
	m.Checked = &api.Checked{Headers: []byte(info.Headers), CoarseTime: info.CoarseTime, Uncacheable: info.Uncacheable}
	if age != lake.Never {
		m.Checked.Age = durationpb.New(age)
	}
	return m
}

// ParseChecked undoes [Checked]. It reports false for the answer of a release that knows no checks.
func ParseChecked(m *api.FileInfo) (info lake.Info, age time.Duration, ok bool) {
	checked := m.GetChecked()
	info = lake.Info{
		Version: lake.Version{Tag: m.GetVersion().GetTag(), Length: m.GetVersion().GetLength()}, Mode: fs.FileMode(m.GetPermissions()).Perm(),
		Headers: lake.Headers(checked.GetHeaders()), CoarseTime: checked.GetCoarseTime(), Uncacheable: checked.GetUncacheable(),
	}
	if t := m.GetVersion().GetModTime(); t != nil {
		info.ModTime = t.AsTime()
	}
	if m.GetFolder() {
		info.Mode |= fs.ModeDir
	}
	if age = lake.Never; checked.GetAge() != nil {
		age = checked.GetAge().AsDuration()
	}
	return info, age, checked != nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum returns the checksum of a probe's data, which lies at that offset in its file.
func Checksum(off int64, data []byte) uint32 {
	return crc32.Update(crc32.Checksum(binary.LittleEndian.AppendUint64(nil, uint64(off)), castagnoli), castagnoli, data)
}
