// Package flat holds what the origins without real folders share: folders made of prefixes, listings
// in byte order whatever the store's, and reads that are checked against their version. [Origin] puts
// them together for a store that needs nothing more.
package flat

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"time"

	"github.com/lakecache/lakecache/lake"
)

// FolderInfo describes any folder.
func FolderInfo() lake.Info { return lake.Info{Mode: fs.ModeDir | 0o755} }

// FileInfo describes an object. Listings may give its time in milliseconds, which a GET can't.
func FileInfo(tag string, length int64, modTime time.Time) lake.Info {
	return lake.Info{
		Version: lake.Version{Tag: strings.Trim(tag, `"`), Length: length},
		ModTime: modTime.UTC().Truncate(time.Second), CoarseTime: true, Mode: 0o644,
	}
}

// A StatFunc describes the object at a key.
type StatFunc func(ctx context.Context, key string) (lake.Info, error)

// Stat implements the method of origin.Origin. A folder exists while some key starts with its name and
// a slash; an object of the same name hides it.
func (l *Lister) Stat(ctx context.Context, key string, statFile StatFunc) (lake.Info, error) {
	if key == "" {
		if _, err := l.holdsAny(ctx, ""); err != nil {
			return lake.Info{}, err
		}
		return FolderInfo(), nil
	}
	info, missing := statFile(ctx, key)
	if !errors.Is(missing, lake.ErrNotFound) {
		return info, missing
	}
	switch found, err := l.holdsAny(ctx, key+"/"); {
	case found:
		return FolderInfo(), nil
	case err != nil && !errors.Is(err, lake.ErrDenied):
		return lake.Info{}, err
	default:
		return lake.Info{}, missing
	}
}
