package lake

import (
	"io/fs"
	"time"
)

// A Version names one content of a file. Versions are compared with ==, and never ordered.
type Version struct {
	// Tag changes whenever the content may have, and serves as the file's ETag, without quotes.
	Tag    string
	Length int64
}

// Info is what an origin says of a file or a folder.
type Info struct {
	Version // zero for a folder

	ModTime time.Time
	// CoarseTime says that ModTime is known only to the second, as on S3.
	CoarseTime bool

	// Uncacheable says that the bytes must never reach a cache disk.
	Uncacheable bool

	// Mode holds the permission bits, and [fs.ModeDir] for a folder.
	Mode         fs.FileMode
	Owner, Group string

	// Target is the key, in the same mount, that symlinks lead to; it is empty if there are none.
	// A caller needs rights on the target as well as on the path that it asked for.
	Target string

	// SettlesAt is the time before which the bytes may still change under the same version. Bytes
	// read earlier are served but not stored.
	SettlesAt time.Time

	// Headers is what an S3 origin stores beside the bytes. It can change under the same version.
	Headers Headers
}

// An Entry is one line of a listing.
type Entry struct {
	// Key is the entry's whole key in its mount.
	Key string
	Info
	// Object is nil unless the entry is a file in the listing of an S3 origin.
	Object *ListedObject
}

// A ListedObject is what an S3 listing says of an object, besides its version.
type ListedObject struct {
	ModTime                         time.Time // with any milliseconds
	StorageClass                    string
	OwnerID, OwnerName              string
	ChecksumAlgorithm, ChecksumType string
}

// A Want is the version that a caller asks for: by Tag, or by the ModTime that a scheduler's
// listing gave it, in both cases with the Length. The zero Want asks for the current version.
type Want struct {
	Tag     string
	ModTime time.Time // compared to the millisecond
	Length  int64
}

// Want returns the Want that only v satisfies.
func (v Version) Want() Want { return Want{Tag: v.Tag, Length: v.Length} }

// Named reports whether w asks for a particular version.
func (w Want) Named() bool { return w.Tag != "" || !w.ModTime.IsZero() }

// Matches reports whether info is the version that w names.
func (w Want) Matches(info *Info) bool {
	switch {
	case w.Length != info.Length:
		return false
	case w.Tag != "":
		return w.Tag == info.Tag
	case info.CoarseTime:
		return w.ModTime.Unix() == info.ModTime.Unix()
	default:
		return w.ModTime.UnixMilli() == info.ModTime.UnixMilli()
	}
}
