package wire

import (
	"encoding/binary"
	"hash/crc32"
	"io/fs"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
)

// Check returns the part of c that a [api.ReadContext] doesn't carry.
func Check(c *lake.Check) *api.Check {
	return &api.Check{
		Offset: c.Range.Offset, Length: c.Range.Length, MaxAge: durationpb.New(c.MaxAge),
		End: c.End, LikelyLength: c.LikelyLength, Checksums: c.Checksums, FilesOnly: c.FilesOnly, Immutable: c.Immutable,
		Endpoint: c.Endpoint, Trial: c.Trial,
	}
}

// ParseCheck undoes [Check], given the rest of the request.
func ParseCheck(m *api.Check, r lake.Request) lake.Check {
	r.Range = lake.Range{Offset: m.GetOffset(), Length: m.GetLength()}
	r.End, r.Checksums, r.FilesOnly, r.Immutable = m.GetEnd(), m.GetChecksums(), m.GetFilesOnly(), m.GetImmutable()
	return lake.Check{
		Request: r, MaxAge: m.GetMaxAge().AsDuration(), LikelyLength: max(m.GetLikelyLength(), 0),
		Endpoint: m.GetEndpoint(), Trial: m.GetTrial(),
	}
}

// Described returns the message for a file, which says if it is stale.
func Described(p lake.Path, d *lake.Description) *api.FileInfo {
	m := Info(p, &d.Info)
	if d.Stale {
		m.Stale = durationpb.New(d.Age)
	}
	return m
}

// Checked returns the answer to a check.
func Checked(p lake.Path, d *lake.Description) *api.FileInfo {
	m := Described(p, d)
	m.Checked = &api.Checked{
		Headers: []byte(d.Headers), CoarseTime: d.CoarseTime, Uncacheable: d.Uncacheable, OriginRequests: calls(d.OriginCalls),
		Mode: uint32(d.Mode), Owner: []byte(d.Owner), Group: []byte(d.Group), Target: []byte(d.Target), SettlesAt: timestamp(d.SettlesAt),
	}
	if d.Age != lake.Never {
		m.Checked.Age = durationpb.New(d.Age)
	}
	return m
}

// ParseChecked undoes [Checked]. It reports false for the answer of a release that knows no checks.
func ParseChecked(m *api.FileInfo) (d lake.Description, ok bool) {
	checked := m.GetChecked()
	d = lake.Description{Stale: m.GetStale() != nil, Age: lake.Never, OriginCalls: parseCalls(checked.GetOriginRequests())}
	d.Info = lake.Info{
		Version: lake.Version{Tag: m.GetVersion().GetTag(), Length: m.GetVersion().GetLength()}, Mode: fs.FileMode(checked.GetMode()),
		Headers: lake.Headers(checked.GetHeaders()), CoarseTime: checked.GetCoarseTime(), Uncacheable: checked.GetUncacheable(),
		Owner: string(checked.GetOwner()), Group: string(checked.GetGroup()), Target: string(checked.GetTarget()),
	}
	if t := m.GetVersion().GetModTime(); t != nil {
		d.ModTime = t.AsTime()
	}
	if t := checked.GetSettlesAt(); t != nil {
		d.SettlesAt = t.AsTime()
	}
	if checked.GetAge() != nil {
		d.Age = checked.GetAge().AsDuration()
	}
	return d, checked != nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum returns the checksum of a probe's data, which lies at that offset in its file.
func Checksum(off int64, data []byte) uint32 {
	return crc32.Update(crc32.Checksum(binary.LittleEndian.AppendUint64(nil, uint64(off)), castagnoli), castagnoli, data)
}
