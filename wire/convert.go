package wire

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
)

// Tally returns the message for t.
func Tally(t lake.Tally) *api.Tally {
	m := &api.Tally{
		Reads:              t.Reads,
		CacheBytes:         t.CacheBytes(),
		PeerBytes:          t.PeerBytes(),
		OriginBytes:        t.OriginBytes(),
		OriginFetchedBytes: t.FetchedBytes,
		Elapsed:            duration(t.Elapsed),
		PeerTime:           duration(t.PeerTime),
		OriginTime:         duration(t.OriginTime),
		CheckTime:          duration(t.CheckTime),
		ClientRequests:     calls(t.ClientCalls),
		OriginRequests:     calls(t.OriginCalls),
		StaleAnswers:       t.Stale,
	}
	if m.OriginBytes != 0 {
		m.MissBytes = make(map[string]int64)
	}
	for source := lake.MissCold; source < lake.Sources; source++ {
		if t.Bytes[source] != 0 {
			m.MissBytes[source.String()] = t.Bytes[source]
		}
	}
	return m
}

// ParseTally undoes [Tally]; nil gives zero. Misses for a reason that this build doesn't know count
// as cold, so that the bytes still add up.
func ParseTally(m *api.Tally) lake.Tally {
	t := lake.Tally{
		Reads:        m.GetReads(),
		FetchedBytes: m.GetOriginFetchedBytes(),
		Elapsed:      m.GetElapsed().AsDuration(),
		PeerTime:     m.GetPeerTime().AsDuration(),
		OriginTime:   m.GetOriginTime().AsDuration(),
		CheckTime:    m.GetCheckTime().AsDuration(),
		Stale:        m.GetStaleAnswers(),
		ClientCalls:  parseCalls(m.GetClientRequests()),
		OriginCalls:  parseCalls(m.GetOriginRequests()),
	}
	t.Bytes[lake.FromCache], t.Bytes[lake.FromPeer] = m.GetCacheBytes(), m.GetPeerBytes()
	for source := lake.MissCold; source < lake.Sources; source++ {
		t.Bytes[source] = m.GetMissBytes()[source.String()]
	}
	t.Bytes[lake.MissCold] += m.GetOriginBytes() - t.OriginBytes()
	return t
}

// Version returns the message that names w, or nil if w names no version.
func Version(w lake.Want) *api.Version {
	if !w.Named() {
		return nil
	}
	return &api.Version{Tag: w.Tag, Length: w.Length, ModTime: timestamp(w.ModTime)}
}

// ParseVersion undoes [Version]. A length alone is refused with [lake.ErrInvalid]: its sender
// believes that it has named a version.
func ParseVersion(m *api.Version) (lake.Want, error) {
	w := lake.Want{Tag: m.GetTag(), Length: m.GetLength()}
	if t := m.GetModTime(); t != nil {
		if !t.IsValid() {
			return lake.Want{}, fmt.Errorf("%w: the version's mod_time is outside the years 1 to 9999", lake.ErrInvalid)
		}
		w.ModTime = t.AsTime()
	}
	if w.Length < 0 || w.Length > 0 && !w.Named() {
		return lake.Want{}, fmt.Errorf("%w: a version is a length that is not negative, with a tag or a mod_time", lake.ErrInvalid)
	}
	return w, nil
}

// Info returns the message that describes the file or folder at p.
func Info(p lake.Path, info *lake.Info) *api.FileInfo {
	var target string
	if info.Target != "" {
		target = p.Mount() + "/" + strings.ToValidUTF8(info.Target, "\uFFFD")
	}
	return &api.FileInfo{
		Path:        string(p),
		Target:      target,
		Version:     &api.Version{Tag: info.Tag, Length: info.Length, ModTime: timestamp(info.ModTime)},
		Folder:      info.Mode.IsDir(),
		Permissions: uint32(info.Mode.Perm()),
	}
}

func calls(c lake.Calls) (byKind map[string]int64) {
	for kind, n := range c {
		if n != 0 {
			if byKind == nil {
				byKind = map[string]int64{}
			}
			byKind[lake.Call(kind).String()] = n
		}
	}
	return byKind
}

func parseCalls(byKind map[string]int64) (c lake.Calls) {
	for kind := range c {
		c[kind] = byKind[lake.Call(kind).String()]
	}
	return c
}

func duration(d time.Duration) *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(d)
}

func timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}
